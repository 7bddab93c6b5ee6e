"""Every format and dialect reads back as it was written, and no layout is misread in silence."""

import csv
import gzip
import json
import warnings
import zipfile

import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featopt.errors import InputError
from featopt.tables.table import read_table
from featopt.tables.writing import write_table
from featopt.targets.parsing import parse_labels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WANTED = ["text", "label"]
TEXTS = st.text("ab é😀,;|@\t\n\"'\\=-1", max_size=12).map(lambda x: f"{x}z".strip())
ROWS = st.sampled_from([["yes", "no", "NA"], [0, 1, -2], [0.25, -1.5, 1e-9]]).flatmap(
    lambda labels: st.lists(st.tuples(TEXTS, st.sampled_from(labels)), min_size=1, max_size=6).map(
        lambda rows: [*rows, *rows]  # so that the last label is no sum of the others
    )
)
SUFFIXES = [
    x + y for x in (".csv", ".tsv", ".jsonl", ".json") for y in ("", ".gz", ".bz2", ".xz", ".zip")
]
CLEAN = "".join(f"{row},note {row},{'ab'[row % 2]}\n" for row in range(120))


@pytest.fixture
def read(tmp_path):
    """Returns the wanted columns, and the warnings."""

    def columns(content, wanted=WANTED, name="a.csv", **dialect):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True, action="always") as said:
            found = read_table(tmp_path / name, wanted, **dialect)[1]
        return [x.tolist() for x in found], " ".join(str(x.message) for x in said)

    return columns


def read_back(path, wanted=WANTED, **dialect):
    texts, labels = read_table(path, wanted, **dialect)[1]
    return list(zip(texts, parse_labels(labels), strict=True))


@given(ROWS)
def test_every_format_that_is_written_reads_back(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("formats")
    for suffix in (*SUFFIXES[len(rows) % 5 :: 3], ".parquet", ".xlsx"):
        write_table(lambda: [pd.DataFrame(rows, columns=WANTED)], folder / f"a{suffix}", exact=True)
        assert read_back(folder / f"a{suffix}", quote='"') == rows


@given(
    ROWS,
    st.sampled_from(",;\t|@"),
    st.sampled_from(['"', "'", "none"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(0, 2),
)
def test_every_dialect_reads_back(
    tmp_path_factory, rows, sep, quote, escaped, no_header, encoding, titles
):
    escape, path = (
        "\\" if escaped or quote == "none" else None,
        tmp_path_factory.mktemp("a") / "a.txt",
    )
    quoting = (
        {"quoting": csv.QUOTE_NONE, "quotechar": None} if quote == "none" else {"quotechar": quote}
    )
    with path.open("w", encoding=encoding, newline="") as file:
        file.write('"Title, of\n' * titles)
        writer = csv.writer(
            file, delimiter=sep, escapechar=escape, doublequote=not escape, **quoting
        )
        writer.writerows([WANTED] * (not no_header) + rows)
    dialect = {
        "sep": sep,
        "quote": quote,
        "escape": escape,
        "encoding": encoding,
        "skip_rows": titles,
    }
    assert (
        read_back(path, ["1", "2"] if no_header else WANTED, no_header=no_header, **dialect) == rows
    )


@pytest.mark.parametrize(
    "content",
    [
        "id,channel,message\n1,email,refund now\n2,text,broken again\n3,email,hi\n",
        "channel,message\nemail,refund now\nText,broken again\nemail,hi\n",
        ",channel,message\n0,text,broken again\n1,email,hi\n",
        "Export\n\nchannel;message\ntext;broken again\nemail;hi\n",
        "id,tags\n1,image|text|video\n2,image|a|b\n",
        "channel\nemail\ntext\nphone\n",
    ],
)
def test_a_cell_that_holds_a_columns_name_is_no_header(read, content):
    with pytest.raises(InputError, match="no column named 'text'"):
        read(content, ["text"])


@pytest.mark.parametrize(
    "title", ["Export\n", "Exported,2024-03-01\n", "By,Anna\n\n", "# By: Anna, sales\n"]
)
def test_a_title_is_skipped_and_named(read, title):
    found, said = read(f"{title}id,text\n1,hi\n", ["text"])
    assert (found, "rows above it are skipped" in said) == ([["hi"]], True)


def test_a_surveys_own_rows_are_skipped_or_named(read):
    header, wording = "id,text,label\n", "Response ID,What went wrong?,Was it urgent?\n"
    ids = ",".join(['"{""ImportId"":""QID1""}"'] * 3) + "\n"
    clean, said = read(header + CLEAN)
    assert not said
    found, said = read(header + wording + ids + CLEAN)
    assert (found, "down to line 3" in said) == (clean, True)
    assert "--skip-rows 2-2" in read(header + wording + CLEAN)[1]
    assert "--skip-rows 2-2" in read(header + "Response ID,Tell us more.,Pick one\n" + CLEAN)[1]
    assert read(header + wording + CLEAN, skip_rows="2-2") == (clean, "")


@pytest.mark.parametrize("last", [5, 51])
@pytest.mark.parametrize("order", [("id", "text", "label"), ("text", "label"), ("label", "text")])
def test_a_stray_quote_that_a_later_row_closes_is_named(read, order, last):
    rows = [{"id": str(x), "text": f"note {x}", "label": "ab"[x % 2]} for x in range(2, 122)]
    rows[4 - 2]["text"], rows[last - 2]["text"] = '"So good', 'a screen of 5"'
    content = "\n".join(map(",".join, [order, *([row[x] for x in order] for row in rows)]))
    with pytest.raises(InputError, match=f"Line 4 .* down to line {last}.* --quote none"):
        read(content)
    assert read(content, quote="none")[0][0] == [row["text"] for row in rows]


def test_a_letter_of_several_lines_is_one_text(read):
    letter = "Hi Bob,\nI paid 1,000\nThanks, Al"
    assert read(f'text,label\n"{letter}",1\nBye,0\n') == ([[letter, "Bye"], ["1", "0"]], "")


def test_texts_that_spill_into_unnamed_columns_are_counted(read):
    assert "may be cut: 2." in read("label,text,,\na,Hi, you,\nb,So,,\na,x,y,z\n")[1]
    assert not read(",label,text,,\n0,a,Hi,,\n")[1]


@pytest.mark.parametrize(
    ("content", "message", "wanted", "dialect"),
    [
        ("Hi, you\ta\nSo, so\tb\n", "--no-header", ["1", "2"], {"no_header": True}),
        ("text@label\nHi, you@a\nSo, so@b\n", "--sep", WANTED, {"sep": "@"}),
        ("text,label\n'Hi, you',a\n'So, so',b\n", "--quote", WANTED, {"quote": "'"}),
        (
            'text\tlabel\n"Hi" you\ta\nSo\tb\n',
            "--quote none",
            WANTED,
            {"quote": "none", "sep": "tab"},
        ),
    ],
)
def test_a_refusal_names_the_option_that_reads_the_file(read, content, message, wanted, dialect):
    with pytest.raises(InputError, match=message):
        read(content)
    (texts, labels), _ = read(content, wanted, **dialect)
    assert (texts[0][-3:], labels) == ("you", ["a", "b"])


def test_a_column_by_position_is_named(read):
    found, said = read("body,label\nHi,a\n", ["1", "label"])
    assert (found, "Column 1 is 'body'" in said) == ([["Hi"], ["a"]], True)


@pytest.mark.parametrize(
    "dialect", [{"sep": "ab"}, {"quote": ",", "sep": ","}, {"skip_rows": "x"}, {"encoding": "x"}]
)
def test_a_wrong_dialect_is_refused(read, dialect):
    with pytest.raises(InputError, match=f"--{next(iter(dialect)).replace('_', '-')}"):
        read("text,label\na,b\n", **dialect)


@pytest.mark.parametrize("chunk", [1, 10])
@pytest.mark.parametrize("first", [1234567890123456789, 9934567890123456789])
def test_a_long_id_beside_a_gap_is_exact_in_parquet(tmp_path, chunk, first):
    rows = [{"text": "a", "id": first}, {"text": "b"}, {"text": "c", "id": first + 1}]
    (source := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table, out = read_table(source, ["text"])[0], tmp_path / "a.parquet"
    write_table(lambda: (table[at : at + chunk] for at in range(0, 3, chunk)), out)
    for ids in (pyarrow.parquet.read_table(out)["id"].to_pylist(), pd.read_parquet(out).id):
        assert [None if pd.isna(x) else int(x) for x in ids] == [first, None, first + 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"text,label\n" + b"," * 2000, "limit is 1,000"),
        ("a.csv", b'text,label\n"' + b"a\n" * 2000, "Line 2 .* limit of 1,000"),
        ("a.jsonl", b'{"text": "' + b"a" * 2000, "Line 1 .* limit is 1,000"),
        ("a.csv.gz", gzip.compress(b"a\n" * 10**6, mtime=0), "limit is 1"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-20], "Cannot unpack"),
        ("a.csv.gz", b"text,label", "Not a gzipped file"),
    ],
    ids=lambda x: x[:12] if isinstance(x, bytes) else None,
)
def test_what_is_past_a_limit_or_damaged_is_refused(read, monkeypatch, name, content, message):
    for module in ("table", "delimited", "records"):
        monkeypatch.setattr(f"featopt.tables.{module}.LONGEST_ROW", 1000)
    monkeypatch.setattr("featopt.tables.table.LARGEST_UNPACKED_MB", 1)
    with pytest.raises(InputError, match=message):
        read(content, name=name)


def test_a_workbook_that_unpacks_past_the_limit_is_not_opened(tmp_path, monkeypatch):
    monkeypatch.setattr("featopt.tables.workbook.LARGEST_DOCUMENT_MB", 1)
    with zipfile.ZipFile(path := tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "a" * 2 * 10**6)
    with pytest.raises(InputError, match=r"Unpacked, .* has 2 MB"):
        read_table(path, WANTED)
