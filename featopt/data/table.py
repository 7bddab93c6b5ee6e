"""Files in: a table, and the columns that the user named."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.delimited import read_delimited
from featopt.data.headers import column_named
from featopt.data.records import read_json_lines, read_parquet
from featopt.data.workbook import read_workbook
from featopt.errors import InputError

# A file is held in memory, and a workbook grows many times over when it is unpacked.
LARGEST_FILE_MB, LARGEST_WORKBOOK_MB = 4000, 200
_WORKBOOKS = (".xlsx", ".xlsm")


def read_table(
    path: Path, wanted: Sequence[str], encoding: str = "utf-8", sheet: str | None = None
) -> tuple[pd.DataFrame, list[pd.Series]]:
    """The cells as they are, indexed by line or row number; and the wanted columns, as strings.

    The suffix names the format. Any other than these is read as CSV.
    """
    suffix = path.suffix.lower()
    try:
        _check_size(path, LARGEST_WORKBOOK_MB if suffix in _WORKBOOKS else LARGEST_FILE_MB)
        if suffix in _WORKBOOKS:
            table = read_workbook(path, wanted, sheet)
        elif suffix in (".xls", ".ods", ".numbers"):
            raise InputError(f"Save {path} as .xlsx or .csv: featopt does not read {suffix}.")
        elif suffix == ".parquet":
            table = read_parquet(path)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            table = read_json_lines(path, _text_of(path, encoding))
        else:
            table = read_delimited(path, _text_of(path, encoding), wanted)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    return table, [_as_strings(path, column_named(path, table, name)) for name in wanted]


def _check_size(path: Path, most_megabytes: int) -> None:
    if (megabytes := path.stat().st_size / 1e6) > most_megabytes:
        raise InputError(
            f"{path} has {megabytes:,.0f} MB, and the limit for this format is "
            f"{most_megabytes:,} MB. Split it: discovery needs only some thousands of rows."
        )


def _text_of(path: Path, encoding: str) -> str:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it in UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _as_strings(path: Path, column: pd.Series) -> pd.Series:
    """As CSV would hold them, so that every format gives the same result."""

    def written(line: int, cell: Any) -> str:
        if isinstance(cell, list | np.ndarray) and all(isinstance(turn, str) for turn in cell):
            return "\n".join(cell)
        if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes):
            raise InputError(
                f"Row {line} of {path} has {cell!r:.60} as {column.name!r}. Expected a text, a "
                "list of texts or a number."
            )
        if isinstance(cell, float) and cell.is_integer():
            cell = int(cell)
        return "" if pd.isna(cell) else str(cell)

    return pd.Series([written(*each) for each in column.items()], column.index, dtype=object)
