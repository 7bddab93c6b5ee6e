"""A column of controls, weights or times, as numbers."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import as_list
from featopt.errors import InputError
from featopt.targets.numbers import (
    NO_NUMBER,
    as_amounts,
    as_written,
    decimal_marks,
    in_one_notation,
    readings_of,
)

_NO_NUMBER = NO_NUMBER | {"--", "\u2013", "\u2014", ".", "?", "missing", "unknown"}
_PADDING = re.compile(r"^([+-]?)0+(?=\d)|(?<=\d)\.$")


class NumericColumn:
    """`subject` opens a sentence about one of its cells. `point` is a decimal mark to prefer."""

    def __init__(self, column: Any, name: str, subject: str, point: str | None = None) -> None:
        self.cells, self._subject = as_list(column, name), subject
        self._rows = column.index if isinstance(column, pd.Series) else range(len(self.cells))
        written = as_written({x for x in self.cells if isinstance(x, str)}, _NO_NUMBER)
        found = {x: readings_of(_PADDING.sub(r"\1", y)) for x, y in as_amounts(written).items()}
        self._readings = {
            cell: {point: own[point]} if point in own else own for cell, own in found.items()
        }
        self.strays = [at for at, cell in enumerate(self.cells) if self._is_stray(cell)]

    @property
    def point(self) -> str | None:
        """The decimal mark, if the cells show it."""
        marks = decimal_marks(self._readings) if self._readings else []
        return marks[0] if len(marks) == 1 else None

    def values(self) -> np.ndarray:
        """With NaN for a missing one."""
        if self.strays:
            raise InputError(
                f"{self.name_cell(self.strays[0])} is no number. Write a number there, or leave "
                "it empty."
            )
        places = dict(zip(self.cells[::-1], self._rows[::-1], strict=True))
        in_order = {cell: self._readings[cell] for cell in places if cell in self._readings}
        known = in_one_notation(in_order, places, self._subject, "in row")
        return np.array([known.get(x) if isinstance(x, str) else x for x in self.cells], float)

    def name_cell(self, at: int) -> str:
        return f"{self._subject} {self.cells[at]!r:.40} in row {self._rows[at]}"

    def _is_stray(self, cell: Any) -> bool:
        if isinstance(cell, str):
            return self._readings.get(cell) == {}
        return cell is not None and not (isinstance(cell, Real | Decimal) and math.isfinite(cell))
