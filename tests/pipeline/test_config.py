"""Every front door takes the same options, and the default path runs with its helper models."""

import inspect
import re
from dataclasses import fields

import pytest
from scripted import TASK, TINY_ENTAILMENT_MODEL, Script, make_rows, named

import featopt
from featopt.data.covariates import COVARIATES
from featopt.engines.helper_models import DEFAULT_ENCODER
from featopt.pipeline.config import Config


def test_optimize_takes_and_documents_every_option_with_the_same_default():
    _, _, *parameters = inspect.signature(featopt.optimize).parameters.values()
    declared = {each.name: each.default for each in fields(Config)}
    assert {x.name: x.default for x in parameters} == declared | {"task": inspect.Parameter.empty}
    assert set(declared) <= set(re.findall(r"(?m)^ +(\w+):", featopt.optimize.__doc__))


def test_the_estimator_has_every_option_but_those_of_scikit_learns_own():
    own = {each.name for each in fields(Config)} - {"groups", "run_dir", "overwrite", *COVARIATES}
    assert set(featopt.FeatureDiscoverer().get_params()) == own


@pytest.mark.parametrize("wrong", [{"seed": -1}, {"method": "best"}, {"avoid": [1]}, {"budget": 5}])
def test_a_config_is_checked_without_rows(wrong):
    with pytest.raises(featopt.FeatoptError, match=f"`{next(iter(wrong))}`"):
        Config(task=TASK, **wrong)


def test_a_scorer_for_classes_is_refused_for_a_score_before_any_request():
    script, (texts, _) = Script(), make_rows()
    with pytest.raises(featopt.FeatoptError, match="cannot score"):
        featopt.optimize(texts, list(range(120)), task=TASK, lm=script.lm(), scoring="f1")
    assert not script.requests


def test_the_default_path_runs_with_a_judge_an_embedder_and_a_cascade(monkeypatch, tmp_path):
    """No option is given. Only the default models are swapped for tiny ones."""
    statements = {
        "refund": "The text asks for a refund.",
        "broken": "The text says that something is broken.",
    }

    def namer(request):
        shown = request.messages[-1].text
        fitting = (statement for word, statement in statements.items() if shown.count(word) > 2)
        return named(next(fitting, "The text mentions a polite greeting."))

    sentences = {
        "refund": "I want a refund",
        "broken": "My lamp is broken",
        "hello": "I just say hello",
        "thanks": "My thanks to you",
    }
    texts, labels = make_rows(160)
    texts = [f"{sentences[x.split()[-2]]}, order {at}." for at, x in enumerate(texts)]
    script = Script(namer=namer, proposer=lambda _: {"features": []})
    for gpu in ("torch.cuda", "torch.backends.mps"):  # with one, the default effort is another
        monkeypatch.setattr(f"{gpu}.is_available", lambda: False)
    monkeypatch.setattr("featopt.pipeline.models.DEFAULT_MODEL", script.lm())
    cascade = f"{TINY_ENTAILMENT_MODEL}+{TINY_ENTAILMENT_MODEL}"
    monkeypatch.setattr("featopt.readers.choose._DEFAULTS", [cascade])
    monkeypatch.setenv("FEATOPT_LEAK_JUDGE", TINY_ENTAILMENT_MODEL)
    monkeypatch.delenv("FEATOPT_EMBEDDER")

    result = featopt.optimize(texts, labels, task=TASK, run_dir=tmp_path)
    record = result._record
    assert (record.method, record.effort) == ("pooled", "quick")
    assert record.helpers == {"judge": TINY_ENTAILMENT_MODEL, "embedder": DEFAULT_ENCODER}
    assert record.reader.checked_by == [TINY_ENTAILMENT_MODEL]
    assert script.sent("restater")  # which only a judge needs
    assert set(statements.values()) & {each.description for each in result.features}
    assert {"embeddings", "placebo"} <= set(result.holdout.baselines)
    new = [f"{sentences[word]}, order 99." for word in ("refund", "hello")]
    urgent = featopt.load(tmp_path).predict_proba(new)["urgent"]
    assert urgent.equals(result.predict_proba(new)["urgent"])
    assert urgent[0] > max(urgent[1], 0.5)
