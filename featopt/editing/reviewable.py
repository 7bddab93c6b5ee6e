"""Texts that were read, with or without labels, as a person sees them to check a feature."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit

from featopt.data.dataset import Dataset
from featopt.engines.helper_models import Embedder
from featopt.errors import InputError
from featopt.evaluation.importance import main_columns
from featopt.evaluation.reliability import Reliability
from featopt.evaluation.review import (
    Review,
    score_bands,
)
from featopt.features.encoding import DEFAULT_CUT, all_columns, typed_table
from featopt.features.feature import Feature
from featopt.fitted.state import State
from featopt.readers.surrogate import Surrogate


@dataclass(frozen=True)
class Column:
    """A yes-or-no feature, or one category of a literal."""

    name: str
    statement: str
    scores: np.ndarray
    is_yes: np.ndarray
    cut: float | None  # None if it cannot move
    sampled_at: float
    stored_bands: str = ""

    @property
    def bands(self) -> np.ndarray:
        if len(self.stored_bands) == len(self.scores):
            return np.array(list(self.stored_bands), dtype=int) - 1
        as_sampled = self.is_yes if self.cut is None else self.scores > self.sampled_at
        return score_bands(self.scores, as_sampled)


@dataclass(frozen=True)
class Reviewable:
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
    surrogates: dict[str, Surrogate]
    reliability: dict[str, Reliability]
    embedder: Callable[[], Embedder]
    shares: dict[str, float] = field(default_factory=dict)  # by column, if more rows tell them
    # Each surrogate and its cut before any answer in `reviews`. A codebook's may have been taught.
    untaught: dict[str, tuple[Surrogate, float]] = field(default_factory=dict)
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
            surrogates=record.surrogates,
            reliability=record.reliability,
            embedder=state.embedder,
            untaught={
                name: (each.model_copy(update={"correction": ""}), float(expit(each.cut)))
                for name, each in record.surrogates.items()
            },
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


def columns_of(read: Reviewable) -> dict[str, Column]:
    raw, found = read.raw, {}
    for feature in (x for x in read.features if not x.code and x.type in ("bool", "literal")):
        cut = read.cuts.get(feature.name, DEFAULT_CUT)
        if feature.type == "bool":
            statement = " ".join([feature.description, *feature.boundaries])
            sides = {feature.name: (statement, raw[feature.name] > cut)}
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
                earlier.bands if earlier else "",
            )
    if not found:
        raise InputError("A review checks yes-or-no features and categories that a model reads.")
    return found


def weights_for(read: Reviewable, column: Column) -> np.ndarray:
    """So that the reader's yes is as common in these texts as in all that were read."""
    weights, share = read.weights, read.shares.get(column.name)
    own = np.average(column.is_yes, weights=weights * ~np.isnan(column.scores) + 1e-12)
    if share is None or not (0 < share < 1 and 1e-9 < own < 1 - 1e-9):
        return weights
    return weights * np.where(column.is_yes, share / own, (1 - share) / (1 - own))
