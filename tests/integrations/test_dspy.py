import asyncio
import json

import dspy
import pytest
from dspy.utils.callback import BaseCallback
from scripted import REVISED, TASK, Script, draft, make_rows, run, run_apo

import featopt
from featopt.errors import InputError
from featopt.modules import FeatureProposer

OWN = "List what a support agent would look for."


def examples(count=120, seed=0):
    rows = zip(*make_rows(count, seed), strict=True)
    return [dspy.Example(message=x, urgency=y).with_inputs("message") for x, y in rows]


def statements(request):
    words = ["refund", "broken"] if REVISED in request.system else ["red"]
    return {"features": [f"The text has the word {word}." for word in words]}


def word_extractor(request):
    text = request.messages[-1].text
    names = request.config.response_format["schema"]["$defs"]["Answers"]["properties"]
    return {"answers": {name: name.split("_")[-1] in text for name in names}}


class TwoSteps(dspy.Module):
    def __init__(self):
        self.review = dspy.Predict("texts -> feedback")
        self.propose = dspy.ChainOfThought(
            dspy.Signature("task, notes -> features: list[str]", OWN)
        )

    def forward(self, task, texts: str):
        return self.propose(task=task, notes=self.review(texts=texts).feedback)


class Triage(dspy.Module):
    def __init__(self, extractor):
        self.extract, self.review = extractor, dspy.Predict("signs -> feedback")

    def forward(self, message):
        return dspy.Prediction(urgency=self.extract(message).prediction)


def compiled(student, script, method="apo", **more):
    optimizer = featopt.DatasetOptimizer(TASK, method=method, effort="quick")
    with dspy.context(lm=script.lm()):
        return optimizer.compile(student, trainset=examples(), **more)


@pytest.mark.parametrize("method", ["apo", "pooled"])
@pytest.mark.parametrize(
    "student",
    [dspy.Predict(dspy.Signature("task, examples -> features: list[str]", OWN)), TwoSteps()],
)
def test_the_students_own_instruction_is_optimised_in_a_copy(student, method):
    before, script = student.dump_state(), Script(proposer=statements, extractor=word_extractor)
    best = compiled(student, script, method, valset=examples(40, seed=1))
    assert student.dump_state() == before
    assert not hasattr(student, "result")
    assert type(best) is type(student)
    assert script.sent("proposer")[0].system.startswith(OWN)
    assert best.predictors()[-1].signature.instructions == REVISED == best.result.instruction
    assert best.predictors()[-1].config == {}
    assert (best.result.holdout.score, best.result.holdout.rows) == (1, 40)


def test_featopts_own_proposer_and_typed_features_are_students_too():
    assert compiled(FeatureProposer(2, 4), Script()).instruction == REVISED
    typed = dspy.Predict(
        dspy.Signature(
            "texts: list[str] -> features: list[Feature]",
            OWN,
            custom_types={"Feature": featopt.Feature},
        )
    )
    script = Script(proposer=lambda _: {"features": [draft("refund")]})
    assert compiled(typed, script).result.features == [featopt.Feature(**draft("refund"))]


@pytest.mark.parametrize(
    ("student", "options", "message"),
    [
        (dspy.Predict("question -> answer"), {}, "takes question"),
        (len, {}, r"must be a dspy\.Module"),
        (FeatureProposer(), {"method": "autoqual"}, "no proposer's instruction"),
        (FeatureProposer(), {"valset": [dspy.Example(body="a")]}, "no field 'message'"),
    ],
)
def test_a_student_or_examples_that_do_not_fit_are_refused_at_once(student, options, message):
    with pytest.raises(InputError, match=message):
        compiled(student, script := Script(), **options)
    assert not script.requests


def test_callbacks_and_usage_see_every_request_and_no_setting_changes():
    class Counter(BaseCallback):
        def __init__(self):
            self.calls = []

        def on_lm_start(self, call_id, instance, inputs):
            self.calls.append(call_id)

    script, counter, before = Script(), Counter(), dict(dspy.settings.config)
    with dspy.context(callbacks=[counter]), dspy.track_usage() as usage:
        result = compiled(FeatureProposer(2, 4), script, "pooled").result
    assert len(counter.calls) == len(script.requests) > 100
    assert usage.get_total_tokens()["scripted"]["prompt_tokens"] == 7 * len(script.requests)
    assert dict(dspy.settings.config) == before
    with dspy.context(track_usage=True):
        used = featopt.FeatureExtractor(result)("New.").get_lm_usage()
    assert used["scripted"]["prompt_tokens"] == 7 * len(result.features)


def test_the_extractor_gives_plain_values_under_evaluate_and_async():
    extractor = featopt.FeatureExtractor(run())
    found = extractor(text="A refund.")
    assert (found.features["word_refund"], found.prediction) == (True, "urgent")
    assert json.loads(json.dumps(found.toDict())) == found.toDict()
    assert extractor("").prediction is None

    evaluate = dspy.Evaluate(
        devset=examples(20, 2),
        num_threads=4,
        metric=lambda gold, found: gold.urgency == found.urgency,
    )
    assert evaluate(Triage(extractor)).score == 100

    async def both():
        return await asyncio.gather(*map(extractor.acall, ["It is broken.", "Hello."]))

    assert [each.prediction for each in asyncio.run(both())] == ["urgent", "calm"]


def test_a_program_is_saved_and_loaded_with_its_features(server, tmp_path):
    program = Triage(featopt.FeatureExtractor(run(lm=server.url)))
    program.save(tmp_path / "state.json")
    program.save(tmp_path / "whole", save_program=True)
    fresh = Triage(featopt.FeatureExtractor())
    with pytest.raises(InputError, match="is empty"):
        fresh("A refund.")
    fresh.load(tmp_path / "state.json")
    copies = [fresh, dspy.load(tmp_path / "whole", allow_pickle=True), program.reset_copy()]
    assert [each("A refund.").urgency for each in copies] == ["urgent"] * 3


def test_a_loaded_extractor_of_ones_own_lm_follows_dspys_context(tmp_path):
    featopt.FeatureExtractor(run_apo()).save(tmp_path / "state.json")
    extractor = featopt.FeatureExtractor()
    extractor.load(tmp_path / "state.json")
    for script in (Script(), Script()):
        with dspy.context(lm=script.lm()):
            assert extractor("A refund.").prediction == "urgent"
        assert len(script.requests) == 1
