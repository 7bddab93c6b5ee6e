"""What each feature contributes: SHAP, mutual information and coverage."""

import numpy as np
import pydantic
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from featopt.evaluation.linear import LinearModel
from featopt.features.encoding import column_places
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
    shap_values = feature_shap_values(features, model, values)
    labels = targets if model.is_classifier else _binned(targets)
    found = {}
    for at, (feature, own) in enumerate(zip(features, column_places(features), strict=True)):
        read = ~np.isnan(values[:, own]).any(axis=1)
        levels, possible = _levels(feature, values[read, own])
        varies = len(np.unique(levels)) > 1
        found[feature.name] = Importance(
            shap=np.abs(shap_values[:, at]).mean(),
            mutual_information=mutual_info_score(labels[read], levels) if varies else 0,
            coverage=entropy(np.bincount(levels), base=possible) if varies else 0,
        )
    return found


def feature_shap_values(
    features: list[Feature], model: LinearModel, values: np.ndarray
) -> np.ndarray:
    """(rows, features, outputs). They add up, so a categorical's is the sum over its columns."""
    starts = [own.start for own in column_places(features)]
    return np.add.reduceat(model.shap_values(values), starts, axis=1)


def against_other_classes(shap_values: np.ndarray) -> np.ndarray:
    """Each class's less the mean of the others: with two classes, the change in log-odds."""
    if (count := shap_values.shape[-1]) == 1:
        return shap_values
    return (shap_values - shap_values.mean(axis=-1, keepdims=True)) * count / (count - 1)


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
