"""What a row has besides its text and label, checked, as an array each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from featopt.data.columns import aligned, as_list
from featopt.data.controls import Control, encode_controls
from featopt.errors import InputError
from featopt.targets.labels import is_missing, label_key, tidy

COVARIATES = (CONTROLS, WEIGHT, TIME, SEGMENTS) = ("controls", "sample_weight", "time", "segments")
SOURCE = "source"  # a row's group, where there are too few groups to split by throughout
COPY = "copy"  # as `Copies` numbers them
IS_DOMINANT = "is_dominant"  # of a group so large that its rows are split, and never scored
# How many of the user's rows a drawn one stands for: in its own part, and beside the other part.
DESIGN_WEIGHT, SHARE_WEIGHT = "design_weight", "share_weight"
IS_SEARCHED = "is_searched"  # a copy is not, lest the search take it for more evidence
IS_SCORED = "is_scored"  # other held-out rows, such as those of earlier periods, give only rates

Covariates = Mapping[str, np.ndarray]


def check_covariates(
    given: Mapping[str, Any], texts: Any, controls: Sequence[Control]
) -> dict[str, np.ndarray]:
    """Weights and times come as `Notation` has read them."""
    found = {name: given[name] for name in COVARIATES if given.get(name) is not None}
    if CONTROLS in found:
        found[CONTROLS] = encode_controls(controls, found[CONTROLS], texts)
    if SEGMENTS in found:
        found[SEGMENTS] = _segments(aligned(texts, found[SEGMENTS], SEGMENTS))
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


def _segments(column: Any) -> np.ndarray:
    names = as_names(as_list(column, SEGMENTS))
    if not 1 <= (count := len(set(names))) <= max(len(names) / 5, 1):
        raise InputError(
            f"`segments` must be a few kinds of row, but has {count:,} different values."
        )
    return names
