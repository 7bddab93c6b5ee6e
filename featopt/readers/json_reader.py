"""The paper's reader: one JSON reply per text, holding every feature's value."""

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import dspy

from featopt.engines.connect import (
    concurrency_limit_for,
    engine_of,
    identity_of,
    is_dated,
    is_served,
    name_of,
)
from featopt.errors import BadReplyError, RequestFailedError
from featopt.features.encoding import encode
from featopt.features.feature import Feature, FeatureType
from featopt.modules.adapter import SchemaAdapter, describe_request
from featopt.modules.extractor import Extractor
from featopt.modules.prompting import read_start_that_fits
from featopt.readers.base import Reader, ReaderRecord, Reading, Waves
from featopt.readers.probes import check_schema
from featopt.runtime import context
from featopt.runtime.concurrency import in_waves


class JSONReader(Reader):
    kind = "json"
    joint = True
    types = frozenset(get_args(FeatureType))

    def __init__(self, lm: dspy.BaseLM) -> None:
        self.lm, self._engine = lm, engine_of(lm)
        self.models: Sequence[Any] = [self._engine] if self._engine else []
        self._limit = concurrency_limit_for(lm)
        if not (self._engine and self._engine.is_in_process):
            self.cuts_at = f"window {self._engine and self._engine.context_window}"
        self.on_cpu = bool(self._engine and self._engine.on_cpu)
        self.record = ReaderRecord(
            kind=self.kind,
            model=name_of(lm),
            source=self._engine.source if self._engine else None,
            identity=identity_of(lm),
            layout=self._layout(),
        )

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        extract = Extractor(features).extract
        return describe_request(
            SchemaAdapter().request(self.lm, extract.config, extract.signature, [], {"text": "."})
        )

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Waves:
        for together in [features] if self.joint else [[feature] for feature in features]:
            extractor = Extractor(together)
            yield from in_waves(partial(self._extract, extractor), texts, self._limit)

    def check(self) -> None:
        if is_served(self.lm):
            check_schema(self.lm)

    def is_dated(self) -> bool:
        return is_dated(self.lm)

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _layout(self) -> str:
        if self.joint:
            return "joint"
        return "packed" if self._engine and self._engine.is_in_process else "ordered"

    def _extract(self, extractor: Extractor, text: str) -> Reading:
        adapter, features = SchemaAdapter(), extractor.features
        try:
            with context.using(text=text), dspy.context(lm=self.lm, adapter=adapter):
                reply, was_cut = read_start_that_fits(text, lambda shown: extractor(text=shown))
        except (BadReplyError, RequestFailedError) as error:
            missing: dict[str, list[float] | None] = {feature.name: None for feature in features}
            return Reading(text, missing, tokens=adapter.tokens, failure=str(error))
        values: dict[str, list[float] | None] = {
            feature.name: encode(feature, reply.answers[feature.name]) for feature in features
        }
        return Reading(text, values, was_cut, adapter.tokens)


class SeparateJSONReader(JSONReader):
    """One reply per text and feature, so that no value depends on the other features."""

    kind = "separate_json"
    joint = False
