"""Rows with a text and no label. They teach and score nothing, but count in every share."""

import math
from typing import Any

import numpy as np

from featopt.data.columns import aligned, as_list
from featopt.data.copies import first_alike
from featopt.data.covariates import SHARE_WEIGHT, WEIGHT, Covariates
from featopt.data.dataset import Dataset
from featopt.data.texts import as_texts
from featopt.targets.labels import is_missing, label_key

_FEWEST = 30  # rows in the sample, if there are so many


def unlabelled_rows(
    texts: Any, labels: Any, groups: Any, covariates: Covariates, labelled: Dataset
) -> Dataset | None:
    """Their targets mean nothing. A row with no weight cannot count."""
    if labelled.target.is_paired:
        return None
    is_wanted = np.array(
        [is_missing(x) for x in as_list(aligned(texts, labels, "labels"), "labels")]
    )
    if not is_wanted.any():
        return None
    texts, groups = as_texts(texts), aligned(texts, groups, "groups")
    weights = covariates.get(WEIGHT, np.ones(len(texts)))
    if not len(rows := np.flatnonzero(is_wanted & (weights > 0) & list(map(bool, texts)))):
        return None
    keys = [None] * len(texts) if groups is None else as_list(groups, "groups")
    ids = first_alike(row if is_missing(keys[row]) else label_key(keys[row]) for row in rows)
    targets = labelled.targets[np.zeros(len(rows), dtype=int)]
    own = [texts[row] for row in rows]
    return Dataset(own, targets, labelled.target, ids, rows, {WEIGHT: weights[rows]})


def sample_beside(unlabelled: Dataset, labelled: list[Dataset], n_read: int, seed: int) -> Dataset:
    """At the rate at which the labelled rows are read, and at most as many. Its weights are
    relative to those of all the labelled rows, which add up to 1."""
    rate = n_read / sum(map(len, labelled))
    size = min(max(math.ceil(rate * len(unlabelled)), _FEWEST), n_read)
    sample = unlabelled.take(np.random.default_rng([seed, 2]).permutation(len(unlabelled))[:size])
    total = sum(each.covariates.get(WEIGHT, np.ones(len(each))).sum() for each in labelled)
    own = sample.covariates[WEIGHT]
    weights = own / own.sum() * unlabelled.covariates[WEIGHT].sum() / total
    return sample.without(WEIGHT).having({SHARE_WEIGHT: weights})
