"""Labels that are numbers on a scale. `y` is the number itself."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import Label

_STRATA = 4
_EXTREME_SHARE = 0.2


class Scores(Target):
    kind, metric, is_ordered = "regression", "spearman", True
    directions = ("a lower", "a higher")

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self:
        if word := next((label for label in labels if isinstance(label, str)), None):
            raise InputError(f"Regression needs numbers as labels, but got {word!r:.60}.")
        return cls([])

    def encode(self, labels: Sequence[Any]) -> ndarray:
        if word := next((label for label in labels if not isinstance(label, Real)), None):
            raise InputError(f"The labels are scores, but one is {word!r:.60}.")
        return np.array(labels, dtype=float)

    def decode(self, y: ndarray) -> list[Label]:
        return y.tolist()

    def strata(self, y: ndarray) -> ndarray:
        return ((rankdata(y) - 0.5) / len(y) * _STRATA).astype(int)

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        ridge = Ridge(alpha=1 / strength).fit(inputs, y, sample_weight)
        return ridge.coef_[None], np.array([ridge.intercept_])

    @staticmethod
    def link(sums: ndarray) -> ndarray:
        return sums[:, 0]

    def standardised(self, y: ndarray) -> tuple[ndarray, float, float]:
        centre, spread = y.mean(), y.std() or 1.0
        return (y - centre) / spread, centre, spread

    def ideal_outputs(self, y: ndarray) -> ndarray:
        return y.astype(float)

    def predict(self, outputs: ndarray) -> ndarray:
        return outputs.reshape(-1)

    def score(self, y: ndarray, outputs: ndarray, sample_weight: ndarray | None = None) -> float:
        if np.ptp(y) == 0 or np.ptp(outputs) == 0:
            return 0.0
        ranked = [weighted_ranks(each, sample_weight) for each in (y, outputs)]
        spread = np.cov(ranked, aweights=sample_weight)
        return float(np.clip(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]), -1, 1))

    def for_scorer(self, y: ndarray, outputs: ndarray) -> tuple[Any, ndarray, ndarray]:
        return _StoredRegressor(), outputs, y

    def from_poles(self, beliefs: ndarray, y: ndarray) -> ndarray:
        return np.quantile(y, beliefs[:, -1] / beliefs.sum(axis=1))

    def contrasts(self, y: ndarray) -> Iterator[tuple[ndarray, ndarray, str, str]]:
        count, rank = max(1, round(_EXTREME_SHARE * len(y))), rankdata(y, "ordinal")
        high, low = (rank > len(y) - count) & (y > y.min()), (rank <= count) & (y < y.max())
        yield high, low, "with a high score", "with a low score"

    @property
    def poles(self) -> list[Label]:
        return ["low", "high"]

    @property
    def output_names(self) -> list[Label]:
        return ["score"]

    def for_prompts(self, y: ndarray) -> list[Label]:
        return [float(f"{score:.4g}") for score in y]

    def describe(self, meanings: Mapping[str, str]) -> str:
        ends = "".join(f" {end.capitalize()}: {text}." for end, text in meanings.items())
        return f"The label is a score.{ends}"

    def wordings(self, meanings: Mapping[str, str]) -> list[list[str]]:
        return [[meanings[end]] if end in meanings else [] for end in map(str, self.poles)]

    def summarise(self, y: ndarray) -> str:
        low, middle, high = np.percentile(y, [0, 50, 100])
        return f"scores from {low:.4g} to {high:.4g}, median {middle:.4g}"

    def output_in_words(self, output: int, wordings: list[list[str]]) -> str:
        return f"score (high: {wordings[1][0]})" if wordings and wordings[1] else "score"

    def prediction_in_words(self, decided: ndarray, outputs: ndarray) -> str:
        return f"{outputs.item():.3g}"

    def mean_in_words(self, output_words: str) -> str:
        return "mean score"


def weighted_ranks(numbers: ndarray, sample_weight: ndarray | None) -> ndarray:
    """As if each row were repeated by its weight."""
    places = np.unique(numbers, return_inverse=True)[1].ravel()
    totals = np.bincount(places, sample_weight)
    return (np.cumsum(totals) - totals / 2)[places]


class _StoredRegressor(RegressorMixin, BaseEstimator):
    def predict(self, outputs: ndarray) -> ndarray:
        return outputs
