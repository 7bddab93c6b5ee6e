import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dspy
import pytest
from scripted import Script, WordModel, answer, make_rows, run, run_apo, says
from scripted_agent import AgentScript
from stub_server import StubServer

import featopt
from featopt.errors import FeatoptError, InputError, ModelError
from featopt.store.journal import FILE_NAME

TESTS = Path(__file__).parents[1]


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("method", ["pooled", "apo", "autoqual"])
def test_twenty_kills_change_nothing_and_repeat_only_what_was_in_flight(tmp_path, method):
    printed = subprocess.check_output([sys.executable, TESTS / "killed_run.py", method, tmp_path])
    whole, resumed, repeats, endings = json.loads(printed)
    assert endings == [-signal.SIGKILL] * 20 + [0]
    assert resumed == whole
    assert repeats <= 20 * (dspy.settings.num_threads + 1)  # one more asks for logprobs


@pytest.mark.parametrize(
    ("method", "role"),
    [("pooled", "reviser"), ("apo", "reflector"), ("autoqual", "search_reflector")],
)
def test_ctrl_c_keeps_the_best_so_far_and_the_same_call_goes_on(tmp_path, method, role):
    kind = AgentScript if method == "autoqual" else Script
    script = kind(**{role: interrupt})
    with pytest.raises(KeyboardInterrupt) as interruption:
        run(script, method=method, run_dir=tmp_path)
    assert script.requests[-1] in script.sent(role)
    kept = featopt.load(tmp_path)
    assert (kept.stop_reason, kept.holdout) == ("interrupted", None)
    assert kept.features == interruption.value.result.features != []
    assert interruption.value.result.predict(["A refund."]).notna().all()

    resumed, whole = run(kind(), method=method, run_dir=tmp_path), run(kind(), method=method)
    assert (resumed.features, resumed.holdout) == (whole.features, whole.holdout)
    assert featopt.load(tmp_path).stop_reason == "completed"


def test_a_server_at_a_new_address_is_not_asked_again(server, tmp_path):
    first = run_apo(lm=server.url, run_dir=tmp_path)
    with StubServer() as moved:
        again = run_apo(lm=moved.url, run_dir=tmp_path)
    assert (moved.bodies, again.holdout) == ([], first.holdout)


def test_a_memory_that_now_holds_this_run_does_not_change_it(tmp_path):
    options = {"method": featopt.Pooled(memory=tmp_path / "memory"), "run_dir": tmp_path / "run"}
    assert run(**options).notes == run(**options).notes


def test_another_call_is_refused_by_its_difference_and_harms_nothing(tmp_path):
    run(run_dir=tmp_path)
    before, (texts, labels) = (tmp_path / "result.json").read_bytes(), make_rows()
    for change, message in [
        ({"rows": make_rows(seed=1)}, r"\(other texts\)"),
        ({"rows": (texts, labels[::-1])}, r"\(other labels\)"),
        ({"seed": 4}, "seed was 3, and is 4"),
        ({"task": "Is it calm?"}, "task was 'Is this message urgent\\?'"),
        ({"method": "apo"}, r"\(method was 'pooled', and is 'apo'\)"),
        ({"method": featopt.Pooled(trials=9)}, "trials was 4, and is 9"),
        ({"features": [says("red")]}, "other features"),
        ({"holdout": 0.3}, "other holdout"),
        ({"lm": dspy.LM("other", engine=Script())}, "proposer model was 'scripted'"),
    ]:
        with pytest.raises(InputError, match=message):
            run(run_dir=tmp_path, **change)
    assert (tmp_path / "result.json").read_bytes() == before


def test_a_result_with_no_journal_is_not_overwritten_by_another_run(tmp_path):
    shutil.copytree(TESTS / "fixtures/run-v1", tmp_path / "run")
    with pytest.raises(InputError, match="task was"):
        run_apo(run_dir=tmp_path / "run", task="Is it calm?")


def test_a_saved_result_is_not_overwritten_by_a_run_on_other_texts(tmp_path):
    run().save(tmp_path)
    with pytest.raises(InputError, match="other texts"):
        run(rows=make_rows(seed=1), run_dir=tmp_path)


def test_other_weights_under_the_same_name_are_refused(tmp_path):
    run(lm=Script().lm("first"), run_dir=tmp_path)
    with pytest.raises(InputError, match="model_id was 'first'"):
        run(lm=Script().lm("second"), run_dir=tmp_path)


def test_a_second_ctrl_c_spares_edits_to_an_interrupted_result(tmp_path):
    for is_first in (True, False):
        with pytest.raises(KeyboardInterrupt) as interruption:
            run_apo(Script(reflector=interrupt), run_dir=tmp_path)
        if is_first:
            interruption.value.result.refit(add=says("refund")).save(tmp_path)
    assert says("refund") in featopt.load(tmp_path).features


def test_repeating_a_call_spares_the_edits_saved_in_its_folder(tmp_path):
    first = run(run_dir=tmp_path)
    first.refit(drop="word_broken").save(tmp_path)
    again = run(run_dir=tmp_path)
    assert (again.features, again.holdout.is_untouched) == (first.features, False)
    assert "word_broken" not in featopt.load(tmp_path).values


def test_a_second_writer_is_refused(tmp_path):
    other = run()

    def reviser(request):
        with ThreadPoolExecutor() as pool:
            for second in (pool.submit(run, run_dir=tmp_path), pool.submit(other.save, tmp_path)):
                assert "Another run is writing" in str(second.exception())
        return Script().reviser(request)

    script = Script(reviser=reviser)
    assert run(script, run_dir=tmp_path).holdout.score == 1
    assert script.sent("reviser")


def test_two_processes_share_a_cache(server):
    program = f"import scripted; print(scripted.run(lm={server.url!r}).holdout.score)"
    start = {"args": [sys.executable, "-c", program], "cwd": TESTS, "stdout": subprocess.PIPE}
    assert [x.communicate()[0] for x in [subprocess.Popen(**start) for _ in "ab"]] == [b"1.0\n"] * 2
    cost = run(lm=server.url).cost
    assert cost.cached_reads == cost.reads


def test_a_full_disk_spares_the_earlier_result(tmp_path, monkeypatch):
    first = run(run_dir=tmp_path)
    files = set(tmp_path.iterdir())

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FeatoptError, match="No space left"):
        first.refit(drop="word_broken").save(tmp_path)
    assert featopt.load(tmp_path).features == first.features
    assert set(tmp_path.iterdir()) == files | {tmp_path / "holdout-looks.json"}


def test_a_disk_that_fills_in_mid_run_is_named_and_the_run_resumes(tmp_path, monkeypatch):
    def small(path, **options):
        database = connect(path, **options)
        database.execute(f"PRAGMA max_page_count = {12 if path != ':memory:' else 9999}")
        return database

    connect, script = sqlite3.connect, Script()
    with monkeypatch.context() as patch, pytest.raises(FeatoptError, match="disk is full"):
        patch.setattr(sqlite3, "connect", small)
        run(run_dir=tmp_path)
    assert run(script, run_dir=tmp_path).cost.tokens > 10 * len(script.requests)


def test_a_save_cut_short_opens_as_the_new_result(tmp_path, monkeypatch):
    edited = run(run_dir=tmp_path).refit(drop="word_broken")
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (replace(*paths), interrupt(None)))
    with pytest.raises(KeyboardInterrupt):
        edited.save(tmp_path)
    assert featopt.load(tmp_path).tables()["predictions"].equals(edited.tables()["predictions"])
    assert featopt.load(tmp_path).values.equals(edited.values)


def test_a_damaged_journal_is_named_and_the_result_still_opens(tmp_path):
    first = run(run_dir=tmp_path)
    (tmp_path / FILE_NAME).write_bytes(b"damaged" * 999)
    with pytest.raises(FeatoptError, match=r"journal at .* delete it"):
        run(run_dir=tmp_path)
    assert featopt.load(tmp_path).features == first.features


def test_failed_reads_are_tried_again_by_the_next_run(tmp_path):
    def flaky(request):
        return (
            answer({"Hm": 1}) if "7:" in request.messages[-1].text else Script().answerer(request)
        )

    assert run(Script(answerer=flaky), run_dir=tmp_path).cost.missing_reads
    assert run(run_dir=tmp_path).cost.missing_reads == 0


def test_a_stored_journal_still_resumes(tmp_path):
    shutil.copy(TESTS / "fixtures" / FILE_NAME, tmp_path)
    script = Script()
    method = featopt.APO(select_rows=10, fit_rows=10, trials=1, example_sets=1)
    result = run(script, make_rows(40), method=method, run_dir=tmp_path, seed=0)
    run(fresh := Script(), make_rows(40), method=method)
    assert len(script.sent("extractor")) < 0.8 * len(fresh.sent("extractor"))
    assert says("refund") in result.features


def test_the_judge_is_recorded_checked_on_resume_and_used_again(tmp_path, monkeypatch):
    judges = {name: WordModel(name) for name in ("first", "second")}
    monkeypatch.setattr("featopt.engines.helper_models.entailment_model", judges.get)
    run(method="pooled", judge="first", run_dir=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["helpers"] == {"judge": "first", "embedder": "none"}
    monkeypatch.setenv("FEATOPT_LEAK_JUDGE", "second")
    with pytest.raises(InputError, match="judge was 'first', and is 'second'"):
        run(method="pooled", run_dir=tmp_path)
    judges["first"].asked.clear()
    lm = Script().lm()
    monkeypatch.setenv("FEATOPT_CACHE_DIR", "none")
    featopt.load(tmp_path, reader=lm).continue_search(lm=lm)
    assert judges["first"].asked
    assert not judges["second"].asked
    with pytest.raises(ModelError, match="must be an entailment model"):
        run(judge="a chat model")
