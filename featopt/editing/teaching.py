"""A person's answers correct a feature's surrogate and its cut."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from featopt.engines.helper_models import Embedder
from featopt.evaluation.linear import to_log_odds
from featopt.features.feature import Feature
from featopt.readers.assisted import Embedded, embedded
from featopt.readers.surrogate import Surrogate, packed, spread_of, unpacked

# Prior variances, in log-odds: of a move of the cut, and of one along the embeddings.
_OF_CUT, _OF_MEANING = 0.3, 6.0
_USUAL_DISTANCE = 4.0  # of log-odds from the cut; a reader that is surer is trusted no more
_NEWTON_STEPS = 20
_SCATTER = 0.4  # log-odds


def most_informative(
    scores: np.ndarray, cut: float, taken: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Texts near the cut, with enough chance in the draw that they are not all alike."""
    free = np.setdiff1d(np.flatnonzero(~np.isnan(scores)), taken)
    distances = np.abs(to_log_odds(scores[free]) - to_log_odds(np.array(cut)))
    return free[np.argsort(distances - random.gumbel(scale=_SCATTER, size=len(free)))[:count]]


def taught(
    feature: Feature,
    untaught: tuple[Surrogate, float],
    texts: Sequence[str],
    scores: np.ndarray,
    answers: dict[int, bool],
    embed: Embedder,
) -> tuple[Surrogate, float]:
    """A surrogate and its cut after Bayesian logistic regression, whose prior is their own
    `scores`. The `answers` are by place among the texts."""
    surrogate, zero = untaught[0], float(to_log_odds(np.array(untaught[1])))
    own, asked, odds = _embedded(feature, texts, embed), list(answers), to_log_odds(scores) - zero
    trust = _USUAL_DISTANCE / max(_USUAL_DISTANCE, float(np.nanmedian(np.abs(odds))))
    centred = (own.vectors - unpacked(surrogate.centre)) * np.isfinite(own.lengths)[:, None]
    inputs = centred[asked] / (spread := spread_of(centred))
    kernel, duals = _OF_MEANING * inputs @ inputs.T + _OF_CUT, np.zeros(len(asked))
    said, prior = np.array(list(answers.values())), trust * np.nan_to_num(odds[asked])
    for _ in range(_NEWTON_STEPS):
        chances = expit(prior + (moves := kernel @ duals))
        curvature = chances * (1 - chances)
        system = np.eye(len(asked)) + curvature[:, None] * kernel
        duals += (np.linalg.solve(system, curvature * moves + said - chances) - duals) / 2
    weights = _OF_MEANING * duals @ inputs / spread / trust
    weights += unpacked(surrogate.correction) if surrogate.correction else 0
    cut = expit(zero - _OF_CUT * duals.sum() / trust)
    return surrogate.model_copy(update={"correction": packed(weights)}), float(cut)


def rescored(
    feature: Feature,
    surrogates: tuple[Surrogate, Surrogate],
    texts: Sequence[str],
    scores: np.ndarray,
    embed: Embedder,
) -> np.ndarray:
    """From scores under the first surrogate to those under the second. Nothing is read."""
    own = _embedded(feature, texts, embed)
    before, after = (each.corrections(own.vectors, own.lengths) for each in surrogates)
    return expit(to_log_odds(scores) - before + after)


def _embedded(feature: Feature, texts: Sequence[str], embed: Embedder) -> Embedded:
    return next(embedded(texts, [feature], embed))[1]
