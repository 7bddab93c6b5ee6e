"""A statement's siblings say the same of another subject that the texts have."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.preprocessing import normalize

from featopt.features.words import content_words, stem

_MIN_USES, _MIN_LIKENESS, _MOST = 12, 0.65, 3
_TOKEN = re.compile(r"\w+|[.,!?]")


class Siblings:
    """Two words are alike if they stand between the same neighbours, as "food" and "service" do.
    A small model, which has not seen the texts, offers "hotel" or "product" instead."""

    def __init__(self, texts: Sequence[str]) -> None:
        contexts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            tokens = ["", *_TOKEN.findall(text.casefold()), ""]
            for before, word, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
                if word.isalpha() and word not in ENGLISH_STOP_WORDS:
                    contexts[word].update((f"{before} _", f"_ {after}"))
        self._words = [x for x, own in contexts.items() if own.total() >= 2 * _MIN_USES]
        counts = DictVectorizer().fit_transform([*(contexts[x] for x in self._words), {"": 1}])
        self._vectors = normalize(counts.sqrt())

    def of(self, statement: str) -> list[str]:
        """With one word exchanged: that which has the closest match."""
        own = [x for x in content_words(statement) if x in self._words]
        matches = {word: self._matches(word, statement) for word in own}
        word = max(own, key=lambda x: max(matches[x].values(), default=0), default="")
        place = re.compile(rf"\b{re.escape(word)}\b", re.IGNORECASE)
        return [place.sub(other, statement) for other in matches.get(word, ())]

    def _matches(self, word: str, statement: str) -> dict[str, float]:
        likeness = self._vectors @ self._vectors[self._words.index(word)].toarray()[0]
        said = set(map(stem, content_words(statement)))
        close = [at for at in np.argsort(-likeness, kind="stable") if likeness[at] >= _MIN_LIKENESS]
        new = [at for at in close if stem(self._words[at]) not in said]
        return {self._words[at]: likeness[at] for at in new[:_MOST]}
