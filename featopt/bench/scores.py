"""The raw scores behind a cell on data with known causes. They hold no text and no label."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic
from scipy.optimize import linear_sum_assignment

from featopt.bench.record import write_whole
from featopt.bench.rows import Task
from featopt.bench.truth import readings, recovery
from featopt.evaluation.association import correlations
from featopt.evaluation.linear import fit_linear
from featopt.features.encoding import all_columns, apply_cuts
from featopt.features.feature import Feature
from featopt.readers.base import ReaderRecord
from featopt.readers.calibration import entailment_cut
from featopt.readers.entailment import EntailmentReader
from featopt.store.versions import parse_versioned

FORMAT_VERSION = 1
SAME_FEATURE = 0.7  # a correlation
_FILE_NAME = "scores.json"

_Columns = list[list[float | None]]


class Scores(pydantic.BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    features: list[Feature]
    reader_kind: str
    cuts: dict[str, float]
    fitted_rows: list[int]  # places among the task's training rows
    fitted: _Columns
    test: _Columns

    @classmethod
    def of(
        cls,
        features: list[Feature],
        reader: ReaderRecord,
        cuts: dict[str, float],
        fitted: pd.DataFrame,
        test: pd.DataFrame,
    ) -> Self:
        """`fitted` is indexed by place. A definition may quote a text, so it is left out."""
        bare = [
            x.model_copy(update={"description": x.name, "extraction_prompt": ""}) for x in features
        ]
        return cls(
            features=bare,
            reader_kind=reader.kind,
            cuts=cuts,
            fitted_rows=fitted.index.tolist(),
            fitted=_columns(fitted),
            test=_columns(test),
        )

    def recut(self) -> Self:
        """By today's rule. A chat reader's cuts need models, so they stay."""
        if self.reader_kind != EntailmentReader.kind:
            return self
        fitted = self._table(self.fitted)
        cuts = {name: entailment_cut(fitted[name].to_numpy()) for name in self.cuts}
        return self.model_copy(update={"cuts": cuts})

    def outputs(self, task: Task) -> np.ndarray:
        """For the test rows, from a linear model on the values."""
        if not self.features:
            return task.outputs_of_no_feature
        targets, target = task.train.targets[self.fitted_rows], task.train.target
        model = fit_linear(self._values(self.fitted).to_numpy(), targets, target)
        return model.outputs(self._values(self.test).to_numpy())

    def against_truth(self, task: Task) -> dict[str, Any]:
        """The fields of an Outcome."""
        if (truth := task.truth) is None:
            return {}
        values = self._values(self.test)
        found: dict[str, Any] = {"recovery": recovery(truth, self.features, values)}
        if all_columns(self.features) == all_columns(truth.statements):
            found["readings"] = readings(truth, self._table(self.test), values)
        return found

    def shared_with(self, other: "Scores") -> float:
        """The share of both lists' features that pair off, by their values on the test rows."""
        if not (self.features and other.features):
            return float(self.features == other.features)
        own, theirs = self._blocks, other._blocks
        is_same = np.array(
            [[correlations(x, y).max() >= SAME_FEATURE for y in theirs] for x in own]
        )
        return 2 * is_same[linear_sum_assignment(is_same, maximize=True)].sum() / sum(is_same.shape)

    @property
    def _blocks(self) -> list[np.ndarray]:
        values = self._values(self.test)
        return [values[each.columns].to_numpy() for each in self.features]

    def _table(self, columns: _Columns) -> pd.DataFrame:
        return pd.DataFrame(
            dict(zip(all_columns(self.features), columns, strict=True)), dtype=float
        )

    def _values(self, columns: _Columns) -> pd.DataFrame:
        return apply_cuts(self.features, self._table(columns), self.cuts)


def _columns(table: pd.DataFrame) -> _Columns:
    return [[None if np.isnan(x) else float(f"{x:.6g}") for x in own] for own in table.to_numpy().T]


def save_scores(folder: Path, scores: Scores) -> None:
    write_whole(folder / _FILE_NAME, scores.model_dump_json().encode())


def load_scores(folder: Path) -> Scores | None:
    if not (path := folder / _FILE_NAME).is_file():
        return None
    return parse_versioned(path, Scores, FORMAT_VERSION, str(path))
