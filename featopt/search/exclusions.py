"""Keeps out the proposals that the user does not want, or that the reader cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featopt.features.feature import Feature, Rejection
from featopt.features.words import stems
from featopt.readers.base import can_read
from featopt.readers.value_source import ValueSource
from featopt.search.wording import same_meaning

# Read beside the definitions. A small chat model says yes to any topic, and this gives it away.
_CONTROL = "The text is written in one paragraph."
_TEXTS_COMPARED, _FEWEST_FOUND = 64, 3


@dataclass(frozen=True)
class Exclusions:
    avoided_topics: Sequence[str]
    dropped: Sequence[Feature]
    texts: Sequence[str]
    values: ValueSource
    notes: list[str]

    def __call__(self, features: Sequence[Feature], rejected: list[Rejection]) -> list[Feature]:
        """Those that may stay. The others are added to `rejected`, once each."""
        kept = []
        for feature in features:
            if not (reason := self._fault(feature)):
                kept.append(feature)
            elif all(each.feature != feature for each in rejected):
                rejected.append(Rejection(name=feature.name, reason=reason, feature=feature))
        return kept

    def _fault(self, feature: Feature) -> str | None:
        if not can_read(self.values.reader, feature):
            return f"the reader cannot read a feature of type {feature.type}"
        if any(same_meaning(feature.description, each.description) for each in self.dropped):
            return "you dropped it"
        words = " ".join(dict.fromkeys([feature.description, feature.question, *feature.values]))
        said = stems(f"{feature.name} {words}")
        for topic in self.avoided_topics:
            is_named = stems(topic) and stems(topic) <= said
            if is_named or (self._is_about(words, topic) and not self._is_wider(feature, topic)):
                return f"it is about {topic!r}, which you asked to avoid"
        return None

    def _is_about(self, words: str, topic: str) -> bool:
        control, own = self._holds(_about(topic), [_CONTROL, words])
        note = f"The reader finds {topic!r} in any definition, so only those words were kept out."
        if control and note not in self.notes:
            self.notes.append(note)
        return own and not control

    def _is_wider(self, feature: Feature, topic: str) -> bool:
        """A reader takes "a politician" to be about any one of them. The texts tell the two apart,
        if the reader finds the topic in some: most of those with the feature then lack it."""
        if feature.type != "bool":
            return False
        texts = self.texts[:_TEXTS_COMPARED]
        if (on_topic := self._holds(_about(topic), texts)).sum() < _FEWEST_FOUND:
            return False
        found = self._holds(feature, texts)
        return found.sum() >= _FEWEST_FOUND and on_topic[found].mean() < 0.5

    def _holds(self, feature: Feature, texts: Sequence[str]) -> np.ndarray:
        return self.values.table(texts, [feature])[feature.name].to_numpy() > 0.5


def _about(topic: str) -> Feature:
    return Feature(name="is_about", description=f"This is about {topic}.")
