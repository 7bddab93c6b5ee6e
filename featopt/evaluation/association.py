"""How each column goes with the label, on rows that did not choose it."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LinearRegression

from featopt.data.dataset import Dataset
from featopt.targets.scores import weighted_ranks


def label_columns(data: Dataset, weights: np.ndarray | None = None) -> np.ndarray:
    """The ranks of each ideal output: for a class, just its indicator on another scale."""
    return ranks(data.target.ideal_outputs(data.targets).reshape(len(data), -1), weights)


def correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Pearson's r of each column of `left` with each of `right`; 0 for a constant column."""
    return unit_columns(left).T @ unit_columns(right)


def unit_columns(table: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Centred and of length 1, with a missing value at the mean. Each row is scaled by the root of
    its weight, so that products of columns are weighted."""
    known = ~np.isnan(table)
    if weights is None:
        means = np.nansum(table, axis=0) / np.maximum(known.sum(axis=0), 1)
        centred = np.where(known, table - means, 0)
    else:
        means = weights @ np.nan_to_num(table) / np.maximum(weights @ known, 1e-12)
        centred = np.where(known, table - means, 0) * np.sqrt(weights)[:, None]
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-9, lengths, np.inf)


def net_of_controls(table: np.ndarray, data: Dataset) -> np.ndarray:
    """What a least-squares fit on the controls leaves of each column."""
    if not (data.controls.size and table.size):
        return table
    columns, controls = unit_columns(table), unit_columns(data.controls)
    return columns - LinearRegression().fit(controls, columns, data.weights).predict(controls)


def compared_columns(values: np.ndarray, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The values and the label's columns, as they are correlated: by rank, and net of controls."""
    own, labels = ranks(data.inputs(values), data.weights), label_columns(data, data.weights)
    return net_of_controls(own, data), net_of_controls(labels, data)


def strongest_outputs(values: np.ndarray, data: Dataset, focus: int | None) -> np.ndarray:
    """For each column, the output that it is reported against."""
    if focus is not None and data.target.classes and not data.target.is_two_sided:
        return np.full(values.shape[1], focus)
    own, labels = (unit_columns(x, data.weights) for x in compared_columns(values, data))
    found = own.T @ labels
    return (found if data.target.is_two_sided else np.abs(found)).argmax(axis=1)


def ranks(table: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    ranked = rankdata(table, axis=0, nan_policy="omit")
    if weights is not None:
        for column in ranked.T:
            known = ~np.isnan(column)
            column[known] = weighted_ranks(column[known], weights[known])
    return ranked


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]
