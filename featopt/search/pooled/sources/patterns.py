"""Statistics find what the label depends on, and the model only has to name it."""

from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from featopt.search.pooled.mining import Miner
from featopt.search.pooled.pattern import FEWEST, pattern_of
from featopt.search.pooled.sources.base import Brief, Proposal
from featopt.search.pooled.sources.naming import Naming

_SAME_PASSAGES = 0.5


@dataclass
class MinedPatterns:
    miner: Miner
    naming: Naming
    size: int
    name: str = "patterns"

    def has_more(self, brief: Brief) -> bool:
        self.miner.skip_like(brief.passages.values())
        return self.miner.has_more(brief.residual, self._explained(brief))

    def propose(self, brief: Brief) -> Proposal:
        mined = self.miner.patterns(brief.residual, self._explained(brief))
        return self.naming.propose(list(islice(mined, self.size)), brief.guidance)

    def _explained(self, brief: Brief) -> np.ndarray:
        return np.any([self.naming.named, *brief.passages.values()], axis=0)


@dataclass
class Renamings:
    """A first name comes from a part of a cause, or from a mix. The passages that the reader
    finds with it, where the label leans its way, are a truer sample to name it from."""

    naming: Naming
    size: int
    name: str = "renamings"
    _renamed: list[np.ndarray] = field(default_factory=list)

    def has_more(self, brief: Brief) -> bool:
        return bool(self._next(brief))

    def propose(self, brief: Brief) -> Proposal:
        passages, patterns = self.naming.passages, []
        labels = brief.residual.labels - brief.residual.labels.mean(axis=0)
        for found in self._next(brief):
            self._renamed.append(found)
            leaning = labels @ (labels.T @ passages.by_row(found))
            patterns.append(pattern_of(passages, np.flatnonzero(found), leaning))
        return self.naming.propose(patterns, brief.guidance)

    def _next(self, brief: Brief) -> list[np.ndarray]:
        return [
            found
            for found in brief.passages.values()
            if found.sum() >= FEWEST
            and not any(np.mean(earlier[found]) > _SAME_PASSAGES for earlier in self._renamed)
        ][: self.size]
