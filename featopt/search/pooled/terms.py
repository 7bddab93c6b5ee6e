"""The distinct sentences of some texts, and the terms in them. A property often lives in one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.features.words import stem
from featopt.targets.labels import Label

_EXCERPT_CHARS = 140
# Some of scikit-learn's stop words carry meaning: a direction, a request, a denial.
_EMPTY_WORDS = ENGLISH_STOP_WORDS - {
    "above", "again", "back", "below", "bill", "call", "cannot", "could", "down", "fire", "how",
    "interest", "less", "more", "never", "nobody", "not", "please", "system", "up", "why",
    "without", "would",
}  # fmt: skip
_LINK = re.compile(r"https?://\S+")
_BREAK = re.compile(r"(?<=[.!?])\s+(?=[^\W\da-z])|\n")
_WORD = re.compile(rf"[{UNSPACED_LETTERS}]|\b[^\W\d_{UNSPACED_LETTERS}]{{2,}}(?:'t)?\b")


def distinct_sentences(texts: Sequence[str]) -> tuple[list[str], csr_array]:
    """The sentences, those nearest the start of a text first, and a mask (sentences, texts)."""
    found = sorted(
        (place, row, " ".join(part.split()))
        for row, text in enumerate(texts)
        for place, part in enumerate(filter(str.strip, _BREAK.split(_LINK.sub(" ", text))))
    )
    numbers: dict[str, int] = {}
    sentences = [numbers.setdefault(sentence, len(numbers)) for *_, sentence in found]
    places = (sentences, [row for _, row, _ in found])
    return list(numbers), csr_array((np.ones(len(found)), places), (len(numbers), len(texts))) > 0


def term_table(sentences: Sequence[str], labels: Sequence[Label]) -> tuple[csr_array, list[str]]:
    """A mask (terms, sentences) of words and pairs of words, and each one's commonest spelling.

    A label's own name is no term: what is named from it would only be rejected as a leak.
    """
    banned = {stem(str(label).lower()) for label in labels}
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def terms_of(sentence: str) -> Iterator[str]:
        words = _WORD.findall(sentence.lower())
        for phrase in (*zip(words), *pairwise(words)):
            if not set(phrase) <= _EMPTY_WORDS and banned.isdisjoint(map(stem, phrase)):
                spellings[term := " ".join(map(stem, phrase))][" ".join(phrase)] += 1
                yield term

    counter = CountVectorizer(analyzer=terms_of, binary=True, dtype=float)
    try:
        holds = csr_array(counter.fit_transform(sentences).T)
    except ValueError:  # there is no word at all
        return csr_array((0, len(sentences))), []
    terms = counter.get_feature_names_out()
    order = np.argsort([" " in term for term in terms], kind="stable")  # a single word wins a tie
    return holds[order], [spellings[term].most_common(1)[0][0] for term in terms[order]]


def excerpt(sentence: str, term: str) -> str:
    """The words around the term."""
    found = re.search(r"\b" + r"\w*\W+".join(map(stem, term.split())), sentence, re.IGNORECASE)
    middle = found.start() if found else 0
    start = max(0, min(middle - _EXCERPT_CHARS // 2, len(sentence) - _EXCERPT_CHARS))
    return sentence[start : start + _EXCERPT_CHARS].strip()
