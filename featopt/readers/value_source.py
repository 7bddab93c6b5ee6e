"""Tables of values, from the cache where possible and from a reader otherwise."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pandas as pd

from featopt import progress
from featopt.cost import Cost
from featopt.features.encoding import all_columns, chance_columns, column_places
from featopt.features.feature import Feature
from featopt.readers.base import Reader
from featopt.readers.code_values import CodeValues
from featopt.store.cache import Cache, digest


class ValueSource:
    """Reads no value twice, and counts what it reads."""

    def __init__(self, reader: Reader, cost: Cost) -> None:
        self.reader, self._cost = reader, cost
        self.code = CodeValues()
        self._cache = Cache(on_disk=reader.record.identity is not None)
        # Failures are kept here but not on disk, so that a later run tries them again.
        self._known: dict[str, list[float] | None] = {}
        self._cut_texts: set[str] = set()

    def table(
        self, texts: Sequence[str], features: Sequence[Feature], title: str = "Reading"
    ) -> pd.DataFrame:
        """A row per text and the features' columns. An empty text's values are missing."""
        asked = [feature for feature in features if not feature.code]
        stems = self._key_stems(asked) if asked else {}
        keys = {
            text: {name: digest(stem, text) for name, stem in stems.items()}
            for text in texts
            if text.strip()
        }
        self._fill(keys, asked, title)
        columns = all_columns(features)
        numbers = np.full((len(texts), len(columns)), np.nan)
        for feature, own in zip(features, column_places(features), strict=True):
            if feature.code:
                numbers[:, own] = self.code.table(texts, [feature])
            else:
                for row, text in enumerate(texts):
                    if text in keys and (value := self._known[keys[text][feature.name]]):
                        numbers[row, own] = value
        return pd.DataFrame(numbers, columns=columns)

    def chance_columns(self, features: Sequence[Feature]) -> list[bool]:
        return chance_columns(features, self.reader.record.is_soft)

    def problems(self, features: Sequence[Feature]) -> list[str]:
        """What went wrong in the reads so far, and in these features' code, for the user."""
        found = self.code.problems(features)
        if self._cost.missing_reads:
            found.append(
                f"{self._cost.missing_reads} of {self._cost.reads} values could not be read, "
                "and are missing."
            )
        if self._cut_texts:
            found.append(
                f"Texts too long for the reader, and read from their start only: "
                f"{len(self._cut_texts)}."
            )
        return found

    def _key_stems(self, features: Sequence[Feature]) -> dict[str, str]:
        reader, record = self.reader, self.reader.record
        model = ("value", record.kind, record.identity)
        if reader.joint:
            shared = reader.fingerprint(features)
            return {feature.name: digest(model, shared, feature.name) for feature in features}
        return {feature.name: digest(model, reader.fingerprint([feature])) for feature in features}

    def _fill(
        self, keys: dict[str, dict[str, str]], features: Sequence[Feature], title: str
    ) -> None:
        unread: dict[tuple[Feature, ...], list[str]] = defaultdict(list)
        for text, by_name in keys.items():
            absent = [each for each in features if not self._recall(by_name[each.name], text)]
            if absent:
                unread[tuple(features if self.reader.joint else absent)].append(text)
        if not unread:
            return
        total = sum(len(wanted) * len(texts) for wanted, texts in unread.items())
        with progress.counter(title, total) as advance:
            for wanted, texts in unread.items():
                with closing(self.reader.read(texts, wanted)) as readings:
                    for reading in readings:
                        by_name = keys[reading.text]
                        values = {by_name[name]: value for name, value in reading.values.items()}
                        self._remember(values, reading.text, reading.was_cut)
                        self._cost.tokens += reading.tokens
                        self._cache.put(
                            {
                                key: {"value": value, "was_cut": reading.was_cut}
                                for key, value in values.items()
                                if value is not None
                            }
                        )
                        advance(len(values))

    def _recall(self, key: str, text: str) -> bool:
        if key not in self._known and (entry := self._cache.get(key)):
            self._remember({key: entry["value"]}, text, entry["was_cut"])
            self._cost.cached_reads += 1
        return key in self._known

    def _remember(self, values: dict[str, list[float] | None], text: str, was_cut: bool) -> None:
        for key, value in values.items():
            if key not in self._known:
                self._known[key] = value
                self._cost.reads += 1
                self._cost.missing_reads += value is None
        if was_cut:
            self._cut_texts.add(text)
