"""What each feature contributes: SHAP, mutual information and coverage."""

import numpy as np
import pydantic
from scipy.stats import entropy

from featopt.data.dataset import Dataset
from featopt.evaluation.linear import LinearModel
from featopt.features.encoding import column_places
from featopt.features.feature import Feature

_BINS = 5


class Importance(pydantic.BaseModel, frozen=True):
    """One figure each per feature, however many columns it has."""

    shap: float  # mean absolute SHAP value, over rows and classes
    mutual_information: float  # with the label, in nats
    coverage: float  # the share of texts that have the feature
    entropy: float | None = None  # normalised: 0 if all texts get one value, 1 if spread evenly


class Contrast(pydantic.BaseModel, frozen=True):
    """Each class's rate, or the mean score, on the two sides of a feature. Empty for no text."""

    threshold: float  # a text is on the upper side if its value is above this
    with_feature: list[float]
    without_feature: list[float]


def importance_of(
    features: list[Feature],
    model: LinearModel,
    values: np.ndarray,
    data: Dataset,
) -> dict[str, Importance]:
    """With the rows' weights."""
    weights = np.ones(len(data)) if data.weights is None else data.weights
    shap_values = feature_shap_values(features, model, data.inputs(values))
    labels = _binned(data.targets) if data.target.is_ordered else data.targets
    if labels.ndim > 1:  # each set of tags is one label
        labels = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    coverages = coverage_of(features, model, values, weights)
    found = {}
    for at, (feature, own) in enumerate(zip(features, column_places(features), strict=True)):
        read = ~np.isnan(values[:, own]).any(axis=1)
        levels, possible = _levels(feature, values[read, own])
        varies = len(np.unique(levels)) > 1
        found[feature.name] = Importance(
            shap=np.average(np.abs(shap_values[:, at]).mean(axis=1), weights=weights),
            mutual_information=_information(labels[read], levels, weights[read]) if varies else 0,
            coverage=coverages[feature.name],
            entropy=entropy(np.bincount(levels, weights[read]), base=possible) if varies else 0,
        )
    return found


def main_columns(features: list[Feature], model: LinearModel) -> list[int]:
    """The place of the column that stands for each feature: a literal's weightiest category."""
    weights = np.abs(model.relative(np.transpose(model.weights))).max(axis=1)
    return [own.start + int(weights[own].argmax()) for own in column_places(features)]


def holds(feature: Feature, column: np.ndarray) -> np.ndarray:
    """A text has a count or an amount that is not zero, and an ordinal above its lowest level."""
    return column != (1 if feature.type == "int" and feature.values else 0)


def coverage_of(
    features: list[Feature], model: LinearModel, values: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    found = {}
    for feature, place in zip(features, main_columns(features, model), strict=True):
        column, read = values[:, place], ~np.isnan(values[:, place])
        has = holds(feature, column)
        found[feature.name] = np.average(has[read], weights=weights[read]) if read.any() else 0
    return found


def contrasts_of(
    features: list[Feature], model: LinearModel, values: np.ndarray, data: Dataset
) -> dict[str, Contrast]:
    """With the rows' weights. A number is split at its median."""
    weights = np.ones(len(data)) if data.weights is None else data.weights
    labels = data.target.ideal_outputs(data.targets).reshape(len(data), -1)

    def mean(rows: np.ndarray) -> list[float]:
        return np.average(labels[rows], 0, weights[rows]).tolist() if rows.any() else []

    found = {}
    for feature, place in zip(features, main_columns(features, model), strict=True):
        column = values[:, place]
        is_number = feature.type in ("int", "float") and not np.isnan(column).all()
        middle = float(np.nanmedian(column)) if is_number else 0
        if is_number and not (column > middle).any() and (column < middle).any():
            middle = float(column[column < middle].max())
        found[feature.name] = Contrast(
            threshold=middle,
            with_feature=mean(column > middle),
            without_feature=mean(column <= middle),
        )
    return found


def feature_shap_values(
    features: list[Feature], model: LinearModel, values: np.ndarray
) -> np.ndarray:
    """(rows, features, outputs). They add up, so a categorical's is the sum over its columns."""
    starts = np.array([own.start for own in column_places(features)], dtype=int)
    return np.add.reduceat(model.shap_values(values), starts, axis=1)


def _information(labels: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> float:
    both = labels * (levels.max() + 1) + levels
    own, other, joint = (entropy(np.bincount(x, weights)) for x in (labels, levels, both))
    return max(own + other - joint, 0)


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
