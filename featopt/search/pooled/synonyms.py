"""Words that are near in meaning, and go with the same labels."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csc_array
from sklearn.preprocessing import normalize

from featopt.engines.helper_models import Embedder

_NEAR = 0.45  # a cosine, less what all words share. That differs much between embedders

Group = tuple[int, ...]  # places among the words


class Synonyms:
    def __init__(self, words: Sequence[str], embed: Embedder | None) -> None:
        self._vectors = np.zeros((len(words), 1))
        if embed and words:
            vectors = embed(list(words))
            self._vectors = normalize(vectors - vectors.mean(axis=0))

    def widened(
        self, word: int, is_free: np.ndarray, gains: Callable[[list[Group]], np.ndarray]
    ) -> Group:
        """The word and those that add to its gain. "Up" is as near to "down" as "lower" is, so
        only the labels can tell a synonym."""
        group: Group = (word,)
        while True:
            is_near = (self._vectors @ self._vectors[list(group)].T).max(axis=1) >= _NEAR
            near = np.setdiff1d(np.flatnonzero(is_near & is_free), group)
            options = [group, *((*group, at) for at in near.tolist())]
            if not (best := gains(options).round(6).argmax()):
                return group
            group = options[best]


def any_of(holds: csc_array, groups: Sequence[Group]) -> np.ndarray:
    """From a column for each word to one for each group."""
    words, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups[:-1])])
    return np.maximum.reduceat(holds[:, words].toarray(), starts, axis=1)
