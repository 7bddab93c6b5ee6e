"""SignLister: what a model already knows about the texts that get one label."""

from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, statement, token_cap, worked_examples

_LONGEST_SIGN = 100
_Sign: Any = statement(_LONGEST_SIGN)


class ListSigns(dspy.Signature):
    question: str = dspy.InputField()
    answer: str = dspy.InputField()
    signs: list[str] = dspy.OutputField(desc="short sentences")


class SignLister(dspy.Module):
    """Shown labelled texts, a small model echoes the label. Shown none, it names its usual signs.

    `lister(question=..., answer=...)` returns `signs`, each a statement about a text.
    """

    def __init__(self, count: int, guidance: str) -> None:
        super().__init__()
        signature = ListSigns.with_updated_fields(
            "signs",
            type_=Annotated[list[_Sign], pydantic.Field(min_length=count, max_length=count)],
        ).with_instructions(f"{instruction('list_signs')}\n{guidance}")
        self.recall = dspy.Predict(signature, max_tokens=token_cap(count * _LONGEST_SIGN), **GREEDY)
        self.recall.demos = worked_examples("list_signs")

    def forward(self, question: str, answer: str) -> dspy.Prediction:
        with structured_replies():
            return self.recall(question=question, answer=answer)
