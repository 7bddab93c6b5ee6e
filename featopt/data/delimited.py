"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from featopt.data.headers import NumberedRow, as_table, is_header, no_header, opening
from featopt.errors import InputError

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**31 - 1


def read_delimited(path: Path, content: str, wanted: Sequence[str]) -> pd.DataFrame:
    """The header is the first row that holds the wanted names, in any letter case. That also
    settles the separator, and skips any title above it."""
    csv.field_size_limit(_LONGEST_CELL)
    openings = {separator: _opening_rows(content, separator) for separator in _SEPARATORS}
    headers = [
        (separator, line, cells)
        for separator, rows in openings.items()
        for line, cells in rows
        if is_header(cells, wanted)
    ]
    if not headers:
        raise no_header(path, wanted, [row for rows in openings.values() for row in rows])

    # A header of one column fits every separator, and then only the rows can decide.
    _, header_line, header = min(headers, key=lambda found: (found[1], -len(found[2])))
    failures = []
    for separator, line, cells in headers:
        if (line, cells) == (header_line, header):
            try:
                return _body(path, content, separator, header_line, header)
            except InputError as failure:
                failures.append(failure)
    raise failures[0]


def _opening_rows(content: str, separator: str) -> list[NumberedRow]:
    rows = csv.reader(io.StringIO(content, newline=""), delimiter=separator, skipinitialspace=True)
    return opening((rows.line_num, cells) for cells in rows)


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
    return as_table(found, names)
