"""InterpretabilityScorer: how well a person could work with each feature."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import dspy
import pydantic

from featopt.features.feature import Feature
from featopt.modules.adapter import structured_replies
from featopt.modules.prompting import (
    DEFAULT_REASONING_CHARS,
    GREEDY,
    bounded_text,
    chain_of_thought,
    describe_type,
    instruction,
    keyed_by_feature,
    token_cap,
)

_Mark = Literal["no", "partly", "yes"]
_POINTS = {"no": 0.0, "partly": 0.5, "yes": 1.0}
_RATING_CHARS = 200


class Rating(pydantic.BaseModel, extra="forbid"):
    readable: _Mark
    human_worded: _Mark
    understandable: _Mark
    meaningful: _Mark
    trackable: _Mark
    leaks_label: bool

    @property
    def quality(self) -> float:
        """The mean mark, from 0 to 1."""
        return fmean(_POINTS[mark] for mark in self.model_dump(exclude={"leaks_label"}).values())

    @property
    def score(self) -> float:
        return 0.0 if self.leaks_label else self.quality


class RateFeatures(dspy.Signature):
    task: str = dspy.InputField()
    features: str = dspy.InputField()
    ratings: dict[str, Any] = dspy.OutputField(
        desc="for each feature's name, the five marks and leaks_label"
    )
    feedback: str = dspy.OutputField(desc="what would make this set easier to interpret")


class InterpretabilityScorer(dspy.Module):
    """Rates features on five qualities, and punishes those that restate the label.

    `scorer(task=..., features=[...])` returns `ratings` by feature name, their mean `score`
    from 0 to 1, and `feedback`.
    """

    def __init__(self, reasoning_chars: int = DEFAULT_REASONING_CHARS) -> None:
        super().__init__()
        self.reasoning_chars = reasoning_chars
        signature = RateFeatures.with_updated_fields(
            "feedback", type_=bounded_text(reasoning_chars)
        ).with_instructions(instruction("rate_features"))
        self.rate = chain_of_thought(signature, reasoning_chars, **GREEDY)

    def forward(self, task: str, features: Sequence[Feature]) -> dspy.Prediction:
        names = [feature.name for feature in features]
        signature = self.rate.predict.signature.with_updated_fields(
            "ratings", type_=keyed_by_feature("Ratings", dict.fromkeys(names, Rating))
        )
        listing = "\n".join(
            f"- {feature.name} ({describe_type(feature)}): {feature.description}"
            + (f" Asked as: {feature.extraction_prompt}" if feature.extraction_prompt else "")
            for feature in features
        )
        room = token_cap(2 * self.reasoning_chars + len(features) * _RATING_CHARS)
        with structured_replies():
            reply = self.rate(
                task=task, features=listing, signature=signature, config={"max_tokens": room}
            )
        ratings = {name: rating for name, (_, rating) in zip(names, reply.ratings, strict=True)}
        return dspy.Prediction(
            ratings=ratings,
            score=fmean(rating.score for rating in ratings.values()),
            feedback=reply.feedback,
            reasoning=reply.reasoning,
        )
