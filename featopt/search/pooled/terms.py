"""The words and pairs of words in some passages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.features.words import stem

_EXCERPT_CHARS = 140
# Some of scikit-learn's stop words carry meaning: a direction, a request, a denial.
EMPTY_WORDS = ENGLISH_STOP_WORDS - {
    "above", "again", "back", "below", "bill", "call", "cannot", "could", "down", "fire", "how",
    "interest", "less", "more", "never", "nobody", "not", "please", "system", "up", "why",
    "without", "would",
}  # fmt: skip
_WORD = re.compile(rf"[{UNSPACED_LETTERS}?]|\b[^\W\d_{UNSPACED_LETTERS}]{{2,}}(?:'t)?\b")


class Terms:
    """`holds` is a mask (terms, passages). `spellings` has each term's commonest one."""

    def __init__(self, passages: Sequence[str], repeats: Sequence[int] = ()) -> None:
        spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for passage, count in zip(passages, repeats or [1] * len(passages), strict=True):
            for term, spelling in _terms_of(passage):
                spellings[term][spelling] += count
        # A single word comes first, and so wins a tie. No vocabulary may be empty.
        terms = sorted((x for x in spellings if spellings[x].total() > 1), key=lambda x: " " in x)
        self.spellings = [spellings[term].most_common(1)[0][0] for term in terms] or [""]
        self._vectorizer = TfidfVectorizer(analyzer=_stems, vocabulary=terms or [""], binary=True)
        self.holds = csr_array(self._vectorizer.fit_transform(passages).T) > 0

    def weighted(self, texts: Sequence[str]) -> csr_array:
        """TF-IDF, with a row per text."""
        return csr_array(self._vectorizer.transform(texts))


def _stems(text: str) -> list[str]:
    return [term for term, _ in _terms_of(text)]


def _terms_of(text: str) -> Iterator[tuple[str, str]]:
    words = _WORD.findall(text.lower())
    for phrase in (*zip(words), *pairwise(words)):
        if not set(phrase) <= EMPTY_WORDS:
            yield " ".join(map(stem, phrase)), " ".join(phrase)


def excerpt(passage: str, terms: Sequence[str]) -> str:
    """The words around the first of the terms that it has."""
    patterns = (r"\w*\W+".join(re.escape(stem(x)) for x in term.split()) for term in terms)
    found = re.search("|".join(patterns), passage, re.IGNORECASE)
    middle = found.start() if found else 0
    start = max(0, min(middle - _EXCERPT_CHARS // 2, len(passage) - _EXCERPT_CHARS))
    return passage[start : start + _EXCERPT_CHARS].strip()
