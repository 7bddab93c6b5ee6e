from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from scripted import make_rows
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import scale

from featopt import Feature
from featopt.data.dataset import Dataset
from featopt.data.intake import training_data
from featopt.data.splits import folds
from featopt.evaluation.baselines import _narrowed, held_out_outputs, tfidf_vectors
from featopt.evaluation.importance import importance_of
from featopt.evaluation.linear import fit_linear, out_of_fold
from featopt.evaluation.metrics import choose_metric
from featopt.evaluation.scoring import Scorer
from featopt.targets.classes import Classes
from featopt.targets.scores import Scores

F1 = choose_metric(None, Classes([0, 1]))


def classes(count):
    return Classes(list(range(count)))


def rows_of(targets, count):
    places = np.arange(len(targets))
    return Dataset([""] * len(targets), targets, classes(count), places, places)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_metrics_agree_with_their_references(random):
    targets, outputs = random.integers(3, size=50), random.dirichlet([1] * 4, size=50)
    assert classes(4).score(targets, outputs) == pytest.approx(
        f1_score(targets, outputs.argmax(1), average="macro")
    )
    assert Scores([]).score(targets, outputs[:, 0]) == pytest.approx(
        spearmanr(targets, outputs[:, 0])[0]
    )
    auc = choose_metric("roc_auc", Classes(["no", "yes"])).score(targets % 2, outputs[:, :2])
    assert (
        choose_metric("roc_auc", Classes(["ham", "Spam"])).score(
            targets % 2, np.eye(2)[targets % 2]
        )
        == 1
    )
    assert auc == pytest.approx(roc_auc_score(targets % 2, outputs[:, 1]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_those_of_logistic_regression(random, n_classes):
    values, targets = random.normal(size=(60, 3)), random.integers(n_classes, size=60)
    reference = LogisticRegression(class_weight="balanced").fit(scale(values), targets)
    outputs = fit_linear(values, targets, classes(n_classes)).outputs(values)
    assert outputs == pytest.approx(reference.predict_proba(scale(values)), abs=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_shap_values_are_those_of_the_shap_library(random):
    import shap

    values, targets = random.normal(size=(60, 3)), random.integers(3, size=60)
    model = fit_linear(values, targets, classes(3))
    linear = (np.array(model.weights) / model.scales, np.zeros(3))
    expected = shap.LinearExplainer(linear, shap.maskers.Independent(values, 60)).shap_values(
        values
    )
    assert model.shap_values(values) == pytest.approx(expected)


def test_missing_values_and_absent_classes_do_not_break_the_model():
    values = np.array([[0, np.nan], [0, np.nan], [1, np.nan], [1, np.nan], [np.nan, np.nan]])
    outputs = fit_linear(values, np.array([0, 0, 2, 2, 2]), classes(3)).outputs(values)
    assert outputs.argmax(1)[:4].tolist() == [0, 0, 2, 2]
    assert outputs[:, 1] == pytest.approx(0)


def test_cross_validation_does_not_reward_memorising(random):
    values, targets = random.normal(size=(80, 70)), np.arange(80) % 2
    folds = [np.arange(80) % 5 == fold for fold in range(5)]
    assert F1.score(targets, fit_linear(values, targets, classes(2)).outputs(values)) > 0.95
    assert F1.score(targets, out_of_fold(values, rows_of(targets, 2), folds)) < 0.7


def test_a_categorical_gets_one_figure_of_each_kind():
    targets = np.arange(90) % 3
    features = [
        Feature(name="topic", type="literal", values=["a", "b", "c"], description="x"),
        Feature(name="constant", description="x"),
        Feature(name="rare", description="x"),
        Feature(name="unread", type=float, description="x"),
    ]
    values = np.column_stack([np.eye(3)[targets], np.ones(90), np.arange(90) < 9, [np.nan] * 90])
    found = importance_of(
        features, fit_linear(values, targets, classes(3)), values, rows_of(targets, 3)
    )
    assert found["topic"].mutual_information == pytest.approx(np.log(3))
    assert (found["topic"].entropy, found["topic"].coverage) == pytest.approx((1, 1 / 3))
    assert found["topic"].shap > 1
    assert (found["rare"].entropy, found["rare"].coverage) == pytest.approx((0.469, 0.1), abs=1e-3)
    assert found["rare"].mutual_information == pytest.approx(0)
    for name in ("constant", "unread"):
        assert (found[name].shap, found[name].mutual_information, found[name].entropy) == (0, 0, 0)


def score_holdout(metric, targets, units, outputs, baselines, seed):
    rows = replace(rows_of(targets, 2), group_ids=units)
    return Scorer(rows, metric, seed).holdout(outputs, baselines)


def right_in(share, targets, random):
    return np.eye(2)[np.where(random.random(len(targets)) < share, targets, 1 - targets)]


def test_a_class_that_no_held_out_row_is_given_still_widens_the_interval(random):
    targets, chances = (np.arange(1000) < 8) * 1, random.random(1000) * 0.4
    outputs, constant = np.c_[1 - chances, chances], np.tile([0.99, 0.01], (1000, 1))
    found = score_holdout(F1, targets, np.arange(1000), outputs, {"majority": constant}, 0)
    assert found.score == found.baselines["majority"].score and not found.beats_chance
    assert found.interval[1] > 0.55 > 0.505 > found.baselines["majority"].interval[1]


def test_the_interval_has_the_binomial_width_and_repeats_do_not_narrow_it(random):
    targets = np.arange(200) % 2
    outputs = right_in(0.8, targets, random)
    once = score_holdout(F1, targets, np.arange(200), outputs, {"same": outputs}, 0)
    assert np.ptp(once.interval) == pytest.approx(2 * 1.96 * (0.8 * 0.2 / 200) ** 0.5, rel=0.2)
    assert once.baselines["same"].lead_interval == (0, 0)
    assert once.baselines["chance"].score == pytest.approx(0.5, abs=0.02)
    assert once.beats_chance
    rows = np.arange(200).repeat(4)
    repeated = score_holdout(F1, targets[rows], rows, outputs[rows], {}, 0)
    assert np.ptp(repeated.interval) == pytest.approx(np.ptp(once.interval), rel=0.2)


def test_a_constant_prediction_does_not_beat_chance():
    scored = score_holdout(F1, np.arange(40) % 2, np.arange(40), np.eye(2)[[0] * 40], {}, 0)
    assert (scored.p_value, scored.beats_chance) == (1, False)


def test_merging_the_terms_of_one_row_changes_no_validated_output():
    texts, labels = make_rows(80)
    data = training_data(texts, labels, None, None, [])
    vectors = tfidf_vectors(texts, texts)[0]
    narrow = _narrowed(vectors)
    assert narrow.shape[1] < vectors.shape[1]
    whole, merged = (held_out_outputs(data, each, folds(data), 3) for each in (vectors, narrow))
    assert np.allclose(whole, merged, atol=1e-3)
