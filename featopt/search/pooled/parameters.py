"""The settings of the pooled method."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from featopt.data.holdout import HOLDOUT_ROWS
from featopt.data.splits import RowPlan, Splits
from featopt.data.task import FEW_LABELS
from featopt.readers.shortlist import NEAREST
from featopt.runtime.cost import Workload
from featopt.search.base import RememberingMethod, by_effort, from_effort, share_of_rows

_READ_ROWS = ("select_rows", "error_rows", "fit_rows", "holdout_rows")
_MOST_CLASSES = _MOST_FEATURES = 100
_FEATURES_PER_CLASS, _FEATURES_PER_PATTERN = 1.5, 8
_SHORT_LIST = 30  # key words get only the places that statements leave in one
_FIT_ROWS_PER_CLASS = 12
_READS_TO_NAME = 60  # a pattern


class PooledParameters(RememberingMethod, frozen=True):
    name: ClassVar[str] = "pooled"
    serves_any_rows: ClassVar[bool] = True
    has_surrogates: ClassVar[bool] = True
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough"),
        n_features=(10, 10, 10),
        rounds=(3, 3, 4),
        reflect=(False, True, True),
        mined_sets=(3, 4, 6),
        patterns_per_set=(4, 8, 8),
        uniform_sets=(0, 2, 6),
        signs_per_label=(0, 8, 10),
        opposites=(5, 8, 10),
        key_words=(False, False, False),
        personas=(0, 2, 4),
        code_tools=(0, 0, 8),
        recalled_tasks=(2, 3, 4),
        trials=(4, 10, 24),
        propose_rows=(1000, 3000, 5000),
        screen_rows=(48, 96, 192),
        select_rows=(192, 512, 1024),
        error_rows=(60, 256, 512),
        fit_rows=(512, 2000, 4000),
        holdout_rows=HOLDOUT_ROWS,
        rate_features=(False, True, True),
        reasoning_chars=(160, 2000, 2000),
        windows=(1, 8, 16),
    )

    reading: Literal["probabilities"] = "probabilities"
    rounds: int = from_effort(ge=1)
    reflect: bool = from_effort()
    mined_sets: int = from_effort(ge=0)
    patterns_per_set: int = from_effort(ge=1)
    uniform_sets: int = from_effort(ge=0)
    signs_per_label: int = from_effort(ge=0)
    text_statistics: int = Field(8, ge=0)
    key_words: bool = from_effort()
    opposites: int = from_effort(ge=0)
    personas: int = from_effort(ge=0)
    code_tools: int = from_effort(ge=0)
    trials: int = from_effort(ge=1)
    propose_rows: int = from_effort(ge=10)
    screen_rows: int = from_effort(ge=10)
    error_rows: int = from_effort(ge=0)
    rate_features: bool = from_effort()

    def at_effort(
        self, effort: str, n_features: int | None, texts: Sequence[str], n_classes: int = 0
    ) -> Self:
        """Each of many classes needs features and some rows, and a long list more patterns."""
        usual, has_many = self.efforts[effort], n_classes > FEW_LABELS
        for_classes = min(round(_FEATURES_PER_CLASS * n_classes), _MOST_FEATURES) * has_many
        most = n_features or self.n_features or max(for_classes, usual["n_features"])
        patterns = self.patterns_per_set or max(
            most // _FEATURES_PER_PATTERN, usual["patterns_per_set"]
        )
        filled: dict[str, Any] = {"patterns_per_set": patterns}
        if self.student and self.reflect is None:  # nothing else revises its instruction
            filled["reflect"] = True
        settings = super().at_effort(effort, most, texts)
        if has_many:
            rows = _FIT_ROWS_PER_CLASS * min(n_classes, _MOST_CLASSES)
            for_many = {
                "fit_rows": max(settings.fit_rows, rows),
                "opposites": 0,  # their features are topics, which have none
                "key_words": True,
                "rounds": 1 if effort == "quick" else settings.rounds,  # later themes are vague
            }
            filled |= {x: value for x, value in for_many.items() if getattr(self, x) is None}
        return settings.model_copy(update=filled)

    def places_for_statements(self, n_required: int = 0) -> int:
        """With the user's own. Half of a long list is kept for key words."""
        free = self.n_features - n_required
        return n_required + (max(free // 2, min(free, _SHORT_LIST)) if self.key_words else free)

    def defaults(self, effort: str, texts: Sequence[str]) -> Mapping[str, Any]:
        usual, share = self.efforts[effort], share_of_rows(effort, texts)
        fewer = {name: round(usual[name] * share) for name in _READ_ROWS}
        return {**usual, **fewer, "screen_rows": round(usual["screen_rows"] * max(share, 1 / 2))}

    def row_plan(self, n_strata: int) -> RowPlan:
        # Mining costs no reads, and finds more in more rows.
        return RowPlan(
            self.propose_rows, self.select_rows, self.fit_rows, self.holdout_rows, select_first=True
        )

    def workload(self, splits: Splits, n_labels: int) -> Workload:
        """The shares are typical of quick runs on the data of benchmarks/grids/truth.toml."""
        kept = 0.6 * self.places_for_statements()
        lists = n_labels * (1 + self.personas) * (self.signs_per_label and n_labels <= FEW_LABELS)
        # Sources run dry, and those that revise need a list first.
        trials = 0.6 * self.rounds * min(self.trials, self.mined_sets + self.uniform_sets + 2)
        named = trials * self.patterns_per_set
        admitted = 1.5 * named + 0.65 * lists * self.signs_per_label
        reads = named * _READS_TO_NAME + admitted * (
            0.2 * self.screen_rows + 0.4 * self.select_rows
        )
        reads += kept * len(splits.fit)
        requests = (
            named + lists + self.reflect * 2 * (self.rounds - 1) + self.rate_features * trials
        )
        if n_labels > FEW_LABELS:  # each trial finds as much as the one before
            return Workload(reads, kept, requests, 1150, 45, shared_tokens=950, shortlist=NEAREST)
        # The first trials load the models and bring the most candidates.
        return Workload(reads, kept, requests, 1150, 45, shared_tokens=950, easing=0.6)

    def for_more_rounds(self, rounds: int) -> Self:
        return self.model_copy(update={"rounds": rounds})
