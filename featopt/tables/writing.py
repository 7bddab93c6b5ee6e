"""Files out. A text stays a text in them, even if a spreadsheet would take it for a formula."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from pandas.io.common import get_handle

from featopt.errors import InputError
from featopt.tables.chunks import Chunks
from featopt.tables.dialect import JSON, TAB_SEPARATED, format_of

# What starts as a formula does, unless it is only a number or only signs.
_FORMULA = re.compile(r"\s*(=|(?![-+]+\s*\Z|[-+][\d.,]+([eE][-+]?\d+|%)?\s*\Z)[-+@])")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MAX_SHEET_ROWS, _LONGEST_SHEET_CELL = 1_048_575, 32_767
_MIN_ROUNDED_IN_A_SHEET = 10**15


def check_fits(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    """Whether the format that `path` names can hold this table whole."""
    suffix, n_rows = format_of(path)[0], 0
    for table in chunks:
        if suffix in (".parquet", *JSON) and table.columns.has_duplicates:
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


def write_table(chunks: Chunks, path: Path, exact: bool = False) -> None:
    """In the format that the suffix names, and otherwise as CSV, compressed if it says so."""
    if (suffix := format_of(path)[0]) == ".xlsx":
        write_workbook({"Sheet1": pd.concat(chunks())}, path)
    elif suffix == ".parquet":
        _write_parquet(chunks, path)
    else:
        with get_handle(path, "w", encoding="utf-8", compression="infer") as file:
            file.handle.writelines(
                _as_json(chunks, suffix) if suffix in JSON else _as_csv(chunks, suffix, exact)
            )


def _as_json(chunks: Chunks, suffix: str) -> Iterator[str]:
    before, between, after = ("[", ",\n", "]\n") if suffix == ".json" else ("", "\n", "\n")
    for table in chunks():
        for row in (
            _each_cell(table, _plain).where(table.notna().to_numpy(), None).to_dict("records")
        ):
            yield before + json.dumps(row, ensure_ascii=False, default=_for_json)
            before = between
    yield after


def _as_csv(chunks: Chunks, suffix: str, exact: bool) -> Iterator[str]:
    def inert(cell: Any) -> Any:
        is_formula = not exact and isinstance(cell, str) and _FORMULA.match(cell)
        return f"'{cell}" if is_formula else _plain(cell)

    separator = "\t" if suffix in TAB_SEPARATED else ","
    for number, table in enumerate(chunks()):
        if not all(map(pd.api.types.is_float_dtype, table.dtypes)):
            table = _each_cell(table, inert)
        yield table.rename(columns=inert).to_csv(index=False, sep=separator, header=not number)


def _write_parquet(chunks: Chunks, path: Path) -> None:
    def common(parts: tuple[pyarrow.Field, ...]) -> pyarrow.Field:
        """A column may be empty in one chunk, or have words in only one."""
        try:
            schemas = [pyarrow.schema([part]) for part in parts]
            return pyarrow.unify_schemas(schemas, promote_options="permissive")[0]
        except pyarrow.ArrowException:
            return parts[0].with_type(pyarrow.large_string())

    def tables() -> Iterator[pyarrow.Table]:
        for table in chunks():
            typed = {name: _of_one_type(column) for name, column in table.items()}
            yield pyarrow.Table.from_pandas(pd.DataFrame(typed), preserve_index=False)

    try:
        schemas, with_gaps = [], set()
        for table in tables():
            schemas.append(table.schema)
            with_gaps |= {name for name in table.column_names if table[name].null_count}
        schema = pyarrow.schema(map(common, zip(*schemas, strict=True)))
        # Without this word in the metadata, pandas reads whole numbers beside a gap as floats.
        whole = {
            x.name: str(x.type).title().replace("Ui", "UI")
            for x in schema
            if x.name in with_gaps and pyarrow.types.is_integer(x.type)
        }
        first = schemas[0] if schemas[0].equals(schema) else schema
        sample = first.empty_table().to_pandas().astype(whole)
        schema = schema.with_metadata(pyarrow.Schema.from_pandas(sample, False).metadata)
        with pyarrow.parquet.ParquetWriter(path, schema) as file:
            for table in tables():
                file.write_table(table.cast(schema))
    except (pyarrow.ArrowException, OverflowError) as error:
        raise InputError(f"Parquet cannot hold these columns ({error}). Write a .jsonl.") from None


def sheets_mark(titles: Iterable[str]) -> str:
    """Kept in a workbook's properties, so that a sheet which someone added can be told apart."""
    return f"featopt: {', '.join(titles)}"


def write_workbook(
    tables: Mapping[str, pd.DataFrame], path: Path, style: Callable[[Any], None] | None = None
) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        workbook.book.properties.keywords = sheets_mark(tables)
        for name, table in tables.items():
            cells = _each_cell(table, _for_sheet).rename(index=_for_sheet, columns=_for_sheet)
            cells.to_excel(workbook, sheet_name=name, index=table.index.name is not None)
            for cell in chain.from_iterable(workbook.sheets[name].iter_rows()):
                if cell.data_type in ("f", "e"):  # taken for a formula, or for "#N/A"
                    cell.data_type, cell.quotePrefix = "s", True
            if style:
                style(workbook.sheets[name])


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


def _for_sheet(cell: Any) -> Any:
    if isinstance(cell := _plain(cell), list):
        cell = ", ".join(map(str, cell))
    if isinstance(cell, int) and abs(cell) >= _MIN_ROUNDED_IN_A_SHEET:
        cell = str(cell)
    if getattr(cell, "tzinfo", None):
        cell = cell.isoformat()
    return _NOT_IN_XML.sub(" ", cell) if isinstance(cell, str) else cell


def _of_one_type(column: pd.Series) -> pd.Series:
    """A sheet's column may mix numbers and words, which Parquet cannot. No number is rounded."""
    if column.dtype == object and all(map(pd.api.types.is_scalar, column)):
        try:
            pyarrow.array(column, from_pandas=True)
        except (pyarrow.ArrowException, OverflowError):
            return column.astype("string")
    return column
