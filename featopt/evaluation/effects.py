"""A feature's effect and prevalence with their intervals, and whether they differ between rows.

An effect is a weighted least-squares slope: the change in a class's rate, or in the mean score,
with the other features and the controls held equal.
"""

from collections.abc import Sequence

import numpy as np
import pydantic
from scipy.stats import chi2, norm, t
from sklearn.linear_model import LinearRegression

from featopt.data.dataset import Dataset
from featopt.evaluation.association import unit_columns

_FEWEST = 5  # rows that differ from a column's commonest value
_MIN_GROUPS = 10  # with fewer, their spread says nothing, and rows count as unrelated


class Figure(pydantic.BaseModel, frozen=True):
    value: float
    interval: tuple[float, float]  # 95%
    normal: tuple[float, float]  # it and its standard error, on a scale where it is near normal


def effects_of(
    values: np.ndarray, outputs: Sequence[int], data: Dataset, weights: np.ndarray
) -> list[Figure | None]:
    """Of each column on its own one of the `outputs`. None if these rows cannot tell."""
    values = data.inputs(values)
    filled = np.ma.masked_invalid(values)
    filled = (filled - filled.mean(axis=0)).filled(0)
    scales = np.linalg.norm(filled, axis=0).clip(1e-9)
    inputs = np.hstack([filled / scales, unit_columns(data.controls)])
    labels = data.target.ideal_outputs(data.targets).reshape(len(data), -1)[:, outputs]
    fitted = LinearRegression().fit(inputs, labels, weights)
    residuals = labels - fitted.predict(inputs)

    design = np.column_stack([inputs, np.ones(len(data))])
    influence = np.linalg.pinv(design * np.sqrt(weights)[:, None], 1e-9) * np.sqrt(weights)
    leverage = np.sum(design * influence.T, axis=1).clip(max=0.99)
    groups = _groups(data)
    spare = min(groups.max(), len(data) - round(leverage.sum()))  # degrees of freedom
    found: list[Figure | None] = []
    for at, own in enumerate(influence[: len(scales)]):
        counts = np.unique(filled[:, at], return_counts=True)[1]
        is_separable = np.isclose(own @ design[:, at], 1)
        if len(data) - counts.max() < _FEWEST or spare < _FEWEST or not is_separable:
            found.append(None)
            continue
        # A sandwich over groups, with HC3's correction. It is too small where a rare feature's
        # few rows happen to agree, so the classical variance is its floor.
        scores = np.bincount(groups, own * residuals[:, at] / (1 - leverage))
        variance = max(scores @ scores, np.mean(residuals[:, at] ** 2) * (own @ own))
        value, error = fitted.coef_[at, at] / scales[at], np.sqrt(variance) / scales[at]
        margin = t.ppf(0.975, spare) * error
        found.append(
            Figure(value=value, interval=(value - margin, value + margin), normal=(value, error))
        )
    return found


def prevalence_of(has_it: np.ndarray, data: Dataset, weights: np.ndarray) -> Figure:
    """Wilson's interval, for as many equal and unrelated rows as these are worth."""
    totals = np.bincount(_groups(data), weights)
    size, z = totals.sum() ** 2 / (totals @ totals), norm.ppf(0.975)
    share = np.average(has_it, weights=weights)
    middle = (share * size + z**2 / 2) / (size + z**2)
    margin = z * np.sqrt(share * (1 - share) * size + z**2 / 4) / (size + z**2)
    # Anscombe's transform. A share's own error shrinks with it, which raises false alarms.
    normal = np.arcsin(np.sqrt((share * size + 3 / 8) / (size + 3 / 4))), (4 * size + 2) ** -0.5
    return Figure(value=share, interval=(middle - margin, middle + margin), normal=normal)


def p_value_of_sameness(figures: Sequence[Figure]) -> float:
    """Cochran's Q, for figures from different rows."""
    if len(figures) < 2:
        return 1.0
    values, errors = np.transpose([each.normal for each in figures])
    precisions = 1 / errors.clip(1e-6) ** 2
    spread = precisions @ (values - np.average(values, weights=precisions)) ** 2
    return float(chi2.sf(spread, len(figures) - 1))


def _groups(data: Dataset) -> np.ndarray:
    ids = data.group_ids
    if len(set(ids)) < _MIN_GROUPS:
        ids = np.arange(len(data)) if data.pair_ids is None else data.pair_ids
    return np.unique(ids, return_inverse=True)[1]
