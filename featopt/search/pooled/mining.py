"""Finds groups of passages whose texts have labels that the list does not yet explain."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.sparse import csc_array, csr_array, vstack
from sklearn.cluster import KMeans

from featopt.data.task import FEW_LABELS
from featopt.evaluation.residual import Outcomes, Residual, signs_of
from featopt.features.words import stems
from featopt.search.pooled.luck import bars_of_luck
from featopt.search.pooled.passages import Passages
from featopt.search.pooled.pattern import FEWEST, SHOWN, Pattern, pattern_of
from featopt.search.pooled.synonyms import Group, Synonyms, any_of

_MIN_REPEATS = 12  # rows, if they all repeat a passage or two
_CLUSTER_COUNTS = (12, 24, 48, 96, 192, 384)
_PASSAGES_PER_CLUSTER = 8  # with repeats
# A pattern is a part of its cause, so its z-score may be this far under luck's best.
_UNDER_LUCK = 1.5
_SHUFFLES = 100
_SAME_GROUP, _SAME_THEME = 0.5, 0.3  # Jaccard's index, by rows
_WIDENED = 20  # of the strongest words
_COST_OF_SYNONYM = 0.2  # of a z-score, since some near word always adds a little by luck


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
    """Offers each group of passages, with a term or its synonyms or in a cluster, once at most."""

    def __init__(self, passages: Passages, labels: Sequence[object], seed: int) -> None:
        self.passages, self._rows = passages, passages.rows.astype(float)
        self._all = np.ones(len(passages), dtype=bool)
        by_term, self._terms = _term_groups(passages, labels)
        self._groups = groups = csr_array(vstack([by_term, _clusters(passages, seed)]), dtype=float)
        self._unused = np.ones(groups.shape[0], dtype=bool)
        # One of many classes is told by several themes of a passage: a top-up that is pending.
        self._is_one_theme_each = len(labels) <= FEW_LABELS
        # Single words come first among the terms. Many classes get their synonyms as key words.
        self._words = [x for x in self._terms if " " not in x and self._is_one_theme_each]
        self._synonyms = Synonyms(self._words, passages.embed)

    def patterns(self, residual: Residual, explained: np.ndarray) -> Iterator[Pattern]:
        """The strongest first, among the passages that are not `explained`. Each is judged on what
        those before it leave, so that they differ."""
        while best := self._strongest(residual, is_open := self._open(explained)):
            group, leaning = best
            columns = self._columns(is_open)
            column = any_of(columns, [group])
            self._use_up(columns, column[:, 0], _SAME_GROUP)
            self._unused[list(group)] = False
            own = np.flatnonzero(self._groups[list(group)].sum(axis=0) * is_open)
            terms = [self._terms[at] for at in group if at < len(self._terms)]
            yield (pattern := pattern_of(self.passages, own, leaning, terms))
            explained = explained | np.isin(np.arange(len(explained)), pattern.extent)
            residual = residual.after(column)

    def has_more(self, residual: Residual, explained: np.ndarray) -> bool:
        return self._strongest(residual, self._open(explained)) is not None

    def bars(self, labels: Outcomes, seed: int) -> np.ndarray:
        """The evidence that the first feature of a list needs, the second, and so on. A statement
        is named from the strongest of all these groups, and so may share their luck."""
        columns = self._columns(self._all)
        usable = columns[:, self._is_varied(columns, self._all)]
        return bars_of_luck(Residual(labels).evidence_of_each, usable, _SHUFFLES, seed)

    def skip(self, shown: Sequence[int]) -> None:
        """Leave out the groups that a finished search may have named from these rows."""
        columns = self._columns(self._all)
        self._unused &= columns[list(shown)].sum(axis=0) < np.minimum(columns.sum(axis=0), SHOWN)

    def skip_like(self, found: Iterable[np.ndarray]) -> None:
        """Where explained passages stay open, leave out the groups that a listed feature's are
        much like. They would be named the same."""
        if not self._is_one_theme_each:
            columns = self._columns(self._all)
            for passages in found:
                self._use_up(columns, passages @ self._rows > 0, _SAME_THEME)

    def _use_up(self, columns: csc_array, rows: np.ndarray, likeness: float) -> None:
        shared = columns.T @ rows
        self._unused &= shared < likeness * (columns.sum(axis=0) + rows.sum() - shared)

    def _open(self, explained: np.ndarray) -> np.ndarray:
        return ~(explained & self._is_one_theme_each)

    def _columns(self, is_open: np.ndarray) -> csc_array:
        """A mask (rows, groups)."""
        return csc_array((self._groups.multiply(is_open) @ self._rows).T > 0).astype(float)

    def _is_varied(self, columns: csc_array, is_open: np.ndarray) -> np.ndarray:
        """Shown one passage, a model names its details. Only stock wording is worth that."""
        return (self._groups @ is_open >= FEWEST) | (columns.sum(axis=0) >= _MIN_REPEATS)

    def _strongest(
        self, residual: Residual, is_open: np.ndarray
    ) -> tuple[Group, np.ndarray] | None:
        """One group or those of some synonyms, and how far each row's label leans their way."""
        columns = self._columns(is_open)
        if not (usable := self._unused & self._is_varied(columns, is_open)).any():
            return None

        def gains(groups: list[Group]) -> np.ndarray:
            strengths = np.linalg.norm(signs_of(residual.z_scores(any_of(columns, groups))), axis=1)
            return strengths - _cost_of(groups)

        alone = residual.z_scores(columns) * usable[:, None]
        words = slice(len(self._words))
        ranked = np.argsort(-np.linalg.norm(signs_of(alone[words]), axis=1).round(6), kind="stable")
        leads = ranked[usable[ranked]][:_WIDENED].tolist()
        wider = [self._synonyms.widened(at, self._unused[words], gains) for at in leads]
        groups: list[Group] = [*((at,) for at in range(len(alone))), *wider]
        scores = np.vstack([alone, residual.z_scores(any_of(columns, wider))]) if wider else alone
        signs, cost = signs_of(scores), _cost_of(groups)
        bar = max(np.sqrt(2 * np.log(usable.sum())) - _UNDER_LUCK, 1)
        # Over all classes, so that a theme of several counts for more than a part of one.
        strength = (np.linalg.norm(signs, axis=1) - cost) * (
            np.abs(signs).max(axis=1) >= bar + cost
        )
        best = int(strength.round(6).argmax())
        return (groups[best], residual.left @ signs[best]) if strength[best] else None


def _cost_of(groups: list[Group]) -> np.ndarray:
    return _COST_OF_SYNONYM * np.array([len(each) - 1 for each in groups])
