"""Reads a yes-or-no feature as the probability that its description follows from the text."""

import math
from collections.abc import Generator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.constants import golden
from scipy.special import expit

from featopt.engines.base import Entailment
from featopt.features.feature import Feature
from featopt.readers.base import Reader, ReaderRecord, Reading, Waves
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

    def __init__(self, model: Entailment, windows: int = DEFAULT_WINDOWS) -> None:
        self._model, self._windows, self.on_cpu = model, windows, model.on_cpu
        self.models: Sequence[Any] = [model]
        identity = {**model.identity, "windows": windows}
        self.record = ReaderRecord(
            kind=self.kind, model=model.name, source=model.name, identity=identity, layout="sorted"
        )

    def with_windows(self, windows: int) -> "EntailmentReader":
        return EntailmentReader(self._model, windows)

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        return [feature.description for feature in features]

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
        with self._model.in_use:
            windowed = [self._model.windows(text, self._windows) for text in texts]
        pieces = [piece for own, _ in windowed for piece in own]
        odds, tokens = self.odds(pieces, [feature.description for feature in features])
        start = 0
        for text, (own, was_cut) in zip(texts, windowed, strict=True):
            rows = slice(start, start := start + len(own))
            # A text has a property if any part of it does.
            probabilities = expit(odds[rows].max(axis=0)).tolist()
            values: dict[str, list[float] | None] = {
                feature.name: [p] for feature, p in zip(features, probabilities, strict=True)
            }
            yield Reading(text, values, was_cut, int(tokens[rows].sum()))

    def odds(self, pieces: list[str], statements: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Log-odds and counts of tokens, with a row per piece and a column per statement."""
        premises = [piece for piece in pieces for _ in statements]
        odds, tokens = judged(self._model, premises, statements * len(pieces))
        return odds.reshape(len(pieces), -1), tokens.reshape(len(pieces), -1)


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
