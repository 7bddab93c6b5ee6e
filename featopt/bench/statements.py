"""A reader on its own: it is given the statements, and nothing is searched for."""

from typing import Any, Literal

import pydantic

from featopt.bench.rows import Task
from featopt.errors import InputError
from featopt.features.feature import Feature
from featopt.features.naming import check_features
from featopt.search.apo import APO
from featopt.search.base import Method
from featopt.search.pooled.method import Pooled

_FEWEST_SELECT_ROWS = 10


class Statements(pydantic.BaseModel, frozen=True, extra="forbid"):
    """They go to `optimize` as a user's own features, and so are read as a search's list is."""

    statements: list[str] = []  # by default, those of the data's attributes
    fit_rows: int | None = pydantic.Field(512, ge=20)  # None for as many as a search gets
    reading: Literal["probabilities", "json"] = "probabilities"  # by a chat model

    @property
    def method(self) -> Method:
        """With a full list, it only chooses the rows and the kind of reader."""
        rows: dict[str, Any] = {"fit_rows": self.fit_rows, "select_rows": _FEWEST_SELECT_ROWS}
        return (APO if self.reading == "json" else Pooled)(**(rows if self.fit_rows else {}))

    def features(self, task: Task) -> list[Feature]:
        if self.statements:
            return check_features(self.statements, "statements")
        if task.truth is None:
            raise InputError("It needs `statements` among its settings, or data with `causes`.")
        return task.truth.statements

    def options(self, task: Task) -> dict[str, Any]:
        features = self.features(task)
        return {"method": self.method, "features": features, "n_features": len(features)}
