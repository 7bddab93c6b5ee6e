"""The first split: the rows that may choose features, and a sample of the others to measure them.

Whole groups go to one side, each by a known chance, so either side can stand for all the rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from featopt.data.controls import Control
from featopt.data.copies import Copies, has_varied
from featopt.data.covariates import (
    COPY,
    COVARIATES,
    IS_MASS_COPY,
    IS_SCORED,
    SOURCE,
    TIME,
    check_covariates,
    moment_in_words,
)
from featopt.data.dataset import MIN_GROUPS, Dataset, check_learnable, group_keys
from featopt.data.intake import holdout_data
from featopt.data.sampling import Side, in_proportion, systematic
from featopt.errors import InputError
from featopt.targets.labels import MIN_PER_CLASS, name_some

DEFAULT_HOLDOUT_SHARE = 0.25
# For each effort, the sample in which any share has a 95% interval within this margin.
HOLDOUT_ROWS = tuple(
    math.ceil((norm.ppf(0.975) / margin) ** 2 / 4) for margin in (0.05, 0.03, 0.015)
)
MIN_SOURCES = 3  # whose spread gives an interval

_HELD_KEYS = ("texts", "labels", "groups")
_EARLIER_SHARE = 0.2  # of the rows before the latest, held out to measure those periods
_SPANNING_SHARE = 0.4  # of the groups in both periods, and of the texts in several groups
_RARE_CLASS_PART = 1 / 4  # of the sample's size, which each of a few classes gets at least
_FINEST_STEP = 8  # no row of the sample stands for more than this part of the rarest class
_MOST_GROWTH = 3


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
        covariates = check_covariates(holdout, texts, controls)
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


def apart_from(holdout: Dataset, data: Dataset, notes: list[str]) -> Dataset:
    """The training rows that are no copy of a row in the user's own holdout."""
    both = (holdout.texts + data.texts, np.concatenate([holdout.targets, data.targets]))
    copies = Copies(*both)
    if set(copies.exact[len(holdout) :]) <= set(copies.exact[: len(holdout)]):
        raise InputError("Every training text is also in the holdout. They must differ.")
    ids = copies.ids if COPY in data.covariates else copies.exact
    kept = data.take_whole(np.flatnonzero(~np.isin(ids[len(holdout) :], ids[: len(holdout)])))
    if not kept:
        raise InputError("Every training text is a near copy of one in the holdout.")
    if repeats := len(data) - len(kept):
        notes.append(f"Training rows left out because the holdout has their text: {repeats}.")
        check_learnable(kept)
    return kept


def split_off_holdout(
    data: Dataset, holdout: Dataset | float | str | None, size: int, seed: int, notes: list[str]
) -> tuple[Side, Dataset | None]:
    """`size` is that of a default holdout, before rare classes add to it. The user's own holdout
    must be apart from the `data` already."""
    random = np.random.default_rng(seed)
    if holdout is None or isinstance(holdout, Dataset):
        return _whole(data), holdout and _sample_of_all(holdout, random)
    share = DEFAULT_HOLDOUT_SHARE if isinstance(holdout, str) else holdout
    is_latest = _latest(data, share, notes) if TIME in data.covariates else None
    wanted = np.zeros(len(data))
    periods = [(np.ones(len(data), bool), share)]
    if is_latest is not None:
        periods = [(is_latest, 1.0), (~is_latest, _SPANNING_SHARE)]
    for rows, most in periods:
        needed = _chances_for(data, rows, size) if holdout == "auto" else 1
        wanted[rows] = np.minimum(needed, max(most, (1 + data.target.is_paired) / rows.sum()))

    held, trained = _sides(data, wanted, share, is_latest, random, notes)
    is_scored = np.ones(len(data), bool) if is_latest is None else is_latest
    if not trained.is_on.any() or not (held.is_on & is_scored).any():
        raise InputError(
            "Groups and repeated texts link so many rows that none can be held out apart from the "
            "others. Pass a `holdout` of your own."
        )

    def side(own: _Draw, rows: Dataset) -> Side:
        at = np.flatnonzero(own.is_on)
        shares = data.where(own.chances > 0).class_shares
        return Side(rows.take(at), own.chances[at], (held.chances + trained.chances)[at], shares)

    train, rest = side(trained, data), side(held, data.having({IS_SCORED: is_scored}))
    if is_latest is not None or SOURCE in data.covariates:
        check_learnable(train.data)
    chances = wanted[held.is_on] / rest.chances if holdout == "auto" else np.ones(len(rest.data))
    return train, rest.sample(chances.clip(max=1), random)


def _whole(data: Dataset) -> Side:
    return Side(data, np.ones(len(data)), np.ones(len(data)), data.class_shares)


def _sample_of_all(holdout: Dataset, random: np.random.Generator) -> Dataset:
    scored = holdout.having({IS_SCORED: np.ones(len(holdout), bool)})
    drawn = _whole(scored).sample(np.ones(len(holdout)), random)
    return drawn.take(np.argsort(drawn.rows // (1 + holdout.target.is_paired), kind="stable"))


def _chances_for(data: Dataset, rows: np.ndarray, size: int) -> np.ndarray:
    """A rare class needs rows of its own, and enough others to show their false alarms."""
    strata = data.strata[rows]
    if not data.target.classes:
        return np.full(len(strata), size / len(strata))
    counts = np.bincount(strata)
    rarest = counts[counts >= MIN_GROUPS].min(initial=len(strata)) / len(strata)
    in_all = np.clip(_FINEST_STEP / rarest, size, _MOST_GROWTH * size)
    of_each = max(size * min(_RARE_CLASS_PART, 1 / len(counts)), MIN_PER_CLASS)
    return np.maximum(in_all / len(strata), of_each / counts[strata])


def _latest(data: Dataset, share: float, notes: list[str]) -> np.ndarray:
    """Rows of one moment stay together."""
    times = data.covariates[TIME]
    moments, counts = np.unique(times, return_counts=True)
    if len(moments) == 1:
        raise InputError("Every row has the same `time`, so there are no latest rows to hold out.")
    later = 1 - np.cumsum(counts)[:-1] / len(data)
    start = moments[1 + np.abs(later - share).argmin()]
    notes.append(f"The score is on the latest rows, from {moment_in_words(start)} on.")
    return times >= start


@dataclass(frozen=True)
class _Draw:
    is_on: np.ndarray
    chances: np.ndarray

    def __and__(self, other: "_Draw") -> "_Draw":
        return _Draw(self.is_on & other.is_on, self.chances * other.chances)

    def __invert__(self) -> "_Draw":
        return _Draw(~self.is_on, 1 - self.chances)

    def only(self, rows: np.ndarray) -> "_Draw":
        return self & _Draw(rows, rows / 1)


def _sides(
    data: Dataset,
    wanted: np.ndarray,
    share: float,
    is_latest: np.ndarray | None,
    random: np.random.Generator,
    notes: list[str],
) -> tuple[_Draw, _Draw]:
    """The holdout's side and the training side. A row may be on neither."""
    by_source = SOURCE in data.covariates and is_latest is None
    units = pd.factorize(data.covariates[SOURCE] if by_source else data.group_ids)[0]
    sizes, strata = np.bincount(units), data.strata
    # A large group is likelier to be drawn, and then gives only a sample of its rows.
    chances = np.bincount(units, wanted) / (1 + data.target.is_paired)
    if is_latest is None:
        chances = np.minimum(chances, max(share, 1 / len(sizes)))
    else:
        late = np.bincount(units, is_latest) / sizes
        most = np.where(late > 0, _SPANNING_SHARE, min(share, _EARLIER_SHARE))
        chances = np.where(late == 1, 1, np.minimum(chances, most))
    is_kept = sizes > len(data) / 2
    if is_kept.any() and not by_source:
        notes.append(
            "One group has most of the rows, so it is never held out, and the holdout stands for "
            "the other groups only."
        )
    if by_source:
        count = max(share * len(sizes), MIN_SOURCES if len(sizes) >= 3 * MIN_SOURCES else 1)
        chances = in_proportion(np.minimum(sizes, sizes.mean()) * ~is_kept, round(count))
        notes.append(
            f"With only {len(sizes)} groups, whole ones are held out, and the others are mixed "
            "for the search."
        )
    elif data.target.classes:  # a class that only one group has must be learned from it
        is_kept[units[~has_varied(units, strata)]] = True
    chances[is_kept & (chances < 1)] = 0
    rarest = pd.Series(np.bincount(strata)[strata] * len(strata) + strata).groupby(units).min()
    keys = [] if by_source else [rarest.to_numpy(), -sizes]
    held = _Draw(systematic(chances, keys, random)[units], chances[units])
    trained = (~held).only(~data.flags(IS_MASS_COPY))
    trained = trained if is_latest is None else trained.only(~is_latest)

    # A text that several groups share would link them all, so it draws a side of its own.
    copies = data.covariates.get(COPY, data.group_ids)
    if (is_shared := has_varied(units, copies)).any():
        is_held = random.random(copies.max() + 1)[copies] < _SPANNING_SHARE
        held &= _Draw(is_held | ~is_shared, np.where(is_shared, _SPANNING_SHARE, 1))
        trained &= _Draw(~is_held | ~is_shared, np.where(is_shared, 1 - _SPANNING_SHARE, 1))
    return held, trained
