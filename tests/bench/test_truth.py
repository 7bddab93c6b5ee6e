"""The benchmark against attributes that people labelled."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripted import TASK, make_rows, names_in, says

from featopt.bench.record import load_cell
from featopt.bench.replay import replay
from featopt.bench.runner import Bench
from featopt.bench.scores import Scores, load_scores
from featopt.bench.truth import Attribute, Truth, recovery
from featopt.errors import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"
DIRECTIONS = {"refund": 1, "broken": 1, "red": 0}


@pytest.fixture
def grid(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    server.has_logprobs = True
    rows = pd.DataFrame(dict(zip(("text", "label"), make_rows(160), strict=True)))
    for word in DIRECTIONS:
        rows[word] = rows.text.str.contains(word).astype(float)
    rows.loc[::3, "refund"] = np.nan
    rows["red"] = 1 - rows.red  # people disagree with the reader
    rows.to_csv("rows.csv", index=False)
    stated = {x: {"statement": says(x).description, "direction": y} for x, y in DIRECTIONS.items()}
    Path("causes.json").write_text(json.dumps({"attributes": stated}))
    (path := Path("grid.toml")).write_text(
        f'effort = "quick"\n[models.stub]\nlm = "{server.url}"\n'
        f'[data.mail]\ntrain = "rows.csv"\ncauses = "causes.json"\ntask = "{TASK}"\n'
        "[methods.statements]\n[methods.length]\n[methods.apo]\n"
        "settings = { select_rows = 16, fit_rows = 24, trials = 1, example_sets = 1 }\n"
    )
    return path


def outcome(method, out="out"):
    return load_cell(Path(out, "cells/stub/mail", method, "0")).outcome


def test_readers_and_runs_are_judged_and_can_be_replayed_with_no_model(grid, server):
    assert Bench(grid, Path("out"), None, []).run() == []
    read = outcome("statements").readings
    assert [read[x].f1 for x in DIRECTIONS] == [1, 1, 0]
    assert read["refund"].average_precision == 1
    assert read["red"].claimed == pytest.approx(1 - read["red"].prevalence)
    found = outcome("apo").recovery
    assert {x: y[0] for x, y in found.causes.items()} == {
        x: f"says_{x}" for x in ("refund", "broken")
    }
    assert (found.decoys, found.unmatched) == ({}, ["says_red"])
    assert "| statements | stub | 2 of 2 | 0 | 1 |  | 0.667 |" in Path("out/results.md").read_text()
    assert "Message" not in Path("out/cells/stub/mail/apo/0/scores.json").read_text()

    server.script.requests.clear()
    assert replay(grid, Path("out"), Path("again"), None) == 2
    assert Path("again/results.md").read_text() == Path("out/results.md").read_text()
    assert not server.script.requests
    Path("rows.csv").write_text(Path("rows.csv").read_text().replace("blue", "grey"))
    with pytest.raises(InputError, match="other rows and task"):
        replay(grid, Path("out"), Path("third"), None)


def test_statements_can_be_read_through_the_extractor(grid, server):
    def extractor(request):
        text = request.messages[-1].text
        words = {f"attribute_{at}": word for at, word in enumerate(DIRECTIONS)}
        return {"answers": {x: words.get(x, x) in text for x in names_in(request, "Answers")}}

    server.script.extractor = extractor
    grid.write_text(
        grid.read_text().replace("statements]", 'statements]\nsettings = { reading = "json" }')
    )
    assert Bench(grid, Path("out"), None, ["*/*/statements"]).run() == []
    assert load_scores(Path("out/cells/stub/mail/statements/0")).reader_kind == "json"
    assert [outcome("statements").readings[x].f1 for x in DIRECTIONS] == [1, 1, 0]


def test_the_summary_says_how_much_two_seeds_share(grid):
    grid.write_text(grid.read_text().replace("statements]", "statements]\nseeds = [0, 1]"))
    Bench(grid, Path("out"), None, ["*/*/statements"]).run()
    assert "| 2 of 2 | 0 | 1 | 100% | 0.667 |" in Path("out/results.md").read_text()


def test_seeds_share_features_by_their_values_and_one_to_one():
    def listing(*columns):
        features, test = [says(f"n{at}") for at in range(len(columns))], list(map(list, columns))
        return Scores(
            features=features, reader_kind="", cuts={}, fitted_rows=[], fitted=[], test=test
        )

    a, b, c, _ = np.eye(4).repeat(5, axis=1)
    assert listing(a, b).shared_with(listing(b, a)) == 1
    assert listing(a, b).shared_with(listing(a, a, c)) == pytest.approx(2 / 5)
    assert listing(a).shared_with(listing(1 - a)) == listing(a).shared_with(listing()) == 0


def test_one_feature_finds_only_one_cause():
    marks = pd.DataFrame(np.eye(4).repeat(5, axis=0)[:, :3], columns=["a", "b", "c"])
    directions = {"a": 1, "b": -1, "c": 0}
    truth = Truth({x: Attribute(statement=x, direction=y) for x, y in directions.items()}, marks)
    values = pd.DataFrame({"says_broad": marks.a + marks.b, "says_c": marks.c, "says_a": marks.a})
    found = recovery(truth, [says("broad"), says("c")], values)
    assert (len(found.causes), list(found.decoys), found.unmatched) == (1, ["c"], [])
    assert set(recovery(truth, [says("broad"), says("a")], values).causes) == {"a", "b"}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("rows.csv", ",1.0\n", ",often\n", "red is 'often' on line"),
        ("rows.csv", ",red\n", ",rot\n", "no column named 'red'"),
        ("causes.json", '"direction": 0', '"direction": 5', "red.direction"),
        ("grid.toml", 'causes = "causes.json"', "", "needs `statements`"),
    ],
)
def test_a_fault_is_named_before_any_read(grid, name, old, new, message):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Bench(grid, Path("out"), None, [])


def test_stored_cells_and_scores_still_open(tmp_path):
    shutil.copy(FIXTURES / "cell-v2.json", tmp_path / "cell.json")
    shutil.copy(FIXTURES / "scores-v1.json", tmp_path / "scores.json")
    assert load_cell(tmp_path).outcome.readings["refund"].f1 == 1
    assert len(load_scores(tmp_path).test[0]) == 40
