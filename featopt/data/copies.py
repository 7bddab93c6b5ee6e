"""Which rows are copies of each other, and so must not be on both sides of a split."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from zlib import crc32

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from featopt.data.dataset import MIN_GROUPS, UNSPACED_LETTERS, text_key

_WORD = re.compile(rf"[^\W{UNSPACED_LETTERS}]+|\w")
_IDENTIFIER = re.compile(r"(?<![!-~])[!-~]*?(?:[0-9@]|://)[!-~]*|\d+")
_ENDS = 1000  # characters at each end of a long text, by which it is compared
_NEAR = 0.7  # the Jaccard similarity of two texts' words and word pairs
_BOILERPLATE = 0.2  # a word or pair in this share of the texts says nothing of any one
_BANDS, _HASHES_PER_BAND = 12, 3  # find 99% of the pairs that are `_NEAR`

_MOST_NAMES, _FEWEST_OTHERS = 0.4, 4  # a share of a text's words, and a count

_STOCK_SHARE, _STOCK_WORDS = 0.02, 8
_STOCK_SHARE_OF_ANY = 0.05
_TEXTS_PER_CLASS = 4


class Copies:
    """`ids` has one number for a text, its repeats and its near copies.

    A stock text, such as "all ok" or a form letter, is no copy: new data will have it too. Its
    rows each get a number of their own, since no split that kept them together would leave either
    side like the data. `has_template` marks these rows, and those that differ from such a text
    only in their numbers.
    """

    def __init__(self, texts: Sequence[str], labels: np.ndarray) -> None:
        self._texts, self.exact = texts, first_alike(map(text_key, texts))
        self._labels = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        self.ids, self.is_stock = np.arange(len(texts)), np.ones(len(texts), dtype=bool)
        are_classes = labels.dtype.kind != "f" and labels.ndim == 1
        fewest = max(MIN_GROUPS, _TEXTS_PER_CLASS * (self._labels.max() + 1) * are_classes)
        # Texts that are alike only by a common template are compared again, more strictly.
        for ids in self._ever_stricter():
            is_too_few = len(set(ids)) < (MIN_GROUPS if ids is self.exact else fewest)
            is_stock = self._is_stock(ids) | is_too_few
            settled = self.is_stock & ~is_stock
            self.ids[settled] = ids[settled]
            self.is_stock &= is_stock
            if ids is not self.exact:
                self.has_template = self.is_stock.copy()
            if not self.is_stock.any():
                break

    def _ever_stricter(self) -> Iterator[np.ndarray]:
        # A text of numbers or marks alone has no words to compare.
        keys = {x: " ".join(y).casefold() if set(y) - {"0"} else x for x, y in self._words.items()}
        plain = first_alike(keys[row] for row in self.exact)
        distinct, places = np.unique(plain, return_inverse=True)
        yield first_alike(_near_copies([self._words[row] for row in distinct])[places])
        yield plain
        yield self.exact

    @cached_property
    def _words(self) -> dict[int, list[str]]:
        return {row: _plain_words(self._texts[row]) for row in np.unique(self.exact)}

    def _is_stock(self, ids: np.ndarray) -> np.ndarray:
        """Common, with too few others of its size for a sample of them to stand for it. A long
        text with one label is likelier to be a mere duplicate, so it must be commoner still."""
        sizes = np.bincount(ids, minlength=MIN_GROUPS)
        stands_out = sizes[ids] > 2 * max(np.sort(sizes)[-MIN_GROUPS], 2)
        is_short = np.array([len(self._words[row]) <= _STOCK_WORDS for row in self.exact[ids]])
        is_free = is_short | has_varied(self._labels, ids)
        least = np.where(is_free, _STOCK_SHARE, _STOCK_SHARE_OF_ANY)
        return stands_out & (sizes[ids] >= least * len(ids))


def first_alike(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, the place where it first occurs."""
    first: dict[Hashable, int] = {}
    return np.fromiter((first.setdefault(key, at) for at, key in enumerate(keys)), dtype=int)


def linked(*firsts: np.ndarray) -> np.ndarray:
    """Numbers the clusters that form when each row is linked to these others."""
    count = len(firsts[0])
    edges = (np.tile(np.arange(count), len(firsts)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), (count, count))
    return connected_components(graph, directed=False)[1]


def has_varied(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For each row, whether those with its id differ in their values."""
    return pd.Series(values).groupby(ids).transform("nunique").to_numpy() > 1


def _plain_words(text: str) -> list[str]:
    """With "0" for each number, id, address and link."""
    ends = text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}"
    return _WORD.findall(_IDENTIFIER.sub(" 0 ", ends))


def _without_names(texts: list[list[str]]) -> Iterator[list[str]]:
    """In lower case, with "0" for a capitalised word or one that no other text has, if those are
    few. They are what a template fills in."""
    folded = [[word.casefold() for word in words] for words in texts]
    counts = Counter(word for words in folded for word in set(words))
    for words, lower in zip(texts, folded, strict=True):
        is_name = [
            counts[own] == 1 or (at > 0 and len(word) > 1 and word.istitle())
            for at, (word, own) in enumerate(zip(words, lower, strict=True))
        ]
        are_few = sum(is_name) <= min(_MOST_NAMES * len(words), len(words) - _FEWEST_OTHERS)
        yield ["0" if x and are_few else word for word, x in zip(lower, is_name, strict=True)]


def _near_copies(texts: list[list[str]]) -> np.ndarray:
    """MinHash proposes the pairs, and each is then compared in full."""
    texts = list(_without_names(texts))
    shingles = [{*words, *map(" ".join, pairwise(words))} - {"0", "0 0"} for words in texts]
    rows = np.repeat(np.arange(len(texts)), list(map(len, shingles)))
    hashes = np.fromiter((crc32(x.encode()) for own in shingles for x in own), np.uint64)
    _, columns, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    is_telling = counts[columns] <= max(_BOILERPLATE * len(texts), MIN_GROUPS)
    rows, columns, hashes = rows[is_telling], columns[is_telling], hashes[is_telling]
    if not len(rows):
        return np.arange(len(texts))
    holds = csr_array((np.ones(len(rows)), (rows, columns)), (len(texts), len(counts)))
    sizes, (present, starts) = holds.sum(axis=1), np.unique(rows, return_index=True)
    links = []
    for band in np.random.default_rng(0).integers(
        2**63, size=(_BANDS, _HASHES_PER_BAND), dtype=np.uint64
    ):
        keys = sum(np.minimum.reduceat(hashes * (2 * salt + 1), starts) for salt in band)
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        is_later = first[places] != np.arange(len(present))
        own, other = present[is_later], present[first[places][is_later]]
        shared = holds[own].multiply(holds[other]).sum(axis=1)
        is_near = shared >= _NEAR * (sizes[own] + sizes[other] - shared)
        links.append(link := np.arange(len(texts)))
        link[own[is_near]] = other[is_near]
    return linked(*links)
