"""PerformanceFeedback: from a feature set's figures to advice in words."""

from collections.abc import Mapping

import dspy

from featopt.evaluation.importance import Importance
from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    DEFAULT_REASONING_CHARS,
    GREEDY,
    bounded_text,
    chain_of_thought,
    instruction,
    token_cap,
)


class ReviewPerformance(dspy.Signature):
    task: str = dspy.InputField()
    score: str = dspy.InputField()
    features: str = dspy.InputField()
    feedback: str = dspy.OutputField(desc="which features to keep, drop or add, and why")


class PerformanceFeedback(dspy.Module):
    """Explains a feature set's score.

    `module(task=..., metric="macro_f1", score=0.6, importance={name: Importance(...)})`
    returns `feedback`.
    """

    def __init__(self, reasoning_chars: int = DEFAULT_REASONING_CHARS) -> None:
        super().__init__()
        signature = ReviewPerformance.with_updated_fields(
            "feedback", type_=bounded_text(reasoning_chars)
        ).with_instructions(instruction("review_performance"))
        room = token_cap(2 * reasoning_chars)
        self.review = chain_of_thought(signature, reasoning_chars, max_tokens=room, **GREEDY)

    def forward(
        self, task: str, metric: str, score: float, importance: Mapping[str, Importance]
    ) -> dspy.Prediction:
        listing = "\n".join(
            f"- {name}: SHAP {figures.shap:.2f}, mutual information "
            f"{figures.mutual_information:.2f}, coverage {figures.coverage:.2f}"
            for name, figures in importance.items()
        )
        with structured_replies():
            return self.review(task=task, score=f"{metric} {score:.2f}", features=listing)
