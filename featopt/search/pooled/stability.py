"""How often a feature would be chosen if the rows had been others."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from featopt.data.dataset import rows_by_group
from featopt.features.feature import Feature
from featopt.search.base import Stability
from featopt.search.pooled.selection import Selector

_RESAMPLES = 25


def resamples(group_ids: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    groups, random = rows_by_group(group_ids), np.random.default_rng(seed)
    for _ in range(_RESAMPLES):
        yield np.concatenate([groups[at] for at in random.integers(len(groups), size=len(groups))])


def stability_of(
    chosen: list[Feature],
    required: list[Feature],
    offered: list[Feature],
    selector: Selector,
    most: int,
    group_ids: np.ndarray,
    seed: int,
) -> dict[str, Stability]:
    """Chooses again from the same candidates, on bootstrap resamples of the rows."""
    resampled = (selector.on_rows(rows, selector.blocks) for rows in resamples(group_ids, seed))
    lists = [set(each.choose(required, offered, most)) for each in resampled]
    found = {}
    for feature in (each for each in chosen if each not in required):
        twins = [x for x in selector.twins(feature, offered) if x not in chosen]
        found[feature.name] = Stability(
            frequency=fmean(not each.isdisjoint([feature, *twins]) for each in lists),
            equivalents=[each.description for each in twins],
        )
    return found
