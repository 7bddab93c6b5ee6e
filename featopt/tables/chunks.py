"""A file's rows, a bounded number at a time, and the limits on what is held at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pandas as pd

from featopt.errors import InputError

Row = TypeVar("Row")
Lines = Callable[[], Iterator[str]]  # each call starts at the top of the file
Chunks = Callable[[], Iterator[pd.DataFrame]]  # likewise

MAX_ROWS, MAX_COLUMNS, LONGEST_ROW = 10_000, 100_000, 20_000_000
LARGEST_DOCUMENT_MB = 500  # a workbook or a JSON list, which grows many times over in memory


def check_limit(subject: object, size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{subject} has {size:,.0f} {unit} or more, and the limit is {limit:,}.")


def chunked(
    rows: Iterable[tuple[int, Row]], size: Callable[[Row], int]
) -> Iterator[dict[int, Row]]:
    """`rows` come with their line numbers."""
    chunk, characters = {}, 0
    for line, row in rows:
        chunk[line] = row
        characters += size(row)
        if len(chunk) == MAX_ROWS or characters > LONGEST_ROW:
            yield chunk
            chunk, characters = {}, 0
    if chunk:
        yield chunk
