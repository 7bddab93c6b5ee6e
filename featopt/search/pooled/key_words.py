"""Words that tell what statements cannot: a turn of phrase, or a class within a theme."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
from scipy.sparse import csc_array
from sklearn.preprocessing import MultiLabelBinarizer

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.engines.helper_models import Embedder
from featopt.evaluation.association import correlations
from featopt.evaluation.residual import Outcomes, Residual, signs_of
from featopt.features.feature import Feature
from featopt.features.key_words import WORD_END, key_word_feature
from featopt.features.words import stem, stems
from featopt.search.base import Problem
from featopt.search.pooled.luck import bars_of_luck
from featopt.search.pooled.synonyms import Group, Synonyms, any_of
from featopt.search.pooled.terms import EMPTY_WORDS
from featopt.search.pooled.training_rows import TrainingRows

_WORD = re.compile(rf"\b[^\W\d_{UNSPACED_LETTERS}]{{2,}}{WORD_END}")
_CONTRACTED = {"ll", "ve"}
_MIN_ROWS, _MIN_ROWS_TO_JOIN = 3, 2  # a word of one text may be a person's name
_MOST_FAMILIES, _MOST_SPELLINGS = 3000, 6
_SAME_AS_LISTED = 0.8  # a correlation. Below it, a word still splits a theme's classes
_SHUFFLES = 20


class KeyWords:
    """A family is the spellings of a stem. A group adds synonyms that go with the same labels."""

    def __init__(
        self,
        texts: Sequence[str],
        labels: Outcomes,
        listed: np.ndarray,
        embed: Embedder | None,
        seed: int,
        banned_stems: Collection[str] = (),
    ) -> None:
        found = [set(_WORD.findall(x.lower())) - EMPTY_WORDS - _CONTRACTED for x in texts]
        by_stem = defaultdict[str, list[str]](list)
        for word, _ in Counter(x for words in found for x in sorted(words)).most_common():
            by_stem[stem(word)].append(word)
        allowed = [words for root, words in by_stem.items() if root not in banned_stems]
        families = [words[:_MOST_SPELLINGS] for words in allowed[:_MOST_FAMILIES]]
        place = {word: at for at, family in enumerate(families) for word in family}
        binarizer = MultiLabelBinarizer(classes=range(len(families)), sparse_output=True)
        own = [{place[x] for x in words if x in place} for words in found]
        holds = csc_array(binarizer.fit_transform(own), dtype=float)
        kept = np.flatnonzero(holds.sum(axis=0) >= _MIN_ROWS_TO_JOIN)
        self._families, self._holds = [families[at] for at in kept], holds[:, kept]
        self._synonyms = Synonyms([family[0] for family in self._families], embed)
        self._may_lead = self._holds.sum(axis=0) >= _MIN_ROWS
        self._labels, self._listed = labels, listed
        self._bar = _bar(Residual(labels), self._holds[:, self._may_lead], seed)

    def words(self, group: Group) -> list[str]:
        return [word for at in group for word in self._families[at]]

    def groups(self, rows: np.ndarray) -> Iterator[Group]:
        """The best on these rows first, each for what the `listed` columns and those before it
        leave. None repeats a listed column."""
        holds, listed = self._holds[rows], self._listed[rows]
        residual, is_free = Residual(self._labels[rows], listed), np.ones_like(self._may_lead)
        while True:
            gains = _gains(residual, holds) * (is_free & self._may_lead)
            if gains.max(initial=0) < self._bar:
                return
            group = self._synonyms.widened(
                int(gains.round(6).argmax()), is_free, partial(self._gains_of, residual, holds)
            )
            is_free[list(group)], column = False, any_of(holds, [group])
            if correlations(column, listed).max(initial=0) < _SAME_AS_LISTED:
                yield group
                residual = residual.after(column)

    def _gains_of(self, residual: Residual, holds: csc_array, groups: list[Group]) -> np.ndarray:
        is_short = [len(self.words(each)) <= _MOST_SPELLINGS for each in groups]
        return _gains(residual, any_of(holds, groups)) * is_short


def strongest_key_words(
    problem: Problem, rows: TrainingRows, most: int, taken_names: set[str]
) -> list[Feature]:
    """None is a label's name."""
    texts, names = rows.data.texts, set(taken_names)
    labels = stems(" ".join(chain.from_iterable(problem.spec.label_wordings)))
    nothing = np.zeros((len(texts), 0))
    miner = KeyWords(texts, rows.labels, nothing, problem.embed, problem.seed, labels)
    found = []
    for group in islice(miner.groups(np.arange(len(texts))), most):
        found.append(key_word_feature(miner.words(group), names))
        names.add(found[-1].name)
    return found


def _bar(residual: Residual, holds: csc_array, seed: int) -> float:
    """The gain above which few families are lucky."""
    gains = np.sort(_gains(residual, holds))[::-1]
    bars = bars_of_luck(partial(_gains, residual), holds, _SHUFFLES, seed)
    return bars[gains >= bars].min(initial=np.inf)


def _gains(residual: Residual, columns: np.ndarray | csc_array) -> np.ndarray:
    return np.sum(signs_of(residual.z_scores(columns)) ** 2, axis=1)
