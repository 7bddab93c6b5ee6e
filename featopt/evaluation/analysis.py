"""The features against what else is known of the rows: controls, time, segments and sources."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pydantic
from scipy.stats import t

from featopt.data.covariates import CONTROLS, SEGMENTS, SOURCE, TIME, moment_in_words
from featopt.data.dataset import Dataset
from featopt.evaluation.association import holm
from featopt.evaluation.effects import Figure, effects_of, p_value_of_sameness, prevalence_of
from featopt.evaluation.holdout import SIGNIFICANCE
from featopt.evaluation.importance import holds, main_columns
from featopt.evaluation.linear import LinearModel, out_of_fold
from featopt.evaluation.metrics import Metric
from featopt.features.feature import Feature

_MIN_ROWS = 20  # of a segment or a source
_MAX_SEGMENTS = 12
_ROWS_PER_PERIOD, _MAX_PERIODS = 75, 4  # on either side of the holdout's start
_MEASURES = ("prevalence", "effect")


class Slice(pydantic.BaseModel, frozen=True):
    """A period or a segment. The figures go by feature name."""

    name: str
    rows: int
    is_held_out: bool  # all of it
    score: float | None
    prevalence: dict[str, Figure]
    effect: dict[str, Figure]


class Breakdown(pydantic.BaseModel, frozen=True):
    slices: list[Slice]
    differences: list[tuple[str, str]]  # a feature, and its measure that differs beyond chance


class Sources(pydantic.BaseModel, frozen=True):
    scores: dict[str, float]  # each by a model that was not fitted on it
    interval: tuple[float, float]  # 95%, for one more


class Analysis(pydantic.BaseModel, frozen=True):
    outputs: dict[str, int] = {}  # that each feature's effects are on
    adjusted: dict[str, Figure] = {}  # on the holdout, or on the fitted rows if there is none
    by: dict[str, Breakdown] = {}  # "time" and "segments"
    sources: Sources | None = None


@dataclass(frozen=True)
class ReadRows:
    data: Dataset
    values: np.ndarray
    weights: np.ndarray  # make them stand for the data as it came
    is_held_out: np.ndarray

    @classmethod
    def of(cls, data: Dataset, values: np.ndarray, class_shares: list[float]) -> "ReadRows":
        return cls(data, values, data.population_weights(class_shares), np.zeros(len(data), bool))

    def with_holdout(self, holdout: Dataset, values: np.ndarray) -> "ReadRows":
        # A user's own holdout numbers its rows and groups from 0 again.
        rows, groups = 2 * (self.data.rows.max() + 1), self.data.group_ids.max() + 1
        apart = replace(holdout, rows=holdout.rows + rows, group_ids=holdout.group_ids + groups)
        return ReadRows(
            self.data.joined(apart),
            np.vstack([self.values, values]),
            np.r_[self.weights, holdout.population_weights([])],
            np.r_[self.is_held_out, np.ones(len(holdout), bool)],
        )

    def where(self, mask: np.ndarray) -> "ReadRows":
        data = self.data.take(np.flatnonzero(mask))
        return ReadRows(data, self.values[mask], self.weights[mask], self.is_held_out[mask])


@dataclass(frozen=True)
class Analyst:
    features: list[Feature]
    model: LinearModel
    outputs: np.ndarray  # for each column
    metric: Metric

    def __call__(self, rows: ReadRows) -> Analysis:
        given, found = rows.data.covariates, Analysis()
        if not self.features or not given.keys() & {CONTROLS, TIME, SEGMENTS, SOURCE}:
            return found
        unseen = rows.where(rows.is_held_out) if rows.is_held_out.any() else rows
        slices = {TIME: _periods, SEGMENTS: _segments}
        return Analysis(
            outputs={x.name: self.outputs[at] for x, at in self._places.items()},
            adjusted=self._effects(unseen) if CONTROLS in given else {},
            by={x: self._breakdown(rows, dict(y(rows))) for x, y in slices.items() if x in given},
            sources=self._sources(rows) if SOURCE in given else None,
        )

    @property
    def _places(self) -> dict[Feature, int]:
        return dict(zip(self.features, main_columns(self.features, self.model), strict=True))

    def _effects(self, rows: ReadRows) -> dict[str, Figure]:
        places = list(self._places.values())
        outputs = self.outputs[places].tolist()
        found = effects_of(rows.values[:, places], outputs, rows.data, rows.weights)
        return {x.name: effect for x, effect in zip(self.features, found, strict=True) if effect}

    def _prevalences(self, rows: ReadRows) -> Iterator[tuple[str, Figure]]:
        for feature, place in self._places.items():
            if len((read := rows.where(~np.isnan(rows.values[:, place]))).data):
                has_it = holds(feature, read.values[:, place])
                yield feature.name, prevalence_of(has_it, read.data, read.weights)

    def _score(self, rows: ReadRows, outputs: np.ndarray) -> float | None:
        weights = None if np.ptp(rows.weights) == 0 else rows.weights
        try:
            score = self.metric.score(rows.data.targets, outputs, weights)
        except TypeError:  # the user's own scorer may take no weights
            score = self.metric.score(rows.data.targets, outputs)
        return None if np.isnan(score) else score

    def _breakdown(self, rows: ReadRows, masks: dict[str, np.ndarray]) -> Breakdown:
        parts = {name: rows.where(mask) for name, mask in masks.items()}
        slices = [
            Slice(
                name=name,
                rows=len(part.data) // (1 + part.data.target.is_paired),
                is_held_out=bool(part.is_held_out.all()),
                score=self._score(part, self.model.outputs_on(part.values, part.data)),
                prevalence=dict(self._prevalences(part)),
                effect=self._effects(part),
            )
            for name, part in parts.items()
        ]
        tests = [(each.name, measure) for each in self.features for measure in _MEASURES]
        figures = ([getattr(x, measure).get(name) for x in slices] for name, measure in tests)
        p_values = holm([p_value_of_sameness(list(filter(None, own))) for own in figures])
        differences = [test for test, p in zip(tests, p_values, strict=True) if p <= SIGNIFICANCE]
        return Breakdown(slices=slices, differences=differences)

    def _sources(self, rows: ReadRows) -> Sources | None:
        scores, sources = {}, rows.data.covariates[SOURCE]
        for name in sorted(set(sources)):
            is_own = sources == name
            others = ~is_own & ~rows.is_held_out
            if min(is_own.sum(), others.sum()) >= _MIN_ROWS:
                both, own = rows.where(is_own | others), is_own[is_own | others]
                outputs = out_of_fold(both.values, both.data, [own])[own]
                if (score := self._score(rows.where(is_own), outputs)) is not None:
                    scores[name] = score
        if (count := len(scores)) < 2:
            return None
        known = np.array(list(scores.values()))
        margin = t.ppf(0.975, count - 1) * known.std(ddof=1) * np.sqrt(1 + 1 / count)
        return Sources(scores=scores, interval=(known.mean() - margin, known.mean() + margin))


def _periods(rows: ReadRows) -> Iterator[tuple[str, np.ndarray]]:
    """Of about equal numbers of rows. None has both fitted rows and held-out ones."""
    times = rows.data.covariates[TIME]
    for part, suffix in ((~rows.is_held_out, ""), (rows.is_held_out, ", held out")):
        count = np.clip(part.sum() // _ROWS_PER_PERIOD, 1, _MAX_PERIODS)
        places = pd.Series(times).where(part).rank().to_numpy() - 0.5
        periods = places * count // max(part.sum(), 1)
        for mask in (periods == each for each in np.unique(periods[part])):
            ends = map(moment_in_words, (times[mask].min(), times[mask].max()))
            yield " to ".join(dict.fromkeys(ends)) + suffix, mask


def _segments(rows: ReadRows) -> Iterator[tuple[str, np.ndarray]]:
    """The largest, and then the others as one."""
    names = rows.data.covariates[SEGMENTS]
    counts = pd.Series(names).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    shown = sorted(counts[counts >= _MIN_ROWS].index[:_MAX_SEGMENTS])
    yield from ((name, names == name) for name in shown)
    if (others := ~np.isin(names, shown)).any():
        yield "(smaller segments)", others
