"""The modules that think of what to measure. All but PersonaLister return `properties`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import dspy
import pydantic

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    GREEDY,
    LabelledText,
    bounded_text,
    instruction,
    token_cap,
    with_fitted_examples,
    worked_examples,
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


class ProposeAsPersona(dspy.Signature):
    task: str = dspy.InputField()
    expert: str = dspy.InputField()
    properties: list[str] = dspy.OutputField()


class ContrastTexts(dspy.Signature):
    task: str = dspy.InputField()
    examples: str = dspy.InputField()
    request: str = dspy.InputField()
    properties: list[str] = dspy.OutputField()


class ProposeCountable(dspy.Signature):
    task: str = dspy.InputField()
    properties: list[str] = dspy.OutputField()


class AdaptMemory(dspy.Signature):
    earlier_tasks: str = dspy.InputField()
    new_task: str = dspy.InputField()
    properties: list[str] = dspy.OutputField()


class MergeHypotheses(dspy.Signature):
    draft_list: str = dspy.InputField()
    properties: list[str] = dspy.OutputField()


class ReflectOnSearch(dspy.Signature):
    task: str = dspy.InputField()
    working_memory: str = dspy.InputField()
    insight: _Insight = dspy.OutputField(desc="one or two sentences")
    properties: list[str] = dspy.OutputField()


class PersonaLister(dspy.Module):
    """`lister(task=...)` returns `personas`."""

    def __init__(self, count: int) -> None:
        super().__init__()
        limits = pydantic.Field(min_length=count, max_length=count)
        signature = ListPersonas.with_updated_fields(
            "personas", type_=Annotated[list[Persona], limits]
        ).with_instructions(instruction("list_personas"))
        room = token_cap(count * (_LONGEST_PERSONA + 80))
        self.recall = dspy.Predict(signature, max_tokens=room, **GREEDY)
        self.recall.demos = worked_examples("list_personas")

    def forward(self, task: str) -> dspy.Prediction:
        with structured_replies():
            return self.recall(task=task)


class _Hypothesiser(dspy.Module):
    asks: ClassVar[type[dspy.Signature]]
    prompt: ClassVar[str]

    def __init__(self, most: int, fewest: int | None = None) -> None:
        super().__init__()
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
        ).with_instructions(instruction(self.prompt))
        room = token_cap((most + 2) * _LONGEST)
        self.propose = dspy.Predict(signature, max_tokens=room, **GREEDY)
        self.propose.demos = worked_examples(self.prompt)

    def forward(self, **inputs: Any) -> dspy.Prediction:
        with structured_replies():
            return self.propose(**inputs)


class PersonaProposer(_Hypothesiser):
    """Takes `task` and `expert`."""

    asks, prompt = ProposeAsPersona, "propose_as_persona"


class ContrastAnalyst(_Hypothesiser):
    """Takes `task`, `examples` as (text, label) pairs, and a `request` for what to look for."""

    asks, prompt = ContrastTexts, "contrast_texts"

    def forward(self, **inputs: Any) -> dspy.Prediction:
        examples: Sequence[LabelledText] = inputs.pop("examples")
        ask = super().forward
        return with_fitted_examples(examples, lambda shown: ask(examples=shown, **inputs))


class CountableProposer(_Hypothesiser):
    """Takes `task`."""

    asks, prompt = ProposeCountable, "propose_countable"


class MemoryAdapter(_Hypothesiser):
    """Takes `earlier_tasks` and `new_task`."""

    asks, prompt = AdaptMemory, "adapt_memory"


class HypothesisMerger(_Hypothesiser):
    """Takes `draft_list`, a line each."""

    asks, prompt = MergeHypotheses, "merge_hypotheses"


class SearchReflector(_Hypothesiser):
    """Takes `task` and `working_memory`, and also returns an `insight`."""

    asks, prompt = ReflectOnSearch, "reflect_on_search"
