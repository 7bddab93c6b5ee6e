"""Choosing a few blocks of columns from many. A block holds one feature's columns."""

from collections.abc import Callable, Sequence

import numpy as np

from featopt.evaluation.association import label_columns, unit_columns
from featopt.evaluation.linear import out_of_fold

_RIDGE = 0.1
_LEAST_GAIN = 0.003  # of the likelihood score below
_TIE = 1e-6  # the earlier block wins one, where rounding would differ from CPU to CPU


def most_promising(
    blocks: Sequence[np.ndarray], kept: np.ndarray, targets: np.ndarray, n_classes: int, count: int
) -> list[int]:
    """A shortlist, by what each block adds to a least-squares fit on `kept` and those before it.

    The penalty lets a second measure of a strong cause outrank noise.
    """
    labels, units = unit_columns(label_columns(targets, n_classes)), list(map(unit_columns, blocks))

    def explained(chosen: list[int]) -> float:
        inputs = np.hstack([unit_columns(kept), *(units[at] for at in chosen)])
        overlap = inputs.T @ labels
        gram = inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1])
        return float(np.sum(overlap * np.linalg.solve(gram, overlap)))

    return _greedy(explained, len(blocks), count, least_gain=-np.inf)


def forward_selection(
    blocks: Sequence[np.ndarray],
    kept: np.ndarray,
    targets: np.ndarray,
    n_classes: int,
    folds: Sequence[np.ndarray],
    count: int,
    lucky_gain: float = 0,
    may_be_empty: bool = False,
) -> list[int]:
    """Up to `count` blocks, each adding the most in cross-validation; fewer once none adds.

    The measure is likelihood: on a few hundred rows F1 moves in steps, and rewards luck.
    A gain, summed over the rows, must also exceed the `lucky_gain` that noise tends to give.
    """

    def validated(chosen: list[int]) -> float:
        inputs = np.hstack([kept, *(blocks[at] for at in chosen)])
        if not inputs.shape[1]:
            if not may_be_empty:
                return -np.inf
            inputs = np.zeros((len(targets), 1))
        outputs = out_of_fold(inputs, targets, n_classes, folds)
        if not n_classes:
            return -float(np.mean((outputs - targets) ** 2) / max(np.var(targets), 1e-12))
        losses = np.log(np.maximum(outputs[np.arange(len(targets)), targets], 1e-6))
        return float(np.average(losses, weights=1 / np.bincount(targets)[targets]))

    return _greedy(validated, len(blocks), count, max(_LEAST_GAIN, lucky_gain / len(targets)))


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
