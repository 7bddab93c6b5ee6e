"""Keeps out the proposals that the user does not want, or that the reader cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass

from featopt.features.feature import Feature, Rejection
from featopt.features.words import stems
from featopt.readers.base import can_read
from featopt.readers.value_source import ValueSource
from featopt.search.wording import same_meaning

# Read beside the definitions. A small chat model says yes to any topic, and this gives it away.
_CONTROL = "The text is written in one paragraph."


@dataclass(frozen=True)
class Exclusions:
    avoided_topics: Sequence[str]
    dropped: Sequence[Feature]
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
            if (stems(topic) and stems(topic) <= said) or self._is_about(words, topic):
                return f"it is about {topic!r}, which you asked to avoid"
        return None

    def _is_about(self, words: str, topic: str) -> bool:
        about = Feature(name="is_about", description=f"This is about {topic}.")
        control, own = self.values.table([_CONTROL, words], [about])[about.name] > 0.5
        note = f"The reader finds {topic!r} in any definition, so only those words were kept out."
        if control and note not in self.notes:
            self.notes.append(note)
        return own and not control
