"""Extractor: from one text to the values of a set of features."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import dspy
import pydantic

from featopt.features.feature import Feature
from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, describe_type, instruction, keyed_by_feature

# Bounded, so that a model that repeats a digit has to stop.
_Whole = Annotated[int, pydantic.Field(ge=-(10**15), le=10**15)]
_Number = Annotated[float, pydantic.Field(allow_inf_nan=False)]
_TOKENS_PER_VALUE = 24


class ExtractValues(dspy.Signature):
    text: str = dspy.InputField()
    answers: dict[str, Any] = dspy.OutputField(desc="each feature's name and its value")


class Extractor(dspy.Module):
    """Reads all the features from a text in one greedy reply.

    `extractor(text=...)` returns `answers`, a dict from each feature's name to its typed value.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        self.features = list(features)
        # The definitions precede the text, so that all requests share them as a prefix.
        definitions = "\n".join(_definition(feature) for feature in features)
        types = {feature.name: _value_type(feature) for feature in features}
        signature = ExtractValues.with_updated_fields(
            "answers", type_=keyed_by_feature("Answers", types)
        ).with_instructions(f"{instruction('extract_values')}\n{definitions}")
        room = _TOKENS_PER_VALUE + sum(
            _TOKENS_PER_VALUE + len(feature.name) + max(map(_bytes, feature.values), default=0)
            for feature in features
        )
        self.extract = dspy.Predict(signature, max_tokens=room, **GREEDY)

    def forward(self, text: str) -> dspy.Prediction:
        with structured_replies():
            reply = self.extract(text=text)
        return dspy.Prediction(answers=reply.answers.model_dump(by_alias=True))


def _definition(feature: Feature) -> str:
    wording = " ".join(dict.fromkeys([feature.description, feature.question, *feature.boundaries]))
    return f"- {feature.name} ({describe_type(feature)}): {wording}"


def _value_type(feature: Feature) -> Any:
    if feature.type == "literal":
        return Literal[feature.values]
    if feature.values:
        return Literal[tuple(range(1, len(feature.values) + 1))]
    return {"bool": bool, "int": _Whole, "float": _Number}[feature.type]


def _bytes(text: str) -> int:
    return len(text.encode())
