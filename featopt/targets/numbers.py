"""Numbers as people write them. Labels, controls and weights are all read by this."""

import math
import re
import warnings
from collections.abc import Collection, Hashable, Mapping

from featopt.errors import InputError

NO_NUMBER = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})

Readings = dict[str, float]  # a cell's value with each decimal mark that fits it

_UNIT = re.compile(r"\s*([%$€£¥₹])\s*")
_ACCOUNTING_MINUS = re.compile(r"^(?:\((.+)\)|(.+)-)$")
_GAPS = " '\u00a0\u202f\u2019"  # between thousands


def _number_with(point: str, thousands: str) -> re.Pattern[str]:
    # No leading zeros: "007" is a code, and must come back as it was written.
    grouped = rf"[1-9]\d{{0,2}}(,\d\d)*([{thousands}{_GAPS}]\d{{3}})+"
    return re.compile(rf"[+-]?(0|[1-9]\d*|{grouped}|(?=[{point}]\d))([{point}]\d+)?([eE][+-]?\d+)?")


_NUMBERS = {".": _number_with(".", ","), ",": _number_with(",", ".")}


def as_written(cells: Collection[str], no_number: Collection[str] = NO_NUMBER) -> dict[str, str]:
    """By cell, without those that say that there is no number."""
    written = {cell: cell.strip().replace("\u2212", "-") for cell in cells}
    return {cell: x for cell, x in written.items() if x.casefold() not in no_number}


def units_of(written: Mapping[str, str]) -> set[str]:
    return {unit for x in written.values() for unit in _UNIT.findall(x)}


def as_amounts(written: dict[str, str]) -> dict[str, str]:
    """Without the one unit that they have, and with a plain minus for an accountant's."""
    if len(units_of(written)) == 1:
        written = {cell: _UNIT.sub("", x) for cell, x in written.items()}
    if any(map(readings_of, written.values())):
        return {cell: _ACCOUNTING_MINUS.sub(r"-\1\2", x) for cell, x in written.items()}
    return written


def readings_of(written: str) -> Readings:
    found = {
        point: float(re.sub(rf"[^\d{point}eE+-]", "", written).replace(",", "."))
        for point, number in _NUMBERS.items()
        if number.fullmatch(written)
    }
    return {point: value for point, value in found.items() if math.isfinite(value)}


def decimal_marks(readings: Mapping[str, Readings]) -> list[str]:
    """Those that fit every cell. With no comma at all, it is the point."""
    points = [point for point in _NUMBERS if all(point in x for x in readings.values())]
    return points if any("," in cell for cell in readings) else points[:1]


def in_one_notation(
    readings: Mapping[str, Readings], places: Mapping[str, Hashable], subject: str, place: str
) -> dict[str, float]:
    """1.200 is 1200 beside 950,5 and 1.2 beside 950.5. Messages name a cell as `subject`, and
    its line or row as `place`."""
    points, values, regrouped = decimal_marks(readings) or _NUMBERS, {}, []
    for cell, reading in readings.items():
        values[cell], *others = dict.fromkeys(x for y, x in reading.items() if y in points)
        if others:
            low, high = sorted([values[cell], *others], key=abs)
            raise InputError(
                f"{subject} {cell!r} {place} {places[cell]} could be {high:.0f} or {low:g}. "
                "Write the numbers in one of those two ways."
            )
        if abs(values[cell]) > min(map(abs, reading.values())):
            regrouped.append(cell)
    if regrouped:
        cell = regrouped[0]
        warnings.warn(
            f"{subject} {cell!r} is read as {values[cell]:.0f}, and others alike.", stacklevel=3
        )
    return values
