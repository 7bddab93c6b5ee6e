"""For a long list of topics: each text is read only for those that are near it in meaning."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from featopt.engines.helper_models import Embedder
from featopt.features.feature import Feature
from featopt.readers.base import Reader, Reading, Shortlist, Waves
from featopt.store.cache import digest

NEAREST = 8  # statements to a text


class ShortlistReader(Reader):
    """The other `statements` get a score of 0. One that is not among them is read in every text."""

    def __init__(
        self,
        reader: Reader,
        embedder: Embedder,
        statements: Sequence[str],
        nearest: int = NEAREST,
    ) -> None:
        self._reader: Reader = reader._reader if isinstance(reader, ShortlistReader) else reader
        self._embedder, self._statements, self._nearest = embedder, list(statements), nearest
        self._vectors = embedder(self._statements)
        self.types, self.on_cpu, self.joint = reader.types, reader.on_cpu, reader.joint
        self.lm, self.models = reader.lm, reader.models
        shortlist = Shortlist(embedder=embedder.name, statements=self._statements, nearest=nearest)
        self.record = reader.record.model_copy(update={"shortlist": shortlist})
        self._stamp = digest(shortlist.model_dump())

    @property
    def draft(self) -> Reader:
        return self._reader.draft

    def fingerprint(self, features: Sequence[Feature]) -> object:
        own = self._reader.fingerprint(features)
        return (
            [own, self._stamp] if any(x.description in self._statements for x in features) else own
        )

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Waves:
        likeness = self._embedder(texts) @ self._vectors.T
        is_near = likeness >= np.sort(likeness, axis=1)[:, [-self._nearest]]
        near_texts = dict(zip(self._statements, is_near.T, strict=True))
        for feature in features:
            asked = near_texts.get(feature.description, np.ones(len(texts), dtype=bool))
            yield [Reading(text, {feature.name: [0.0]}) for text in compress(texts, ~asked)]
            yield from self._reader.read(list(compress(texts, asked)), [feature])

    def close(self) -> None:
        self._reader.close()
