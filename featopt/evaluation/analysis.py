"""Each feature's share, rates and effect: in all the rows, and by period, segment and source."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pydantic
from scipy.stats import t

from featopt.data.covariates import IS_DOMINANT, IS_SCORED, SEGMENTS, SOURCE, TIME, moment_in_words
from featopt.data.dataset import Dataset
from featopt.evaluation.association import holm
from featopt.evaluation.coverage import Cover, Covers, cover_of, covers_of
from featopt.evaluation.effects import effects_of, mean_of, p_value_of_sameness
from featopt.evaluation.importance import Contrast, holds, main_columns
from featopt.evaluation.linear import LinearModel, fit_on
from featopt.evaluation.metrics import Metric
from featopt.evaluation.resampling import SIGNIFICANCE, Figure, Resamples
from featopt.evaluation.scoring import Scorer
from featopt.features.feature import Feature

_MIN_ROWS = 20  # of a segment or a source
_MIN_SCORED = 10
_MAX_SEGMENTS = 12
_LATEST_ROWS, _EARLIER_ROWS = 75, 200  # a period. Few of the earlier ones can measure an effect
_MAX_PERIODS = 4  # of either kind
_MEASURES = ("prevalence", "effect")
_AT_ZERO = Contrast(threshold=0, with_feature=[], without_feature=[])


class Slice(pydantic.BaseModel, frozen=True):
    """A period or a segment. The figures go by feature name."""

    name: str
    rows: int
    is_held_out: bool  # whether all of it is among the rows that the holdout's score is of
    score: float | None
    score_interval: tuple[float, float] | None = None
    prevalence: dict[str, Figure]
    effect: dict[str, Figure]


class Breakdown(pydantic.BaseModel, frozen=True):
    slices: list[Slice]
    differences: list[tuple[str, str]]  # a feature, and its measure that differs beyond chance


class Sources(pydantic.BaseModel, frozen=True):
    scores: dict[str, float]  # each by a model that was not fitted on it
    interval: tuple[float, float]  # 95%, for one more


class Analysis(pydantic.BaseModel, frozen=True):
    """By feature name. Up to format 5 there were no `shares` or `rates`."""

    outputs: dict[str, int] = {}  # that each feature's rates and effects are of
    shares: dict[str, Figure] = {}
    rates: dict[str, tuple[Figure | None, Figure | None]] = {}  # with the feature, and without
    adjusted: dict[str, Figure] = {}
    # Of a number, as a yes or no at its contrast's threshold: its share, and its effect.
    above: dict[str, Figure] = {}
    steps: dict[str, Figure] = {}
    covers: dict[str, Covers] = {}  # of each feature's own output
    cover: dict[int, Cover] = {}  # by output
    by: dict[str, Breakdown] = {}  # "time" and "segments"
    sources: Sources | None = None


@dataclass(frozen=True)
class ReadRows:
    """Rows and their values. Their weights make them stand for the user's data."""

    data: Dataset
    values: np.ndarray

    def joined(self, more: "ReadRows") -> "ReadRows":
        return ReadRows(self.data.joined(more.data), np.vstack([self.values, more.values]))

    def where(self, mask: np.ndarray) -> "ReadRows":
        return replace(self, data=self.data.where(mask), values=self.values[mask])


@dataclass(frozen=True)
class Analyst:
    features: list[Feature]
    model: LinearModel
    outputs: np.ndarray  # for each column
    metric: Metric
    read: ReadRows  # every row that was read, with the holdout last
    held: ReadRows | None  # the holdout
    were_chosen: bool  # whether the fitted rows chose the features
    counted: ReadRows  # `read`, and then any rows with no label

    @property
    def measuring(self) -> ReadRows | None:
        """The rows that rates and effects come from."""
        return self.held or (None if self.were_chosen else self.read)

    def analysis(self, contrasts: dict[str, Contrast], unconfirmed: Collection[int]) -> Analysis:
        """The effect of a column whose place is `unconfirmed` never excludes 0."""
        if not self.features:
            return Analysis()
        given, slices = self.read.data.covariates, {TIME: _periods, SEGMENTS: _segments}
        doubted = {x.name for x, at in self._places.items() if at in unconfirmed}
        numbers = [x.name for x in self.features if x.type in ("int", "float")]

        def effects(rows: ReadRows | None) -> dict[str, Figure]:
            return {x: y.with_zero() if x in doubted else y for x, y in self._effects(rows).items()}

        counted = self._as_yes_or_no(self.counted, contrasts)
        measuring = self.measuring and self._as_yes_or_no(self.measuring, contrasts)
        above, steps = (self._shares(counted, True), effects(measuring)) if numbers else ({}, {})
        return Analysis(
            outputs={x.name: self.outputs[at] for x, at in self._places.items()},
            shares=self._shares(self.counted),
            rates=dict(self._rates(self.measuring, contrasts)) if self.measuring else {},
            adjusted=effects(self.measuring),
            above={x: y for x, y in above.items() if x in numbers},
            steps={x: y for x, y in steps.items() if x in numbers},
            **self._coverage(measuring, self._as_yes_or_no(self.read, contrasts)),
            by={x: self._breakdown(y(self.read.data)) for x, y in slices.items() if x in given},
            sources=self._sources() if SOURCE in given else None,
        )

    @property
    def _places(self) -> dict[Feature, int]:
        return dict(zip(self.features, main_columns(self.features, self.model), strict=True))

    def _as_yes_or_no(self, rows: ReadRows, contrasts: dict[str, Contrast]) -> ReadRows:
        values = rows.values.astype(float)
        for feature, place in self._places.items():
            is_above = values[:, place] > contrasts.get(feature.name, _AT_ZERO).threshold
            values[:, place] = np.where(np.isnan(values[:, place]), np.nan, is_above)
        return replace(rows, values=values)

    def _coverage(self, measuring: ReadRows | None, read: ReadRows) -> dict[str, Any]:
        """Both have values of yes or no. `read` tells which features raise their class."""
        target = read.data.target
        if not (measuring and target.classes) or target.is_ordered or target.is_paired:
            return {}
        labels, all_labels = (target.ideal_outputs(x.data.targets) > 0 for x in (measuring, read))
        resamples, covers = Resamples(measuring.data), {}
        rising: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
        for feature, place in self._places.items():
            column, output = measuring.values[:, place], int(self.outputs[place])
            if found := covers_of(column, labels[:, output], resamples):
                covers[feature.name] = found
            both = np.nan_to_num(read.values[:, place]), all_labels[:, output]
            if np.cov(*both, aweights=read.data.weights)[0, 1] > 0:
                rising[output][feature.name] = column
        cover = {x: cover_of(y, labels[:, x], resamples) for x, y in rising.items()}
        return {"covers": covers, "cover": {x: y for x, y in cover.items() if y}}

    def _shares(self, rows: ReadRows, are_yes_or_no: bool = False) -> dict[str, Figure]:
        resamples, found = Resamples(rows.data), {}
        for feature, place in self._places.items():
            is_read = ~np.isnan(column := rows.values[:, place])
            has_it = column > 0 if are_yes_or_no else holds(feature, column)
            if share := mean_of(has_it & is_read, is_read, resamples):
                found[feature.name] = share
        return found

    def _rates(
        self, rows: ReadRows, contrasts: dict[str, Contrast]
    ) -> Iterator[tuple[str, tuple[Figure | None, Figure | None]]]:
        data, resamples = rows.data, Resamples(rows.data)
        labels = data.target.ideal_outputs(data.targets).reshape(len(data), -1)
        for feature, place in self._places.items():
            column, threshold = rows.values[:, place], contrasts[feature.name].threshold
            upper, lower = (
                mean_of(labels[:, self.outputs[place]], side, resamples, bool(data.target.classes))
                for side in (column > threshold, column <= threshold)
            )
            yield feature.name, (upper, lower)

    def _effects(self, rows: ReadRows | None) -> dict[str, Figure]:
        if not (rows and rows.data):
            return {}
        places = list(self._places.values())
        outputs = self.outputs[places].tolist()
        found = effects_of(rows.values[:, places], outputs, rows.data, Resamples(rows.data))
        return {x.name: effect for x, effect in zip(self.features, found, strict=True) if effect}

    def _score(self, rows: ReadRows | None) -> Figure | None:
        rows = rows and rows.where(~rows.data.flags(IS_DOMINANT))
        if not rows or len(rows.data) < _MIN_SCORED:
            return None
        outputs = self.model.decided_on(rows.values, rows.data)
        found = Scorer(rows.data, self.metric).figure(outputs)
        return found if np.isfinite([found.value, *found.interval]).all() else None

    def _breakdown(self, parts: Iterator[tuple[str, np.ndarray]]) -> Breakdown:
        slices = []
        for name, mask in parts:
            read = self.read.where(mask)
            held = self.held and self.held.where(mask[-len(self.held.data) :])
            score = self._score(held)
            slices.append(
                Slice(
                    name=name,
                    rows=len(read.data) // (1 + read.data.target.is_paired),
                    is_held_out=bool(_is_latest(self.read.data)[mask].all()),
                    score=score.value if score else None,
                    score_interval=score.interval if score else None,
                    prevalence=self._shares(read),
                    effect=self._effects(held if self.were_chosen else read),
                )
            )
        tests = [(each.name, measure) for each in self.features for measure in _MEASURES]
        p_values = [
            p_value_of_sameness(
                [own[name] for x in slices if name in (own := getattr(x, measure))],
                are_shares=measure == "prevalence",
            )
            for name, measure in tests
        ]
        differences = [x for x, p in zip(tests, holm(p_values), strict=True) if p <= SIGNIFICANCE]
        return Breakdown(slices=slices, differences=differences)

    def _sources(self) -> Sources | None:
        scores, sources = {}, self.read.data.covariates[SOURCE]
        for number, name in enumerate(sorted(set(sources)), 1):
            own = self.read.where(sources == name)
            others = self.read.where((sources != name) & ~self.read.data.flags(IS_SCORED))
            if min(len(own.data), len(others.data)) >= _MIN_ROWS:
                model = fit_on(others.values, others.data)
                outputs = self.model.decided(model.outputs_on(own.values, own.data))
                score = self.metric.score(own.data.targets, outputs, own.data.weights)
                if not np.isnan(score):
                    scores[f"group {number}"] = score  # its own name may be a person's
        if (count := len(scores)) < 2:
            return None
        known = np.array(list(scores.values()))
        margin = t.ppf(0.975, count - 1) * known.std(ddof=1) * np.sqrt(1 + 1 / count)
        return Sources(scores=scores, interval=(known.mean() - margin, known.mean() + margin))


def _is_latest(data: Dataset) -> np.ndarray:
    """The scored rows, and those of a dominant group in their period."""
    is_scored, times = data.flags(IS_SCORED), data.covariates.get(TIME)
    if times is None or not is_scored.any():
        return is_scored
    return is_scored | (data.flags(IS_DOMINANT) & (times >= times[is_scored].min()))


def _periods(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """Of about equal numbers of rows. None has both earlier rows and scored ones."""
    times, is_scored = data.covariates[TIME], _is_latest(data)
    for part, rows, suffix in (
        (~is_scored, _EARLIER_ROWS, ""),
        (is_scored, _LATEST_ROWS, ", held out"),
    ):
        count = np.clip(part.sum() // rows, 1, _MAX_PERIODS)
        places = pd.Series(times).where(part).rank().to_numpy() - 0.5
        periods = places * count // max(part.sum(), 1)
        for mask in (periods == each for each in np.unique(periods[part])):
            ends = map(moment_in_words, (times[mask].min(), times[mask].max()))
            yield " to ".join(dict.fromkeys(ends)) + suffix, mask


def _segments(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    """The largest, and then the others as one."""
    names = data.covariates[SEGMENTS]
    counts = pd.Series(names).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    shown = sorted(counts[counts >= _MIN_ROWS].index[:_MAX_SEGMENTS])
    yield from ((name, names == name) for name in shown)
    if (others := ~np.isin(names, shown)).any():
        yield "(smaller segments)", others
