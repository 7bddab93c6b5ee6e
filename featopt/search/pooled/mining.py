"""Finds small groups of sentences that share something predictive."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import kneighbors_graph

from featopt.data.dataset import Dataset
from featopt.engines.helper_models import Embedder
from featopt.search.pooled.terms import distinct_sentences, excerpt, term_table

_SENTENCES_SHOWN = 4
_FEWEST = 3  # different sentences in a pattern, and rows
_MIN_REPEATS = 12  # rows, if they all repeat a sentence or two
_NEIGHBOURS = 8
_MAX_EMBEDDED = 10_000


@dataclass(frozen=True)
class Pattern:
    rows: tuple[int, ...]
    excerpts: tuple[str, ...]
    term: str


class _Groups:
    """Sets of sentences, each of which can become a pattern once."""

    def __init__(self, sentences: csr_array, rows_of_sentences: csr_array) -> None:
        self.sentences = sentences
        self.rows = ((sentences @ rows_of_sentences) > 0).astype(float)
        self.unused = np.ones(sentences.shape[0], dtype=bool)


class Miner:
    """Each pattern is judged on the rows that earlier ones left uncovered, so that they differ."""

    def __init__(self, data: Dataset, embed: Embedder | None) -> None:
        self._sides = data.target.sides(data.targets)
        self._sentences, self._rows = distinct_sentences(data.texts)
        holds, terms = term_table(self._sentences, data.target.classes)
        usable = np.flatnonzero(_is_varied(holds.sum(axis=1), holds @ self._rows.sum(axis=1)))
        self._terms, self._spellings = _Groups(holds[usable], self._rows), np.array(terms)[usable]

        near = csr_array((0, len(self._sentences)))
        if embed and self._sentences:
            self._vectors = embed(self._sentences[:_MAX_EMBEDDED])
            count = min(_NEIGHBOURS, len(self._vectors))
            near = csr_array(kneighbors_graph(self._vectors, count, include_self=True))
            near.resize((len(self._vectors), len(self._sentences)))
        self._neighbourhoods = _Groups(near, self._rows)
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
        if (best := self._strongest(self._terms, errors)) is None:
            return None
        term, _, row_of = best
        return self._pattern(list(row_of), row_of, str(self._spellings[term]))

    def _by_neighbourhood(self, errors: np.ndarray | None) -> Pattern | None:
        if (best := self._strongest(self._neighbourhoods, errors)) is None:
            return None
        centre, side, row_of = best
        nearest = sorted(row_of, key=lambda at: -self._vectors[at] @ self._vectors[centre])
        # A term that most of them share, and that tells for their side, keeps the naming on course.
        shown = nearest[:_SENTENCES_SHOWN]
        shared = self._terms.sentences[:, shown].sum(axis=1) - len(shown) / 2
        telling = shared.clip(0) * self._lift(self._terms, self._sides)[:, side]
        term = str(self._spellings[telling.argmax()]) if telling.max(initial=0) > 0 else ""
        return self._pattern(nearest, row_of, term)

    def _strongest(
        self, groups: _Groups, errors: np.ndarray | None
    ) -> tuple[int, int, dict[int, int]] | None:
        """Use up the best group. Returns it, its side, and a covered row for each sentence."""
        uncovered = self._uncovered
        inside = groups.rows @ uncovered
        # Unlike a z-score, coverage times log ratio does not favour common words.
        strength = np.sqrt(inside) * self._lift(groups, uncovered) * (inside >= _FEWEST)
        # Turn to the sides that earlier patterns have explained least.
        strength *= uncovered.sum(axis=0) / np.maximum(self._sides.sum(axis=0), 1)
        strength *= groups.unused[:, None]
        if errors is not None:
            strength *= np.sqrt(groups.rows @ (uncovered & errors[:, None]))
        while strength.max(initial=0) > 0:
            group, side = map(int, np.unravel_index(strength.argmax(), strength.shape))
            strength[group] = groups.unused[group] = False
            own = groups.sentences[[group]].nonzero()[1]
            pairs = zip(*self._rows[own].nonzero(), strict=True)
            covered = {int(row): int(own[at]) for at, row in pairs if uncovered[row, side]}
            row_of = {covered[row]: row for row in sorted(covered)}
            if _is_varied(len(row_of), len(covered)):
                uncovered[list(covered)] = False
                return group, side, row_of
        return None

    def _lift(self, groups: _Groups, rows: np.ndarray) -> np.ndarray:
        """Above zero where a group is twice as common in a side's `rows` as on other sides."""
        others = ~self._sides
        rate = np.maximum(groups.rows @ rows, 1e-9) / np.maximum(rows.sum(axis=0), 1)
        other_rate = (groups.rows @ others + 1) / (others.sum(axis=0) + 2)
        return np.log(rate / other_rate / 2)

    def _pattern(self, sentences: list[int], row_of: dict[int, int], term: str) -> Pattern:
        shown = sentences[:_SENTENCES_SHOWN]
        excerpts = (excerpt(self._sentences[at], term) for at in shown)
        return Pattern(tuple(row_of[at] for at in shown), tuple(excerpts), term)


def _is_varied(n_sentences: Any, n_rows: Any) -> Any:
    """Shown one sentence, a model names its details. Only stock wording is worth that."""
    return (n_sentences >= _FEWEST) | (n_rows >= _MIN_REPEATS)
