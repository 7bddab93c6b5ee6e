"""Delimited text files, as people and spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from featopt.errors import InputError
from featopt.tables.chunks import Chunks, Lines, chunked
from featopt.tables.headers import (
    NumberedRow,
    as_table,
    is_header,
    no_header,
    opening,
    repeats_header,
)

_Body = Callable[[], Iterator[NumberedRow]]

_SEPARATORS = ",;\t|"
_LONGEST_CELL = 2**31 - 1


def delimited_chunks(path: Path, lines: Lines, wanted: Sequence[str]) -> Chunks:
    """The header is the first row that holds the wanted names, in any letter case. That also
    settles the separator, and skips any title above it."""
    csv.field_size_limit(_LONGEST_CELL)
    openings = {separator: _opening_rows(lines, separator) for separator in _SEPARATORS}
    headers = [
        (separator, line, cells)
        for separator, rows in openings.items()
        for line, cells in rows
        if is_header(cells, wanted)
    ]
    if not headers:
        raise no_header(path, wanted, [row for rows in openings.values() for row in rows])

    _, header_line, header = min(headers, key=lambda found: (found[1], -len(found[2])))
    names = [name.strip() for name in header]
    body = _first_that_parses(
        [
            partial(_body, path, lines, separator, header_line, names)
            for separator, line, cells in headers
            if (line, cells) == (header_line, header)
        ]
    )
    return lambda: (as_table(x, names) for x in chunked(body(), lambda row: sum(map(len, row))))


def _first_that_parses(bodies: Sequence[_Body]) -> _Body:
    """A header of one column fits every separator, and then only the rows can decide."""
    for body in bodies if len(bodies) > 1 else ():
        with suppress(InputError):
            deque(body(), maxlen=0)
            return body
    return bodies[0]


def _opening_rows(lines: Lines, separator: str) -> list[NumberedRow]:
    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    return opening((rows.line_num, cells) for cells in rows)


def _body(
    path: Path, lines: Lines, separator: str, header_line: int, names: list[str]
) -> Iterator[NumberedRow]:
    below = islice(lines(), header_line, None)
    rows = csv.reader(below, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in rows:
            filled = [cell.strip() for cell in cells]
            if any(filled[len(names) :]):
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells, but the header has "
                    f"{len(names)}. Put double quotes around a text that holds {separator!r}."
                )
            if separator == "\t" and _swallows_rows(cells, len(names)):
                raise csv.Error("it would join several rows into one")
            # In a file of one column, the header's word and an empty cell are rows like any other.
            if (any(filled) and not repeats_header(filled, names)) or len(cells) == len(names) == 1:
                yield line, (cells + [""] * len(names))[: len(names)]
            line = header_line + rows.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {path} has a stray or unclosed double quote ({error}). "
            "Within a quoted text, write each one twice."
        ) from None


def _swallows_rows(cells: list[str], n_columns: int) -> bool:
    """Many programs write TSV without quoting, so a text may just start with a quotation."""
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and n_columns > 1 and all(x.count("\t") == n_columns - 1 for x in lines)
