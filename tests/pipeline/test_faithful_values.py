"""A value says whether a text has its feature, and nothing else."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scripted import (
    Script,
    WordModel,
    answer,
    judged_by,
    make_rows,
    moody,
    run,
    says,
    text_and_question,
)

import featopt
from featopt.errors import InputError
from featopt.evaluation.cuts import cut_from_answers
from featopt.features.placebos import placebos
from featopt.readers.calibration import entailment_cut

FIXTURES = Path(__file__).parents[1] / "fixtures"
ABSENT = [says("tulip"), says("parking")]
BY_MOOD = ["A refund, red.", "hello, red", "A refund, blue.", "hello, blue"]


def own(features, script=None, rows=None, **options):
    options = {"method": "pooled", "n_features": len(features)} | options
    return run(script, rows, features=features, **options)


def test_a_false_statement_predicts_nothing_though_its_raw_scores_would():
    result = own(ABSENT, Script(answerer=moody()))
    assert not result.holdout.beats_chance
    assert (result.importance[["shap", "mutual_information", "coverage"]] == 0).all(axis=None)
    assert {each.correlation for each in result.holdout.associations.values()} == {0}
    assert result.predict_proba(BY_MOOD).nunique().tolist() == [1, 1]
    raw = result.transform(BY_MOOD, raw=True).says_tulip
    assert raw.tolist() == pytest.approx([0.08, 0.001] * 2)


def test_texts_on_one_side_of_the_cut_get_one_value_everywhere(tmp_path):
    result = own([says("red")], Script(answerer=moody()))
    assert result.transform(BY_MOOD).says_red.tolist() == [1, 1, 0, 0]
    assert result.transform(BY_MOOD, typed=True).says_red.tolist() == [True, True, False, False]
    pd.DataFrame({"text": BY_MOOD}).to_csv(tmp_path / "in.csv")
    for raw, count in ((False, 2), (True, 4)):
        result.transform_file(tmp_path / "in.csv", tmp_path / "out.csv", raw=raw)
        assert pd.read_csv(tmp_path / "out.csv").says_red.nunique() == count
    result.save(tmp_path / "run")
    assert set(pd.read_parquet(tmp_path / "run/values.parquet").says_red) == {0, 1}
    with pytest.raises(InputError, match="`typed` or for `raw`"):
        result.transform(BY_MOOD, typed=True, raw=True)


def test_categories_and_levels_carry_no_mood_either():
    tone = featopt.Feature(name="tone", type="literal", description="Tone.", values=["a", "b"])
    level = featopt.Feature(name="level", type="int", description="Level.", values=["lo", "hi"])

    def answerer(request):
        second = 0.2 if "refund" in request.messages[-1].text else 0.01
        return answer({"A": 1 - second, "B": second})

    values = own([tone, level], Script(answerer=answerer), holdout=None).transform(BY_MOOD)
    assert values.drop_duplicates().to_numpy().tolist() == [[1, 0, 1]]


def test_a_reader_that_says_yes_to_everything_gets_a_cut_that_is_stored(tmp_path):
    lm = Script(answerer=moody(true=(0.99, 0.995), false=(0.7, 0.85))).lm()
    result = own([says("red"), says("tulip")], lm=lm, run_dir=tmp_path)
    assert 0.85 < result.cuts.says_red < 0.99
    for each in (result, featopt.load(tmp_path, reader=lm)):
        assert each.transform(BY_MOOD).to_numpy().tolist() == [[1, 0], [1, 0], [0, 0], [0, 0]]
    assert pickle.loads(pickle.dumps(result)).cuts.equals(result.cuts)
    assert not result.holdout.reader_leaks


def test_the_judge_places_the_cuts_of_an_unsure_reader(monkeypatch):
    judge = WordModel("judge")
    judged_by(monkeypatch, judge)
    unsure = Script(answerer=moody(true=(0.3, 0.4), false=(0.1, 0.2)))
    result = own([says("red"), says("tulip")], unsure)
    assert result.transform(BY_MOOD).to_numpy().tolist() == [[1, 0], [1, 0], [0, 0], [0, 0]]
    judge.asked.clear()
    own([says("red")], Script(answerer=moody(false=(0.001, 0.002))))
    assert not judge.asked


def test_cuts_do_not_depend_on_the_labels():
    texts, script = make_rows()[0], Script(answerer=moody())
    results = [
        own([says("red")], script, (texts, make_rows(seed=x)[1]), holdout=None) for x in (0, 1)
    ]
    assert results[0].cuts.equals(results[1].cuts)


@pytest.mark.parametrize(("no", "yes"), [(-9, 1), (-3, 5), (-7, 6)])
def test_a_cut_falls_in_the_gap_wherever_that_lies(no, yes):
    noise = np.random.default_rng(0).uniform(-1.5, 1.5, 200)
    has = np.arange(200) < 30
    scores = expit(np.where(has, yes, no) + noise)
    assert np.array_equal(scores > entailment_cut(scores), has)


@pytest.mark.parametrize("levels", [(-9, -3), (2, 8)])
def test_a_gap_between_two_kinds_of_no_or_of_yes_is_no_cut(levels):
    assert entailment_cut(expit(np.repeat(levels, 50))) == 0.5


def test_answers_move_a_cut_only_if_they_disagree_with_it():
    scores, asked = expit(np.linspace(-6, 6, 200)), np.arange(0, 200, 5)
    assert cut_from_answers(scores, asked, scores[asked] > 0.5, 0.5) == 0.5
    moved = cut_from_answers(scores, asked, scores[asked] > expit(3), 0.5)
    assert logit(moved) == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("method", ["pooled", "apo"])
def test_every_result_has_a_placebo_baseline(method):
    result = run(method=method)
    assert result.holdout.baselines["placebo"].score <= result.holdout.baselines["chance"].score
    assert "leaks" not in repr(result)


def test_a_reader_that_agrees_with_placebos_by_mood_is_called_out():
    script = Script(answerer=moody(to_placebos=(0.001, 0.999)))
    result = own([says("red"), says("blue"), says("refund")], script)
    asked = {text_and_question(each)[1] for each in script.sent("answerer")}
    assert sum(x.description in y for x in placebos(9, []) for y in asked) == 3
    assert result.holdout.reader_leaks
    for shown in (repr(result), result._repr_html_()):
        assert "The reader leaks" in shown
    assert not result.refit(reader=Script().lm()).holdout.reader_leaks


def test_placebos_differ_and_keep_off_the_datas_topics():
    statements = [each.description for each in placebos(100, ["Two canoes for sale."])]
    assert len(set(statements)) == 100
    assert not any("canoe" in each for each in statements)
    assert "praises" in statements[0] and "complains" in statements[1]


def test_the_sentence_that_makes_a_feature_true_is_quoted(tmp_path):
    texts, labels = make_rows()
    rows = ([f"Dear U.S. team. {text} Bye <now>!" for text in texts], labels)
    result = own([says("refund"), says("hello")], rows=rows, run_dir=tmp_path)
    evidence = result.explain("It came late. I want a refund. Thanks.").evidence
    assert evidence.to_dict() == {"says_refund": "I want a refund.", "says_hello": ""}
    loaded = featopt.load(tmp_path)  # it has no model
    quoted = loaded.tables()["examples"].query("feature == 'says_refund'")
    assert set(quoted.query("end == 'highest'").evidence) <= {x for x in texts if "refund" in x}
    assert loaded._repr_html_().count("<mark>Message") >= 6


def test_cards_show_the_texts_on_both_sides_of_the_cut():
    result = own([says("red")], Script(answerer=moody()))
    raw = result.tables()["examples"].groupby("end").raw.agg(lambda x: set(x.round(3)))
    assert (raw["just above the cut"], raw["just below the cut"]) == ({0.97}, {0.08})
    assert "Texts near the cut" in result._repr_html_()


def test_figures_are_in_the_datas_own_class_proportions():
    rare = [row % 10 == 0 for row in range(3000)]
    texts = [f"Note {row}: {'refund' if row % 20 == 0 else 'hello'}" for row in range(3000)]
    meanings = {1: "sent back", 0: "kept"}
    result = own([says("refund")], rows=(texts, np.int_(rare)), label_descriptions=meanings)
    assert result.values.says_refund.mean() > 0.2  # the fitted rows are evened out
    row = result.tables()["features"].iloc[0]
    assert [row.coverage, result.importance.coverage.iloc[0]] == pytest.approx(
        [0.05] * 2, abs=0.007
    )
    assert (row.with_feature, row.without_feature) == pytest.approx((1, 1 / 19), abs=0.01)
    assert row.entropy == pytest.approx(0.286, abs=0.01)
    for shown in (repr(result), result._repr_html_()):
        assert "5.0% of texts (" in shown
        assert re.search(r"sent back: 100% with it \(.*\), 5\.\d% without", shown)
    assert "more often <b>sent back</b>" in result._repr_html_()
    assert result.predict_proba(["hello"], balanced=True)[1][0] == pytest.approx(1 / 3, abs=0.04)
    assert result.predict_proba(["hello"])[1][0] == pytest.approx(1 / 19, abs=0.01)


@pytest.mark.parametrize("method", ["pooled", "apo", "autoqual"])
def test_ones_own_features_may_fill_the_list_and_then_no_search_runs(method):
    script, features = Script(), [says(word) for word in ["refund", "broken", *"abcdefghij"]]
    result = run(script, method=method, features=features)
    assert (result.features, result.holdout.score) == (features, 1)
    assert len(script.requests) == len(script.sent("answerer") + script.sent("extractor"))
    assert result.trials.empty and "The search" not in result._repr_html_()
    with pytest.raises(InputError, match="do not fit within n_features=3"):
        run(script, method=method, features=features, n_features=3)


def test_a_search_can_follow_a_list_of_ones_own():
    assert own([says("refund")]).continue_search().holdout.score == 1


def test_a_result_with_older_values_predicts_as_it_did_and_says_so(tmp_path):
    lm = Script().lm("fixture")
    stored = featopt.load(FIXTURES / "run-v3-soft", reader=lm)
    stored.save(tmp_path)
    for result in (stored, featopt.load(tmp_path, reader=lm)):
        assert result.predict_proba(["A refund."], balanced=True).urgent[0] == pytest.approx(
            0.9161740896547522
        )
        assert result.transform(["hello"]).word_hello[0] == pytest.approx(0.9)
        assert "older kind" in repr(result) and "older kind" in result._repr_html_()
        assert result.importance.entropy.word_hello == pytest.approx(0.721928)
        assert result.importance.coverage.word_hello == pytest.approx(0.2, abs=0.02)
    edited = stored.refit(add=says("refund"))
    assert set(edited.values.to_numpy().flat) == {0, 1}
    assert "values are of the older kind" not in repr(edited)
    assert "no placebo tested" in repr(edited)
