import numpy as np
import pytest

from featopt.data.covariates import WEIGHT
from featopt.data.dataset import Dataset
from featopt.evaluation.confirmation import associations_of
from featopt.evaluation.resampling import Resamples
from featopt.targets.classes import Classes


def p_values(values, labels, groups=None, weights=None):
    places = np.arange(len(labels))
    groups = places if groups is None else groups
    more = {} if weights is None else {WEIGHT: weights}
    data = Dataset([""] * len(labels), labels * 1, Classes([0, 1]), groups, places, more)
    names = list(map(str, range(values.shape[1])))
    found = associations_of(names, values / 1, np.ones(len(names), int), data, Resamples(data))
    return np.array([each.p_value for each in found.values()])


def test_a_feature_of_a_class_with_six_rows_is_confirmed_among_sixty():
    values = np.random.default_rng(0).random((300, 60)) < 0.03
    values[:, 0] = np.arange(300) < 10
    found = p_values(values, np.arange(300) < 6)
    assert found[0] < 1e-4 and found[1:].min() > 0.05


def test_six_copies_of_one_text_confirm_nothing():
    groups = np.arange(300) // 6
    values = np.random.default_rng(0).random((50, 10))[groups] < 0.03
    values[:, 0] = groups == 0
    assert p_values(values, groups == 0, groups)[0] > 0.05


@pytest.mark.parametrize("shape", ["distinct", "copies", "groups", "weights"])
@pytest.mark.parametrize("share", [0.03, 0.3])
def test_unrelated_columns_are_seldom_confirmed(shape, share):
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        ids, count = np.arange(240), {"copies": 80, "groups": 20}.get(shape)
        groups = count and random.choice(count, 240, p=random.dirichlet(np.ones(count)))
        chances = np.full((240, 2), share)
        if shape == "groups":
            chances *= random.exponential(size=(count, 2))[groups]
        x, y = (random.random((240, 2)) < chances)[groups if shape == "copies" else ids].T
        weights = random.lognormal(0, 0.8, 240) if shape == "weights" else None
        found.append(p_values(x[:, None], y, groups, weights)[0])
    assert np.count_nonzero(np.array(found) <= 0.05) <= 8
