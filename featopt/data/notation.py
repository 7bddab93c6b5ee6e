"""Labels, weights and times as values, however they were written, in a file or in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import aligned, as_cells, as_table, category_order, is_table
from featopt.data.controls import Control, by_name
from featopt.data.covariates import CONTROLS, TIME, WEIGHT
from featopt.data.dataset import Dataset
from featopt.data.dates import read_times
from featopt.data.numeric import NumericColumn
from featopt.errors import InputError
from featopt.targets.missing import check_columns, check_no_codes, codes_for, without_codes
from featopt.targets.reading import LabelReader

_READ = ("labels", WEIGHT, TIME)


@dataclass(frozen=True)
class Notation:
    """The options that settle what the cells alone cannot."""

    labels: LabelReader
    missing: Sequence[str]
    date_format: str | None

    def read(self, rows: Mapping[str, Any], train: Dataset | None = None) -> dict[str, Any]:
        """`rows` are columns by argument. Those of a holdout are read as its `train` was."""
        found = dict(rows)
        if not train:
            own = (getattr(rows.get(x), "name", None) for x in _READ)
            check_columns(self.missing, [*_READ, *own, *by_name(rows.get(CONTROLS))])
        for name in (x for x in _READ if rows.get(x) is not None):
            column = aligned(rows["texts"], rows[name], name)
            if name == "labels" and is_table(column):
                found[name] = self.labels.read_table(as_table(column))
                continue
            codes = codes_for(cells := as_cells(column, name), name, self.missing)
            cells = without_codes(cells, codes)
            if name != "labels":
                found[name] = self._numbers(name, cells, codes)
            elif order := category_order(column):
                found[name] = pd.Categorical(cells, order, ordered=True)
            else:
                known = (train.target, train.targets) if train else None
                found[name] = self.labels.read(cells, codes, known)
        return found

    def read_holdout(self, holdout: Any, train: Dataset, controls: Sequence[Control]) -> Any:
        if isinstance(holdout, tuple | list) and len(holdout) in (2, 3):
            holdout = dict(zip(("texts", "labels", "groups"), holdout, strict=False))
        if not isinstance(holdout, Mapping) or "texts" not in holdout:
            return holdout
        try:
            columns = by_name(holdout.get(CONTROLS))
            for each in (x for x in controls if columns.get(x.name) is not None):
                each.check(columns[each.name])
            return self.read(holdout, train)
        except InputError as error:
            raise InputError(f"In the holdout: {error}") from None

    def _numbers(self, name: str, cells: pd.Series, codes: Sequence[str]) -> np.ndarray:
        if name == TIME:
            values = read_times(cells, self.date_format)
        else:
            values = (numeric := NumericColumn(cells, "The weight")).values()
        if values.dtype == float:
            check_no_codes(values, cells, "The time" if name == TIME else "The weight", codes)
        if name == WEIGHT and (values < 0).any():
            raise InputError(f"{numeric.name_cell(int(np.nanargmin(values)))} must be 0 or more.")
        return values
