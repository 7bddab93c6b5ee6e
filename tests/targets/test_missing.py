"""Codes for no answer, in labels, controls and weights."""

import datasets
import numpy as np
import pandas as pd
import pytest
from exports import TEXTS, checked, cycled, saved, with_holdout
from scripted import TASK, Script, make_rows, run, says
from test_cli import featopt as command  # noqa: F401

import featopt
from featopt.data.columns import class_names
from featopt.errors import InputError
from featopt.tables.table import read_table

CLASSES, AGES = cycled("ab"), list(range(20, 80))


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        (range(11), [99]),
        (range(11), [-1]),
        (range(1, 6), [9]),
        (range(1, 6), [8, 9]),
        (range(1, 8), [-9, 98, 99]),
        (range(2), [77, 88]),
        (range(3), [-1]),
        (range(0, 101, 5), [999]),
        (np.arange(-2, 2, 0.25), [-999]),
    ],
)
def test_a_code_among_labels_stops_until_it_is_named(tmp_path, scale, codes):
    cells, path = cycled([*scale, *codes]), tmp_path / "a.csv"
    flags = " ".join(f"--missing {x}" for x in codes)
    with pytest.raises(InputError, match=f"in line {len(scale) + 2} .* pass {flags} "):
        saved(path, {"text": TEXTS, "label": cells})
    with pytest.raises(InputError, match=f"in row {len(scale)} "):
        checked(TEXTS, cells)
    for data in (saved(path, missing=list(map(str, codes))), checked(TEXTS, cells, missing=codes)):
        assert data.target.decode(data.targets) == [x for x in cells if x not in codes]
    assert len(checked(TEXTS, cells, missing="none")) == 60


@pytest.mark.parametrize(
    "scale",
    [
        range(1, 10),
        [-1, 0, 1],
        [-1, 1],
        range(-3, 8),
        range(70, 100),
        range(1, 10, 2),
        [7, 8, 9],
        [0, 9],
    ],
)
def test_a_scale_may_end_in_such_a_number(scale):
    assert len(checked(TEXTS, cycled(scale))) == 60


def test_a_word_may_mean_no_answer():
    cells = cycled([*map(str, range(11)), "Refused"])
    with pytest.raises(InputError, match=r"row 11 .* --missing 'Refused'"):
        checked(TEXTS, cells)
    data = checked(TEXTS, cells, missing="refused", kind="regression")
    assert data.targets.tolist() == [*range(11)] * 5


def test_labels_as_text_in_python_are_read_as_a_files_are():
    assert checked(TEXTS, cycled(["0,5", "1,5", "2", "-"])).targets[:4].tolist() == [
        0.5,
        1.5,
        2,
        0.5,
    ]
    assert checked(TEXTS, cycled(["1", "2"])).target.classes == ["1", "2"]


def test_an_order_outlasts_a_code():
    labels = pd.Categorical(cycled("lmh?"), list("lmh?"), ordered=True)
    assert checked(TEXTS, pd.Series(labels), missing="?").target.classes == list("lmh")


def test_a_code_in_a_control_is_missing_at_fit_and_later(tmp_path):
    texts, labels = make_rows(60)
    options = {"controls": {"age": [-99, *AGES[1:]]}, "features": [says("refund")], "n_features": 1}
    with pytest.raises(InputError, match=r"'age', -99 in row 0 .* --missing -99"):
        run(rows=(texts, labels), method="pooled", **options)
    run(rows=(texts, labels), method="pooled", missing=-99, run_dir=tmp_path, **options)
    result = featopt.load(tmp_path, reader=Script().lm())
    coded, empty, young = result.predict_proba(["Hi"] * 3, controls={"age": [-99, None, 0]}).calm
    assert coded == empty != young


def test_a_code_leaves_the_same_number_in_another_column_alone():
    labels, prices = cycled([*range(11), 99]), list(range(90, 150))
    assert 99 in checked(TEXTS, labels, controls={"price": prices}, missing=99).controls
    ages = {"age": [99, *AGES[1:]]}
    data = checked(TEXTS, range(50, 110), controls=ages, missing="age=99")
    assert (len(data), data.controls[0].tolist()) == (60, [50, 1])
    with pytest.raises(InputError, match="names the column 'aeg'"):
        checked(TEXTS, CLASSES, controls=ages, missing="aeg=99")


@pytest.mark.parametrize("column", ["labels", "controls"])
def test_a_code_that_only_the_holdout_has_is_found(column):
    rows = {"labels": cycled(range(11)), "controls": AGES}
    held = rows | {"texts": [f"{x}!?" * 2 for x in AGES], column: [999, *rows[column][1:]]}
    options = {"controls": AGES, "holdout": held}
    with pytest.raises(InputError, match=r"In the holdout: .* 999 in row 0"):
        checked(TEXTS, rows["labels"], **options)
    _, holdout = with_holdout(TEXTS, rows["labels"], missing=999, **options)
    assert max(holdout.targets.max(), holdout.controls.max()) < 999


def test_a_class_label_of_minus_one_is_no_label(tmp_path):
    kinds = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["well", "ill"])}
    columns = {"text": TEXTS, "label": cycled([0, 1, -1])}
    rows = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    rows.to_parquet(path := tmp_path / "a.parquet")
    assert saved(path).labels == checked(rows["text"], rows["label"]).labels == [0, 1] * 20
    assert class_names(read_table(path, ["label"])[1][0]) == {0: "well", 1: "ill"}


def test_weights_are_read_as_numbers_and_only_a_labelled_row_needs_one(tmp_path):
    columns = {"text": TEXTS, "label": ["", *CLASSES[1:]], "w": ["", *cycled(["0,5", "2"])[1:]]}
    data = saved(path := tmp_path / "a.csv", columns, sample_weight="w")
    assert data.covariates["sample_weight"].tolist() == cycled([0.5, 2])[1:]
    for cell, message in [
        ("", "no weight in line 2"),
        ("-2", "line 2 must"),
        ("heavy", "line 2 is no"),
    ]:
        with pytest.raises(InputError, match=message):
            saved(path, columns | {"label": CLASSES, "w": [cell, *[1] * 59]}, sample_weight="w")


def test_the_command_takes_the_options(command, server):  # noqa: F811
    days = [f"{1 + row % 12}/{1 + row // 12}/2024" for row in range(60)]
    columns = {"text": TEXTS, "label": cycled([*range(11), -99]), "day": days}
    pd.DataFrame(columns).to_csv("a.csv", index=False)
    fit = ["fit", "a.csv", "--task", TASK, "--dates", "day", "--lm", server.url, "--dry-run"]
    assert "--missing -99" in command(*fit)[2]
    assert "--date-format %d/%m/%Y" in command(*fit, "--missing", "-99")[2]
    assert command(*fit, "--missing", "-99", "--date-format", "%d/%m/%Y")[0] == 0
