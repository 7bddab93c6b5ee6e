"""A stratified sample of texts for a person to judge, and what their answers say of a reader.

The strata are four bands of the reader's score. Each band is sampled at its own rate, so every
estimate weighs a band's answers by its share of the data.
"""

from typing import Any

import numpy as np
import pydantic

from featopt.evaluation.debiasing import Shifts
from featopt.evaluation.resampling import Figure

# From a clear no to a clear yes. Most texts lack a feature, and most mistakes are near the cut.
_ALLOCATION = np.array([0.3, 0.3, 0.25, 0.15])
_NEAR_NO = 0.25  # of the texts under the cut
_DRAWS = 4000
_PRIOR = 1 / 3  # answers of each kind: the beta prior that leaves a rate's median unbiased


class Agreement(pydantic.BaseModel, frozen=True):
    """Of two reviewers, on the texts that both answered."""

    texts: int
    share: float
    kappa: float | None  # Cohen's; None if both gave one answer throughout


class Review(pydantic.BaseModel, frozen=True):
    """One yes-or-no column against a person's answers. A ratio of no texts is None."""

    answers: int
    precision: Figure | None
    recall: Figure | None
    prevalence: Figure
    sampled_at: float  # the cut that the bands lie around, which outlasts a move of the cut
    was_moved: bool = False  # by these same answers, whose figures then flatter it
    taught: dict[int, bool] = {}  # the answers that changed the feature, by position in the input
    bands: str = ""  # a digit for each row, once its scores are no longer those that were sampled
    shifts: Shifts | None = None  # where the texts have labels
    agreement: Agreement | None = None  # where there were two reviewers


def agreement_of(first: np.ndarray, second: np.ndarray) -> Agreement | None:
    if not len(first):
        return None
    share, luck = np.mean(first == second), first.mean() * second.mean()
    luck += (1 - first.mean()) * (1 - second.mean())
    kappa = (share - luck) / (1 - luck) if luck < 1 else None
    return Agreement(texts=len(first), share=share, kappa=kappa)


def strata_of(bands: np.ndarray, is_yes: np.ndarray) -> np.ndarray:
    """A moved cut divides a band."""
    return np.where(bands >= 0, 2 * bands + is_yes, -1)


def score_bands(scores: np.ndarray, is_yes: np.ndarray) -> np.ndarray:
    """Each row's band, from 0 for a clear no to 3 for a clear yes; -1 if it was not read."""
    bands = np.full(len(scores), -1)
    for side, first, quantile in ((~is_yes, 0, 1 - _NEAR_NO), (is_yes, 2, 0.5)):
        if (own := side & ~np.isnan(scores)).any():
            bands[own] = first + (scores[own] > np.quantile(scores[own], quantile))
    return bands


def sample_order(bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """All the rows that were read, such that any number of the first are a stratified sample.
    What a small band cannot fill goes to the others."""
    turns = np.full(len(bands), np.inf)
    for band, share in enumerate(_ALLOCATION):
        own = bands == band
        turns[own] = random.permutation(own.sum()) / share
    return np.argsort(turns, kind="stable")[: np.sum(bands >= 0)]


def draw_sample(bands: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """In a random order."""
    return random.permutation(sample_order(bands, random)[:size])


def estimates(
    bands: np.ndarray,
    is_yes: np.ndarray,
    weights: np.ndarray,
    asked: np.ndarray,
    answers: np.ndarray,
) -> dict[str, Any]:
    """A Review's three estimates, from the `answers` about the `asked` rows.

    The intervals are posterior draws of each stratum's share of the data and of its rate of yes,
    so they allow for the rows being a sample as well as for the answers being one.
    """
    random = np.random.default_rng(0)
    strata = strata_of(bands, is_yes)
    present = np.unique(strata[strata >= 0])
    shares, rates = np.zeros((2, len(present), 1 + _DRAWS))  # the estimate, and then the draws
    for at, stratum in enumerate(present):
        own, answered = weights[strata == stratum], strata[asked] == stratum
        size = _effective_size(own)
        shares[at] = own.sum() * np.r_[1, random.gamma(size, 1 / size, _DRAWS)]
        own = weights[asked][answered]
        size = _effective_size(own)
        rate = np.average(answers[answered], weights=own) if size else stratum % 2
        yes, no = rate * size + _PRIOR, (1 - rate) * size + _PRIOR
        rates[at] = np.r_[rate, random.beta(yes, no, _DRAWS)]
    true, is_flagged = shares * rates, present % 2 == 1
    hits = true[is_flagged].sum(axis=0)
    return {
        "precision": _ratio(hits, shares[is_flagged].sum(axis=0)),
        "recall": _ratio(hits, true.sum(axis=0)),
        "prevalence": _ratio(true.sum(axis=0), shares.sum(axis=0)),
    }


def _effective_size(weights: np.ndarray) -> float:
    """Kish's: rows of unequal weight tell less than as many equal ones."""
    return weights.sum() ** 2 / np.sum(weights**2) if len(weights) else 0


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> Figure | None:
    if not wholes[0]:
        return None
    value, *draws = parts / wholes
    low, high = np.percentile(draws, [2.5, 97.5])
    return Figure(value=value, interval=(min(low, value), max(high, value)))
