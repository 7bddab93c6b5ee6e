"""The words of a definition that carry its meaning."""

import re

_REPORTING = {
    "contains", "describes", "discusses", "expresses", "includes", "indicates", "mentions",
    "provides", "refers", "reports", "says", "states", "talks", "text", "writer",
}  # fmt: skip
# Shorter than a usual stop list, which would make "above" and "below" the same.
_EMPTY_WORDS = _REPORTING | {
    "a", "about", "an", "and", "any", "are", "as", "at", "be", "been", "being", "by", "did", "do",
    "does", "for", "had", "has", "have", "in", "is", "it", "its", "of", "on", "or", "some",
    "someone", "something", "that", "the", "their", "there", "they", "this", "to", "was", "were",
    "whether", "which", "who", "with",
}  # fmt: skip


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]s\b", "", text.casefold()))


def content_words(text: str) -> list[str]:
    return [word for word in words_of(text) if word not in _EMPTY_WORDS]


def stems(text: str) -> set[str]:
    return set(map(stem, content_words(text)))


def stem(word: str) -> str:
    """Crude, but it brings "miss", "misses" and "missed" together."""
    return re.sub(r"(?<=...)(ness|ity|ions?|ings?|ed|es|ly|e|(?<!s)s)$", "", word)
