"""Pieces of prompts that several modules share."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import dspy
import pydantic

from featopt.data.parts import cut_to, has_parts
from featopt.errors import ContextFullError, PromptTooLongError
from featopt.features.feature import Feature

Reply = TypeVar("Reply")
LabelledText: TypeAlias = tuple[str, Any]

GREEDY = {"temperature": 0.0}
DEFAULT_REASONING_CHARS = 2000

_LONGEST_EXAMPLE = 2000
_SHORTEST_EXAMPLE = 200
_PACKAGE = Path(__file__).parent.parent
# Python started in a clone imports the clone, where the folder lies beside the package.
_SIGNATURES = (_PACKAGE if (_PACKAGE / "signatures").is_dir() else _PACKAGE.parent) / "signatures"


@cache
def instruction(name: str) -> str:
    return (_SIGNATURES / f"{name}.txt").read_text(encoding="utf-8").strip()


def worked_examples(name: str) -> list[dict[str, Any]]:
    """None for a signature that has no file of them."""
    path = _SIGNATURES / f"{name}.json"
    return json.loads(path.read_bytes()) if path.is_file() else []


def bounded_text(longest: int, shortest: int = 1) -> Any:
    """A string type with limits. Unbounded, a small model can ramble until the token cap."""
    return Annotated[str, pydantic.Field(min_length=shortest, max_length=longest)]


def statement(longest: int) -> Any:
    """A string type for one sentence that begins "The text", as an entailment model needs."""
    return Annotated[
        str, pydantic.Field(pattern=rf"""^The text [a-z][^"\\\n.]{{4,{longest}}}\.$""")
    ]


def token_cap(characters: int) -> int:
    """Enough tokens for a reply of this length, JSON punctuation included."""
    return characters // 2 + 64


def chain_of_thought(
    signature: type[dspy.Signature], reasoning_chars: int, **config: Any
) -> dspy.ChainOfThought:
    module = dspy.ChainOfThought(
        signature, rationale_field_type=bounded_text(reasoning_chars), **config
    )
    module.predict.signature = module.predict.signature.with_updated_fields(
        "reasoning", desc=f"your thinking, step by step, in under {reasoning_chars // 8} words"
    )
    return module


def keyed_by_feature(title: str, types: dict[str, Any]) -> type[pydantic.BaseModel]:
    """A JSON object with one key per feature.

    The keys are aliases, because a feature may be named `json`, `copy` or `model_config`.
    """
    fields: dict[str, Any] = {
        f"feature_{number}": (value_type, pydantic.Field(alias=name))
        for number, (name, value_type) in enumerate(types.items())
    }
    return pydantic.create_model(title, __config__={"extra": "forbid"}, **fields)


def describe_type(feature: Feature) -> str:
    if feature.type == "literal":
        return "one of " + ", ".join(feature.values)
    if feature.values:
        return ", ".join(f"{level} for {name}" for level, name in enumerate(feature.values, 1))
    return {"bool": "true or false", "int": "whole number", "float": "number"}[feature.type]


def with_fitted_examples(
    examples: Sequence[LabelledText], ask: Callable[[str], Reply], longest: int = _LONGEST_EXAMPLE
) -> Reply:
    """Call `ask` with the examples as text, made smaller until the prompt fits the model."""
    return fit_examples(examples, lambda shown: ask(list_examples(shown)), longest)


def list_examples(examples: Sequence[LabelledText]) -> str:
    return "\n".join(f"[{label}] {text}" for text, label in examples)


def fit_examples(
    examples: Sequence[LabelledText],
    ask: Callable[[list[LabelledText]], Reply],
    longest: int = _LONGEST_EXAMPLE,
) -> Reply:
    """Call `ask` with as much of the examples as the model takes.

    The model's own refusal is the test, so this is exact for any tokenizer. Long texts are
    shortened first, and then examples are dropped from the end.
    """
    count = len(examples)
    length = min(longest, max((len(text) for text, _ in examples), default=0))
    while True:
        try:
            return ask([(shorten(text, length), label) for text, label in examples[:count]])
        except (PromptTooLongError, ContextFullError):
            if length > _SHORTEST_EXAMPLE:
                length = max(_SHORTEST_EXAMPLE, length * 2 // 3)
            elif count > 1:
                count = count * 3 // 4
            else:
                raise


def read_start_that_fits(text: str, ask: Callable[[str], Reply]) -> tuple[Reply, bool]:
    """What `ask` gives for as much of the text as the model takes, and whether it was cut."""
    shown, length = text, len(text)
    while True:
        try:
            return ask(shown), shown != text
        except PromptTooLongError:
            if length <= _SHORTEST_EXAMPLE:
                raise
            shown = cut_to(text, length := length * 2 // 3)


def shorten(text: str, length: int) -> str:
    if has_parts(text):
        return " ".join(cut_to(text, length).split())
    one_line = " ".join(text.split())
    return one_line if len(one_line) <= length else one_line[:length] + "…"
