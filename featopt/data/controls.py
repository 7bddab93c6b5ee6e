"""Columns that the features must add to, and how they become numbers."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pydantic

from featopt.data.columns import aligned, as_list
from featopt.data.numeric import NumericColumn
from featopt.errors import InputError
from featopt.targets.labels import MAX_NUMERIC_CLASSES, is_missing, label_key

_MAX_CATEGORIES = 500
_MOST_POOLED = 0.02  # of the rows, whose categories may lie past that limit
_UNNAMED_ONE = {"control", "control_1"}  # a list, and an array of one column


class Control(pydantic.BaseModel, frozen=True):
    name: str
    # With a column each. They may be names or addresses, so only their hashes are kept.
    categories: list[str] = []
    salt: str = ""  # of those hashes. Up to format 5 there was none, and they were the names
    mean: float | None = None  # of a number, which stands in for a missing one
    has_gaps: bool = False  # if so, a column marks them
    point: str | None = None  # the decimal mark, if the numbers came as text

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _hashed(cls, given: Any, validate: pydantic.ModelWrapValidatorHandler[Self]) -> Self:
        if (control := validate(given)).salt or not control.categories:
            return control
        salt = _hash("", "\n".join(control.categories))
        hashes = [_hash(salt, key) for key in control.categories]
        return validate(dict(control) | {"salt": salt, "categories": hashes})

    @property
    def in_words(self) -> str:
        count = len(self.categories)
        return f"{self.name} ({f'{count} categories' if count else 'a number'})"

    def encode(self, column: Any) -> np.ndarray:
        if self.mean is None:
            codes, keys = pd.factorize(np.array(_keys(column), dtype=object))
            hashes = np.array([_hash(self.salt, key) for key in keys], dtype=str)
            return (hashes[:, None] == np.array(self.categories))[codes]
        gaps = np.isnan(numbers := _numeric(self.name, column, self.point).values())
        return np.column_stack([np.where(gaps, self.mean, numbers), *[gaps] * self.has_gaps])


def controls_of(given: Any, notes: list[str]) -> list[Control]:
    if given is None:
        return []
    if not (controls := [_control(name, column) for name, column in _by_name(given).items()]):
        raise InputError("`controls` has no columns.")
    notes.append(f"The controls are {', '.join(each.in_words for each in controls)}.")
    return controls


def encode_controls(controls: Sequence[Control], given: Any, texts: Any = None) -> np.ndarray:
    """In the order of the `texts`. A column goes by its name, if it has one."""
    columns = _by_name(given)
    if len(controls) == len(columns) == 1 and {controls[0].name, *columns} & _UNNAMED_ONE:
        columns = dict.fromkeys([controls[0].name], *columns.values())
    if absent := [each.name for each in controls if each.name not in columns]:
        raise InputError(
            f"`controls` lacks the column {absent[0]!r}. It has: {', '.join(columns)}."
        )
    blocks = [each.encode(aligned(texts, columns[each.name], "controls")) for each in controls]
    if len(set(map(len, blocks))) > 1:
        raise InputError("The columns of `controls` differ in length.")
    return np.hstack(blocks, dtype=float)


def _control(name: str, column: Any) -> Control:
    counts, numeric = Counter(keys := _keys(column)), _numeric(name, column)
    if len(counts) < 2:
        raise InputError(f"The control {name!r} is the same in every row.")
    if not isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
        words = {keys[at] for at in numeric.strays}
        # A few numbers beside a word, such as 1, 2 and "3+", lose nothing as categories.
        is_scale = len(counts) - len(words) > MAX_NUMERIC_CLASSES and len(words) < len(counts) / 2
        if (not words or is_scale) and not np.isnan(numbers := numeric.values()).all():
            gaps = np.isnan(numbers).any()
            return Control(name=name, mean=np.nanmean(numbers), has_gaps=gaps, point=numeric.point)
    kept = dict(counts.most_common(_MAX_CATEGORIES))
    recurring = sum(count for key, count in kept.items() if key and count > 1)
    pooled = len(keys) - sum(kept.values())
    if recurring < (len(keys) - counts[""]) / 2 or pooled > _MOST_POOLED * len(keys):
        raise InputError(
            f"The control {name!r} has {len(counts):,} different values, such as "
            f"{next(filter(None, counts))!r:.40}. A control is numbers, or up to "
            f"{_MAX_CATEGORIES} categories that recur. Ids belong in `groups`, and dates in `time`."
        )
    return Control(name=name, categories=sorted(kept))


def _numeric(name: str, column: Any, point: str | None = None) -> NumericColumn:
    return NumericColumn(column, "controls", f"In the control {name!r},", point)


def _keys(column: Any) -> list[str]:
    return ["" if is_missing(cell) else label_key(cell) for cell in as_list(column, "controls")]


def _hash(salt: str, key: str) -> str:
    return hashlib.sha256(f"{salt}{key}".encode(errors="replace")).hexdigest()[:16]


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
