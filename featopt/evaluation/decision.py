"""Where a model's probabilities turn into answers.

Models are fitted as if all classes were equally common. Assuming other class priors moves every
threshold, and the likeliest class under the right priors is the answer that serves a metric.
"""

import numpy as np
from scipy.special import expit, logit

from featopt.data.dataset import Dataset
from featopt.evaluation.metrics import Metric

_POWERS = (1, 0.75, 0.5, 0.25, 0)  # of the data's own priors, from those to even ones
_SHIFTS = (0.5, -0.5, 1, -1, 1.5, -1.5, 2, -2)  # log-odds, for two classes
_NOISE = 0.01  # by which another threshold must beat one that is nearer the data's own


def best_priors(data: Dataset, outputs: np.ndarray, metric: Metric) -> list[float]:
    """Empty if the labels have no threshold. The rows must be weighted as the data is."""
    target = data.target
    if not target.classes or target.is_paired:
        return []
    shares = np.clip(data.class_shares, 1e-9, 1 - 1e-9)
    if target.is_multilabel:
        options = [expit(power * logit(shares)) for power in _POWERS]
    else:
        options = [shares**power / np.sum(shares**power) for power in _POWERS]
    if target.is_two_sided:
        options += [expit(logit(shares) + np.array([-x, x])) for x in _SHIFTS]
        options.sort(key=lambda priors: abs(logit(priors[1]) - logit(shares[1])))
    decided = (target.with_priors(outputs, priors) for priors in options)
    scores = np.nan_to_num(
        [metric.score(data.targets, x, data.weights) for x in decided], nan=-np.inf
    )
    return options[int(np.argmax(scores >= scores.max() - _NOISE))].tolist()
