"""Nothing that the user did not ask to replace is ever replaced."""

import gzip
import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path

import dspy
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scripted import TASK, Script, make_rows, prompt_of, run, says

import featopt
from featopt.cli import main
from featopt.errors import InputError
from featopt.features.statistics import TEXT_STATISTICS
from featopt.fitted.outputs import check_bench_output
from featopt.fitted.run_folder import JOURNAL, RUN_FILES

OTHER_TASK = "Is it calm?"
FIT = ["--task", TASK, "--effort", "quick", "--quiet"]
TABLES = {"new.csv", "old.csv", "old.parquet", "link.csv", "hard.csv", "run/new.csv"}
FREE = {"empty", "notes", "linked"}
# Each command, and the outputs that it may write without --force. It must refuse any other.
COMMANDS = {
    "transform": (["transform", "run", "in.csv", "--out"], TABLES | {"new.xlsx"}),
    "predict": (["predict", "run", "in.csv", "--out"], TABLES | {"new.xlsx"}),
    "report": (["report", "run", "--out"], {"page.html"}),
    "tables": (["report", "run", "--out", "page.html", "--tables"], {"new.xlsx"}),
    "review": (["review", "other", "--out"], {"new.csv", "new.xlsx", "run/new.csv"}),
    "fit": (["fit", "in.csv", *FIT, "--out"], FREE),
    "answers": (["review", "other", "--answers", "answers.csv", "--out"], {*FREE, "other"}),
    "distill": (["distill", "run", "in.csv", "--out"], FREE),
}  # fmt: skip
FILES = [
    *sorted(TABLES), "new.xlsx", "mine.xlsx", "page.html", "in.csv", "to-input.csv", "as-input.csv",
    "to-values.parquet", "to-workbook.csv", "run/values.parquet", "run/result.json",
    "run/encoder.safetensors", "other/rows.parquet", "linked-run/raw.parquet", "notes/../in.csv",
    "new.xls", "new.parquet.gz", "loop.csv", "notes",
]  # fmt: skip
# A file with the journal's name is a journal, if a damaged one.
FOLDERS = [*sorted(FREE), "other", "old.csv", *(f"has-{x}" for x in RUN_FILES if x != JOURNAL)]
FORCED = {"mine.xlsx", "other"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("home")), pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEATOPT_CACHE_DIR", "none")
        other = run(task=OTHER_TASK, run_dir="other")
        other.refit(drop=other.features, add=TEXT_STATISTICS[:2]).save("run")
        other.review(size=10).assign(answer="yes").to_csv("answers.csv")
        rows = pd.DataFrame(dict(zip(["text", "label"], make_rows(60), strict=True)))
        rows.to_csv("in.csv"), rows.to_excel("mine.xlsx"), rows.to_parquet("old.parquet")
        for name in (
            "old.csv",
            "linked.csv",
            "page.html",
            "notes/a.txt",
            "far/a.txt",
            *(f"has-{x}/{x}" for x in RUN_FILES),
        ):
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text("mine")
        links = {
            "link.csv": "linked.csv",
            "to-input.csv": "in.csv",
            "linked": "far",
            "loop.csv": "loop.csv",
        }
        links |= {
            "to-values.parquet": "run/values.parquet",
            "to-workbook.csv": "mine.xlsx",
            "linked-run": "run",
        }
        for name, target in links.items():
            Path(name).symlink_to(target)
    return folder


def command(*arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ending:
        patch.setattr(sys, "argv", ["featopt", *arguments])
        main()
    return ending.value.code


def contents():
    return {
        x: x.readlink() if x.is_symlink() else x.read_bytes()
        for x in Path().rglob("*")
        if x.is_symlink() or x.is_file()
    }


def check_only_the_output_changes(home, folder, name, out, force):
    shutil.copytree(home, folder, symlinks=True, dirs_exist_ok=True)
    (arguments, allowed), script = COMMANDS[name], Script()
    with chdir(folder), dspy.context(lm=script.lm()), pytest.MonkeyPatch.context() as patch:
        os.link("run/raw.parquet", "hard.csv"), os.link("in.csv", "as-input.csv")
        patch.setattr("featopt.report.page.render", lambda *_, **__: "<html>")
        patch.setattr("featopt.Result.distill", lambda result, texts: result)
        before = contents()
        status = command(*arguments, out, *["--force"] * force)
        after, target = contents(), Path(os.path.realpath(out))
    changed = {x for x in before if after.get(x) != before[x]}
    changed -= {Path("page.html")} if name == "tables" else set()
    if not force:
        assert (status == 0) == (out in allowed), (name, out)
    if status:
        asked = [each for each in script.requests if "The sky is blue" not in prompt_of(each)]
        assert (status, after, asked) == (2, before, []), (name, out)
    else:
        is_review = name == "review" and (
            out in TABLES or target.name.endswith(("in.csv", "input.csv"))
        )
        assert out in allowed | FORCED or is_review, (name, out)
        assert all(
            folder / x == target or (x.name in RUN_FILES and folder / x.parent == target)
            for x in changed
        ), (name, out)


def outputs_of(name):
    return FOLDERS if name in ("fit", "answers", "distill") else FILES


@settings(max_examples=80)
@given(st.sampled_from([(x, y) for x in COMMANDS for y in outputs_of(x)]), st.booleans())
@example(("fit", "other"), True)
@example(("predict", "mine.xlsx"), True)
def test_a_command_changes_only_its_output_or_refuses_before_any_work(
    home, tmp_path_factory, case, force
):
    check_only_the_output_changes(home, tmp_path_factory.mktemp("copy"), *case, force)


def test_a_fit_never_replaces_its_input_even_by_force(home, tmp_path, capsys):
    shutil.copytree(home / "other", tmp_path / "run")
    rows = str(tmp_path / "run/rows.parquet")
    assert (
        command("fit", rows, *FIT, "--label", "target", "--force", "--out", str(tmp_path / "run"))
        == 2
    )
    assert "other than the input" in capsys.readouterr().err


def test_a_report_that_was_not_named_replaces_only_a_report(home, tmp_path):
    shutil.copytree(home / "run", tmp_path, dirs_exist_ok=True)
    assert [command("report", str(tmp_path)) for _ in range(2)] == [0, 0]
    (tmp_path / "report.html").write_text("mine")
    assert (command("report", str(tmp_path)), (tmp_path / "report.html").read_text()) == (2, "mine")


def test_a_workbook_is_replaced_until_it_has_a_sheet_of_the_users(home, tmp_path):
    result, path = featopt.load(home / "run"), tmp_path / "tables.xlsx"
    book = openpyxl.load_workbook(result.export(result.export(path)))
    book.properties.keywords = None  # as version 0.1 wrote it
    book.save(path)
    book = openpyxl.load_workbook(result.export(path))
    book.create_sheet("mine")
    book.save(path)
    with pytest.raises(InputError, match=r"mine\).*overwrite=True"):
        result.export(path)
    assert "mine" not in openpyxl.load_workbook(result.export(path, overwrite=True)).sheetnames


def test_a_result_saved_over_another_tasks_run_is_safe_from_that_runs_call(home, tmp_path):
    shutil.copytree(home / "other", folder := tmp_path / "run")
    with pytest.raises(InputError, match="another task"):
        (result := run()).save(folder)
    result.save(folder, overwrite=True)
    with pytest.raises(InputError, match="holds another run"):
        run(task=OTHER_TASK, run_dir=folder)
    assert featopt.load(folder)._record.task == TASK
    result.refit(drop="word_broken").save(folder)
    assert run(task=OTHER_TASK, run_dir=folder, overwrite=True).holdout.looks == 1
    assert featopt.load(folder)._record.task == OTHER_TASK


def test_a_grid_spares_files_with_the_names_of_its_results(tmp_path):
    (tmp_path / "results.md").write_text("mine")
    with pytest.raises(InputError, match=r"results\.md exists"):
        check_bench_output(tmp_path, [])


@pytest.mark.parametrize("name", ["a.json", "a.jsonl.gz", "a.tsv.gz"])
def test_an_output_has_the_format_that_its_name_says(home, tmp_path, name):
    featopt.load(home / "run").transform_file(home / "in.csv", out := tmp_path / name)
    with (gzip.open if name.endswith(".gz") else open)(out, "rt") as file:
        reading = {"a.json": json.load, "a.jsonl.gz": lambda x: list(map(json.loads, x))}
        assert pd.DataFrame(reading.get(name, pd.read_table)(file)).shape == (60, 2)


def test_each_edit_of_a_loaded_result_counts_a_look(home, tmp_path):
    run(run_dir=tmp_path)
    looks = [featopt.load(tmp_path).refit(drop="word_broken").holdout.looks for _ in range(3)]
    assert looks == [2, 3, 4]


def test_a_terminal_code_in_a_definition_is_spelled_out():
    shown = repr(run(features=[says("red").model_copy(update={"description": "Red\x1b[2J."})]))
    assert "Red\\x1b[2J." in shown
    assert "\x1b" not in shown
