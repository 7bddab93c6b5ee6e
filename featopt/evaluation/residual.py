"""What a list of features leaves unexplained, by least squares, which is quick for thousands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import orth

from featopt.data.dataset import Dataset
from featopt.evaluation.association import label_columns, unit_columns

_PRIOR_ROWS = 2.0  # without them, a column that holds for two odd rows looks strong


def outcomes(data: Dataset) -> np.ndarray:
    """The label as columns: one for two classes or a score, and else one for each class."""
    columns = unit_columns(label_columns(data))
    return columns[:, -1:] if columns.shape[1] == 2 else columns


class Residual:
    """Of the `labels`, once the `given` columns have explained what they can."""

    def __init__(self, labels: np.ndarray, *given: np.ndarray) -> None:
        self.labels, self._given = labels, given
        self._basis = orth(np.hstack([np.ones((len(labels), 1)), *map(unit_columns, given)]))
        self.left = labels - self._basis @ (self._basis.T @ labels)
        self._spread = np.maximum(self.left.std(axis=0), 1e-3 / np.sqrt(len(labels)))

    def after(self, *more: np.ndarray) -> "Residual":
        return Residual(self.labels, *self._given, *more)

    @property
    def explained(self) -> float:
        """R squared, as a mean over the label's columns."""
        return 1 - np.sum(self.left**2) / max(np.sum(self.labels**2), 1e-9)

    def worst_rows(self, count: int) -> np.ndarray:
        return np.argsort(-np.sum(self.left**2, axis=1).round(9), kind="stable")[:count]

    def z_scores(self, columns: Any) -> np.ndarray:
        """Signed, of each column (dense or sparse, from 0 to 1) with each of the label's."""
        own = (columns * columns).sum(axis=0) - np.sum((columns.T @ self._basis) ** 2, axis=1)
        return columns.T @ self.left / self._spread / np.sqrt(own.clip(0) + _PRIOR_ROWS)[:, None]

    def strengths(self, blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Of each scaled block: its gain over all the label's columns, and its evidence. That is
        its highest z-score, less what luck gives to the best of several."""
        squares = self.z_scores(np.hstack(blocks)) ** 2
        widths = np.array([block.shape[1] for block in blocks])
        starts = np.cumsum(widths) - widths
        highest = np.maximum.reduceat(squares.max(axis=1), starts)
        evidence = np.sqrt((highest - 2 * np.log(widths * squares.shape[1])).clip(0))
        return np.maximum.reduceat(squares.sum(axis=1), starts), evidence

    def evidence(self, block: np.ndarray) -> float:
        return float(self.strengths([scaled(block)])[1][0])


def scaled(block: np.ndarray) -> np.ndarray:
    """Centred, with a missing value at the mean, and with a range of 1 as a yes or no has."""
    centred = unit_columns(block)
    return centred / np.maximum(np.ptp(centred, axis=0), 1e-12)
