import itertools

import pytest
from scripted import (
    REVISED,
    Script,
    draft,
    make_rows,
    names_in,
    prompt_of,
    rating,
    response,
    role_of,
    run_apo,
    says,
)

from featopt import APO, FeatoptError
from featopt.search.tpe import search_pairs


def test_reflection_leads_the_search_to_the_causes():
    result = run_apo()
    assert result.instruction == REVISED
    assert {says("refund"), says("broken")} <= set(result.features)
    assert result.holdout.score == 1
    reflections, searched = (
        result.trials.query(f"stage == '{s}'") for s in ("reflection", "search")
    )
    assert len(reflections) == 2
    assert len(searched) >= 2
    assert reflections.score.max() < 0.75 < searched.score.min()


def test_the_objective_weighs_score_and_interpretability():
    def scorer(request):
        return {
            "ratings": dict.fromkeys(names_in(request, "Ratings"), rating("partly")),
            "feedback": "x",
        }

    trials = run_apo(Script(scorer=scorer)).trials
    assert trials.objective.tolist() == pytest.approx(0.75 * trials.score + 0.25 * 0.5)


def test_the_features_that_were_scored_are_kept_though_the_prompt_would_give_others():
    calls = itertools.count()

    def proposer(_):
        number = next(calls)
        words = ["refund", "broken"] if number == 3 else [f"x{number}", f"y{number}"]
        return {"features": [draft(word) for word in [*words, "red"]]}

    script = Script(proposer=proposer)
    result = run_apo(script, method=APO(example_sets=3, trials=6))
    assert result.features == [says("refund"), says("broken"), says("red")]
    assert len(script.sent("proposer")) == len(result.trials)


def test_a_repeated_pair_costs_nothing():
    script = Script()
    result = run_apo(script, method=APO(trials=40))
    assert len(result.trials) == len(script.sent("proposer")) == 2 + 2


def test_tpe_steers_towards_good_pairs():
    def instructions_tried(seed):
        tried = []

        def objective(instruction, example_set):
            tried.append(instruction)
            return (instruction == 3) + example_set / 1000

        search_pairs(objective, 6, 60, 40, seed, lambda: None)
        return tried[10:]

    later = [instruction for seed in range(5) for instruction in instructions_tried(seed)]
    assert later.count(3) / len(later) > 2 / 6


def test_each_round_revises_the_last_instruction_and_each_example_set_starts_afresh():
    numbers = itertools.count()
    script = Script(reflector=lambda _: {"new_instruction": f"{REVISED} Version {next(numbers)}."})
    trials = run_apo(script, method=APO(feedback_rounds=2)).trials
    endings = [text[-10:] for text in trials.instruction]
    assert endings[0] == endings[2]
    assert (endings[1], endings[3]) == ("Version 0.", "Version 2.")
    assert set(endings[4:]) <= {"Version 1.", "Version 3."}


def test_reflective_feedback_carries_both_texts_and_a_summary_of_the_data():
    script = Script()
    run_apo(script)
    prompt = prompt_of(script.sent("reflector")[0])
    assert all(x in prompt for x in ("Clear enough.", "Colours say nothing.", "90 texts"))


def test_scalar_feedback_carries_only_the_score():
    script = Script()
    run_apo(script, method=APO(feedback="scalar"))
    prompt = prompt_of(script.sent("reflector")[0])
    assert "Score:" in prompt
    assert "Clear enough." not in prompt
    assert not script.sent("reviewer")


def test_without_interpretability_the_objective_is_the_score():
    script = Script()
    trials = run_apo(script, method=APO(interpretability=False)).trials
    assert trials.objective.equals(trials.score)
    assert not script.sent("scorer")


def test_no_rounds_gives_the_unoptimised_prompt():
    script = Script()
    assert run_apo(script, method=APO(feedback_rounds=0)).instruction != REVISED
    assert not script.sent("reflector")


def test_paper_effort_has_the_published_settings():
    paper = APO().at_effort("paper", None, ["a text"])
    assert (paper.example_sets, paper.examples_per_set, paper.feedback_rounds) == (16, 16, 1)
    assert (paper.score_weight, paper.trials, paper.cross_validate) == (0.75, 256, False)
    script = Script()
    result = run_apo(script, make_rows(800), effort="paper", holdout=0.05)
    assert (result._record.rows["propose"], result._record.rows["select"]) == (32, 512)
    assert len(result.examples) == 16
    assert len(script.sent("reflector")) == 16
    limits = script.sent("proposer")[0].config.response_format["schema"]["properties"]["features"]
    assert (limits["minItems"], limits["maxItems"]) == (5, 10)


def test_a_single_split_scores_other_rows_than_cross_validation():
    scores = [run_apo(method=APO(cross_validate=flag)).trials.score[0] for flag in (True, False)]
    assert scores[0] != scores[1]


def test_each_role_can_have_its_own_model():
    proposer, scorer, reader, rest = (Script() for _ in range(4))
    run_apo(rest, method=APO(proposer_lm=proposer.lm(), scorer_lm=scorer.lm()), reader=reader.lm())
    served = [set(map(role_of, each.requests)) for each in (proposer, scorer, reader, rest)]
    assert served == [{"proposer"}, {"scorer"}, {"extractor"}, {"reviewer", "reflector"}]


def test_examples_come_from_rows_that_are_not_scored_and_the_holdout_is_read_last():
    script, held = Script(), make_rows(30, seed=1)
    result = run_apo(script, holdout=held)
    prompts = list(map(prompt_of, script.requests))
    end_of_search = max(n for n, r in enumerate(script.requests) if role_of(r) != "extractor")
    during_search = "\n".join(prompts[: end_of_search + 1])
    assert not any(text in during_search for text in held[0])
    assert all(sum(text in prompt for prompt in prompts) == 1 for text in held[0])
    read = [prompt_of(r) for r in script.requests[:end_of_search] if role_of(r) == "extractor"]
    assert not any(text in prompt for text, _ in result.examples for prompt in read)


def test_a_bad_reply_fails_its_trial_alone():
    script = Script()
    replies = iter([response("{", finish_reason="length")])
    script.proposer = lambda request: next(replies, None) or Script().proposer(request)
    result = run_apo(script)
    assert "did not reach its end" in result.trials.failure[0]
    assert any("trials failed" in note for note in result.notes)
    assert result.holdout.score == 1


def test_bad_advice_costs_neither_the_trial_nor_the_reflection():
    result = run_apo(Script(reviewer=lambda _: response("{", finish_reason="length")))
    assert result.trials.score.notna().all()
    assert result.instruction == REVISED


@pytest.mark.parametrize("role", ["proposer", "extractor"])
def test_a_model_that_never_answers_properly_is_named_as_the_cause(role):
    with pytest.raises(FeatoptError, match="No trial gave usable features"):
        run_apo(Script(**{role: lambda _: response("Sorry.")}))
