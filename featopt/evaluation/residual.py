"""What a list of features leaves unexplained, by least squares, which is quick for thousands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from featopt.data.dataset import Dataset
from featopt.data.pairs import less_partner
from featopt.evaluation.association import label_columns, unit_columns

_PRIOR_ROWS = 2.0  # without them, a column that holds for two odd rows looks strong
_NOTHING = 1e-9  # of a column whose length was about 1


@dataclass(frozen=True)
class Outcomes:
    """The label as columns: one for two classes or a score, and else one for each class or tag.
    With them goes all that makes the rows' least squares other than plain."""

    columns: np.ndarray
    controls: np.ndarray
    weights: np.ndarray | None
    pair_ids: np.ndarray | None
    group_ids: np.ndarray | None = None  # if many rows share one
    is_one_sided: bool = False  # whether only what raises its one column counts

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, rows: np.ndarray | slice) -> "Outcomes":
        by_row = (self.columns, self.controls, self.weights, self.pair_ids, self.group_ids)
        parts: Any = [x if x is None else x[rows] for x in by_row]
        return replace(Outcomes(*parts), is_one_sided=self.is_one_sided)

    def toward(self, pole: int, n_poles: int) -> "Outcomes":
        """Of one class or tag, or of one end of a score."""
        has_two_ends = self.columns.shape[1] < n_poles
        column = self.columns * (1 if pole else -1) if has_two_ends else self.columns[:, [pole]]
        return replace(self, columns=column, is_one_sided=True)

    def clustering(self, columns: Any) -> np.ndarray:
        """Of each column: 0 if the rows of a group are no more alike than others, and up to 1."""
        if self.group_ids is None:
            return np.zeros(columns.shape[1])
        members, sizes, means = self._members, self._members.sum(axis=1), columns.mean(axis=0)
        sums = members @ columns
        between = (sums**2).sum(axis=0) - 2 * means * (sums.T @ sizes) + means**2 * (sizes @ sizes)
        overall = (columns**2).sum(axis=0) - len(self) * means**2
        return ((between / overall.clip(_NOTHING) - 1) / max(self.fellows, _NOTHING)).clip(0, 1)

    @cached_property
    def fellows(self) -> float:
        """The other rows in a row's group, on average."""
        return 0 if self.group_ids is None else _fellows(self.group_ids)

    @cached_property
    def _members(self) -> csr_array:
        assert self.group_ids is not None
        groups = np.unique(self.group_ids, return_inverse=True)[1]
        return csr_array((np.ones(len(self)), (groups, np.arange(len(self)))))

    def weighed(self, columns: Any) -> Any:
        """In the form on which plain least squares gives the right fit."""
        return columns if self._matrix is None else self._matrix @ columns

    @cached_property
    def base(self) -> np.ndarray:
        """An orthonormal basis of what is given before any feature."""
        given = np.hstack([np.ones((len(self), 1)), unit_columns(self.controls)])
        return _basis_of(self.weighed(given))

    @cached_property
    def to_explain(self) -> np.ndarray:
        labels, basis = self.weighed(self.columns), self.base
        return labels - basis @ (basis.T @ labels)

    @cached_property
    def design_effect(self) -> float:
        """By which a variance is more than these rows suggest. A pair is one row, listed twice."""
        weights = np.ones(1) if self.weights is None else self.weights
        return np.mean(weights**2) / weights.mean() ** 2 * (1 + (self.pair_ids is not None))

    @cached_property
    def _matrix(self) -> csr_array | None:
        matrix = None if self.pair_ids is None else less_partner(self.pair_ids) / np.sqrt(2)
        if self.weights is None:
            return matrix
        roots = csr_array(diags_array(np.sqrt(self.weights / self.weights.mean())))
        return roots if matrix is None else roots @ matrix


def outcomes(data: Dataset) -> Outcomes:
    columns = unit_columns(label_columns(data))
    columns = columns[:, -1:] if data.target.is_two_sided else columns
    groups = data.group_ids if _fellows(data.group_ids) > 0.5 + data.target.is_paired else None
    return Outcomes(columns, data.controls, data.weights, data.pair_ids, groups)


def _fellows(group_ids: np.ndarray) -> float:
    return np.sum(np.unique(group_ids, return_counts=True)[1] ** 2) / len(group_ids) - 1


class Residual:
    """Of the `labels` that the controls leave, once the `given` columns explain what they can."""

    def __init__(self, outcomes: Outcomes, *given: np.ndarray) -> None:
        self._outcomes, self._given, self.labels = outcomes, given, outcomes.to_explain
        weighed = outcomes.weighed(unit_columns(np.hstack([np.zeros((len(outcomes), 0)), *given])))
        base = outcomes.base
        self._basis = np.hstack([base, _basis_of(weighed - base @ (base.T @ weighed))])
        self.left = self.labels - self._basis @ (self._basis.T @ self.labels)
        # Many categories of a control fit much of the noise too.
        spare = max(1 - (base.shape[1] - 1) / len(outcomes), 1e-3)
        spread = self.left.std(axis=0) * np.sqrt(outcomes.design_effect / spare)
        self._spread = np.maximum(spread, 1e-3 / np.sqrt(len(outcomes)))

    def after(self, *more: np.ndarray) -> "Residual":
        return Residual(self._outcomes, *self._given, *more)

    @property
    def explained(self) -> float:
        """R squared, as a mean over the label's columns."""
        return 1 - np.sum(self.left**2) / max(np.sum(self.labels**2), 1e-9)

    def worst_rows(self, count: int) -> np.ndarray:
        return np.argsort(-np.sum(self.left**2, axis=1).round(9), kind="stable")[:count]

    def z_scores(self, columns: Any) -> np.ndarray:
        """Signed, of each column (dense or sparse, from 0 to 1) with each of the label's."""
        shared, own = self._sums(columns)
        scores, rows = shared / self._spread / np.sqrt(own), self._outcomes
        if rows.fellows:  # Moulton's factor: a word of one group has the evidence of one row
            alike = np.outer(rows.clustering(rows.weighed(columns)), rows.clustering(self.left))
            scores /= np.sqrt(1 + rows.fellows * alike)
        return scores.clip(0) if rows.is_one_sided else scores

    def slopes(self, columns: np.ndarray) -> np.ndarray:
        shared, own = self._sums(columns)
        return shared / own

    def strengths(self, blocks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Of each scaled block: its gain over all the label's columns, and its evidence. That is
        its highest z-score, less what luck gives to the best of several."""
        scores = self.z_scores(columns := np.hstack(blocks))
        widths = np.array([block.shape[1] for block in blocks])
        starts = np.cumsum(widths) - widths
        evidence = np.maximum.reduceat(
            self._evidence(scores, columns, widths.repeat(widths)), starts
        )
        return np.maximum.reduceat(np.sum(scores**2, axis=1), starts), evidence

    def evidence_of_each(self, columns: Any) -> np.ndarray:
        return self._evidence(self.z_scores(columns), columns, 1)

    def evidence(self, block: np.ndarray) -> float:
        return float(self.strengths([scaled(block)])[1][0])

    def _evidence(self, scores: np.ndarray, columns: Any, widths: np.ndarray | int) -> np.ndarray:
        """A few rows of a rare class have a high z-score by luck. So it is put on the normal
        scale, as the root of the deviance of a Poisson count with the same skew."""
        columns, count = self._outcomes.weighed(columns), len(self.left)
        sums, squares, cubes = ((columns**power).sum(axis=0) for power in (1, 2, 3))
        third = cubes - 3 * sums * squares / count + 2 * sums**3 / count**2
        own = third / (squares - sums**2 / count + _PRIOR_ROWS) ** 1.5
        labels = np.mean((self.left / self.left.std(axis=0).clip(_NOTHING)) ** 3, axis=0)
        excess = (np.outer(own, labels) * scores).clip(1e-4)
        shrunk = scores**2 * 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2
        return np.sqrt((shrunk.max(axis=1) - 2 * np.log(widths * scores.shape[1])).clip(0))

    def _sums(self, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        """Of products with the labels, and of squares, in the part of each column that is new."""
        columns = self._outcomes.weighed(columns)
        own = (columns * columns).sum(axis=0) - np.sum((columns.T @ self._basis) ** 2, axis=1)
        return columns.T @ self.left, (own.clip(0) + _PRIOR_ROWS)[:, None]


def signs_of(z_scores: np.ndarray) -> np.ndarray:
    """Among several classes, a sign of one is plainer than a sign against one."""
    return z_scores if z_scores.shape[1] == 1 else z_scores.clip(0)


def scaled(block: np.ndarray) -> np.ndarray:
    """Centred, with a missing value at the mean, and with a range of 1 as a yes or no has."""
    centred = unit_columns(block)
    return centred / np.maximum(np.ptp(centred, axis=0), 1e-12)


def _basis_of(columns: np.ndarray) -> np.ndarray:
    """As SciPy's `orth`, whose threads would contend with NumPy's and take six times as long."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > _NOTHING]
