"""SignLister: what a model already knows about the texts that get one label."""

from typing import Annotated, Any

import dspy
import pydantic

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import statement, token_cap

_LONGEST_SIGN = 100
_Sign: Any = statement(_LONGEST_SIGN)


class ListSigns(dspy.Signature):
    question: str = dspy.InputField()
    answer: str = dspy.InputField()
    signs: list[str] = dspy.OutputField(desc="short sentences")


class SignLister(FewShot):
    """Shown labelled texts, a small model echoes the label. Shown none, it names its usual signs.

    `lister(question=..., answer=...)` returns `signs`, each a statement about a text.
    """

    def __init__(self, count: int, guidance: str) -> None:
        signs = Annotated[list[_Sign], pydantic.Field(min_length=count, max_length=count)]
        signature = ListSigns.with_updated_fields("signs", type_=signs)
        super().__init__(signature, "list_signs", token_cap(count * _LONGEST_SIGN), guidance)
