"""What the labels are: classes or a score."""

import math
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from featopt.errors import InputError

Label = bool | int | float | str

MOST_NUMERIC_CLASSES = 10


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, str) and not label.strip())


def find_classes(labels: Sequence[Any], kind: str | None, notes: list[str]) -> list[Label]:
    """The sorted classes, or none for a score. Spellings that differ in case or spaces are one."""
    if kind not in (None, "classification", "regression"):
        raise InputError(f"`kind` must be 'classification' or 'regression', but got {kind!r}.")
    for label in labels:
        if not isinstance(label, str | Real) or label in (math.inf, -math.inf):
            raise InputError(f"A label must be a string or a finite number, not {label!r:.60}.")
    numeric = not any(isinstance(label, str) for label in labels)
    distinct = set(labels)
    if kind is None and numeric and not all(isinstance(label, bool) for label in labels):
        few_whole = len(distinct) <= MOST_NUMERIC_CLASSES and all(x == int(x) for x in distinct)
        kind = "classification" if few_whole or len(distinct) <= 2 else "regression"
        taken_as = f"{len(distinct)} classes" if kind == "classification" else "a score"
        notes.append(f"The numeric labels are taken as {taken_as}; `kind` overrides this.")
    if kind == "regression":
        if not numeric:
            word = next(label for label in labels if isinstance(label, str))
            raise InputError(f"Regression needs numbers as labels, but got {word!r:.60}.")
        return []
    if numeric:
        return sorted(map(_tidy, distinct))

    spellings: dict[str, str] = {}
    counts = Counter(" ".join(str(_tidy(label)).split()) for label in labels)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        if (usual := spellings.setdefault(spelling.casefold(), spelling)) != spelling:
            notes.append(f"The label {spelling!r} is taken as {usual!r} ({counts[spelling]} rows).")
    return [spellings[key] for key in sorted(spellings)]


def to_targets(labels: Sequence[Any], classes: Sequence[Label]) -> np.ndarray:
    """Class numbers, or scores if there are no classes."""
    if not classes:
        if word := next((label for label in labels if not isinstance(label, Real)), None):
            raise InputError(f"The labels are scores, but one is {word!r:.60}.")
        return np.array(labels, dtype=float)
    numbers = {label_key(label): number for number, label in enumerate(classes)}
    for label in labels:
        if label_key(label) not in numbers:
            raise InputError(f"The label {label!r:.60} is not among the training rows' labels.")
    return np.array([numbers[label_key(label)] for label in labels], dtype=int)


def name_some(labels: Sequence[Label]) -> str:
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more


def label_key(label: Any) -> str:
    return " ".join(str(_tidy(label)).split()).casefold()


def _tidy(label: Any) -> Any:
    # One missing value turns a column of whole numbers into floats.
    return int(label) if isinstance(label, float) and label.is_integer() else label
