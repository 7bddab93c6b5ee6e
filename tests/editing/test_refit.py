import numpy as np
import pytest
from scripted import Script, answer, make_rows, names_in, run, run_apo, says, text_and_question
from scripted_agent import AgentScript

import featopt
from featopt.errors import InputError
from featopt.readers.probability import ProbabilityReader
from featopt.readers.value_source import ValueSource
from featopt.runtime.cost import Cost
from featopt.search.exclusions import Exclusions

NEW = ["A refund, please.", "Hello.", "It came broken."]


@pytest.fixture
def script():
    return Script()


@pytest.fixture
def pooled(script):
    result = run(script, method="pooled", features=[says("red")])
    script.requests.clear()
    return result


def names(result):
    return [feature.name for feature in result.features]


def test_dropping_a_feature_makes_no_read(script, pooled):
    before = pooled.features
    edited = pooled.refit(drop=(last := before[-1].name))
    assert not script.requests
    assert edited.cost.reads == pooled.cost.reads
    assert names(edited) == [name for name in names(pooled) if name != last]
    assert edited.holdout.score < pooled.holdout.score == 1
    assert (edited.rejected[-1].name, edited.rejected[-1].reason) == (last, "you dropped it")
    assert pooled.features == before


def test_adding_or_rewording_reads_only_that_feature(script, pooled):
    edited = pooled.refit(add="The text has the word blue.", reword={"says_red": "It says hello."})
    asked = [text_and_question(request)[1].split()[-1] for request in script.requests]
    assert (asked.count("blue."), asked.count("hello."), len(asked)) == (120, 120, 240)
    assert edited.cost.reads - pooled.cost.reads == 240
    assert edited.transform(["hello", "red"])["says_red"].round().tolist() == [1, 0]
    texts = make_rows()[0]
    assert edited.values.equals(edited.transform(texts).loc[edited.values.index])


def test_an_edit_that_is_undone_gives_the_same_model_but_not_an_untouched_score(pooled):
    last = pooled.features[-1]
    back = pooled.refit(drop=last).refit(add=last)
    assert np.allclose(back.coefficients, pooled.coefficients)
    assert back.holdout.baselines == pooled.holdout.baselines
    assert (pooled.holdout.is_untouched, back.holdout.is_untouched) == (True, False)
    for shown in (repr, featopt.Result._repr_html_):
        assert "no longer untouched" in shown(back)
        assert "no longer untouched" not in shown(pooled)
    assert pooled.refit(drop=last).holdout.looks == 4


def test_values_from_a_shared_prompt_keep_their_siblings_after_an_edit(script):
    result = run_apo(script)
    siblings = names(result)
    script.requests.clear()
    edited = result.refit(drop="says_red", add=says("hello"))
    assert {tuple(names_in(x, "Answers")) for x in script.requests} == {("says_hello",)}
    script.requests.clear()
    assert list(edited.transform(NEW)) == names(edited)
    asked = {tuple(names_in(x, "Answers")) for x in script.requests}
    assert asked == {tuple(siblings), ("says_hello",)}


@pytest.mark.parametrize("is_score", [False, True])
def test_a_loaded_result_is_steered_like_the_original_without_its_model(tmp_path, is_score):
    texts, labels = make_rows()
    scores = [
        len(text) + 0.5 * (label == "urgent") for text, label in zip(texts, labels, strict=True)
    ]
    result = run(
        rows=(texts, scores if is_score else labels),
        method="pooled",
        features=[says("red"), says("refund")],
        run_dir=tmp_path,
    )
    featopt.load(tmp_path).refit(drop="says_red").save(tmp_path)
    loaded = featopt.load(tmp_path)
    assert loaded.holdout.looks == 2
    assert loaded.holdout.model_copy(update={"looks": 3}) == result.refit(drop="says_red").holdout


def test_a_result_saved_without_rows_predicts_and_says_why_it_cannot_be_steered(server, tmp_path):
    result = run(lm=server.url, run_dir=tmp_path)
    result.save(tmp_path, with_rows=False)
    assert not (tmp_path / "rows.parquet").exists()
    assert featopt.load(tmp_path).predict(NEW).equals(result.predict(NEW))
    with pytest.raises(InputError, match="does not hold its rows"):
        featopt.load(tmp_path).refit(drop="says_red")


def test_a_wrong_edit_is_refused_before_any_read(script, pooled):
    count = featopt.Feature(name="count", description="A count.", code="def measure(text): 1 / 0")
    for edit, message in [
        ({"drop": "typo"}, "no feature named 'typo'. These are: says_red"),
        ({"drop": names(pooled)}, "every feature"),
        ({"add": says("red")}, "named 'says_red'"),
        ({"add": count}, "cannot run"),
        ({"drop": "says_red", "reword": {"says_red": "It is red."}}, "both dropped and reworded"),
        ({"reword": {"says_red": " "}}, "not valid"),
        ({}, "Nothing would change"),
    ]:
        with pytest.raises(InputError, match=message):
            pooled.refit(**edit)
    assert not script.requests


@pytest.mark.parametrize("method", [featopt.Pooled(reflect=True), "apo"], ids=["pooled", "apo"])
def test_an_avoided_topic_is_kept_out_and_named_to_the_model(script, method):
    result = run(script, method=method, avoid="refunds")
    assert not any("refund" in name for name in names(result))
    assert any("broken" in name for name in names(result))
    assert any("'refunds', which you asked to avoid" in each.reason for each in result.rejected)
    reviewed = script.sent("reviewer")
    assert reviewed
    assert all("about: refunds" in x.messages[-1].text for x in reviewed + script.sent("proposer"))


@pytest.mark.parametrize(("yes_to", "is_kept"), [("refund", False), ("Text", True)])
def test_the_reader_finds_a_topic_in_other_words_unless_it_finds_it_everywhere(yes_to, is_kept):
    def answerer(request):
        text, question = text_and_question(request)
        if "about money" not in question:
            return Script().answerer(request)
        return answer({"Yes": 0.9, "No": 0.1} if yes_to in text else {"Yes": 0.1, "No": 0.9})

    result = run(Script(answerer=answerer), method="pooled", avoid=["money"])
    assert ("word_refund" in names(result)) == is_kept
    assert any("in any definition" in note for note in result.notes) == is_kept


def test_a_continued_search_finds_what_a_short_one_missed(script):
    method = featopt.Pooled(rounds=1, mined_sets=1, patterns_per_set=1, text_statistics=0)
    short = run(script, method=method)
    longer = short.continue_search(rounds=2)
    assert short.holdout.score < longer.holdout.score == 1
    assert longer.trials.head(len(short.trials)).equals(short.trials)
    assert list(longer.trials.stage.unique())[:2] == ["round 1", "round 2"]
    assert not longer.holdout.is_untouched


@pytest.mark.parametrize("method", ["pooled", "apo", "autoqual"])
def test_a_loaded_search_goes_on_and_keeps_the_edits(tmp_path, method):
    lm = (AgentScript() if method == "autoqual" else Script()).lm("same")
    run(lm=lm, method=method, run_dir=tmp_path)
    loaded = featopt.load(tmp_path, reader=lm)
    best = loaded.importance.shap.idxmax()
    edited = loaded.refit(drop=best, add=says("pink").model_copy(update={"name": "mine"}))
    with pytest.raises(InputError, match="Pass it as `lm`"):
        edited.continue_search()
    continued = edited.continue_search(lm=lm)
    assert "mine" in names(continued)
    assert best not in names(continued)
    assert len(continued.trials) > len(loaded.trials)
    assert continued.holdout.looks == 3


def test_a_feature_that_was_dropped_and_added_again_has_one_column():
    edited = run().refit(drop="word_refund").refit(add=says("refund"))
    assert list(edited.transform(["A refund."])) == [each.name for each in edited.features]


def test_a_result_pickled_as_its_attributes_still_opens():
    result, restored = run(), object.__new__(featopt.Result)
    restored.__setstate__({"_record": result._record, "values": result.values, "_reader": None})
    assert (restored.features, restored.holdout) == (result.features, result.holdout)


@pytest.mark.parametrize(("word", "is_kept"), [("refund", False), ("red", True)])
def test_a_feature_that_mostly_holds_outside_an_avoided_topic_stays(word, is_kept):
    """The reader takes both definitions to be about money, and of the texts only refunds."""

    def answerer(request):
        text, question = text_and_question(request)
        if "about money" not in question:
            return Script().answerer(request)
        is_about = "refund" in text or "the word" in text
        return answer({"Yes": 0.9, "No": 0.1} if is_about else {"Yes": 0.1, "No": 0.9})

    values = ValueSource(ProbabilityReader(Script(answerer=answerer).lm()), Cost())
    exclusions = Exclusions(["money"], [], make_rows()[0], values, [])
    assert bool(exclusions([says(word)], [])) == is_kept


def test_a_near_duplicate_gets_a_warning_and_another_reader_its_own_baselines():
    result = run(method="pooled", features=[says("refund")], n_features=1)
    with pytest.warns(UserWarning, match=r"nearly duplicates says_refund .* \+1.00"):
        result.refit(add="The writer wants a refund.")

    def knows_the_label(request):
        text, question = text_and_question(request)
        if "This text is" not in question:
            return Script().answerer(request)
        is_right = ("urgent" in question) == ("refund" in text or "broken" in text)
        return answer({"Yes": 0.9, "No": 0.1} if is_right else {"Yes": 0.1, "No": 0.9})

    reread = result.refit(reader=Script(answerer=knows_the_label).lm())
    before, after = (each.holdout.baselines["ask_label"].score for each in (result, reread))
    assert before < 0.5 and after == 1
