"""Three disjoint parts: rows to propose from, rows to select on, and the holdout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featopt.data.controls import Control
from featopt.data.covariates import COVARIATES, SOURCE, TIME, check_covariates, moment_in_words
from featopt.data.dataset import (
    Dataset,
    check_learnable,
    group_keys,
    rows_by_group,
    text_key,
)
from featopt.data.intake import holdout_data
from featopt.errors import InputError
from featopt.targets.labels import name_some

DEFAULT_HOLDOUT_SHARE = 0.25
_FOLDS = 5
_HELD_KEYS = ("texts", "labels", "groups")
_MIN_GROUPS = 30
_MIN_HELD = 5  # rows of each class in the holdout
_MIN_TESTED = 10  # groups in the holdout
_MIN_SCORED = 4  # rows of each class to select on, however low the effort
_ENOUGH_TO_MINE = 400  # rows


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
    propose: Dataset
    select: Dataset
    fit: Dataset
    train: Dataset  # every row outside the holdout, which the baselines may all use
    holdout: Dataset | None


def check_holdout(
    holdout: Any, data: Dataset, groups: Any, notes: list[str], controls: Sequence[Control] = ()
) -> Dataset | float | str | None:
    if holdout is None or (isinstance(holdout, str) and holdout == "auto"):
        return holdout
    if isinstance(holdout, tuple | list) and len(holdout) in (2, 3):
        holdout = dict(zip(_HELD_KEYS, holdout, strict=False))
    if isinstance(holdout, Mapping):
        needed = ["texts", "labels", *(name for name in COVARIATES if name in data.covariates)]
        if set(holdout) - {"groups"} != set(needed):
            raise InputError(
                f"Your own `holdout` needs what the training rows have: a dict with the keys "
                f"{', '.join(needed)}. It has {', '.join(map(str, holdout))}."
            )
        texts, labels, held_groups = map(holdout.get, _HELD_KEYS)
        if groups is not None:
            _check_groups_apart(groups, held_groups, notes)
        covariates = check_covariates(holdout, texts, controls, notes)
        if TIME in needed and covariates[TIME].dtype != data.covariates[TIME].dtype:
            raise InputError(
                "`time` must hold dates, or numbers, in the training rows and the holdout alike."
            )
        return holdout_data(texts, labels, held_groups, data, notes, covariates)
    if isinstance(holdout, int | float) and 0 <= holdout <= 0.5:
        return holdout or None
    raise InputError(
        f"`holdout` must be a share up to 0.5, a pair (texts, labels) or None, not {holdout!r:.60}."
    )


def _check_groups_apart(groups: Any, held_groups: Any, notes: list[str]) -> None:
    if held_groups is None:
        notes.append(
            "The holdout came without groups, so its rows count as unrelated to any other."
        )
    elif shared := group_keys(groups) & group_keys(held_groups):
        raise InputError(
            "These groups are in both the training rows and the holdout, which would flatter the "
            f"score: {name_some(sorted(shared))}. Keep each on one side."
        )


def split(
    data: Dataset, holdout: Dataset | float | str | None, plan: RowPlan, seed: int, notes: list[str]
) -> Splits:
    n_classes = len(data.target.classes)
    plan = replace(
        plan,
        propose=plan.propose * (1 + data.target.is_paired),  # these are mined, and not read
        select=max(plan.select, _MIN_SCORED * n_classes),
        holdout=max(plan.holdout, _MIN_HELD * n_classes),
    )
    train, held = split_off_holdout(data, holdout, plan.holdout, seed, notes)
    if held is not None and (scarce := data.target.rarer_than(_MIN_HELD, held.targets)):
        notes.append(
            f"The score says little of classes with under {_MIN_HELD} holdout rows: "
            f"{name_some(scarce)}."
        )
    if held is not None and (count := len(set(held.group_ids))) < _MIN_TESTED:
        notes.append(
            f"The holdout has only {count} different texts (or groups): too few for sound "
            "intervals, or to tell a good score from chance."
        )
    if plan.select_first:
        # A pattern must be confirmed on rows that it was not mined from, so some are kept for that.
        most = min(plan.propose, max(_ENOUGH_TO_MINE, len(train) - max(plan.fit, plan.select)))
        select, propose, spare = _draw_two(train, plan.select, 1 / 2, most, seed)
    else:
        propose, select, spare = _draw_two(train, plan.propose, 1 / 3, plan.select, seed)
    others = np.concatenate([spare, propose])
    extra, _ = _draw(
        train.take(others), plan.fit - len(select), seed, balanced=True, preferred=len(spare)
    )
    return Splits(
        propose=train.take(propose),
        select=train.take(select),
        fit=train.take(np.concatenate([select, others[extra]])),
        train=train,
        holdout=held,
    )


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
    return data.take(np.sort(_draw(data, size, seed, balanced=balanced)[0]))


def split_off_holdout(
    data: Dataset, holdout: Dataset | float | str | None, cap: int, seed: int, notes: list[str]
) -> tuple[Dataset, Dataset | None]:
    if holdout is None:
        return data, None
    if isinstance(holdout, Dataset):
        return _apart_from(holdout, data, notes), holdout
    share = DEFAULT_HOLDOUT_SHARE if isinstance(holdout, str) else holdout
    size = (
        min(cap, round(len(data) * share))
        if holdout == "auto"
        else max(1, round(len(data) * share))
    )
    if TIME in data.covariates or SOURCE in data.covariates:
        choose = _latest if TIME in data.covariates else _whole_sources
        is_held = choose(data, share, seed, notes)
        part = data.take(np.flatnonzero(is_held))
        is_free = ~np.isin(data.group_ids, part.group_ids)
        if not is_free.any():
            raise InputError("Every other row repeats a holdout row, or shares a group with one.")
        train = data.take(np.flatnonzero(is_free & ~is_held))
        check_learnable(train)
        part = sample(part, cap if holdout == "auto" else None, seed, balanced=False)
        if unused := len(data) - len(train) - len(part):
            notes.append(
                f"Rows unused, as the holdout is full or has their text or group: {unused}."
            )
        return train, part
    held, rest = _draw(
        data, size, seed, balanced=False, largest_share=0.6, whole_groups=holdout != "auto"
    )
    if unused := len(data) - len(held) - len(rest):
        notes.append(f"Rows unused, as they repeat or share a group with a holdout row: {unused}.")
    return data.take(np.sort(rest)), data.take(held)


def _apart_from(holdout: Dataset, data: Dataset, notes: list[str]) -> Dataset:
    held_texts = set(map(text_key, holdout.texts))
    kept = data.take_whole([at for at, x in enumerate(data.texts) if text_key(x) not in held_texts])
    if not kept:
        raise InputError("Every training text is also in the holdout. They must differ.")
    if repeats := len(data) - len(kept):
        notes.append(f"Training rows left out because the holdout has their text: {repeats}.")
        check_learnable(kept)
    return kept


def _latest(data: Dataset, share: float, seed: int, notes: list[str]) -> np.ndarray:
    """Rows of one moment stay together."""
    times = data.covariates[TIME]
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) == 1:
        raise InputError("Every row has the same `time`, so there are no latest rows to hold out.")
    later = 1 - np.cumsum(counts)[:-1] / len(data)
    start = moments[1 + np.abs(later - share).argmin()]
    notes.append(f"The holdout is the latest rows, from {moment_in_words(start)} on.")
    return times >= start


def _whole_sources(data: Dataset, share: float, seed: int, notes: list[str]) -> np.ndarray:
    """In a random order, each that brings the holdout nearer to its share."""
    sources = data.covariates[SOURCE]
    names, counts = np.unique(sources, return_counts=True)
    held, lack = list[str](), share * len(data)
    for at in np.random.default_rng(seed).permutation(len(names)):
        if counts[at] < 2 * lack and len(held) < len(names) - 1:
            held.append(names[at])
            lack -= counts[at]
    if lack > share * len(data) / 2:  # a few small groups are no holdout
        held = [names[np.abs(counts - share * len(data)).argmin()]]
    notes.append(
        f"With only {len(names)} groups, whole ones are held out ({name_some(sorted(held))}), and "
        "the others are mixed for the search."
    )
    return np.isin(sources, held)


def _draw_two(
    data: Dataset, first_size: int, largest_share: float, second_size: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, rest = _draw(data, first_size, seed, balanced=True, largest_share=largest_share)
    second, spare = _draw(data.take(rest), second_size, seed, balanced=True)
    return first, rest[second], rest[spare]


def _draw(
    data: Dataset,
    size: int,
    seed: int,
    *,
    balanced: bool,
    largest_share: float = 1,
    whole_groups: bool = False,
    preferred: int = 0,
    is_one_side: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` random rows, and the rows of all the groups that they leave untouched.

    Classes come in equal numbers if `balanced`, and otherwise in their own proportions, after a
    few of each. No class gives more than `largest_share` of its groups. Within a class, the first
    `preferred` rows are drawn before the others. A pair is drawn by one of its texts.
    """
    if size <= 0:
        return np.array([], dtype=int), np.arange(len(data))
    if data.target.is_paired and not is_one_side:
        parts = _draw(
            data.take(range(0, len(data), 2)),
            -(-size // 2),
            seed,
            balanced=False,
            largest_share=largest_share,
            whole_groups=whole_groups,
            preferred=preferred // 2,
            is_one_side=True,
        )
        drawn_rows, other_rows = ((2 * pairs[:, None] + [0, 1]).ravel() for pairs in parts)
        return drawn_rows, other_rows
    balanced = balanced and data.target.is_drawn_evenly
    random, strata = np.random.default_rng(seed), data.strata
    members = rows_by_group(data.group_ids)
    members = [members[group] for group in random.permutation(len(members))]
    members.sort(key=lambda rows: rows.min() >= preferred)
    rank, share = _places_in_class(members, strata)
    first_few = (rank <= _MIN_HELD) & (share <= DEFAULT_HOLDOUT_SHARE)
    order = np.argsort(rank if balanced else np.where(first_few, rank - 100, share), kind="stable")

    # Large groups give only a sample of their rows, where whole ones would make a part of too few.
    per_group = -(-size // max(1, min(_MIN_GROUPS, len(members) // 4)))
    chosen: list[int] = []
    turns: list[int] = []
    untouched: list[int] = []
    drawn = np.zeros(strata.max() + 1)
    for group in order:
        if len(chosen) >= size or share[group] > largest_share:
            untouched += list(members[group])
            continue
        rows = list(random.permutation(members[group]))
        count = len(rows) if whole_groups else min(len(rows), per_group, size - len(chosen))
        turns += range(count)
        for _ in range(count):
            chosen.append(rows.pop(drawn[strata[rows]].argmin() if balanced else -1))
            drawn[strata[chosen[-1]]] += 1
    # Groups take turns, so that even the first few rows can be split into folds.
    in_turn = np.array(chosen, dtype=int)[np.argsort(turns, kind="stable")]
    return in_turn, np.array(untouched, dtype=int)


def _places_in_class(
    members: list[np.ndarray], strata: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's rank, and that as a share, among the groups whose rarest class is the same."""
    sizes = np.bincount(strata)
    rarest = np.array([strata[rows][sizes[strata[rows]].argmin()] for rows in members])
    rank, share = np.zeros(len(members)), np.zeros(len(members))
    for stratum in np.unique(rarest):
        own = rarest == stratum
        rank[own] = np.arange(1, own.sum() + 1)
        share[own] = rank[own] / own.sum()
    return rank, share
