"""The settings of the pooled method."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from featopt.data.splits import RowPlan
from featopt.search.base import (
    Discovery,
    Problem,
    RememberingMethod,
    by_effort,
    from_effort,
    share_of_rows,
)

_READ_ROWS = ("select_rows", "error_rows", "fit_rows", "holdout_rows")


class Pooled(RememberingMethod, frozen=True):
    """Settings of `method="pooled"`; docs/pooled.md explains each."""

    name: ClassVar[str] = "pooled"
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough"),
        n_features=(10, 10, 10),
        rounds=(2, 3, 4),
        mined_sets=(3, 4, 6),
        patterns_per_set=(6, 8, 8),
        uniform_sets=(0, 2, 6),
        signs_per_label=(6, 8, 10),
        personas=(0, 2, 4),
        code_tools=(0, 0, 8),
        recalled_tasks=(2, 3, 4),
        trials=(4, 10, 24),
        propose_rows=(1000, 3000, 5000),
        screen_rows=(48, 96, 192),
        select_rows=(192, 512, 1024),
        error_rows=(60, 256, 512),
        fit_rows=(512, 2000, 4000),
        holdout_rows=(150, 1000, 4000),
        rate_features=(False, True, True),
        reasoning_chars=(160, 2000, 2000),
        windows=(1, 8, 16),
    )

    reading: Literal["probabilities"] = "probabilities"
    rounds: int = from_effort(ge=1)
    mined_sets: int = from_effort(ge=0)
    patterns_per_set: int = from_effort(ge=1)
    uniform_sets: int = from_effort(ge=0)
    signs_per_label: int = from_effort(ge=0)
    text_statistics: int = Field(8, ge=0)
    personas: int = from_effort(ge=0)
    code_tools: int = from_effort(ge=0)
    trials: int = from_effort(ge=1)
    propose_rows: int = from_effort(ge=10)
    screen_rows: int = from_effort(ge=10)
    error_rows: int = from_effort(ge=0)
    rate_features: bool = from_effort()

    def defaults(self, effort: str, texts: Sequence[str]) -> Mapping[str, Any]:
        usual, share = self.efforts[effort], share_of_rows(effort, texts)
        fewer = {name: round(usual[name] * share) for name in _READ_ROWS}
        return {**usual, **fewer, "screen_rows": round(usual["screen_rows"] * max(share, 1 / 2))}

    def row_plan(self, n_strata: int) -> RowPlan:
        # Mining costs no reads, and finds more in more rows.
        return RowPlan(
            self.propose_rows, self.select_rows, self.fit_rows, self.holdout_rows, select_first=True
        )

    def search(self, problem: Problem) -> Discovery:
        from featopt.search.pooled.rounds import PooledSearch  # it imports these settings

        return PooledSearch(self, problem).run()
