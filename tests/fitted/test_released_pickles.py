"""Pickles made at commit 9f40720, of runs on the scripted LM, each beside what it predicted."""

import pickle
from pathlib import Path

import dspy
import pytest
from scripted import Script

import featopt

NEW = ["A refund, please.", "Hello, red.", "It is broken."]


@pytest.fixture(scope="module")
def released():
    return pickle.loads((Path(__file__).parents[1] / "fixtures/released.pickle").read_bytes())


@pytest.mark.parametrize("kind", ["classes", "scores"])
def test_a_result_predicts_as_it_did(released, kind):
    result, predicted = released[kind]
    with dspy.context(lm=Script().lm("fixture")):
        outputs = (result.predict_proba if result.classes else result.predict)(NEW)
    assert outputs.to_numpy().ravel().tolist() == pytest.approx(predicted)


def test_a_fitted_estimator_transforms_as_it_did(released):
    estimator, transformed = released["estimator"]
    estimator.set_params(lm=Script().lm("fixture"))
    assert estimator.transform(NEW).ravel().tolist() == pytest.approx(transformed)
    assert estimator.method == featopt.Pooled(rounds=1, select_rows=30, fit_rows=30, reflect=True)
    assert (estimator.budget, estimator.get_params()["judge"]) == (featopt.Budget(reads=9000), None)


def test_settings_and_parts_of_a_result_open(released):
    budget, apo, autoqual, memory, cost, holdout = released["parts"]
    assert (budget, apo, autoqual) == (featopt.Budget(reads=5), featopt.APO(), featopt.AutoQual())
    assert isinstance(memory, featopt.Memory)
    assert (cost, holdout.score) == (
        released["classes"][0].cost,
        released["classes"][0].holdout.score,
    )
