"""A reader on its own: it is given the statements, and nothing is searched for."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pydantic

from featopt.bench.rows import Task
from featopt.bench.scores import Scores
from featopt.data.splits import sample
from featopt.engines.connect import ModelSource
from featopt.engines.helper_models import open_helper
from featopt.errors import InputError
from featopt.features.feature import Feature
from featopt.features.naming import check_features
from featopt.readers.calibration import Calibration
from featopt.readers.choose import open_reader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost


class Statements(pydantic.BaseModel, frozen=True, extra="forbid"):
    statements: list[str] = []  # by default, those of the data's attributes
    fit_rows: int = pydantic.Field(512, ge=20)
    reading: Literal["probabilities", "json"] = "probabilities"  # by a chat model

    def features(self, task: Task) -> list[Feature]:
        if self.statements:
            return check_features(self.statements, "statements")
        if task.truth is None:
            raise InputError("It needs `statements` among its settings, or data with `causes`.")
        return task.truth.statements

    def scores(
        self, task: Task, model: "ModelSource | None", seed: int, cost: Cost, notes: list[str]
    ) -> Scores:
        source = ValueSource(open_reader(model, self.reading, notes), cost)
        features = self.features(task)
        numbered = replace(task.train, rows=np.arange(len(task.train)))
        rows = sample(numbered, self.fit_rows, seed, balanced=False)
        texts, places = rows.texts, rows.rows
        fitted = source.table(texts, features)
        cuts = Calibration(source, open_helper("judge", None, notes), notes).cuts(
            features, texts, fitted
        )
        test = source.table(task.test.texts, features)
        notes += source.problems(features)
        return Scores.of(features, source.reader.record, cuts, fitted.set_axis(places), test)
