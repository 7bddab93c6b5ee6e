"""Reads all of a text's features in one short reply, from the probabilities at each answer.

The definitions precede the text, so an engine computes them once for all texts. A value then
depends on the other features, which is why a search never reads this way.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from dspy.lm15 import Request, Response

from featopt.engines.retries import ask
from featopt.errors import BadReplyError, RequestFailedError
from featopt.features.feature import Feature
from featopt.modules.adapter import describe_request
from featopt.modules.answers import one_token_request
from featopt.modules.prompting import instruction, read_start_that_fits
from featopt.readers.base import Job, Reading, Waves
from featopt.readers.probability import ProbabilityReader, columns_of
from featopt.runtime.concurrency import in_waves


class JointReader(ProbabilityReader):
    kind = "joint"
    joint = True

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        generated = [each for each in features if not self._answers(each)]
        request = self._joint_request(".", self._by_keyword(features))
        # A category and an ordinal have one prompt, and other columns.
        types = [each.type for each in features if each.values]
        return [describe_request(request), super().fingerprint(generated), *types]

    def read_each(self, jobs: Sequence[Job]) -> Waves:
        for texts, features in jobs:
            if asked := self._by_keyword(features):
                yield from in_waves(partial(self._ask_all, asked), texts, self._limit)
            if generated := [(texts, [x]) for x in features if not self._answers(x)]:
                yield from super().read_each(generated)

    def _by_keyword(self, features: Sequence[Feature]) -> dict[str, Feature]:
        """A small model loses its place in a bare list of answers. A word before each keeps it."""
        asked = [each for each in features if self._answers(each)]
        words = [dict.fromkeys(filter(None, each.name.split("_"))) for each in asked]
        uses = Counter(word for own in words for word in own)
        keywords = (max((x for x in own if uses[x] == 1), key=len, default="") for own in words)
        return {word or each.name: each for word, each in zip(keywords, asked, strict=True)}

    def _ask_all(self, asked: dict[str, Feature], text: str) -> Reading:
        def read(shown: str) -> tuple[list[list[float]], int]:
            return ask(
                self.lm, self._joint_request(shown, asked), partial(self._probabilities, asked)
            )

        try:
            (probabilities, tokens), was_cut = read_start_that_fits(text, read)
        except (BadReplyError, RequestFailedError) as error:
            return Reading(text, {x.name: None for x in asked.values()}, failure=str(error))
        values = zip(asked.values(), probabilities, strict=True)
        return Reading(text, {x.name: columns_of(x, own) for x, own in values}, was_cut, tokens)

    def _pattern(self, asked: dict[str, Feature]) -> str:
        return " ".join(f"{word} ({'|'.join(self._answers(x))})" for word, x in asked.items())

    def _joint_request(self, text: str, asked: dict[str, Feature]) -> Request:
        questions = [f"{word}: {self._question(each)}" for word, each in asked.items()]
        example = " ".join(f"{word} {list(self._answers(x))[-1]}" for word, x in asked.items())
        system = "\n\n".join([instruction("answer_together"), *questions])
        turns = ["Text:\nHello.", json.dumps(example), f"Text:\n{text}"]
        request = one_token_request(self.lm, system, turns)
        pattern = self._pattern(asked)
        schema = {"type": "string", "pattern": f"^{pattern}$"}
        form = {"type": "json_schema", "name": "reply", "schema": schema}
        config = replace(request.config, max_tokens=len(pattern) + 8, response_format=form)
        return replace(request, config=config)

    def _probabilities(
        self, asked: dict[str, Feature], response: Response
    ) -> tuple[list[list[float]], int]:
        if not (tokens := response.logprobs):
            raise BadReplyError("The reply had no logprobs.")
        reply = "".join(each.token for each in tokens)
        if not (found := re.search(self._pattern(asked), reply)):
            raise BadReplyError("The reply did not answer every question.")
        starts = list(accumulate((len(each.token) for each in tokens), initial=0))
        probabilities = []
        for group, feature in enumerate(asked.values(), start=1):
            at = sum(start <= found.start(group) for start in starts) - 1
            lead = reply[starts[at] : found.start(group)]
            probabilities.append(_shares(tokens[at].top, lead, list(self._answers(feature))))
        return probabilities, response.usage.total_tokens or 0


def _shares(alternatives: Sequence[Any], lead: str, answers: list[str]) -> list[float]:
    """`lead` is what the answer's token holds before the answer, such as a space."""
    masses = dict.fromkeys(answers, 0.0)
    for each in alternatives:
        spelled = each.token.removeprefix(lead).strip(' "')
        for answer in answers:
            if spelled and answer.startswith(spelled):
                masses[answer] += math.exp(each.logprob)
    if not (total := sum(masses.values())):
        raise BadReplyError("The reply had no logprobs for its answers.")
    return [mass / total for mass in masses.values()]
