"""Which rows are copies of each other, and so must not be on both sides of a split."""

import re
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

_STOCK_SHARE, _STOCK_WORDS = 0.02, 8


class Copies:
    """`ids` has one number for a text, its repeats and its near copies.

    A stock answer, such as "all ok", is no copy: many people write it, and so will the next ones.
    Its rows each get a number of their own, since no split that kept them together would leave
    either side like the data. A text is one if it is far more common than most, and is short or
    comes with different labels. Any other text that is so common `is_mass_copy`.
    """

    def __init__(self, texts: Sequence[str], labels: np.ndarray) -> None:
        are_classes = labels.dtype.kind != "f"
        self._texts = texts
        self._labels = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        self.exact = first_alike(map(text_key, texts))
        self.ids, self.is_stock = np.arange(len(texts)), np.ones(len(texts), dtype=bool)
        self.is_mass_copy = np.zeros(len(texts), dtype=bool)
        # Texts that are alike only by a common template are compared again, more strictly.
        for ids in self._ever_stricter():
            if not self.is_stock.any():
                break
            is_common = self._is_common(ids)
            is_free = (self._lengths[ids] <= _STOCK_WORDS) | has_varied(self._labels, ids)
            # A label that few other rows have could not be learned without these.
            others = np.bincount(self._labels, ~is_common)[self._labels]
            is_free |= (others < MIN_GROUPS) & are_classes
            is_stock = is_common & is_free | (len(set(ids)) < MIN_GROUPS)
            settled = self.is_stock & ~is_stock
            self.ids[settled], self.is_mass_copy[settled] = ids[settled], is_common[settled]
            self.is_stock &= is_stock

    @property
    def sampled_ids(self) -> np.ndarray:
        """Mass copies are only ever held out, so a sample of their rows can stand for them."""
        return np.where(self.is_mass_copy, np.arange(len(self.ids)), self.ids)

    def _ever_stricter(self) -> Iterator[np.ndarray]:
        # A text of numbers or marks alone has no words to compare.
        keys = {row: " ".join(x) if set(x) - {"0"} else row for row, x in self._words.items()}
        plain = first_alike(keys[row] for row in self.exact)
        distinct, places = np.unique(plain, return_inverse=True)
        yield first_alike(_near_copies([self._words[row] for row in distinct])[places])
        yield plain
        yield self.exact

    @cached_property
    def _words(self) -> dict[int, list[str]]:
        return {row: _plain_words(self._texts[row]) for row in np.unique(self.exact)}

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.array([len(self._words[row]) for row in self.exact])

    @staticmethod
    def _is_common(ids: np.ndarray) -> np.ndarray:
        """With too few others of its size for a sample of them to stand for it."""
        sizes = np.bincount(ids, minlength=MIN_GROUPS)
        usual = max(np.sort(sizes)[-MIN_GROUPS], 2)
        return sizes[ids] >= max(_STOCK_SHARE * len(ids), 2 * usual + 1)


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
    return _WORD.findall(_IDENTIFIER.sub(" 0 ", ends.casefold()))


def _near_copies(texts: list[list[str]]) -> np.ndarray:
    """MinHash proposes the pairs, and each is then compared in full."""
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
