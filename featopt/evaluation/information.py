"""Joint mutual information between several columns and the label, in nats.

Counting neighbours finds any dependence, but on a few hundred rows it is noisy, and it fades as
columns are added. A linear model is precise in ten dimensions, but blind to XOR. Both tend to err
low, so the estimate is the larger of the two.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, ndtri
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression

from featopt.evaluation.association import ranks, unit_columns

_NEIGHBOURS = 5
_STANDARD_ERRORS = 2  # taken off the neighbours' estimate, so that its noise does not win


def mutual_information(values: np.ndarray, targets: np.ndarray, is_ordered: bool) -> float:
    """Only ranks count, and a missing value ranks in the middle. Noise gives a little under 0."""
    if not values.shape[1]:
        return 0.0
    ranked = np.nan_to_num(ranks(values / 1.0), nan=(len(values) + 1) / 2)
    # Two classes lie further apart than any two ranks.
    label = ranks(targets) if is_ordered else targets * 2.0 * len(targets)
    linear = (_score_explained if is_ordered else _classes_explained)(_normal(ranked), targets)
    by_row = _by_neighbours(ranked, label[:, None])
    return float(max(linear, by_row.mean() - _STANDARD_ERRORS * by_row.std() / len(by_row) ** 0.5))


def _normal(ranked: np.ndarray) -> np.ndarray:
    return unit_columns(ndtri(ranked / (len(ranked) + 1))) * len(ranked) ** 0.5


def _score_explained(inputs: np.ndarray, targets: np.ndarray) -> float:
    """The Gaussian copula's information, less what as many columns of noise would show."""
    label = _normal(ranks(targets)[:, None])
    if not label.any():
        return 0.0
    unexplained = np.mean((label - inputs @ np.linalg.lstsq(inputs, label)[0]) ** 2)
    # The copula takes tied scores for exact ones, and could find more than there is to know.
    most = entropy(np.unique(targets, return_counts=True)[1])
    return min(-np.log(max(unexplained, 1e-12)) / 2, most) - inputs.shape[1] / len(inputs) / 2


def _classes_explained(inputs: np.ndarray, targets: np.ndarray) -> float:
    """The fall in log loss under logistic regression, with the same allowance for noise."""
    present, numbers, counts = np.unique(targets, return_inverse=True, return_counts=True)
    if len(present) == 1:
        return 0.0
    weights = np.full(len(inputs), 10.0)  # for a tenth of the usual penalty
    fitted = LogisticRegression(max_iter=1000).fit(inputs, numbers, weights)
    loss = -np.log(fitted.predict_proba(inputs)[np.arange(len(inputs)), numbers]).mean()
    return entropy(counts) - loss - inputs.shape[1] * (len(present) - 1) / len(inputs) / 2


def _by_neighbours(columns: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each row's share of Kraskov's estimate. Neighbours tied at the edge all count, in the joint
    space too, which keeps it right for discrete values."""
    joint = np.hstack([columns, label])
    reach = KDTree(joint).query(joint, k=[min(_NEIGHBOURS + 1, len(joint))], p=np.inf)[0][:, 0]

    def within(points: np.ndarray) -> np.ndarray:
        counts = KDTree(points).query_ball_point(points, reach, p=np.inf, return_length=True)
        return digamma(counts - 1)

    return within(joint) + digamma(len(joint) - 1) - within(columns) - within(label)
