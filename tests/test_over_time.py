"""Watching an archive: periods, segments, folders of files, and rows that have no label yet."""

import numpy as np
import pandas as pd
import pytest
from commands import featopt_command
from scripted import TASK, Script, says
from tickets import sentences

import featopt
from featopt.errors import InputError
from featopt.evaluation.slices import p_values_of_change
from featopt.features.key_words import key_word_feature
from featopt.tables.table import read_table

LATE, CARD = key_word_feature(["late"]), key_word_feature(["card"])


@pytest.fixture(scope="module")
def table():
    """From Monday 1 January to Sunday 31 March. "late" is commoner in March and in the north."""
    random = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1820) % 91, "D")
    markets = random.choice(["north", "south"], 1820)
    late = random.random(1820) < 0.05 + 0.15 * (days.month == 3) + 0.1 * (markets == "north")
    texts = sentences(random, late=late, card=random.random(1820) < 0.3)
    return pd.DataFrame({"text": texts, "day": days, "market": markets, "late": late})


def test_weeks_and_months_follow_the_calendar_and_only_a_real_change_is_named(table):
    measured = featopt.measure(table.text, [LATE, CARD], time=table.day, segments=table.market)
    weeks = measured.tables()["time"].query("feature == 'word_late'")
    assert weeks.period.tolist()[:2] == ["2024-01-01", "2024-01-08"] and set(weeks.texts) == {140}
    assert measured.tables()["changes"].differs.tolist() == [True, False, True, False]
    assert "word_late changes over time (p < 0.001)" in repr(measured)
    assert [len(each.axes) for each in measured.plots().values()] == [2, 2]

    months = featopt.measure(
        table.text, [LATE], time=table.day.dt.strftime("%d.%m.%Y"), period="Month"
    ).tables()["time"]
    assert months.period.tolist() == ["2024-01", "2024-02", "2024-03"]
    assert months.value.tolist() == pytest.approx(
        table.late.groupby(table.day.dt.month).mean().tolist()
    )
    assert months.high[1] < months.low[2]


def test_an_empty_period_stays_in_its_place_and_a_stray_date_is_named():
    days = ["2024-01-01", "2024-01-15", None]
    measured = featopt.measure(["late", "no", "late"], [LATE], time=days)
    assert measured.tables()["time"].texts.tolist() == [1, 0, 1]
    assert "Texts with no time, which count in no period: 1." in measured.notes
    with pytest.raises(InputError, match="from 1900-01 to 2024-01"):
        featopt.measure(["late", "no"], [LATE], time=["1900-01-01", "2024-01-15"])


def test_thin_periods_of_a_rare_feature_raise_few_false_alarms():
    random = np.random.default_rng(0)
    values = pd.DataFrame(random.random((400, 100)) < 0.01, dtype=float)
    weeks = pd.Categorical(random.geometric(0.3, 400))
    assert np.mean(np.array([*p_values_of_change(values, weeks, list(values))]) <= 0.05) <= 0.08


def test_a_folder_of_parquet_files_is_one_table(table, tmp_path):
    table.drop(columns="late").to_parquet(folder := tmp_path / "archive", partition_cols=["market"])
    (folder / "_SUCCESS").touch()
    featopt.measure(["late"], [LATE]).codebook(book := tmp_path / "book.csv")
    chart, sheets = tmp_path / "chart.png", tmp_path / "tables.xlsx"
    printed = featopt_command(
        "measure",
        folder,
        "--codebook",
        book,
        "--dates",
        "day",
        "--segments",
        "market",
        "--chart",
        chart,
        "--tables",
        sheets,
    )
    assert "1,820 texts" in printed and "differs between segments" in printed
    shares = pd.read_excel(sheets, "segments").set_index("segment").value
    assert shares.to_dict() == pytest.approx(table.groupby("market").late.mean().to_dict())
    assert chart.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="a folder with no Parquet file"):
        (tmp_path / "empty").mkdir()
        read_table(tmp_path / "empty", ["text"])


@pytest.mark.parametrize("holdout", ["auto", None])
def test_rows_with_no_label_count_in_the_shares_through_edits_and_storage(holdout, tmp_path):
    random = np.random.default_rng(0)
    is_new = np.arange(2000) >= 500
    late, card = random.random((2, 2000)) < np.where(is_new, 0.6, 0.2)
    labels = np.where(is_new, None, np.where(late, "urgent", "calm"))
    texts, own = (
        sentences(random, late=late, card=card),
        {"features": [says("late")], "n_features": 1},
    )
    result = featopt.optimize(
        texts, labels, task=TASK, lm=Script().lm(), effort="quick", holdout=holdout, **own
    )
    result.save(tmp_path / "run")
    edited = featopt.load(tmp_path / "run", reader=Script().lm()).refit(add=CARD)
    for each, name, has_it in ((result, "says_late", late), (edited, "word_card", card)):
        row = each.tables()["features"].loc[name]
        assert row.coverage_low < has_it.mean() < row.coverage_high < row.coverage_low + 0.1
        assert each.importance.coverage[name] == pytest.approx(row.coverage)
    assert "Of your 2,000 rows" in repr(result)


@pytest.mark.parametrize(
    "times",
    [
        ["2024-02", "2024-03", "2024-04"],
        pd.Series(pd.date_range("2024-02-01", periods=3, freq="MS", tz="Europe/Berlin")),
        [f"2024-0{month}-01T00:00:00+09:00" for month in (2, 3, 4)],
    ],
)
def test_a_month_stays_that_month_in_any_zone(times):
    measured = featopt.measure(["late", "no", "late"], [LATE], time=times)
    assert measured.tables()["time"].period.tolist() == ["2024-02", "2024-03", "2024-04"]
