"""From the user's columns to a Dataset: what is left out, and which rows belong together."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.columns import aligned, as_list, category_order
from featopt.data.copies import Copies, first_alike, has_varied, linked
from featopt.data.covariates import COPY, IS_DOMINANT, SOURCE, TIME, WEIGHT, Covariates, as_names
from featopt.data.dataset import ENOUGH_SOURCES, MIN_GROUPS, Dataset, check_learnable
from featopt.data.fields import contents_of, field_name
from featopt.data.pairs import are_pairs, as_pairs
from featopt.data.texts import as_items, as_texts, check_not_images, fields_in
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.cells import is_list, place_at
from featopt.targets.labels import MIN_PER_CLASS, is_missing, label_key, name_some
from featopt.targets.preference import Preference
from featopt.targets.registry import target_of
from featopt.targets.tags import Tags

_MOST_CHAINED = 0.1  # of the rows, that shared texts may add to the largest group
_DOMINANT = 0.1  # of the rows
_ROWS_COMPARED, _NEARLY_ALL = 1000, 0.99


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

    def with_dominant_groups_split(self, notes: list[str]) -> "_Usable":
        """Held out whole or not at all, such a group would leave neither side like the data."""
        sizes = np.bincount(ids := self.group_ids)
        if np.count_nonzero(sizes) < ENOUGH_SOURCES:
            return self
        usual = np.sort(sizes)[1 - ENOUGH_SOURCES]
        is_dominant = (sizes[ids] >= max(_DOMINANT * len(ids), MIN_GROUPS)) & (
            sizes[ids] > 2 * usual
        )
        if not is_dominant.any():
            return self
        notes.append(
            "Rows of a group that is too large to hold out whole, which count in every share and "
            f"rate, but in no score or test: {is_dominant.sum():,}."
        )
        groups = [None if x else group for group, x in zip(self.groups, is_dominant, strict=True)]
        return replace(
            self, groups=groups, covariates={**self.covariates, IS_DOMINANT: is_dominant}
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
        ids = linked(copies.ids, groups)
        chained = _largest(ids) - max(_largest(groups), _largest(copies.ids))
        if chained > _MOST_CHAINED * len(ids) or len(set(ids)) < MIN_GROUPS:
            ids = linked(groups)  # the first split then keeps copies apart by itself
        return Dataset(texts, y, target, ids, self.rows, covariates | {COPY: copies.ids})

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
        copies = Copies(texts, y)
        is_templated = len(set(map(frozenset, copies.ids.reshape(-1, 2)))) < MIN_GROUPS
        ids = linked(own := copies.exact if is_templated else copies.ids, 2 * groups[twice])
        if _largest(ids) > len(ids) / 2 or copies.is_stock.mean() > 1 / 2:
            notes.append(
                "Shared texts link most pairs, so a text may be on both sides of a split, which "
                "flatters the scores."
            )
            keys = np.where(copies.is_stock, copies.exact, own).reshape(-1, 2)
            ids = linked(first_alike(map(frozenset, keys)), groups)[twice]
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
    _check_fields(usable, target)
    if usable.look_like_pairs and kind is None and len(target.classes) == 2:
        notes.append(
            "Each row has two texts, which are joined into one. If the label says which of them is "
            'preferred, pass kind="preference" (--versus COLUMN).'
        )
    usable = usable if exact_only else usable.with_dominant_groups_split(notes)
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
    given = (texts, labels, groups, covariates or {}, target.kind)
    usable = _usable_rows(*given, "holdout ", notes, fields_in(train.texts))
    return usable.dataset(target, SOURCE in train.covariates, COPY not in train.covariates, [])


def _usable_rows(
    texts: Any,
    labels: Any,
    groups: Any,
    covariates: Covariates,
    kind: str | None,
    part: str,
    notes: list[str],
    fields: list[str] | None = None,
) -> _Usable:
    labels, groups = aligned(texts, labels, "labels"), aligned(texts, groups, "groups")
    if kind == Preference.kind:
        flat, width, look_like_pairs = as_pairs(texts, f"{part}texts"), 2, False
        labels = ["first"] * (len(flat) // 2) if labels is None else labels
    else:
        items = as_items(texts, f"{part}texts")
        flat, width, look_like_pairs = as_texts(items, f"{part}texts", fields), 1, are_pairs(items)
    check_not_images(flat)
    all_texts = [flat[at : at + width] for at in range(0, len(flat), width)]
    all_labels = as_list(labels, f"{part}labels")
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
    for row in np.flatnonzero(is_usable & np.isnan(covariates.get(WEIGHT, 1)))[:1]:
        raise InputError(
            f"There is no weight in {part}{place_at(texts, row)}. Write one, or 0 to leave it out."
        )
    rows = np.flatnonzero(is_usable)
    return _Usable(
        [all_texts[row] for row in rows],
        [all_labels[row] for row in rows],
        [all_groups[row] for row in rows],
        rows,
        {name: column[rows] for name, column in covariates.items()},
        kind or (Tags.kind if any(map(is_list, all_labels)) else None),
        look_like_pairs,
    )


def _check_fields(usable: _Usable, target: Target) -> None:
    """A whole table is easily passed where some of its columns were meant."""
    rows = [contents_of(texts[0]) for texts in usable.texts[:_ROWS_COMPARED]]
    for name in (fields := fields_in([texts[0] for texts in usable.texts])):
        pairs = zip(rows, usable.labels, strict=False)
        if np.mean([label_key(x[name]) == label_key(y) for x, y in pairs]) > _NEARLY_ALL:
            raise InputError(f"The field {name!r} holds the label. Pass the other fields alone.")
    if len(fields) == 2 and set(fields) == set(map(field_name, target.classes)):
        raise InputError('The labels name the two fields. For pairs, pass kind="preference".')


def _notes_on_copies(copies: Copies, y: np.ndarray) -> list[str]:
    labels = np.unique(y, axis=0, return_inverse=True)[1].ravel()
    counts = {
        "Rows that repeat an earlier text, or nearly, and are held out only with it": (
            len(y) - len(set(copies.ids))
        ),
        "Rows with a stock text or a common template, which is on both sides of every split, so "
        "that the figures hold for data that has it too": copies.has_template.sum(),
        "Texts that come with different labels, all of which are kept": (
            len(set(copies.exact[has_varied(labels, copies.exact)]))
        ),
    }
    return [f"{words}: {count:,}." for words, count in counts.items() if count]


def _largest(ids: np.ndarray) -> int:
    return int(np.bincount(ids).max())
