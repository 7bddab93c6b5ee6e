"""PerformanceFeedback: from a feature set's figures to advice in words."""

from collections.abc import Mapping, Sequence

import dspy

from featopt.evaluation.importance import Importance
from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    DEFAULT_REASONING_CHARS,
    GREEDY,
    LabelledText,
    bounded_text,
    chain_of_thought,
    instruction,
    token_cap,
    with_fitted_examples,
)

_LONGEST_TEXT = 300


class ReviewPerformance(dspy.Signature):
    task: str = dspy.InputField()
    score: str = dspy.InputField()
    features: str = dspy.InputField()
    feedback: str = dspy.OutputField(desc="which features to keep, drop or add, and why")


class PerformanceFeedback(dspy.Module):
    """Explains a feature set's score.

    `module(task=..., metric="macro_f1", score=0.6, importance={name: Importance(...)})`
    returns `feedback`. With `by_entropy` it is shown each feature's entropy, which is what Cosma
    et al. call coverage, in place of the share of texts that have it. `unexplained` takes
    (text, label) pairs that the features miss.
    """

    by_entropy = False

    def __init__(
        self, reasoning_chars: int = DEFAULT_REASONING_CHARS, by_entropy: bool = False
    ) -> None:
        super().__init__()
        self.by_entropy = by_entropy
        words = instruction("review_performance" if by_entropy else "review_performance_shares")
        signature = ReviewPerformance.with_updated_fields(
            "feedback", type_=bounded_text(reasoning_chars)
        ).with_instructions(words)
        room = token_cap(2 * reasoning_chars)
        self.review = chain_of_thought(signature, reasoning_chars, max_tokens=room, **GREEDY)

    def forward(
        self,
        task: str,
        metric: str,
        score: float,
        importance: Mapping[str, Importance],
        unexplained: Sequence[LabelledText] = (),
    ) -> dspy.Prediction:
        spread = "entropy" if self.by_entropy else "coverage"
        listing = "\n".join(
            f"- {name}: SHAP {figures.shap:.2f}, mutual information "
            f"{figures.mutual_information:.2f}, coverage {getattr(figures, spread):.2f}"
            for name, figures in importance.items()
        )

        def ask(texts: str) -> dspy.Prediction:
            missed = f"\nThey do not explain these labels:\n{texts}" if texts else ""
            return self.review(task=task, score=f"{metric} {score:.2f}", features=listing + missed)

        with structured_replies():
            return with_fitted_examples(unexplained, ask, _LONGEST_TEXT)
