"""The kernel's side, driven by the messages that the browser sends."""

import threading
from pathlib import Path

import numpy as np
import pytest
from scripted import TASK, Script, says
from tickets import sentences

import featopt
from featopt.errors import InputError
from featopt.store.answer_log import AnswerLog


@pytest.fixture(scope="module")
def script():
    return Script()


@pytest.fixture(scope="module")
def result(script):
    random = np.random.default_rng(0)
    late, card = random.random((2, 300)) < 0.3
    texts, own = sentences(random, late=late, card=card), [says("late"), says("card")]
    return featopt.optimize(texts, late, task=TASK, lm=script.lm(), features=own, n_features=2)


def answer(bench, rows):
    """About the first feature, and rightly."""
    key, shown = bench._features["list"][0]["key"], bench._rows
    given = {
        f"{key}:{shown['keys'][x]}": "yes" if "late" in shown["texts"][x] else "no" for x in rows
    }
    bench._handle("answer", answers=given)


def finished(bench):
    bench._worker.submit(int).result()
    return bench


def test_only_the_sample_counts_and_answers_outlast_the_kernel(result):
    bench = result.explore()
    first = bench._features["list"][0]
    picked = [x for x in first["ranked"] if x not in first["sample"][:13]][:15]
    answer(bench, picked)
    assert bench.result.reviews is None and len(bench.answers) == 15
    answer(bench, first["sample"][:12])
    again = result.explore()
    assert again._checks["says_late"].startswith(
        "Answers in the sample: 12. They give precision 100%"
    )
    assert again.result.reviews.answers.to_dict() == {"says_late": 12}
    assert not set(bench._rows["texts"]) & set(result._state.rows.holdout.texts)
    assert not any(text in repr(bench) for text in bench._rows["texts"])


def test_an_edit_can_be_stopped_refused_or_undone(result, script, monkeypatch):
    bench, (is_reading, may_go_on) = result.explore(), (threading.Event(), threading.Event())
    with monkeypatch.context() as patch:
        patch.setattr(
            script,
            "answerer",
            lambda x: (is_reading.set(), may_go_on.wait(), Script().answerer(x))[-1],
        )
        bench._handle("edit", add=["The text has the word grey."])
        assert is_reading.wait(60) and bench._status["is_edit"]
        bench._handle("stop")
        may_go_on.set()
        assert finished(bench)._status == {"problem": "Stopped. Nothing has changed."}
    bench._handle("edit", drop=["says_card"])
    assert finished(bench).result.edits == ["dropped says_card"]
    bench._handle("edit", drop=["says_late"])
    assert "would drop every feature" in finished(bench)._status["problem"]
    bench._handle("undo")
    assert bench.result.features == result.features


def test_a_line_that_a_kill_cut_short_spoils_no_other(tmp_path):
    stored = (Path(__file__).parents[1] / "fixtures/answers-v1.txt").read_text()
    (path := tmp_path / "answers.txt").write_text(f"{stored}\n0a:1c no")
    AnswerLog(path).add({"0a:1d": "unsure"})
    assert AnswerLog(path).answers == {"0a:1b": "no", "0a:1d": "unsure"}


def test_a_file_of_the_users_is_never_added_to(result, tmp_path):
    (path := tmp_path / "notes.txt").write_text("Mine.")
    with pytest.raises(InputError, match="no file of the workbench's"):
        result.explore(answers=path)
