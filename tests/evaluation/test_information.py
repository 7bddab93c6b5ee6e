"""The joint estimator against known answers, and the beam search on top of it."""

import numpy as np
import pytest
from scipy.stats import entropy

from featopt.evaluation.information import mutual_information
from featopt.search.autoqual.beam import beam_search

ROWS = 1000


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("width", [1, 10])
@pytest.mark.parametrize("levels", [2, 10, 10**6])
def test_independent_columns_tell_nothing(random, n_classes, width, levels):
    values, targets = random.integers(levels, size=(ROWS, width)), random.integers(3, size=ROWS)
    assert mutual_information(values, targets, not n_classes) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("width", [1, 10])
@pytest.mark.parametrize("correlation", [0.3, 0.8])
def test_gaussian_columns_tell_what_their_correlation_implies(random, width, correlation):
    values = random.normal(size=(ROWS, width))
    signal = values.sum(axis=1) / width**0.5
    targets = correlation * signal + (1 - correlation**2) ** 0.5 * random.normal(size=ROWS)
    expected = -np.log(1 - correlation**2) / 2
    assert mutual_information(values, targets, True) == pytest.approx(expected, rel=0.1, abs=0.02)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_xor_shows_in_the_pair_only(random, n_classes):
    bits = random.integers(2, size=(ROWS, 2))
    targets = bits[:, 0] ^ bits[:, 1]
    assert mutual_information(bits[:, :1], targets, not n_classes) == pytest.approx(0, abs=0.02)
    assert mutual_information(bits, targets, not n_classes) == pytest.approx(np.log(2), abs=0.03)


def test_a_duplicate_adds_nothing(random):
    rating = random.integers(1, 11, size=(ROWS, 1))
    targets = rating[:, 0] + 3 * random.normal(size=ROWS)
    once, twice = (mutual_information(np.tile(rating, n), targets, True) for n in (1, 2))
    assert once > 0.25
    assert twice == pytest.approx(once, abs=0.002)


@pytest.mark.parametrize("n_classes", [0, 4])
def test_a_copy_of_a_tied_label_tells_its_entropy(random, n_classes):
    targets = random.choice(4, size=ROWS, p=[0.55, 0.25, 0.1, 0.1])
    found = mutual_information(targets[:, None], targets, not n_classes)
    assert found == pytest.approx(entropy(np.bincount(targets)), abs=0.06)


def test_a_curve_is_found_and_missing_values_are_borne(random):
    values = random.normal(size=(ROWS, 1))
    targets = values[:, 0] ** 2 + 0.3 * random.normal(size=ROWS)
    values[::20] = np.nan
    assert mutual_information(values, targets, True) > 0.5


def test_a_wide_beam_finds_the_pair_that_greed_misses():
    def information(members):
        return 0.3 * (0 in members) + 0.1 * (1 in members) + ({1, 2} <= members)

    assert beam_search(information, 4, width=1, size=2) == ([0, 1], 0.4)
    assert beam_search(information, 4, width=2, size=2) == ([1, 2], 1.1)


def test_permutations_count_once():
    """Both beams would grow to {0, 1}. Only as {1, 2} does the second go on to the best set."""

    def information(members):
        return sum([4, 3, 2, 1][at] for at in members) + 10 * (members == {1, 2, 3})

    assert beam_search(information, 4, width=2, size=3) == ([1, 2, 3], 16)


def test_fewer_candidates_than_places_are_all_taken():
    assert beam_search(len, 2, width=5, size=10) == ([0, 1], 2)
    assert beam_search(len, 0, width=5, size=10) == ([], 0)
