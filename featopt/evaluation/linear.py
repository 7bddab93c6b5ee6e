"""The linear model over feature values."""

from collections.abc import Iterable

import numpy as np
import pydantic
from scipy.special import logit

from featopt.data.dataset import Dataset
from featopt.targets.base import Target
from featopt.targets.classes import Classes
from featopt.targets.registry import TARGETS
from featopt.targets.scores import Scores

_PROBABILITY_EPS = 1e-6


class LinearModel(pydantic.BaseModel, frozen=True, serialize_by_alias=True):
    """Plain numbers, so that it is stored as JSON. Columns are standardised before weighting,
    and a missing value counts as its column's mean."""

    means: list[float]
    scales: list[float]
    weights: list[list[float]]  # a row per class, or one row for a score
    intercepts: list[float]
    kind: str = pydantic.Field(  # of its target. Up to format 4, only a score had one output
        default_factory=lambda x: (Classes if x.get("intercepts", [])[1:] else Scores).kind
    )
    # Up to format 3: which columns are probabilities, and enter as their log-odds.
    is_probability: list[bool] = pydantic.Field(default=[], alias="chances")

    def outputs(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities (rows, classes), or predicted scores (rows,)."""
        sums = self.standardised(values) @ np.array(self.weights).T + self.intercepts
        return TARGETS[self.kind].link(sums)

    def shap_values(self, values: np.ndarray) -> np.ndarray:
        """Exact SHAP values (rows, columns, outputs), with the training rows as background."""
        return self.standardised(values)[:, :, None] * np.array(self.weights).T

    def standardised(self, values: np.ndarray) -> np.ndarray:
        if any(self.is_probability):
            values = np.where(self.is_probability, to_log_odds(values), values)
        return np.nan_to_num((values - self.means) / self.scales)


def to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _PROBABILITY_EPS, 1 - _PROBABILITY_EPS))


def fit_linear(values: np.ndarray, targets: np.ndarray, target: Target) -> LinearModel:
    observed = np.ma.masked_invalid(values)
    means, scales = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
    scales[scales < 1e-9] = 1
    inputs = np.nan_to_num((values - means) / scales)
    # scikit-learn needs a column, even for a model of intercepts alone.
    weights, intercepts = target.fit(inputs if inputs.size else np.zeros((len(inputs), 1)), targets)
    return LinearModel(
        means=means.tolist(),
        scales=scales.tolist(),
        weights=weights[:, : len(means)].tolist(),
        intercepts=intercepts.tolist(),
        kind=target.kind,
    )


def out_of_fold(values: np.ndarray, data: Dataset, folds: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's outputs from a model that did not see it. A fold is a mask of its rows."""
    outputs = np.zeros_like(data.target.ideal_outputs(data.targets))
    for held in folds:
        model = fit_linear(values[~held], data.targets[~held], data.target)
        outputs[held] = model.outputs(values[held])
    return outputs
