import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scripted import REVISED, TASK, draft, make_rows, names_in, prompt_of, rating, response
from scripted_agent import AgentScript

import featopt
from featopt.bench.grid import read_grid
from featopt.bench.record import load_cell
from featopt.bench.runner import Bench
from featopt.cli import main
from featopt.errors import InputError

ROOT = Path(__file__).parents[2]
DATA = f'[data.mail]\ntrain = "mail.csv"\ntask = "{TASK}"\n'
SMALL = "settings = { select_rows = 16, fit_rows = 24, trials = 1, example_sets = 1 }\n"
APO = f"[methods.apo]\n{SMALL}"


def write_rows(name, rows):
    pd.DataFrame(dict(zip(("text", "label"), rows, strict=True))).to_csv(name, index=False)


@pytest.fixture
def bench(tmp_path, monkeypatch, server):
    """Makes a Bench from the tables of a grid, with the stub server as its model."""
    monkeypatch.chdir(tmp_path)
    write_rows("mail.csv", make_rows(80))

    def make(tables, top="", only=(), models=f'[models.stub]\nlm = "{server.url}"\n', data=DATA):
        Path("grid.toml").write_text(f'effort = "quick"\n{top}\n{models}{data}{tables}')
        return Bench(Path("grid.toml"), Path("out"), None, list(only))

    return make


def cells():
    listed = json.loads(Path("out/results.json").read_bytes())["cells"]
    return {f"{x['model']}/{x['data']}/{x['method']}/{x['seed']}": x for x in listed}


def table_row(method):
    lines = Path("out/results.md").read_text().splitlines()
    titles, row = (next(x for x in lines if x.startswith(f"| {y} |")) for y in ("Method", method))
    return dict(zip(*([x.strip() for x in y.split("|")] for y in (titles, row)), strict=True))


def test_every_cell_is_scored_on_the_same_rows_and_summarised(bench, server):
    tables = f"{APO}seeds = [0, 1]\n[methods.length]\n[methods.few]\nmethod = 'Ask'\n"
    assert bench(f"{tables}settings.shots = 4").run() == []

    found = cells()
    assert list(found) == [
        "-/mail/length/0",
        *(f"stub/mail/{x}" for x in ("apo/0", "few/0", "apo/1")),
    ]
    assert len({(x["setup"]["rows and task"], x["rows"]["test"]) for x in found.values()}) == 1
    apo = found["stub/mail/apo/0"]
    assert apo["outcome"]["figures"] == {"score": 1, "precision": 1, "recall": 1, "auroc": 1}
    assert apo["outcome"]["interpretability"] == 1
    assert apo["outcome"]["test_cost"]["reads"] == 20 * len(apo["outcome"]["features"])
    assert apo["versions"]["dspy"] and apo["hardware"]["cores"]
    assert found["-/mail/length/0"]["outcome"]["figures"]["score"] < 0.9
    assert table_row("apo")["Macro F1"] == "1.00 ± 0.00"
    assert table_row("few")["Macro F1"] == "1.00 (0.81 to 1.00)"
    assert [table_row("few")[x] for x in ("Tokens", "AUROC", "Fitted rows")] == ["200", "", "4"]
    assert Path("out/mail.png").read_bytes().startswith(b"\x89PNG")

    asked = [each.messages[-1].text for each in server.script.sent("predictor")]
    tested = {each.rpartition("\n")[2] for each in asked}
    assert asked[0].count("[urgent]") == asked[0].count("[calm]") == 2
    seen = "".join(prompt_of(x) for x in server.script.sent("proposer")) + asked[0].split("Evid")[0]
    assert len(tested) == 20 and not any(text in seen for text in tested)


def test_a_failed_cell_spares_the_others_and_alone_runs_again(bench, server, monkeypatch, capsys):
    tables = f"[methods.ask]\n{APO}"
    server.script.predictor = lambda _: response("no JSON")
    bench(tables, top="test_rows = 10")
    monkeypatch.setattr(sys, "argv", ["featopt", "bench", "grid.toml", "--out", "out"])
    with pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code == 1 and "Cells that failed: 1" in capsys.readouterr().err
    assert "stub/mail/ask/0: `The model gave no valid label" in Path("out/results.md").read_text()

    del server.script.predictor
    server.script.requests.clear()
    assert bench(tables, top="test_rows = 10").run() == []
    assert len(server.script.requests) == len(server.script.sent("predictor")) == 10
    assert "Failed" not in Path("out/results.md").read_text()


def test_leaks_and_bad_replies_are_counted_and_no_row_is_stored(bench, server):
    text = make_rows(80)[0][1]
    drafts = [
        {"name": name, "description": words, "extraction_prompt": "Is it so here?", "type": "bool"}
        for name, words in [("a1", "The text is urgent."), ("a2", text), ("calm", "It is long.")]
    ]
    extract = server.script.extractor
    server.script.proposer = lambda _: {"features": drafts}
    server.script.extractor = lambda x: response("{") if text in prompt_of(x)[-40:] else extract(x)
    write_rows("test.csv", make_rows(20, seed=1))
    settings = "[methods.apo]\nsettings = { fit_rows = 80, trials = 1, example_sets = 1 }"
    assert bench(settings, data=f'{DATA}test = "test.csv"\n').run() == []
    row = table_row("apo")
    assert (row["Leaks"], row["Invalid"]) == ("2", "1 / 3") and row["Macro F1"].endswith("†")
    assert text not in Path("out/results.json").read_text()


def test_a_models_verdict_marks_a_leak_only_if_its_values_follow_the_label(bench, server):
    server.script.proposer = lambda _: {"features": [draft(x) for x in ("refund", "blue", "grey")]}
    server.script.scorer = lambda x: {
        "ratings": {y: rating(leaks=y.startswith("says_")) for y in names_in(x, "Ratings")},
        "feedback": "All leak.",
    }
    write_rows("test.csv", make_rows(60, seed=1))
    assert bench(APO, data=f'{DATA}test = "test.csv"\n').run() == []
    features = cells()["stub/mail/apo/0"]["outcome"]["features"]
    assert len(features) == 3 and [x["name"] for x in features if x["leak"]] == ["says_refund"]


def test_each_managed_server_starts_once_and_a_dead_one_fails_only_its_cells(bench, starts):
    models = "".join(
        f'[models.{x}]\nlm = "vllm:{x}"\nvllm.max_model_len = 99\n' for x in ("too-big", "fine")
    )
    failed = bench(f"[methods.ask]\n{APO}", models=models).run()
    assert [(x.model, "out of memory" in x.error) for x in failed] == [("too-big", True)] * 2
    assert [x["flags"][-2:] for x in starts()] == [["--max-model-len", "99"]] * 2
    assert not Path(f"/proc/{starts()[1]['pids'][0]}").exists()


@pytest.mark.parametrize(("change", "searches_again"), [("", False), ("effort = 'standard'", True)])
def test_an_interrupted_cell_keeps_its_search_unless_it_was_changed(
    bench, server, monkeypatch, change, searches_again
):
    def interrupt(*_):
        raise KeyboardInterrupt

    tables, budget = f"[methods.length]\n{APO}", "budget.seconds = 600"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("featopt.bench.cell.judge_features", interrupt)
        bench(tables, budget).run()
    assert list(cells()) == ["-/mail/length/0"]
    server.script.requests.clear()
    server.script.scorer = lambda x: {
        "ratings": dict.fromkeys(names_in(x, "Ratings"), rating(leaks=True)),
        "feedback": "All leak.",
    }
    assert bench(tables + change, budget).run() == []
    assert len(cells()) == 2 and bool(server.script.sent("proposer")) == searches_again
    assert table_row("apo")["Leaks"] == "0?"


def test_a_cell_that_another_job_holds_is_left_to_it(bench):
    job = bench("[methods.length]\n[methods.tfidf]\n[methods.ask]", only=["-"])
    (held := Path("out/cells/-/mail/tfidf/0")).mkdir(parents=True)
    holder = (
        "import filelock, sys\n"
        "with filelock.FileLock(sys.argv[1]): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, held / ".lock"], **pipes) as other:
        other.stdout.readline()
        assert job.run() == []
    assert list(cells()) == ["-/mail/length/0"]


def test_finished_cells_of_another_setup_are_refused(bench):
    bench("[methods.length]").run()
    with pytest.raises(InputError, match="ran with other rows and task"):
        bench("[methods.length]", top="train_rows = 40")
    with pytest.raises(InputError, match="ran with other rows and task"):
        bench("[methods.length]\n[methods.tfidf]", top="train_rows = 40", only=["*/*/tfidf"])
    assert bench("[methods.length]", top="seeds = [0, 1]").waiting[0].cell.seed == 1


def test_another_model_at_the_same_address_is_refused(bench, server):
    bench("[methods.ask]").run()
    server.models = {"data": [{"id": "larger"}]}
    with pytest.raises(InputError, match="is larger, but that of stub/mail/ask/0 was stub"):
        bench("[methods.ask]", top="seeds = [0, 1]")


def test_mipro_finds_the_instruction_through_the_predictor(bench, server):
    settings = "settings = { interpretability = true, trials = 6, select_rows = 10, fit_rows = 24 }"
    assert bench(f"[methods.mipro]\n{settings}").run() == []
    assert featopt.load("out/cells/stub/mail/mipro/0/run").instruction == REVISED
    assert table_row("mipro")["Macro F1"].startswith("1.00")
    assert not any("Message" in x.messages[-1].text for x in server.script.sent("predictor"))
    cost, guesses = cells()["stub/mail/mipro/0"]["outcome"]["cost"], server.script.sent("predictor")
    assert cost["tokens"] > 10 * len(guesses) and cost["search_reads"] >= len(guesses)


def test_a_memory_holds_the_other_data_sets_and_never_its_own(bench, server):
    server.script, server.has_logprobs = AgentScript(), True
    data = f'{DATA}[data.post]\ntrain = "mail.csv"\ntask = "Is this post urgent?"\n'
    small = "settings = { reflections = 0, personas = 0, select_rows = 16, fit_rows = 16 }\n"
    again = '[methods.again]\nmethod = "autoqual"\nmemory_from = "autoqual"\ndata = ["mail"]\n'
    assert (
        bench(f"{again}{small}[methods.autoqual]\n{small}", "test_rows = 10", data=data).run() == []
    )
    notes = cells()["stub/mail/again/0"]["outcome"]["notes"]
    assert [x for x in notes if "memory" in x] == [
        "Seeded from the memory of: Is this post urgent?"
    ]


def test_a_peer_gets_the_training_rows_and_the_local_server(bench, server, monkeypatch):
    server.has_logprobs = True
    monkeypatch.setenv("FEATOPT_PEERS_PYTHON", sys.executable)
    with pytest.raises(InputError, match="lacks semaxis"):
        bench("[methods.semaxis]")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "fake_peers"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert bench(f"[methods.semaxis]\nsettings.options.note = '{Path.cwd()}/seen.json'").run() == []
    assert json.loads(Path("seen.json").read_text()) == {"rows": 60, "url": server.url}
    outcome = cells()["stub/mail/semaxis/0"]["outcome"]
    assert outcome["figures"]["score"] == 1 and len(outcome["features"]) == 2


def test_a_score_from_the_hub_gets_errors_on_both_scales(bench, monkeypatch, tmp_path):
    Path("set").mkdir()
    texts = [f"{row} {'word ' * row}" for row in range(60)]
    pd.DataFrame({"body": texts, "label": range(60)}).to_json(
        "set/train.jsonl", lines=True, orient="records"
    )
    data = f'[data.mail]\nhub = "set"\nhub_options.cache_dir = "{tmp_path}"\ntext = "body"\n'
    assert bench("[methods.length]", data=f'{data}task = "How long?"\n').run() == []
    figures = cells()["-/mail/length/0"]["outcome"]["figures"]
    assert figures["score"] == pytest.approx(1)
    assert figures["scaled_mae"] == pytest.approx(figures["mae"] / 59)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[methods.poold]", "methods.poold: `method` must be one of pooled"),
        ("[methods.apo]\nsettings.trails = 3", "methods.apo: APO: trails"),
        ("[methods.ask]\nsettings.shots = -1", "methods.ask: shots"),
        ("[methods.pooled]\neffort = 'paper'", "`effort` must be one of"),
        ("[methods.apo]\ndata = ['Mail']", "has no 'Mail'; it has mail"),
        ("[methods.apo]\ndata = []", "at least 1 item"),
        ("[methods.apo]\n[models.a2.5]\nlm = 'x'", "needs quotes"),
        ("[methods.pooled]\nsettings.memory = 'm'", "Use `memory_from`"),
        ("[methods.pooled]\n[methods.autoqual]\nmemory_from = 'pooled'", "nothing to remember"),
        ("[methods.apo]\nsettings.proposer_lm = 'openai/gpt'", "provider's model"),
        ("[methods.apo]\nmemory_from = 'apo'", "must name another entry"),
        ("[methods.apo]\nSeeds = [1]", "methods.apo.Seeds"),
        ("[methods.'../apo']", "should match pattern"),
        ("[methods.apo", "not valid TOML"),
        ("[methods.semaxis]", "FEATOPT_PEERS_PYTHON"),
        ("[methods.apo]\n[data.more]\ntrain = 'no.csv'\ntask = 'x'", "data.more: .*no.csv"),
    ],
)
def test_a_mistake_is_named_before_any_work(bench, server, tables, message):
    with pytest.raises(InputError, match=message):
        bench(tables)
    assert not server.bodies and not Path("out").exists()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "benchmarks/grids").glob("*.toml")), ids=lambda x: x.stem
)
def test_the_ready_grids_use_every_entry(path):
    grid = read_grid(path)
    assert {each.method for each in grid.cells()} == set(grid.methods)


def test_a_cell_of_format_1_opens(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/cell-v1.json", tmp_path / "cell.json")
    stored = json.loads((tmp_path / "cell.json").read_bytes())
    stored["outcome"] |= {"recovery": None, "readings": {}, "traces": {}, "cpu_seconds": None}
    assert json.loads(load_cell(tmp_path).model_dump_json()) == stored | {"format_version": 3}
