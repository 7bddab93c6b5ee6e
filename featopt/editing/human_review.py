"""A person checks a result's features on a sample of its texts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.dataset import Dataset
from featopt.editing.base import Editor
from featopt.errors import InputError
from featopt.evaluation.cuts import cut_from_answers
from featopt.evaluation.importance import class_weights, main_columns
from featopt.evaluation.review import Review, draw_sample, estimates, score_bands
from featopt.features.encoding import all_columns, typed_table
from featopt.features.feature import Feature
from featopt.features.words import words_of
from featopt.fitted.state import State
from featopt.pipeline.config import whole_number
from featopt.tables.review_sheet import COLUMNS

DEFAULT_SIZE = 40

_MIN_ANSWERS = 10
_WORDS_COMPARED = 8  # a spreadsheet may cut a long text, or change its spaces and quotes


@dataclass(frozen=True)
class _Column:
    """A yes-or-no feature, or one category of a literal, on the fitted rows."""

    name: str
    statement: str
    scores: np.ndarray
    is_yes: np.ndarray
    cut: float | None  # None if it cannot move
    sampled_at: float

    @property
    def bands(self) -> np.ndarray:
        as_sampled = self.is_yes if self.cut is None else self.scores > self.sampled_at
        return score_bands(self.scores, as_sampled)


def review_sample(state: State, wanted: Any, size: int) -> pd.DataFrame:
    """Training texts only, so that a cut can move without the holdout having been read."""
    fit, columns = _fitted_rows(state), _columns(state)
    size, rows = whole_number("size", size, _MIN_ANSWERS), []
    for name in _names(state, wanted, columns):
        random = np.random.default_rng([state.record.seed, *name.encode()])
        rows += [
            (name, int(fit.rows[at]), columns[name].statement, fit.texts[at], "")
            for at in draw_sample(columns[name].bands, size, random)
        ]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"answer": object})


def apply_review(
    state: State, sheet: pd.DataFrame, move_cuts: bool, scoring: str | Callable[..., float] | None
) -> State:
    fit, columns = _fitted_rows(state), _columns(state)
    weights = class_weights(fit.targets, state.record.class_shares)
    reviews, cuts, moved = {}, {}, set()
    for name, (asked, answers) in _answers_by_column(sheet, fit, columns).items():
        column = columns[name]
        is_yes = column.is_yes
        if move_cuts and column.cut is not None:
            cut = cut_from_answers(column.scores, asked, answers, column.cut)
            cuts[name] = column.cut
            if not np.array_equal(column.scores > cut, is_yes):
                cuts[name], is_yes = cut, column.scores > cut
                moved.add(name)
        earlier = state.record.reviews.get(name)
        reviews[name] = Review(
            answers=len(asked),
            sampled_at=column.sampled_at,
            was_moved=name in moved or bool(earlier and earlier.was_moved),
            **estimates(column.bands, is_yes, weights, asked, answers),
        )
    if moved:
        state = Editor(state, scoring).move_cuts(cuts)
    reviews = state.record.reviews | reviews
    return replace(state, record=state.record.model_copy(update={"reviews": reviews}))


def _fitted_rows(state: State) -> Dataset:
    if state.rows is None:
        raise InputError("This result does not hold its rows, so it has no texts to review.")
    return state.rows.fit


def _columns(state: State) -> dict[str, _Column]:
    assert state.rows is not None
    record, raw, found = state.record, state.raw_on(state.rows), {}
    for feature in (x for x in state.features if not x.code and x.type in ("bool", "literal")):
        cut = record.cut_of(feature.name)
        if feature.type == "bool":
            sides = {feature.name: (feature.description, raw[feature.name] > cut)}
        else:
            chosen = typed_table([feature], raw)[feature.name]
            sides = {
                name: (f"{feature.description} Is it: {value}?", chosen == value)
                for name, value in zip(feature.columns, feature.values, strict=True)
            }
        can_move = feature.type == "bool" and record.reader.is_soft
        for name, (statement, is_yes) in sides.items():
            earlier = record.reviews.get(name)
            found[name] = _Column(
                name,
                statement,
                raw[name].to_numpy(),
                is_yes.to_numpy(),
                cut if can_move else None,
                earlier.sampled_at if earlier else cut,
            )
    if not found:
        raise InputError("A review checks yes-or-no features and categories that a model reads.")
    return found


def _names(state: State, wanted: Any, columns: dict[str, _Column]) -> list[str]:
    """A literal's name stands for the category that weighs most."""
    places, names = main_columns(state.features, state.record.model), all_columns(state.features)
    main = {x.name: names[at] for x, at in zip(state.features, places, strict=True)}
    if wanted is None:
        return [name for name in main.values() if name in columns]
    listed = [wanted] if isinstance(wanted, str | Feature) else wanted
    given = [each.name if isinstance(each, Feature) else str(each) for each in listed]
    return list(dict.fromkeys(_known(main.get(name, name), columns) for name in given))


def _known(name: str, columns: dict[str, _Column]) -> str:
    if not (same := [each for each in columns if each.lower() == name.lower()]):
        raise InputError(
            f"{name!r} cannot be reviewed in this result. These can: {', '.join(columns)}."
        )
    return same[0]


def _answers_by_column(
    sheet: pd.DataFrame, fit: Dataset, columns: dict[str, _Column]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The places among the fitted rows that were answered, and the answers."""
    place_of = {row: at for at, row in enumerate(fit.rows)}
    given: dict[str, dict[int, bool]] = {}
    for line, feature, row, statement, text, answer in sheet.itertuples():
        name, at = _known(feature, columns), place_of.get(row)
        if words_of(statement) != words_of(columns[name].statement):
            raise InputError(
                f"Row {line} asks about {statement!r:.80}, but {name} now says "
                f"{columns[name].statement!r:.80}. Hand out a new sheet."
            )
        if at is None or _opening(text) != _opening(fit.texts[at]):
            raise InputError(
                f"The text in row {line} is not this result's text number {row}. Is the sheet "
                "from another result, or was one column sorted without the others?"
            )
        if given.setdefault(name, {}).setdefault(at, answer) != answer:
            raise InputError(f"Text number {row} has both yes and no for {name}. Keep one.")
    for name, own in given.items():
        if len(own) < min(_MIN_ANSWERS, len(fit)):
            raise InputError(
                f"{name} has {len(own)} answers, and needs at least {_MIN_ANSWERS}. Answer more "
                "of its rows, or none."
            )
    return {x: (np.array(list(own)), np.array(list(own.values()))) for x, own in given.items()}


def _opening(text: str) -> list[str]:
    return words_of(text)[:_WORDS_COMPARED]
