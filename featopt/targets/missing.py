"""Codes that stand for no answer, such as 99 on a scale of 0 to 10."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from featopt.errors import InputError
from featopt.targets.cells import place_at
from featopt.targets.labels import label_key, tidy
from featopt.targets.numbers import readings_of

_NO_OTHER = "none"  # among the codes, it says that all other numbers are real
_USUAL_CODE = re.compile(r"-1|-?([789]|66+|77+|88+|9+[6-9]|9+\.9+)")


def as_entries(missing: Any) -> list[str]:
    """From the option `missing`: a value, or a list of them."""
    if isinstance(missing, Mapping):
        raise InputError('`missing` takes a list, such as [99] or, for one column, ["age=99"].')
    is_many = isinstance(missing, Iterable) and not isinstance(missing, str)
    return [str(tidy(x)) for x in (missing if is_many else [missing]) if x is not None]


def check_columns(entries: Sequence[str], names: Collection[Any]) -> None:
    for name, has_name, _ in (entry.partition("=") for entry in entries):
        if has_name and label_key(name) not in map(label_key, names):
            known = ", ".join(dict.fromkeys(str(x) for x in names if x is not None))
            raise InputError(f"`missing` names the column {name!r}, but it serves only {known}.")


def codes_for(cells: pd.Series, name: str, entries: Sequence[str]) -> list[str]:
    """An entry is COLUMN=VALUE, or a value for any column. Outside the labels, such a value is
    real if it lies among the column's other numbers, as a price of 99 does."""
    names = {label_key(name), label_key(cells.name)}
    split = (entry.partition("=") for entry in entries)
    own = [_key(value) for column, named, value in split if named and label_key(column) in names]
    general = [_key(entry) for entry in entries if "=" not in entry]
    if general and name != "labels":
        others = set(map(_key, cells)) - {*own, *general}
        numbers = [x for key in others for x in readings_of(key).values()]
        low, high = min(numbers, default=0), max(numbers, default=0)
        general = [x for x in general if not low < readings_of(x).get(".", low) < high]
    return own + general


def without_codes(cells: pd.Series, codes: Collection[str]) -> pd.Series:
    if not (codes := set(codes) - {_NO_OTHER}):
        return cells
    return cells.where([_key(cell) not in codes for cell in cells], None)


def check_no_codes(
    numbers: np.ndarray, cells: pd.Series, subject: str, codes: Collection[str], known: Any = ()
) -> None:
    """Stops at a usual code that stands apart from the other `numbers`, and from any `known`."""
    values, counts = np.unique(np.r_[numbers[np.isfinite(numbers)], known], return_counts=True)
    if _NO_OTHER in codes or not (found := [x for x in _suspects(values, counts) if x in numbers]):
        return
    rest, at = np.setdiff1d(values, found), int(np.isin(numbers, found).argmax())
    flags = " ".join(f"--missing {tidy(x)}" for x in found)
    raise InputError(
        f"{subject} {tidy(float(numbers[at]))} in {place_at(cells, at)} looks like a code for no "
        f"answer, as the other values run from {rest[0]:.12g} to {rest[-1]:.12g}. If it is one, "
        f"pass {flags} (missing={list(map(tidy, found))}). If it is real, pass --missing none "
        '(missing="none").'
    )


def _suspects(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """`values` are distinct and sorted. A code of one digit must recur."""
    ends = {*range(len(values))[:5], *range(len(values))[-5:]}
    is_usual = np.zeros(len(values), bool)
    for at in (x for x in ends if _USUAL_CODE.fullmatch(str(tidy(float(values[x]))))):
        is_usual[at] = abs(values[at]) > 9 or counts[at] > 1
    if is_usual.all():
        return []
    first, last = np.flatnonzero(~is_usual)[[0, -1]]
    # A scale may itself end in numbers that are codes elsewhere, as 1 to 9 does.
    for end in range(last + 1, len(values) + 1):
        if end == len(values) or _is_apart(values[end] - values[end - 1], values[first:end]):
            break
    rest, below = values[first:end], values[:first][values[:first] < 0]
    # The only negative numbers are suspects too, unless they mirror a scale such as -1, 0, 1.
    if len(below) and len(rest) > 1:
        are_alone = rest[0] >= 0 and rest[-1] != -below[0]
        if are_alone or _is_apart(rest[0] - below[-1], rest):
            return [*below.tolist(), *values[end:].tolist()]
    return values[end:].tolist()


def _is_apart(gap: float, rest: np.ndarray) -> bool:
    return len(rest) > 1 and gap >= max(2 * np.diff(rest).max(), np.ptp(rest) / 4)


def _key(cell: Any) -> str:
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", label_key(cell))
