"""A file's rows, a bounded number at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pandas as pd

Row = TypeVar("Row")
Lines = Callable[[], Iterator[str]]  # each call starts at the top of the file
Chunks = Callable[[], Iterator[pd.DataFrame]]  # likewise

MAX_ROWS = 10_000
_MAX_CHARACTERS = 20_000_000


def chunked(
    rows: Iterable[tuple[int, Row]], size: Callable[[Row], int]
) -> Iterator[dict[int, Row]]:
    """`rows` come with their line numbers."""
    chunk, characters = {}, 0
    for line, row in rows:
        chunk[line] = row
        characters += size(row)
        if len(chunk) == MAX_ROWS or characters > _MAX_CHARACTERS:
            yield chunk
            chunk, characters = {}, 0
    if chunk:
        yield chunk
