"""What every kind of target must do, and that a new kind needs only its own class."""

import numpy as np
import pytest
from scripted import make_rows, run

import featopt
from featopt.evaluation.linear import fit_linear
from featopt.evaluation.metrics import choose_metric
from featopt.targets.labels import label_key
from featopt.targets.registry import TARGETS
from featopt.targets.scores import Scores

LABELS = [3, 1, 2, 3, 1, 2, 1, 3, 2] * 4


@pytest.fixture(params=["classification", "regression", "ordinal"])  # pairs and tags have their own
def target(request):
    return TARGETS[request.param].of(LABELS, [])


def test_labels_survive_encoding_and_storing(target):
    y = target.encode(LABELS)
    assert TARGETS[target.kind](target.classes).decode(y) == LABELS
    assert target.decode(target.predict(target.ideal_outputs(y))) == LABELS
    assert len(set(target.strata(y))) == 3


def test_a_model_that_knows_the_label_beats_one_that_does_not(target):
    y, noise = target.encode(LABELS), np.random.default_rng(0).normal(size=(len(LABELS), 3))
    good, bad = (fit_linear(x, y, target).outputs(x) for x in (np.eye(4)[LABELS], noise))
    assert good.shape == target.ideal_outputs(y).shape
    assert target.score(y, good) == pytest.approx(1)
    assert target.score(y, bad) < 0.8
    scorer = choose_metric("r2" if target.is_ordered else "accuracy", target)
    assert scorer.score(y, good) > max(0.9, scorer.score(y, bad))


def test_contrasts_set_different_labels_apart(target):
    y = target.encode(LABELS)
    contrasts = list(target.contrasts(y))
    assert contrasts
    for high, low, _, _ in contrasts:
        assert set(y[high]).isdisjoint(y[low])
        assert high.any() and low.any()


def test_each_pole_can_be_described(target):
    meanings = {label_key(pole): f"pole {at}" for at, pole in enumerate(target.poles)}
    assert [words[0] for words in target.wordings(meanings)] == list(meanings.values())
    assert all(words in target.describe(meanings) for words in meanings.values())


def test_a_new_kind_runs_saves_and_reports_once_it_is_registered(monkeypatch, tmp_path):
    class Counts(Scores):
        kind = "counts"
        link = staticmethod(lambda sums: np.expm1(sums[:, 0]))

        def fit(self, inputs, y, strength=1.0, sample_weight=None):
            return super().fit(inputs, np.log1p(y), strength, sample_weight)

    monkeypatch.setitem(TARGETS, "counts", Counts)
    texts, labels = make_rows()
    counts = [99 if each == "urgent" else 0 for each in labels]
    result = run(rows=(texts, counts), kind="counts", run_dir=tmp_path)
    assert result.predict(["A refund.", "Hello."]).tolist() == pytest.approx(
        [99, 0], rel=0.1, abs=1
    )
    assert "effect on mean score" in featopt.load(tmp_path)._repr_html_()
