"""The pooled search, with a scripted LM."""

import json
import pickle
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from scripted import (
    REVISED,
    TINY_ENTAILMENT_MODEL,
    Script,
    WordModel,
    answer,
    draft,
    judged_by,
    make_rows,
    named,
    names_in,
    prompt_of,
    rating,
    response,
    revised,
    run,
    says,
    text_and_question,
)
from scripted_agent import AgentScript, counted

import featopt
from featopt import Pooled
from featopt.errors import ModelError
from featopt.runtime import context
from featopt.search.pooled.fidelity import citation_fault
from featopt.search.pooled.standings import standings_of
from featopt.search.pooled.study import Study
from featopt.search.wording import cited_words


def pooled(script=None, rows=None, **options):
    return run(script, rows, **{"method": "pooled"} | options)


def words(features):
    return {re.findall(r"\w+", feature.description)[-1] for feature in features}


def reasons(result):
    return {each.feature.description: each.reason for each in result.rejected}


def naming(**statements):
    """A namer that gives these statements for these key words."""

    def namer(request):
        given = statements.get(request.messages[-1].text.split()[-1])
        return named(given) if given else Script().namer(request)

    return namer


@pytest.fixture(scope="module")
def plain():
    script = Script()
    return script, featopt.optimize(*make_rows(), task="Urgent?", effort="quick", lm=script.lm())


def test_it_is_the_default_and_keeps_only_features_that_add_something(plain):
    _, result = plain
    assert "found by pooled" in repr(result)
    assert result.holdout.score == 1
    assert len(result.features) <= 4
    assert words(result.features) <= {"refund", "broken", "hello", "thanks"}


def test_values_are_raw_or_typed_on_request(plain):
    _, result = plain
    text = [words(result.features[:1]).pop()]
    assert result.transform(text).iloc[0, 0] == 1
    assert result.transform(text, raw=True).iloc[0, 0] == pytest.approx(0.9)
    assert result.transform(text, typed=True).iloc[0, 0] is np.True_


def test_each_feature_has_a_direction_and_a_corrected_p_value(plain):
    _, result = plain
    for feature in result.features:
        found = result.holdout.associations[feature.name]
        assert found.label == ("urgent" if words([feature]) < {"refund", "broken"} else "calm")
        assert found.interval[0] <= found.correlation <= found.interval[1]
        assert found.correlation > 0
        assert 0 < found.p_value < 0.05
    assert set(result.holdout.baselines) == {
        "chance",
        "majority",
        "placebo",
        "length",
        "tfidf",
        "ask_label",
    }


def test_the_namer_sees_any_training_row_but_no_label_and_no_row_that_is_scored():
    script, (texts, labels) = Script(), make_rows()
    result = pooled(script, method=Pooled(select_rows=40, fit_rows=40), holdout=make_rows(20, 1))
    shown = "\n".join(map(prompt_of, script.sent("namer")))
    assert {row in result.values.index for row, x in enumerate(texts) if x in shown} == {
        True,
        False,
    }
    assert "Message 1-" not in shown
    assert not any(label in shown for label in labels)


def test_features_of_different_trials_are_combined():
    result = pooled(method=Pooled(mined_sets=4, patterns_per_set=1, trials=5, rounds=1))
    assert result.trials.features.map(len).max() == 1
    assert result.trials.score.max() < result.holdout.score == 1


def test_the_last_trials_rename_and_revise_though_patterns_are_left():
    causes = ["refund", "broken", "late", "mould", "stolen", "leak"]
    said = random.Random(0).choices([*causes, ""], [1] * 6 + [6], k=300)
    rows = [f"Case {at}: {x}" for at, x in enumerate(said)], [int(bool(x)) for x in said]
    method = Pooled(mined_sets=2, patterns_per_set=1, trials=2, rounds=3, opposites=1)
    assert list(pooled(rows=rows, method=method).trials.source)[-2:] == ["renamings", "revisions"]


def test_a_trial_is_worth_what_it_adds_to_the_list(plain):
    _, result = plain
    first, *later = result.trials.itertuples()
    assert first.objective > 0.5
    assert any(trial.features for trial in later)
    assert not any(trial.objective > 0.01 for trial in later)
    assert result.study.best_params["source"] == first.source == "patterns"


def test_signs_that_the_model_knows_join_the_pool_without_a_text_being_shown():
    def lister(request):
        word = "refund" if request.messages[-1].text.endswith("urgent") else "hello"
        return {"signs": [f"The text uses the word {word}."]}

    script = Script(lister=lister, namer=lambda _: named("The text mentions a dog."))
    result = pooled(script, method=Pooled(signs_per_label=1, rounds=1, text_statistics=0))
    assert words(result.features) == {"refund", "hello"}
    assert not any("Message" in prompt_of(request) for request in script.sent("lister"))


def test_opposite_statements_both_stay():
    texts = [f"Q{row}: sales {'above' if row % 3 else 'below'}" for row in range(120)]
    texts[::2] = [f"Q{row}: sales" for row in range(60)]
    labels = ["up" if "above" in x else "down" if "below" in x else "flat" for x in texts]
    result = pooled(rows=(texts, labels))
    assert words(result.features) == {"above", "below"}


def test_a_source_is_drawn_for_as_long_as_its_latest_trial_added_most():
    gains = {"poor": iter([0.1, 0, 0]), "rich": iter([0.9, 0.5, 0.3, 0.2, 0]), "dry": iter([0, 0])}
    study, drawn = Study(list(gains), 0), []
    for _ in range(9):
        drawn.append(study.ask(list(gains), 1)[0])
        study.tell(next(gains[drawn[-1]]))
    assert drawn == ["poor", "rich", "dry", *["rich"] * 4, "poor", "dry"]
    assert study.ask(["poor"], 1)[0] == "poor"


def test_a_new_instruction_is_tried_at_once_and_then_drawn_if_it_adds_most():
    study, drawn = Study(["only"], 0), []
    for n_instructions in [1, 2, 3] + [3] * 27:
        drawn.append(study.ask(["only"], n_instructions)[1])
        study.tell(float(drawn[-1] == 1))
    assert drawn[:3] == [0, 1, 2]
    assert drawn.count(1) > 15


def test_with_no_signal_the_list_is_empty_and_the_result_still_works(tmp_path):
    texts, labels = make_rows(200)
    random.Random(0).shuffle(labels)
    result = pooled(rows=(texts, labels), run_dir=tmp_path / "run")
    assert result.features == []
    assert str(result).splitlines()[1].startswith("No feature was found")
    result.report(tmp_path / "report.html")
    assert "No feature was found" in (tmp_path / "report.html").read_text()
    for each in (result, featopt.load(tmp_path / "run"), pickle.loads(pickle.dumps(result))):
        assert (
            each.transform(texts[:3]).shape == each.transform(texts[:3], typed=True).shape == (3, 0)
        )
        assert each.predict_proba(texts[:1], balanced=True).iloc[0].tolist() == pytest.approx(
            [0.5, 0.5], abs=0.01
        )
        assert each.explain(texts[0]).empty and each.importance.empty
    assert result.transform_file(as_file(tmp_path, texts), tmp_path / "values.csv") == 200
    assert result.refit(add=says("red")).features == [says("red")]


def as_file(folder, texts):
    (folder / "texts.csv").write_text("\n".join(["text", *texts]))
    return folder / "texts.csv"


def test_a_few_large_groups_can_still_be_cross_validated():
    texts, labels = make_rows(2000)
    scores = [(label == "urgent") + row / 9999 for row, label in enumerate(labels)]
    result = pooled(rows=(texts, scores), groups=[row // 100 for row in range(2000)])
    assert result.trials.score.max() > 0.3
    assert result.holdout.score > 0.7
    assert any("so its intervals are wide" in note for note in result.notes)


def test_predictions_of_a_skewed_score_keep_its_mean():
    texts, _ = make_rows(3000)
    scores = [100.5 + row % 20 if row % 11 == 0 else 0 for row in range(3000)]
    predicted = pooled(rows=(texts, scores)).predict(texts[:200])
    assert predicted.mean() == pytest.approx(np.mean(scores), abs=5)


def test_text_without_spaces_is_mined_and_has_a_fair_baseline():
    texts = [f"第{row}号订单我要{'退款' if row % 2 else '咨询'}谢谢{row}" for row in range(120)]
    script = Script()
    result = pooled(script, (texts, ["urgent" if row % 2 else "calm" for row in range(120)]))
    assert result.holdout.baselines["tfidf"].score > 0.9
    assert any(x.messages[-1].text[-1] in "退款" for x in script.sent("namer"))


def test_a_scorer_that_needs_an_absent_class_is_refused_before_any_request():
    script, (texts, labels) = Script(), make_rows()
    with pytest.raises(featopt.FeatoptError, match="which lack"):
        pooled(script, (texts, ["odd", *labels[1:]]), scoring="neg_log_loss")
    assert not script.sent("namer")


def test_a_leak_is_rejected_fed_back_and_can_be_overruled():
    leak = "The text mentions an urgent refund."
    script = Script(namer=naming(refund=leak))
    result = pooled(script, task="Is this refund urgent?", method=Pooled(reflect=True))
    assert "restates the label" in reasons(result)[leak]
    assert leak not in [feature.description for feature in result.features]
    assert leak in prompt_of(script.sent("reflector")[0])

    overruled = next(x.feature for x in result.rejected if x.feature.description == leak)
    assert overruled in pooled(script, features=[overruled]).features


def test_a_pattern_whose_names_fail_is_named_again_beside_unlike_texts():
    def namer(request):
        is_alone = re.search(r"unlike\W+none", request.messages[-1].text, re.IGNORECASE)
        return Script().namer(request) if not is_alone else named("The text mentions a dog.")

    assert pooled(Script(namer=namer)).holdout.score == 1


def test_a_definition_must_hold_for_the_texts_it_was_named_from():
    nonsense = "The text mentions a dog."
    assert "does not hold" in reasons(pooled(Script(namer=naming(refund=nonsense))))[nonsense]


def test_columns_that_are_nearly_the_same_merge():
    twin = featopt.Feature(name="money_back", description="The writer wants a refund.")
    result = pooled(features=[twin])
    assert "refund" in words(result.candidates)
    assert [x for x in result.features if "refund" in x.description] == [twin]


def test_a_statement_and_its_opposite_do_not_merge():
    texts, _ = make_rows()
    rows = (texts, ["urgent" if "red" in text else "calm" for text in texts])
    result = pooled(rows=rows, features=[says("red")])
    assert "blue" in words(result.candidates)


def test_a_chosen_feature_brings_its_opposite():
    script = Script(
        namer=lambda _: named("The text mentions a dog."),
        reviser=lambda _: revised("The text mentions the word broken."),
    )
    own = [says("refund")]
    result = pooled(script, features=own, method=Pooled(text_statistics=0))
    assert words(result.features) == {"refund", "broken"}
    assert "word refund" in prompt_of(script.sent("reviser")[0])
    without = pooled(script, features=own, method=Pooled(text_statistics=0, opposites=0))
    assert "broken" not in words(without.features)


@pytest.mark.parametrize(
    ("own", "proposed"),
    [
        ("The text mentions a refund.", {"money", "broken"}),
        ("The writer demands a refund.", {"money"}),
    ],
)
def test_only_a_topic_brings_its_category_and_nothing_brings_a_mere_denial(own, proposed):
    reply = {
        "wider": "The text mentions money.",
        "opposite": "The text does not mention a gift.",
        "category": "The text is about what is broken.",
    }
    method = Pooled(mined_sets=0, text_statistics=0, rounds=1, trials=1)
    result = pooled(Script(reviser=lambda _: reply), features=[own], method=method)
    assert words(result.candidates) - {"refund"} == proposed


def test_only_a_listed_sign_can_be_a_copy_of_its_prompt():
    copied = "The text expresses regret."
    script = Script(lister=lambda _: {"signs": [copied, "The text uses the word refund."]})
    result = pooled(script, method=Pooled(signs_per_label=2, mined_sets=0, rounds=1))
    assert "regret" not in words(result.candidates)

    texts, labels = make_rows()
    result = pooled(rows=([text.replace("refund", "regret") for text in texts], labels))
    assert "regret" in words(result.features)


def test_a_general_mood_does_not_crowd_out_its_causes():
    mood = "The text mentions trouble."

    def answerer(request):
        text, question = text_and_question(request)
        if not question.endswith(("trouble.", "is urgent.")):
            return Script().answerer(request)
        yes = 0.9 if "refund" in text or "broken" in text else 0.1
        return answer({"Yes": yes, "No": 1 - yes})

    script = Script(answerer=answerer, lister=lambda _: {"signs": [mood] * 6})
    result = pooled(script, method=Pooled(signs_per_label=6))
    assert mood in [each.description for each in result.candidates]
    assert "trouble" not in words(result.features)
    assert result.holdout.score == 1


@pytest.mark.parametrize(
    ("focus", "reasons"), [("urgent", {"refund", "broken"}), ("Calm", {"hello", "thanks"})]
)
def test_a_focus_lists_the_reasons_for_one_class(focus, reasons, tmp_path):
    result = pooled(focus=focus, run_dir=tmp_path)
    assert words(result.features) == reasons
    assert set(result.tables()["reasons"].label) == {focus.lower()}
    assert f'reasons for "{focus.lower()}"' in result.methods()
    loaded = featopt.load(tmp_path, reader=(lm := Script().lm()))
    assert words(loaded.continue_search(lm=lm).features) == reasons
    with pytest.raises(featopt.FeatoptError, match="focus was"):
        pooled(run_dir=tmp_path)


def test_the_reasons_are_of_the_focus_though_the_users_features_lean_the_other_way():
    result = pooled(focus="calm", features=[says("refund"), says("broken")], n_features=2)
    assert set(result.tables()["reasons"].label) == {"calm"}


def test_with_several_classes_a_reason_is_reported_for_the_focus_and_not_against_another():
    said = random.Random(0).choices(["refund", "hello"], k=400)
    labels = ["a" if x == "hello" else "bbc"[row % 3] for row, x in enumerate(said)]
    result = pooled(rows=([f"Case {row} {x}" for row, x in enumerate(said)], labels), focus="b")
    for each in (result, result.refit(add=says("red"))):
        reason = each.tables()["reasons"].loc["word_refund"]
        assert (reason.label, reason.with_it) == ("b", pytest.approx(2 / 3, abs=0.15))


def test_a_focus_may_be_the_only_tag():
    texts, labels = make_rows()
    rows = texts, [["urgent"] * (x == "urgent") for x in labels]
    result = pooled(rows=rows, kind="multilabel", focus="urgent")
    assert words(result.features) == {"refund", "broken"}


def test_words_that_only_mark_a_group_are_not_listed_but_a_cause_across_groups_is():
    chance, groups = np.random.default_rng(0), np.arange(600) % 40
    marks = ["".join(chance.choice(list("bcfhjkmpq"), 6)) for _ in range(40)]
    refunds = chance.random(600) < 0.3
    texts = [f"Case {at} {marks[groups[at]]}{' refund' * int(x)}" for at, x in enumerate(refunds)]
    scores = chance.normal(size=40)[groups] + 0.8 * refunds + chance.normal(0, 0.3, 600)
    assert words(pooled(rows=(texts, scores), groups=groups).features) == {"refund"}


def test_a_focus_is_one_of_several_classes_or_an_end_of_a_score():
    texts, _ = make_rows(200)
    said = [text.split()[2] for text in texts]
    classes = [{"refund": "a", "broken": "b"}.get(x, "c") for x in said]
    assert words(pooled(rows=(texts, classes), focus="b").features) == {"broken"}
    scores = [{"refund": 9, "broken": 1}.get(x, 5) + row / 999 for row, x in enumerate(said)]
    assert words(pooled(rows=(texts, scores), focus="low").features) == {"broken"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": "high"}, "one of 'calm', 'urgent'"),
        ({"focus": "calm", "method": "apo"}, "pooled"),
    ],
)
def test_a_focus_that_cannot_be_served_is_refused(options, message):
    with pytest.raises(featopt.FeatoptError, match=message):
        pooled(**options)


def test_a_statement_that_only_tells_the_segments_apart_is_not_listed():
    chance = random.Random(0)
    facts = [(chance.choice(["north", "south"]), chance.random() < 0.3) for _ in range(400)]
    texts = [f"Case {row} {x}{' refund' * y}" for row, (x, y) in enumerate(facts)]
    scores = [(x == "north") + y + chance.gauss(0, 0.3) for x, y in facts]
    assert words(pooled(rows=(texts, scores)).features) & {"north", "south"}
    assert words(pooled(rows=(texts, scores), segments=[x for x, _ in facts]).features) == {
        "refund"
    }


def test_each_unchosen_candidate_has_its_share_and_effect_in_all_rows_and_a_reason(tmp_path):
    said = random.Random(0).choices(["refund", "broken", "hello"], [10, 5, 85], k=3000)
    rows = [f"Case {at}: {x}" for at, x in enumerate(said)], [x != "hello" for x in said]
    result = pooled(rows=rows, n_features=1, focus=True)
    assert words(result.features) == {"refund"}
    lost = (
        result.tables()["unchosen"]
        .set_index("description")
        .loc["The text mentions the word broken."]
    )
    assert (lost.label, lost.reason) == ("True", "the list is full")
    assert (lost.share, lost.effect) == pytest.approx((0.05, 0.9), abs=0.02)
    assert "the list is full" in result.report(tmp_path / "report.html").read_text()
    assert "the list is full" not in set(
        result.refit(drop="word_refund", add=says("red")).tables()["unchosen"].reason
    )


@pytest.mark.parametrize(
    ("n_texts", "value", "effect"), [(1, 0.04, np.nan), (4, 1, np.nan), (100, 0.4, 1)]
)
def test_an_unchosen_candidate_has_a_possible_effect_or_none(monkeypatch, n_texts, value, effect):
    def on_estimates(candidates, chosen, selector, problem, pool):
        places = pool.rows.places(problem.final)
        positive = places[problem.final.targets == 1]
        block = np.zeros((len(pool.rows.data), 1))
        block[positive[:n_texts]] = value
        selector = replace(selector, blocks=selector.blocks | dict.fromkeys(candidates, block))
        return standings_of(candidates, chosen, selector, problem, pool)

    monkeypatch.setattr("featopt.search.pooled.rounds.standings_of", on_estimates)
    said = random.Random(0).choices(["refund", "broken", "hello"], [20, 10, 70], k=1000)
    rows = [f"Case {at}: {x}" for at, x in enumerate(said)], [x != "hello" for x in said]
    lost = pooled(rows=rows, n_features=1, focus=True).tables()["unchosen"].set_index("description")
    assert lost.effect["The text mentions the word broken."] == pytest.approx(effect, nan_ok=True)


def test_a_candidate_that_was_read_on_even_classes_has_its_share_in_all_rows():
    said = random.Random(0).choices(["refund", "hello"], [15, 85], k=2000)
    rows = [f"Case {at}: {x}" for at, x in enumerate(said)], [x != "hello" for x in said]
    drafts = list(map(draft, ["refund", "hello", "red", "blue", "pink"]))
    method = Pooled(mined_sets=0, uniform_sets=1, rounds=1, text_statistics=0)
    result = pooled(
        Script(proposer=lambda _: {"features": drafts}), rows, method=method, focus=True
    )
    lost = result.tables()["unchosen"].set_index("feature").loc["says_hello"]
    assert (lost.share, lost.reason) == (pytest.approx(0.85, abs=0.03), "it goes against the focus")


def test_a_search_goes_on_from_a_result_that_has_lost_rows_that_were_shown():
    state = pooled()._state
    found = state.record.discovery
    found = found.model_copy(update={"example_sets": [[*x, 9999] for x in found.example_sets]})
    cut = featopt.Result(
        replace(state, record=state.record.model_copy(update={"discovery": found}))
    )
    assert cut.continue_search().holdout.score == 1


def test_a_count_of_marks_that_explains_little_is_not_listed():
    texts, labels = make_rows(2000)
    commas, noise = np.arange(2000) % 2, np.random.default_rng(0).normal(size=2000)
    scores = np.equal(labels, "urgent") + 0.4 * commas + noise
    assert np.corrcoef(commas, scores)[0, 1] > 6 / np.sqrt(2000)
    result = pooled(rows=([x + "," * y for x, y in zip(texts, commas, strict=True)], scores))
    assert result.features
    assert not any(each.code for each in result.features)


def test_an_honest_cause_that_agrees_with_the_label_is_kept(monkeypatch):
    judged_by(monkeypatch, WordModel("any"))
    chance = random.Random(0)
    spam = [row % 2 == 0 for row in range(400)]
    linked = [is_spam != (row % 80 < 2) for row, is_spam in enumerate(spam)]
    texts = [
        f"Mail {row}: {chance.choice(['red', 'blue'])} {'link' * has}"
        for row, has in enumerate(linked)
    ]
    assert np.corrcoef(spam, linked)[0, 1] == pytest.approx(0.95)

    def perfect(request):
        text, question = text_and_question(request)
        row = re.search(r"Mail (\d+)", text)
        if row and "This text is" in question:
            return answer({"Yes" if spam[int(row[1])] == ("spam" in question) else "No": 1.0})
        return Script().answerer(request)

    result = pooled(Script(answerer=perfect), (texts, np.where(spam, "spam", "ham")))
    assert result.holdout.baselines["ask_label"].score == 1
    assert "link" in words(result.features)


def test_a_capable_model_proposes_all_four_types_from_its_own_knowledge():
    chance = random.Random(0)
    facts = [{key: chance.randrange(2) for key in "abcd"} for _ in range(160)]
    texts = [f"Case {row}" for row in range(160)]  # no term to mine
    scores = [sum(fact.values()) + 0.5 for fact in facts]
    drafts = [
        draft("a") | {"description": "The writer is away."},
        draft("b") | {"description": "How many boxes came.", "type": "int"},
        draft("c") | {"description": "What the parcel cost.", "type": "float"},
        draft("d")
        | {"description": "Who delivered.", "type": "literal", "values": ["van", "post"]},
    ]
    drafts.append(draft("e"))

    def fact(request, key):
        row = re.search(r"Case (\d+)", request.messages[-1].text)
        return facts[int(row[1])].get(key, 0) if row else 0

    def answerer(request):
        key = text_and_question(request)[1][-2]
        return answer({("AB" if key == "d" else ["No", "Yes"])[fact(request, key)]: 1.0})

    def extractor(request):
        (name,) = names_in(request, "Answers")
        return {"answers": {name: fact(request, name[-1])}}

    script = AgentScript(
        proposer=lambda _: {"features": drafts}, answerer=answerer, extractor=extractor
    )
    result = pooled(script, (texts, scores), effort="thorough")
    assert {feature.type for feature in result.features} == {"bool", "int", "float", "literal"}
    assert result.holdout.score > 0.95
    assert result.holdout.mean_absolute_error < 0.1
    assert any(REVISED in request.system for request in script.sent("proposer"))


def test_only_statements_are_proposed_for_an_entailment_reader():
    statements = [
        {"name": f"says_{word}", "description": f"The text mentions {word}."}
        for word in ("refund", "broken", "hello", "thanks", "red")
    ]
    script = Script(proposer=lambda _: {"features": statements})
    settings = Pooled(rounds=1, mined_sets=0, uniform_sets=1, signs_per_label=0, trials=1)
    result = pooled(script, make_rows(40), method=settings, reader=TINY_ENTAILMENT_MODEL)
    assert "literal" not in json.dumps(script.sent("proposer")[0].config.response_format)
    assert result.holdout.score > 0.7


def test_the_scorers_ratings_enter_the_objective():
    def scorer(request):
        return {
            "ratings": {x: rating("partly") for x in names_in(request, "Ratings")},
            "feedback": "?",
        }

    rated, usual = (pooled(x).trials.iloc[0] for x in (Script(scorer=scorer), None))
    assert (rated.interpretability, usual.interpretability) == (0.5, 1)
    assert rated.objective == pytest.approx(usual.objective * (0.75 + 0.25 * 0.5))


def test_a_failed_reflection_costs_nothing_and_no_feature_at_all_is_an_error():
    def broken(_):
        return response("{", "length")

    result = pooled(Script(reflector=broken), method=Pooled(reflect=True))
    assert any("reflection failed" in note for note in result.notes)
    mute = Script(namer=broken, proposer=broken, lister=broken)
    with pytest.raises(ModelError, match="No usable feature"):
        pooled(mute, method=Pooled(text_statistics=0))
    texts, labels = make_rows()
    loud = [text + "!" * (label == "urgent") for text, label in zip(texts, labels, strict=True)]
    assert any(
        "No feature that the model proposed" in x for x in pooled(mute, (loud, labels)).notes
    )


def test_reflection_is_off_at_quick_and_sees_the_texts_that_the_list_leaves_unexplained(plain):
    assert not plain[0].sent("reflector")
    texts, labels = make_rows()
    odd = [f"{text} Odd {'one' * row}" if row % 9 == 0 else text for row, text in enumerate(texts)]
    labels[::9] = ["calm" if label == "urgent" else "urgent" for label in labels[::9]]
    script = Script()
    pooled(
        script,
        (odd, labels),
        method=Pooled(reflect=True, rounds=2, mined_sets=1, text_statistics=0),
    )
    for role in ("reviewer", "reflector"):
        assert prompt_of(script.sent(role)[0]).count("Odd") >= 3


def test_reads_do_not_grow_with_the_rows():
    result = pooled(rows=make_rows(20_000))
    assert result.cost.reads < 4000
    assert result.holdout.score == 1


def test_weak_candidates_are_read_on_few_rows():
    script = Script()
    pooled(script, make_rows(600), n_features=1, holdout=None)
    questions = [text_and_question(request)[1] for request in script.sent("answerer")]
    counts = [questions.count(x) for x in set(questions) if "the word" in x]
    assert min(counts) < 60
    assert max(counts) >= 192


def test_quick_reads_fewer_long_texts_but_keeps_the_users_own_settings():
    short, long = (Pooled(fit_rows=99).at_effort("quick", None, [x]) for x in ("hi", "hi " * 900))
    assert long.select_rows == short.select_rows // 3
    assert long.fit_rows == 99


def test_a_statistic_joins_only_if_it_adds_to_what_the_model_found():
    texts, labels = make_rows(400)
    commas = [row % 4 for row in range(400)]
    scores = [
        5.5 * (label == "urgent") + count for label, count in zip(labels, commas, strict=True)
    ]
    texts = [text + "," * count for text, count in zip(texts, commas, strict=True)]
    result = pooled(rows=(texts, scores))
    assert [each.name for each in result.features if each.code] == ["commas"]
    assert result.holdout.score > 0.95
    assert pooled(rows=(texts, scores), method=Pooled(text_statistics=0)).holdout.score < 0.9


def essays():
    """The longer, the better marked, and the more colours named."""
    chance, texts, marks = random.Random(0), [], []
    for row in range(400):
        count, has_ending = chance.randint(9, 80), chance.random() < 0.3
        colours = ["red", "green", "blue", "pink"][: count // 18]
        said = colours + ["something"] * (count - len(colours))
        texts.append(f"Story {row}: {' '.join(said)} {'finally' if has_ending else 'something'}.")
        marks.append(3 * np.log(count) + 1.5 * has_ending + chance.gauss(0, 0.5))
    return texts, marks


def test_where_length_decides_a_feature_must_add_to_it():
    result = pooled(rows=essays())
    assert [each.name for each in result.features] == ["word_count", "word_finally"]
    assert result._record.discovery.stability["word_count"].frequency == 1


@pytest.mark.parametrize(
    "options", [{"method": Pooled(text_statistics=0)}, {"avoid": "word count"}]
)
def test_a_length_that_is_not_wanted_stays_off_the_list(options):
    assert "word_count" not in [each.name for each in pooled(rows=essays(), **options).features]


def test_the_forecast_learns_that_nothing_is_left_to_mine():
    ends = []

    def reviser(request):
        ends.append(context.current().progress.steps[0].likely_end)
        return Script().reviser(request)

    result = pooled(Script(reviser=reviser))
    assert len(result.trials) <= ends[-1] <= len(result.trials) + 3 < 12


def test_features_that_predict_by_luck_stay_off_the_list():
    chance = random.Random(0)
    colours = [f"colour{letter}" for letter in "abcdefghijklmnop"]
    texts = [f"Case {row}: {' '.join(chance.sample(colours, 8))}" for row in range(300)]
    scores = [2 * ("coloura" in text) + chance.gauss(0, 1) for text in texts]
    result = pooled(rows=(texts, scores), method=Pooled(select_rows=40))
    assert len(result.candidates) > 1
    assert words(result.features) == {"coloura"}


def test_each_persona_lists_signs_of_its_own():
    def lister(request):
        word = "refund" if "Expert 1" in request.system else "grey"
        return {"signs": [f"The text uses the word {word}."]}

    script = AgentScript(lister=lister, namer=lambda _: named("The text mentions a dog."))
    result = pooled(script, method=Pooled(personas=2, signs_per_label=1, rounds=1))
    assert "refund" in words(result.features)


def test_model_written_code_joins_the_pool_unless_it_fails(monkeypatch):
    suspicious = WordModel("judge", red="")  # finds that "red" follows from anything
    judged_by(monkeypatch, suspicious)
    script = AgentScript(bodies={"flat": "return 1", "imports": "import os"})
    result = pooled(script, method=Pooled(code_tools=3, rounds=1))
    assert counted("red") in [each.description for each in result.candidates]
    assert "one value" in reasons(result)[counted("flat")]
    assert "os is not available" in reasons(result)[counted("imports")]


def checked(monkeypatch, namer, reader, judge):
    judged_by(monkeypatch, judge)
    monkeypatch.setattr("featopt.readers.choose.entailment_model", lambda *_: reader)
    return pooled(Script(namer=namer), reader="words")


def test_a_feature_that_predicts_but_does_not_mean_what_it_says_is_rejected(monkeypatch):
    misread = "The text mentions a dog."
    reader = WordModel("reader", dog="refund")
    result = checked(monkeypatch, naming(refund=misread), reader, WordModel("judge"))
    assert "second model" in reasons(result)[misread]
    assert "broken" in words(result.features)
    assert "dog" not in words(result.features)


def test_a_word_that_the_texts_lack_is_not_claimed_though_every_model_finds_it(monkeypatch):
    misread = "The text mentions the abbreviation rfd."
    reader, judge = (WordModel(name, rfd="refund") for name in ("reader", "judge"))
    result = checked(monkeypatch, naming(refund=misread), reader, judge)
    assert "lack its word" in reasons(result)[misread]
    assert "broken" in words(result.features)
    assert "rfd" not in words(result.features)


@pytest.mark.parametrize(("text", "is_fault"), [("What an ASS!", False), ("A class pass.", True)])
def test_a_cited_word_must_stand_whole(text, is_fault):
    feature = featopt.Feature(name="a", description="The writer uses the word 'ass' in anger.")
    assert bool(citation_fault(feature, [text])) == is_fault


def test_of_two_names_that_fit_the_one_that_only_cites_a_word_gives_way():
    def namer(request):
        word = request.messages[-1].text.split()[-1]
        return named(f"The text mentions the word {word}.") | {"act": f"The writer wants {word}."}

    result = pooled(Script(namer=namer), method=Pooled(opposites=0, text_statistics=0))
    assert {each.description.split()[2] for each in result.features} == {"wants"}


@pytest.mark.parametrize(
    ("description", "cited"),
    [
        ("The writer uses the abbreviation LOL.", {"lol"}),
        ("The text contains 'please' or 'kindly'.", {"please", "kindly"}),
        ("The writer uses the word 'ass' in a derogatory manner.", {"ass"}),
        ("The writer uses the words lol, haha or thank you to end.", {"lol", "haha", "thank you"}),
        ("The text includes \u201cdon't know,\u201d as a hedge.", {"don t know"}),
        ("The writer uses LOL to express amusement.", {"lol"}),
        ("The writer uses OMG.", {"omg"}),
        ("The writer uses ALL CAPS to shout.", set()),
        ("The writer uses CAPS for emphasis.", set()),
        ("The text mentions the term of a loan.", set()),
        ("The writer uses a medical abbreviation.", set()),
    ],
)
def test_only_a_claim_about_wording_cites_words(description, cited):
    assert cited_words(description) == cited


def test_a_feature_that_means_what_the_model_says_the_label_means_is_rejected(monkeypatch):
    judged_by(monkeypatch, WordModel("any"))
    script = Script(restater=lambda _: {"restatements": ["The text wants a refund."] * 3})
    texts, labels = make_rows(200)
    mostly_refunds = [text.replace("broken red", "refund red") for text in texts]
    result = pooled(script, (mostly_refunds, labels), focus="urgent")
    assert "wants a refund" in reasons(result)["The text mentions the word refund."]
    assert "broken" in words(result.features)


def test_if_no_feature_is_confirmed_the_result_says_so(monkeypatch):
    blind = WordModel("judge")
    blind.judge = lambda texts, _: (np.full(len(texts), -9.0), np.ones(len(texts)))
    result = checked(monkeypatch, naming(), WordModel("reader"), blind)
    assert result.features
    assert any("confirmed none" in note for note in result.notes)


def test_a_result_says_when_its_features_are_too_few_for_the_classes():
    topics = ["refund", "broken", "hello", "thanks", "parcel", "invoice", "password", "voucher"]
    texts = [f"Message {row}: {topics[row % 8]}." for row in range(320)]
    labels = [f"c{row % 8}" for row in range(320)]
    printed = str(pooled(rows=(texts, labels), method=Pooled(n_features=2, text_statistics=0)))
    assert "classes (8) far outnumber the features (2)" in printed
    assert "clearly below TF-IDF" in " ".join(printed.split())
    assert not re.search("outnumber|clearly below", str(pooled()))


def test_each_of_many_classes_gets_rows_unless_the_user_sets_them():
    assert Pooled().at_effort("quick", None, ["Hi."], n_classes=77).fit_rows == 924
    assert Pooled(fit_rows=100).at_effort("quick", None, ["Hi."], n_classes=77).fit_rows == 100


def test_a_name_that_fits_only_a_part_of_its_pattern_is_a_candidate_too():
    def namer(_):
        return named("The text mentions a refund.") | {"act": "The writer says late."}

    def answerer(request):
        text, question = text_and_question(request)
        if not question.endswith("late."):
            return Script().answerer(request)
        yes = 0.9 if "refund" in text and random.Random(text).random() < 0.5 else 0.1
        return answer({"Yes": yes, "No": 1 - yes})

    texts = [f"Case {row}{' refund' * (row % 2)}" for row in range(200)]
    method = Pooled(mined_sets=1, patterns_per_set=1, opposites=0, trials=2, rounds=1)
    script = Script(namer=namer, answerer=answerer)
    result = pooled(script, (texts, ["calm", "urgent"] * 100), method=method)
    assert result.trials.features[0] == ["refund", "late"]


class Loose(WordModel):
    """Takes "upset" for a refund. To it, a broken item is a near miss, or else a clear case."""

    def __init__(self, name, of_broken):
        super().__init__(name, upset="refund", money="refund")
        self.of_broken = of_broken

    def judge(self, texts, statements):
        odds, tokens = super().judge(texts, statements)
        is_loose = ["upset" in y and "broken" in x for x, y in zip(texts, statements, strict=True)]
        return np.where(is_loose, self.of_broken, odds), tokens


@pytest.mark.parametrize(("in_full", "listed"), [(9, "money"), (-9, "upset")])
def test_a_wording_that_proves_wider_in_full_gives_way_to_its_twin(monkeypatch, in_full, listed):
    models = {"first": Loose("first", -6), "second": Loose("second", in_full)}
    monkeypatch.setattr("featopt.readers.choose.entailment_model", lambda x, *_: models[x])
    script = Script(
        namer=naming(refund="The text says that the writer is upset."),
        reviser=lambda _: revised("The text mentions money."),
    )
    texts, labels = make_rows(300)
    labels = ["angry" if "refund" in x else y for x, y in zip(texts, labels, strict=True)]
    result = pooled(script, (texts, labels), reader="first+second")
    assert words(result.features) & {"upset", "money"} == {listed}
