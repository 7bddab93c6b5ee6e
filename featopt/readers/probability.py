"""Reads each feature with a question of its own, from the probabilities of a one-token answer."""

from collections.abc import Generator, Sequence
from string import ascii_uppercase
from typing import Any

import dspy
from dspy.lm15 import Request, Response

from featopt.engines.connect import concurrency_of
from featopt.engines.replicas import about
from featopt.engines.requests import ask
from featopt.errors import BadReplyError, ModelError, RequestFailedError
from featopt.features.feature import Feature
from featopt.modules.adapter import describe_request
from featopt.modules.answers import answer_chances, one_token_request
from featopt.modules.prompting import instruction, read_start_that_fits
from featopt.readers.base import Reading
from featopt.readers.json_reader import JSONReader
from featopt.threads import concurrently

_TIMES_USUAL_IN_A_PACK = 2
_MOST_CHOICES = 20  # as many alternatives as a server lists


class ProbabilityReader(JSONReader):
    """Counts and amounts have no short list of answers, so they are generated under a schema."""

    kind = "probabilities"
    joint = False

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        return [
            [feature.type, describe_request(self._request(".", feature))]
            if self._answers(feature)
            else super(ProbabilityReader, self).fingerprint([feature])
            for feature in features
        ]

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Generator[Reading]:
        asked = [feature for feature in features if self._answers(feature)]
        # One text's questions go together, so that the engine can reuse the text.
        pairs = ((text, feature) for text in texts for feature in asked)
        yield from concurrently(lambda pair: self._ask(*pair), pairs, self._in_flight(len(asked)))
        yield from super().read(texts, [feature for feature in features if feature not in asked])

    def _in_flight(self, n_questions: int) -> int:
        """In process the requests in flight make one batch, which should hold whole texts."""
        usual = concurrency_of(self._lm)
        if self.record.layout != "packed" or not n_questions:
            return usual
        return n_questions * max(1, _TIMES_USUAL_IN_A_PACK * usual // n_questions)

    def _ask(self, text: str, feature: Feature) -> Reading:
        try:
            with about(text):
                response, was_cut = read_start_that_fits(
                    text, lambda shown: ask(self._lm, self._request(shown, feature), _with_logprobs)
                )
        except (BadReplyError, RequestFailedError) as error:
            return Reading(text, {feature.name: None}, failure=str(error))
        chances = answer_chances(response, list(self._answers(feature)))
        failure = "" if chances else "The model favoured none of the valid answers."
        tokens = response.usage.total_tokens or 0
        return Reading(
            text, {feature.name: chances and columns_of(feature, chances)}, was_cut, tokens, failure
        )

    def _request(self, text: str, feature: Feature) -> Request:
        turn = f"Text:\n{text}\n\n{self._question(feature)}"
        return one_token_request(self._lm, instruction("answer_question"), [turn])

    def _question(self, feature: Feature) -> str:
        if feature.type == "bool":
            lead = "" if feature.question.endswith("?") else "Is this true? "
            return f"{lead}{feature.question}\nAnswer Yes or No."
        choices = "\n".join(f"{mark}. {value}" for mark, value in self._answers(feature).items())
        return f"{feature.question}\n{choices}\nAnswer with one letter."

    def _answers(self, feature: Feature) -> dict[str, str]:
        """Each one-token answer and what it stands for; none if the value must be generated."""
        if feature.type == "bool":
            return {"Yes": "true", "No": "false"}
        if len(feature.values) > _MOST_CHOICES:
            return {}
        return dict(zip(ascii_uppercase, feature.values, strict=False))


def columns_of(feature: Feature, chances: list[float]) -> list[float]:
    """`chances` are those of the feature's answers. An ordinal's value is the expected level."""
    if feature.type == "int":
        return [sum(level * chance for level, chance in enumerate(chances, start=1))]
    return chances[:1] if feature.type == "bool" else chances


def gives_probabilities(lm: dspy.BaseLM) -> bool:
    """Some servers refuse a request for logprobs, and some ignore it."""
    try:
        ask(lm, one_token_request(lm, instruction("answer_question"), ["Say Yes."]), _with_logprobs)
    except ModelError as error:
        if "logprobs" in str(error).lower():
            return False
        raise
    return True


def _with_logprobs(response: Response) -> Response:
    if not (response.logprobs and response.logprobs[0].top):
        raise BadReplyError("The reply had no logprobs.")
    return response
