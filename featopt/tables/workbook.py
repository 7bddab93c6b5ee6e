"""Excel workbooks, as people save them."""

import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from featopt.errors import InputError
from featopt.tables.headers import as_table, is_header, no_header, opening, plain, repeats_header


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    """From the one sheet whose header holds the wanted names."""
    sheets = _sheets(path, sheet)
    openings = {title: opening(enumerate(map(_strings, rows), 1)) for title, rows in sheets.items()}
    headers = {
        title: header
        for title, rows in openings.items()
        if (header := next((row for row in rows if is_header(row[1], wanted)), None))
    }
    if not headers:
        raise no_header(path, wanted, [row for rows in openings.values() for row in rows])
    if len(headers) > 1:
        raise InputError(
            f"Several sheets of {path} have these columns: {', '.join(headers)}. "
            "Name one with --sheet."
        )
    ((title, (line, names)),) = headers.items()
    body = ((at, row, _strings(row)) for at, row in enumerate(sheets[title][line:], line + 1))
    return as_table(
        {at: row for at, row, x in body if any(x) and not repeats_header(x, names)}, names
    )


def _sheets(path: Path, name: str | None) -> dict[str, list[list[Any]]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and charts that it drops
            shown, typed = (openpyxl.load_workbook(path, data_only=x) for x in (True, False))
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(
            f"{path} is no workbook, is damaged or has a password ({error})."
        ) from None
    chosen = [
        each
        for each in shown.worksheets
        if (plain(each.title) == plain(name) if name else each.sheet_state == "visible")
    ]
    if not chosen:
        raise InputError(f"{path} has no sheet {name!r}, only {', '.join(shown.sheetnames)}.")
    return {each.title: _rows(each, typed[each.title]) for each in chosen}


def _rows(shown: Any, typed: Any) -> list[list[Any]]:
    # Only the cells that hold something: a sheet may be formatted far beyond its data.
    filled = {place: cell for place, cell in typed._cells.items() if cell.value is not None}
    height, width = map(max, zip((0, 0), *filled, strict=True))
    rows: list[list[Any]] = [[None] * width for _ in range(height)]
    for (row, column), source in filled.items():
        rows[row - 1][column - 1] = _value(shown.cell(row, column), source)
    for merged in shown.merged_cells.ranges:  # one label for several rows
        if (merged.min_row, merged.min_col) in filled:
            for cells in rows[merged.min_row : merged.max_row]:
                cells[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return rows


def _value(shown: Any, typed: Any) -> Any:
    """Programs store a text that starts with "=" as a formula that cannot be calculated."""
    is_formula = shown.value is None and shown.data_type == "n"
    value = typed.value if is_formula else shown.value
    return unescape(value) if isinstance(value, str) else value


def _strings(row: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]
