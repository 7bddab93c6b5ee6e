"""Files in: a table, and the columns that the user named."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from featopt.errors import InputError
from featopt.tables.chunks import MAX_ROWS, Chunks
from featopt.tables.delimited import delimited_chunks
from featopt.tables.headers import column_named
from featopt.tables.records import json_chunks, parquet_chunks
from featopt.tables.workbook import read_workbook

# For what is held in memory. A workbook grows many times over when it is unpacked.
LARGEST_FILE_MB, LARGEST_WORKBOOK_MB = 4000, 200
_WORKBOOKS = (".xlsx", ".xlsm")


def read_table(
    path: Path, wanted: Sequence[str], encoding: str = "utf-8", sheet: str | None = None
) -> tuple[pd.DataFrame, list[pd.Series]]:
    """A whole file, as `TableFile.chunks` gives its parts."""
    with _reading(path):
        _check_size(path, LARGEST_FILE_MB)
    tables, columns = zip(*TableFile(path, wanted, encoding, sheet).chunks(), strict=True)
    return pd.concat(tables), [pd.concat(parts) for parts in zip(*columns, strict=True)]


class TableFile:
    """Opening one goes through it once, so that a fault on its last line shows before any work.

    The suffix names the format. Any other than those in `_chunks_of` is read as CSV.
    """

    def __init__(
        self, path: Path, wanted: Sequence[str], encoding: str = "utf-8", sheet: str | None = None
    ) -> None:
        self.path, self._wanted = path, wanted
        self._names: list[str] = []
        used: set[int] = set()
        with _reading(path):
            self._raw_chunks = _chunks_of(path, wanted, encoding, sheet)
            for table in self._raw_chunks():
                self._names = list(table.columns)  # JSON may bring more, at the end
                used.update(
                    at for at, name in enumerate(self._names) if name or _is_used(table, at)
                )
        self._used = sorted(used)
        self.columns = [self._names[at] for at in self._used]
        self.n_rows = sum(len(table) for table, _ in self.chunks())
        if not self.n_rows:
            raise InputError(f"{path} has no rows of data.")

    def chunks(self) -> Iterator[tuple[pd.DataFrame, list[pd.Series]]]:
        """The cells as they are, by line or row number; and the wanted columns, as strings."""
        with _reading(self.path):
            for raw in self._raw_chunks():
                for name in self._names[raw.shape[1] :]:
                    raw[name] = None
                table = raw.iloc[:, self._used]
                named = (column_named(self.path, table, name) for name in self._wanted)
                yield table, [_as_strings(self.path, column) for column in named]


def _chunks_of(path: Path, wanted: Sequence[str], encoding: str, sheet: str | None) -> Chunks:
    suffix, lines = path.suffix.lower(), partial(_lines, path, _copy_if_pipe(path), encoding)
    if suffix in _WORKBOOKS:
        _check_size(path, LARGEST_WORKBOOK_MB)
        table = read_workbook(path, wanted, sheet)
        return lambda: (table[at : at + MAX_ROWS] for at in range(0, len(table), MAX_ROWS))
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"Save {path} as .xlsx or .csv: featopt does not read {suffix}.")
    if suffix == ".parquet":
        return partial(parquet_chunks, path)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return partial(json_chunks, path, lines)
    return delimited_chunks(path, lines, wanted)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _is_used(table: pd.DataFrame, place: int) -> bool:
    return bool((table.iloc[:, place].fillna("") != "").any())


def _check_size(path: Path, most_megabytes: int) -> None:
    if (megabytes := path.stat().st_size / 1e6) > most_megabytes:
        raise InputError(
            f"{path} has {megabytes:,.0f} MB, and the limit for this format is "
            f"{most_megabytes:,} MB. Split it: discovery needs only some thousands of rows."
        )


def _copy_if_pipe(path: Path) -> IO[bytes] | None:
    """A pipe can be read only once. The copy is deleted with the last reference to it."""
    if path.is_file():
        return None
    with path.open("rb") as pipe:
        shutil.copyfileobj(pipe, copy := tempfile.NamedTemporaryFile())  # noqa: SIM115
    copy.flush()
    return copy


def _lines(path: Path, copy: IO[bytes] | None, encoding: str) -> Iterator[str]:
    try:
        with Path(copy.name if copy else path).open(encoding=encoding, newline="") as file:
            # Files that were joined have a byte-order mark each.
            yield from (line.removeprefix("\ufeff") for line in file)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it in UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _as_strings(path: Path, column: pd.Series) -> pd.Series:
    """As CSV would hold them, so that every format gives the same result."""

    def written(line: int, cell: Any) -> str:
        if isinstance(cell, str):
            return cell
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
