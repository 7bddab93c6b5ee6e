"""Checked, labelled rows."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featopt.data.columns import as_list, as_texts, category_order, check_not_images, is_shuffled
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import MIN_PER_CLASS, Label, is_missing, label_key, name_some
from featopt.targets.registry import target_of

MIN_GROUPS = 20
# Thai, Lao, Japanese and Chinese put no spaces between words, so each letter counts as one.
UNSPACED_LETTERS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"


@dataclass(frozen=True)
class Dataset:
    texts: list[str]
    targets: np.ndarray  # the labels, as `target` encodes them
    target: Target
    group_ids: np.ndarray  # repeats of a text, and rows of a group, share a number and never part
    rows: np.ndarray  # positions in the user's input

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def labels(self) -> list[Label]:
        return self.target.for_prompts(self.targets)

    @property
    def examples(self) -> list[tuple[str, Label]]:
        return list(zip(self.texts, self.labels, strict=True))

    @property
    def class_shares(self) -> list[float]:
        return (self.target.counts(self.targets) / len(self)).tolist()

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.targets)

    def take(self, chosen: Sequence[int] | np.ndarray) -> "Dataset":
        at = np.asarray(chosen, dtype=int)
        texts = [self.texts[index] for index in at]
        return Dataset(texts, self.targets[at], self.target, self.group_ids[at], self.rows[at])

    def joined(self, more: "Dataset") -> "Dataset":
        return Dataset(
            self.texts + more.texts,
            np.concatenate([self.targets, more.targets]),
            self.target,
            np.concatenate([self.group_ids, more.group_ids]),
            np.concatenate([self.rows, more.rows]),
        )


def training_data(
    texts: Any, labels: Any, groups: Any, kind: str | None, notes: list[str], order: Any = None
) -> Dataset:
    """Check the user's rows. What was dropped or decided is added to `notes`."""
    kept_texts, kept_labels, kept_groups, rows = _usable_rows(texts, labels, groups, "", notes)
    if order is not None:
        order = as_list(order, "label_order")
    elif kind in (None, "ordinal") and (order := category_order(labels)):
        notes.append("The labels are ordered as their categories are; `kind` overrides this.")
    target = target_of(kept_labels, kind, notes, order)
    targets = target.encode(kept_labels)
    data = Dataset(kept_texts, targets, target, _group_ids(kept_texts, kept_groups), rows)
    check_learnable(data)
    notes += _notes_on_repeats(data)
    if rare := target.rarer_than(MIN_PER_CLASS, targets):
        notes.append(
            f"Classes with under {MIN_PER_CLASS} rows, too few to learn or score well: "
            f"{name_some(rare)}."
        )
    return data


def holdout_data(texts: Any, labels: Any, groups: Any, target: Target, notes: list[str]) -> Dataset:
    kept_texts, labels, groups, rows = _usable_rows(texts, labels, groups, "holdout ", notes)
    return Dataset(kept_texts, target.encode(labels), target, _group_ids(kept_texts, groups), rows)


def check_learnable(data: Dataset) -> None:
    if len(set(data.targets)) == 1:
        raise InputError(
            f"Every row has the label {data.labels[0]!r}. Features tell labels apart, so at "
            "least two classes or different scores are needed."
        )
    if (count := len(set(data.group_ids))) < MIN_GROUPS:
        raise InputError(
            f"At least {MIN_GROUPS} different texts (or groups) are needed, but got {count}."
        )
    data.target.check_learnable(data.targets)


def rows_by_group(group_ids: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(group_ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(group_ids[order])) + 1)


def text_key(text: str) -> str:
    """Texts with one key are repeats of each other."""
    return " ".join(text.split()).casefold()


def group_keys(groups: Any) -> set[str]:
    return {label_key(group) for group in as_list(groups, "groups") if not is_missing(group)}


def _usable_rows(
    texts: Any, labels: Any, groups: Any, part: str, notes: list[str]
) -> tuple[list[str], list[Any], list[Any], np.ndarray]:
    all_texts, all_labels = as_texts(texts, f"{part}texts"), as_list(labels, f"{part}labels")
    check_not_images(all_texts)
    all_groups = [None] * len(all_texts) if groups is None else as_list(groups, "groups")
    for name, column in (("labels", all_labels), ("groups", all_groups)):
        if len(column) != len(all_texts):
            raise InputError(
                f"Each text needs one of the {name}, but there are {len(all_texts)} {part}texts "
                f"and {len(column)} {name}."
            )
    for name, given in (("labels", labels), ("groups", groups)):
        if is_shuffled(texts, given):
            notes.append(
                f"The {part}texts and {name} have the same index in different orders, but are "
                f"paired by position. To pair them by index, pass {name}.loc[texts.index]."
            )
            warnings.warn(notes[-1], stacklevel=2)
    rows = [row for row, text in enumerate(all_texts) if text and not is_missing(all_labels[row])]
    if not rows:
        raise InputError(f"There are no {part}rows with both a text and a label.")
    if dropped := len(all_texts) - len(rows):
        notes.append(f"{part}rows left out for an empty text or label: {dropped}.".capitalize())
    return (
        [all_texts[row] for row in rows],
        [all_labels[row] for row in rows],
        [all_groups[row] for row in rows],
        np.array(rows),
    )


def _notes_on_repeats(data: Dataset) -> list[str]:
    pairs = pd.DataFrame({"text": _first_alike(map(text_key, data.texts)), "label": data.targets})
    n_labels = pairs.drop_duplicates().text.value_counts()
    repeats, conflicts = len(data) - len(n_labels), (n_labels > 1).sum()
    notes = [f"Rows that repeat an earlier text, and stay on its side of every split: {repeats}."]
    notes.append(f"Texts that come with different labels, all of which are kept: {conflicts}.")
    return notes[: bool(repeats) + bool(conflicts)]


def _first_alike(keys: Iterable[Hashable]) -> np.ndarray:
    """For each key, the place where it first occurs."""
    first: dict[Hashable, int] = {}
    return np.fromiter((first.setdefault(key, at) for at, key in enumerate(keys)), dtype=int)


def _group_ids(texts: list[str], groups: list[Any]) -> np.ndarray:
    """Link each row to the first with its text and the first of its group; number the clusters."""
    rows = np.arange(len(texts))
    keys = (row if is_missing(group) else label_key(group) for row, group in enumerate(groups))
    firsts = np.concatenate([_first_alike(map(text_key, texts)), _first_alike(keys)])
    graph = coo_array((np.ones(len(firsts)), (np.tile(rows, 2), firsts)), (len(texts),) * 2)
    return connected_components(graph, directed=False)[1]
