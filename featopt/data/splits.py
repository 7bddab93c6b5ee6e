"""The parts of a run's rows: those to propose from, to select on and to fit, and the holdout."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from featopt.data.copies import has_varied
from featopt.data.covariates import COPY, IS_SCORED, IS_SEARCHED
from featopt.data.dataset import Dataset, rows_by_group
from featopt.data.holdout import DEFAULT_HOLDOUT_SHARE, split_off_holdout
from featopt.data.sampling import Side, in_proportion
from featopt.targets.labels import MIN_PER_CLASS, name_some

_FOLDS = 5
_MIN_GROUPS = 30
_MIN_TESTED = 10  # groups in the holdout
_MIN_SCORED = 4  # rows of each class to select on, however low the effort


@dataclass(frozen=True)
class RowPlan:
    """The most rows that a method uses in each part. Reading them is nearly all of its cost."""

    propose: int
    select: int
    fit: int  # for the final model, the select rows included
    holdout: int  # applies only when the user leaves the holdout to featopt
    select_first: bool = False  # the propose rows are what is left, in place of the other way round


@dataclass(frozen=True)
class Splits:
    """`fit` and `holdout` are samples by known chances. The search draws the others as it likes."""

    propose: Dataset
    select: Dataset
    fit: Dataset  # the select rows come first
    train: Dataset  # every row on the training side, which the baselines may all use
    holdout: Dataset | None
    class_shares: list[float]  # of the rows that the training side stands for


def split(
    data: Dataset, holdout: Dataset | float | str | None, plan: RowPlan, seed: int, notes: list[str]
) -> Splits:
    plan = replace(
        plan,
        propose=plan.propose * (1 + data.target.is_paired),  # these are mined, and not read
        select=max(plan.select, _MIN_SCORED * len(data.target.classes)),
    )
    side, held = split_off_holdout(data, holdout, plan.holdout, seed, notes)
    if held is not None:
        notes += _notes_on(held.where(held.flags(IS_SCORED)))
    train, size = side.data, max(plan.fit, plan.select)
    if not plan.select_first:  # room for the propose rows that fall in the sample
        left = max(len(train) - plan.propose, 1)
        size = max(size, math.ceil(plan.select * len(train) / left))
    fit = _fit_sample(side, size, seed)
    # The fitted rows come first, so that one of them stands for its copies.
    rows = fit.joined(train.where(~np.isin(train.rows, fit.rows)))
    is_searched = _without_copies(rows)
    rows, n_fitted = rows.where(is_searched), int(is_searched[: len(fit)].sum())
    propose, select = _for_search(rows, n_fitted, plan, seed)

    fit = fit.having({IS_SEARCHED: is_searched[: len(fit)]})
    selected = np.flatnonzero(is_searched)[select]
    others = np.setdiff1d(np.arange(len(fit)), selected)
    return Splits(
        propose=rows.take(propose),
        select=rows.take(select),
        fit=fit.take(np.r_[selected, others]),
        train=train,
        holdout=held,
        class_shares=side.class_shares,
    )


def _notes_on(scored: Dataset) -> list[str]:
    notes = []
    if scarce := scored.target.rarer_than(MIN_PER_CLASS, scored.targets):
        notes.append(
            f"The score says little of classes with under {MIN_PER_CLASS} holdout rows: "
            f"{name_some(scarce)}."
        )
    if (count := len(set(scored.group_ids))) < _MIN_TESTED:
        notes.append(
            f"The holdout has only {count} different texts (or groups), so its intervals are wide, "
            "and only a strong feature can be confirmed."
        )
    return notes


def _fit_sample(side: Side, size: int, seed: int) -> Dataset:
    """Classes are drawn evenly, but none gets less than half of its proportion."""
    data, sizes = side.data, np.ones(len(side.data))
    if data.target.classes:
        counts = np.bincount(strata := data.strata)
        sizes = np.maximum(1 / (np.count_nonzero(counts) * counts[strata]), 1 / (2 * len(data)))
    return side.sample(in_proportion(sizes, size), np.random.default_rng([seed, 1]))


def _without_copies(data: Dataset) -> np.ndarray:
    """A mask that keeps one of each set of copies. Those that differ in their label all count."""
    if data.target.is_paired or COPY not in data.covariates:
        return np.ones(len(data), dtype=bool)
    copies = data.covariates[COPY]
    labels = np.unique(data.targets, axis=0, return_inverse=True)[1].ravel()
    return ~pd.Series(copies).duplicated().to_numpy() | has_varied(labels, copies)


def _for_search(
    rows: Dataset, n_fitted: int, plan: RowPlan, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The propose rows and the select rows, which share no group. Only fitted rows can select."""
    places, ways = np.arange(len(rows)), (rows.group_ids, rows.covariates.get(COPY, rows.group_ids))

    def apart_from(drawn: np.ndarray, others: np.ndarray) -> np.ndarray:
        return others[~np.any([np.isin(ids[others], ids[drawn]) for ids in ways], axis=0)]

    if not plan.select_first:
        propose = _draw(rows, plan.propose, seed, balanced=True, largest_share=1 / 3)
        free = apart_from(propose, places[:n_fitted])
        return propose, free[_draw(rows.take(free), plan.select, seed, balanced=True)]
    select = _draw(rows, plan.select, seed, balanced=True, largest_share=1 / 2, only=n_fitted)
    # The search sees the fitted rows anyway, so those come last.
    free = apart_from(select, np.roll(places, -n_fitted))
    unfitted = int(np.sum(free >= n_fitted))
    drawn = _draw(rows.take(free), plan.propose, seed, balanced=True, preferred=unfitted)
    return free[drawn], select


def folds(data: Dataset) -> list[np.ndarray]:
    """A mask per fold. Groups are dealt out class by class, so that each fold gets its share."""
    members, strata = rows_by_group(data.group_ids), data.strata
    members.sort(key=lambda rows: (strata[rows[0]], rows[0]))
    fold_of = np.zeros(len(data), dtype=int)
    for number, rows in enumerate(members):
        fold_of[rows] = number % _FOLDS
    return [fold_of == fold for fold in np.unique(fold_of)]


def sample(data: Dataset, size: int | None, seed: int, balanced: bool) -> Dataset:
    """At most `size` rows, in their own order. With `balanced`, classes are as even as can be."""
    if size is None or size >= len(data):
        return data
    return data.take(np.sort(_draw(data, size, seed, balanced=balanced)))


def _draw(
    data: Dataset,
    size: int,
    seed: int,
    *,
    balanced: bool,
    largest_share: float = 1,
    preferred: int = 0,
    only: int = 0,
    is_one_side: bool = False,
) -> np.ndarray:
    """About `size` random rows, from as many groups as can be.

    Classes come in equal numbers if `balanced`, and otherwise in their own proportions, after a
    few of each. No class gives more than `largest_share` of its groups. Within a class, the first
    `preferred` rows are drawn before the others, or `only` the first so many at all. A pair is
    drawn by one of its texts.
    """
    if size <= 0 or not data:
        return np.array([], dtype=int)
    if data.target.is_paired and not is_one_side:
        pairs = _draw(
            data.take(range(0, len(data), 2)),
            -(-size // 2),
            seed,
            balanced=False,
            largest_share=largest_share,
            preferred=preferred // 2,
            only=only // 2,
            is_one_side=True,
        )
        return (2 * pairs[:, None] + [0, 1]).ravel()
    balanced = balanced and data.target.is_drawn_evenly
    random, strata = np.random.default_rng(seed), data.strata
    members = rows_by_group(data.group_ids)
    members = [members[group] for group in random.permutation(len(members))]
    members.sort(key=lambda rows: rows.min() >= (only or preferred))
    rank, share = _places_in_class(members, strata)
    first_few = (rank <= MIN_PER_CLASS) & (share <= DEFAULT_HOLDOUT_SHARE)
    order = np.argsort(rank if balanced else np.where(first_few, rank - 100, share), kind="stable")

    # Large groups give only a sample of their rows, where whole ones would make a part of too few.
    per_group = -(-size // max(1, min(_MIN_GROUPS, len(members) // 4)))
    chosen: list[int] = []
    turns: list[int] = []
    drawn = np.zeros(strata.max() + 1)
    for group in order[share[order] <= largest_share]:
        if len(chosen) >= size:
            break
        rows = [row for row in random.permutation(members[group]) if not only or row < only]
        count = min(len(rows), per_group, size - len(chosen))
        turns += range(count)
        for _ in range(count):
            chosen.append(rows.pop(drawn[strata[rows]].argmin() if balanced else -1))
            drawn[strata[chosen[-1]]] += 1
    # Groups take turns, so that even the first few rows can be split into folds.
    return np.array(chosen, dtype=int)[np.argsort(turns, kind="stable")]


def _places_in_class(
    members: list[np.ndarray], strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's rank, and that as a share, among the groups whose rarest class is the same."""
    sizes = np.bincount(strata)
    rarest = pd.Series([strata[rows][sizes[strata[rows]].argmin()] for rows in members])
    rank = rarest.groupby(rarest).cumcount().to_numpy() + 1
    return rank, rank / np.bincount(rarest)[rarest]
