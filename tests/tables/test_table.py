import pandas as pd
import pytest

from featopt.errors import InputError
from featopt.tables.table import read_table
from featopt.targets.parsing import parse_labels


def columns(tmp_path, content, wanted=("text", "label"), **options):
    path = tmp_path / "rows.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [column.tolist() for column in read_table(path, wanted, **options)[1]]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Hi, café",NA\nBye; now,007\n',
        '\ufefftext,label\r\n"Hi, café",NA\r\nBye; now,007',
        'text,label\r"Hi, café",NA\rBye; now,007\r',
        'text;label\nHi, café;NA\n"Bye; now";007\n',
        "text\tlabel\nHi, café\tNA\nBye; now\t007\n",
        'sep=;\nid;Label;" TEXT "\n1;NA;Hi, café\n2;007;"Bye; now"\n',
        'Export of March,,\n\ntext,label,\n,,\n"Hi, café",NA,\n\nBye; now,007,\n  \n',
        'text, label\n"Hi, café", "NA"\ntext, label\nBye; now, 007\n',
    ],
)
def test_files_as_people_save_them_read_the_same(tmp_path, content):
    assert columns(tmp_path, content) == [["Hi, café", "Bye; now"], ["NA", "007"]]


def test_a_single_column_may_hold_bare_commas(tmp_path):
    assert columns(tmp_path, "text\nHi, you\nBye\n", ["text"]) == [["Hi, you", "Bye"]]


def test_a_single_column_keeps_every_row(tmp_path):
    assert columns(tmp_path, 'text\na\n""\n\ntext\n', ["text"]) == [["a", "", "text"]]


def test_another_encoding_is_read_when_named(tmp_path):
    content = "text,label\ncafé,a\n".encode("cp1252")
    with pytest.raises(InputError, match="--encoding"):
        columns(tmp_path, content)
    assert columns(tmp_path, content, encoding="cp1252")[0] == ["café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("text,label\n\n", "no rows"),
        ("Title\nbody;label\nHi;a\n", "no column named 'text'. Its columns are: 'body', 'label'"),
        ("text,label\nHi,a\nHi, you,b\n", "Line 3 .* has 3 cells"),
        ('text,label\nHi,a\n"Open,b\nBye,c\n', "Line 3 .* unclosed"),
        ("text,label,label\nHi,a,b\n", "2 columns named 'label'"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        columns(tmp_path, content)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1", " 0 ", "NA", ""], [1, 0, None, None]),
        (["0,5", "-1,25", "1,234"], [0.5, -1.25, 1.234]),
        (["EU", "NA", "None"], ["EU", "NA", "None"]),
        (["007", "010"], ["007", "010"]),
    ],
)
def test_labels_are_numbers_only_where_all_are(cells, labels):
    assert parse_labels(pd.Series(cells)) == labels


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1,234"], "1234 or 1.234"),
        ([*map(str, range(20)), "12 votes"], "row 20"),
        (["1.5", "2", "4", "7.5"], "row 3 .* totals"),
    ],
)
def test_a_doubtful_number_is_not_guessed(cells, message):
    with pytest.raises(InputError, match=message):
        parse_labels(pd.Series(cells))
