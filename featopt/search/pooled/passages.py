"""Texts cut into clauses. A property often lives in one, and the others mislead a small model."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.data.fields import contents_of
from featopt.data.parts import opening_of
from featopt.data.sentences import sentences_of
from featopt.engines.helper_models import Embedder
from featopt.search.pooled.terms import Terms

_MAX_PASSAGES = 12_000  # past this, a text's neighbouring clauses are joined
_LINK = re.compile(r"https?://\S+")
_CLAUSE_END = re.compile(
    r";\s|\.\.+\s*|,?\s(?:but|however|although),?\s|,\sand\s|(?:,|\sand)\s(?=(?:the|our|I|we|it)\s)"
    r"|[\uff0c\uff1b]|,?\s(?:aber|jedoch|pero|mais|maar|\u043d\u043e)\s",
    re.IGNORECASE,
)
_WORD = re.compile(rf"[{UNSPACED_LETTERS}]{{1,2}}|[^\s{UNSPACED_LETTERS}]+")
_MIN_CLAUSE_WORDS = 2
_WEIGHT_OF_TERMS = 0.4


class Passages:
    """The distinct passages of some texts, and how alike they are."""

    def __init__(self, texts: Sequence[str], embed: Embedder | None) -> None:
        parts = [
            (row, field, clauses_of(content))
            for row, text in enumerate(texts)
            for field, content in (contents_of(text) or {"": text}).items()
        ]
        most = _most_for_each([len(clauses) for _, _, clauses in parts])
        found = [(row, (field, x)) for row, field, clauses in parts for x in joined(clauses, most)]
        numbers: dict[tuple[str, str], int] = {}
        own = [numbers.setdefault(passage, len(numbers)) for _, passage in found]
        self.texts, self.embed = [passage for _, passage in numbers], embed
        self.fields = np.array([field for field, _ in numbers])  # "" in a text with none
        places = (own, [row for row, _ in found])
        self.rows = csr_array((np.ones(len(found)), places), (len(numbers), len(texts))) > 0
        self.terms = Terms(self.texts, np.bincount(own).tolist())
        self._words = self.terms.weighted(self.texts)
        vectors = embed(self.texts) if embed else np.zeros((len(numbers), 1))
        # What all the texts share would make any two look alike.
        self._centre = vectors.mean(axis=0)
        self.vectors = normalize(vectors - self._centre)

    def __len__(self) -> int:
        return len(self.texts)

    def likeness(self, chosen: Sequence[int] | np.ndarray) -> np.ndarray:
        """A kernel on meaning and wording, with a row per passage and a column per chosen one."""
        cosines = self.vectors @ self.vectors[chosen].T
        shared = (self._words @ self._words[chosen].T).toarray()
        return (cosines + cosines.clip(0) ** 2) / 2 + _WEIGHT_OF_TERMS * shared

    def likeness_to(self, statement: str) -> np.ndarray:
        shared = (self._words @ self.terms.weighted([statement]).T).toarray()[:, 0]
        if self.embed is None:
            return shared
        return self.vectors @ (self.embed([statement])[0] - self._centre) + shared / 4

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """A text has a property as far as any of its passages does."""
        return self.rows.multiply(values[:, None]).max(axis=0).toarray().ravel()


def clauses_of(text: str) -> list[str]:
    sentences = sentences_of(_LINK.sub(" ", text) if _LINK.sub("", text).strip() else text)
    return [" ".join(x.split()) for sentence in sentences for x in _clauses(sentence)]


def _most_for_each(counts: list[int]) -> int:
    """The longest texts are the first to have their clauses joined."""
    limits = range(1, max(counts) + 1)
    return max(bisect(limits, _MAX_PASSAGES, key=lambda x: np.minimum(counts, x).sum()), 1)


def joined(clauses: list[str], most: int) -> list[str]:
    edges = np.linspace(0, len(clauses), min(most, len(clauses)) + 1).round().astype(int)
    return [" ".join(clauses[start:end]) for start, end in pairwise(edges)]


def _clauses(sentence: str) -> list[str]:
    speaker = opening_of(sentence)
    clauses, start, sentence = [], 0, sentence.removeprefix(speaker)
    for found in _CLAUSE_END.finditer(sentence):
        sides = (sentence[start : found.start()], sentence[found.end() :])
        if min(len(_WORD.findall(side)) for side in sides) >= _MIN_CLAUSE_WORDS:
            clauses.append(sides[0])
            start = found.end()
    return [speaker + clause for clause in (*clauses, sentence[start:])]
