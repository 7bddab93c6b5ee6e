"""Labels that a file holds as text, read as numbers where they are numbers."""

import math
import re

import pandas as pd

from featopt.errors import InputError
from featopt.targets.labels import MAX_NUMERIC_CLASSES

# No leading zeros: "007" is a code, and must come back as it was written.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*|(?=[.,]\d))([.,]\d+)?([eE][+-]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SHEET_FAULT = re.compile(
    r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)|=(IF|IFS|[VHX]LOOKUP|INDEX)\(.*"
)
_NO_NUMBER = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}


def _check_calculated(cells: pd.Series) -> None:
    for line, cell in cells.items():
        if _SHEET_FAULT.fullmatch(cell.strip()):
            raise InputError(
                f"The label on line {line} is {cell!r:.60}: a formula that failed or was never "
                "calculated. Write its value there, or leave it empty."
            )


def parse_labels(cells: pd.Series) -> list[str | float | None]:
    """`cells` is indexed by line number. "NA" is missing among numbers, and a label among words."""
    _check_calculated(cells)
    written = {line: cell.strip().replace("\u2212", "-") for line, cell in cells.items()}
    filled = {line: cell for line, cell in written.items() if cell.casefold() not in _NO_NUMBER}
    numbers = {line: cell for line, cell in filled.items() if _NUMBER.fullmatch(cell)}
    if len(numbers) < len(filled) or not numbers:
        if len(set(numbers.values())) > MAX_NUMERIC_CLASSES and len(numbers) > 0.8 * len(filled):
            line = next(line for line in filled if line not in numbers)
            raise InputError(
                f"The labels are numbers, but line {line} has {filled[line]!r}. "
                "Write a plain number there, or leave it empty."
            )
        return list(cells)

    with_comma = {line: cell for line, cell in numbers.items() if "," in cell}
    if with_comma and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, with_comma.values())):
        line, cell = next(iter(with_comma.items()))
        raise InputError(
            f"The label {cell!r} on line {line} could be {cell.replace(',', '')} or "
            f"{cell.replace(',', '.')}. Write the labels in one of those two ways."
        )
    values = {line: float(cell.replace(",", ".")) for line, cell in numbers.items()}
    *above, last = values.values()
    if above and abs(last) > max(map(abs, above)) and math.isclose(last, sum(above), rel_tol=1e-4):
        raise InputError(
            f"The label on line {max(values)} is the sum of those above it. If that is a row of "
            "totals, delete it; if not, move it up."
        )
    return [values.get(line) for line in written]
