"""Where a reader's raw scores turn from no to yes. No function here sees a task's labels."""

import numpy as np
from scipy.special import expit

from featopt.evaluation.linear import to_log_odds
from featopt.features.encoding import DEFAULT_CUT

_MIN_SCORES = 20
_NULL_QUANTILE = 0.25
_CUT_RANGE = (-3.0, 4.0)  # log-odds
_ODDS_OF_A_RIGHT_ANSWER = 3
_USUAL_MOVE = 0.15  # the share of texts that change sides when answers move a cut


def cut_from_scores(scores: np.ndarray, neutral: float = DEFAULT_CUT, power: float = 1) -> float:
    """The gap between the texts that lack a feature and those that have it, by Otsu's method.

    Each statement has its own level for "no", so no one cut suits them all. A `power` of the
    distances above that level moves the cut up past near misses, and not past a clear gap.
    `neutral` is the score at which the reader itself is undecided.
    """
    zero = to_log_odds(np.array(neutral))
    odds = np.sort(to_log_odds(scores[~np.isnan(scores)])) - zero
    if len(odds) < _MIN_SCORES or np.ptp(odds) == 0:
        return neutral
    heights = np.maximum(odds - np.quantile(odds, _NULL_QUANTILE), 0) ** power
    below = np.arange(1, len(odds))
    between = np.cumsum(heights - heights.mean())[:-1] ** 2 / (below * (len(odds) - below))
    split = int(between.argmax()) + 1
    # Where the reader says no to both groups, or yes to both, what parts them is only mood.
    if not odds[:split].mean() < 0 < odds[split:].mean():
        return neutral
    return float(expit(zero + np.clip(odds[split - 1 : split + 1].mean(), *_CUT_RANGE)))


def cut_from_answers(
    scores: np.ndarray, asked: np.ndarray, answers: np.ndarray, start: float, miss: float = 1
) -> float:
    """The cut that the `answers` about the `asked` rows support: their posterior's median.

    Rows may be asked about by their score, at any rates. Few answers keep the cut near `start`.
    A yes under the cut counts `miss` times as much as a no above it.
    """
    known = np.sort(scores[~np.isnan(scores)])
    edges = to_log_odds(np.unique(known))
    cuts = expit(np.r_[edges[0] - 1, (edges[1:] + edges[:-1]) / 2, edges[-1] + 1])
    costs = np.where(answers, miss, 1)
    errors = ((scores[asked] > cuts[:, None]) != answers) @ costs
    if ((scores[asked] > start) != answers) @ costs <= errors.min():
        return start
    moves = np.abs(known.searchsorted(cuts, "right") - known.searchsorted(start, "right"))
    logs = -errors * np.log(_ODDS_OF_A_RIGHT_ANSWER) - moves / len(known) / _USUAL_MOVE
    mass = np.cumsum(np.exp(logs - logs.max()))
    return float(cuts[mass.searchsorted(mass[-1] / 2)])
