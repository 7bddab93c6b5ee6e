import dspy
import numpy as np
import pandas as pd
import pytest
from scripted import TASK, Script, make_rows, prompt_of, run, run_apo, says
from stub_server import unused_url

import featopt
from featopt.errors import InputError, ModelError

TEXTS, LABELS = make_rows()


@pytest.fixture
def no_model_may_load(monkeypatch):
    monkeypatch.setattr(
        "featopt.pipeline.job.resolve_models", lambda *_: pytest.fail("a model was opened")
    )


@pytest.mark.usefixtures("no_model_may_load")
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"texts": [], "labels": []}, "no rows"),
        ({"labels": ["calm"] * 120}, "Every row has the label 'calm'"),
        ({"labels": LABELS[:-1]}, "120 texts and 119 labels"),
        ({"texts": "one text"}, "got one string"),
        ({"texts": np.column_stack([TEXTS, TEXTS])}, "one column"),
        ({"texts": [*TEXTS[:-1], 7]}, "Row 119 of `texts` is 7"),
        ({"texts": TEXTS[:10], "labels": LABELS[:10]}, "At least 20 different texts"),
        ({"texts": [f"C:\\My scans\\page {n}.JPG" for n in range(120)]}, "images or their paths"),
        ({"texts": [[{"speaker": "me"}]] * 120}, 'Row 0 of `texts` is a chat.*"role"'),
        ({"labels": TEXTS}, "120 different labels"),
        ({"labels": [np.inf, *range(119)]}, "finite number"),
        ({"kind": "regression"}, "Regression needs numbers"),
        ({"groups": [1, 2]}, "120 texts and 2 groups"),
        ({"task": " "}, "`task` must say"),
        ({"method": "magic"}, "`method` must be one of"),
        ({"effort": "huge"}, "`effort` must be one of"),
        ({"holdout": 20}, "`holdout` must be a share"),
        ({"holdout": (["Hi"], ["angry"])}, "'angry' is not among"),
        ({"n_features": 0}, "`n_features` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"scoring": "f2"}, "cannot score"),
        ({"label_descriptions": {"angry": "x"}}, "names 'angry'"),
        ({"features": [says("a"), says("a")]}, "named 'says_a'"),
        ({"features": [{"name": "A b", "description": "x"}]}, "snake_case"),
        ({"run_dir": f"{__file__}/run"}, "Cannot write"),
    ],
)
def test_bad_input_is_refused_before_any_model_is_opened(changes, message):
    with pytest.raises(InputError, match=message):
        featopt.optimize(**{"texts": TEXTS, "labels": LABELS, "task": TASK} | changes)


def test_an_unreachable_reader_stops_the_run_before_any_request():
    script, url = Script(), unused_url()
    with pytest.raises(ModelError, match=f"Cannot reach a server at {url}"):
        run(script, reader=url)
    assert not script.requests


def test_a_provider_string_points_to_dspy():
    with pytest.raises(InputError, match=r"dspy\.LM\('openai/gpt-4o'\)"):
        run(lm="openai/gpt-4o")


def test_a_bad_setting_is_named():
    with pytest.raises(InputError, match="trials"):
        featopt.APO(trials=0)


def test_the_configured_lm_is_the_default_and_dspy_is_left_as_it_was():
    script = Script()
    with dspy.context(lm=script.lm()), dspy.track_usage() as usage:
        result = run_apo(lm=None, effort=None)
        assert dspy.settings.adapter is None
    assert "effort standard" in repr(result)
    assert usage.get_total_tokens()["scripted"]["total_tokens"] == result.cost.tokens
    assert result.cost.tokens == 10 * len(script.requests)


def test_transform_and_predict_keep_the_index():
    result = run()
    new = pd.Series(["A refund, please.", None, "Hello."], index=["a", "b", "c"])
    table = result.transform(new)
    assert table.word_refund[["a", "c"]].tolist() == [1, 0]
    assert table.loc["b"].isna().all()
    assert result.predict(new).dropna().to_dict() == {"a": "urgent", "c": "calm"}
    assert result.predict_proba(new).loc["a", "urgent"] > 0.5
    assert result.transform([]).shape == (0, len(result.features))
    assert result.predict([]).empty


def test_the_fitted_values_point_back_to_the_input():
    result = run(rows=([None, *TEXTS], ["calm", *LABELS]))
    expected = [float("refund" in TEXTS[row - 1]) for row in result.values.index]
    assert result.values.word_refund.tolist() == expected
    assert "Rows left out for an empty text or label: 1." in result.notes
    assert result.coefficients.loc["word_refund", "urgent"] > 0


def test_own_features_are_kept_and_count_towards_the_limit():
    result = run_apo(features=[says("thanks")], n_features=4)
    assert result.features == [says("thanks"), says("refund"), says("broken")]


def test_labels_keep_their_type_and_their_descriptions_reach_the_proposer():
    script = Script()
    flags = np.array([label == "urgent" for label in LABELS], dtype=int)
    result = run_apo(script, (TEXTS, flags), label_descriptions={1: "needs a reply today"})
    assert result.predict(["refund", "hello"]).tolist() == [1, 0]
    assert "1 (needs a reply today)" in prompt_of(script.requests[0])
    assert any("taken as 2 classes" in note for note in result.notes)


def test_labels_that_differ_in_case_or_spaces_are_one_class():
    result = run(rows=(TEXTS, [f" {LABELS[0].upper()} ", *LABELS[1:]]))
    assert result.classes == ["calm", "urgent"]


def test_scores_are_regressed():
    scores = [3 * ("refund" in x) + ("broken" in x) + 0.5 for x in TEXTS]
    result = run(rows=(TEXTS, scores))
    assert result.holdout.metric == "spearman"
    assert result.holdout.score > 0.85  # tied scores keep it below 1
    assert result.predict(["refund"])[0] == pytest.approx(3.5, abs=0.2)
    with pytest.raises(InputError, match="predicts a score"):
        result.predict_proba(["refund"])


def test_any_scikit_learn_scorer_can_be_used(monkeypatch):
    monkeypatch.setattr("featopt.evaluation.resampling._RESAMPLES", 200)  # such a scorer is slow
    holdout = run(scoring="neg_log_loss").holdout
    assert holdout.metric == "neg_log_loss"
    assert holdout.baselines["chance"].score < holdout.score < 0


def test_features_that_predict_nothing_are_reported_as_such():
    result = run(method=featopt.APO(feedback_rounds=0))
    assert not result.holdout.beats_chance
    assert "do not beat chance" in repr(result)


def test_no_holdout_means_no_score():
    assert run(holdout=None).holdout is None


def test_a_warm_cache_changes_nothing_but_the_cost():
    cold_script, warm_script = Script(), Script()
    cold, warm = run(lm=cold_script.lm("same")), run(lm=warm_script.lm("same"))
    assert all("The sky is blue" in prompt_of(x) for x in warm_script.requests)  # a probe
    assert warm.trials.equals(cold.trials)
    assert warm.holdout == cold.holdout
    assert (cold.cost.cached_reads, warm.cost.cached_reads) == (0, cold.cost.reads)
    assert warm.cost.reads == cold.cost.reads
