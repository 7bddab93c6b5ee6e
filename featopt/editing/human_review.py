"""A person checks features on a sample of the texts that were read."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from featopt.data.dataset import Dataset
from featopt.editing.base import Editor
from featopt.errors import InputError
from featopt.evaluation.association import unit_columns
from featopt.evaluation.cuts import cut_from_answers
from featopt.evaluation.debiasing import Shifts, shifts_of
from featopt.evaluation.importance import main_columns
from featopt.evaluation.review import (
    Review,
    agreement_of,
    draw_sample,
    estimates,
    score_bands,
    strata_of,
)
from featopt.features.encoding import DEFAULT_CUT, all_columns, apply_cuts, typed_table
from featopt.features.feature import Feature
from featopt.features.words import words_of
from featopt.fitted.outputs import review_output
from featopt.fitted.state import State
from featopt.pipeline.config import whole_number
from featopt.runtime.files import replacing
from featopt.tables.review_sheet import COLUMNS, write_sheet

DEFAULT_SIZE = 40

MIN_ANSWERS = 10
_UNLIKELY = 0.001
_WORDS_COMPARED = 8  # a spreadsheet may cut a long text, or change its spaces and quotes


@dataclass(frozen=True)
class Column:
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
    labelled: Dataset | None = None  # the same texts
    outputs: dict[str, int] = field(default_factory=dict)  # that each main column's rates are of

    def random_for(self, column: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *column.encode()])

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
        outputs = record.analysis.outputs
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
            labelled=None if record.target.is_paired else fit,
            outputs={
                y: outputs[x.name]
                for x, y in zip(state.features, main, strict=True)
                if x.name in outputs
            },
        )


def hand_out(
    read: Reviewable, wanted: Any, size: int, out: str | os.PathLike[str] | None, overwrite: bool
) -> pd.DataFrame:
    path, columns = None if out is None else review_output(out, overwrite), columns_of(read)
    size, rows = whole_number("size", size, MIN_ANSWERS), []
    for name in _names(read, wanted, columns):
        rows += [
            (name, int(read.rows[at]), columns[name].statement, read.texts[at], "")
            for at in draw_sample(columns[name].bands, size, read.random_for(name))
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
    state: State,
    sheets: list[pd.DataFrame],
    move_cuts: bool,
    scoring: str | Callable[..., float] | None,
) -> State:
    reviews, cuts = take_back(Reviewable.of(state), sheets, move_cuts)
    if any(cut != state.record.cut_of(name) for name, cut in cuts.items()):
        state = Editor(state, scoring).move_cuts(cuts)
        # The new cuts bring new shares, by which the answers are weighted.
        reviews, _ = take_back(replace(Reviewable.of(state), reviews=reviews), sheets, False)
    return replace(state, record=state.record.with_reviews(state.record.reviews | reviews))


def take_back(
    read: Reviewable, sheets: list[pd.DataFrame], move_cuts: bool
) -> tuple[dict[str, Review], dict[str, float]]:
    """The reviews of the answered columns and, with `move_cuts`, their cuts. A text on which two
    reviewers disagree counts as half a yes."""
    columns, reviews, cuts = columns_of(read), {}, {}
    given = [_answers_by_column(sheet, read, columns) for sheet in sheets]
    for name in dict.fromkeys(name for own in given for name in own):
        column, table = (
            columns[name],
            pd.DataFrame([x[name] for x in given if name in x], dtype=float),
        )
        asked, answers = table.columns.to_numpy(), table.mean().to_numpy()
        _check_fair(column, asked)
        is_yes, is_clear = column.is_yes, answers != 0.5
        if move_cuts and column.cut is not None:
            cut = cut_from_answers(
                column.scores, asked[is_clear], answers[is_clear] > 0, column.cut
            )
            cuts[name] = column.cut
            if not np.array_equal(column.scores > cut, is_yes):
                cuts[name], is_yes = cut, column.scores > cut
        earlier = read.reviews.get(name)
        weights = weights_for(read, column)
        reviews[name] = Review(
            answers=len(asked),
            sampled_at=column.sampled_at,
            was_moved=is_yes is not column.is_yes or bool(earlier and earlier.was_moved),
            shifts=_shifts(read, column, weights, (asked, answers)),
            agreement=agreement_of(*table.dropna(axis=1).to_numpy()) if len(table) == 2 else None,
            **estimates(column.bands, is_yes, weights, asked, answers),
        )
    return reviews, cuts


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


def weights_for(read: Reviewable, column: Column) -> np.ndarray:
    """So that the reader's yes is as common in these texts as in all that were read."""
    weights, share = read.weights, read.shares.get(column.name)
    own = np.average(column.is_yes, weights=weights * ~np.isnan(column.scores) + 1e-12)
    if share is None or not (0 < share < 1 and 1e-9 < own < 1 - 1e-9):
        return weights
    return weights * np.where(column.is_yes, share / own, (1 - share) / (1 - own))


def _check_fair(column: Column, asked: np.ndarray) -> None:
    """Answers for the matches alone would make any reader look perfect."""
    bands = column.bands
    usual = np.mean(bands[draw_sample(bands, len(asked), np.random.default_rng(0))] < 2)
    if binom.cdf(np.sum(bands[asked] < 2), len(asked), usual) < _UNLIKELY:
        raise InputError(
            f"The answered rows of {column.name} are nearly all texts that the reader also took "
            "for matches, so the figures would flatter it. Answer the other rows too."
        )


def columns_of(read: Reviewable) -> dict[str, Column]:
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
            found[name] = Column(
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
    sheet: pd.DataFrame, read: Reviewable, columns: dict[str, Column]
) -> dict[str, dict[int, bool]]:
    """The answers, by their places among the texts."""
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
        if len(own) < min(MIN_ANSWERS, len(read.texts)):
            raise InputError(
                f"{name} has {len(own)} answers, and needs at least {MIN_ANSWERS}. Answer more "
                "of its rows, or none."
            )
    return given


def _opening(text: str) -> list[str]:
    return words_of(text)[:_WORDS_COMPARED]
