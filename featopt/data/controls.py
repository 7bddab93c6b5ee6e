"""Columns that the features must add to, and how they become numbers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pydantic

from featopt.data.columns import as_list
from featopt.errors import InputError
from featopt.targets.labels import MIN_PER_CLASS, is_missing, label_key

_MAX_CATEGORIES = 30
_NO_NUMBER = ("na", "n/a", "nan", "null")


class Control(pydantic.BaseModel, frozen=True):
    name: str
    categories: list[str] = []  # with a column each; the rarer ones share what is left
    mean: float | None = None  # of a number, which stands in for a missing one
    has_gaps: bool = False  # if so, a column marks them

    @property
    def in_words(self) -> str:
        count = len(self.categories)
        return f"{self.name} ({f'{count} categories' if count else 'a number'})"

    def encode(self, cells: list[Any]) -> np.ndarray:
        if self.mean is None:
            return np.array(list(map(_key, cells)), dtype=str)[:, None] == np.array(self.categories)
        if (numbers := as_numbers(cells)) is None:
            wrong = next(cell for cell in cells if as_numbers([cell]) is None)
            raise InputError(f"The control {self.name!r} is a number, but one is {wrong!r:.60}.")
        gaps = np.isnan(numbers)
        return np.column_stack([np.where(gaps, self.mean, numbers), *[gaps] * self.has_gaps])


def controls_of(given: Any, notes: list[str]) -> list[Control]:
    if given is None:
        return []
    if not (controls := [_control(name, column) for name, column in _by_name(given).items()]):
        raise InputError("`controls` has no columns.")
    notes.append(f"The controls are {', '.join(each.in_words for each in controls)}.")
    return controls


def encode_controls(controls: Sequence[Control], given: Any) -> np.ndarray:
    columns = _by_name(given)
    if len(controls) == len(columns) == 1:
        columns = dict.fromkeys([controls[0].name], *columns.values())
    if absent := [each.name for each in controls if each.name not in columns]:
        raise InputError(
            f"`controls` lacks the column {absent[0]!r}. It has: {', '.join(columns)}."
        )
    blocks = [each.encode(as_list(columns[each.name], "controls")) for each in controls]
    if len(set(map(len, blocks))) > 1:
        raise InputError("The columns of `controls` differ in length.")
    return np.hstack(blocks).astype(float)


def as_numbers(cells: Sequence[Any]) -> np.ndarray | None:
    """With NaN for a missing one. None if any is something else."""
    with suppress(ValueError, TypeError):
        known = [np.nan if _key(cell) in ("", *_NO_NUMBER) else float(cell) for cell in cells]
        return None if np.isinf(known).any() else np.array(known)
    return None


def _control(name: str, column: Any) -> Control:
    cells = as_list(column, "controls")
    counts = Counter(map(_key, cells))
    if len(counts) < 2:
        raise InputError(f"The control {name!r} is the same in every row.")
    is_category = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
    if not is_category and (numbers := as_numbers(cells)) is not None:
        return Control(name=name, mean=np.nanmean(numbers), has_gaps=np.isnan(numbers).any())
    kept = [key for key, count in counts.most_common(_MAX_CATEGORIES) if count >= MIN_PER_CLASS]
    if sum(counts[key] for key in kept if key) < len(cells) / 10:
        raise InputError(
            f"The control {name!r} has {len(counts):,} different values, such as "
            f"{next(filter(None, counts))!r:.40}. A control is plain numbers, or categories that "
            "recur. Ids belong in `groups`, and dates in `time`."
        )
    return Control(name=name, categories=sorted(kept))


def _key(cell: Any) -> str:
    return "" if is_missing(cell) else label_key(cell)


def _by_name(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): column for name, column in given.items()}
    if (names := getattr(given, "column_names", getattr(given, "columns", None))) is not None:
        if len(set(names)) < len(names):
            raise InputError("Two columns of `controls` have one name.")
        return {str(name): given[name] for name in names}
    if isinstance(given, list | np.ndarray) and (cells := np.array(given, object)).ndim == 2:
        return {f"control_{at}": column for at, column in enumerate(cells.T, 1)}
    return {str(getattr(given, "name", None) or "control"): given}
