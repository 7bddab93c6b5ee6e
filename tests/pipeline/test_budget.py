import dataclasses
import types

import pytest
from dspy import lm15
from scripted import TASK, Script, make_rows, run, run_apo
from scripted_agent import AgentScript

import featopt
from featopt import Budget
from featopt.errors import BudgetError, InputError
from featopt.pipeline import final_reads
from featopt.runtime.budget import Meter, Stop

METHODS = ["pooled", "apo", "autoqual"]
ROWS = make_rows(200)


def counting(method):
    """Its token counts follow the lengths of prompts and replies, as a real model's do."""

    class Counting(AgentScript if method == "autoqual" else Script):
        def complete(self, request):
            reply = super().complete(request)
            prompt = len(request.system + "".join(turn.text for turn in request.messages)) // 4
            usage = lm15.Usage(input_tokens=prompt, output_tokens=len(reply.text) // 4)
            self.usages.append(usage.total_tokens)
            return dataclasses.replace(reply, usage=usage)

    return Counting(usages=[])


@pytest.fixture
def few_placebos(monkeypatch):
    """They are read last, so a cap gives them up and leaves the search whole."""
    monkeypatch.setattr("featopt.pipeline.baselines.placebo_rows", lambda _: 2)
    monkeypatch.setattr("featopt.pipeline.plan.placebo_rows", lambda _: 2)


def test_a_cap_gives_up_the_placebos_before_the_search(monkeypatch):
    monkeypatch.setattr("featopt.pipeline.plan.Planner.expected_reads", lambda *_: 1)
    result = run_apo(budget=Budget(reads=run_apo().cost.reads - 10))
    assert (result.stop_reason, "placebo" in result.holdout.baselines) == ("completed", False)
    assert any("no room for the placebo" in note for note in result.notes)


@pytest.mark.usefixtures("few_placebos")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cap", ["reads", "tokens", "trials"])
def test_no_cap_is_passed_and_the_holdout_is_scored(method, cap):
    def used(result):
        return len(result.trials) if cap == "trials" else getattr(result.cost, cap)

    whole = run(counting(method), ROWS, method=method)
    assert whole.stop_reason == "completed"
    reasons = set()
    for share in (0.82, 0.92):
        most, script = int(share * used(whole)), counting(method)
        result = run(script, ROWS, method=method, budget=Budget(**{cap: most}))
        assert used(result) <= most
        assert result.cost.tokens == sum(script.usages[method != "apo" :])  # less the first probe
        assert result.holdout.rows == min(result._record.settings["holdout_rows"], 50)
        assert any("budget" in note for note in result.notes)
        reasons.add(result.stop_reason)
    # Under a cap on reads a run is planned on fewer rows, and may then complete.
    assert reasons <= {"completed", f"{cap} budget"}
    assert ("completed" if cap == "reads" else f"{cap} budget") in reasons


def test_a_search_that_outgrows_its_plan_stops_at_the_cap_on_reads(monkeypatch):
    monkeypatch.setattr("featopt.pipeline.plan.Planner.expected_reads", lambda *_: 1)
    result = run(method="pooled", budget=Budget(reads=400))
    assert (result.stop_reason, result.holdout.rows) == ("reads budget", 30)
    assert result.cost.reads <= 400


@pytest.mark.usefixtures("few_placebos")
@pytest.mark.parametrize("method", METHODS)
def test_the_cap_on_seconds_by_a_clock_that_ticks_with_each_request(method, monkeypatch):
    whole, script = counting(method), counting(method)
    run(whole, method=method)
    clock = types.SimpleNamespace(monotonic=lambda: len(script.requests))
    for module in ("runtime.budget", "pipeline.runner", "readers.value_source"):
        monkeypatch.setattr(f"featopt.{module}.time", clock)
    most = 0.75 * len(whole.requests)
    result = run(script, method=method, budget=Budget(seconds=most))
    assert (result.stop_reason, result.holdout.rows) == ("seconds budget", 30)
    assert result.cost.seconds <= most


@pytest.mark.usefixtures("few_placebos")
def test_a_slow_machine_searches_less_and_fits_the_same_rows(monkeypatch):
    rows, method = (
        make_rows(400),
        featopt.APO(select_rows=32, fit_rows=120, holdout_rows=30, trials=40, example_sets=8),
    )
    script = Script()
    clock = types.SimpleNamespace(monotonic=lambda: len(script.requests))
    for module in ("runtime.budget", "pipeline.runner", "readers.value_source"):
        monkeypatch.setattr(f"featopt.{module}.time", clock)
    whole = run(script, rows, method=method)
    most, script = whole.cost.seconds, Script()
    result = run(script, rows, method=method, budget=Budget(seconds=most))
    assert (result.stop_reason, len(result.values)) == ("seconds budget", len(whole.values))
    result = run(script := Script(), rows, method=method, budget=Budget(seconds=most / 2))
    assert any(f"fit {len(result.values)} of 120 rows" in note for note in result.notes)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("caps", [{"reads": 20}, {"tokens": 500}, {"seconds": 1e-9}])
def test_a_budget_too_small_to_find_anything_says_so(method, caps):
    script = counting(method)
    if method == "pooled" and "tokens" in caps:  # it would find key words, which cost no token
        method = featopt.Pooled(text_statistics=0)
    with pytest.raises(BudgetError, match=f"{next(iter(caps))} is too small"):
        run(script, method=method, budget=Budget(**caps))
    assert sum(script.usages) <= 500


def test_a_budget_too_small_for_a_trial_still_gives_the_key_words():
    result = run(script := counting("pooled"), method="pooled", budget=Budget(tokens=500))
    assert {each.name for each in result.features} == {"word_refund", "word_broken"}
    assert result.stop_reason == "tokens budget" and sum(script.usages) <= 500


def test_a_raised_budget_takes_the_run_further_and_counts_the_look(tmp_path):
    short = run_apo(run_dir=tmp_path, budget=Budget(trials=1))
    longer = run_apo(script := Script(), run_dir=tmp_path)
    assert (short.stop_reason, longer.stop_reason) == ("trials budget", "completed")
    assert longer.cost.tokens > 10 * len(script.requests)
    assert (longer.holdout.score, longer.holdout.looks) == (1, 2)
    more = short.continue_search(budget=Budget(trials=2))
    assert len(more.trials) == 3


def test_an_estimate_keeps_within_the_budget():
    options = {"task": TASK, "lm": Script().lm(), "budget": Budget(reads=900)}
    assert 450 < featopt.estimate(*make_rows(), **options).reads <= 900


def test_a_wrong_budget_is_refused():
    with pytest.raises(InputError, match="reads"):
        Budget(reads=0)
    with pytest.raises(InputError, match=r"featopt\.Budget"):
        run(budget=5000)


def test_a_prompt_that_comes_twice_is_charged_once(tmp_path):
    script = counting("pooled")
    result = run(script, ROWS, method="pooled", run_dir=tmp_path)
    assert result.cost.tokens == sum(script.usages[1:])


def test_a_reply_that_is_lost_counts_against_the_cap(server):
    probe = {"role": "assistant", "content": '{"answers": {"names_colour": true}}'}
    passed = 200, {"model": "stub", "choices": [{"message": probe, "finish_reason": "stop"}]}
    server.queue = [passed] * 2 + [(None, None)] * 1000
    with pytest.raises(BudgetError):
        run_apo(lm=server.url, budget=Budget(tokens=20_000))
    assert 2 < len(server.bodies) < 12


def test_the_cap_on_seconds_holds_while_a_server_is_still_loading(server):
    server.chat = lambda _: (503, {})
    with pytest.raises(BudgetError, match="seconds"):
        run(lm=server.url, method="pooled", budget=Budget(seconds=0.5))


def test_searching_on_does_not_pay_again_for_the_values_that_a_result_holds():
    first = run(method="pooled")
    more = first.continue_search(budget=Budget(reads=100))
    assert (len(more.values), more.holdout.rows) == (len(first.values), first.holdout.rows)


@pytest.mark.parametrize("avoid", [[], ["weather"]])
def test_a_search_that_runs_out_of_time_still_weighs_the_text_statistics(monkeypatch, avoid):
    def last_request(request):
        monkeypatch.setattr(Meter, "seconds_left", 0)
        raise Stop("seconds")

    def more_time(*arguments):
        found = stopped(*arguments)
        monkeypatch.setattr(Meter, "seconds_left", 1000)  # what was kept back for the holdout
        return found

    stopped = final_reads._stopped
    monkeypatch.setattr(final_reads, "_stopped", more_time)
    texts = make_rows(400)[0]
    labels = ["urgent" if row % 2 else "calm" for row in range(400)]
    texts = [text + "!!!" * (row % 2) for row, text in enumerate(texts)]
    lm, method = Script(reflector=last_request).lm(), featopt.Pooled(select_rows=64, reflect=True)
    result = featopt.optimize(
        texts, labels, task=TASK, lm=lm, method=method, avoid=avoid, effort="quick"
    )
    assert result.stop_reason == "seconds budget"
    assert any("exclamation" in each.description for each in result.features)
