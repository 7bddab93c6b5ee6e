"""The settings of AutoQual."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import pydantic

from featopt.data.holdout import HOLDOUT_ROWS
from featopt.data.splits import RowPlan, Splits
from featopt.runtime.cost import Workload
from featopt.search.base import RememberingMethod, by_effort, from_effort, share_of_rows

_READ_ROWS = ("select_rows", "fit_rows", "holdout_rows")


class AutoQualParameters(RememberingMethod, frozen=True):
    name: ClassVar[str] = "autoqual"
    needs_chat_reader: ClassVar[bool] = True
    unused: ClassVar[Mapping[str, str]] = {
        "score_weight": "it chooses by mutual information, and rates no interpretability",
        "windows": "they are for an entailment reader, and its reader is a chat model",
        "student": "it writes a tool for each hypothesis, and has no proposer of features",
    }
    efforts: ClassVar[Mapping[str, Mapping[str, Any]]] = by_effort(
        ("quick", "standard", "thorough", "paper"),
        n_features=(5, 10, 10, 10),
        personas=(2, 4, 6, 5),
        ideas_per_prompt=(3, 5, 6, 5),
        examples_per_side=(4, 10, 20, 20),
        example_chars=(300, 2000, 2000, 2000),
        contrasted_classes=(3, 12, 100, 100),
        hypotheses=(8, 24, 48, 40),
        validation_texts=(4, 8, 12, 8),
        refinements=(1, 2, 3, 3),
        reflections=(1, 2, 4, 3),
        recalled_tasks=(1, 3, 4, 4),
        propose_rows=(96, 500, 1000, 500),
        select_rows=(96, 512, 1500, 1500),
        fit_rows=(96, 1000, 4000, 2000),
        holdout_rows=(*HOLDOUT_ROWS, HOLDOUT_ROWS[1]),
        reasoning_chars=(600, 3000, 3000, 3000),
        windows=(1, 1, 1, 1),
    )

    reading: Literal["ratings", "separate_json"] = "ratings"
    personas: int = from_effort(ge=0)
    contrasts: bool = True
    merge: bool = True
    tools: tuple[Literal["code", "prompt"], ...] = pydantic.Field(("code", "prompt"), min_length=1)
    beam_width: int = pydantic.Field(5, ge=1)
    ideas_per_prompt: int = from_effort(ge=1)
    examples_per_side: int = from_effort(ge=1)
    example_chars: int = from_effort(ge=80)
    contrasted_classes: int = from_effort(ge=1)
    hypotheses: int = from_effort(ge=1)
    validation_texts: int = from_effort(ge=2)
    refinements: int = from_effort(ge=0)
    reflections: int = from_effort(ge=0)
    propose_rows: int = from_effort(ge=10)

    @pydantic.model_validator(mode="after")
    def _check_sources(self) -> Self:
        if self.personas == 0 and not self.contrasts and self.memory is None:
            raise ValueError("with no personas, contrasts or memory, nothing would be proposed")
        return self

    def defaults(self, effort: str, texts: Sequence[str]) -> Mapping[str, Any]:
        usual, share = self.efforts[effort], share_of_rows(effort, texts)
        return {**usual, **{name: round(usual[name] * share) for name in _READ_ROWS}}

    def row_plan(self, n_strata: int) -> RowPlan:
        return RowPlan(self.propose_rows, self.select_rows, self.fit_rows, self.holdout_rows)

    def workload(self, splits: Splits, n_labels: int) -> Workload:
        tools = self.hypotheses + self.reflections * self.ideas_per_prompt / 2
        rubrics = 0 if "prompt" not in self.tools else 0.7 if "code" in self.tools else 1
        kept = rubrics * self.n_features
        reads = rubrics * tools * (len(splits.select) + self.validation_texts * self.refinements)
        reads += kept * (len(splits.fit) - len(splits.select))
        contrasts = 3 * self.contrasts * min(n_labels - 1, self.contrasted_classes)
        requests = self.personas + contrasts + self.reflections + 2 + tools * (3 + self.refinements)
        return Workload(reads, kept, requests, 500, 70, shared_tokens=250)

    def for_more_rounds(self, rounds: int) -> Self:
        return self.model_copy(update={"reflections": rounds})
