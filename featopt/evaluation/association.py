"""How each column goes with the label, on rows that did not choose it."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from featopt.data.dataset import Dataset


def label_columns(data: Dataset) -> np.ndarray:
    """The ranks of each ideal output: for a class, just its indicator on another scale."""
    return ranks(data.target.ideal_outputs(data.targets).reshape(len(data), -1))


def correlations(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Pearson's r of each column of `left` with each of `right`; 0 for a constant column."""
    return unit_columns(left).T @ unit_columns(right)


def unit_columns(table: np.ndarray) -> np.ndarray:
    """Centred and of length 1, with a missing value at the mean."""
    known = ~np.isnan(table)
    means = np.nansum(table, axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, table - means, 0)
    lengths = np.linalg.norm(centred, axis=0)
    return centred / np.where(lengths > 1e-9, lengths, np.inf)


def ranks(table: np.ndarray) -> np.ndarray:
    return rankdata(table, axis=0, nan_policy="omit")


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]
