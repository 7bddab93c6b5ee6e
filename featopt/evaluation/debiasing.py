"""What a person's answers say of a feature's rates and effect: Predict-Then-Debias.

A figure is estimated from the reader's values on many rows. The answered rows then show how far the
reader's errors move it, and it is moved back by as much. The errors correct the sums that least
squares needs, since so few rows could not fit a model alone.
"""

import numpy as np
import pydantic

from featopt.evaluation.resampling import Figure

_DRAWS = 2000
_PRIOR = 1 / 3  # a made-up answer against the reader in each stratum, as a review's rates have


class Shifts(pydantic.BaseModel, frozen=True):
    """What to add to the figures that the reader's values give."""

    output: int  # the class that they are of
    with_it: Figure
    without_it: Figure
    effect: Figure


def shifts_of(
    said: np.ndarray,
    label: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    strata: np.ndarray,
    answers: tuple[np.ndarray, np.ndarray],
    output: int,
) -> Shifts | None:
    """`said` is the reader's yes or no for each row, and `others` the columns to hold equal.
    `answers` are the places of the answered rows, and the answers. Those were drawn at random
    within the `strata`. None if the answers leave too few texts on one side."""
    random, weights = np.random.default_rng(0), weights / weights.sum()
    (asked, truths), design = answers, np.column_stack([np.ones(len(said)), others])
    solved = np.linalg.pinv((design.T * weights) @ design, 1e-12, hermitian=True)
    left = label - design @ solved @ (design.T @ (weights * label))
    terms = np.column_stack([label, left, design])
    as_read = (weights * said) @ terms
    errors = np.zeros((1 + _DRAWS, terms.shape[1]))  # the estimate, and then the draws
    for stratum in np.unique(strata[strata >= 0]):
        rows, is_own = np.flatnonzero(strata == stratum), strata[asked] == stratum
        own = asked[is_own]
        wrong = (truths[is_own] - said[own])[:, None] * terms[own]
        pulls = np.vstack([np.ones(len(own)), random.exponential(size=(_DRAWS, len(own)))])
        pulls *= weights[own] / weights[own].mean() if len(own) else 1
        made_up, prior = (
            random.choice(rows, 1 + _DRAWS),
            np.r_[0, random.gamma(_PRIOR, size=_DRAWS)],
        )
        sums = pulls @ wrong + (prior * (1 - 2 * said[made_up]))[:, None] * terms[made_up]
        errors += weights[rows].sum() * sums / (pulls.sum(axis=1) + prior).clip(1e-12)[:, None]

    def figures(sums: np.ndarray) -> np.ndarray:
        with_label, with_left, share, by_column = sums[:, 0], sums[:, 1], sums[:, 2], sums[:, 2:]
        spread = share - np.sum(by_column @ solved * by_column, axis=1)
        parts = [with_label, weights @ label - with_label, with_left]
        wholes = np.array([share, 1 - share, spread])
        return parts / np.where(wholes > 1e-9, wholes, np.nan)

    moved = figures(as_read + errors) - figures(as_read[None])
    if np.isnan(moved[:, 0]).any():
        return None
    ends = np.nanpercentile(moved[:, 1:], [2.5, 97.5], axis=1).T
    with_it, without_it, effect = (
        Figure(value=x, interval=(min(low, x), max(high, x)))
        for x, (low, high) in zip(moved[:, 0], ends, strict=True)
    )
    return Shifts(output=output, with_it=with_it, without_it=without_it, effect=effect)
