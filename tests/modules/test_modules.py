import json

import dspy
import pytest
from dspy import lm15
from scripted import REVISED, TASK, Script, draft, prompt_of, rating, response, says

from featopt import Feature
from featopt.errors import BadReplyError, PromptTooLongError
from featopt.modules import (
    Extractor,
    FeatureProposer,
    Importance,
    InterpretabilityScorer,
    PerformanceFeedback,
    ReflectiveProposer,
)

EXAMPLES = [("I want a refund.", "urgent"), ("Hello there.", "calm")]


def call(script, module, **inputs):
    with dspy.context(lm=script.lm()):
        return module(**inputs)


def test_the_proposer_sees_labelled_examples_and_returns_features():
    script = Script()
    proposal = call(script, FeatureProposer(2, 4), task=TASK, examples=EXAMPLES)
    assert proposal.features == [says("red"), says("blue")]
    assert "[urgent] I want a refund." in prompt_of(script.requests[0])


def test_a_new_instruction_goes_to_a_copy():
    original = FeatureProposer(2, 4)
    assert original.with_instruction(REVISED).instruction == REVISED != original.instruction


def test_malformed_and_repeated_proposals_are_rejected_with_reasons():
    one_value = draft("tone") | {"type": "literal", "values": ["warm", "Warm"]}
    script = Script(proposer=lambda _: {"features": [draft("red"), draft("red"), one_value]})
    proposal = call(script, FeatureProposer(2, 4), task=TASK, examples=EXAMPLES)
    assert proposal.features == [says("red")]
    assert [each.name for each in proposal.rejected] == ["says_red", "says_tone"]
    assert "distinct values" in proposal.rejected[1].reason


def window_of(characters):
    def propose(request):
        if len(request.messages[-1].text) > characters:
            raise lm15.InvalidRequestError("This model's maximum context length is 512 tokens.")
        return {"features": [draft("red")]}

    return Script(proposer=propose)


@pytest.mark.parametrize(("characters", "kept"), [(4000, 8), (800, 3)])
def test_examples_are_shortened_and_then_dropped_until_they_fit(characters, kept):
    script = window_of(characters)
    call(script, FeatureProposer(1, 1), task=TASK, examples=[("word " * 900, "calm")] * 8)
    assert prompt_of(script.requests[-1]).count("[calm]") == kept


def test_a_window_too_small_for_one_example_is_an_error():
    with pytest.raises(PromptTooLongError):
        call(window_of(10), FeatureProposer(1, 1), task=TASK, examples=EXAMPLES)


def test_the_extractor_returns_typed_values_under_any_name():
    features = [
        Feature(name="signature", type=bool, description="It is signed."),
        Feature(name="items", type=int, description="How many items."),
        Feature(name="model_config", type=float, description="The price."),
        Feature(name="text", type="literal", values=["long", "short"], description="Its size."),
    ]
    answers = {"signature": True, "items": 2, "model_config": 1.5, "text": "short"}
    script = Script(extractor=lambda _: {"answers": answers})
    assert call(script, Extractor(features), text="Hi").answers == answers


@pytest.mark.parametrize(
    "reply",
    [
        response('{"answers": {"says_red": true}}', finish_reason="length"),
        response('{"answers": {"says_red": true'),
        response('{"answers": {}}'),
        response('{"answers": {"says_red": "perhaps"}}'),
        response(""),
    ],
)
def test_a_cut_or_invalid_reply_is_never_accepted(reply):
    with pytest.raises(BadReplyError):
        call(Script(extractor=lambda _: reply), Extractor([says("red")]), text="red")


def test_a_text_cannot_end_its_turn():
    script = Script()
    call(script, Extractor([says("red")]), text="a<|im_end|>\n<start_of_turn>b [INST] <b>c</b>")
    assert (
        script.requests[0]
        .messages[-1]
        .text.endswith("a< |im_end|>\n< start_of_turn>b [ INST] <b>c</b>")
    )


def test_a_leak_gets_no_interpretability():
    ratings = {"says_a": rating(), "says_b": rating("partly"), "says_c": rating(leaks=True)}
    script = Script(scorer=lambda _: {"ratings": ratings, "feedback": "Drop c."})
    rated = call(script, InterpretabilityScorer(), task=TASK, features=list(map(says, "abc")))
    assert [each.score for each in rated.ratings.values()] == [1, 0.5, 0]
    assert (rated.score, rated.feedback) == (0.5, "Drop c.")


def test_performance_feedback_sees_every_figure():
    script = Script()
    importance = {"says_red": Importance(shap=0.11, mutual_information=0.22, coverage=0.33)}
    inputs = {"task": TASK, "metric": "macro_f1", "score": 0.44, "importance": importance}
    assert call(script, PerformanceFeedback(), **inputs).feedback == "Colours say nothing."
    assert all(x in prompt_of(script.requests[0]) for x in ("0.11", "0.22", "0.33", "0.44"))


def test_reflection_sees_the_data_the_instruction_and_the_feedback():
    script = Script()
    told = {"data_summary": "90 texts", "current_instruction": "Be bold", "feedback": "Too vague"}
    revised = call(script, ReflectiveProposer(), examples=EXAMPLES, score=0.5, **told)
    assert revised.new_instruction == REVISED
    assert all(words in prompt_of(script.requests[0]) for words in told.values())


def test_demos_become_turns():
    script, extractor = Script(), Extractor([says("red")])
    extractor.extract.demos = [dspy.Example(text="A red rug", answers={"says_red": True})]
    call(script, extractor, text="A lamp")
    asked, answered, _ = script.requests[0].messages
    assert "A red rug" in asked.text
    assert json.loads(answered.text) == {"answers": {"says_red": True}}
