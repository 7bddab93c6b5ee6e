"""The example sets that a round of the search chooses among."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from featopt.data.dataset import Dataset
from featopt.engines.helper_models import Embedder
from featopt.search.interleave import interleave
from featopt.search.pooled.mining import Miner, Pattern


@dataclass(frozen=True)
class ExampleSet:
    """Mined patterns for the model to name, or else rows for it to propose from.

    With neither, the model is asked what it knows.
    """

    rows: list[int]
    patterns: list[Pattern]
    persona: str = ""  # whose view the model takes


class ExampleSets:
    """Draws from the propose rows only, and never offers a pattern twice."""

    def __init__(self, propose: Dataset, embed: Embedder | None, seed: int) -> None:
        self._propose, self._random = propose, np.random.default_rng(seed)
        self._miner = Miner(propose, embed)
        self._offered: list[set[int]] = []
        self._seen_before: list[set[int]] = []

    def skip(self, earlier_sets: list[list[int]]) -> None:
        """Leave out what a finished search was shown."""
        self._seen_before = list(map(set, earlier_sets))
        self._random = self._random.spawn(len(earlier_sets) + 1)[-1]

    def uniform(self, count: int, size: int) -> list[ExampleSet]:
        draws = (self._random.permutation(len(self._propose))[:size] for _ in range(count))
        return [ExampleSet(rows.tolist(), []) for rows in draws]

    def mined(self, count: int, size: int, errors: np.ndarray | None) -> list[ExampleSet]:
        """Given `errors`, a mask of rows, every other pattern holds some of those."""
        sources = [self._general()]
        if errors is not None:
            sources.insert(0, self._miner.patterns(errors))
        fresh = filter(self._is_new, interleave(*sources))
        groups = (list(islice(fresh, size)) for _ in range(count))
        return [
            ExampleSet([row for pattern in group for row in pattern.rows], group)
            for group in groups
            if group
        ]

    def _general(self) -> Iterator[Pattern]:
        yield from self._miner.patterns()
        self._miner.uncover()  # a few patterns can cover all of a small class
        yield from self._miner.patterns()

    def _is_new(self, pattern: Pattern) -> bool:
        rows = set(pattern.rows)
        is_new = rows not in self._offered and not any(map(rows.issubset, self._seen_before))
        self._offered.append(rows)
        return is_new
