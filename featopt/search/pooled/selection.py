"""Forward selection of features, on whichever rows a step of the search can afford."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.splits import folds
from featopt.evaluation.association import ranks
from featopt.evaluation.selection import forward_selection
from featopt.features.encoding import column_places
from featopt.features.feature import Feature
from featopt.features.statistics import TEXT_STATISTICS
from featopt.search.base import Problem
from featopt.search.evaluator import Evaluator

NULL_GAIN = 1.5
_PLACES_FOR_BROAD = 0.2  # of the list, so that weak narrow features cannot fill it
_NULL_GAIN_AMONG_STATISTICS = 3.0  # the luckiest of twenty: about the logarithm of their number


def predictive_statistics(problem: Problem, most: int) -> list[Feature]:
    """They cost no read, so they are judged on the propose rows, which are many."""
    if not most:
        return []
    taken = {feature.name for feature in problem.required}
    offered = [each for each in TEXT_STATISTICS if each.name not in taken]
    selector = Selector(problem.evaluator, problem.propose, _NULL_GAIN_AMONG_STATISTICS)
    return selector.add_by_gain(offered, [], most, may_be_empty=True)


@dataclass(frozen=True)
class Selector:
    evaluator: Evaluator
    rows: Dataset
    null_gain: float = 0
    values: Mapping[Feature, np.ndarray] = field(default_factory=dict)  # in place of the reader's

    def narrow_first(
        self,
        required: list[Feature],
        finalists: list[Feature],
        broad: list[Feature],
        n_features: int,
    ) -> list[Feature]:
        """The user's features, and the finalists that hold up on these rows.

        The `broad` ones join last, since one of them would crowd out the narrower causes within it.
        Text statistics wait with them, since one that goes first could take a true cause's place.
        """
        chosen = list(required)
        room = n_features - len(chosen)
        narrow = [x for x in finalists if x not in broad and not (broad and x in TEXT_STATISTICS)]
        steps = [(narrow, room - min(len(broad), math.ceil(_PLACES_FOR_BROAD * room)))]
        for offered, most in steps + [(finalists, room)] * bool(broad):
            count = most - (len(chosen) - len(required))
            others = [each for each in offered if each not in chosen]
            may_be_empty = bool(broad) and offered is narrow
            chosen += self.add_by_gain(others, chosen, count, may_be_empty)
        return chosen

    def add_by_gain(
        self, features: list[Feature], given: list[Feature], count: int, may_be_empty: bool = False
    ) -> list[Feature]:
        (blocks, kept), rows = self.blocks_of(features, given), self.rows
        # Where only the order is scored, a few extreme scores must not decide.
        if rows.target.is_ordered and self.evaluator.metric.score == rows.target.score:
            rows = replace(rows, targets=ranks(rows.targets))
        places = forward_selection(
            blocks, kept, rows, folds(rows), count, self.null_gain, may_be_empty
        )
        return [features[at] for at in places]

    def blocks_of(
        self, features: list[Feature], given: list[Feature]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each feature's columns, and those of the `given` ones together."""
        read = self.evaluator.inputs(every := given + features, self.rows.texts)
        blocks = [
            self.values.get(x, read[:, at])
            for x, at in zip(every, column_places(every), strict=True)
        ]
        return blocks[len(given) :], np.hstack([read[:, :0], *blocks[: len(given)]])
