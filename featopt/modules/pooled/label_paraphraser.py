"""LabelParaphraser: a label in other words, so that the leak gate knows it in disguise."""

from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import statement, token_cap

_COUNT = 3
_LONGEST = 80
_Statement: Any = statement(_LONGEST)


class RestateLabel(dspy.Signature):
    question: str = dspy.InputField()
    answer: str = dspy.InputField()
    restatements: Annotated[
        list[_Statement], pydantic.Field(min_length=_COUNT, max_length=_COUNT)
    ] = dspy.OutputField(desc="short sentences")


class LabelParaphraser(FewShot):
    """A small entailment model does not know that "bullish" means optimistic. An LM does.

    `paraphraser(question=..., answer=...)` returns `restatements`, each a statement about a text.
    """

    def __init__(self) -> None:
        super().__init__(RestateLabel, "restate_label", token_cap(_COUNT * _LONGEST))
