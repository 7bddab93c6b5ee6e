"""Values from a distilled encoder. It is faster than the cache, so they are not cached."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pydantic
from scipy.special import expit

from featopt.engines.base import has_local_extra
from featopt.errors import ModelError
from featopt.features.encoding import all_columns
from featopt.features.feature import Feature
from featopt.readers.code_values import CodeValues

if TYPE_CHECKING:
    from featopt.engines.embedded.student import Student


class Output(pydantic.BaseModel, frozen=True, serialize_by_alias=True):
    """How one of the encoder's numbers becomes a column. A probability is learned as log-odds."""

    is_probability: bool = pydantic.Field(alias="is_chance")  # the stored name
    mean: float
    scale: float
    bounds: tuple[float, float]  # the reader's own, on the training texts

    def values(self, learned: np.ndarray) -> np.ndarray:
        numbers = np.clip(learned * self.scale + self.mean, *self.bounds)
        return expit(numbers) if self.is_probability else numbers


class Agreement(pydantic.BaseModel, frozen=True):
    """Of one feature with the reader, on texts that the encoder did not train on."""

    correlation: float
    same_value: float | None  # the share of texts with the same typed value; None for an amount


class DistilledRecord(pydantic.BaseModel, frozen=True):
    encoder: str
    layers: int
    trained_texts: int
    checked_texts: int
    outputs: dict[str, Output]  # by column, in the encoder's order
    agreement: dict[str, Agreement]  # by feature
    reader_score: float | None  # on the holdout, before distilling


class Distilled:
    """The encoder, opened at first need. Threads may share it."""

    def __init__(self, outputs: dict[str, Output], weights: bytes) -> None:
        self._outputs, self.weights = outputs, weights
        self._student: Student | None = None
        self._in_use = threading.Lock()

    def read(self, texts: list[str]) -> tuple[pd.DataFrame, int]:
        """Its columns, by text, and how many of the texts were cut."""
        if not has_local_extra():
            raise ModelError(
                "A distilled result runs in this process, and needs the `local` extra."
            )
        from featopt.engines.embedded.student import Student

        with self._in_use:
            self._student = self._student or Student(self.weights)
            learned, n_cut = (
                self._student(texts) if texts else (np.zeros((0, len(self._outputs))), 0)
            )
        columns = {x: y.values(learned[:, at]) for at, (x, y) in enumerate(self._outputs.items())}
        return pd.DataFrame(columns, index=texts), n_cut

    def close(self) -> None:
        self._student = None


class DistilledValues:
    reader = None

    def __init__(self, distilled: Distilled) -> None:
        self._distilled, self._code, self._n_cut = distilled, CodeValues(), 0

    def table(self, texts: Sequence[str], features: Sequence[Feature]) -> pd.DataFrame:
        """An empty text's values are missing."""
        read, n_cut = self._distilled.read([x for x in dict.fromkeys(texts) if x.strip()])
        self._n_cut += n_cut
        table = read.reindex(texts).reset_index(drop=True)
        for feature in features:
            if feature.code:
                table[feature.name] = self._code.table(texts, [feature])[feature.name]
            elif feature.type == "literal":
                shares = table[feature.columns] + 1e-12
                table[feature.columns] = shares.div(shares.sum(axis=1), axis=0)
        return table[all_columns(features)]

    def problems(self, features: Sequence[Feature]) -> list[str]:
        cut = f"Texts too long for the encoder, and read from their start only: {self._n_cut}."
        return self._code.problems(features) + [cut] * bool(self._n_cut)
