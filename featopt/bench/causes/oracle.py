"""People's labels, with noise, in the place of the proposer and of the reader."""

import re
import threading
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from featopt.bench.rows import Task
from featopt.bench.stand_in_lm import OPENINGS, StandInLM
from featopt.bench.tracing import held_by
from featopt.features.words import content_words, words_of
from featopt.search.pooled.trace import shown_texts
from featopt.store.cache import digest

_YES, _NO = 4.0, -6.0  # log-odds, about which a text's score varies by 1
_LONGEST_SUBJECT = 16  # words
_SUBJECT = re.compile(rf"(?:{'|'.join(OPENINGS)}) (.+)\.")


class Noise(NamedTuple):
    proposer: float = 0.25  # the chance that it overlooks an attribute that its examples hold
    reader: float = 0.2  # the share of an attribute's texts that it misses; it adds as many others


class Labelled:
    """A task's texts, with people's labels and with the words that each text has."""

    def __init__(self, task: Task) -> None:
        assert task.truth and task.training_truth
        self.texts = task.train.texts + task.test.texts
        self.marks = pd.concat([task.training_truth.marks, task.truth.marks], ignore_index=True)
        self.row_of = {text: row for row, text in enumerate(self.texts)}
        self.subjects = {x: _subject(y.statement) for x, y in task.truth.attributes.items()}
        self.rows_with: dict[str, set[int]] = defaultdict(set)
        for row, text in enumerate(self.texts):
            for word in words_of(text):
                self.rows_with[word].add(row)
        self.telling_words = self._telling_words()

    def _telling_words(self) -> dict[str, np.ndarray]:
        """For each attribute, the word of each text that goes with it most."""
        counter = CountVectorizer(analyzer=words_of, binary=True)
        holds = counter.fit_transform(self.texts).astype(float)
        shares, found = np.asarray(holds.mean(axis=0)).ravel(), {}
        for name, marks in self.marks.items():
            covariances = holds.T @ (marks - marks.mean()).fillna(0).to_numpy()
            strengths = covariances / np.sqrt(shares * (1 - shares) + 1e-3)
            best = holds.multiply(strengths - strengths.min() + 1).tocsr().argmax(axis=1)
            found[name] = counter.get_feature_names_out()[np.asarray(best).ravel()]
        return found


class OracleProposer(StandInLM):
    """It names the attributes that an example set holds, and the word that its texts share most.
    The word gives the narrow and the useless statements that a selection must turn away."""

    name = "oracle"

    def __init__(self, labelled: Labelled, noise: float, seed: int) -> None:
        self._labelled, self._noise, self._seed = labelled, noise, seed

    def subjects(self) -> list[str]:
        labelled, texts = self._labelled, sorted(set(shown_texts()))
        marks = labelled.marks.iloc[[labelled.row_of[text] for text in texts]]
        lifts = (marks.mean() - labelled.marks.mean())[held_by(marks)].sort_values(ascending=False)
        chance = np.random.default_rng([self._seed, int(digest(texts), 16)])
        named = [labelled.subjects[x] for x in lifts.index if chance.random() >= self._noise]
        counts = Counter(x for text in texts for x in sorted(set(content_words(text))) if x[2:])
        rarity = {x: np.log(len(labelled.texts) / len(labelled.rows_with[x])) for x in counts}
        words = sorted(counts, key=lambda word: -(counts[word] - 1) * rarity[word])
        return named + words[:1] or super().subjects()


class OracleReader:
    """An entailment model. People labelled whole texts, so it finds an attribute in the part of a
    text that has the text's most telling word. It finds a word where that is, and nothing else."""

    name, on_cpu = "oracle", True

    def __init__(self, labelled: Labelled, noise: float, seed: int) -> None:
        self.identity, self.in_use = {"model": self.name}, threading.Lock()
        self._labelled, random = labelled, np.random.default_rng(seed)
        self._attribute_of = {subject: name for name, subject in labelled.subjects.items()}
        self._odds = {}
        for name, marks in labelled.marks.items():
            has = (marks == 1).to_numpy()
            false_alarms = noise * has.sum() / max((~has).sum(), 1)
            is_wrong = random.random(len(has)) < np.where(has, noise, false_alarms)
            self._odds[name] = np.where(has != is_wrong, _YES, _NO) + random.normal(size=len(has))
        self._locate = cache(self._words_and_rows)

    def windows(self, text: str, most: int) -> tuple[list[str], bool]:
        return [text], False

    def entails(self, texts: list[str], statements: list[str]) -> np.ndarray:
        subjects = {x: _subject(x) for x in set(statements)}
        return np.array(
            [self._read(x, subjects[y]) for x, y in zip(texts, statements, strict=True)]
        )

    def judge(self, texts: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return self.entails(texts, statements), np.zeros(len(texts), dtype=int)

    def count_tokens(self, texts: list[str], statements: list[str]) -> int:
        return 0

    def _read(self, passage: str, subject: str) -> float:
        words, rows = self._locate(passage)
        if (name := self._attribute_of.get(subject)) is None:
            return _YES if subject in words else _NO
        odds, telling = self._odds[name], self._labelled.telling_words[name]
        own = [odds[row] if telling[row] in words else min(odds[row], _NO) for row in rows]
        return sorted(own)[(len(own) - 1) // 2] if own else _NO

    def _words_and_rows(self, passage: str) -> tuple[set[str], list[int]]:
        """The rows are those that it may be a part of."""
        labelled, words = self._labelled, set(words_of(passage))
        if passage in labelled.row_of:
            return words, [labelled.row_of[passage]]
        holders = sorted((labelled.rows_with[word] for word in words), key=len)
        rows = sorted(set.intersection(*holders)) if holders else []
        return words, [row for row in rows if passage in labelled.texts[row]] or rows


def _subject(statement: str) -> str:
    found = _SUBJECT.fullmatch(statement)
    return " ".join(words_of(found[1] if found else statement)[:_LONGEST_SUBJECT])
