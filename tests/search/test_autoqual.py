"""AutoQual, with a scripted LM."""

import re

import pytest
from dspy import lm15
from scripted import TINY_ENTAILMENT_MODEL, make_rows, prompt_of, response, run, says
from scripted_agent import FIXED, INSIGHT, AgentScript, counted, field, judged, listing, sought

import featopt
from featopt import AutoQual
from featopt.errors import InputError, ModelError


def autoqual(script=None, rows=None, options=None, **settings):
    return run(script or AgentScript(), rows, method=AutoQual(**settings), **options or {})


def described(features):
    return {feature.description for feature in features}


def reasons(result):
    return {each.name.split("_")[-1]: each.reason for each in result.rejected}


def contrasts(script):
    return [x for x in script.sent("hypothesiser") if field(x, "Request")]


def test_it_ends_with_both_kinds_of_tool_and_what_a_reflection_added(tmp_path):
    script = AgentScript()
    result = run(script, method="autoqual", n_features=2, run_dir=tmp_path)
    assert described(result.features) == {judged("refund"), counted("broken")}
    assert described(result.candidates) == described(result.features) | {counted("red")}
    assert result.holdout.score == 1
    assert "rated 1 to 10" in repr(result)
    assert "A model wrote the `code` of number_times_broken." in repr(result)
    # The reflection proposed "refund" again, and no second tool was written for it.
    assert [field(x, "Problem") for x in script.sent("rubric_writer")].count("") == 1

    values = featopt.load(tmp_path, reader=script.lm()).transform(["refund", "broken broken"])
    assert sorted(values.T.to_numpy().tolist()) == [[0, 2], pytest.approx([9, 1])]


def test_a_reflection_sees_scores_failures_and_earlier_insights():
    script = AgentScript(bodies={"flat": "return 1"})
    result = autoqual(script, reflections=2)
    first, second = map(prompt_of, script.sent("search_reflector"))
    assert re.search(r"refund\. \(0\.[1-4]", first)
    assert "one value for every text" in first
    assert INSIGHT not in first
    assert INSIGHT in second
    assert "Reflection 2 proposed nothing new." in result.notes
    searches = result.trials[result.trials.stage.str.startswith("beam")]
    assert searches.objective.iloc[1] > searches.objective.iloc[0] + 0.2


def test_scores_are_contrasted_three_ways_on_the_propose_rows_only():
    script, (texts, labels) = AgentScript(), make_rows()
    scores = [(label == "urgent") * 10 + row / 1000 for row, label in enumerate(labels)]
    result = autoqual(script, (texts, scores), fit_rows=10)
    shown = {
        (
            any(x in prompt for x in ("refund", "broken")),
            any(x in prompt for x in ("hello", "thanks")),
        )
        for prompt in (request.messages[-1].text for request in contrasts(script))
    }
    assert shown == {(True, True), (True, False), (False, True)}
    prompts = "\n".join(map(prompt_of, contrasts(script) + script.sent("tool_checker")))
    rows = result._state.rows
    assert not any(texts[row] in prompts for row in [*rows.select.rows, *rows.holdout.rows])


def test_each_of_several_classes_is_contrasted_with_the_rest():
    script, (texts, _) = AgentScript(), make_rows()
    labels = [text.split()[2].upper() for text in texts]
    autoqual(script, (texts, labels), contrasted_classes=4)
    asked = [field(request, "Request") for request in contrasts(script)]
    assert len(asked) == 12
    assert all(f"What sets the texts labelled {label} apart?" in asked for label in set(labels))
    assert any("Only 3 of the 4 classes" in note for note in autoqual(rows=(texts, labels)).notes)


def test_a_hostile_or_useless_tool_fails_alone(tmp_path):
    (tmp_path / "file").write_text("1")
    bodies = {
        "loop": "while True: pass",
        "hog": "return len('a' * 10**10)",
        "reads": f"return open({str(tmp_path / 'file')!r}).read()",
        "imports": "import os",
        "flat": "return 1",
        "twin": "return 2 * text.count('red')",
    }
    result = autoqual(AgentScript(bodies=bodies), ideas_per_prompt=7, hypotheses=9)
    expected = {"loop": "TimeoutError", "hog": "MemoryError", "reads": "PermissionError"}
    expected |= {"imports": "os is not available", "flat": "one value", "twin": "exactly as"}
    assert all(words in reasons(result)[name] for name, words in expected.items())
    assert result.holdout.score == 1


def test_a_tool_is_repaired_from_its_error():
    def code_writer(request):
        name = "text" if "NameError" in field(request, "Problem") else "txet"
        return {"code": f"def measure(text):\n    return {name}.count('{sought(request)}')"}

    assert counted("broken") in described(autoqual(AgentScript(code_writer=code_writer)).features)
    unrepaired = autoqual(AgentScript(code_writer=code_writer), refinements=0)
    assert "NameError" in reasons(unrepaired)["broken"]


def test_refinement_is_bounded_and_never_loses_a_tool_that_ran():
    def code_writer(request):
        is_repair = field(request, "Problem")
        return (
            {"code": "def measure(text):\n    1/0"}
            if is_repair
            else AgentScript().code_writer(request)
        )

    script = AgentScript(
        code_writer=code_writer, tool_checker=lambda _: {"is_sound": False, "advice": FIXED}
    )
    result = autoqual(script, refinements=2, reflections=0, contrasts=False, validation_texts=16)
    assert [field(x, "Problem")[:15] for x in script.sent("code_writer")] == [
        "",
        FIXED[:15],
        "its code failed",
    ]
    assert "count('red')" in result.features[0].code


@pytest.mark.parametrize(
    ("settings", "unused"),
    [
        ({"personas": 0}, "persona_lister"),
        ({"reflections": 0}, "search_reflector"),
        ({"refinements": 0}, "tool_checker"),
        ({"tools": ["code"]}, "rubric_writer"),
        ({"tools": ["prompt"]}, "code_writer"),
    ],
)
def test_a_component_can_be_switched_off(settings, unused):
    whole, ablated = AgentScript(), AgentScript()
    autoqual(whole)
    assert autoqual(ablated, **settings).features
    assert whole.sent(unused)
    assert not ablated.sent(unused)


def test_contrasts_and_merging_can_be_switched_off_but_not_every_source():
    script = AgentScript()
    autoqual(script, contrasts=False, merge=False)
    assert all(field(request, "Expert") for request in script.sent("hypothesiser"))
    with pytest.raises(InputError, match="nothing would be proposed"):
        AutoQual(personas=0, contrasts=False)


def test_the_agent_and_the_annotator_can_differ():
    agent, annotator = AgentScript(), AgentScript()
    autoqual(agent, options={"reader": annotator.lm()})
    assert not agent.sent("answerer")
    assert annotator.requests == annotator.sent("answerer") != []


def test_a_rating_can_be_generated_as_in_the_paper():
    def extractor(request):
        return {"answers": {"refund": 10 if "refund" in field(request, "Text") else 1}}

    result = autoqual(AgentScript(extractor=extractor), reading="separate_json")
    assert result.transform(["refund", "hello"]).refund.tolist() == [10, 1]


def test_an_entailment_reader_is_refused_before_any_request():
    script = AgentScript()
    with pytest.raises(InputError, match="needs a chat model"):
        autoqual(script, options={"reader": TINY_ENTAILMENT_MODEL})
    assert not script.requests


def test_the_search_adds_to_the_users_own_features():
    result = autoqual(options={"features": [says("refund")], "n_features": 2})
    assert [each.description for each in result.features][1:] == [counted("broken")]


def test_copies_of_worked_examples_are_not_tried():
    def hypothesiser(request):
        copies = ["How much the writer dwells on the past.", "The number of ellipses."]
        return listing(request, [judged("refund"), *copies])

    result = autoqual(AgentScript(hypothesiser=hypothesiser), reflections=0)
    assert described(result.candidates) == {judged("refund")}
    assert not result.rejected


def test_bad_replies_cost_only_their_own_step():
    def broken(_):
        return response("{", "length")

    steps = ("persona_lister", "search_reflector", "tool_checker", "tool_chooser")
    result = autoqual(AgentScript(**dict.fromkeys(steps, broken)))
    assert described(result.features) == {judged("refund")}
    assert len([note for note in result.notes if "did not reach its end" in note]) == 2
    with pytest.raises(ModelError, match=r"No tool worked .*valid reply"):
        autoqual(AgentScript(code_writer=broken, rubric_writer=broken))


def test_a_repair_that_gives_one_value_does_not_replace_a_tool_that_varied():
    def code_writer(request):
        body = "0" if field(request, "Problem") else "len(text)"
        return {"code": f"def measure(text):\n    return {body}"}

    objects = {"is_sound": False, "advice": FIXED}
    script = AgentScript(code_writer=code_writer, tool_checker=lambda _: objects)
    assert "len(text)" in autoqual(script, tools=["code"], reflections=0).features[0].code


def test_low_examples_are_low_when_nearly_all_scores_are_at_the_top():
    script, (texts, _) = AgentScript(), make_rows(300)
    autoqual(script, (texts, [min(row % 12, 1) / 2 for row in range(300)]), {"kind": "regression"})
    (low,) = (x for x in contrasts(script) if "low score share" in field(x, "Request"))
    assert "[0.0]" in prompt_of(low)
    assert "[0.5]" not in prompt_of(low)


def test_a_working_memory_that_does_not_fit_is_cut():
    def search_reflector(request):
        if counted("level") in prompt_of(request):
            raise lm15.ContextLengthError("maximum context length")
        return AgentScript().search_reflector(request)

    bodies = dict.fromkeys(["flat", "level"], "return 1")
    result = autoqual(AgentScript(bodies=bodies, search_reflector=search_reflector))
    assert counted("broken") in described(result.features)


def test_a_short_list_is_used_and_counts_of_different_marks_stay_apart():
    marks = ["The number of # marks.", "The number of ! marks."]
    script = AgentScript(hypothesiser=lambda _: {"properties": marks})
    result = autoqual(script)
    assert {each.feature.description for each in result.rejected} == set(marks)


def test_a_result_of_code_alone_needs_no_model(tmp_path):
    autoqual(options={"run_dir": tmp_path}, tools=["code"])
    assert featopt.load(tmp_path).predict(["refund", "hello"]).tolist() == ["urgent", "calm"]


def test_a_users_ordinal_of_digits_is_no_rubric():
    stars = featopt.Feature(name="stars", type=int, values=list("012"), description="Stars.")
    script = AgentScript()
    assert "stars (int: 0, 1, 2)" in repr(autoqual(script, options={"features": [stars]}))
    assert any("A. 0\nB. 1" in prompt_of(request) for request in script.sent("answerer"))


def test_a_word_boundary_survives_json():
    script = AgentScript(bodies={"slip": "return len(re.findall(r'\bblue\b', text))"})
    result = autoqual(script)
    assert counted("slip") in described(result.candidates)
