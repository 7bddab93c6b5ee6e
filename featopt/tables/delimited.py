"""Delimited text files, as people and spreadsheets save them."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from featopt.errors import InputError
from featopt.tables.chunks import LONGEST_ROW, Chunks, Lines, check_limit, chunked
from featopt.tables.dialect import Dialect
from featopt.tables.headers import Notes, NumberedRow, header_in, no_header, opening, under_header


def delimited_chunks(
    path: Path, lines: Lines, wanted: Sequence[str], dialect: Dialect, notes: Notes
) -> Chunks:
    """The header settles the separator."""
    csv.field_size_limit(2**31 - 1)
    above = len(dialect.skipped) * (1 in dialect.skipped)
    start = next(chunked(islice(enumerate(lines()), above, None), len), {}).values()
    check_limit(f"A row of {path}", max(map(len, start), default=0), LONGEST_ROW, "characters")
    openings = {
        sep: opening(_rows(path, start, above + 1, sep, dialect, strict=False), dialect)
        for sep in dialect.separator or ",;\t|"
    }
    headers = {x: y for x, rows in openings.items() if (y := header_in(rows, wanted, dialect))}
    if not headers:
        raise no_header(path, wanted, openings.values())

    def rank(sep: str) -> tuple[int, ...]:
        line, names = headers[sep]
        is_ragged = any(len(cells) != len(names) for at, cells in openings[sep] if at > line)
        return line, len(names) == 1, is_ragged, sep != "\t", -len(names)

    def body(sep: str) -> Iterator[NumberedRow]:
        first, width = max(top, above + 1), len(names)
        usual = [{x[at] for _, x in openings[sep] if x[at:]} - {""} for at in range(width)]
        for line, cells in _rows(path, islice(lines(), first - 1, None), first, sep, dialect, True):
            if line in dialect.skipped or not cells:
                continue
            if "".join(cells[width if top or len(cells) >= width else 0 :]).strip():
                raise InputError(
                    f"Line {line} of {path} has {len(cells)} cells, but the first row has {width}. "
                    f"Put double quotes around a text that holds {sep!r}, or pass --sep or --quote."
                )
            if dialect.quote is None and _swallows_rows(row := sep.join(cells), sep, usual):
                raise InputError(
                    f"Line {line} of {path} opens a quote that would join several rows into one, "
                    f"down to line {line + len(row.splitlines()) - 1}. If quotes are part of the "
                    "texts, pass --quote none. If that is one text, pass --quote '\"'."
                )
            if width == 1 and dialect.quote is None and cells[0].count("\n") > 1:
                said = f"Line {line} opens a quote that takes in later lines."
                notes.setdefault("quote", f"{said} If each line is a text, pass --quote none.")
            yield line, (cells + [""] * width)[:width]

    top, names = header = headers[best := min(headers, key=rank)]
    # A header of one column fits every separator, and then only the rows can decide.
    for sep in (x for x in headers if len(names) == 1 and headers[x] == header):
        with suppress(InputError):
            deque(body(sep), maxlen=0)
            best = sep
            break
    return lambda: under_header(path, header, openings[best][0][0], body(best), notes)


def _rows(
    path: Path, lines: Iterable[str], first: int, sep: str, dialect: Dialect, strict: bool
) -> Iterator[NumberedRow]:
    """Each with the line on which it starts."""
    line, size = first, 0

    def counted() -> Iterator[str]:
        nonlocal size
        for text in lines:
            if (size := size + len(text)) > LONGEST_ROW and strict:
                raise csv.Error(f"the row passes the limit of {LONGEST_ROW:,} characters")
            yield text

    rows = csv.reader(
        counted(), delimiter=sep, quotechar=dialect.quote_mark, escapechar=dialect.escape,
        quoting=csv.QUOTE_MINIMAL if dialect.quote_mark else csv.QUOTE_NONE,
        skipinitialspace=True, strict=strict,
    )  # fmt: skip
    try:
        for cells in rows:
            yield line, cells
            line, size = first + rows.line_num, 0
    except csv.Error as error:
        raise InputError(
            f"Line {line} of {path} may have a stray or unclosed quote ({error}). Within a quoted "
            "text, write each one twice, or pass --escape. If no text is quoted, pass --quote none."
        ) from None


def _swallows_rows(row: str, sep: str, usual: list[set[str]]) -> bool:
    """Whether the lines of one row are whole rows themselves, as after a stray quote. A text of
    several lines may hold commas too, but then not before or after another column's values."""
    if "\n" not in row and "\r" not in row:
        return False
    lines = [x.split(sep) for x in row.replace("\r", "\n").split("\n") if x]
    if len(lines) < 2 or len(usual) < 2 or any(len(x) < len(usual) for x in lines):
        return False

    def is_usual(at: int) -> bool:
        cells = [x[at].strip() for x in lines]
        return set(cells) <= usual[at] or (len(cells) > 2 and all(x[-1:].isdigit() for x in cells))

    return sep == "\t" or is_usual(0) or is_usual(-1)
