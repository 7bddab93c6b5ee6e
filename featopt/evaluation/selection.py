"""Choosing a few blocks of columns from many. A block holds one feature's columns."""

from collections.abc import Callable, Sequence

import numpy as np

from featopt.data.dataset import Dataset
from featopt.evaluation.association import label_columns, unit_columns
from featopt.evaluation.linear import out_of_fold

_RIDGE = 0.1
_MIN_GAIN = 0.003  # of the likelihood score below
_TIE = 1e-6  # the earlier block wins one, where rounding would differ from CPU to CPU


def most_promising(
    blocks: Sequence[np.ndarray], kept: np.ndarray, data: Dataset, count: int
) -> list[int]:
    """A shortlist, by what each block adds to a least-squares fit on `kept` and those before it.

    The penalty lets a second measure of a strong cause outrank noise.
    """
    labels, units = unit_columns(label_columns(data)), list(map(unit_columns, blocks))

    def explained(chosen: list[int]) -> float:
        inputs = np.hstack([unit_columns(kept), *(units[at] for at in chosen)])
        overlap = inputs.T @ labels
        gram = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
        return float(np.sum(overlap * np.linalg.solve(gram, overlap)))

    return _greedy(explained, len(blocks), count, least_gain=-np.inf)


def forward_selection(
    blocks: Sequence[np.ndarray],
    kept: np.ndarray,
    data: Dataset,
    folds: Sequence[np.ndarray],
    count: int,
    null_gain: float = 0,
    may_be_empty: bool = False,
) -> list[int]:
    """Up to `count` blocks, each adding the most in cross-validation; fewer once none adds.

    The measure is likelihood: on a few hundred rows F1 moves in steps, and rewards luck.
    A gain, summed over the rows, must also exceed the `null_gain` that noise tends to give.
    """

    def validated(chosen: list[int]) -> float:
        inputs = np.hstack([kept, *(blocks[at] for at in chosen)])
        if not inputs.shape[1]:
            if not may_be_empty:
                return -np.inf
            inputs = np.zeros((len(data), 1))
        return data.target.likelihood(data.targets, out_of_fold(inputs, data, folds))

    return _greedy(validated, len(blocks), count, max(_MIN_GAIN, null_gain / len(data)))


def _greedy(
    merit: Callable[[list[int]], float], size: int, count: int, least_gain: float
) -> list[int]:
    chosen: list[int] = []
    reached = merit(chosen)
    while len(chosen) < min(count, size):
        merits = {at: merit([*chosen, at]) for at in range(size) if at not in chosen}
        most = max(merits.values())
        best = next(at for at, found in merits.items() if not found < most - _TIE)
        if merits[best] - reached < least_gain:
            break
        chosen.append(best)
        reached = merits[best]
    return chosen
