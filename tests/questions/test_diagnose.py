import pickle
from pathlib import Path
from types import SimpleNamespace

import dspy
import numpy as np
import pandas as pd
import pytest
from failing_program import REFUND, SORRY, Student, is_right, triples
from scripted import Script

import featopt
from featopt.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"


def diagnose(*evaluations, script=None, **options):
    return featopt.diagnose(*evaluations, lm=(script or Script()).lm(), effort="quick", **options)


@pytest.fixture(scope="module")
def found():
    rows, script = triples(), Script()
    answers = {example.question: prediction for example, prediction, _ in rows}
    evaluate = dspy.Evaluate(devset=[row[0] for row in rows], metric=is_right, num_threads=1)
    return diagnose(evaluate(lambda question: answers[question]), script=script), rows, script


def test_kinds_of_input_and_of_output_are_listed_apart_with_their_true_sizes(found):
    diagnosis, rows, _ = found
    assert diagnosis.inputs.statement.tolist() == [REFUND]
    assert diagnosis.outputs.statement.tolist() == [SORRY]
    kind = diagnosis.inputs.iloc[0]
    has_it = np.array(["refund" in example.question for example, _, _ in rows])
    fails = ~np.array([score for *_, score in rows])
    assert kind.share == pytest.approx(has_it.mean(), abs=0.01)
    assert kind.failure_rate_low <= fails[has_it].mean() <= kind.failure_rate_high
    cost = 100 * has_it.mean() * (fails[has_it].mean() - fails[~has_it].mean())
    assert 0 < kind.points_low <= cost <= kind.points_high < 25
    assert len(kind.examples) == 3 and all("refund" in each for each in kind.examples)
    assert f"The program fails {fails.mean():.0%} of 420 examples." in repr(diagnosis)


def test_no_model_sees_the_gold_answer(found):
    assert not any("wrong" in request.messages[-1].text for request in found[2].requests)
    unmarked = [(dspy.Example(**dict(x.items())), *rest) for x, *rest in found[1]]
    with pytest.raises(InputError, match="one may be the gold answer"):
        diagnose(unmarked)
    with pytest.raises(InputError, match="so that the gold answer stays out"):
        diagnose(pd.DataFrame({"question": ["Why?"], "gold": ["So."], "score": [1]}))


def test_slices_are_the_examples_of_each_kind(found):
    diagnosis, fresh = found[0], triples(40, seed=1)
    examples = [row[0] for row in fresh]
    assert diagnosis.slices(examples) == {
        diagnosis.inputs.index[0]: [x for x in examples if "refund" in x.question]
    }
    assert diagnosis.slices(fresh)[diagnosis.outputs.index[0]] == [
        x for x in fresh if "sorry" in x[1].answer
    ]


def test_the_wrapped_metric_adds_findings_only_where_gepa_asks(found):
    metric = found[0].feedback_metric(is_right)
    gold, sorry = (
        dspy.Example(question="A refund?", gold="Yes.").with_inputs("question"),
        dspy.Prediction(answer="So sorry."),
    )
    assert metric(gold, sorry) is False and metric(gold, sorry, []) is False
    verdict = metric(gold, sorry, [], "predict", [])
    assert verdict.score == 0 and REFUND in verdict.feedback and SORRY in verdict.feedback
    assert SORRY not in metric(gold, dspy.Prediction(), [], "predict", []).feedback

    def own(gold, pred, trace, pred_name, pred_trace):
        return dspy.Prediction(score=0.5, feedback="Too short.")

    plain = found[0].feedback_metric(own)(
        gold.copy(question="Hi?").with_inputs("question"),
        dspy.Prediction(answer="Hi."),
        [],
        "predict",
        [],
    )
    assert (plain.score, plain.feedback) == (0.5, "Too short.")


@pytest.fixture
def task():
    examples = [x.copy(gold="Yes.").with_inputs("question") for x, *_ in triples(12, seed=2)]
    assert 0 < sum("refund" in each.question for each in examples) < 12
    with dspy.context(lm=(lm := Student().lm), adapter=dspy.JSONAdapter()):
        yield dspy.Predict("question -> answer"), examples, lm


def test_gepa_hears_the_findings(found, task):
    program, examples, lm = task
    gepa = dspy.GEPA(
        found[0].feedback_metric(is_right),
        max_metric_calls=60,
        reflection_lm=lm,
        reflection_minibatch_size=6,
        num_threads=1,
    )
    assert gepa.compile(program, trainset=examples).signature.instructions == "Mind refunds."


def test_mipro_keeps_no_failed_demo(found, task):
    program, examples, _ = task
    mipro = dspy.MIPROv2(
        found[0].feedback_metric(is_right),
        auto=None,
        num_candidates=3,
        max_labeled_demos=0,
        max_bootstrapped_demos=12,
        num_threads=1,
    )
    tuned = mipro.compile(
        program,
        trainset=examples,
        valset=examples,
        num_trials=2,
        minibatch=False,
        program_aware_proposer=False,
    )
    demos = [x for each in tuned.candidate_programs for x in each["program"].demos]
    assert demos and all(each.answer == "Yes." for each in demos)


def test_a_table_with_graded_scores_and_an_output_of_few_values():
    rows = triples()
    table = pd.DataFrame({"question": [x.question for x, *_ in rows]})
    table["said"] = ["" if "sorry" in y.answer else "Fine" for _, y, _ in rows]
    table["stars"] = [5 if score else 1 + at % 2 for at, (*_, score) in enumerate(rows)]
    diagnosis = diagnose(table, inputs="question", outputs="said", score="stars")
    assert diagnosis.inputs.statement.tolist() == [REFUND]
    assert diagnosis.outputs.statement.tolist() == ["The said is empty."]
    assert 0 < diagnosis.outputs.points_low.item() < diagnosis.outputs.points_high.item() < 15
    assert "Scores are taken to run from 0 to 5." in diagnosis.notes
    assert diagnosis.slices(table)["said_empty"].equals(table[table.said == ""])


def test_two_evaluations_give_where_one_program_leads():
    first = triples()
    second = [(x, y, score or "refund" in x.question) for x, y, score in reversed(first)]
    (kind,) = diagnose(first, second).inputs.itertuples()
    assert kind.statement == REFUND and kind.lead > 0.8 and kind.other_lead == 0
    with pytest.raises(InputError, match="1 are in only one"):
        diagnose(first, second[1:])


def test_an_example_of_a_long_trace_shows_the_step_that_failed():
    rows, broke = triples(240), np.random.default_rng(2).random(240) < 0.3
    traces = [
        {
            f"{part}_{step}": value
            for step, tool in enumerate(["find", "pay", "mail"])
            for part, value in {
                "thought": answer.answer,
                "tool_name": tool,
                "tool_args": {},
                "observation": "Execution error in pay: late" if is_broken and step == 1 else "Ok",
            }.items()
        }
        for (_, answer, _), is_broken in zip(rows, broke, strict=True)
    ]
    log = pd.DataFrame({"ask": [x[0].question for x in rows], "steps": traces, "score": ~broke})
    kind = diagnose(log, inputs="ask", outputs="steps").outputs.iloc[0]
    assert kind.examples == ["steps: [The tool pay fails with] Execution error in pay: late"] * 3


def test_random_failures_give_empty_lists_and_too_few_are_refused():
    rows = triples(200)
    scores = np.random.default_rng(1).random(200) < 0.7
    diagnosis = diagnose([(x, y, z) for (x, y, _), z in zip(rows, scores, strict=True)])
    assert diagnosis.inputs.empty and diagnosis.outputs.empty
    assert "none is confirmed" in repr(diagnosis) and "seldom confirmed" in diagnosis.notes[-1]
    with pytest.raises(InputError, match="only 3 of 200 examples"):
        diagnose([(x, y, at > 2) for at, (x, y, _) in enumerate(rows)])


def test_a_pickle_keeps_the_figures_and_no_text(found):
    stored = pickle.dumps(found[0])
    assert not any(example.question.encode() in stored for example, *_ in found[1])
    for each in (stored, (FIXTURES / "diagnosis-v1.pickle").read_bytes()):
        kinds = pickle.loads(each).inputs
        assert kinds.statement.tolist() == [REFUND] and kinds.failure_rate.item() > 0.8


def test_objects_give_only_the_named_fields_and_errors_are_a_kind():
    script, rows = Script(), triples(240)
    is_error = np.random.default_rng(3).random(240) < 0.2
    evaluation = [
        (
            SimpleNamespace(question=x.question, gold="secret"),
            dspy.Prediction() if has_raised else dspy.Prediction(reasoning=y.answer, answer="So."),
            not has_raised,
        )
        for (x, y, _), has_raised in zip(rows, is_error, strict=True)
    ]
    diagnosis = diagnose(evaluation, script=script, inputs="question")
    assert diagnosis.outputs.statement.tolist() == ["The answer is empty."]
    assert not any("secret" in request.messages[-1].text for request in script.requests)
    with pytest.raises(InputError, match="one may be the gold answer"):
        diagnose(evaluation)
    with pytest.raises(InputError, match="No prediction has the field 'anwser'"):
        diagnose(evaluation, inputs="question", outputs="anwser")
