"""The two tiers for tuning. A part that is broken on purpose must show at its own step."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_set import SHORT, bench, board, without_plots, write_set

from featopt.bench.causes.embeddings import StoredEmbedder
from featopt.bench.causes.oracle import Labelled, OracleReader
from featopt.bench.causes.plan import named_models, plan
from featopt.search.pooled.pattern import pattern_of

POOLED = "featopt.search.pooled"
LOGIC = f"logic {SHORT} --seeds 1 --jobs 1 --proposer-noise 0"
RULES = """
import numpy as np

def near_the_yeses(read):
    vectors = read.embed(read.texts)
    yeses = vectors[: read.n_fitted][read.scores[: read.n_fitted] > 0.5]
    return vectors @ yeses.mean(axis=0)

def too_short(read):
    return read.scores[1:]
"""


@pytest.fixture(autouse=True)
def mail(tmp_path, monkeypatch):
    """It has no test rows, which these tiers must not need."""
    monkeypatch.chdir(tmp_path)
    without_plots(monkeypatch)
    write_set("mail", count=320)
    Path("data/mail/test.csv").unlink()


@pytest.fixture
def task():
    fields = {"seeds": [0], "effort": "quick", "tune": True}
    return plan(named_models([], None), ["mail"], Path("data"), **fields).task("mail", Path("data"))


def calm_examples(passages, *_):
    own = np.flatnonzero(["hello" in text for text in passages.texts])
    return pattern_of(passages, own, np.ones(passages.rows.shape[1]))


@pytest.mark.parametrize(
    ("part", "broken", "step"),
    [
        (f"{POOLED}.mining.pattern_of", calm_examples, "examples"),
        ("featopt.bench.causes.oracle.OracleProposer.subjects", lambda _: ["rain"], "statement"),
        ("featopt.readers.calibration.entailment_cut", lambda _: 0.99999, "reader"),
        (f"{POOLED}.admission.wording_fault", lambda *_: "it is bad", "check"),
        (f"{POOLED}.selection.MIN_EVIDENCE", 99, "selection"),
    ],
    ids=["miner", "proposer", "cut", "check", "selection"],
)
def test_a_broken_part_loses_the_causes_at_its_own_step(monkeypatch, part, broken, step):
    monkeypatch.setattr(part, broken)
    assert bench(f"{LOGIC} --out out") == 0
    assert board("out")["oracle proposer"]["cells"][0]["lost"] == {"refund": step, "broken": step}


def test_the_whole_search_finds_the_causes_and_none_in_shuffled_labels(capsys):
    assert bench(f"{LOGIC} --out out") == bench(f"{LOGIC} --out shuffled --shuffle") == 0
    assert board("out")["oracle proposer"]["cells"][0]["found"] == ["refund", "broken"]
    assert "Empty lists: 1 of 1." in Path("shuffled/leaderboard.md").read_text()
    assert bench("compare out shuffled") == 0
    printed = capsys.readouterr().out
    assert "shuffle from False to True" in printed and "| 100% | 0% | -100% |" in printed


def test_cells_of_other_code_are_not_taken_as_finished(monkeypatch, capsys):
    assert bench(f"{LOGIC} --out out") == 0
    monkeypatch.setattr("featopt.bench.causes.plan.code_hash", lambda: "edited")
    assert bench(f"{LOGIC} --out out") == 2 and "other code" in capsys.readouterr().err


def test_the_oracle_errs_as_often_as_asked_and_reads_parts_of_texts(task):
    labelled, statement = Labelled(task), task.truth.attributes["refund"].statement
    has = (labelled.marks.refund == 1).to_numpy()
    said = OracleReader(labelled, 0.3, 0).entails(labelled.texts, [statement] * len(has)) > 0
    assert said[has].mean() == pytest.approx(0.7, abs=0.1)
    assert said.mean() == pytest.approx(has.mean(), abs=0.05)
    words = labelled.texts[has.argmax()].split()
    parts = [" ".join(words[:3]), " ".join(words[3:])]
    assert (OracleReader(labelled, 0, 0).entails(parts, [statement] * 2) > 0).tolist() == [
        False,
        True,
    ]


def test_stored_scores_go_through_any_rule_with_no_model(server, monkeypatch, capsys):
    url = server.as_vllm().url
    small = "--set mail --data data --train-rows 40 --test-rows 30"
    assert bench(f"causes {small} --tune --role reader --reader {url} --out stored") == 0
    server.script.requests.clear()
    Path("rules.py").write_text(RULES)
    last_words = lambda x: pd.get_dummies([y.split()[-1] for y in x]).to_numpy(float)  # noqa: E731
    monkeypatch.setattr(StoredEmbedder, "_model", staticmethod(last_words))
    assert bench("reader stored --data data --out near --rule rules.py:near_the_yeses") == 0
    assert board("near")["- ceiling"]["figures"]["r"]["value"] == pytest.approx(1)
    assert bench("reader stored --data data --out short --rule rules.py:too_short") == 2
    assert bench("reader stored --data data --out near") == 2 and not Path("short").exists()

    scores = Path("stored/cells/-/mail/ceiling/0/scores.json")
    scores.write_text(scores.read_text().replace('"probabilities"', '"entailment"'))
    assert bench("reader stored --data data --out today") == 0
    monkeypatch.setattr("featopt.bench.scores.entailment_cut", lambda _: 0.99999)
    assert bench("reader stored --data data --out broken") == 0
    assert [board(x)["- ceiling"]["lost"]["reader"] for x in ("today", "broken")] == [0, 2]
    assert not server.script.requests

    cell = scores.with_name("cell.json")
    cell.write_text(cell.read_text().replace('"tune": true', '"tune": false'))
    assert bench("reader stored --data data --out peek") == 2
    assert "no scores to tune on" in capsys.readouterr().err


def test_embeddings_are_computed_once(task, cache_folder, monkeypatch):
    asked = []

    def model(texts):
        asked.extend(texts)
        return np.array([[len(text), 1.0] for text in texts])

    monkeypatch.setattr(StoredEmbedder, "_model", staticmethod(model))
    shutil.copytree(
        Path(__file__).parent / "fixtures/embeddings-v1", cache_folder / "embeddings-v1"
    )
    for _ in range(2):
        embed = StoredEmbedder("mail", task, "lengths")
        assert embed(["stored", "new", "new"]).tolist() == [[6, 1], [3, 1], [3, 1]]
        embed.save()
    assert asked == ["new"]
