"""Files out. A text stays a text in them, even if a spreadsheet would take it for a formula."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from openpyxl.styles import Alignment
from openpyxl.worksheet.datavalidation import DataValidation
from pandas.io.common import get_handle

from featopt.errors import FeatoptError, InputError
from featopt.tables.chunks import Chunks

# Prose that only starts with a sign, such as "@anna thanks" or "- too sweet", can run nothing.
_FORMULA = re.compile(r"\s*(=|[-+@].*(\w\s*\(|\|)|[-+][\d.]+[-+*/^&])", re.DOTALL)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MAX_SHEET_ROWS, _LONGEST_SHEET_CELL = 1_048_575, 32_767
_MIN_ROUNDED_IN_A_SHEET = 10**15


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise FeatoptError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_fits(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Whether the format that `path` names can hold this table whole."""
    suffix, n_rows = path.suffix.lower(), 0
    for table in chunks:
        if suffix in (".parquet", ".jsonl", ".ndjson") and table.columns.has_duplicates:
            raise InputError(
                f"Two columns have one name, which {suffix} cannot hold. Write a .csv."
            )
        if suffix != ".xlsx":
            return
        n_rows += len(table)
        lengths = (len(cell) for cell in table.to_numpy().flat if isinstance(cell, str))
        if n_rows > _MAX_SHEET_ROWS or max(lengths, default=0) > _LONGEST_SHEET_CELL:
            raise InputError(
                f"A sheet holds at most {_MAX_SHEET_ROWS:,} rows, and {_LONGEST_SHEET_CELL:,} "
                "characters a cell. Write a .csv or a .parquet."
            )


def write_table(chunks: Chunks, path: Path) -> None:
    """In the format that the suffix names, and otherwise as CSV, compressed if it says so."""
    suffix = path.suffix.lower()
    with writing(path):
        if suffix == ".xlsx":
            write_workbook({"Sheet1": pd.concat(chunks())}, path)
        elif suffix == ".parquet":
            _write_parquet(chunks, path)
        else:
            with get_handle(path, "w", encoding="utf-8", compression="infer") as file:
                for number, table in enumerate(chunks()):
                    file.handle.write(_as_text(table, suffix, with_header=not number))


def _as_text(table: pd.DataFrame, suffix: str, with_header: bool) -> str:
    if suffix in (".jsonl", ".ndjson"):
        rows = _each_cell(table, _plain).where(table.notna().to_numpy(), None).to_dict("records")
        return "".join(json.dumps(x, ensure_ascii=False, default=_for_json) + "\n" for x in rows)
    if not all(map(pd.api.types.is_float_dtype, table.dtypes)):
        table = _each_cell(table, _inert)
    separator = "\t" if suffix == ".tsv" else ","
    return table.rename(columns=_inert).to_csv(index=False, sep=separator, header=with_header)


def _write_parquet(chunks: Chunks, path: Path) -> None:
    def tables() -> Iterator[pyarrow.Table]:
        for table in chunks():
            yield pyarrow.Table.from_pandas(table.apply(_of_one_type), preserve_index=False)

    try:
        schema = reduce(_widened, (table.schema for table in tables()))
        with pyarrow.parquet.ParquetWriter(path, schema) as file:
            for table in tables():
                file.write_table(table.cast(schema))
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InputError(f"Parquet cannot hold these columns ({error}). Write a .jsonl.") from None


def _widened(first: pyarrow.Schema, second: pyarrow.Schema) -> pyarrow.Schema:
    """A schema that holds both: a column may be empty in one chunk, or have words in only one."""

    def common(*fields: pyarrow.Field) -> pyarrow.Field:
        schemas = [pyarrow.schema([field]) for field in fields]
        try:
            return pyarrow.unify_schemas(schemas, promote_options="permissive")[0]
        except pyarrow.ArrowException:
            return fields[0].with_type(pyarrow.large_string())

    return first if first.equals(second) else pyarrow.schema(list(map(common, first, second)))


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    with writing(path), pd.ExcelWriter(path, engine="openpyxl") as workbook:
        for name, table in tables.items():
            _add_sheet(workbook, name, table)


def write_form(
    table: pd.DataFrame, path: Path, widths: Mapping[str, int], asked: str, choices: Sequence[str]
) -> None:
    """A workbook to fill in: long cells wrap, and the `asked` column offers the `choices`."""
    with writing(path), pd.ExcelWriter(path, engine="openpyxl") as workbook:
        sheet = _add_sheet(workbook, "review", table)
        sheet.freeze_panes = "A2"
        sheet.add_data_validation(menu := DataValidation("list", f'"{",".join(choices)}"'))
        for header, *cells in sheet.iter_cols():
            sheet.column_dimensions[header.column_letter].width = widths[header.value]
            for cell in cells:
                cell.alignment = Alignment(wrap_text=True, vertical="top")
                if header.value == asked:
                    menu.add(cell)


def _add_sheet(workbook: pd.ExcelWriter, name: str, table: pd.DataFrame) -> Any:
    cells = _each_cell(table, _for_sheet).rename(index=_for_sheet, columns=_for_sheet)
    cells.to_excel(workbook, sheet_name=name, index=table.index.name is not None)
    for row in workbook.sheets[name].iter_rows():
        for cell in row:
            if cell.data_type in ("f", "e"):  # taken for a formula, or for "#N/A"
                cell.data_type, cell.quotePrefix = "s", True
    return workbook.sheets[name]


def _each_cell(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    """DataFrame.map would turn whole numbers beside a gap into floats."""
    cells = np.frompyfunc(change, 1, 1)(table.astype(object).to_numpy())
    return pd.DataFrame(cells, table.index, table.columns, dtype=object)


def _plain(cell: Any) -> Any:
    """NumPy prints a long array with its middle left out."""
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def _for_json(cell: Any) -> Any:
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return cell.isoformat() if hasattr(cell, "isoformat") else str(cell)


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else _plain(cell)


def _for_sheet(cell: Any) -> Any:
    if isinstance(cell := _plain(cell), list):
        cell = ", ".join(map(str, cell))
    if isinstance(cell, int) and abs(cell) >= _MIN_ROUNDED_IN_A_SHEET:
        cell = str(cell)
    if getattr(cell, "tzinfo", None):
        cell = cell.isoformat()
    return _NOT_IN_XML.sub(" ", cell) if isinstance(cell, str) else cell


def _of_one_type(column: pd.Series) -> pd.Series:
    """A sheet's column may mix numbers and words, which Parquet cannot."""
    has_words = column.dtype == object and any(isinstance(cell, str) for cell in column)
    return column.astype("string") if has_words else column
