"""Reads a rubric: the rating that a model expects, from the probabilities of one digit."""

from collections.abc import Sequence
from string import digits

from dspy.lm15 import Request

from featopt.features.feature import Feature
from featopt.features.rubric import anchors_of
from featopt.modules.answers import one_token_request
from featopt.modules.prompting import instruction
from featopt.readers.base import Job, Waves
from featopt.readers.probability import ProbabilityReader


class RatingReader(ProbabilityReader):
    """The model is shown the levels 1 to 10 as 0 to 9, since in many vocabularies "10" starts
    with the token of "1"."""

    kind = "ratings"

    def read_each(self, jobs: Sequence[Job]) -> Waves:
        # A rubric precedes the text, so that one feature's requests share it.
        rubrics = [(texts, [x]) for texts, features in jobs for x in features if anchors_of(x)]
        others = [(texts, [x for x in features if not anchors_of(x)]) for texts, features in jobs]
        return super().read_each(rubrics + others)

    def _answers(self, feature: Feature) -> dict[str, str]:
        if anchors_of(feature):
            return dict(zip(digits, feature.values, strict=False))
        return super()._answers(feature)

    def _request(self, text: str, feature: Feature) -> Request:
        if not anchors_of(feature):
            return super()._request(text, feature)
        scale = "\n".join(f"{level - 1}: {words}" for level, words in anchors_of(feature).items())
        asked = (
            f"Question: {feature.question}\nScale:\n{scale}\n\nText:\n{text}\n\n"
            f"{feature.question}\nAnswer with one digit from 0 to 9."
        )
        return one_token_request(self.lm, instruction("rate_text"), [asked])
