"""What a list of features is worth on some rows: its values, its model and its score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from featopt.data.dataset import Dataset
from featopt.data.sampling import in_class_shares
from featopt.data.splits import folds
from featopt.engines.base import Entailment
from featopt.errors import InputError
from featopt.evaluation.importance import Importance, importance_of
from featopt.evaluation.linear import LinearModel, fit_on, out_of_fold
from featopt.evaluation.metrics import Metric
from featopt.features.encoding import apply_cuts
from featopt.features.feature import Feature
from featopt.readers.calibration import Calibration
from featopt.readers.value_source import ValueSource


@dataclass(frozen=True)
class Evaluator:
    values: ValueSource  # gives raw scores; `inputs` gives values
    judge: Entailment | None
    metric: Metric
    class_shares: list[float]
    notes: list[str]

    @cached_property
    def draft(self) -> "Evaluator":
        """The same, read by the reader's cheaper form."""
        return self if self.values.draft is self.values else replace(self, values=self.values.draft)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration(self.values, self.judge, self.notes)

    def inputs(
        self, features: Sequence[Feature], texts: Sequence[str], cut_on: Sequence[str] | None = None
    ) -> np.ndarray:
        """The values as the linear model takes them. Cuts are set on these texts, or on others."""
        raw = self.values.table(texts, features)
        sample = (texts, raw) if cut_on is None else (cut_on, self.values.table(cut_on, features))
        return apply_cuts(features, raw, self.calibration.cuts(features, *sample)).to_numpy()

    def fit(self, features: list[Feature], rows: Dataset) -> LinearModel:
        return fit_on(self.inputs(features, rows.texts), rows)

    def importance(self, features: list[Feature], rows: Dataset) -> dict[str, Importance]:
        values = self.inputs(features, rows.texts)
        model = fit_on(values, rows)
        return importance_of(features, model, values, in_class_shares(rows, self.class_shares))

    def score(
        self, targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        if np.isnan(score := self.metric.score(targets, outputs, weights)):
            raise InputError(
                f"{self.metric.name} is undefined on the {len(targets)} rows that score a trial, "
                "perhaps for lack of a class. Use more rows, or another `scoring`."
            )
        return score

    def cross_validated(self, features: Sequence[Feature], rows: Dataset) -> float:
        inputs = self.inputs(features, rows.texts)
        outputs = out_of_fold(inputs, rows, folds(rows))
        return self.score(rows.targets, outputs, rows.weights)
