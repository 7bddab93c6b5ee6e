"""A column of controls, weights or times, as numbers."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from featopt.errors import InputError
from featopt.targets.cells import place_at
from featopt.targets.numbers import (
    NO_NUMBER,
    as_amounts,
    as_written,
    decimal_marks,
    in_one_notation,
    readings_of,
)

NO_VALUE = NO_NUMBER | {"--", "\u2013", "\u2014", ".", "?", "missing", "unknown"}
_PADDING = re.compile(r"^([+-]?)0+(?=\d)|(?<=\d)\.$")


class NumericColumn:
    """`subject` opens a sentence about one of its cells. `point` is a decimal mark to prefer."""

    def __init__(self, cells: pd.Series, subject: str, point: str | None = None) -> None:
        self.cells, self._subject = cells, subject
        written = as_written(dict.fromkeys(x for x in cells if isinstance(x, str)), NO_VALUE)
        found = {x: readings_of(_PADDING.sub(r"\1", y)) for x, y in as_amounts(written).items()}
        self._readings = {
            cell: {point: own[point]} if point in own else own for cell, own in found.items()
        }
        self.strays = [at for at, cell in enumerate(cells) if self._is_stray(cell)]

    @property
    def point(self) -> str | None:
        """The decimal mark, if the cells show it."""
        marks = decimal_marks(self._readings) if self._readings else []
        return marks[0] if len(marks) == 1 else None

    def values(self) -> np.ndarray:
        """With NaN for a missing one."""
        if self.strays:
            raise InputError(
                f"{self.name_cell(self.strays[0])} is no number. Write a number there or, if it "
                f"means no answer, pass --missing {self.cells.iloc[self.strays[0]]!r:.40}."
            )
        known = in_one_notation(self._readings, self.cells, self._subject)
        return np.array([known.get(x) if isinstance(x, str) else x for x in self.cells], float)

    def name_cell(self, at: int) -> str:
        return f"{self._subject} {self.cells.iloc[at]!r:.40} in {place_at(self.cells, at)}"

    def _is_stray(self, cell: Any) -> bool:
        if isinstance(cell, str):
            return self._readings.get(cell) == {}
        return cell is not None and not (isinstance(cell, Real | Decimal) and math.isfinite(cell))
