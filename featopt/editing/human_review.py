"""A person checks features on a sample of the texts that were read."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from featopt.editing.base import Editor
from featopt.errors import InputError
from featopt.evaluation.cuts import cut_from_answers
from featopt.evaluation.importance import main_columns
from featopt.evaluation.review import Review, draw_sample, estimates, score_bands
from featopt.features.encoding import DEFAULT_CUT, all_columns, typed_table
from featopt.features.feature import Feature
from featopt.features.words import words_of
from featopt.fitted.outputs import review_output
from featopt.fitted.state import State
from featopt.pipeline.config import whole_number
from featopt.runtime.files import replacing
from featopt.tables.review_sheet import COLUMNS, write_sheet

DEFAULT_SIZE = 40

_MIN_ANSWERS = 10
_UNLIKELY = 0.001
_WORDS_COMPARED = 8  # a spreadsheet may cut a long text, or change its spaces and quotes


@dataclass(frozen=True)
class _Column:
    """A yes-or-no feature, or one category of a literal."""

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


@dataclass(frozen=True)
class Reviewable:
    """Texts that were read, with or without labels."""

    texts: list[str]
    rows: np.ndarray  # positions in the user's input
    weights: np.ndarray  # make them stand for the data as it came
    features: list[Feature]
    main_columns: list[str]  # the one that stands for each feature
    raw: pd.DataFrame
    cuts: dict[str, float]
    is_soft: bool
    reviews: dict[str, Review]
    seed: int
    shares: dict[str, float] = field(default_factory=dict)  # by column, if more rows tell them

    @classmethod
    def of(cls, state: State) -> "Reviewable":
        """Training texts only, so that a cut can move without the holdout having been read."""
        if state.rows is None:
            raise InputError("This result does not hold its rows, so it has no texts to review.")
        record, fit, names = state.record, state.rows.fit, all_columns(state.features)
        main = [names[at] for at in main_columns(state.features, record.model)]
        weights, shares = (
            state.rows.weighted_fit(record.class_shares).weights,
            record.analysis.shares,
        )
        assert weights is not None
        return cls(
            texts=fit.texts,
            rows=fit.rows,
            weights=weights,
            features=state.features,
            main_columns=main,
            raw=state.raw_on(state.rows),
            cuts=record.cuts or {},
            is_soft=record.reader.is_soft,
            reviews=record.reviews,
            seed=record.seed,
            shares={
                y: shares[x.name].value
                for x, y in zip(state.features, main, strict=True)
                if x.name in shares
            },
        )


def hand_out(
    read: Reviewable, wanted: Any, size: int, out: str | os.PathLike[str] | None, overwrite: bool
) -> pd.DataFrame:
    path, columns = None if out is None else review_output(out, overwrite), _columns(read)
    size, rows = whole_number("size", size, _MIN_ANSWERS), []
    for name in _names(read, wanted, columns):
        random = np.random.default_rng([read.seed, *name.encode()])
        rows += [
            (name, int(read.rows[at]), columns[name].statement, read.texts[at], "")
            for at in draw_sample(columns[name].bands, size, random)
        ]
    sheet = pd.DataFrame(rows, columns=COLUMNS).astype({"answer": object})
    if path:
        with replacing(path) as staged:
            write_sheet(sheet, staged)
    return sheet


def check_one_way(answers: Any, out: Any, features: Any, move_cuts: bool) -> None:
    if answers is None and move_cuts:
        raise InputError("`move_cuts` needs the `answers`.")
    if answers is not None and (out is not None or features is not None):
        raise InputError("`out` and `features` hand a table out. Pass `answers` without them.")


def apply_review(
    state: State, sheet: pd.DataFrame, move_cuts: bool, scoring: str | Callable[..., float] | None
) -> State:
    reviews, cuts = take_back(Reviewable.of(state), sheet, move_cuts)
    if any(cut != state.record.cut_of(name) for name, cut in cuts.items()):
        state = Editor(state, scoring).move_cuts(cuts)
        # The new cuts bring new shares, by which the answers are weighted.
        reviews, _ = take_back(replace(Reviewable.of(state), reviews=reviews), sheet, False)
    return replace(state, record=state.record.with_reviews(state.record.reviews | reviews))


def take_back(
    read: Reviewable, sheet: pd.DataFrame, move_cuts: bool
) -> tuple[dict[str, Review], dict[str, float]]:
    """The reviews of the answered columns and, with `move_cuts`, their cuts."""
    columns, reviews, cuts = _columns(read), {}, {}
    for name, (asked, answers) in _answers_by_column(sheet, read, columns).items():
        column = columns[name]
        is_yes, weights = column.is_yes, _in_share(read.weights, column, read.shares.get(name))
        _check_fair(column, asked)
        if move_cuts and column.cut is not None:
            cut = cut_from_answers(column.scores, asked, answers, column.cut)
            cuts[name] = column.cut
            if not np.array_equal(column.scores > cut, is_yes):
                cuts[name], is_yes = cut, column.scores > cut
        earlier = read.reviews.get(name)
        reviews[name] = Review(
            answers=len(asked),
            sampled_at=column.sampled_at,
            was_moved=is_yes is not column.is_yes or bool(earlier and earlier.was_moved),
            **estimates(column.bands, is_yes, weights, asked, answers),
        )
    return reviews, cuts


def _in_share(weights: np.ndarray, column: _Column, share: float | None) -> np.ndarray:
    """So that the reader's yes is as common in these texts as in all that were read."""
    own = np.average(column.is_yes, weights=weights * ~np.isnan(column.scores) + 1e-12)
    if share is None or not (0 < share < 1 and 1e-9 < own < 1 - 1e-9):
        return weights
    return weights * np.where(column.is_yes, share / own, (1 - share) / (1 - own))


def _check_fair(column: _Column, asked: np.ndarray) -> None:
    """Answers for the matches alone would make any reader look perfect."""
    bands = column.bands
    usual = np.mean(bands[draw_sample(bands, len(asked), np.random.default_rng(0))] < 2)
    if binom.cdf(np.sum(bands[asked] < 2), len(asked), usual) < _UNLIKELY:
        raise InputError(
            f"The answered rows of {column.name} are nearly all texts that the reader also took "
            "for matches, so the figures would flatter it. Answer the other rows too."
        )


def _columns(read: Reviewable) -> dict[str, _Column]:
    raw, found = read.raw, {}
    for feature in (x for x in read.features if not x.code and x.type in ("bool", "literal")):
        cut = read.cuts.get(feature.name, DEFAULT_CUT)
        if feature.type == "bool":
            sides = {feature.name: (feature.description, raw[feature.name] > cut)}
        else:
            chosen = typed_table([feature], raw)[feature.name]
            sides = {
                name: (f"{feature.description} Is it: {value}?", chosen == value)
                for name, value in zip(feature.columns, feature.values, strict=True)
            }
        can_move = feature.type == "bool" and read.is_soft
        for name, (statement, is_yes) in sides.items():
            earlier = read.reviews.get(name)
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


def _names(read: Reviewable, wanted: Any, columns: dict[str, _Column]) -> list[str]:
    main = {x.name: name for x, name in zip(read.features, read.main_columns, strict=True)}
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
    sheet: pd.DataFrame, read: Reviewable, columns: dict[str, _Column]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The places among the texts that were answered, and the answers."""
    place_of = {row: at for at, row in enumerate(read.rows)}
    given: dict[str, dict[int, bool]] = {}
    for line, feature, row, statement, text, answer in sheet.itertuples():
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
        if len(own) < min(_MIN_ANSWERS, len(read.texts)):
            raise InputError(
                f"{name} has {len(own)} answers, and needs at least {_MIN_ANSWERS}. Answer more "
                "of its rows, or none."
            )
    return {x: (np.array(list(own)), np.array(list(own.values()))) for x, own in given.items()}


def _opening(text: str) -> list[str]:
    return words_of(text)[:_WORDS_COMPARED]
