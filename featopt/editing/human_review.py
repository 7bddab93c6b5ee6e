"""A person checks features on a sample of the texts that were read."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from featopt.editing.base import Change, Editor
from featopt.editing.reviewable import Column, Reviewable, columns_of, weights_for
from featopt.editing.teaching import most_informative, rescored, taught
from featopt.errors import InputError
from featopt.evaluation.association import unit_columns
from featopt.evaluation.cuts import cut_from_answers
from featopt.evaluation.debiasing import Shifts, shifts_of
from featopt.evaluation.review import (
    Review,
    agreement_of,
    draw_sample,
    estimates,
    strata_of,
)
from featopt.features.encoding import apply_cuts
from featopt.features.feature import Feature
from featopt.features.words import words_of
from featopt.fitted.outputs import review_output
from featopt.fitted.state import State
from featopt.pipeline.config import whole_number
from featopt.readers.surrogate import Surrogate
from featopt.runtime.files import replacing
from featopt.tables.review_sheet import CHECK, COLUMNS, TEACH, USE, write_sheet

DEFAULT_SIZE = 40

MIN_ANSWERS = 10
_UNLIKELY = 0.001
_WORDS_COMPARED = 8  # a spreadsheet may cut a long text, or change its spaces and quotes


def hand_out(
    read: Reviewable,
    wanted: Any,
    sizes: tuple[int, int],
    out: str | os.PathLike[str] | None,
    overwrite: bool,
) -> pd.DataFrame:
    """`sizes` count each feature's texts: the sample that checks it, and those that teach it."""
    path, columns = None if out is None else review_output(out, overwrite), columns_of(read)
    size, teach = whole_number("size", sizes[0], MIN_ANSWERS), whole_number("teach", sizes[1], 0)
    rows = []
    for column in (columns[name] for name in _names(read, wanted, columns)):
        random = read.random_for(column.name)
        asked = checks = draw_sample(column.bands, size, random)
        if teach and column.cut is not None:
            earlier = read.reviews[column.name].taught if column.name in read.reviews else {}
            taken = np.union1d(checks, np.flatnonzero(np.isin(read.rows, list(earlier))))
            lessons = most_informative(column.scores, column.cut, taken, teach, random)
            asked = random.permutation(np.r_[checks, lessons])
        rows += [
            (column.name, int(read.rows[at]), column.statement, read.texts[at], "", use)
            for at, use in zip(asked, np.where(np.isin(asked, checks), CHECK, TEACH), strict=True)
        ]
    sheet = pd.DataFrame(rows, columns=[*COLUMNS, USE]).astype({"answer": object})
    sheet = sheet if teach else sheet.drop(columns=USE)
    if path:
        with replacing(path) as staged:
            write_sheet(sheet, staged)
    return sheet


def check_one_way(answers: Any, out: Any, features: Any, teach: int, move_cuts: bool) -> None:
    if answers is None and move_cuts:
        raise InputError("`move_cuts` needs the `answers`.")
    if answers is not None and (out is not None or features is not None or teach):
        raise InputError(
            "`out`, `features` and `teach` hand a table out. Pass `answers` without them."
        )


def apply_review(
    state: State,
    sheets: list[pd.DataFrame],
    move_cuts: bool,
    scoring: str | Callable[..., float] | None,
) -> State:
    before = Reviewable.of(state)
    read = take_back(before, sheets, move_cuts)
    moved = [x for x, cut in read.cuts.items() if cut != state.record.cut_of(x)]
    if moved:
        editor = Editor(state, scoring)
        with editor.working():
            rows = editor.rows.read_again(partial(_rescored, before, read.surrogates))
            in_words = [
                f"{'taught' if x in read.surrogates else 'moved the cut of'} {x}" for x in moved
            ]
            change = Change(in_words, read.raw, editor.cuts | read.cuts, rows, [], [])
            state = editor.after(change, state, surrogates=read.surrogates)
        # The new values bring new shares, by which the answers are weighted.
        now = replace(Reviewable.of(state), reviews=read.reviews)
        read = _checked(now, _answers(now, sheets, CHECK))
    return replace(state, record=state.record.with_reviews(read.reviews))


def take_back(read: Reviewable, sheets: list[pd.DataFrame], move_cuts: bool) -> Reviewable:
    """With the reviews of the answered columns, and what their answers taught. A text on which two
    reviewers disagree counts as half a yes, and teaches nothing."""
    checks, lessons = (_answers(read, sheets, use) for use in (CHECK, TEACH))
    columns = columns_of(read)
    for name in {**checks, **lessons}:
        _check_sample(columns[name], checks.get(name, pd.DataFrame()))
    read = _checked(read, checks)
    for name in (x for x in checks if columns[x].cut is not None):
        tables = [*([lessons[name]] if name in lessons else []), *[checks[name]] * move_cuts]
        given = {at: bool(x) for own in tables for at, x in own.mean().items() if x != 0.5}
        if given:
            read = _taught(read, columns[name], given)
    return _checked(read, checks)


def _taught(read: Reviewable, column: Column, given: dict[int, bool]) -> Reviewable:
    """Earlier answers count again, so that a sheet that is taken back twice teaches once."""
    name, review = column.name, read.reviews[column.name]
    answers = {at: review.taught[x] for at, x in enumerate(read.rows) if x in review.taught} | given
    changed: dict[str, Any] = {"taught": {int(read.rows[at]): x for at, x in answers.items()}}
    if changed["taught"] == review.taught:
        return read
    assert column.cut is not None
    if name in read.surrogates:
        feature = next(each for each in read.features if each.name == name)
        before = _rescored(
            read, read.surrogates | {name: read.untaught[name][0]}, read.texts, read.raw
        )
        scores = before[name].to_numpy()
        new, cut = taught(
            feature, read.untaught[name], read.texts, scores, answers, read.embedder()
        )
        surrogates = read.surrogates | {name: new}
        raw = _rescored(read, surrogates, read.texts, read.raw)
        read = replace(read, surrogates=surrogates, raw=raw)
        changed["bands"] = "".join(map(str, column.bands + 1))
    else:
        asked, said = np.array(list(answers)), np.array(list(answers.values()))
        cut = cut_from_answers(column.scores, asked, said, column.cut)
        if np.array_equal(column.scores > cut, column.is_yes):
            return read
    review = review.model_copy(update=changed)
    return replace(read, cuts=read.cuts | {name: cut}, reviews=read.reviews | {name: review})


def _rescored(
    read: Reviewable, surrogates: dict[str, Surrogate], texts: list[str], raw: pd.DataFrame
) -> pd.DataFrame:
    """From scores under the surrogates of `read` to those under these."""
    raw = raw.copy()
    for feature in (
        x for x in read.features if surrogates.get(x.name) != read.surrogates.get(x.name)
    ):
        name = feature.name
        both = read.surrogates[name], surrogates[name]
        raw[name] = rescored(feature, both, texts, raw[name].to_numpy(), read.embedder())
    return raw


def _checked(read: Reviewable, checks: dict[str, pd.DataFrame]) -> Reviewable:
    columns, reviews = columns_of(read), dict(read.reviews)
    for name, table in checks.items():
        column, asked, answers = columns[name], table.columns.to_numpy(), table.mean().to_numpy()
        weights, earlier = weights_for(read, column), reviews.get(name)
        reviews[name] = Review(
            answers=len(asked),
            sampled_at=column.sampled_at,
            shifts=_shifts(read, column, weights, (asked, answers)),
            agreement=agreement_of(*table.dropna(axis=1).to_numpy()) if len(table) == 2 else None,
            **estimates(column.bands, column.is_yes, weights, asked, answers),
            was_moved=bool(
                earlier and (earlier.was_moved or {*read.rows[asked]} & {*earlier.taught})
            ),
            **(earlier.model_dump(include={"taught", "bands"}) if earlier else {}),
        )
    return replace(read, reviews=reviews)


def _answers(read: Reviewable, sheets: list[pd.DataFrame], use: str) -> dict[str, pd.DataFrame]:
    """By column: a row for each reviewer, and a column for each answered place among the texts."""
    columns = columns_of(read)
    given = [_answers_by_column(x[x[USE] == use], read, columns, use) for x in sheets]
    return {
        name: pd.DataFrame([x[name] for x in given if name in x], dtype=float)
        for name in dict.fromkeys(name for own in given for name in own)
    }


def _shifts(
    read: Reviewable, column: Column, weights: np.ndarray, answers: tuple[np.ndarray, np.ndarray]
) -> Shifts | None:
    if (data := read.labelled) is None or (output := read.outputs.get(column.name)) is None:
        return None
    values = apply_cuts(read.features, read.raw, read.cuts)
    others = values[[each for each in read.main_columns if each != column.name]]
    held = unit_columns(np.column_stack([others.fillna(others.mean()).fillna(0), data.controls]))
    label = data.target.ideal_outputs(data.targets).reshape(len(data), -1)[:, output]
    said, strata = column.is_yes.astype(float), strata_of(column.bands, column.is_yes)
    return shifts_of(said, label, held, weights * (strata >= 0), strata, answers, output)


def _check_sample(column: Column, answers: pd.DataFrame) -> None:
    """Answers for the matches alone would make any reader look perfect."""
    bands, asked = column.bands, answers.columns.to_numpy()
    if answers.empty:
        raise InputError(f"Answer at least {MIN_ANSWERS} of the rows that check {column.name}.")
    usual = np.mean(bands[draw_sample(bands, len(asked), np.random.default_rng(0))] < 2)
    if binom.cdf(np.sum(bands[asked] < 2), len(asked), usual) < _UNLIKELY:
        raise InputError(
            f"The answered rows of {column.name} are nearly all texts that the reader also took "
            "for matches, so the figures would flatter it. Answer the other rows too."
        )


def _names(read: Reviewable, wanted: Any, columns: dict[str, Column]) -> list[str]:
    main = {x.name: name for x, name in zip(read.features, read.main_columns, strict=True)}
    if wanted is None:
        return [name for name in main.values() if name in columns]
    listed = [wanted] if isinstance(wanted, str | Feature) else wanted
    given = [each.name if isinstance(each, Feature) else str(each) for each in listed]
    return list(dict.fromkeys(_known(main.get(name, name), columns) for name in given))


def _known(name: str, columns: dict[str, Column]) -> str:
    if not (same := [each for each in columns if each.lower() == name.lower()]):
        raise InputError(
            f"{name!r} cannot be reviewed in this result. These can: {', '.join(columns)}."
        )
    return same[0]


def _answers_by_column(
    sheet: pd.DataFrame, read: Reviewable, columns: dict[str, Column], use: str
) -> dict[str, dict[int, bool]]:
    """The answers, by their places among the texts."""
    place_of = {row: at for at, row in enumerate(read.rows)}
    given: dict[str, dict[int, bool]] = {}
    for line, feature, row, statement, text, answer, _ in sheet.itertuples():
        name, at = _known(feature, columns), place_of.get(row)
        if words_of(statement) != words_of(columns[name].statement):
            raise InputError(
                f"Row {line} asks about {statement!r:.80}, but {name} now says "
                f"{columns[name].statement!r:.80}. Hand out a new sheet."
            )
        if at is None or _opening(text) != _opening(read.texts[at]):
            raise InputError(
                f"The text in row {line} is not this result's text number {row}. Is the sheet "
                "from another result, or was one column sorted without the others?"
            )
        if given.setdefault(name, {}).setdefault(at, answer) != answer:
            raise InputError(f"Text number {row} has both yes and no for {name}. Keep one.")
    for name, own in given.items():
        if use == CHECK and len(own) < min(MIN_ANSWERS, len(read.texts)):
            raise InputError(
                f"{name} has {len(own)} answers, and needs at least {MIN_ANSWERS}. Answer more "
                "of its rows, or none."
            )
    return given


def _opening(text: str) -> list[str]:
    return words_of(text)[:_WORDS_COMPARED]
