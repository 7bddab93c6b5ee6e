"""Tables of raw scores, from what is stored where possible and from a reader otherwise."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from featopt.data.fields import by_field
from featopt.data.parts import has_parts
from featopt.errors import ModelError
from featopt.features.encoding import all_columns, column_places
from featopt.features.feature import Feature
from featopt.readers.base import Reader, Reading
from featopt.readers.code_values import CodeValues
from featopt.runtime import progress
from featopt.runtime.budget import current_meter
from featopt.runtime.cost import Cost
from featopt.store.answers import Answer, Answers, Key
from featopt.store.cache import digest

# Enough that one feature or trial that cannot be read does not stop a run.
_RECENT_READINGS = 600

_Keys = dict[str, dict[str, Key]]  # by text, and then by the feature's name
Wanted = Mapping[str, np.ndarray]  # by feature: a mask of the texts to read, if not all
Reads = tuple[Feature, Sequence[str]]


class ValueSource:
    """Reads no value twice, and counts what it reads."""

    def __init__(self, reader: Reader, cost: Cost) -> None:
        self.reader, self._cost = reader, cost
        self.code = CodeValues()
        self._stored = Answers(reader.record.identity, reader.is_dated)
        self._known: dict[Key, list[float] | None] = {}
        self._cut_texts: set[str] = set()
        self._recent_failures: deque[bool] = deque(maxlen=_RECENT_READINGS)
        self._last_failure = ""

    @cached_property
    def draft(self) -> "ValueSource":
        """That of the reader's cheaper form, if it has one."""
        return self if (cheaper := self.reader.draft) is self.reader else self.beside(cheaper)

    def beside(self, reader: Reader) -> "ValueSource":
        """Another reader's, whose reads count with these."""
        return ValueSource(reader, self._cost)

    def table(
        self,
        texts: Sequence[str],
        features: Sequence[Feature],
        title: str = "Reading",
        wanted: Wanted | None = None,
    ) -> pd.DataFrame:
        """A row per text and the features' columns. An empty text's values are missing."""
        table = self.code.table(texts, [x for x in features if x.code])
        asked = [feature for feature in features if not feature.code]
        places = dict(zip((x.name for x in asked), column_places(asked), strict=True))
        numbers = np.full((len(texts), len(all_columns(asked))), np.nan)
        for rows, parts, own in by_field(texts, asked):
            keys = self._keys(parts, own, {x: y[rows] for x, y in (wanted or {}).items()})
            self._recall(keys)
            self._read(keys, own, title)
            for row, part in zip(rows, parts, strict=True):
                for name, key in keys.get(part, {}).items():
                    numbers[row, places[name]] = self._known[key] or np.nan
        read = pd.DataFrame(numbers, columns=all_columns(asked))
        return read if table.columns.empty else read.join(table)[all_columns(features)]

    def read_ahead(self, reads: Iterable[Reads]) -> None:
        """Gives a server at once what `table` will be asked for piece by piece."""
        texts_of: dict[Feature, list[str]] = defaultdict(list)
        for feature, own in reads:
            texts_of[feature] += own
        # A table has one feature of a name, so its namesakes wait for their turn.
        features = {x.name: x for x in texts_of if not (x.code or self.reader.joint)}
        texts = list(dict.fromkeys(text for x in features.values() for text in texts_of[x]))
        index = pd.Index(texts, dtype=object)
        wanted = {name: index.isin(texts_of[x]) for name, x in features.items()}
        if texts:
            self.table(texts, list(features.values()), wanted=wanted)

    def forget(self) -> None:
        """Frees the memory of the values so far. The cache still has them."""
        self._known.clear()

    def take_as_known(
        self, texts: Sequence[str], features: Sequence[Feature], table: pd.DataFrame
    ) -> None:
        """Values that a result already holds cost no read."""
        for rows, parts, own in by_field(texts, [x for x in features if not x.code]):
            keys = self._keys(parts, own)
            for feature in own:
                for part, value in zip(parts, table[feature.columns].to_numpy()[rows], strict=True):
                    if not np.isnan(value).any():
                        self._known[keys[part][feature.name]] = value.tolist()

    def known_rows(self, texts: Sequence[str], features: Sequence[Feature]) -> list[int]:
        """The places of the texts whose values would cost no read."""
        is_known = np.ones(len(texts), dtype=bool)
        for rows, parts, own in by_field(texts, [x for x in features if not x.code]):
            keys = self._keys(parts, own)
            is_known[rows] &= [all(x in self._known for x in keys[y].values()) for y in parts]
        return np.flatnonzero(is_known).tolist()

    def problems(self, features: Sequence[Feature]) -> list[str]:
        """What went wrong in the reads so far, and in these features' code, for the user."""
        found = self.code.problems(features)
        if self._cost.missing_reads:
            found.append(
                f"{self._cost.missing_reads} of {self._cost.reads} values could not be read, "
                f"and are missing. {self._last_failure}".strip()
            )
        if self._cut_texts:
            part = "two ends" if all(map(has_parts, self._cut_texts)) else "start"
            found.append(
                f"Texts too long for the reader, and read from their {part} only: "
                f"{len(self._cut_texts)}."
            )
        return found

    def too_many_failures(self, of_what: str) -> ModelError:
        return ModelError(
            f"{self.reader.record.model} gave no valid answer for most of {of_what}. "
            f"{self._last_failure} What was read is kept: mend the server and run this again, or "
            "use a larger reader."
        )

    def _keys(
        self, texts: Sequence[str], features: Sequence[Feature], wanted: Wanted | None = None
    ) -> _Keys:
        reader, record = self.reader, self.reader.record
        if reader.joint and features:
            shared = reader.fingerprint(features)
            asked = {feature.name: [shared, feature.name] for feature in features}
        else:
            asked = {feature.name: [reader.fingerprint([feature])] for feature in features}
        models = [("value", record.kind, model) for model in (record.identity, record.model)]
        stems = {name: [digest(x, *parts) for x in models] for name, parts in asked.items()}
        keys: _Keys = {text: {} for text in texts if text.strip()}
        for name, (shared, own) in stems.items():
            for text in compress(texts, wanted[name]) if wanted and name in wanted else keys:
                if text in keys:
                    keys[text][name] = Key(digest(shared, text), digest(own, text))
        return keys

    def _recall(self, keys: _Keys) -> None:
        meter = current_meter()
        text_of = {x: text for text in keys for x in keys[text].values() if x not in self._known}
        meter.allow_reads(len(text_of))
        for key, answer in self._stored.find(list(text_of)).items():
            if answer.content["was_cut"] and answer.content.get("at") != self.reader.cuts_at:
                continue  # more of the text may fit now
            self._stored.charge(key, answer)
            if not answer.was_cached:
                meter.note_reads(1, answer.tokens, seconds=None)
            self._remember(key, answer, text_of[key])

    def _read(self, keys: _Keys, features: Sequence[Feature], title: str) -> None:
        unread: dict[tuple[Feature, ...], list[str]] = defaultdict(list)
        for text, by_name in keys.items():
            lacking = {name for name, key in by_name.items() if key not in self._known}
            if absent := [each for each in features if each.name in lacking]:
                unread[tuple(features if self.reader.joint else absent)].append(text)
        if not unread:
            return
        if len(unread) > len(features):  # a few large batches keep a GPU busier than many small
            unread = {
                (x,): [t for own, ts in unread.items() if x in own for t in ts] for x in features
            }
        meter, total = current_meter(), sum(len(x) * len(texts) for x, texts in unread.items())
        jobs, since = [(texts, x) for x, texts in unread.items() if texts], time.monotonic()
        with (
            progress.counter(title, total) as advance,
            closing(self.reader.read_each(jobs)) as waves,
        ):
            for readings in filter(None, waves):
                self._keep(readings, keys)
                count = sum(len(each.values) for each in readings)
                seconds, since = time.monotonic() - since, time.monotonic()
                meter.note_reads(count, sum(each.tokens for each in readings), seconds)
                advance(count)

    def _keep(self, readings: list[Reading], keys: _Keys) -> None:
        answers, text_of = {}, {}
        for reading in readings:
            cut = {"at": self.reader.cuts_at} if reading.was_cut else {}
            for place, (name, value) in enumerate(reading.values.items()):
                text_of[key := keys[reading.text][name]] = reading.text
                answers[key] = Answer(
                    {"value": value, "was_cut": reading.was_cut, **cut},
                    tokens=0 if place else reading.tokens,
                    has_failed=value is None,
                )
            self._last_failure = reading.failure or self._last_failure
            self._recent_failures.append(not any(reading.values.values()))
        self._stored.keep(answers)
        for key, answer in answers.items():
            self._remember(key, answer, text_of[key])
        if sum(self._recent_failures) > _RECENT_READINGS / 2:
            raise self.too_many_failures("the latest requests")

    def _remember(self, key: Key, answer: Answer, text: str) -> None:
        if key not in self._known:
            self._known[key] = answer.content["value"]
            self._cost.reads += 1
            self._cost.cached_reads += answer.was_cached
            self._cost.missing_reads += answer.has_failed
        if answer.content["was_cut"]:
            self._cut_texts.add(text)
