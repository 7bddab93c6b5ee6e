"""Reads a yes-or-no feature as the probability that its description follows from the text."""

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, Any

from scipy.special import expit

from featopt.budget import current_meter
from featopt.features.feature import Feature
from featopt.readers.base import ReaderRecord, Reading

if TYPE_CHECKING:
    from featopt.engines.embedded.encoders import EntailmentModel

DEFAULT_WINDOWS = 8
# Enough to fill a batch, few enough for progress to show and for a kill to lose little.
_PAIRS_AT_ONCE_ON_CPU, _PAIRS_AT_ONCE = 256, 8192


class EntailmentReader:
    kind = "entailment"
    joint = False
    types = frozenset({"bool"})

    def __init__(self, model: "EntailmentModel", windows: int = DEFAULT_WINDOWS) -> None:
        self._model, self._windows, self.on_cpu = model, windows, model.on_cpu
        identity = {**model.identity, "windows": windows}
        self.record = ReaderRecord(
            kind=self.kind,
            model=model.name,
            source=model.name,
            identity=identity,
            layout="sorted",
        )

    def with_windows(self, windows: int) -> "EntailmentReader":
        """The same model, reading at most this many pieces of a long text."""
        return EntailmentReader(self._model, windows)

    def fingerprint(self, features: Sequence[Feature]) -> Any:
        return [feature.description for feature in features]

    def read(self, texts: Sequence[str], features: Sequence[Feature]) -> Generator[Reading]:
        step = max(1, (_PAIRS_AT_ONCE_ON_CPU if self.on_cpu else _PAIRS_AT_ONCE) // len(features))
        texts = sorted(texts, key=len)
        for start in range(0, len(texts), step):
            yield from self._read_together(texts[start : start + step], features)

    def close(self) -> None:
        self._model.close()

    def _read_together(
        self, texts: Sequence[str], features: Sequence[Feature]
    ) -> Generator[Reading]:
        with self._model.in_use:
            windowed = [self._model.windows(text, self._windows) for text in texts]
            pieces = [piece for own, _ in windowed for piece in own]
            pairs = (
                [piece for piece in pieces for _ in features],
                [feature.description for feature in features] * len(pieces),
            )
            with current_meter().request(lambda: self._model.count_tokens(*pairs)) as report:
                odds, tokens = self._model.judge(*pairs)
                report(int(tokens.sum()))
        odds, tokens = odds.reshape(len(pieces), -1), tokens.reshape(len(pieces), -1)
        start = 0
        for text, (own, was_cut) in zip(texts, windowed, strict=True):
            rows = slice(start, start := start + len(own))
            # A text has a property if any part of it does.
            chances = expit(odds[rows].max(axis=0)).tolist()
            values: dict[str, list[float] | None] = {
                feature.name: [chance] for feature, chance in zip(features, chances, strict=True)
            }
            yield Reading(text, values, was_cut, int(tokens[rows].sum()))
