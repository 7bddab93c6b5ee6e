"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from featopt.errors import InputError

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_LONGEST_CELL = 2**31 - 1


def read_table(
    path: Path, wanted: Sequence[str], encoding: str = "utf-8"
) -> tuple[pd.DataFrame, list[pd.Series]]:
    """Every cell as the string it is, indexed by line number; and the wanted columns.

    The header is the first row that holds the wanted names, in any letter case. That also
    settles the separator, and skips any title above it.
    """
    try:
        content = path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it as CSV in UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    csv.field_size_limit(_LONGEST_CELL)

    openings = {separator: _opening_rows(content, separator) for separator in _SEPARATORS}
    headers = [
        (separator, line, cells)
        for separator, rows in openings.items()
        for line, cells in rows
        if {_plain(name) for name in wanted} <= set(map(_plain, cells))
    ]
    if not headers:
        raise InputError(_no_header(path, wanted, list(openings.values())))

    # A header of one column fits every separator, and then only the rows can decide.
    _, header_line, header = min(headers, key=lambda found: (found[1], -len(found[2])))
    failures = []
    for separator, line, cells in headers:
        if (line, cells) == (header_line, header):
            try:
                table = _body(path, content, separator, header_line, header)
                return table, [_column(path, table, name) for name in wanted]
            except InputError as failure:
                failures.append(failure)
    raise failures[0]


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def _opening_rows(content: str, separator: str) -> list[tuple[int, list[str]]]:
    rows = csv.reader(io.StringIO(content, newline=""), delimiter=separator, skipinitialspace=True)
    filled = ((rows.line_num, cells) for cells in rows if "".join(cells).strip())
    return list(islice(filled, _HEADER_SEARCH_ROWS))


def _body(
    path: Path, content: str, separator: str, header_line: int, header: list[str]
) -> pd.DataFrame:
    lines = islice(io.StringIO(content, newline=""), header_line, None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    names = [name.strip() for name in header]
    found = {}
    line = header_line + 1
    try:
        for cells in rows:
            filled = [cell.strip() for cell in cells]
            if any(filled[len(names) :]):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells, but the header has "
                    f"{len(names)}. Put double quotes around a text that holds {separator!r}."
                )
            # The header comes again where two files were joined. In a file of one column, it and
            # an empty cell are rows like any other.
            if (any(filled) and filled != names) or len(cells) == len(names) == 1:
                found[line] = (cells + [""] * len(names))[: len(names)]
            line = header_line + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {path} has a stray or unclosed double quote ({error}). "
            "Within a quoted text, write each one twice."
        ) from None
    if not found:
        raise InputError(f"{path} has a header but no rows.")
    table = pd.DataFrame(list(found.values()), index=list(found), columns=names, dtype=object)
    unused = (table.columns == "") & (table == "").all().to_numpy()
    return table.loc[:, ~unused]


def _column(path: Path, table: pd.DataFrame, name: str) -> pd.Series:
    exact = [column for column in table.columns if column == name]
    matches = exact or [column for column in table.columns if _plain(column) == _plain(name)]
    if len(matches) > 1:
        raise InputError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
    return table[matches[0]]


def _no_header(
    path: Path, wanted: Sequence[str], openings: list[list[tuple[int, list[str]]]]
) -> str:
    rows = [(line, cells) for opening in openings for line, cells in opening]
    if not rows:
        return f"{path} is empty: it has no rows."

    def likeness_to_header(row: tuple[int, list[str]]) -> tuple[int, bool, int]:
        line, cells = row
        names = set(map(_plain, cells)) - {""}
        return sum(_plain(name) in names for name in wanted), len(names) > 1, -line

    _, header = max(rows, key=likeness_to_header)
    absent = [name for name in wanted if _plain(name) not in map(_plain, header)]
    return (
        f"{path} has no column named {' or '.join(map(repr, absent))}. "
        f"Its columns are: {', '.join(repr(name.strip()[:40]) for name in header[:30])}."
    )
