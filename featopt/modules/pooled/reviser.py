"""StatementReviser: from a statement that predicts to those next to it."""

from typing import Annotated

import dspy
import pydantic

from featopt.modules.few_shot import FewShot

_Statement = Annotated[
    str, pydantic.Field(pattern=r"""^The (text|writer) [a-z][^"\\\n.]{3,120}\.$""")
]
_Topic = Annotated[str, pydantic.Field(pattern=r"""^The text is about [^"\\\n.]{3,120}\.$""")]


class ReviseStatement(dspy.Signature):
    claim: str = dspy.InputField()
    opposite: _Statement = dspy.OutputField(desc="one short sentence")
    wider: _Statement = dspy.OutputField(desc="one short sentence")
    category: _Topic = dspy.OutputField(desc="one short sentence")


class StatementReviser(FewShot):
    """Praise and complaint need a feature each, and a name from a few texts is often too narrow.

    `reviser(claim=...)` returns an `opposite`, a `wider` and the `category` of its subject.
    """

    def __init__(self, *guidance: str) -> None:
        super().__init__(ReviseStatement, "revise_statement", 240, *guidance)
