"""What a row has besides its text and label, checked, as an array each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import aligned, as_list
from featopt.data.controls import Control, encode_controls
from featopt.data.numeric import NumericColumn
from featopt.errors import InputError
from featopt.targets.labels import is_missing, label_key, tidy

COVARIATES = (CONTROLS, WEIGHT, TIME, SEGMENTS) = ("controls", "sample_weight", "time", "segments")
SOURCE = "source"  # a row's group, where there are too few groups to split by throughout
COPY, IS_MASS_COPY = "copy", "is_mass_copy"  # as `Copies` finds them
# How many of the user's rows a drawn one stands for: in its own part, and beside the other part.
DESIGN_WEIGHT, SHARE_WEIGHT = "design_weight", "share_weight"
IS_SEARCHED = "is_searched"  # a copy is not, lest the search take it for more evidence
IS_SCORED = "is_scored"  # with `time`, only the latest of the held-out rows are

Covariates = Mapping[str, np.ndarray]


def check_covariates(
    given: Mapping[str, Any], texts: Any, controls: Sequence[Control]
) -> dict[str, np.ndarray]:
    found = {}
    for name in (each for each in COVARIATES if given.get(each) is not None):
        if name == CONTROLS:
            found[name] = encode_controls(controls, given[name], texts)
        else:
            found[name] = _CHECKS[name](aligned(texts, given[name], name))
    return found


def as_names(cells: Sequence[Any]) -> np.ndarray:
    """Those that differ in case or spaces take the first spelling."""
    spellings: dict[str, str] = {}
    names = ("(none)" if is_missing(cell) else str(tidy(cell)).strip() for cell in cells)
    return np.array([spellings.setdefault(label_key(name), name) for name in names], dtype=object)


def moment_in_words(moment: Any) -> str:
    if isinstance(moment, np.datetime64):
        return str(np.datetime_as_string(moment, "auto"))[:16].replace("T", " ")
    return f"{moment:.12g}"


def _weights(column: Any) -> np.ndarray:
    numeric = NumericColumn(column, WEIGHT, "The weight")
    if not (is_valid := (weights := numeric.values()) >= 0).all():
        raise InputError(
            f"{numeric.name_cell(int(is_valid.argmin()))} must be a number of 0 or more."
        )
    return weights


def _times(column: Any) -> np.ndarray:
    if not (numeric := NumericColumn(column, TIME, "The time")).strays:
        return numeric.values()
    cells = numeric.cells
    # Only ISO 8601, since 01/02/2024 is two dates.
    written = pd.Series([None if is_missing(cell) else str(cell).strip() for cell in cells])
    times = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    if len(wrong := written[times.isna() & written.notna()]):
        raise InputError(
            f"`time` must hold numbers, or dates such as 2024-01-31, but row {wrong.index[0]} has "
            f"{wrong.iloc[0]!r:.40}."
        )
    return times.dt.tz_localize(None).to_numpy("datetime64[us]")


def _segments(column: Any) -> np.ndarray:
    names = as_names(as_list(column, SEGMENTS))
    if not 1 <= (count := len(set(names))) <= max(len(names) / 5, 1):
        raise InputError(
            f"`segments` must be a few kinds of row, but has {count:,} different values."
        )
    return names


_CHECKS = {WEIGHT: _weights, TIME: _times, SEGMENTS: _segments}
