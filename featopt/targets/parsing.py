"""Labels that a file holds as text, read as numbers where they are numbers."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd

from featopt.errors import InputError
from featopt.targets.labels import MAX_NUMERIC_CLASSES, is_missing, label_key, name_some
from featopt.targets.numbers import (
    NO_NUMBER,
    as_amounts,
    as_written,
    in_one_notation,
    readings_of,
    units_of,
)

_SHEET_FAULT = re.compile(
    r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)|=(IF|IFS|[VHX]LOOKUP|INDEX)\(.*"
)
_MIN_ROUNDED = 2**53


def parse_labels(cells: pd.Series, kind: str | None = None) -> list[Any]:
    """`cells` is indexed by line number. "NA" is missing among numbers, and a label among words."""
    first_lines = {cell: line for line, cell in cells.drop_duplicates().items()}
    _check_words(cells, first_lines)
    units = units_of(written := as_written(first_lines))
    # A few amounts, such as 5% and 10%, are names of classes.
    if kind == "regression" or (not kind and len(written) > MAX_NUMERIC_CLASSES):
        written = as_amounts(written)
    readings = {cell: readings_of(x) for cell, x in written.items()}
    if (words := [cell for cell in written if not readings[cell]]) or not written:
        n_numbers = len(written) - len(words)
        is_mostly = cells.isin(words).sum() < 0.2 * cells.isin(list(written)).sum()
        if n_numbers > MAX_NUMERIC_CLASSES and is_mostly and kind != "classification":
            raise InputError(
                f"The labels are numbers, but line {first_lines[words[0]]} has {words[0]!r}. "
                "Write a plain number there, or leave it empty."
            )
        return list(cells)
    values = in_one_notation(readings, first_lines, "The label", "on line")
    if kind != "regression" and _are_codes(values, kind):
        return list(cells)
    if units:
        warnings.warn(f"The labels are read as numbers, without their {min(units)}.", stacklevel=2)
    labels = [values.get(cell) for cell in cells]
    *above, last = (x for x in labels if x is not None)
    if above and abs(last) > max(map(abs, above)) and math.isclose(last, sum(above), rel_tol=1e-4):
        raise InputError(
            f"The label on line {cells.index[labels.index(last)]} is the sum of those above it. If "
            "that is a row of totals, delete it; if not, move it up."
        )
    return labels


def parse_holdout_labels(cells: pd.Series, training: Sequence[Any]) -> list[Any]:
    """As the training labels were read, though these alone might be read otherwise."""
    if any(isinstance(label, str) for label in training):
        _check_words(cells, {cell: line for line, cell in cells.drop_duplicates().items()})
        return list(cells)
    return parse_labels(cells, "regression")


def _check_words(cells: pd.Series, first_lines: dict[str, int]) -> None:
    for cell, line in first_lines.items():
        if _SHEET_FAULT.fullmatch(cell.strip()):
            raise InputError(
                f"The label on line {line} is {cell!r:.60}: a formula that failed or was never "
                "calculated. Write its value there, or leave it empty."
            )
    counts, first, line = cells.value_counts(), cells.iloc[0], cells.index[0]
    if counts[first] > 1 or is_missing(first) or readings_of(first.strip()) or len(counts) < 3:
        return
    others = counts.drop(first)
    advice = (
        f"If that row holds the wording of a survey's questions, pass --skip-rows {line}-{line}."
    )
    is_question = "?" in first[3:] and not any("?" in x for x in others.index)
    is_sentence = len(first.split()) > 3 + max(len(x.split()) for x in others.index)
    if is_question or is_sentence:
        raise InputError(
            f"The label on line {line} is {first!r:.80}, unlike any other. {advice} If it is a "
            "label, move the row down."
        )
    if others.median() > 1 and first.strip().casefold() not in {
        *NO_NUMBER,
        *map(label_key, others.index),
    }:
        warnings.warn(f"Only line {line} has the label {first!r:.60}. {advice}", stacklevel=3)


def _are_codes(values: dict[str, float], kind: str | None) -> bool:
    """Whether reading them as numbers would merge labels that differ."""
    spellings: dict[float, dict[str, str]] = {}
    for cell, value in values.items():
        spellings.setdefault(value, {})[label_key(cell).replace(",", ".")] = cell
    if all(re.fullmatch(r"\d+", x.strip()) for x in values) and max(spellings) >= _MIN_ROUNDED:
        return True
    if kind == "classification":
        return any(re.fullmatch(r"\d+\.\d*[1-9]0+", x.strip()) for x in values)
    # In a numbered list 1.10 comes after 1.9, and there is no 1.05.
    clashes = [list(x.values()) for x in spellings.values() if len(x) > 1]
    clashes = [x for x in clashes if any(cell.endswith(".10") for cell in x)]
    if clashes and not any(re.search(r"\.0\d|\.\d{3}", x) for x in values):
        warnings.warn(
            f"The labels {name_some(clashes[0])} are taken as different classes. If they are "
            "scores, pass --kind regression.",
            stacklevel=3,
        )
        return True
    return False
