"""Controls, weights, time, segments and few groups, from the call to the report."""

import numpy as np
import pandas as pd
import pytest
from scripted import TASK, Script, make_rows, prompt_of, role_of, run, says
from test_cli import featopt as command  # noqa: F401

import featopt
from featopt.errors import InputError

TEXTS, LABELS = make_rows(240)
HAS = {word: np.array([word in text for text in TEXTS]) for word in ("refund", "broken", "red")}
DAYS = pd.date_range("2024-01-01", periods=240)


def pooled(labels=LABELS, script=None, own=(), **options):
    fixed = {"features": list(map(says, own)), "n_features": len(own)} if own else {}
    return run(script, (TEXTS, labels), method="pooled", **fixed, **options)


def words(result):
    return {word for word in HAS if any(word in each.name for each in result.features)}


def test_a_cause_that_is_a_control_leaves_the_list_and_the_other_stays(tmp_path):
    controls = pd.DataFrame({"asks": HAS["refund"], "shop": list("abc") * 80})
    result = pooled(controls=controls, run_dir=tmp_path)
    assert words(result) == {"broken"}
    assert result.holdout.baselines["controls"].score < 0.8 < result.holdout.score == 1
    assert not result.holdout.reader_leaks
    loaded = featopt.load(tmp_path, reader=Script().lm())
    assert loaded.tables()["features"].adjusted.item() == pytest.approx(1)
    assert (
        "with the controls and the other features held equal: +100 points" in loaded._repr_html_()
    )
    assert loaded.predict(TEXTS[:20], controls=controls[:20]).tolist() == LABELS[:20]
    with pytest.warns(UserWarning, match="held at their means"):
        loaded.predict(TEXTS[:1])
    with pytest.raises(InputError, match="other controls"):
        pooled(controls=controls[["asks"]], run_dir=tmp_path)


def test_weights_decide_what_is_selected_and_how_common_it_is():
    """Red causes the label in the even rows, and refund in the odd ones."""
    is_even = np.arange(240) % 2 == 0
    labels, weights = np.where(is_even, HAS["red"], HAS["refund"]), np.where(is_even, 1, 50)
    step = featopt.FeatureDiscoverer(TASK, lm=Script().lm(), effort="quick", holdout=0.25)
    result = step.fit(TEXTS, labels, sample_weight=weights).result_
    assert words(result) == {"refund"} and result.holdout.score > 0.95
    tilted = pooled(own=["red"], sample_weight=1 + 8 * HAS["red"])
    assert tilted.importance.coverage.item() == pytest.approx(0.9, abs=0.04)


def test_a_cause_in_late_rows_never_reaches_the_search_and_shows_in_the_report(tmp_path):
    script, is_late = Script(), np.arange(240) >= 180
    labels = HAS["refund"] | (HAS["broken"] & is_late)
    result = pooled(labels, script, time=DAYS.strftime("%Y-%m-%d"), run_dir=tmp_path)
    rows = result._state.rows
    assert sorted(result.tables()["predictions"].index) == list(range(180, 240))
    asked = [any(f"0-{row}:" in prompt_of(x) for row in range(180, 240)) for x in script.requests]
    assert {role_of(each) for each in script.requests[asked.index(True) :]} == {"answerer"}
    assert max(rows.propose.rows.max(), rows.fit.rows.max()) < 180
    assert words(result) == {"refund"} and "The score changes over time" in repr(result)

    edited = featopt.load(tmp_path, reader=script.lm()).refit(add=says("broken"))
    over_time = edited.tables()["time"].query("feature == 'says_broken'")
    on_true = over_time.effect * np.where(over_time.label == "True", 1, -1)
    assert on_true.tolist() == pytest.approx([0, 1], abs=1e-6)
    page = edited._repr_html_()
    assert f"The effect of says_broken on {over_time.label.iloc[0]} changes over time" in page
    assert "2024-06-29 to 2024-08-27, held out" in page and "time" in edited.plots()


def test_segments_show_where_an_effect_or_a_prevalence_differs():
    markets = np.where(np.arange(240) % 2 | (HAS["red"] & (np.arange(240) % 8 > 0)), "DE", "us")
    labels = HAS["refund"] | (HAS["broken"] & (markets == "DE"))
    result = pooled(labels, own=list(HAS), segments=markets)
    table = result.tables()["segments"].set_index(["feature", "segment"])
    assert table.effect["says_broken"].to_dict() == pytest.approx({"DE": 1, "us": 0}, abs=1e-6)
    assert table.prevalence["says_red", "us"] == pytest.approx(HAS["red"][markets == "us"].mean())
    assert sorted(result._record.analysis.by["segments"].differences) == [
        ("says_broken", "effect"),
        ("says_red", "prevalence"),
    ]


def test_of_four_groups_a_whole_one_is_held_out():
    sources = np.array(list("abcd") * 60)
    labels = HAS["refund"] | (HAS["broken"] & (sources > "b"))
    result = pooled(labels, own=["refund"], groups=sources)
    rows, spread = result._state.rows, result._record.analysis.sources
    (held,) = set(sources[rows.holdout.rows])
    assert held not in sources[rows.fit.rows] and len(rows.holdout) == 60
    first, second, third, _ = spread.scores.values()
    assert first == second == 1 > third > spread.interval[0]
    assert "so for a new group the 95% interval is" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"controls": {"id": TEXTS}}, "240 different values"),
        ({"controls": [1] * 240}, "the same in every row"),
        ({"controls": [1, 2]}, "240 texts and 2 controls"),
        ({"controls": range(240), "holdout": (TEXTS, LABELS)}, "keys texts, labels, controls"),
        ({"controls": range(240), "method": "apo"}, "apo cannot serve `controls`"),
        ({"sample_weight": [1] * 240, "method": "autoqual"}, "cannot serve `sample_weight`"),
        ({"sample_weight": [1] * 239 + [-1]}, "weight -1 in row 239"),
        ({"sample_weight": [0] * 240}, "a weight of 0"),
        ({"sample_weight": [1] * 240, "scoring": lambda model, X, y: 1}, "cannot score"),
        ({"time": ["01/02/2024"] * 240}, "row 0 could be 01 February 2024 or 02 January"),
        ({"time": [2024] * 240}, "the same `time`"),
        ({"segments": TEXTS}, "a few kinds of row"),
        ({"groups": ["web"] * 240}, "one group"),
    ],
)
def test_a_bad_column_is_refused_before_any_request(options, message):
    script = Script()
    with pytest.raises(InputError, match=message):
        run(script, (TEXTS, LABELS), **{"method": "pooled"} | options)
    assert not script.sent("namer") and len(script.requests) <= 2  # the reader's own probe


def test_the_commands_take_the_columns(command, server, tmp_path):  # noqa: F811
    server.as_vllm()
    table = pd.DataFrame({"text": TEXTS, "label": LABELS, "day": DAYS, "asks": HAS["refund"] * 2.5})
    table = table.assign(w=[1, 2] * 120, shop=list("ab") * 120)
    table[:160].to_csv("train.csv", index=False)
    table[160:].to_parquet("test.parquet")
    columns = "--control asks --control shop --sample-weight w --dates day --segments shop"
    fit = f"fit train.csv --test test.parquet --out run --n-features 1 --lm {server.url} {columns}"
    status, shown, _ = command(*fit.split(), "--task", TASK, "--require", "It has the word broken.")
    assert status == 0 and "asks (a number), shop (2 categories)" in shown
    assert {"time", "segments"} <= set(featopt.load("run").tables())
    assert command("predict", "run", "test.parquet", "--out", "out.csv")[0] == 0
    assert pd.read_csv("out.csv").prediction.tolist() == LABELS[160:]
