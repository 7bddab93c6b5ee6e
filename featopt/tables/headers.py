"""Which row is the header, which rows are data, and which column is which."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from featopt.errors import InputError
from featopt.tables.chunks import MAX_COLUMNS, check_limit, chunked
from featopt.tables.dialect import Dialect
from featopt.targets.cells import as_text

NumberedRow = tuple[int, list[Any]]
Notes = dict[str, str]  # by subject, so that a fault which recurs gets one line

_TITLE_WORDS = re.compile(r"^\W?\d|^#.|: |\b\d{4}\b")  # as no column's name has
starts_as_number = re.compile(r"\W?\d").match


def plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def _stripped(cells: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def opening(rows: Iterable[NumberedRow], dialect: Dialect) -> list[NumberedRow]:
    """The rows that may be the header: a title may stand above it."""
    kept = ((line, _stripped(cells)) for line, cells in rows if line not in dialect.skipped)
    return list(islice((row for row in kept if any(row[1])), 50))


def header_in(
    rows: list[NumberedRow], wanted: Sequence[str], dialect: Dialect
) -> NumberedRow | None:
    """The first row with the wanted names, in any letter case. A number may be a position."""
    if dialect.no_header:
        return (0, [str(at + 1) for at in range(len(rows[0][1]))]) if rows else None
    for names in (wanted, [name for name in wanted if not name.isdecimal()]):
        for at, (line, cells) in enumerate(rows):
            if set(map(plain, names)) <= set(map(plain, cells)) and not _is_data(rows, at, names):
                return line, cells
    return None


def _is_data(rows: list[NumberedRow], at: int, names: Sequence[str]) -> bool:
    """A cell may just happen to hold a column's name. Then a table began above it, not a title."""
    (line, cells), (previous, _) = rows[at], rows[at - 1]
    width = max(place for place, cell in enumerate(cells) if cell)
    above = [x for _, x in rows[:at] if any(x[width:]) and (sum(map(bool, x)) > 1 or at > 1)]
    if starts_as_number(cells[0]):
        return at > 0
    if not above or any(map(starts_as_number, cells)):
        return bool(above)
    is_set_apart = line - previous > 1 and rows[at:][:2][-1][0] - line <= 1
    return len(names) == 1 and not is_set_apart and not any(map(_TITLE_WORDS.search, above[0]))


def no_header(
    path: Path, wanted: Sequence[str], openings: Iterable[list[NumberedRow]]
) -> InputError:
    def likeness_to_header(row: NumberedRow) -> tuple[int, bool, int]:
        names = set(map(plain, row[1])) - {""}
        return sum(plain(name) in names for name in wanted) % len(wanted), len(names) > 1, -row[0]

    if not (rows := [row for rows in openings for row in rows]):
        return InputError(f"{path} is empty: it has no rows.")
    _, header = max(rows, key=likeness_to_header)
    absent = [name for name in wanted if plain(name) not in map(plain, header)] or wanted
    return InputError(
        f"{path} has no column named {' or '.join(map(repr, absent))}. "
        f"Its columns are: {', '.join(repr(name[:40]) for name in header[:30])}. If that is data, "
        "pass --no-header and a position, such as --text 1. If it is a title, pass --skip-rows. "
        "If it is split wrongly, pass --sep or --quote."
    )


def under_header(
    path: Path, header: NumberedRow, first_line: int, rows: Iterable[NumberedRow], notes: Notes
) -> Iterator[pd.DataFrame]:
    top, names = header
    check_limit(path, len(names), MAX_COLUMNS, "columns")
    if top > first_line:
        notes["title"] = f"The header is on line {top}, and the rows above it are skipped."
    plain_names = list(map(plain, names))

    def is_data(line: int, cells: list[Any]) -> bool:
        if len(names) == 1:  # then the header's word and an empty cell are rows like any other
            return bool(cells)
        filled = _stripped(cells)
        if top and any(filled) and all(map(str.__eq__, map(plain, filled), plain_names)):
            notes.setdefault(
                "again", f"The header comes again on line {line}. Repeats are skipped."
            )
            return False
        return any(filled)

    kept = ((line, cells) for line, cells in rows if line > top and is_data(line, cells))
    for chunk in chunked(kept, lambda cells: len(cells) + sum(map(len, map(str, cells)))):
        yield pd.DataFrame(list(chunk.values()), list(chunk), names, dtype=object)


def without_survey_rows(table: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Survey tools put each question's wording under the header, and Qualtrics then its ids."""
    top = table.head(50).map(
        lambda cell: cell.strip() if isinstance(cell, str) else "0" * (cell is not None)
    )
    for at, (line, cells) in enumerate(top.head(2).iterrows()):
        if any(re.match(r'{\s*"ImportId"', cell) for cell in cells):
            notes["survey"] = f"The rows down to line {line} describe a survey, and are skipped."
            return table[at + 1 :]
    if len(top) > 2 and _lists_answers(top):
        notes["answers"] = f"Line {top.index[0]} lists a survey's answers, and is skipped."
        return table[1:]

    def signs(name: str, first: str, *others: str) -> int:
        if not first or not (filled := list(filter(None, others))):
            return 0
        is_over_numbers = all(map(starts_as_number, filled)) and not starts_as_number(first)
        is_over_ids = " " in first and len(filled) > 9 and not any(" " in x for x in filled)
        is_lone_question = "?" in first and sum("?" in x for x in others) < len(others) / 4
        return is_over_numbers + 2 * is_over_ids + is_lone_question + (plain(first) == plain(name))

    if len(top) > 2 and sum(signs(x, *y) for x, y in top.items()) >= min(2, top.shape[1]):
        notes["survey"] = (
            f"Line {(line := top.index[0])} is read as data, but may be the wording of a survey's "
            f"questions. If so, pass --skip-rows {line}-{line}."
        )
    return table


def _lists_answers(top: pd.DataFrame) -> bool:
    """SurveyMonkey's second header has each column's one answer, or the kind of its question."""
    unnamed = [x for name, x in top.items() if not name and x.iloc[0] and any(x.iloc[1:])]
    is_known = top.iloc[0].isin(["Open-Ended Response"]).any()
    return is_known or (not top.iloc[0].all() and any(map(holds_one_answer, unnamed)))


def holds_one_answer(column: pd.Series) -> bool:
    return len({str(as_text(cell)).strip() for cell in column} - {""}) <= 1


def column_named(path: Path, table: pd.DataFrame, name: str) -> pd.Series:
    exact = [column for column in table.columns if column == name]
    matches = exact or [column for column in table.columns if plain(column) == plain(name)]
    if not matches and name.isdecimal() and 0 < int(name) <= table.shape[1]:
        return table.iloc[:, int(name) - 1]
    if not matches:
        raise no_header(path, [name], [[(0, list(table.columns))]])
    if len(matches) > 1:
        raise InputError(f"{path} has {len(matches)} columns named {name!r}. Rename all but one.")
    return table[matches[0]]
