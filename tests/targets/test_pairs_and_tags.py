import itertools
import json

import numpy as np
import pandas as pd
import pytest
from exports import checked
from scripted import TASK, Script, make_rows, run, says
from test_cli import featopt as command  # noqa: F401

import featopt
from featopt.data.intake import training_data
from featopt.errors import InputError

TEXTS, LABELS = make_rows(240)
WORTH = {"refund": 1, "broken": -1, "hello": 0, "thanks": 0}
PAIRS = list(zip(TEXTS[::2], TEXTS[1::2], strict=True))
WINNERS = ["ab"[WORTH[b.split()[2]] > WORTH[a.split()[2]]] for a, b in PAIRS]
TAGS = [["money"] * ("refund" in text) + ["colour"] * ("red" in text) for text in TEXTS]


def found(result):
    return {each.description.strip(".").split()[-1] for each in result.features}


def notes_on(texts, labels, kind=None):
    training_data(texts, labels, None, kind, notes := [])
    return " ".join(notes)


def test_a_preference_is_the_same_when_sides_are_swapped(tmp_path):
    options = {"method": "pooled", "kind": "preference"}
    result = run(rows=(PAIRS, WINNERS), run_dir=tmp_path, **options)
    winners_first = [x[:: 1 if y == "a" else -1] for x, y in zip(PAIRS, WINNERS, strict=True)]
    swapped = run(rows=(pd.DataFrame(winners_first), None), **options)
    assert found(result) == {"refund", "broken"}
    assert (result.features, result.holdout) == (swapped.features, swapped.holdout)
    assert result.coefficients.equals(swapped.coefficients)
    assert result.holdout.rows == 30 and result.holdout.beats_chance
    assert result.holdout.baselines["chance"].score == pytest.approx(0.5, abs=0.02)

    loaded = featopt.load(tmp_path, reader=Script().lm())
    new = [("A refund.", "It is broken."), ("It is broken.", "A refund."), ("Hello.", "Thanks.")]
    assert loaded.predict(new).fillna("tie").tolist() == ["a", "b", "tie"]
    probabilities = loaded.predict_proba(new)
    assert probabilities.a[0] == pytest.approx(probabilities.b[1])
    assert set(loaded.explain(new[0]).evidence) == {"A refund.", "It is broken."}
    assert loaded.transform(new).iloc[1].equals(loaded.transform(new[0]).diff(-1).iloc[0].rename(1))
    predictions = loaded.tables()["predictions"]
    assert predictions.actual.tolist() == [WINNERS[row] for row in predictions.index]
    assert "more often <b>preferred</b>" in loaded._repr_html_()


def test_a_budget_that_ends_in_the_holdout_keeps_pairs_whole():
    options = {"features": [says("refund")], "n_features": 1, "budget": featopt.Budget(tokens=1500)}
    result = run(rows=(PAIRS[:60], WINNERS[:60]), method="pooled", kind="preference", **options)
    rows = result._state.rows
    assert result.stop_reason == "tokens budget"
    for part in filter(None, (rows.fit, rows.holdout)):
        assert part.pair_ids[::2].tolist() == part.pair_ids[1::2].tolist()


def test_pairs_that_share_their_texts_can_still_be_split():
    pairs = list(itertools.combinations(TEXTS[:12], 2))
    assert "Shared texts link most pairs" in notes_on(pairs, None, "preference")


def test_tags_share_one_list_with_a_feature_for_each(tmp_path, monkeypatch):
    monkeypatch.setattr("featopt.evaluation.resampling._RESAMPLES", 200)  # such a scorer is slow
    result = run(rows=(TEXTS, TAGS), method="pooled", run_dir=tmp_path, scoring="f1_micro")
    assert result.classes == ["colour", "money"] and result.holdout.score == 1
    assert "refund" in found(result) and found(result) & {"red", "blue"}
    loaded = featopt.load(tmp_path, reader=Script().lm())
    assert set(loaded.tables()["features"].label) == {"colour", "money"}
    assert loaded.tables()["tags"].f1.tolist() == [1, 1]
    new = ["A refund, red.", "Hello blue."]
    assert loaded.predict(new).tolist() == [["colour", "money"], []]
    plain, balanced = (loaded.predict_proba(new, balanced=x).money for x in (False, True))
    assert (plain < balanced).all()
    assert loaded.explain(new[0]).attrs["prediction"] == ["colour", "money"]
    assert "Precision" in loaded._repr_html_()


def test_tags_come_as_lists_as_joined_names_or_as_a_table():
    joined = ["; ".join(tags) for tags in TAGS]
    marks = pd.DataFrame({x: [x in tags for tags in TAGS] for x in ("money", "colour")})
    forms = [(TAGS, None), (list(map(set, TAGS)), None), (joined, "multilabel"), (marks, None)]
    for labels, kind in forms:
        targets = checked(TEXTS, labels, kind=kind).targets
        assert np.array_equal(targets, marks[["colour", "money"]])


def test_joined_tags_and_joined_pairs_get_a_note():
    assert "like joined tags" in notes_on(TEXTS, [";".join(tags) or "none" for tags in TAGS])
    assert "joined tags" not in notes_on(TEXTS, ["yes, fully", "no, never"] * 120)
    assert 'pass kind="preference"' in notes_on(PAIRS, WINNERS)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ((PAIRS, WINNERS), {"method": "apo"}, "apo cannot serve a preference"),
        ((TEXTS, TAGS), {"method": "autoqual", "kind": None}, "cannot serve several tags"),
        ((TEXTS, LABELS), {}, "two texts a row"),
        ((PAIRS, [True, False] * 60), {}, "Give the two as `label_order`"),
        ((PAIRS, ["a", "b", "tie"] * 40), {}, "label of a tie"),
        ((PAIRS, WINNERS), {"controls": range(120)}, "share their controls"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_request(rows, options, message):
    with pytest.raises(InputError, match=message):
        run(script := Script(), rows, **{"method": "pooled", "kind": "preference"} | options)
    assert not script.requests


def test_the_commands_take_pairs_and_tags(command, server, tmp_path):  # noqa: F811
    server.as_vllm()
    own = ["--task", TASK, "--n-features", "1", "--require", "It has the word refund."]
    own += ["--lm", server.url, "--force", "--out", "run"]
    table = pd.DataFrame(PAIRS, columns=["text", "other"]).assign(label=WINNERS)
    table[:60].to_csv("pairs.csv", index=False)
    assert "an accuracy of" in command("fit", "pairs.csv", "--versus", "other", *own)[1]
    (tmp_path / "new.csv").write_text("text,other\nA refund,Red\nRed,A refund\n")
    assert command("predict", "run", "new.csv", "--out", "out.csv")[0] == 0
    assert pd.read_csv("out.csv").prediction.tolist() == ["a", "b"]

    rows = [{"text": x, "label": y} for x, y in zip(TEXTS[:60], TAGS, strict=False)]
    (tmp_path / "tags.json").write_text(json.dumps(rows))
    assert command("fit", "tags.json", *own)[0] == 0
    assert command("predict", "run", "new.csv", "--out", "out.csv")[0] == 0
    assert "money" in pd.read_csv("out.csv").prediction[0].split("; ")
