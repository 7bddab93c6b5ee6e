"""OppositeWriter: from a statement that predicts to the one that goes the other way."""

from typing import Any

import dspy

from featopt.modules.few_shot import FewShot
from featopt.modules.prompting import statement

_Statement: Any = statement(160)


class StateOpposite(dspy.Signature):
    claim: str = dspy.InputField()
    opposite: _Statement = dspy.OutputField(desc="one short sentence")


class OppositeWriter(FewShot):
    """A value says only that a text has a feature, so praise and complaint need one each.

    `writer(claim=...)` returns `opposite`.
    """

    def __init__(self) -> None:
        super().__init__(StateOpposite, "state_opposite", 80)
