"""Reads each feature with a question of its own, from the probabilities of a one-token answer."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from string import ascii_uppercase
from typing import Any, TypeAlias

import dspy
from dspy.lm15 import Request

from featopt.engines.base import FirstToken
from featopt.engines.connect import concurrency_limit_for, concurrency_of
from featopt.engines.retries import ask, try_batch
from featopt.errors import BadReplyError, RequestFailedError
from featopt.features.feature import Feature
from featopt.modules.adapter import describe_request
from featopt.modules.answers import answer_probabilities, first_token, one_token_request
from featopt.modules.prompting import instruction, read_start_that_fits
from featopt.readers.base import Job, Reading, Waves
from featopt.readers.json_reader import JSONReader
from featopt.readers.probes import check_probabilities
from featopt.runtime import context
from featopt.runtime.budget import current_meter
from featopt.runtime.concurrency import ConcurrencyLimit, in_waves

_TIMES_USUAL_IN_A_PACK = 2
_MAX_CHOICES = 20  # as many alternatives as a server lists
# Several batches are in flight, so that the server has work while one is on its way.
_BATCHES_IN_FLIGHT, _LARGEST_BATCH = 4, 64

_Pair: TypeAlias = tuple[str, Feature]


class ProbabilityReader(JSONReader):
    """Counts and amounts have no short list of answers, so they are generated under a schema."""

    kind = "probabilities"
    joint = False

    def __init__(self, lm: dspy.BaseLM) -> None:
        super().__init__(lm)
        self._batches_limit = concurrency_limit_for(lm, batched=True)
        self._is_checked = False

    def check(self) -> None:
        if not self._is_checked:
            check_probabilities(self.lm)
            self._is_checked = True

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        return [
            [feature.type, describe_request(self._request(".", feature))]
            if self._answers(feature)
            else super(ProbabilityReader, self).fingerprint([feature])
            for feature in features
        ]

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Waves:
        return self.read_each([(texts, features)])

    def read_each(self, jobs: Sequence[Job]) -> Waves:
        self.check()
        asked = [(texts, [x for x in features if self._answers(x)]) for texts, features in jobs]
        # One text's questions go together, so that the engine can reuse the text.
        pairs = ((text, x) for texts, features in asked for text in texts for x in features)
        left_over: list[_Pair] = []
        batches, limit = self._batches(pairs, left_over), self._batches_limit
        with closing(
            in_waves(lambda x: self._ask_batch(x, left_over), batches, limit, len)
        ) as waves:
            yield from (list(chain.from_iterable(wave)) for wave in waves)
        limit = self._singles_limit(max(len(features) for _, features in asked))
        yield from in_waves(self._ask, chain(left_over, pairs), limit)
        for texts, features in jobs:
            yield from super().read(texts, [x for x in features if not self._answers(x)])

    def _batches(self, pairs: Iterator[_Pair], left_over: list[_Pair]) -> Iterator[list[_Pair]]:
        is_capped = current_meter().budget.tokens is not None
        # The last tokens of a budget go singly, on texts in their order, so that rows are whole.
        while self._engine and self._engine.takes_batches and not (left_over and is_capped):
            size = min(int(self._batches_limit.size) // _BATCHES_IN_FLIGHT, _LARGEST_BATCH)
            if not (batch := list(islice(pairs, max(size, 1)))):
                return
            yield batch

    def _ask_batch(self, batch: list[_Pair], left_over: list[_Pair]) -> list[Reading]:
        """One text that is too long fails a whole batch, whose reads are then made singly."""
        requests = [self._request(*pair) for pair in batch]
        firsts = try_batch(self.lm, requests, [text for text, _ in batch])
        if firsts and all(each.alternatives for each in firsts):
            return [self._reading(*x, y) for x, y in zip(batch, firsts, strict=True)]
        left_over += batch[1:]
        return [self._ask(batch[0])]  # waits if the server is down, and so holds back the next

    def _singles_limit(self, n_questions: int) -> ConcurrencyLimit:
        """In process the requests in flight make one batch, which should hold whole texts."""
        if self.record.layout != "packed" or not n_questions:
            return self._limit
        usual = concurrency_of(self.lm)
        return ConcurrencyLimit(n_questions * max(1, _TIMES_USUAL_IN_A_PACK * usual // n_questions))

    def _ask(self, pair: _Pair) -> Reading:
        text, feature = pair
        try:
            with context.using(text=text):
                first, was_cut = read_start_that_fits(
                    text, lambda shown: ask(self.lm, self._request(shown, feature), first_token)
                )
        except (BadReplyError, RequestFailedError) as error:
            return Reading(text, {feature.name: None}, failure=str(error))
        return self._reading(text, feature, first, was_cut)

    def _reading(
        self, text: str, feature: Feature, first: FirstToken, was_cut: bool = False
    ) -> Reading:
        probabilities = answer_probabilities(first, list(self._answers(feature)))
        failure = "" if probabilities else "The model favoured none of the valid answers."
        return Reading(
            text,
            {feature.name: probabilities and columns_of(feature, probabilities)},
            was_cut,
            first.cost,
            failure,
        )

    def _request(self, text: str, feature: Feature) -> Request:
        turn = f"Text:\n{text}\n\n{self._question(feature)}"
        return one_token_request(self.lm, instruction("answer_question"), [turn])

    def _question(self, feature: Feature) -> str:
        if feature.type == "bool":
            lead = "" if feature.question.endswith("?") else "Is this true? "
            return "\n".join([lead + feature.question, *feature.boundaries, "Answer Yes or No."])
        choices = "\n".join(f"{mark}. {value}" for mark, value in self._answers(feature).items())
        return f"{feature.question}\n{choices}\nAnswer with one letter."

    def _answers(self, feature: Feature) -> dict[str, str]:
        """Each one-token answer and what it stands for; none if the value must be generated."""
        if feature.type == "bool":
            return {"Yes": "true", "No": "false"}
        if len(feature.values) > _MAX_CHOICES:
            return {}
        return dict(zip(ascii_uppercase, feature.values, strict=False))


def columns_of(feature: Feature, probabilities: list[float]) -> list[float]:
    """From the probabilities of its answers. An ordinal's value is the expected level."""
    if feature.type == "int":
        return [sum(level * p for level, p in enumerate(probabilities, start=1))]
    return probabilities[:1] if feature.type == "bool" else probabilities
