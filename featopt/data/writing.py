"""Files out. A text stays a text in them, even if a spreadsheet would take it for a formula."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from featopt.errors import FeatoptError, InputError

# Prose that only starts with a sign, such as "@anna thanks" or "- too sweet", can run nothing.
_FORMULA = re.compile(r"\s*(=|[-+@].*(\w\s*\(|\|)|[-+][\d.]+[-+*/^&])", re.DOTALL)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MOST_SHEET_ROWS, _LONGEST_SHEET_CELL = 1_048_575, 32_767


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise FeatoptError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_fits(table: pd.DataFrame, path: Path) -> None:
    """Whether the format that `path` names can hold this table whole."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".jsonl", ".ndjson") and table.columns.has_duplicates:
        raise InputError(f"Two columns have one name, which {suffix} cannot hold. Write a .csv.")
    if suffix == ".xlsx":
        lengths = (len(cell) for cell in table.to_numpy().flat if isinstance(cell, str))
        if len(table) > _MOST_SHEET_ROWS or max(lengths, default=0) > _LONGEST_SHEET_CELL:
            raise InputError(
                f"A sheet holds at most {_MOST_SHEET_ROWS:,} rows, and {_LONGEST_SHEET_CELL:,} "
                "characters a cell. Write a .csv or a .parquet."
            )


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In the format that the suffix names, and otherwise as CSV."""
    suffix = path.suffix.lower()
    with writing(path):
        if suffix == ".xlsx":
            write_workbook({"Sheet1": table}, path)
        elif suffix == ".parquet":
            table.apply(_of_one_type).to_parquet(path, index=False)
        elif suffix in (".jsonl", ".ndjson"):
            options = {"force_ascii": False, "double_precision": 15, "date_format": "iso"}
            table.to_json(path, orient="records", lines=True, **options)
        else:
            inert = table.astype(object).map(_inert).rename(columns=_inert)
            inert.to_csv(path, index=False, sep="\t" if suffix == ".tsv" else ",")


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    with writing(path), pd.ExcelWriter(path, engine="openpyxl") as workbook:
        for name, table in tables.items():
            is_indexed = table.index.name is not None
            cells = table.map(_for_sheet).rename(index=_for_sheet, columns=_for_sheet)
            cells.to_excel(workbook, sheet_name=name, index=is_indexed)
            for row in workbook.sheets[name].iter_rows():
                for cell in row:
                    if cell.data_type in ("f", "e"):  # taken for a formula, or for "#N/A"
                        cell.data_type, cell.quotePrefix = "s", True


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _for_sheet(cell: Any) -> Any:
    if isinstance(cell, list):
        cell = ", ".join(map(str, cell))
    if getattr(cell, "tzinfo", None):
        cell = cell.isoformat()
    return _NOT_IN_XML.sub(" ", cell) if isinstance(cell, str) else cell


def _of_one_type(column: pd.Series) -> pd.Series:
    """A sheet's column may mix numbers and words, which Parquet cannot."""
    has_words = column.dtype == object and any(isinstance(cell, str) for cell in column)
    return column.astype("string") if has_words else column
