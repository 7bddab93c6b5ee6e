"""Excel workbooks, as people save them."""

import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from featopt.errors import InputError
from featopt.tables.chunks import LARGEST_DOCUMENT_MB, Chunks, check_limit
from featopt.tables.dialect import Dialect
from featopt.tables.headers import (
    Notes,
    NumberedRow,
    header_in,
    no_header,
    opening,
    plain,
    under_header,
)


def workbook_chunks(path: Path, wanted: Sequence[str], dialect: Dialect, notes: Notes) -> Chunks:
    """From the one sheet whose header holds the wanted names."""
    try:
        with zipfile.ZipFile(path) as archive, warnings.catch_warnings(action="ignore"):
            size = sum(x.file_size for x in archive.infolist() if "/media/" not in x.filename)
            check_limit(f"Unpacked, {path}", size / 1e6, LARGEST_DOCUMENT_MB, "MB")
            shown, typed = (openpyxl.load_workbook(path, data_only=x) for x in (True, False))
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is no workbook that featopt can open: {error}") from None
    name = dialect.sheet
    openings = {
        x.title: opening(_rows(x, typed[x.title]), dialect)
        for x in shown.worksheets
        if (plain(x.title) == plain(name) if name else x.sheet_state == "visible")
    }
    if not openings:
        raise InputError(f"{path} has no sheet {name!r}, only {', '.join(shown.sheetnames)}.")
    headers = {x: y for x, rows in openings.items() if (y := header_in(rows, wanted, dialect))}
    if not headers:
        raise no_header(path, wanted, openings.values())
    if len(headers) > 1:
        raise InputError(
            f"Several sheets of {path} have these columns: {', '.join(headers)}. "
            "Name one with --sheet."
        )
    ((title, header),) = headers.items()
    top = openings[title][0][0]
    return lambda: under_header(path, header, top, _rows(shown[title], typed[title]), notes)


def _rows(shown: Any, typed: Any) -> Iterator[NumberedRow]:
    # Only the cells that hold something: a sheet may be formatted far beyond its data.
    rows: dict[int, dict[int, Any]] = defaultdict(dict)
    for (row, column), source in typed._cells.items():
        if source.value is not None:
            # Programs store a text that starts with "=" as a formula that cannot be calculated.
            cell = shown.cell(row, column)
            value = source.value if cell.value is None and cell.data_type == "n" else cell.value
            rows[row][column] = unescape(value) if isinstance(value, str) else value
    for merged in shown.merged_cells.ranges:  # one label for several rows
        if (value := rows[merged.min_row].get(merged.min_col)) is not None:
            for row in range(merged.min_row, merged.max_row):
                rows[row + 1][merged.min_col] = value
    columns = range(1, 1 + max((max(x, default=0) for x in rows.values()), default=0))
    return ((row, list(map(rows[row].get, columns))) for row in sorted(rows))
