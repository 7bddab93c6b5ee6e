"""Finds groups of passages whose texts have labels that the list does not yet explain."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.cluster import KMeans

from featopt.evaluation.residual import Residual
from featopt.features.words import stems
from featopt.search.pooled.passages import Passages
from featopt.search.pooled.pattern import FEWEST, SHOWN, Pattern, pattern_of
from featopt.search.pooled.selection import STRONG_EVIDENCE

_MIN_REPEATS = 12  # rows, if they all repeat a passage or two
_CLUSTER_COUNTS = (12, 24, 48, 96, 192, 384)
_PASSAGES_PER_CLUSTER = 8  # with repeats
_UNDER_LUCK = (
    1.0  # a pattern is a part of its cause, so its z-score may be that far under luck's best
)
_SAME_GROUP = 0.5  # Jaccard's index, by rows


def _term_groups(passages: Passages, labels: Sequence[object]) -> tuple[csr_array, list[str]]:
    """A label's own name is no term: what is named from it would only be rejected as a leak."""
    banned = [words for label in labels if len(words := stems(str(label))) == 1]
    spellings = passages.terms.spellings
    kept = [at for at, x in enumerate(spellings) if not any(y <= stems(x) for y in banned)]
    return passages.terms.holds[kept], [spellings[at] for at in kept]


def _clusters(passages: Passages, seed: int) -> csr_array:
    """A mask (clusters, passages). A cause may be broad or narrow, so there are several sizes."""
    found, places = [csr_array((0, len(passages)))], np.arange(len(passages))
    for count in _CLUSTER_COUNTS if passages.vectors.any() else ():
        if count <= min(passages.rows.sum() / _PASSAGES_PER_CLUSTER, len(passages) / FEWEST):
            own = KMeans(count, n_init=1, max_iter=20, random_state=seed).fit_predict(
                passages.vectors
            )
            found.append(csr_array((np.ones(len(own)), (own, places)), (count, len(own))))
    return csr_array(vstack(found)) > 0


class Miner:
    """Offers each group of passages, with a term or in a cluster, once at most. It sees only the
    first `n_rows`."""

    def __init__(
        self, passages: Passages, n_rows: int, labels: Sequence[object], seed: int
    ) -> None:
        self.passages, self._rows = passages, passages.rows[:, :n_rows].astype(float)
        self._is_seen = self._rows.sum(axis=1) > 0
        by_term, self._terms = _term_groups(passages, labels)
        self._groups = groups = csr_array(vstack([by_term, _clusters(passages, seed)]), dtype=float)
        self._unused = np.ones(groups.shape[0], dtype=bool)

    def patterns(
        self, residual: Residual, explained: np.ndarray, side: int = 0
    ) -> Iterator[Pattern]:
        """The strongest first, among the passages that are not `explained`. Each is judged on what
        those before it leave, so that they differ."""
        is_open = self._is_seen & ~explained
        while best := self._strongest(residual, is_open, side):
            group, leaning = best
            columns = self._columns(is_open)
            column, sizes = columns[:, [group]].toarray(), columns.sum(axis=0)
            shared = (columns.T @ column)[:, 0]
            self._unused &= shared < _SAME_GROUP * (sizes + sizes[group] - shared)
            own = np.flatnonzero(self._groups[[group]].toarray()[0] * is_open)
            term = self._terms[group] if group < len(self._terms) else None
            yield (pattern := pattern_of(self.passages, own, leaning, term))
            is_open[list(pattern.extent)] = False
            residual = residual.after(column)

    def has_more(self, residual: Residual, explained: np.ndarray, side: int = 0) -> bool:
        return self._strongest(residual, self._is_seen & ~explained, side) is not None

    def skip(self, shown: Sequence[int]) -> None:
        """Leave out the groups that a finished search may have named from these rows."""
        columns = self._columns(self._is_seen)
        self._unused &= columns[list(shown)].sum(axis=0) < np.minimum(columns.sum(axis=0), SHOWN)

    def _columns(self, is_open: np.ndarray) -> csr_array:
        """A mask (rows, groups)."""
        return csr_array((self._groups.multiply(is_open) @ self._rows).T > 0).astype(float)

    def _strongest(
        self, residual: Residual, is_open: np.ndarray, side: int
    ) -> tuple[int, np.ndarray] | None:
        """A group, and how far each row's label leans its way."""
        columns = self._columns(is_open)
        # Shown one passage, a model names its details. Only stock wording is worth that.
        is_varied = (self._groups @ is_open >= FEWEST) | (columns.sum(axis=0) >= _MIN_REPEATS)
        if not (usable := self._unused & is_varied).any():
            return None
        scores = residual.z_scores(columns) * usable[:, None]
        # Against the `side` of a whole list, only a strong feature would be chosen.
        scores *= (side * scores >= 0) | (np.abs(scores) >= STRONG_EVIDENCE - _UNDER_LUCK)
        # Among many classes, a sign of one is plainer than a sign against one.
        strength = (np.abs(scores) if scores.shape[1] == 1 else scores).round(6)
        group, label = map(int, np.unravel_index(strength.argmax(), strength.shape))
        if strength[group, label] < max(
            np.sqrt(2 * np.log(usable.sum())) - _UNDER_LUCK, _UNDER_LUCK
        ):
            return None
        return group, residual.left[:, label] * np.sign(scores[group, label])
