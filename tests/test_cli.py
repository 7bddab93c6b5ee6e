import json
import re
import subprocess
import sys

import pandas as pd
import pytest
from scripted import TASK, make_rows
from stub_server import unused_url

from featopt.cli import main

FIT = ["fit", "train.csv", "--text", "body", "--task", TASK, "--out", "run"]


@pytest.fixture
def featopt(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds train.csv; returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    write_rows("train.csv", make_rows())

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["featopt", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return command


def write_rows(name, rows):
    pd.DataFrame(dict(zip(["body", "label"], rows, strict=True))).to_csv(name, index=False)


def test_fit_then_transform_and_predict(featopt, server, tmp_path):
    write_rows("test.csv", make_rows(40, seed=1))
    status, shown, _ = featopt(*FIT, "--lm", server.url, "--effort", "quick", "--test", "test.csv")
    assert status == 0
    assert "word_refund" in shown
    assert "macro F1 of 1.00" in " ".join(shown.split())
    assert json.loads((tmp_path / "run/summary.json").read_text())["holdout"]["rows"] == 40

    (tmp_path / "new.csv").write_text("id;Body\n007;A refund, now\n008;\n009;Hello\n")
    assert featopt("transform", "run", "new.csv", "--out", "values.csv")[0] == 0
    assert pd.read_csv("values.csv").word_refund.fillna(-1).tolist() == [1, -1, 0]
    assert featopt("predict", "run", "new.csv", "--out", "out/predictions.csv")[0] == 0
    assert (tmp_path / "out/predictions.csv").read_text().splitlines() == [
        "id,Body,prediction",
        '007,"A refund, now",urgent',
        "008,,",
        "009,Hello,calm",
    ]
    assert "other than the input" in featopt("transform", "run", "new.csv", "--out", "new.csv")[2]


def test_a_group_may_not_be_in_both_files(featopt):
    for name, seed in (("train.csv", 0), ("test.csv", 1)):
        rows = dict(zip(["body", "label"], make_rows(seed=seed), strict=True))
        pd.DataFrame(rows).assign(shop=range(119 * seed, 119 * seed + 120)).to_csv(name)
    status, _, errors = featopt(*FIT, "--test", "test.csv", "--groups", "shop")
    assert status == 2
    assert "both the training rows and the holdout" in errors


def test_the_meaning_of_a_label_reaches_the_model(featopt, server):
    described = ["--describe", "calm=can wait = fine", "--lm", server.url, "--effort", "quick"]
    assert featopt(*FIT, *described)[0] == 0
    assert "calm (can wait = fine)" in json.dumps(server.bodies)


@pytest.mark.parametrize(
    ("rows", "more", "message"),
    [
        (([], []), [], "no rows"),
        ((make_rows()[0], ["calm"] * 120), [], "Every row has the label"),
        (make_rows(), ["--label", "class"], "no column named 'class'"),
        (make_rows(), ["--test", "absent.csv"], "Cannot read absent.csv"),
        (make_rows(), [], "Cannot reach a server"),
    ],
)
def test_a_mistake_gives_one_line_and_no_folder(featopt, tmp_path, rows, more, message):
    write_rows("train.csv", rows)
    status, shown, errors = featopt(*FIT, "--lm", unused_url(), *more)
    assert status != 0
    assert (shown, len(errors.splitlines())) == ("", 1)
    assert message in errors
    assert not (tmp_path / "run").exists()


def test_help_has_examples_and_loads_nothing_heavy():
    program = """
import atexit, sys, featopt, featopt.cli
atexit.register(lambda: print({"torch", "shap", "dspy", "pandas"} & set(sys.modules)))
featopt.cli.main()"""
    shown = subprocess.check_output([sys.executable, "-c", program, "--help"], text=True)
    assert "Examples:" in shown
    assert shown.endswith("set()\n")


def test_a_dry_run_prints_an_estimate_and_saves_nothing(featopt, server, tmp_path):
    status, shown, _ = featopt(*FIT, "--lm", server.url, "--dry-run")
    assert (status, "reads" in shown, "tokens" in shown) == (0, True, True)
    assert not [body for body in server.bodies if "foxes" in str(body)]
    assert "add --time" in shown
    timed = featopt(*FIT, "--lm", server.url, "--dry-run", "--time")[1]
    assert re.search(r"tokens and \d+ (s|min)", timed)
    assert [body for body in server.bodies if "foxes" in str(body)]
    assert not (tmp_path / "run").exists()
    assert "with --out" in featopt("fit", "train.csv", "--task", TASK)[2]


def test_a_workbook_in_a_report_and_inert_predictions_out(featopt, server, tmp_path):
    texts, labels = make_rows()
    pd.DataFrame({"Body": texts, "label": labels}).to_excel("train.xlsx")
    steered = [
        "--require",
        "The text has the word hello.",
        "--avoid",
        "thanks",
        "--effort",
        "quick",
    ]
    _, shown, errors = featopt(
        "fit", "train.xlsx", *FIT[2:], "--lm", server.url, *steered, "--quiet"
    )
    assert ("word_hello" in shown, "word_thanks" in shown, len(errors.splitlines())) == (
        True,
        False,
        1,
    )
    assert featopt("report", "run", "--tables", "tables.xlsx")[0] == 0
    assert "held-out rows" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "word_hello" in pd.read_excel("tables.xlsx", "features").feature.tolist()
    (tmp_path / "new.jsonl").write_text('{"body": "=refund()"}')
    assert featopt("predict", "run", "new.jsonl", "--out", "out.csv")[0] == 0
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=refund(),urgent"


def test_a_memory_is_filled_listed_and_cleared(featopt, server):
    fit = [*FIT, "--method", "Pooled", "--lm", server.url, "--effort", "quick", "--memory", "tasks"]
    assert featopt(*fit)[0] == 0
    assert f"{TASK} (pooled): " in featopt("memory", "tasks")[1]
    assert featopt("memory", "tasks", "--clear")[1] == "Tasks forgotten: 1\n"
    assert featopt("memory", "tasks")[1] == "Tasks remembered: 0\n"
    assert featopt("memory", "typo")[0] == 2
    status, _, error = featopt(*FIT, "--method", "apo", "--memory", "tasks")
    assert (status, "apo does not use a memory" in error) == (2, True)


def test_vllms_flags_reach_the_server_of_each_command(featopt, starts):
    flags = ("--vllm-flags", "--max-model-len 4096")
    assert featopt(*FIT, "--lm", "vllm:model", "--effort", "quick", *flags)[0] == 0
    write_rows("new.csv", make_rows(4, seed=1))
    assert featopt("predict", "run", "new.csv", "--out", "out.csv", *flags)[0] == 0
    assert [each["flags"][-2:] for each in starts()] == [["--max-model-len", "4096"]] * 2
    status, _, said = featopt(*FIT, "--lm", unused_url(), *flags)
    assert (status, "vllm:MODEL" in said) == (2, True)


def test_a_file_with_no_header_and_ordered_labels(featopt, server, tmp_path):
    rows = "".join(f'"{text}@{label}\n' for text, label in zip(*make_rows(), strict=True))
    (tmp_path / "rows.txt").write_text(rows)
    dialect = ["--sep", "@", "--quote", "none", "--no-header"]
    more = ["--text", "1", "--label", "2", "--label-order", "urgent,calm", "--effort", "quick"]
    assert featopt("fit", "rows.txt", *FIT[4:], "--lm", server.url, *dialect, *more)[0] == 0
    assert json.loads((tmp_path / "run/summary.json").read_text())["classes"] == ["urgent", "calm"]
    (tmp_path / "new.txt").write_text("+A1 refund\n")
    assert featopt("predict", "run", "new.txt", "--out", "out.csv", "--exact", *dialect)[0] == 0
    assert (tmp_path / "out.csv").read_text().splitlines() == ["1,prediction", "+A1 refund,urgent"]
