"""Effects, weights and selection statistics on made-up numbers. No model reads anything."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import f1_score

from featopt.data.dataset import Dataset
from featopt.evaluation.effects import effects_of, mean_of, p_value_of_sameness
from featopt.evaluation.linear import fit_linear
from featopt.evaluation.resampling import Resamples
from featopt.evaluation.residual import Residual, outcomes
from featopt.targets.classes import Classes
from featopt.targets.ordinal import Ordinal
from featopt.targets.preference import Preference
from featopt.targets.scores import Scores
from featopt.targets.tags import Tags

ROWS, RUNS, EFFECT = 150, 200, 0.2


def rows_of(y, target, **covariates):
    places = np.arange(len(y))
    return Dataset([""] * len(y), y, target, places, places, covariates)


def effect_of(values, output, data):
    return effects_of(values, [output], data, Resamples(data))[0]


def confounded(random, target):
    """The control raises both the feature's prevalence and the label."""
    control = random.random((ROWS, 1))
    has_it = (random.random((ROWS, 1)) < control**2).astype(float)
    mean = (0.05 + 0.7 * control + EFFECT * has_it)[:, 0]
    y = random.normal(mean, 0.3) if target.is_ordered else (random.random(ROWS) < mean).astype(int)
    return has_it, rows_of(y, target, controls=control)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("target", [Classes([0, 1]), Scores([])], ids=lambda x: x.kind)
def test_adjusted_intervals_cover_the_effect_and_unadjusted_ones_miss_it(target, is_weighted):
    random, covered = np.random.default_rng(0), []
    for _ in range(RUNS):
        has_it, data = confounded(random, target)
        data = data.having({"sample_weight": random.lognormal(0, 0.7 * is_weighted, ROWS)})
        found = (effect_of(has_it, -1, x) for x in (data, data.without("controls")))
        covered.append([each.interval[0] <= EFFECT <= each.interval[1] for each in found])
    adjusted, unadjusted = np.mean(covered, axis=0)
    assert 0.9 <= adjusted < 1
    assert unadjusted < 0.6


def test_equal_effects_are_seldom_called_different():
    random, alarms = np.random.default_rng(0), []
    for _ in range(100):
        slices = [confounded(random, Classes([0, 1])) for _ in range(3)]
        figures = [effect_of(x, 1, data) for x, data in slices]
        alarms.append(p_value_of_sameness(figures) <= 0.05)
    assert np.mean(alarms) <= 0.08


def test_equal_prevalences_in_small_segments_are_seldom_called_different():
    random, rows = np.random.default_rng(0), Resamples(rows_of(np.zeros(25), Scores([])))
    draws = random.random((200, 12, 25)) < 0.15
    figures = ([mean_of(x, np.ones(25, bool), rows) for x in run] for run in draws)
    assert np.mean([p_value_of_sameness(each, True) <= 0.05 for each in figures]) <= 0.08


def test_a_feature_that_a_control_repeats_or_that_is_rare_has_no_effect():
    has_it, data = confounded(np.random.default_rng(0), Scores([]))
    repeated = rows_of(data.targets, data.target, controls=has_it)
    assert effect_of(has_it, 0, repeated) is None
    assert effect_of(np.eye(ROWS, 1), 0, data) is None


@pytest.mark.parametrize("design", ["plain", "weights", "pairs"])
def test_the_z_scores_of_noise_have_a_spread_of_one(design):
    random = np.random.default_rng(0)
    y = np.tile([0, 1], 300) if design == "pairs" else random.integers(2, size=600)
    weights = {"sample_weight": random.lognormal(0, 0.8, 600)} if design == "weights" else {}
    data = rows_of(y, (Preference if design == "pairs" else Classes)([0, 1]), **weights)
    noise = (random.random((600, 500)) < 0.3).astype(float)
    assert Residual(outcomes(data)).z_scores(noise).std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("kind", [Classes, Ordinal, Scores, Tags])
def test_a_weight_counts_as_repeats_of_its_row(kind):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(300, 3)), random.integers(1, 4, 300)
    noisy = values + random.normal(size=(300, 3))
    y = (noisy > 0).astype(int) if kind is Tags else np.digitize(noisy[:, 0], [-1, 1])
    target, repeated = kind([] if kind is Scores else [0, 1, 2]), np.arange(300).repeat(weights)
    outputs = fit_linear(values, y, target, weights / weights.mean()).outputs(values)
    reference = fit_linear(values[repeated], y[repeated], target).outputs(values)
    assert outputs == pytest.approx(reference, abs=0.02)
    both = (y[repeated], target.predict(outputs)[repeated])
    score = spearmanr(*both).statistic if kind is Scores else f1_score(*both, average="macro")
    assert target.score(y, outputs, weights) == pytest.approx(score)
