"""The table that a person fills in to check features: out, and back in."""

import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from openpyxl.styles import Alignment
from openpyxl.worksheet.datavalidation import DataValidation

from featopt.errors import InputError
from featopt.tables.headers import column_named, plain
from featopt.tables.table import read_table
from featopt.tables.writing import write_table, write_workbook

COLUMNS = ("feature", "row", "statement", "text", "answer")
USE, CHECK, TEACH = "use", "check", "teach"  # a further column, and what it can hold
Sheet: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Sheets: TypeAlias = "Sheet | list[Sheet] | tuple[Sheet, Sheet]"

_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "x", "\u2713", "\u2714"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
    **dict.fromkeys(("", "?", "unsure", "n/a", "na"), None),
}
_UNLIKELY = 0.002
_WIDTHS = {"feature": 22, "row": 7, "statement": 40, "text": 80, "answer": 10, USE: 8}


def write_sheet(sheet: pd.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".xlsx":
        write_workbook({"review": sheet}, path, _as_form)
    else:
        write_table(lambda: iter([sheet]), path)


def _as_form(sheet: Any) -> None:
    """Long cells wrap, and the column of answers offers a choice."""
    sheet.freeze_panes = "A2"
    sheet.add_data_validation(menu := DataValidation("list", '"yes,no,unsure"'))
    for header, *cells in sheet.iter_cols():
        sheet.column_dimensions[header.column_letter].width = _WIDTHS[header.value]
        for cell in cells:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if header.value == "answer":
                menu.add(cell)


def read_sheets(given: Sheets, encoding: str = "utf-8") -> list[pd.DataFrame]:
    """One reviewer's, or those of two."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(listed) <= 2:
        raise InputError(f"`answers` takes the sheets of one or two reviewers, not {len(listed)}.")
    return [read_sheet(each, encoding) for each in listed]


def read_sheet(given: Any, encoding: str = "utf-8") -> pd.DataFrame:
    """The answered rows of a table or file, by line, with each answer as a bool."""
    if isinstance(given, str | os.PathLike):
        if not (path := Path(given).expanduser()).exists():
            raise InputError(f"There are no answers at {path}. To hand a table out, pass `out`.")
        table, columns = read_table(path, COLUMNS, encoding)
    elif isinstance(given, pd.DataFrame):
        table = given.rename(columns=str).reset_index(drop=True)
        named = (column_named(Path("The table"), table, name) for name in COLUMNS)
        columns = [x.astype(object).where(x.notna(), "").map(str) for x in named]
    else:
        raise InputError(
            "`answers` must be the table that `review` handed out, filled in, or its file, but "
            f"got {type(given).__name__}."
        )
    has_uses = USE in map(plain, table.columns)
    uses = column_named(Path("The table"), table, USE).map(str) if has_uses else {}
    rows, words = {}, columns[-1].map(lambda answer: answer.strip().rstrip(".").casefold())
    for line in words.index[~words.isin(list(_ANSWERS))][:1]:
        raise InputError(
            f"The answer in row {line} is {columns[-1][line]!r:.40}. Write yes or no, or leave it "
            "empty."
        )
    names = columns[0].map(lambda feature: feature.strip().lower())
    for name, own in words.groupby(names):
        words[own.index] = _with_blanks_settled(own, name)
    for line, name, row, statement, text, word in zip(
        names.index, names, *columns[1:-1], words, strict=True
    ):
        if _ANSWERS[word] is None:
            continue
        if not (number := row.strip().removesuffix(".0")).isdecimal():
            raise InputError(f"Row {line} has {row!r:.40} as `row`. Leave that column as it was.")
        use = TEACH if uses.get(line, "").strip().casefold() == TEACH else CHECK
        rows[line] = (name, int(number), statement, text, _ANSWERS[word], use)
    if not rows:
        raise InputError("No row has an answer. Write yes or no in the column `answer`.")
    return pd.DataFrame.from_dict(rows, orient="index", columns=[*COLUMNS, USE])


def _with_blanks_settled(words: pd.Series, feature: str) -> pd.Series:
    """Among answers of both kinds, a few empty ones were skipped. Among ticks, they mean no."""
    answers, is_blank = [_ANSWERS[word] for word in words], (words == "").to_numpy()
    n_yes, n_no = answers.count(True), answers.count(False)
    if not (is_blank.any() and n_yes + n_no):
        return words
    last = np.flatnonzero(~is_blank)[-1] + 1
    if n_yes and n_no and is_blank[:last].sum() <= max(n_no, last / 4):
        return words
    # The chance that ticks, spread over all the rows, would end as early as these do.
    if not n_no and (last / len(words)) ** n_yes >= _UNLIKELY:
        return words.where(~is_blank, "no")
    other = "no" if n_yes else "yes"
    raise InputError(
        f"Few of the answers for {feature} are {other}, so an empty one could mean {other}, or "
        f"that nobody read the text. Write {other} in those that were read, and ? in the others."
    )
