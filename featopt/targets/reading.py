"""A column of labels, as numbers, names or lists of tags."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.cells import as_text, is_from_file, is_list
from featopt.targets.classes import Classes
from featopt.targets.labels import is_missing, label_key
from featopt.targets.missing import check_no_codes
from featopt.targets.parsing import parse_holdout_labels, parse_labels
from featopt.targets.preference import Preference
from featopt.targets.scores import Scores
from featopt.targets.tag_cells import are_nested, read_answers, read_tags
from featopt.targets.tags import Tags


@dataclass(frozen=True)
class LabelReader:
    kind: str | None
    has_order: bool  # the user has named every label
    tag_separators: Sequence[str]

    def read(
        self, cells: pd.Series, codes: Sequence[str], train: tuple[Target, np.ndarray] | None
    ) -> list[Any]:
        """`train` is the training rows' target and `y`, if these are a holdout's labels."""
        kind = train[0].kind if train else self.kind
        if kind == Tags.kind or (not kind and (self.tag_separators or are_nested(cells))):
            tags = read_tags(cells, self.tag_separators, train[0].classes if train else ())
            return [row and [x for x in row if label_key(x) not in codes] for row in tags]
        singles = [as_text(x[0]) if is_list(x) and len(x) == 1 else x for x in cells]
        cells = pd.Series(singles, cells.index, object)
        labels = self._parsed(cells, kind, train[0] if train else None)
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce")
        if not (self.has_order or (train and kind != Scores.kind)):
            known = train[1] if train else ()
            check_no_codes(numbers.to_numpy(float), cells, "The label", codes, known)
        if not train and kind != Preference.kind:
            _check_not_one_answer(labels)
        return _respelled(labels, train[0].classes if train else ())

    def read_table(self, table: pd.DataFrame) -> list[Any]:
        return read_answers(table, as_tags=self.kind == Tags.kind)

    def _parsed(self, cells: pd.Series, kind: str | None, target: Target | None) -> list[Any]:
        if not any(isinstance(x, str) for x in cells):
            return cells.tolist()
        text = cells.map(as_text).astype(object)
        if target:
            return parse_holdout_labels(text, target.classes)
        # Where pandas would have read numbers, someone has made them names on purpose.
        is_plain = pd.to_numeric(text[text != ""], errors="coerce").notna().all()
        if is_plain and not is_from_file(cells) and kind != Scores.kind:
            return text.tolist()
        are_names = kind == Preference.kind or (self.has_order and not kind)
        return parse_labels(text, Classes.kind if are_names else kind)


def _respelled(labels: list[Any], known: Sequence[Any]) -> list[Any]:
    """A full stop or full-width letters make no new class, beside a commoner spelling."""
    counts = Counter(x for x in labels if isinstance(x, str) and not is_missing(x))
    usual: dict[str, Any] = {}
    changes = {}
    for label in (*known, *sorted(counts, key=lambda x: (-counts[x], x))):
        key = label_key(unicodedata.normalize("NFKC", str(label)).strip().removesuffix("."))
        if label_key(meant := usual.setdefault(key, label)) != label_key(label):
            changes[label] = meant
            warnings.warn(f"The label {label!r:.60} is taken as {meant!r:.60}.", stacklevel=2)
    return [changes.get(x, x) if isinstance(x, str) else x for x in labels]


def _check_not_one_answer(labels: list[Any]) -> None:
    given = [x for x in labels if not is_missing(x)]
    if 0 < len(given) < len(labels) and len(set(map(label_key, given))) == 1:
        raise InputError(
            f"Each label is {given[0]!r:.60} or empty. If each answer has a column of its own, "
            "repeat --label for each, or pass them as a table. If an empty cell is another class, "
            "write its name there."
        )
