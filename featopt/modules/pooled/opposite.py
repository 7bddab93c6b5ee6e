"""OppositeWriter: from a statement that predicts to the one that goes the other way."""

from typing import Any

import dspy

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, statement, worked_examples

_Statement: Any = statement(160)


class StateOpposite(dspy.Signature):
    claim: str = dspy.InputField()
    opposite: _Statement = dspy.OutputField(desc="one short sentence")


class OppositeWriter(dspy.Module):
    """A value says only that a text has a feature, so praise and complaint need one each.

    `writer(claim=...)` returns `opposite`.
    """

    def __init__(self) -> None:
        super().__init__()
        signature = StateOpposite.with_instructions(instruction("state_opposite"))
        self.write = dspy.Predict(signature, max_tokens=80, **GREEDY)
        self.write.demos = worked_examples("state_opposite")

    def forward(self, claim: str) -> dspy.Prediction:
        with structured_replies():
            return self.write(claim=claim)
