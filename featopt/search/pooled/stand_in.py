"""A candidate's values on every training row, for a small part of the reads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, zip_longest
from typing import Protocol

import numpy as np
from scipy.special import expit

from featopt.data.fields import scope_of
from featopt.evaluation.linear import to_log_odds
from featopt.features.encoding import DEFAULT_CUT
from featopt.features.feature import Feature
from featopt.readers.value_source import Reads, ValueSource
from featopt.search.evaluator import Evaluator
from featopt.search.pooled.passages import Passages

_BATCH = 16  # reads between fits, or a third of those so far
_RIDGE = 0.3
_TEMPERATURE = 1.5  # a reader's near misses show where to look next
_NO, _YES = 0.25, 0.75  # a fitted score between them gives a part of a yes


class StandIn(Protocol):
    values: np.ndarray  # a row per text, and the feature's columns

    def growth(self, n_reads: int) -> Iterator[Reads]:
        """Reads on, up to so many in all. Before each step, it yields what that will read."""

    @property
    def found_in(self) -> list[str]:
        """What was read as having the feature, the surest first."""


class PassageStandIn:
    """Kernel ridge regression on the reader's answers. It asks about the passages that it is
    least sure of, which gather around the feature however rare that is."""

    def __init__(
        self, feature: Feature, passages: Passages, evaluator: Evaluator, start: Sequence[int] = ()
    ) -> None:
        field, feature = scope_of(feature, sorted(set(passages.fields) - {""}))
        self._feature, self._passages, self._evaluator = feature, passages, evaluator
        self._is_own = passages.fields == field if field else np.ones(len(passages), dtype=bool)
        nearest = np.argsort(-passages.likeness_to(feature.description), kind="stable")
        nearest, start = nearest[self._is_own[nearest]], [x for x in start if self._is_own[x]]
        # A few that are far from it show what a plain no looks like.
        far = nearest[len(nearest) // 5 :: len(nearest) // 5 + 1]
        self._next = list(dict.fromkeys(map(int, [*start, *nearest[: _BATCH - len(far)], *far])))
        self._read: list[int] = []
        self.scores = np.zeros(len(passages))
        self.values = np.zeros((passages.rows.shape[1], 1))

    def growth(self, n_reads: int) -> Iterator[Reads]:
        while self._next and len(self._read) < n_reads:
            room = max(n_reads - len(self._read), 0 if self._read else len(self._next))
            yield self._feature, [self._passages.texts[x] for x in self._next[:room]]
            self._fit(self._read + self._next[:room])

    @property
    def found_in(self) -> list[str]:
        ranked = sorted(self._read, key=lambda at: -self.scores[at])
        return [self._passages.texts[at] for at in ranked if self.scores[at] > DEFAULT_CUT]

    def _fit(self, read: list[int]) -> None:
        answers = soft_values(
            self._evaluator, self._feature, [self._passages.texts[x] for x in read]
        )
        likeness = self._passages.likeness(read)
        scores = likeness @ np.linalg.solve(likeness[read] + _RIDGE * np.eye(len(read)), answers)
        scores[read], scores[~self._is_own] = answers, 0
        unread = np.setdiff1d(np.flatnonzero(self._is_own), read)
        doubtful = unread[np.argsort(np.abs(scores[unread] - DEFAULT_CUT), kind="stable")]
        self._next = doubtful[: max(_BATCH, len(read) // 3)].tolist()
        if answers.max() < _NO:  # not even in the passages that are most like it
            self._next = []
        self._read, self.scores = read, scores
        self.values = self._passages.by_row(((scores - _NO) / (_YES - _NO)).clip(0, 1))[:, None]


class RowStandIn:
    """For what may be a property of a whole text. Rows that are not read yet are missing."""

    def __init__(
        self, feature: Feature, texts: Sequence[str], order: np.ndarray, evaluator: Evaluator
    ) -> None:
        self._feature, self._texts, self._order, self._evaluator = feature, texts, order, evaluator
        self.values = np.full((len(texts), len(feature.columns)), np.nan)

    def growth(self, n_reads: int) -> Iterator[Reads]:
        rows = np.arange(len(self._texts)) if self._feature.code else self._order[:n_reads]
        texts = [self._texts[x] for x in rows.tolist()]
        yield self._feature, texts
        self.values[rows] = self._evaluator.inputs([self._feature], texts)

    @property
    def found_in(self) -> list[str]:
        return list(compress(self._texts, self.values[:, 0] > 0))


def grow(growths: Iterable[Iterator[Reads]], values: ValueSource) -> None:
    """In step, since one stand-in's few reads would leave a server waiting."""
    for reads in zip_longest(*growths):
        values.read_ahead(filter(None, reads))


def soft_values(evaluator: Evaluator, feature: Feature, texts: Sequence[str]) -> np.ndarray:
    """From 0 to 1, with the reader's cut at a half. What could not be read is a no."""
    raw = evaluator.values.table(texts, [feature])
    cut = evaluator.calibration.cuts([feature], texts, raw).get(feature.name, DEFAULT_CUT)
    odds = to_log_odds(raw.to_numpy()[:, 0]) - to_log_odds(np.array(cut))
    return np.nan_to_num(expit(odds / _TEMPERATURE))
