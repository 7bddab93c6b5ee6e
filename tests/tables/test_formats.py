"""Columns from other libraries, and files other than CSV, in and out."""

import sys

import datasets
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scripted import Script, make_rows, run_apo

from featopt.data.texts import as_texts
from featopt.errors import InputError
from featopt.tables.table import read_table
from featopt.tables.writing import check_fits, write_table
from featopt.targets.parsing import parse_labels

TEXTS = ["Hi, café", "=1+1", None]
WANTED = ["text", "label"]


def columns(path, **options):
    texts, labels = read_table(path, WANTED, **options)[1]
    return [as_texts(texts), labels.tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "make",
    [
        lambda items: np.array(items, dtype=object),
        pd.Series,
        pl.Series,
        pa.array,
        lambda items: pl.DataFrame({"text": items}),
        lambda items: datasets.Dataset.from_dict({"text": items}),
        lambda items: datasets.Dataset.from_dict({"text": items, "id": range(len(items))})["text"],
    ],
)
def test_any_kind_of_column_gives_the_same_texts(make):
    assert as_texts(make(TEXTS)) == ["Hi, café", "=1+1", ""]
    assert as_texts(make([["Hi", "Bye"], ["So"]])) == ["Hi\nBye", "So"]


def test_the_names_of_hugging_face_classes_reach_the_model():
    rows = datasets.Dataset.from_dict(dict(zip(WANTED, make_rows(), strict=True)))
    rows, script = rows.class_encode_column("label"), Script()
    assert run_apo(script, (rows["text"], rows["label"])).classes == [0, 1]
    assert "0 (calm), 1 (urgent)" in script.sent("proposer")[0].messages[-1].text
    with pytest.raises(InputError, match="holds the label"):
        run_apo(script, (rows, rows["label"]))


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".XLSX"])
def test_a_written_table_reads_back_as_it_was(tmp_path, suffix):
    table = pd.DataFrame({"Text": TEXTS, "label": [1, None, 2.5], "id": ["007", 8, "#N/A"]})
    write_table(lambda: [table], path := tmp_path / f"rows{suffix}")
    assert columns(path) == [["Hi, café", "=1+1", ""], ["1", "", "2.5"]]
    assert read_table(path, ["id"])[1][0].tolist() == ["007", "8", "#N/A"]


def test_a_formula_is_inert_in_csv_unless_the_exact_cells_are_asked_for(tmp_path):
    formulas = ["=1+1", " =A1", "@SUM(A1)", "+1+1", "-2+cmd|' /C x'!A0", "+A1+B1", "-(1+1)"]
    formulas += ["@anna thanks", "- too sweet", "+1-555-0100", "\t-A1"]
    harmless = ["-1.5", "+", "--", "-1e-05", "a=b"]
    write_table(lambda: [pd.DataFrame({"=name": formulas + harmless})], tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text().splitlines()
    assert written == [f"'{cell}" for cell in ["=name", *formulas]] + harmless
    write_table(lambda: [pd.DataFrame({"=name": formulas})], tmp_path / "out.csv", exact=True)
    assert (tmp_path / "out.csv").read_text().splitlines() == ["=name", *formulas]


def test_a_text_too_long_for_a_sheet_is_refused_and_not_cut(tmp_path):
    with pytest.raises(InputError, match="32,767 characters"):
        check_fits([pd.DataFrame({"text": ["a" * 40_000]})], tmp_path / "out.xlsx")


def test_a_workbook_as_people_save_it(tmp_path):
    rows = [
        ["Export"],
        [],
        [None, " TEXT", "Label"],
        [None, "=)", "NA"],
        [],
        [None, 42, 1.0],
        [None, "So"],
    ]
    book = workbook(path := tmp_path / "rows.xlsx", notes=[["Read me"]], data=rows)
    book["data"].merge_cells("C6:C7")
    book.save(path)
    assert columns(path) == [["=)", "42", "So"], ["NA", "1", "1"]]


def test_two_sheets_with_the_columns_need_a_choice(tmp_path):
    workbook(path := tmp_path / "rows.xlsx", May=[WANTED, ["a", 1]], June=[WANTED, ["b", 2]])
    with pytest.raises(InputError, match=r"May, June\. Name one with --sheet"):
        columns(path)
    assert columns(path, sheet="june") == [["b"], ["2"]]


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff{"text": ["a", "b"], "label": true}\r\n\r\n{"Label": "NA", "Text": "c\u2028d"}',
        '[{"text": "a\\nb", "label": true},\n {"text": "c\u2028d", "label": "NA"}]',
    ],
)
def test_json_as_people_save_it(tmp_path, content):
    (path := tmp_path / "rows.jsonl").write_bytes(content.encode())
    assert columns(path) == [["a\nb", "c\u2028d"], ["True", "NA"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": ', "Line 2 .* is not JSON"),
        ("a.jsonl", '{"text": [1, 2], "label": 1}', "Line 1 .* must be strings"),
        ("a.jsonl", '{"body": "a", "label": 1}', "no column named 'text'.*'body'"),
        ("a.jsonl", '"a"', "must be a JSON object"),
        ("a.jsonl", "", "no rows"),
        ("a.xlsx", "text,label", "is no workbook"),
        ("a.parquet", "text,label", "is no Parquet"),
        ("a.xls", "", r"as \.xlsx or \.csv"),
        ("a.dta", "text,label", "as a file of Stata"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        columns(tmp_path / name)


def read_back(path):
    _, (texts, labels) = read_table(path, ["text", "label"])
    return list(zip(texts, labels, strict=True))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\ngood,1\n\ufeffText,LABEL\nbad,0\n"),
        ("a.jsonl", '{"text": "good", "label": 1}\n\ufeff{"text": "bad", "label": 0}\n'),
    ],
)
def test_joined_files_read_as_one(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert read_back(tmp_path / name) == [("good", "1"), ("bad", "0")]


def test_quotations_in_an_unquoted_tsv_do_not_join_its_rows(tmp_path):
    (path := tmp_path / "a.tsv").write_text('label\ttext\n1\t"Good\n0\tbad\n1\tso so"\n')
    with pytest.raises(InputError, match=r"Line 2 .* join several rows"):
        read_back(path)


def test_a_sheet_with_a_tall_header_escapes_and_far_formatting(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["text", "label"], [], ["a_x000D_\nb", 1]):
        sheet.append(row)
    sheet.merge_cells("A1:A2"), sheet.merge_cells("B1:B2")
    sheet["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    book.save(path := tmp_path / "a.xlsx")
    assert read_back(path) == [("a\r\nb", "1")]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#REF!", '=IF(A2>3,"good","bad")'])
def test_a_label_whose_formula_has_no_value_is_named(cell):
    with pytest.raises(InputError, match="row 3"):
        parse_labels(pd.Series(["good", cell], index=[2, 3]))


@pytest.mark.parametrize("suffix", [".dta", ".sav"])
def test_value_labels_are_read_where_every_value_has_one(tmp_path, suffix):
    table = pd.DataFrame({"text": ["Hi", "So", "Bye"], "label": [1, 2, None], "score": [0, 5, 10]})
    labels, path = (
        {"label": {1: "calm", 2: "urgent"}, "score": {0: "none"}},
        tmp_path / f"a{suffix}",
    )
    if suffix == ".dta":
        table.to_stata(path, write_index=False, value_labels=labels)
    else:
        pytest.importorskip("pyreadstat").write_sav(table, path, variable_value_labels=labels)
    assert columns(path) == [["Hi", "So", "Bye"], ["calm", "urgent", ""]]
    assert read_table(path, ["Score"])[1][0].tolist() == ["0", "5", "10"]


def test_an_spss_file_names_the_extra_that_reads_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (path := tmp_path / "a.sav").write_bytes(b"$FL2")
    with pytest.raises(InputError, match="`spss` extra"):
        columns(path)
