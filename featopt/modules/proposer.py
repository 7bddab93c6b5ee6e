"""FeatureProposer: from an instruction and example texts to feature definitions."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import dspy
import pydantic

from featopt.errors import first_problem
from featopt.features.feature import Feature, Rejection
from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    DEFAULT_REASONING_CHARS,
    LabelledText,
    chain_of_thought,
    instruction,
    token_cap,
    with_fitted_examples,
)

SAMPLING = {"temperature": 0.75, "top_p": 0.95}

_TYPICAL_FEATURE_CHARS = 400
_FIELDS = (
    "Each has a name in snake_case, a description in one short sentence, an extraction_prompt "
    "(the question to ask of a text), and the type of its answer: bool for yes or no, int for a "
    "count, float for an amount, or literal for a choice among listed values."
)
_STATEMENT_FIELDS = (
    "Each has a name in snake_case and a description: one short statement that is true of some "
    'texts and false of others, beginning "The text" or "The writer".'
)

_Name = Annotated[str, pydantic.Field(pattern=r"^[a-z][a-z0-9_]{1,47}$")]
_Sentence = Annotated[str, pydantic.Field(min_length=10, max_length=300)]
_Question = Annotated[
    str, pydantic.Field(pattern=r'^(Is|Are|Does|Do|How|What|Which) [^"\\\n?]{5,300}\?$')
]
_Statement = Annotated[str, pydantic.Field(pattern=r'^The (text|writer) [^"\\\n]{6,200}\.$')]
_Category = Annotated[str, pydantic.Field(min_length=1, max_length=40)]


# The type comes last, so that the model chooses one that fits the question it has written.
class PlainDraft(pydantic.BaseModel, extra="forbid"):
    name: _Name
    description: _Sentence
    extraction_prompt: _Question
    type: Literal["bool", "int", "float"]


class LiteralDraft(pydantic.BaseModel, extra="forbid"):
    name: _Name
    description: _Sentence
    extraction_prompt: _Question
    type: Literal["literal"]
    values: list[_Category] = pydantic.Field(min_length=2, max_length=8)


class StatementDraft(pydantic.BaseModel, extra="forbid"):
    name: _Name
    description: _Statement


class ProposeFeatures(dspy.Signature):
    task: str = dspy.InputField()
    examples: str = dspy.InputField()
    features: list[PlainDraft | LiteralDraft] = dspy.OutputField()


class FeatureProposer(dspy.Module):
    """Proposes features for a task. Its instruction is the one that the search optimises.

    `proposer(task=..., examples=[(text, label), ...])` returns `features`, the malformed or
    repeated ones as `rejected`, and `reasoning`. With `statements_only` it proposes what an
    entailment model can read: bools, each described by a statement.
    """

    def __init__(
        self,
        min_features: int = 5,
        max_features: int = 10,
        reasoning_chars: int = DEFAULT_REASONING_CHARS,
        statements_only: bool = False,
    ) -> None:
        super().__init__()
        drafts: Any = list[StatementDraft] if statements_only else list[PlainDraft | LiteralDraft]
        fields = _STATEMENT_FIELDS if statements_only else _FIELDS
        limits = pydantic.Field(min_length=min_features, max_length=max_features)
        signature = ProposeFeatures.with_updated_fields(
            "features",
            type_=Annotated[drafts, limits],
            desc=f"{min_features} to {max_features} different features. {fields}",
        ).with_instructions(instruction("propose_features"))
        room = token_cap(reasoning_chars + max_features * _TYPICAL_FEATURE_CHARS)
        self.propose = chain_of_thought(signature, reasoning_chars, max_tokens=room, **SAMPLING)

    @property
    def instruction(self) -> str:
        return self.propose.predict.signature.instructions

    def with_instruction(self, text: str) -> "FeatureProposer":
        copy = self.deepcopy()
        copy.propose.predict.signature = copy.propose.predict.signature.with_instructions(text)
        return copy

    def forward(
        self, task: str, examples: Sequence[LabelledText], seed: int | None = None
    ) -> dspy.Prediction:
        with structured_replies():
            reply = with_fitted_examples(
                examples,
                lambda shown: self.propose(task=task, examples=shown, config={"seed": seed}),
            )
        features, rejected = _admit([draft.model_dump() for draft in reply.features])
        return dspy.Prediction(features=features, rejected=rejected, reasoning=reply.reasoning)


def _admit(drafts: list[dict[str, Any]]) -> tuple[list[Feature], list[Rejection]]:
    features: dict[str, Feature] = {}
    rejected = []
    for draft in drafts:
        name = draft["name"]
        categories = {value.strip().casefold(): value for value in draft.get("values", ())}
        try:
            feature = Feature.model_validate({**draft, "values": tuple(categories.values())})
        except pydantic.ValidationError as error:
            rejected.append(Rejection(name=name, reason=first_problem(error)))
            continue
        if features.setdefault(name, feature) is not feature:
            rejected.append(Rejection(name=name, reason="an earlier feature has this name"))
    return list(features.values()), rejected
