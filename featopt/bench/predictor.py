"""Predictor: asks a model for one example's label."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import dspy
import pydantic

from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import GREEDY, instruction, token_cap
from featopt.targets.labels import Label

_Score = Annotated[float, pydantic.Field(allow_inf_nan=False)]


class PredictLabel(dspy.Signature):
    task: str = dspy.InputField()
    solved_examples: str = dspy.InputField()
    evidence: str = dspy.InputField()
    label: Any = dspy.OutputField(desc="the label for this evidence")


class Predictor(dspy.Module):
    """Returns `target`: the class's number or, if there are no classes, the score."""

    def __init__(self, classes: Sequence[Label]) -> None:
        super().__init__()
        self.names = tuple(map(str, classes))
        answers: Any = Literal[self.names] if classes else _Score
        signature = PredictLabel.with_updated_fields("label", type_=answers)
        room = token_cap(2 * max(map(len, self.names), default=0))
        self.predict = dspy.Predict(
            signature.with_instructions(instruction("predict_label")), max_tokens=room, **GREEDY
        )

    def forward(self, task: str, evidence: str, solved_examples: str = "") -> dspy.Prediction:
        with structured_replies():
            label = self.predict(
                task=task, solved_examples=solved_examples, evidence=evidence
            ).label
        return dspy.Prediction(target=self.names.index(label) if self.names else label)
