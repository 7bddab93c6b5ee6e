"""PatternNamer: from a few texts that share something to short sentences that say what."""

from collections.abc import Sequence
from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.few_shot import FewShot


def _opening(words: str) -> Any:
    return Annotated[str, pydantic.Field(pattern=rf"""^{words} [^"\\\n.]{{3,120}}\.$""")]


# Left free, a small model opens with "discusses" and goes on to name a vague topic.
_Claim: Any = _opening("The text (says that|asks|mentions)")
_Topic: Any = _opening("The text is about")
_Act: Any = _opening("The writer")


class NamePattern(dspy.Signature):
    unlike: str = dspy.InputField()
    texts: str = dspy.InputField()
    key_word: str = dspy.InputField()
    claim: _Claim = dspy.OutputField(desc="what each text says")
    topic: _Topic = dspy.OutputField(desc="the general kind of thing that each is about")
    act: _Act = dspy.OutputField(desc="what each writer does")


class PatternNamer(FewShot):
    """Names a pattern that statistics found. It never sees a label, so it cannot echo one.

    `namer(texts=[...], unlike=[...], key_word="...")` returns a `claim`, a `topic` and an `act`.
    """

    def __init__(self, guidance: str) -> None:
        super().__init__(NamePattern, "name_pattern", 240, guidance)
        self.ask.demos = list(map(_as_text, self.ask.demos))

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return super().forward(**_as_text(inputs))


def _as_text(fields: dict[str, Any]) -> dict[str, Any]:
    lists = {name: _listed(fields[name]) for name in ("texts", "unlike")}
    return fields | lists | {"key_word": fields["key_word"] or "none"}


def _listed(texts: Sequence[str]) -> str:
    return "\n".join(f"- {text}" for text in texts) or "none"
