"""The linear model over feature values."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pydantic
from scipy.special import logit

from featopt.data.dataset import Dataset
from featopt.data.task import FEW_LABELS
from featopt.evaluation.decision import best_priors
from featopt.evaluation.metrics import Metric
from featopt.targets.base import Target
from featopt.targets.classes import Classes
from featopt.targets.registry import TARGETS
from featopt.targets.scores import Scores

_PROBABILITY_EPS = 1e-6
_RARE_CATEGORY = 0.05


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
    # Over the controls' columns. Its sums are added, and are 0 at their means.
    controls: "LinearModel | None" = None
    # Under which the likeliest class serves the metric. Up to format 5 they were even.
    priors: list[float] = []

    def outputs(self, values: np.ndarray, controls: np.ndarray | None = None) -> np.ndarray:
        """Probabilities under even priors (rows, classes), or predicted scores (rows,)."""
        sums = self._sums(values)
        if self.controls and controls is not None:
            sums += self.controls._sums(controls)
        return TARGETS[self.kind].link(sums)

    def outputs_on(self, values: np.ndarray, data: Dataset) -> np.ndarray:
        return self.outputs(data.inputs(values), data.controls)

    def decided(self, outputs: np.ndarray) -> np.ndarray:
        """Its outputs as they are scored, and as `Target.predict` takes them."""
        return TARGETS[self.kind].with_priors(outputs, self.priors)

    def decided_on(self, values: np.ndarray, data: Dataset) -> np.ndarray:
        return self.decided(self.outputs_on(values, data))

    def serving(self, metric: Metric, values: np.ndarray, data: Dataset) -> Self:
        """With the priors that serve the metric best on these rows."""
        priors = best_priors(data, self.outputs_on(values, data), metric)
        return self.model_copy(update={"priors": priors})

    def relative(self, sums: np.ndarray) -> np.ndarray:
        """Weights or SHAP values, with the outputs last, in log-odds or points."""
        return TARGETS[self.kind].relative(sums)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return self.standardised(values) @ np.array(self.weights).T + self.intercepts

    def shap_values(self, values: np.ndarray) -> np.ndarray:
        """Exact SHAP values (rows, columns, outputs), with the training rows as background."""
        return self.standardised(values)[:, :, None] * np.array(self.weights).T

    def standardised(self, values: np.ndarray) -> np.ndarray:
        if any(self.is_probability):
            values = np.where(self.is_probability, to_log_odds(values), values)
        return np.nan_to_num((values - self.means) / self.scales)


def to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _PROBABILITY_EPS, 1 - _PROBABILITY_EPS))


def fit_linear(
    values: np.ndarray,
    targets: np.ndarray,
    target: Target,
    sample_weight: np.ndarray | None = None,
    controls: np.ndarray | None = None,
) -> LinearModel:
    columns = values if controls is None else np.hstack([values, controls])
    observed = np.ma.masked_invalid(columns)
    means, scales = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
    scales[scales < 1e-9] = 1
    # scikit-learn needs a column, even for a model of intercepts alone.
    inputs = (
        np.nan_to_num((columns - means) / scales) if len(means) else np.zeros((len(targets), 1))
    )
    # Many classes have few rows each, too few for the weight that standardising allows a rare yes.
    # So there, the penalty takes a yes or no as 1 or -1.
    is_yes_or_no = np.isin(observed.filled(0), (0, 1)).all(axis=0)
    has_many = len(target.classes) > FEW_LABELS and is_yes_or_no.any()
    shrink = np.where(is_yes_or_no, 2 * scales, 1) if has_many else np.ones(len(scales) or 1)
    # Nor would the few rows of a control's rare category be held back at all.
    is_rare = is_yes_or_no & (means < _RARE_CATEGORY) & (np.arange(len(means)) >= values.shape[1])
    shrink[: len(means)][is_rare] = scales[is_rare]
    weights, intercepts = target.fit(inputs * shrink, targets, sample_weight=sample_weight)
    weights = weights * shrink

    def part(own: slice, intercepts: np.ndarray, **more: Any) -> LinearModel:
        return LinearModel(
            means=means[own].tolist(),
            scales=scales[own].tolist(),
            weights=weights[:, own].tolist(),
            intercepts=intercepts.tolist(),
            kind=target.kind,
            **more,
        )

    width = values.shape[1]
    of_controls = part(slice(width, None), intercepts * 0) if len(means) > width else None
    return part(slice(width), intercepts, controls=of_controls)


def fit_on(values: np.ndarray, data: Dataset) -> LinearModel:
    """With the rows' own pairs, weights and controls."""
    return fit_linear(data.inputs(values), data.targets, data.target, data.weights, data.controls)


def out_of_fold(values: np.ndarray, data: Dataset, folds: Iterable[np.ndarray]) -> np.ndarray:
    """Each row's outputs from a model that did not see it. A fold is a mask of its rows."""
    outputs = np.zeros_like(data.target.ideal_outputs(data.targets))
    for held in folds:
        known, unseen = (data.take(np.flatnonzero(mask)) for mask in (~held, held))
        outputs[held] = fit_on(values[~held], known).outputs_on(values[held], unseen)
    return outputs
