"""`featopt bench causes`, with a scripted model."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up_set import SHORT, bench, board, without_plots, write_set
from scipy import stats
from scripted import named, response, says

from featopt.bench.causes.figures import read_results
from featopt.bench.causes.leaderboard import _plot
from featopt.bench.causes.pages import filled
from featopt.bench.causes.plan import named_models
from featopt.bench.losses import Attempt, CauseTrace
from featopt.bench.record import load_cell, save_cell
from featopt.bench.truth import Attribute, Truth, recovery

ROOT, FIXTURES = Path(__file__).parents[2], Path(__file__).parent / "fixtures"
SMALL = f"{SHORT} --train-rows 80 --test-rows 24 --setting trials=1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_plots(monkeypatch)
    monkeypatch.setenv("FEATOPT_DATA_MIRROR", "none")  # no address, so nothing is downloaded


@pytest.fixture
def causes(server):
    rows, url = write_set("mail"), server.as_vllm().url

    def run(more=""):
        return bench(f"causes --lm tiny={url} --reader {url} --out out {SMALL} {more}")

    run.rows = rows
    return run


def test_a_model_is_ranked_in_each_role_and_the_run_resumes(causes, server, capsys):
    server.script.namer = lambda _: named("The text mentions the word refund.")
    assert causes() == 0
    found = board("out")
    assert list(found) == ["tiny proposer", "tiny both", "tiny reader", "- ceiling"]
    assert [x["figures"]["found"]["value"] for x in found.values()] == [0.5, 0.5, 1, 1]
    assert found["tiny both"]["cells"][0]["lost"] == {"broken": "statement"}
    assert found["tiny both"]["figures"]["tokens"]["value"] > 0
    assert "| mail | 2 | 1 | 1 | 2 |" in Path("out/leaderboard.md").read_text()
    kept = "".join(x.read_text() for x in Path("out").glob("cells/*/*/*/*/*.json"))
    assert "refund" in kept and not any(text in kept for text in causes.rows.text)
    asked = "".join(str(body) for body in server.bodies if not body.get("logprobs"))
    assert says("broken").description not in asked  # the proposer saw no true statement

    server.script.requests.clear()
    assert causes() == 0 and not server.script.requests
    assert causes("--effort standard") == 2
    assert "ran with other effort" in capsys.readouterr().err


def test_an_interrupted_cell_keeps_its_search_and_its_trace(causes, server, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    server.script.namer = lambda _: named("The text mentions the word refund.")
    with monkeypatch.context() as patch:
        patch.setattr("featopt.bench.cell.Tracer.fields", interrupt)
        assert causes("--only tiny/mail/proposer") == 130
    server.script.requests.clear()
    assert causes("--only tiny/mail/proposer") == 0 and not server.script.sent("namer")
    outcome = load_cell(Path("out/cells/tiny/mail/proposer/0")).outcome
    assert outcome.traces["broken"].example_sets and outcome.cpu_seconds is None


def test_a_model_that_finds_nothing_scores_nothing_and_has_not_failed(causes, server):
    server.script.namer = server.script.proposer = lambda _: response("no JSON")
    assert causes("--only tiny/mail/proposer") == 0
    (entry,) = board("out").values()
    assert entry["figures"]["found"]["value"] == 0 and entry["lost"]["statement"] == 2


def test_a_statement_that_no_scored_row_has_still_counts_as_listed(causes):
    rows = pd.read_csv(path := next(Path().rglob("mail/test.csv")))
    rows.assign(broken=0).to_csv(path, index=False)
    assert causes("--role reader") == 0
    (entry,) = board("out").values()
    n_statements = len(json.loads(path.with_name("causes.json").read_bytes())["attributes"])
    assert entry["figures"]["unrelated"]["value"] == pytest.approx(1 / n_statements)


def test_managed_servers_run_in_turn_and_leave_room_for_the_reader(starts, gpus):
    write_set("mail")
    gpus((40_000, 40_000))
    models = "--lm vllm:too-big --lm vllm:org/fine --vllm-flags '--max-model-len 99'"
    assert bench(f"causes {models} --role reader --out out {SMALL}") == 1
    started = starts()
    assert list(board("out")) == ["fine reader"] and len(started) == 2
    assert "too-big/mail/reader/0: `vLLM died" in Path("out/leaderboard.md").read_text()
    flags = dict(zip(started[1]["flags"], started[1]["flags"][1:], strict=False))
    assert flags["--max-model-len"] == "99"
    assert (1 - float(flags["--gpu-memory-utilization"])) * 40_000 > 5_000  # MiB, with its weights


def test_a_dry_run_needs_no_vllm_and_no_data(capsys, cache_folder):
    models = "--lm vllm:Qwen/Qwen3-4B --lm http://127.0.0.1:1/v1#big"
    assert bench(f"causes {models} --set emotions --set cancer --seeds 2 --out out --dry-run") == 0
    printed = capsys.readouterr().out
    costs = re.findall(r"(?m)^(\S+): about ([\d,]+) reads and ([\d,]+) tokens$", printed)
    tokens = {name: int(count.replace(",", "")) for name, _, count in costs}
    assert len(tokens) == 2 * (1 + 2 * 5) and "Cells to run: 22 of 22" in printed
    assert tokens["big/cancer/reader/0"] > 2 * tokens["Qwen3-4B/emotions/reader/0"]
    assert not Path("out").exists() and not (cache_folder / "sets-v1").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--set emotion", "cannot build 'emotion'"),
        ("--set oum", "no known causes"),
        ("--lm a/m --lm b/m", "Two models would be named m"),
        ("--role writer", "A role is one of"),
        ("--setting rounds", "NAME=VALUE"),
        ("--setting round=2", "Pooled: round"),
        ("--effort fast", "`effort` must be one of"),
        ("--vllm-flags=--enforce-eager", "needs a model that is named vllm:"),
        ("--only nothing", "No cell matches"),
        ("--out mine", "featopt did not write it"),
    ],
)
def test_a_mistake_is_named_before_any_download(capsys, line, message):
    Path("mine").mkdir()
    Path("mine/leaderboard.md").write_text("mine")
    assert bench(f"causes --out out {line}") == 2 and message in capsys.readouterr().err


def test_a_models_name_holds_no_password():
    assert list(named_models(["http://me:secret@host:80/v1", "~/models/a b/"], None)) == [
        "host-80",
        "a-b",
    ]


def test_named_and_unrelated_are_counted_at_the_lower_bar():
    marks = pd.DataFrame(np.eye(4).repeat(25, axis=0)[:, :3], columns=["a", "b", "c"])
    directions = {"a": 1, "b": 1, "c": 0}
    truth = Truth({x: Attribute(statement=x, direction=y) for x, y in directions.items()}, marks)
    columns = {"part": marks.a * (marks.index < 5), "decoy": marks.c, "noise": marks.index % 2}
    found = recovery(truth, list(map(says, columns)), pd.DataFrame(columns).add_prefix("says_"))
    assert (found.causes, found.named, found.unrelated) == ({}, ["a"], ["says_noise"])
    assert found.closest["a"] == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize(
    ("example_sets", "attempt", "ceiling", "step"),
    [
        (0, None, 0.1, "examples"),
        (1, None, 0.4, "statement"),
        (1, None, 0.1, "reader"),
        (1, (0.4, 0.45, "listed"), 0.8, "statement"),
        (1, (0.4, 0.45, "listed"), None, "statement"),
        (1, (0.4, 0.45, "rejected"), 0.45, "reader"),
        (1, (0.0, 0.8, "unchosen"), 0.8, "reader"),
        (0, (0.6, 0.6, "rejected"), 0.2, "check"),
        (0, (0.6, 0.6, "unchosen"), 0.8, "selection"),
    ],
)
def test_a_cause_is_lost_at_the_first_step_that_failed(example_sets, attempt, ceiling, step):
    fields = dict(zip(("correlation", "at_best_cut", "fate"), attempt or (), strict=False))
    trace = CauseTrace(
        example_sets=example_sets, attempt=attempt and Attempt(statement="", **fields)
    )
    assert trace.step(ceiling) == step


def store(out, scores, **setup):
    """Cells that differ from the stored one of format 3 only in their set, seed and score."""
    shutil.copy(FIXTURES / "cell-v3.json", "cell.json")
    record = load_cell(Path())
    for (name, seed), score in scores.items():
        outcome = record.outcome.model_copy(update={"figures": {"score": score}})
        changed = {"data": name, "seed": seed, "outcome": outcome, "setup": record.setup | setup}
        save_cell(Path(out, "cells", (cell := record.model_copy(update=changed)).name), cell)


def test_a_difference_is_paired_by_set(capsys):
    before, after = np.array([0.2, 0.5, 0.8, 0.6]), np.array([0.25, 0.53, 0.86, 0.62])
    store("before", {(f"s{x}", y): before[x] + y / 5 - 0.1 for x in range(4) for y in (0, 1)})
    store("after", {(f"s{x}", y): after[x] for x in range(4) for y in (0, 1)} | {("more", 0): 0})
    assert bench("compare before after") == 0
    low, high = stats.ttest_rel(after, before).confidence_interval()
    assert f"| +0.04 ({low:+.2f} to {high:+.2f}) |" in capsys.readouterr().out and low > 0
    own = stats.ttest_1samp(before, 0).confidence_interval()
    assert read_results(Path("before")).entries[0].estimate("score")[1:] == pytest.approx(own)

    store("other", {("s0", 0): 0.5}, **{"scored texts": "other"})
    assert bench("compare before other") == 2 and "different rows" in capsys.readouterr().err


def test_stored_cells_give_the_stored_leaderboard(monkeypatch):
    monkeypatch.setattr("featopt.bench.causes.leaderboard._plot", _plot)
    store("out", {("a", 0): 0.5, ("b", 0): 0.6})
    assert bench("tables out") == 0
    assert Path("out/leaderboard.png").read_bytes().startswith(b"\x89PNG")
    written, stored = Path("out/leaderboard.json"), FIXTURES / "leaderboard-v1.json"
    rounded = {"parse_float": lambda number: round(float(number), 6)}
    assert json.loads(written.read_bytes(), **rounded) == json.loads(stored.read_bytes(), **rounded)


def test_a_page_gets_its_tables_and_keeps_its_words(capsys):
    store("out", {("a", 0): 0.5})
    (page := Path("page.md")).write_text(
        "Before.\n<!-- table: sets -->\nold\n<!-- end -->\nAfter.\n"
    )
    assert bench("tables out page.md") == 0
    assert re.fullmatch(
        r"(?s)Before\.\n<!-- table: sets -->\n\n\| Set .*<!-- end -->\nAfter\.\n", page.read_text()
    )
    page.write_text(broken := f"<!-- table: losses -->\nMine.\n{page.read_text()}")
    assert bench("tables out page.md") == 2 and page.read_text() == broken

    store("tuned", {("a", 0): 0.5}, benchmark=read_results(Path("out")).shared | {"tune": True})
    assert (
        bench("tables tuned page.md") == 2 and "only a run on the test" in capsys.readouterr().err
    )


@pytest.mark.parametrize("page", ["README.md", "docs/measurements.md"])
def test_the_manuals_tables_are_those_of_the_stored_cells(page):
    results = read_results(ROOT / "benchmarks/results/causes")
    assert filled(ROOT / page, results) == (ROOT / page).read_text("utf-8")
