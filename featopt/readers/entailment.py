"""Reads a yes-or-no feature as the probability that its description follows from the text."""

import math
from collections.abc import Generator, Sequence
from itertools import chain, cycle
from statistics import fmean
from typing import Any

import numpy as np
from scipy.constants import golden
from scipy.special import expit

from featopt.engines.base import Entailment
from featopt.engines.helper_models import Embedder
from featopt.features.feature import Feature
from featopt.readers.base import Reader, ReaderRecord, Reading, Waves
from featopt.readers.excerpts import PASSAGES_PER_WINDOW, Excerpts
from featopt.runtime.budget import current_meter

DEFAULT_WINDOWS = 8
# Enough to fill a batch, few enough for progress to show and for a kill to lose little.
_PAIRS_AT_ONCE_ON_CPU, _PAIRS_AT_ONCE = 256, 8192
_PAIR_CHARS = 200  # a longer text counts as several pairs
_WINDOW_CHARS = 1000


class EntailmentReader(Reader):
    kind = "entailment"
    joint = False
    lm: Any = None
    types = frozenset({"bool"})

    def __init__(
        self,
        model: Entailment,
        windows: int = DEFAULT_WINDOWS,
        embedder: Embedder | None = None,
    ) -> None:
        self._model, self._windows, self.on_cpu = model, windows, model.on_cpu
        self.embedder, self._excerpts = embedder, Excerpts(embedder) if embedder else None
        self.models: Sequence[Any] = [model]
        identity = {**model.identity, "windows": windows}
        identity |= {"embedder": embedder.name} if embedder else {}
        self.record = ReaderRecord(
            kind=self.kind, model=model.name, source=model.name, identity=identity, layout="sorted"
        )

    def with_windows(self, windows: int, embedder: Embedder | None) -> "EntailmentReader":
        return EntailmentReader(self._model, windows, embedder)

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        return [line for each in features for line in (each.description, *each.boundaries)]

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Waves:
        room = max(1, (_PAIRS_AT_ONCE_ON_CPU if self.on_cpu else _PAIRS_AT_ONCE) // len(features))
        waves, filled = list[list[str]](), math.inf
        for text in sorted(texts, key=len):
            size = max(chars_read([text], self._windows) / _PAIR_CHARS, 1)
            if (filled := filled + size) > room:
                waves.append([])
                filled = size
            waves[-1].append(text)
        # Short and long waves take turns, so that the pace so far tells the time left.
        for at in sorted(range(len(waves)), key=lambda x: (x + 1) * golden % 1):
            yield list(self._read_together(waves[at], features))

    def close(self) -> None:
        for model in self.models:
            model.close()

    def _read_together(
        self, texts: Sequence[str], features: Sequence[Feature]
    ) -> Generator[Reading]:
        statements = list(dict.fromkeys(x for each in features for x in each.wordings))
        pieces, were_cut = zip(*(self._pieces(text, statements) for text in texts), strict=True)
        lists = list(chain.from_iterable(pieces))  # one for each text and statement
        asked = [x for x, own in zip(cycle(statements), lists) for _ in own]
        odds, tokens = self.odds(list(chain.from_iterable(lists)), asked)
        starts = first_places(lists)
        # A statement is true of a text if it is true of any part.
        table = np.maximum.reduceat(odds, starts).reshape(len(texts), -1)
        columns = dict(zip(statements, table.T, strict=True))
        scores = expit(np.column_stack([_combined(each, columns) for each in features])).tolist()
        spent = np.add.reduceat(tokens, starts[:: len(statements)]).tolist()
        for text, own, was_cut, count in zip(texts, scores, were_cut, spent, strict=True):
            values: Any = {x.name: [score] for x, score in zip(features, own, strict=True)}
            yield Reading(text, values, was_cut, count)

    def _pieces(self, text: str, statements: list[str]) -> tuple[list[list[str]], bool]:
        """Those to read for each statement, and whether the text's end played no part."""
        with self._model.in_use:
            windows, is_too_long = self._model.windows(text, self._windows)
        if not (is_too_long and self._excerpts):
            return [windows] * len(statements), is_too_long
        return self._excerpts.choose(text, statements, PASSAGES_PER_WINDOW * self._windows), False

    def odds(self, pieces: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds and the count of tokens of each piece with its statement."""
        return judged(self._model, pieces, statements)


def _combined(feature: Feature, odds: dict[str, np.ndarray]) -> np.ndarray:
    general = np.min([odds[feature.description], *(-odds[x] for x in feature.excludes)], axis=0)
    return np.max([general, *(odds[x] for x in feature.includes)], axis=0)


def first_places(lists: list[list[str]]) -> np.ndarray:
    """Where each list starts, once all are joined."""
    return np.cumsum([0, *map(len, lists[:-1])])


def chars_read(texts: Sequence[str], windows: int = 1) -> float:
    """Of a text, on average."""
    return fmean(min(len(text), _WINDOW_CHARS * windows) for text in texts)


def judged(
    model: Entailment, premises: list[str], statements: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's log-odds and tokens, within the budget."""
    if not premises:
        return np.zeros(0), np.zeros(0, dtype=int)
    with (
        model.in_use,
        current_meter().request(lambda: model.count_tokens(premises, statements)) as report,
    ):
        odds, tokens = model.judge(premises, statements)
        report(int(tokens.sum()))
    return odds, tokens
