"""What each feature contributes: SHAP, mutual information and coverage."""

import numpy as np
import pydantic
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from featopt.evaluation.linear import LinearModel
from featopt.features.feature import Feature

_BINS = 5


class Importance(pydantic.BaseModel, frozen=True):
    """One figure each per feature, however many columns it has."""

    shap: float  # mean absolute SHAP value, over rows and classes
    mutual_information: float  # with the label, in nats
    coverage: float  # normalised entropy: 0 if all texts get one value, 1 if spread evenly


def importance_of(
    features: list[Feature], model: LinearModel, values: np.ndarray, targets: np.ndarray
) -> dict[str, Importance]:
    shap_values = model.shap_values(values)
    labels = targets if model.is_classifier else _binned(targets)
    found = {}
    start = 0
    for feature in features:
        own = slice(start, start := start + len(feature.columns))
        read = ~np.isnan(values[:, own]).any(axis=1)
        levels, possible = _levels(feature, values[read, own])
        varies = len(np.unique(levels)) > 1
        found[feature.name] = Importance(
            # SHAP values add up, so a categorical's is the sum over its columns.
            shap=np.abs(shap_values[:, own].sum(axis=1)).mean(),
            mutual_information=mutual_info_score(labels[read], levels) if varies else 0,
            coverage=entropy(np.bincount(levels), base=possible) if varies else 0,
        )
    return found


def _levels(feature: Feature, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's value as a small whole number, and how many there could be."""
    if feature.type == "literal":
        return values.argmax(axis=1), len(feature.values)
    if feature.type == "bool":
        return (values[:, 0] > 0.5).astype(int), 2
    return _binned(values[:, 0]), min(_BINS, len(np.unique(values)))


def _binned(numbers: np.ndarray) -> np.ndarray:
    distinct, ranks = np.unique(numbers, return_inverse=True)
    if len(distinct) <= _BINS:
        return ranks
    edges = np.quantile(numbers, np.linspace(0, 1, _BINS + 1)[1:-1])
    # Both sides, so that a value that fills several quantiles gets a bin to itself.
    return (np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")) // 2
