"""From the user's columns to a Dataset: what is left out, and which rows belong together."""

from collections.abc import Hashable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from featopt.data.columns import (
    as_list,
    as_tags,
    as_texts,
    category_order,
    check_not_images,
    note_if_shuffled,
)
from featopt.data.covariates import SOURCE, TIME, WEIGHT, Covariates, as_names
from featopt.data.dataset import MIN_GROUPS, Dataset, check_learnable, text_key
from featopt.data.pairs import are_pairs, as_pairs
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import MIN_PER_CLASS, is_missing, label_key, name_some
from featopt.targets.preference import Preference
from featopt.targets.registry import target_of
from featopt.targets.tags import Tags


@dataclass(frozen=True)
class _Usable:
    """The user's rows that have all that they need."""

    texts: list[list[str]]  # one a row, or the two of a pair
    labels: list[Any]
    groups: list[Any]
    rows: np.ndarray
    covariates: Covariates
    kind: str | None
    look_like_pairs: bool

    def dataset(self, target: Target, has_few_groups: bool, notes: list[str]) -> Dataset:
        groups, covariates, y = self.groups, dict(self.covariates), target.encode(self.labels)
        if has_few_groups:
            groups, covariates[SOURCE] = [None] * len(groups), as_names(groups)
        if not target.is_paired:
            texts = [text for (text,) in self.texts]
            return Dataset(texts, y, target, _group_ids(texts, groups), self.rows, covariates)
        # The rejected text comes first, so nothing depends on the side that it came on.
        sides, twice = np.column_stack([1 - y, y]).ravel(), np.arange(len(y)).repeat(2)
        texts = [self.texts[row][side] for row, side in zip(twice, sides, strict=True)]
        return Dataset(
            texts,
            np.tile([0, 1], len(y)),
            target,
            _group_ids_of_pairs(texts, groups, notes),
            2 * self.rows[twice] + sides,
            {name: column[twice] for name, column in covariates.items()},
        )


def training_data(
    texts: Any,
    labels: Any,
    groups: Any,
    kind: str | None,
    notes: list[str],
    order: Any = None,
    covariates: Covariates | None = None,
) -> Dataset:
    """Check the user's rows. What was dropped or decided is added to `notes`."""
    if order is not None:
        order = as_list(order, "label_order")
    elif kind in (None, "ordinal") and (order := category_order(labels)):
        notes.append("The labels are ordered as their categories are; `kind` overrides this.")
    usable = _usable_rows(texts, labels, groups, covariates or {}, kind, "", notes)
    target = target_of(usable.labels, usable.kind, notes, order)
    if usable.look_like_pairs and kind is None and len(target.classes) == 2:
        notes.append(
            "Each row has two texts, which are joined into one. If the label says which of them is "
            'preferred, pass kind="preference" (--versus COLUMN).'
        )
    data = usable.dataset(target, False, notes)
    if groups is not None and len(set(data.group_ids)) < MIN_GROUPS:
        data = usable.dataset(target, True, notes)
        if len(set(data.covariates[SOURCE])) == 1:
            raise InputError(
                "Every row is in one group, so none can be held out. Leave `groups` out."
            )
    check_learnable(data)
    notes += [] if target.is_paired else _notes_on_repeats(data)
    if rare := target.rarer_than(MIN_PER_CLASS, data.targets):
        notes.append(
            f"Classes with under {MIN_PER_CLASS} rows, too few to learn or score well: "
            f"{name_some(rare)}."
        )
    return data


def holdout_data(
    texts: Any,
    labels: Any,
    groups: Any,
    train: Dataset,
    notes: list[str],
    covariates: Covariates | None = None,
) -> Dataset:
    target = train.target
    if labels is None and target.is_paired:
        labels = target.classes[:1] * (len(as_pairs(texts)) // 2)
    usable = _usable_rows(texts, labels, groups, covariates or {}, target.kind, "holdout ", notes)
    return usable.dataset(target, SOURCE in train.covariates, notes)


def _usable_rows(
    texts: Any,
    labels: Any,
    groups: Any,
    covariates: Covariates,
    kind: str | None,
    part: str,
    notes: list[str],
) -> _Usable:
    for name, given in (("labels", labels), ("groups", groups)):
        note_if_shuffled(texts, given, name, notes)
    if kind == Preference.kind:
        flat, width, look_like_pairs = as_pairs(texts, f"{part}texts"), 2, False
        labels = ["first"] * (len(flat) // 2) if labels is None else labels
    else:
        items = as_list(texts, f"{part}texts")
        flat, width, look_like_pairs = as_texts(items, f"{part}texts"), 1, are_pairs(items)
    check_not_images(flat)
    all_texts = [flat[at : at + width] for at in range(0, len(flat), width)]
    labels = list(labels) if isinstance(labels, Iterator) else labels
    tags = as_tags(labels, f"{part}labels", bool(kind)) if kind in (None, Tags.kind) else None
    all_labels = as_list(labels, f"{part}labels") if tags is None else tags
    all_groups = [None] * len(all_texts) if groups is None else as_list(groups, "groups")
    columns: dict[str, Sized] = {"labels": all_labels, "groups": all_groups, **covariates}
    for name, column in columns.items():
        if len(column) != len(all_texts):
            raise InputError(
                f"Each text needs one of the {name}, but there are {len(all_texts)} {part}texts "
                f"and {len(column)} {name}."
            )
    faults = {
        "an empty text or label": [
            not all(x) or is_missing(y) for x, y in zip(all_texts, all_labels, strict=True)
        ],
        "having the same text twice": [len(set(x)) < width for x in all_texts],
        "a weight of 0": covariates.get(WEIGHT, 1) == 0,
        "an empty time": pd.isna(covariates.get(TIME, 0)),
    }
    if not all_texts:
        raise InputError(f"There are no {part}rows.")
    is_usable = np.ones(len(all_texts), dtype=bool)
    for fault, has_it in faults.items():
        if dropped := np.count_nonzero(is_usable & has_it):
            notes.append(f"{part}rows left out for {fault}: {dropped}.".capitalize())
        if not (is_usable := is_usable & np.logical_not(has_it)).any():
            raise InputError(f"There are no {part}rows to use: none is left without {fault}.")
    rows = np.flatnonzero(is_usable)
    return _Usable(
        [all_texts[row] for row in rows],
        [all_labels[row] for row in rows],
        [all_groups[row] for row in rows],
        rows,
        {name: column[rows] for name, column in covariates.items()},
        kind if tags is None else Tags.kind,
        look_like_pairs,
    )


def _notes_on_repeats(data: Dataset) -> list[str]:
    labels = np.unique(data.targets, axis=0, return_inverse=True)[1].ravel()
    pairs = pd.DataFrame({"text": _first_alike(map(text_key, data.texts)), "label": labels})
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


def _group_ids_of_pairs(texts: list[str], groups: list[Any], notes: list[str]) -> np.ndarray:
    own = [
        f"pair {row}" if is_missing(x) else f"group {label_key(x)}" for row, x in enumerate(groups)
    ]
    ids = _group_ids(texts, np.repeat(own, 2).tolist())
    if np.bincount(ids).max() <= len(ids) / 2 or not any(map(is_missing, groups)):
        return ids
    notes.append(
        "Shared texts link most pairs, so a text may be on both sides of a split, which flatters "
        "the scores."
    )
    keys = ["\n".join(sorted(texts[at : at + 2])) for at in range(0, len(texts), 2)]
    return _group_ids(keys, groups).repeat(2)
