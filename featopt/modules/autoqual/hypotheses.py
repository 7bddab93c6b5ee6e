"""The modules that think of what to measure. All but PersonaLister return `properties`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import dspy
import pydantic

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import (
    LabelledText,
    bounded_text,
    token_cap,
    with_fitted_examples,
)

_LONGEST = 200
_LONGEST_PERSONA = 160
_Hypothesis: Any = Annotated[
    str,
    pydantic.Field(
        # Left free, a small model describes one example, or gives advice to its writer.
        pattern=rf"""^(How|Whether|The number of|The share of) [^"\\\n.?]{{4,{_LONGEST}}}\.$"""
    ),
]
_Insight: Any = bounded_text(400)


class Persona(pydantic.BaseModel, frozen=True, extra="forbid"):
    job: Annotated[str, pydantic.Field(min_length=3, max_length=40)]
    # Allowed a list, a small model gives every expert the same one.
    looks_at: Annotated[str, pydantic.Field(pattern=rf"""^[^"\\\n.,]{{3,{_LONGEST_PERSONA}}}\.$""")]

    def __str__(self) -> str:
        return f"{self.job}, who looks at: {self.looks_at}"


class ListPersonas(dspy.Signature):
    task: str = dspy.InputField()
    personas: list[Persona] = dspy.OutputField(desc="each with a job, and what it looks_at")


class ReflectOnSearch(dspy.Signature):
    task: str = dspy.InputField()
    working_memory: str = dspy.InputField()
    insight: _Insight = dspy.OutputField(desc="one or two sentences")
    properties: list[str] = dspy.OutputField()


class PersonaLister(FewShot):
    """`lister(task=...)` returns `personas`."""

    def __init__(self, count: int) -> None:
        personas = Annotated[list[Persona], pydantic.Field(min_length=count, max_length=count)]
        signature = ListPersonas.with_updated_fields("personas", type_=personas)
        super().__init__(signature, "list_personas", token_cap(count * (_LONGEST_PERSONA + 80)))


class _Hypothesiser(FewShot):
    asks: ClassVar[type[dspy.Signature]]
    prompt: ClassVar[str]

    def __init__(self, most: int, fewest: int | None = None) -> None:
        # A small model must be held to the count, but a shorter list is no reason to lose it all.
        asked: Any = Annotated[
            list[_Hypothesis], pydantic.Field(min_length=fewest or most, max_length=most)
        ]
        schema = pydantic.WithJsonSchema(pydantic.TypeAdapter(asked).json_schema())
        signature = self.asks.with_updated_fields(
            "properties",
            type_=Annotated[list[_Hypothesis], schema],
            desc=f"up to {most} different ones, each a short sentence that begins "
            '"How", "Whether", "The number of" or "The share of"',
        )
        super().__init__(signature, self.prompt, token_cap((most + 2) * _LONGEST))


class PersonaProposer(_Hypothesiser):
    """Takes `task` and `expert`."""

    asks, prompt = dspy.Signature("task, expert -> properties"), "propose_as_persona"


class ContrastAnalyst(_Hypothesiser):
    """Takes `task`, `examples` as (text, label) pairs, and a `request` for what to look for."""

    asks, prompt = dspy.Signature("task, examples, request -> properties"), "contrast_texts"

    def forward(self, **inputs: Any) -> dspy.Prediction:
        examples: Sequence[LabelledText] = inputs.pop("examples")
        ask = super().forward
        return with_fitted_examples(examples, lambda shown: ask(examples=shown, **inputs))


class CountableProposer(_Hypothesiser):
    """Takes `task`."""

    asks, prompt = dspy.Signature("task -> properties"), "propose_countable"


class MemoryAdapter(_Hypothesiser):
    """Takes `earlier_tasks` and `new_task`."""

    asks, prompt = dspy.Signature("earlier_tasks, new_task -> properties"), "adapt_memory"


class HypothesisMerger(_Hypothesiser):
    """Takes `draft_list`, a line each."""

    asks, prompt = dspy.Signature("draft_list -> properties"), "merge_hypotheses"


class SearchReflector(_Hypothesiser):
    """Takes `task` and `working_memory`, and also returns an `insight`."""

    asks, prompt = ReflectOnSearch, "reflect_on_search"
