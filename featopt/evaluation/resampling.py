"""The 95% interval of any figure of weighted rows, some of which may belong together.

It is a Bayesian bootstrap of the rows, widened by what a jackknife of their groups adds. A sample
may happen to lack a kind of row, such as a false alarm for a rare class, and no resample would
then have one. So each resample also gets made-up rows of every kind, as Jeffreys's prior does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pydantic
from scipy.stats import norm, t

from featopt.data.copies import has_varied
from featopt.data.covariates import COPY, SOURCE
from featopt.data.dataset import MIN_SOURCES, Dataset

SIGNIFICANCE = 0.05
Z = float(norm.ppf(1 - SIGNIFICANCE / 2))

_RESAMPLES, _FEWEST_RESAMPLES, _MOST_WEIGHTS = 1000, 200, 20_000_000
_BLOCKS = 50  # that the jackknife deals the groups into
_NEGLIGIBLE = 0.2  # other rows in a row's group, on average
_LARGE = 0.05  # of the pairs of rows in the largest group
_PRIOR = 0.5  # made-up rows of each kind

Interval = tuple[float, float]


class Figure(pydantic.BaseModel, frozen=True):
    value: float
    interval: Interval  # 95%

    def with_zero(self) -> "Figure":
        low, high = self.interval
        return Figure(value=self.value, interval=(min(low, 0), max(high, 0)))

    def mapped(self, function: Callable[[float], float]) -> "Figure":
        """Through a function that only rises, or only falls."""
        low, high = sorted(map(function, self.interval))
        return Figure(value=function(self.value), interval=(low, high))

    def minus(self, other: "Figure") -> "Figure":
        """For figures whose errors are unrelated, as Newcombe combines them."""
        return self._combined(other, lambda own, theirs: own - theirs)

    def times(self, other: "Figure") -> "Figure":
        """Likewise. Its interval holds 0 exactly where that of the `other` does."""
        found, (low, high) = self._combined(other, lambda x, y: x * y), other.interval
        if low <= 0 <= high:
            return found.with_zero()
        least = self.interval[0] * min(abs(low), abs(high))
        low, high = found.interval
        ends = (max(low, least), high) if other.value > 0 else (low, min(high, -least))
        return Figure(value=found.value, interval=ends)

    def _combined(self, other: "Figure", function: Callable[[float, float], float]) -> "Figure":
        value = function(self.value, other.value)
        moved = [
            [function(end, other.value) for end in self.interval],
            [function(self.value, end) for end in other.interval],
        ]
        down, up = np.linalg.norm(np.sort(np.array(moved) - value), axis=0)
        return Figure(value=value, interval=(value - down, value + up))


class Resamples:
    """Sets of weights for the rows. They are the same for every figure, so comparisons are paired.

    `mass` is how much each row has to do with a figure, such as 1 for the rows of a mean.
    """

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        self.weights = np.ones(len(data)) if data.weights is None else data.weights
        self.units = pd.factorize(data.rows if data.pair_ids is None else data.pair_ids)[0]
        self._groupings, self._seed = _groupings_of(data, self.units), seed
        self.count = int(np.clip(_MOST_WEIGHTS // len(data), _FEWEST_RESAMPLES, _RESAMPLES))

    def random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, purpose])

    @cached_property
    def drawn(self) -> np.ndarray:
        size = (self.count, self.units.max() + 1)
        return self.random(0).standard_exponential(size)[:, self.units] * self.weights

    @cached_property
    def left_out(self) -> np.ndarray:
        """Each without one block of groups. There are none if the rows are unrelated."""
        kept = [each.kept for each in self._groupings]
        return np.vstack([np.zeros((0, len(self.weights))), *kept]) * self.weights

    def made_up(self, usual_weights: np.ndarray) -> np.ndarray:
        """For each resample, the weight of the made-up rows of each kind."""
        return self.random(1).gamma(_PRIOR, size=(self.count, len(usual_weights))) * usual_weights

    def usual_weight(self, rows: np.ndarray, mass: np.ndarray) -> float:
        """Of one more row like these, with those of its group that would come with it."""
        own = self.weights[rows] if rows.any() else self.weights
        with_it = (y * x.pairs(mass).sum() for x, y in self._likeness(rows / 1))
        return own @ own / own.sum() * (1 + sum(with_it) / max(mass @ mass, 1e-12))

    def design_effect(self, x: np.ndarray, y: np.ndarray) -> float:
        """By which groups raise the variance of two centred columns' products, if the columns have
        nothing to do with each other."""
        own = self.weights * x
        apart = np.sum(np.bincount(self.units, own) ** 2)
        more = (
            z * (np.sum(np.bincount(each.ids, own) ** 2) / apart - 1)
            for each, z in self._likeness(y)
        )
        return 1 + max(sum(more), 0)

    def _likeness(self, column: np.ndarray) -> Iterator[tuple["_Grouping", float]]:
        """For each grouping, the correlation of two rows in one group."""
        deviations = self.weights * (column - np.average(column, weights=self.weights))
        if apart := np.sum(np.bincount(self.units, deviations) ** 2):
            for grouping in self._groupings:
                together = np.sum(np.bincount(grouping.ids, deviations) ** 2)
                yield grouping, np.clip((together / apart - 1) / grouping.companions, 0, 1)

    def excess(
        self, value: float, left_out: np.ndarray, variance: float, mass: np.ndarray
    ) -> float:
        """What the groups add to the `variance` of unrelated rows, if a normal interval is to be
        as wide as Student's t makes it for the part that comes from few groups."""
        added = 0.0
        for grouping in self._groupings:
            own, left_out = np.split(left_out, [len(grouping.kept)])
            if len(own := own[np.isfinite(own)]) > 1 and (pairs := grouping.pairs(mass)).any():
                n_groups = min(max(pairs.sum() ** 2 / (pairs @ pairs), MIN_SOURCES), len(own))
                in_large = np.average((pairs > _LARGE * pairs.max())[grouping.ids], weights=mass)
                spread = np.sum((own - value) ** 2) * (1 - 1 / len(own))
                stretch = (t.ppf(1 - SIGNIFICANCE / 2, n_groups - 1) / Z) ** 2
                added += max(
                    stretch * (spread - (1 - in_large) * variance) - in_large * variance, 0
                )
        return added

    def interval(
        self,
        value: float,
        drawn: np.ndarray,
        left_out: np.ndarray,
        mass: np.ndarray,
        limits: Interval = (-np.inf, np.inf),
    ) -> Interval:
        """From the figure's values under the `drawn` and the `left_out` weights."""
        if not (len(drawn := drawn[np.isfinite(drawn)]) and np.isfinite(value)):
            return np.nan, np.nan
        ends = np.quantile(drawn, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
        excess = self.excess(value, left_out, drawn.var(), mass)
        reach = ((ends - value) * [-1, 1]).clip(0)
        reach = np.sqrt(reach**2 + Z**2 * excess)
        low, high = np.clip(value + reach * [-1, 1], *limits)
        return float(low), float(high)

    def figure(
        self,
        terms: np.ndarray,
        made_up_sums: np.ndarray,
        of_sums: Callable[[np.ndarray], np.ndarray],
        mass: np.ndarray,
        limits: Interval = (-np.inf, np.inf),
        left_out: np.ndarray | None = None,
    ) -> Figure:
        """One that is a function of the weighted sums of some `terms`, a column each."""
        with np.errstate(all="ignore"):
            value = float(of_sums(self.weights @ terms))
            drawn = of_sums((self.drawn @ terms + made_up_sums).T)
            left_out = of_sums((self.left_out @ terms).T) if left_out is None else left_out
        return Figure(value=value, interval=self.interval(value, drawn, left_out, mass, limits))


def p_value_of(value: float, interval: Interval) -> float:
    """One that is at most `SIGNIFICANCE` exactly where the interval lies above 0."""
    if not value > 0 or np.isnan(interval[0]):
        return 1.0
    return float(2 * norm.sf(Z * value / max(value - interval[0], 1e-12)))


@dataclass(frozen=True)
class _Grouping:
    """One way in which rows belong together. The two texts of a preference are one unit."""

    ids: np.ndarray
    units: np.ndarray

    @cached_property
    def companions(self) -> float:
        """The other units in a unit's group, on average."""
        return self.pairs(np.ones(len(self.ids))).sum() / len(self.ids)

    @cached_property
    def kept(self) -> np.ndarray:
        """Masks that each lack one block of groups. The largest groups are dealt out first."""
        ranks = np.argsort(np.argsort(-np.bincount(self.ids), kind="stable"))
        blocks = ranks[self.ids] % _BLOCKS
        return blocks != np.unique(blocks)[:, None]

    def pairs(self, mass: np.ndarray) -> np.ndarray:
        """Within each group, counted by their mass."""
        own = np.bincount(self.units, mass)
        ids = self.ids[np.unique(self.units, return_index=True)[1]]
        pairs = np.bincount(ids, own) ** 2 - np.bincount(ids, own**2)
        return np.where(pairs > 1e-12, pairs, 0) * len(own) / len(mass)


def _groupings_of(data: Dataset, units: np.ndarray) -> list[_Grouping]:
    """Those that matter, and have enough groups to compare. None lies within another."""
    ways = [data.group_ids, *(data.covariates[x] for x in (COPY, SOURCE) if x in data.covariates)]
    found: list[_Grouping] = []
    groupings = (_Grouping(pd.factorize(each)[0], units) for each in ways)
    for grouping in sorted(groupings, key=lambda each: -each.companions):
        crosses = all(has_varied(other.ids, grouping.ids).any() for other in found)
        if crosses and grouping.ids.max() + 1 >= MIN_SOURCES and grouping.companions > _NEGLIGIBLE:
            found.append(grouping)
    return found
