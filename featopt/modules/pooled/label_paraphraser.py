"""LabelRestater: a label in other words, so that the leak gate knows it in disguise."""

from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, statement, token_cap, worked_examples

_COUNT = 3
_LONGEST = 80
_Statement: Any = statement(_LONGEST)


class RestateLabel(dspy.Signature):
    question: str = dspy.InputField()
    answer: str = dspy.InputField()
    restatements: Annotated[
        list[_Statement], pydantic.Field(min_length=_COUNT, max_length=_COUNT)
    ] = dspy.OutputField(desc="short sentences")


class LabelRestater(dspy.Module):
    """A small entailment model does not know that "bullish" means optimistic. An LM does.

    `restater(question=..., answer=...)` returns `restatements`, each a statement about a text.
    """

    def __init__(self) -> None:
        super().__init__()
        signature = RestateLabel.with_instructions(instruction("restate_label"))
        self.restate = dspy.Predict(signature, max_tokens=token_cap(_COUNT * _LONGEST), **GREEDY)
        self.restate.demos = worked_examples("restate_label")

    def forward(self, question: str, answer: str) -> dspy.Prediction:
        with structured_replies():
            return self.restate(question=question, answer=answer)
