"""Samples in which each row's chance of being drawn is known, and the weights that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featopt.data.covariates import DESIGN_WEIGHT, SHARE_WEIGHT, WEIGHT
from featopt.data.dataset import Dataset


@dataclass(frozen=True)
class Side:
    """The rows on one side of the first split."""

    data: Dataset
    chances: np.ndarray  # that each had of being on this side
    on_either: np.ndarray  # and of being on any
    class_shares: list[float]  # of the rows that could have been

    def sample(self, chances: np.ndarray, random: np.random.Generator) -> Dataset:
        """In a random order, with the weights that make it stand for the user's rows."""
        data, step = self.data, 1 + self.data.target.is_paired
        ranks = random.permutation(data.group_ids.max() + 1)[data.group_ids]
        keys = [x[::step] for x in (data.strata, ranks)]
        drawn = random.permutation(np.flatnonzero(systematic(chances[::step], keys, random)))
        rows = (step * drawn[:, None] + np.arange(step)).ravel()
        return data.take(rows).having(
            {
                DESIGN_WEIGHT: 1 / (chances * self.chances)[rows],
                SHARE_WEIGHT: 1 / (chances * self.on_either)[rows],
            }
        )


def systematic(
    chances: np.ndarray, keys: Sequence[np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """A mask that holds each item with its chance, spread evenly over the order of the `keys`."""
    order = np.lexsort([random.random(len(chances)), *reversed(keys)])
    passed = np.floor(np.r_[0, np.cumsum(chances[order])] + random.uniform(1e-6, 1 - 1e-6))
    return (np.diff(passed) > 0)[np.argsort(order)]


def in_proportion(sizes: np.ndarray, total: float) -> np.ndarray:
    """Chances in proportion to the `sizes`, as far as none passes 1, with this sum."""
    falling = np.sort(sizes[sizes > 0])[::-1]
    scales = (total - np.arange(len(falling))) / np.cumsum(falling[::-1])[::-1]
    fitting = scales[scales * falling <= 1]
    return np.minimum(sizes * fitting[0], 1) if len(fitting) else (sizes > 0) / 1


def weighted(data: Dataset, design: str = DESIGN_WEIGHT) -> Dataset:
    """With the design's weights among the user's, so that all fits and figures use them."""
    weights = data.covariates.get(WEIGHT, 1) * data.covariates.get(design, np.ones(len(data)))
    return data.having({WEIGHT: weights})


def in_class_shares(data: Dataset, class_shares: Sequence[float]) -> Dataset:
    """With weights by which the classes have these shares, however they were drawn."""
    if not (class_shares and data.target.is_drawn_evenly):
        return data
    weights = np.ones(len(data)) if data.weights is None else data.weights
    totals = np.bincount(data.targets, weights)
    scales = np.maximum(class_shares, 1e-9)[data.targets] / totals[data.targets]
    return data.having({WEIGHT: weights * scales})
