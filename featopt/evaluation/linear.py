"""The linear model over feature values: logistic regression for classes, ridge for scores."""

from collections.abc import Iterable

import numpy as np
import pydantic
from scipy.special import logit, softmax
from sklearn.linear_model import LogisticRegression, Ridge

_PROBABILITY_EPS = 1e-6
_NEVER = -50.0  # the logit of a class that the training rows lack


class LinearModel(pydantic.BaseModel, frozen=True):
    """Plain numbers, so that it is stored as JSON. Columns are standardised before weighting,
    and a missing value counts as its column's mean."""

    means: list[float]
    scales: list[float]
    weights: list[list[float]]  # a row per class, or one row for a score
    intercepts: list[float]
    # Up to format 3: which columns are probabilities, and enter as their log-odds.
    chances: list[bool] = []

    @property
    def is_classifier(self) -> bool:
        return len(self.intercepts) > 1

    def outputs(self, values: np.ndarray) -> np.ndarray:
        """Class probabilities (rows, classes), or predicted scores (rows,)."""
        return apply_fit(
            self.standardised(values), np.array(self.weights), np.array(self.intercepts)
        )

    def shap_values(self, values: np.ndarray) -> np.ndarray:
        """Exact SHAP values (rows, columns, outputs), with the training rows as background."""
        return self.standardised(values)[:, :, None] * np.array(self.weights).T

    def standardised(self, values: np.ndarray) -> np.ndarray:
        if any(self.chances):
            values = np.where(self.chances, to_log_odds(values), values)
        return np.nan_to_num((values - self.means) / self.scales)


def to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return logit(np.clip(probabilities, _PROBABILITY_EPS, 1 - _PROBABILITY_EPS))


def fit_linear(values: np.ndarray, targets: np.ndarray, n_classes: int) -> LinearModel:
    """`targets` are class numbers, or scores if `n_classes` is 0. Classes weigh the same."""
    observed = np.ma.masked_invalid(values)
    means, scales = observed.mean(axis=0).filled(0), observed.std(axis=0).filled(0)
    scales[scales < 1e-9] = 1
    inputs = np.nan_to_num((values - means) / scales)
    weights, intercepts = penalised_fit(inputs, targets, n_classes)
    return LinearModel(
        means=means.tolist(),
        scales=scales.tolist(),
        weights=weights.tolist(),
        intercepts=intercepts.tolist(),
    )


def out_of_fold(
    values: np.ndarray, targets: np.ndarray, n_classes: int, folds: Iterable[np.ndarray]
) -> np.ndarray:
    """Each row's outputs from a model that did not see it. A fold is a mask of its rows."""
    outputs = np.zeros((len(targets), n_classes) if n_classes else len(targets))
    for held in folds:
        outputs[held] = fit_linear(values[~held], targets[~held], n_classes).outputs(values[held])
    return outputs


def penalised_fit(
    inputs: np.ndarray, targets: np.ndarray, n_classes: int, strength: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Weights and intercepts for the inputs as they are. `strength` is the inverse penalty."""
    if not n_classes:
        ridge = Ridge(alpha=1 / strength).fit(inputs, targets)
        return ridge.coef_[None], np.array([ridge.intercept_])
    present = np.unique(targets)
    weights, intercepts = np.zeros((n_classes, inputs.shape[1])), np.full(n_classes, _NEVER)
    intercepts[present] = 0
    if len(present) > 1:
        fitted = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
        fitted.fit(inputs, targets)
        # scikit-learn gives two classes one row; half to each gives the same probabilities.
        share = np.array([-0.5, 0.5]) if len(present) == 2 else np.ones(len(present))
        weights[present] = share[:, None] * fitted.coef_
        intercepts[present] = share * fitted.intercept_
    return weights, intercepts


def apply_fit(inputs: np.ndarray, weights: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    sums = inputs @ weights.T + intercepts
    return softmax(sums, axis=1) if len(intercepts) > 1 else sums[:, 0]
