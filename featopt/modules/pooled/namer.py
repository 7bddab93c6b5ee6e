"""PatternNamer: from a few texts that share something to one sentence that says what."""

from collections.abc import Sequence
from typing import Annotated

import dspy
import pydantic

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, worked_examples

# Left free, a small model opens with "discusses" and goes on to name a vague topic.
_CLAIM = r"""^The text (says that|asks|mentions) [^"\\\n.]{4,200}\.$"""


class NamePattern(dspy.Signature):
    texts: str = dspy.InputField()
    key_word: str = dspy.InputField()
    statement: Annotated[str, pydantic.Field(pattern=_CLAIM)] = dspy.OutputField(
        desc="one short sentence"
    )


class PatternNamer(dspy.Module):
    """Names a pattern that statistics found. It never sees a label, so it cannot echo one.

    `namer(texts=[...], key_word="...")` returns `statement`.
    """

    def __init__(self, guidance: str) -> None:
        super().__init__()
        signature = NamePattern.with_instructions(f"{instruction('name_pattern')}\n{guidance}")
        self.describe = dspy.Predict(signature, max_tokens=80, **GREEDY)
        self.describe.demos = [
            demo | {"texts": _listed(demo["texts"])} for demo in worked_examples("name_pattern")
        ]

    def forward(self, texts: Sequence[str], key_word: str = "") -> dspy.Prediction:
        with structured_replies():
            return self.describe(texts=_listed(texts), key_word=key_word or "none")


def _listed(texts: Sequence[str]) -> str:
    return "\n".join(f"- {text}" for text in texts)
