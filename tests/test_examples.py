"""The examples and the README's code, as they stand. DSPy's configured LM is a scripted one."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import archive
import dspy
import nbformat
import pandas as pd
import pytest
from failing_program import Student, is_right, triples
from nbclient import NotebookClient
from scripted import TASK, Script, answer, make_rows, response, says, text_and_question
from scripted_agent import AgentScript
from sklearn import pipeline
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import featopt
from featopt.cli import main
from featopt.engines.helper_models import DEFAULT_ENCODER

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")
TUTORIALS = ROOT / "docs/tutorials"
TWICE = "The text says that it happened twice."


class AnyFormat(Script):
    """Also answers DSPy's own adapters, and proposes bare statements where those are asked for."""

    def complete(self, request):
        if request.config.logprobs or "schema" in (request.config.response_format or {}):
            return super().complete(request)
        return response('{"feedback": "Call them.", "escalate": false}')

    persona_lister = AgentScript.persona_lister

    def lister(self, request):
        return {"signs": [TWICE] * len(super().lister(request)["signs"])}

    def answerer(self, request):
        """It knows the many ways of saying that one was charged twice."""
        text, question = text_and_question(request)
        if question.endswith("twice.") and re.search("twice|charge|payment|again", text):
            return answer({"Yes": 0.9, "No": 0.1})
        return super().answerer(request)

    def proposer(self, request):
        wanted = request.config.response_format["schema"]["properties"]["features"]
        if wanted["items"] == {"type": "string"}:
            return {"features": [TWICE]}
        return super().proposer(request)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    with dspy.context(lm=AnyFormat().lm("scripted")):
        yield tmp_path


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("demo", "a macro F1 of"),
        ("pipeline", "Accuracy: 0."),
        ("dspy_program", "advice='Call them.'"),
        ("review_quality", "Wrote review_quality.html"),
    ],
)
def test_an_example_runs(clone, monkeypatch, capsys, name, printed):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(f"examples/{name}.py")
    assert printed in capsys.readouterr().out


def test_the_readmes_python_runs(clone):
    blocks = blocks_of(ROOT / "README.md")
    exec("\n".join(blocks), names := {})
    assert names["result"].holdout.beats_chance
    assert (clone / "report.html").exists()


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [x for x in sorted(ROOT.glob("docs/**/*.md")) if blocks_of(x) and x.parent != TUTORIALS],
    ids=lambda x: x.stem,
)
def test_the_manuals_python_runs(clone, monkeypatch, server, starts, page):
    monkeypatch.setitem(featopt.Result.distill.__kwdefaults__, "encoder", DEFAULT_ENCODER)
    monkeypatch.setitem(featopt.Result.distill.__kwdefaults__, "epochs", 1)
    server.as_vllm()
    texts, labels = make_rows(60)
    own = [says("broken").model_copy(update={"name": x}) for x in ("broken_item", "sentence_count")]
    rows = (texts, labels)
    if page.stem in ("editing", "review"):  # they need surrogates
        archive.install(monkeypatch)
        rows = make_rows(200)
    result = featopt.optimize(*rows, task=TASK, features=own, n_features=2, run_dir="own")
    pd.DataFrame({"body": texts}).to_parquet("archive.parquet")
    examples = [dspy.Example(text=x, label=y) for x, y in zip(*make_rows(80), strict=True)]
    names = vars(pipeline) | {
        "fill": fill_in,
        "dspy": dspy,
        "featopt": featopt,
        **{x.__name__: x for x in (ColumnTransformer, SimpleImputer, StandardScaler)},
        "LogisticRegression": LogisticRegression,
        "texts": texts,
        "labels": labels,
        "task": TASK,
        "result": result,
        "new_texts": texts[:2],
        "unlabelled_texts": make_rows(100, seed=1)[0],
        "orders": pd.DataFrame({"review": texts, "price": 1.0, "returned": labels}),
        "table": pd.DataFrame({"text": texts, "label": labels, "price": range(1, 61)}).assign(
            market=["DE", "US"] * 30,
            source=list("abcd") * 15,
            day=pd.date_range("2024-01-01", periods=60),
        ),
        "examples": examples[:60],
        "held_out": examples[60:],
        "pd": pd,
        "last_month": texts,
        "this_month": make_rows(60, seed=1)[0],
        "devset": [x.copy(gold="Yes.").with_inputs("question") for x, *_ in triples(120)],
        "metric": is_right,
        "program": (program := dspy.Predict("question -> answer")),
        "reflection_lm": Student().lm,
    }
    program.set_lm(names["reflection_lm"])
    for block in blocks_of(page):
        if "ray.data" in block:  # a cluster takes long to start, and has tests of its own
            continue
        if '"sentence_count"' in block:  # it edits a result that has these features
            names["result"] = result
        if 'load("run"' in block:
            result.save("run")
        code = re.sub(r"http://\w+:8000/v1", server.url, block).replace("~/", "")
        code = code.replace("lm=server)", 'lm=server, effort="quick")')
        run_block(code, names)


def run_block(code, names):
    # A person fills the sheet in between these calls.
    exec(re.sub(r'(?m)^\w+ = \w+\.review\(("\w+\.xlsx")', r"fill(\1)\n\g<0>", code), names)


def fill_in(file):
    sheet = pd.read_excel(file)
    sheet.assign(answer=sheet.text.str.contains("broken")).to_excel(file, index=False)


def follow(tutorial):
    """With no names but the page's own."""
    run_block("\n".join(blocks_of(TUTORIALS / tutorial)), names := {"fill": fill_in})
    return names


def test_the_tutorial_on_a_label_ends_with_a_reviewed_result(clone):
    assert len(follow("why-a-label.md")["model"].reviews) == 1
    assert (clone / "report.html").exists() and (clone / "reasons.png").exists()


def test_the_tutorial_on_a_program_raises_its_score(clone):
    names = follow("why-a-program-fails.md")
    assert names["evaluate"](names["better"]).score > names["evaluation"].score
    assert "Kinds of input" in repr(names["diagnosis"])


def test_the_tutorial_on_models_lists_its_cells(clone, monkeypatch, capsys):
    page = (TUTORIALS / "which-model.md").read_text(encoding="utf-8").replace("\\\n", "")
    dry_run, small, _ = re.findall(r"^featopt bench .*", page, re.MULTILINE)
    assert dry_run == f"{small} --dry-run"
    monkeypatch.setattr(sys, "argv", shlex.split(dry_run))
    with pytest.raises(SystemExit) as ending:
        main()
    assert ending.value.code == 0 and "Cells to run: 7 of 7" in capsys.readouterr().out


def test_the_readmes_commands_run(clone, monkeypatch):
    commands = re.findall(r"^featopt (?:fit|report|predict) .*", README, re.MULTILINE)
    for command in commands:
        monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
        with pytest.raises(SystemExit) as ending:
            main()
        assert ending.value.code == 0
    assert (clone / "run/report.html").exists()
    assert (clone / "predictions.csv").exists()


def test_the_notebook_runs_in_a_kernel_without_noise(clone, monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE")
    notebook = nbformat.read("examples/quick_start.ipynb", as_version=4)
    setup = f"""
import asyncio, sys
asyncio.get_running_loop()
sys.path.insert(0, {str(ROOT / "tests")!r})
import dspy, scripted
dspy.configure(lm=scripted.Script().lm())"""
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    NotebookClient(notebook, resources={"metadata": {"path": "examples"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert any("held-out rows" in each.get("text/html", "") for each in shown)
    assert any("image/png" in each for each in shown)
    noise = "".join(output.text for output in outputs if output.get("name") == "stderr")
    openings = [line.split()[0] for line in noise.splitlines()]
    assert openings == ["Rows", "On", "Terms", "Terms", "Method", "Rows"]  # a note of each call


def test_the_notebook_on_diagnosing_finds_a_kind(clone, monkeypatch):
    monkeypatch.chdir("examples")
    monkeypatch.setattr(dspy, "configure", lambda **_: None)  # it would outlast this test
    cells = nbformat.read("diagnose.ipynb", as_version=4).cells
    with dspy.context(adapter=dspy.JSONAdapter()):
        exec("\n".join(each.source for each in cells if each.cell_type == "code"), names := {})
    assert len(names["diagnosis"].inputs) and all(names["slices"].values())
