"""Three disjoint parts: rows to propose from, rows to select on, and the holdout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featopt.data.dataset import Dataset, check_learnable, holdout_data, text_key
from featopt.errors import InputError
from featopt.evaluation.holdout import rows_by_unit

DEFAULT_HOLDOUT_SHARE = 0.25
_FOLDS = 5
_FEWEST_UNITS = 30


@dataclass(frozen=True)
class RowPlan:
    """The most rows that a method uses in each part. Reading them is nearly all of its cost."""

    propose: int
    select: int
    fit: int  # for the final model, the select rows included
    holdout: int  # applies only when the user leaves the holdout to featopt


@dataclass(frozen=True)
class Parts:
    propose: Dataset
    select: Dataset
    fit: Dataset
    train: Dataset  # every row outside the holdout, which the baselines may all use
    holdout: Dataset | None


def check_holdout(holdout: Any, data: Dataset, notes: list[str]) -> Dataset | float | str | None:
    if holdout is None or (isinstance(holdout, str) and holdout == "auto"):
        return holdout
    if isinstance(holdout, tuple | list) and len(holdout) == 2:
        return holdout_data(holdout[0], holdout[1], data.classes, notes)
    if isinstance(holdout, int | float) and 0 <= holdout <= 0.5:
        return holdout or None
    raise InputError(
        f"`holdout` must be a share up to 0.5, a pair (texts, labels) or None, not {holdout!r:.60}."
    )


def split(
    data: Dataset, holdout: Dataset | float | str | None, plan: RowPlan, seed: int, notes: list[str]
) -> Parts:
    train, held = _split_off_holdout(data, holdout, plan.holdout, seed, notes)
    # Both draws favour rare classes, so that a few rows say something of every class.
    propose, rest = _draw(train, plan.propose, seed, balanced=True, largest_share=1 / 3)
    select, spare = _draw(train.take(rest), plan.select, seed, balanced=True)
    select = rest[select]
    others = np.concatenate([rest[spare], propose])
    extra, _ = _draw(train.take(others), plan.fit - len(select), seed, balanced=True)
    return Parts(
        propose=train.take(propose),
        select=train.take(select),
        fit=train.take(np.concatenate([select, others[extra]])),
        train=train,
        holdout=held,
    )


def folds(data: Dataset) -> list[np.ndarray]:
    """A mask per fold. Units are dealt out class by class, so that each fold gets its share."""
    members, strata = rows_by_unit(data.units), data.strata
    members.sort(key=lambda rows: (strata[rows[0]], rows[0]))
    fold_of = np.zeros(len(data), dtype=int)
    for number, rows in enumerate(members):
        fold_of[rows] = number % _FOLDS
    return [fold_of == fold for fold in np.unique(fold_of)]


def _split_off_holdout(
    data: Dataset, holdout: Dataset | float | str | None, cap: int, seed: int, notes: list[str]
) -> tuple[Dataset, Dataset | None]:
    if holdout is None:
        return data, None
    if isinstance(holdout, Dataset):
        held_texts = set(map(text_key, holdout.texts))
        kept = [row for row, text in enumerate(data.texts) if text_key(text) not in held_texts]
        if not kept:
            raise InputError("Every training text is also in the holdout. They must differ.")
        if repeats := len(data) - len(kept):
            notes.append(f"Training rows left out because the holdout has their text: {repeats}.")
            check_learnable(data.take(kept))
        return data.take(kept), holdout
    if isinstance(holdout, str):
        size = min(cap, round(len(data) * DEFAULT_HOLDOUT_SHARE))
    else:
        size = max(1, round(len(data) * holdout))
    held, rest = _draw(data, size, seed, balanced=False, largest_share=0.6)
    return data.take(np.sort(rest)), data.take(held)


def _draw(
    data: Dataset, size: int, seed: int, *, balanced: bool, largest_share: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """At most `size` random rows, and the rows of all the units that they leave untouched.

    Classes come in equal numbers if `balanced`, and in their own proportions otherwise. No class
    gives more than `largest_share` of its units.
    """
    if size <= 0:
        return np.array([], dtype=int), np.arange(len(data))
    random = np.random.default_rng(seed)
    members = rows_by_unit(data.units)
    members = [members[unit] for unit in random.permutation(len(members))]
    strata = data.strata[[rows[0] for rows in members]]
    rank, share = np.zeros(len(members)), np.zeros(len(members))
    for stratum in np.unique(strata):
        own = strata == stratum
        rank[own] = np.arange(1, own.sum() + 1)
        share[own] = rank[own] / own.sum()

    # Large groups give only a sample of their rows, where whole ones would make a part of too few.
    fewest_units = max(1, min(_FEWEST_UNITS, len(members) // 4))
    per_unit = -(-size // fewest_units)
    chosen: list[int] = []
    untouched: list[int] = []
    for unit in np.argsort(rank if balanced else share, kind="stable"):
        if len(chosen) < size and share[unit] <= largest_share:
            chosen += list(random.permutation(members[unit])[: min(per_unit, size - len(chosen))])
        else:
            untouched += list(members[unit])
    return np.array(chosen, dtype=int), np.array(untouched, dtype=int)
