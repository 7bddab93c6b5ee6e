"""From the user's columns to a Dataset: what is left out, and which rows belong together."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import (
    aligned,
    as_list,
    as_tags,
    as_texts,
    category_order,
    check_not_images,
)
from featopt.data.copies import Copies, first_alike, has_varied, linked
from featopt.data.covariates import COPY, IS_MASS_COPY, SOURCE, TIME, WEIGHT, Covariates, as_names
from featopt.data.dataset import MIN_GROUPS, Dataset, check_learnable
from featopt.data.pairs import are_pairs, as_pairs
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import MIN_PER_CLASS, is_missing, label_key, name_some
from featopt.targets.preference import Preference
from featopt.targets.registry import target_of
from featopt.targets.tags import Tags

_MOST_CHAINED = 0.1  # of the rows, that shared texts may add to the largest group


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

    @property
    def group_ids(self) -> np.ndarray:
        """A row with no group is one of its own."""
        return first_alike(
            row if is_missing(group) else label_key(group) for row, group in enumerate(self.groups)
        )

    def dataset(
        self, target: Target, has_few_groups: bool, exact_only: bool, notes: list[str]
    ) -> Dataset:
        groups, covariates, y = self.group_ids, dict(self.covariates), target.encode(self.labels)
        if has_few_groups:
            groups, covariates[SOURCE] = np.arange(len(y)), as_names(self.groups)
        if target.is_paired:
            return self._pairs(target, y, groups, covariates, notes)
        copies = Copies(texts := [text for (text,) in self.texts], y)
        notes += _notes_on_copies(copies, y)
        if exact_only:
            return Dataset(texts, y, target, linked(copies.exact, groups), self.rows, covariates)
        ids = linked(own := copies.sampled_ids, groups)
        chained = _largest(ids) - max(_largest(groups), _largest(own))
        if chained > _MOST_CHAINED * len(ids) or len(set(ids)) < MIN_GROUPS:
            ids = linked(groups)  # the first split then keeps copies apart by itself
        covariates |= {COPY: own, IS_MASS_COPY: copies.is_mass_copy}
        return Dataset(texts, y, target, ids, self.rows, covariates)

    def _pairs(
        self,
        target: Target,
        winners: np.ndarray,
        groups: np.ndarray,
        covariates: Covariates,
        notes: list[str],
    ) -> Dataset:
        # The rejected text comes first, so nothing depends on the side that it came on.
        sides = np.column_stack([1 - winners, winners]).ravel()
        twice, y = np.arange(len(winners)).repeat(2), np.tile([0, 1], len(winners))
        texts = [self.texts[row][side] for row, side in zip(twice, sides, strict=True)]
        ids = linked(copies := Copies(texts, y).ids, 2 * groups[twice])
        if _largest(ids) > len(ids) / 2:
            notes.append(
                "Shared texts link most pairs, so a text may be on both sides of a split, which "
                "flatters the scores."
            )
            ids = linked(first_alike(map(frozenset, copies.reshape(-1, 2))), groups)[twice]
        more = {name: column[twice] for name, column in covariates.items()} | {COPY: ids}
        return Dataset(texts, y, target, ids, 2 * self.rows[twice] + sides, more)


def training_data(
    texts: Any,
    labels: Any,
    groups: Any,
    kind: str | None,
    notes: list[str],
    order: Any = None,
    covariates: Covariates | None = None,
    exact_only: bool = False,
) -> Dataset:
    """Check the user's rows. What was dropped or decided is added to `notes`.

    With `exact_only`, near copies count as unrelated, as they do in a published split.
    """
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
    n_groups = len(set(usable.group_ids))
    if groups is not None and n_groups == 1:
        raise InputError("Every row is in one group, so none can be held out. Leave `groups` out.")
    data = usable.dataset(target, groups is not None and n_groups < MIN_GROUPS, exact_only, notes)
    check_learnable(data)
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
    return usable.dataset(target, SOURCE in train.covariates, COPY not in train.covariates, [])


def _usable_rows(
    texts: Any,
    labels: Any,
    groups: Any,
    covariates: Covariates,
    kind: str | None,
    part: str,
    notes: list[str],
) -> _Usable:
    labels, groups = aligned(texts, labels, "labels"), aligned(texts, groups, "groups")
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


def _notes_on_copies(copies: Copies, y: np.ndarray) -> list[str]:
    labels = np.unique(y, axis=0, return_inverse=True)[1].ravel()
    counts = {
        "Rows that repeat an earlier text, or nearly, and stay on its side of every split": (
            len(y) - len(set(copies.ids))
        ),
        "Rows with a stock answer, which is so common that both sides of a split have it": (
            copies.is_stock.sum()
        ),
        "Copies of a long text with one label, which are so many that they are only held out": (
            copies.is_mass_copy.sum()
        ),
        "Texts that come with different labels, all of which are kept": (
            len(set(copies.exact[has_varied(labels, copies.exact)]))
        ),
    }
    return [f"{words}: {count:,}." for words, count in counts.items() if count]


def _largest(ids: np.ndarray) -> int:
    return int(np.bincount(ids).max())
