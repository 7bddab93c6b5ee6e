"""PatternNamer: from a few texts that share something to one sentence that says what."""

from collections.abc import Sequence
from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.few_shot import FewShot

# Left free, a small model opens with "discusses" and goes on to name a vague topic.
_CLAIM = r"""^The text (says that|asks|mentions) [^"\\\n.]{4,200}\.$"""


class NamePattern(dspy.Signature):
    texts: str = dspy.InputField()
    key_word: str = dspy.InputField()
    statement: Annotated[str, pydantic.Field(pattern=_CLAIM)] = dspy.OutputField(
        desc="one short sentence"
    )


class PatternNamer(FewShot):
    """Names a pattern that statistics found. It never sees a label, so it cannot echo one.

    `namer(texts=[...], key_word="...")` returns `statement`.
    """

    def __init__(self, guidance: str) -> None:
        super().__init__(NamePattern, "name_pattern", 80, guidance)
        self.ask.demos = [demo | {"texts": _listed(demo["texts"])} for demo in self.ask.demos]

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return super().forward(
            texts=_listed(inputs["texts"]), key_word=inputs["key_word"] or "none"
        )


def _listed(texts: Sequence[str]) -> str:
    return "\n".join(f"- {text}" for text in texts)
