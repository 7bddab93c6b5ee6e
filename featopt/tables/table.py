"""Files in: a table, and the columns that the user named."""

import lzma
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from featopt.errors import InputError
from featopt.tables.chunks import LONGEST_ROW, Chunks, check_limit
from featopt.tables.delimited import delimited_chunks
from featopt.tables.dialect import JSON, Dialect, format_of
from featopt.tables.headers import Notes, column_named, plain, without_survey_rows
from featopt.tables.records import folder_chunks, json_chunks, parquet_chunks, parquet_files
from featopt.tables.statistics import STATISTICS, statistics_chunks
from featopt.tables.workbook import workbook_chunks
from featopt.targets.cells import LINE, as_text

LARGEST_FILE_MB, LARGEST_UNPACKED_MB = 4000, 1000


def read_table(
    path: Path, wanted: Sequence[str], *dialect: Any, **more: Any
) -> tuple[pd.DataFrame, list[pd.Series]]:
    """A whole file, as `TableFile.chunks` gives its parts. The other arguments are a Dialect's."""
    with _reading(path):
        size = sum(x.stat().st_size for x in (parquet_files(path) if path.is_dir() else [path]))
        check_limit(path, size / 1e6, LARGEST_FILE_MB, "MB")
    file = TableFile(path, wanted, Dialect(*dialect, **more), in_memory=True)
    tables, columns = zip(*file.chunks(), strict=True)
    return pd.concat(tables), [pd.concat(parts) for parts in zip(*columns, strict=True)]


class TableFile:
    """Opening one goes through it, so that a fault on its last line shows before any work."""

    def __init__(
        self, path: Path, wanted: Sequence[str], dialect: Dialect, in_memory: bool = False
    ) -> None:
        self.path, self._wanted, self._dialect, self._notes = path, wanted, dialect, Notes()
        self._names: list[str] = []
        self.n_rows, n_spilled, used = 0, 0, set[int]()
        with _reading(path):
            self._raw_chunks = _chunks_of(path, wanted, dialect, self._notes)
            if in_memory:
                self._raw_chunks = list(self._raw_chunks()).__iter__
        for table in self._data():
            self._names, self.n_rows = list(table.columns), self.n_rows + len(table)
            is_named = table.columns != ""
            has_stray = table.loc[:, ~is_named].to_numpy(object, na_value="") != ""
            strays = np.flatnonzero(~is_named)
            used.update(np.flatnonzero(is_named), strays[has_stray.any(axis=0)])
            n_spilled += has_stray[:, strays > is_named.argmax()].any(axis=1).sum()
        if not self.n_rows:
            raise InputError(f"{path} has no rows of data.")
        self._used = sorted(used)
        self.columns = [self._names[at] for at in self._used]
        next(self.chunks())  # only now are all names known, as JSON may bring one at its end
        if n_spilled and "answers" not in self._notes:
            self._notes["spill"] = (
                f"Rows that spill into unnamed columns, and may be cut: {n_spilled}."
            )
        for note in self._notes.values():
            warnings.warn(f"{path}: {note}", stacklevel=2)

    def chunks(self) -> Iterator[tuple[pd.DataFrame, list[pd.Series]]]:
        """The cells as they are, by line or row number; and the wanted columns, as text."""
        for raw in self._data():
            raw = raw.assign(**dict.fromkeys(self._names[raw.shape[1] :]))
            yield raw.iloc[:, self._used], [self._strings(raw, name) for name in self._wanted]

    def _data(self) -> Iterator[pd.DataFrame]:
        skipped = self._dialect.skipped
        with _reading(self.path):
            for number, table in enumerate(self._raw_chunks()):
                table = table[(table.index < skipped.start) | (table.index >= skipped.stop)]
                yield table if number or skipped else without_survey_rows(table, self._notes)

    def _strings(self, table: pd.DataFrame, name: str) -> pd.Series:
        """As CSV would hold them, so that every format gives the same result."""
        column = column_named(self.path, table, name)
        cells = column.astype(object).map(as_text).astype(object).rename_axis(LINE)
        if plain(column.name) != plain(name):
            self._notes[name] = (
                f"Column {name} is {column.name!r:.40}. If that is data, pass --no-header."
            )
        elif (
            self._dialect.quote is None
            and len(cells) > 1
            and all(isinstance(x, str) and x[:1] == x[-1:] == "'" for x in cells)
        ):
            self._notes["'"] = (
                'Single quotes are kept in the cells. To drop them, pass --quote "\'".'
            )
        return cells


def _chunks_of(path: Path, wanted: Sequence[str], dialect: Dialect, notes: Notes) -> Chunks:
    """The suffix names the format. Any other than these is read as CSV."""
    if path.is_dir():
        return partial(folder_chunks, path)
    suffix, packing = format_of(path)
    is_binary = suffix in (".xlsx", ".parquet", *STATISTICS)
    if suffix in (".xls", ".ods", ".numbers", ".sas7bdat", ".por", ".rds") or (
        packing and is_binary
    ):
        raise InputError(f"Save {path} as .xlsx or .csv: featopt does not read {suffix}{packing}.")
    if suffix in (".xlsx", ".xlsm"):
        return workbook_chunks(path, wanted, dialect, notes)
    if suffix == ".parquet":
        return partial(parquet_chunks, path)
    if suffix in STATISTICS:
        return statistics_chunks(path, wanted)
    copy = _unpacked(path, bool(packing)) if packing or not path.is_file() else None

    def lines() -> Iterator[str]:
        with Path(copy.name if copy else path).open(encoding=dialect.encoding, newline="") as file:
            # Files that were joined have a byte-order mark each.
            pieces = iter(partial(file.readline, LONGEST_ROW + 2), "")
            yield from (line.removeprefix("\ufeff") for line in pieces)

    if suffix in JSON:
        return partial(json_chunks, path, lines)
    return delimited_chunks(path, lines, wanted, dialect, notes)


def _unpacked(path: Path, is_packed: bool) -> IO[bytes]:
    """Also for a pipe, which can be read only once. It is deleted with the last reference to it."""
    copy = tempfile.NamedTemporaryFile()  # noqa: SIM115
    try:
        with get_handle(path, "rb", compression="infer", is_text=False) as file:
            while copy.write(file.handle.read(2**20)):
                check_limit("It", is_packed * copy.tell() / 1e6, LARGEST_UNPACKED_MB, "MB")
    except (
        ValueError,
        EOFError,
        ImportError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"Cannot unpack {path}: {error}") from None
    copy.flush()
    return copy


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {getattr(error, 'encoding', 'such')} text ({error}). Save it in UTF-8, "
            "or name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
