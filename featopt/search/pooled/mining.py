"""Finds small groups of texts that share something predictive."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.neighbors import kneighbors_graph

from featopt.data.dataset import Dataset
from featopt.data.labels import Label
from featopt.search.pooled.wording import stem

_TEXTS_SHOWN = 4
_FEWEST_TEXTS = 3
_EXCERPT_CHARS = 140
_NEIGHBOURS = 8
# Some of scikit-learn's stop words carry meaning: a direction, a request, a denial.
_EMPTY_WORDS = ENGLISH_STOP_WORDS - {
    "again", "back", "bill", "call", "cannot", "could", "down", "fire", "how", "interest", "less",
    "more", "never", "nobody", "not", "please", "system", "up", "why", "would",
}  # fmt: skip
_LINK = re.compile(r"https?://\S+")
_WORD = re.compile(r"\b[^\W\d_]{2,}(?:'t)?\b")


@dataclass(frozen=True)
class Pattern:
    rows: tuple[int, ...]
    excerpts: tuple[str, ...]
    term: str


def sides(data: Dataset) -> np.ndarray:
    """A mask (rows, sides) for each class, or for the high and the low third of a score."""
    if data.classes:
        return data.targets[:, None] == np.unique(data.targets)
    low, high = np.quantile(data.targets, [1 / 3, 2 / 3])
    if low == high:
        return np.column_stack([data.targets > high, data.targets < low])
    return np.column_stack([data.targets >= high, data.targets <= low])


class Miner:
    """Each pattern is judged on the rows that earlier ones left uncovered, so that they differ.

    `vectors` are the texts' embeddings, if there are any.
    """

    def __init__(self, data: Dataset, vectors: np.ndarray | None) -> None:
        self._texts = [" ".join(_LINK.sub(" ", text).split()) for text in data.texts]
        self._sides = sides(data)
        self._holds, self._terms = _term_table(self._texts, data.classes)
        self._vectors = np.zeros((len(data), 0)) if vectors is None else vectors
        self._near = csr_array((0, len(data)))
        if vectors is not None:
            count = min(_NEIGHBOURS, len(data))
            self._near = csr_array(kneighbors_graph(vectors, count, include_self=True))
        self._unused_terms = np.ones(len(self._terms), dtype=bool)
        self._unused_centres = np.ones(self._near.shape[0], dtype=bool)
        self.uncover()

    def patterns(self, errors: np.ndarray | None = None) -> Iterator[Pattern]:
        """The strongest first. Given `errors`, a mask of rows, each pattern holds some of those.

        Terms get two turns in three, since a model names them more exactly than neighbourhoods.
        """
        finders = (self._by_term, self._by_neighbourhood, self._by_term)
        while True:
            found = False
            for pattern in filter(None, (find(errors) for find in finders)):
                found = True
                yield pattern
            if not found:
                return

    def uncover(self) -> None:
        """Let later patterns hold rows that earlier ones did."""
        self._uncovered = self._sides.copy()

    def _by_term(self, errors: np.ndarray | None) -> Pattern | None:
        if (best := self._strongest(self._holds.T, self._unused_terms, errors)) is None:
            return None
        term, rows = best
        return self._pattern(rows, self._terms[term])

    def _by_neighbourhood(self, errors: np.ndarray | None) -> Pattern | None:
        if (best := self._strongest(self._near, self._unused_centres, errors)) is None:
            return None
        centre, rows = best
        rows = rows[np.argsort(-self._vectors[rows] @ self._vectors[centre], kind="stable")]
        # The term that most sets these rows apart keeps the naming on course.
        shared, overall = (x.sum(axis=0) for x in (self._holds[rows[:_TEXTS_SHOWN]], self._holds))
        telling = (shared - 1) * np.log(len(self._texts) / overall)
        term = self._terms[telling.argmax()] if telling.max(initial=0) > 0 else ""
        return self._pattern(rows, term)

    def _strongest(
        self, groups: csr_array, unused: np.ndarray, errors: np.ndarray | None
    ) -> tuple[int, np.ndarray] | None:
        """Use up the best of `groups`, a mask of rows each. Returns it and the rows it covered."""
        uncovered, others = self._uncovered, ~self._sides
        inside = groups @ uncovered
        rate = np.maximum(inside, 1e-9) / np.maximum(uncovered.sum(axis=0), 1)
        other_rate = (groups @ others + 1) / (others.sum(axis=0) + 2)
        # Unlike a z-score, coverage times log ratio does not favour common words.
        strength = np.sqrt(inside) * np.log(rate / other_rate / 2) * (inside >= _FEWEST_TEXTS)
        # Turn to the sides that earlier patterns have explained least.
        strength *= unused[:, None] * uncovered.sum(axis=0) / np.maximum(self._sides.sum(axis=0), 1)
        if errors is not None:
            strength *= np.sqrt(groups @ (uncovered & errors[:, None]))
        if strength.max(initial=0) <= 0:
            return None
        group, side = np.unravel_index(strength.argmax(), strength.shape)
        rows = np.flatnonzero(uncovered[:, side] * groups[[group]].toarray()[0])
        unused[group] = uncovered[rows] = False
        return int(group), rows

    def _pattern(self, rows: np.ndarray, term: str) -> Pattern:
        shown = rows[:_TEXTS_SHOWN].tolist()
        return Pattern(tuple(shown), tuple(_excerpt(self._texts[row], term) for row in shown), term)


def _term_table(texts: Sequence[str], labels: Sequence[Label]) -> tuple[csr_array, list[str]]:
    """Which text holds which word or pair of words, and each one's commonest spelling.

    A label's own name is no term: what is named from it would only be rejected as a leak.
    """
    banned = {stem(str(label).lower()) for label in labels}
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def terms_of(text: str) -> Iterator[str]:
        words = _WORD.findall(text.lower())
        for phrase in (*zip(words), *pairwise(words)):
            if not set(phrase) <= _EMPTY_WORDS and banned.isdisjoint(map(stem, phrase)):
                spellings[term := " ".join(map(stem, phrase))][" ".join(phrase)] += 1
                yield term

    counter = CountVectorizer(analyzer=terms_of, binary=True, min_df=_FEWEST_TEXTS, dtype=float)
    try:
        holds = csr_array(counter.fit_transform(texts))
    except ValueError:  # no word is in three texts
        return csr_array((len(texts), 0)), []
    terms = counter.get_feature_names_out()
    order = np.argsort([" " in term for term in terms], kind="stable")  # a single word wins a tie
    return holds[:, order], [spellings[term].most_common(1)[0][0] for term in terms[order]]


def _excerpt(text: str, term: str) -> str:
    """The words around the term."""
    if len(text) <= _EXCERPT_CHARS:
        return text
    found = re.search(r"\b" + r"\w*\W+".join(map(stem, term.split())), text, re.IGNORECASE)
    middle = found.start() if found else 0
    start = max(0, min(middle - _EXCERPT_CHARS // 2, len(text) - _EXCERPT_CHARS))
    return text[start : start + _EXCERPT_CHARS].strip()
