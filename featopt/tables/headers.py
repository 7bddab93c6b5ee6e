"""Finds the header among a file's rows, and the named columns under it."""

from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from featopt.errors import InputError

NumberedRow = tuple[int, list[str]]

_HEADER_SEARCH_ROWS = 50


def plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def opening(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """The rows that may be the header: a title may stand above it."""
    return list(islice((row for row in rows if "".join(row[1]).strip()), _HEADER_SEARCH_ROWS))


def is_header(cells: list[str], wanted: Sequence[str]) -> bool:
    return set(map(plain, wanted)) <= set(map(plain, cells))


def repeats_header(cells: list[str], names: list[str]) -> bool:
    """The header comes again where two files were joined."""
    return all(plain(cell) == plain(name) for cell, name in zip_longest(cells, names, fillvalue=""))


def as_table(rows: dict[int, list[Any]], names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)


def column_named(path: Path, table: pd.DataFrame, name: str) -> pd.Series:
    exact = [column for column in table.columns if column == name]
    matches = exact or [column for column in table.columns if plain(column) == plain(name)]
    if not matches:
        raise no_header(path, [name], [(0, list(table.columns))])
    if len(matches) > 1:
        raise InputError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
    return table[matches[0]]


def no_header(path: Path, wanted: Sequence[str], rows: list[NumberedRow]) -> InputError:
    if not rows:
        return InputError(f"{path} is empty: it has no rows.")

    def likeness_to_header(row: NumberedRow) -> tuple[int, bool, int]:
        line, cells = row
        names = set(map(plain, cells)) - {""}
        return sum(plain(name) in names for name in wanted), len(names) > 1, -line

    _, header = max(rows, key=likeness_to_header)
    absent = [name for name in wanted if plain(name) not in map(plain, header)]
    return InputError(
        f"{path} has no column named {' or '.join(map(repr, absent))}. "
        f"Its columns are: {', '.join(repr(name.strip()[:40]) for name in header[:30])}."
    )
