"""What the pooled search asks of a source of candidates."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from featopt.evaluation.residual import Residual
from featopt.features.feature import Feature
from featopt.features.naming import name_for
from featopt.search.pooled.admission import Candidate


@dataclass(frozen=True)
class Brief:
    """Where the search stands."""

    guidance: str  # the trial's instruction
    chosen: list[Feature]
    residual: Residual
    passages: dict[Feature, np.ndarray]  # a mask of those that have each chosen feature
    near_misses: list[Feature]  # nearly strong enough for the list, perhaps for being too narrow
    seed: int


@dataclass(frozen=True)
class Proposal:
    candidates: list[Candidate]
    rows: list[int] = field(default_factory=list)  # those that the model was shown


class Source(Protocol):
    name: str

    def has_more(self, brief: Brief) -> bool: ...

    def propose(self, brief: Brief) -> Proposal:
        """Raises BadReplyError if the model gave nothing valid."""


def statement_feature(statement: str) -> Feature:
    return Feature(name=name_for(statement), description=statement)
