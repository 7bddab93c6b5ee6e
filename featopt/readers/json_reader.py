"""The paper's reader: one JSON reply per text, holding every feature's value."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import dspy

from featopt.cost import Cost
from featopt.engines.connect import engine_of, identity_of, name_of
from featopt.errors import BadReplyError, PromptTooLongError
from featopt.features.encoding import encode
from featopt.features.feature import Feature
from featopt.modules.adapter import SchemaAdapter, describe_request
from featopt.modules.extractor import Extractor
from featopt.readers.base import ReaderRecord, Reading, concurrently

_SHORTEST_CUT = 200


class JSONReader:
    joint = True

    def __init__(self, lm: dspy.BaseLM) -> None:
        self._lm, self._engine = lm, engine_of(lm)
        self.record = ReaderRecord(
            kind="json",
            model=name_of(lm),
            source=self._engine.source if self._engine else None,
            identity=identity_of(lm),
        )

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        extract = Extractor(features).extract
        return describe_request(
            SchemaAdapter().request(self._lm, extract.config, extract.signature, [], {"text": "."})
        )

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Generator[Reading]:
        workers = self._engine.concurrency if self._engine else dspy.settings.num_threads
        return concurrently(partial(self._read_one, Extractor(features)), texts, workers)

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _read_one(self, extractor: Extractor, text: str) -> Reading:
        cost, shown = Cost(), text
        values = dict.fromkeys(feature.name for feature in extractor.features)
        with dspy.context(lm=self._lm, adapter=SchemaAdapter(cost=cost)):
            while True:
                try:
                    answers = extractor(text=shown).answers
                    for feature in extractor.features:
                        values[feature.name] = encode(feature, answers[feature.name])
                except PromptTooLongError:
                    if len(shown) <= _SHORTEST_CUT:
                        raise
                    shown = shown[: len(shown) * 2 // 3]
                    continue
                except BadReplyError:
                    pass  # the values stay missing; a greedy retry would fail the same way
                return Reading(text, values, was_cut=shown != text, tokens=cost.tokens)
