"""Tags and answers, as other programs export them."""

import json

import numpy as np
import pandas as pd
import pytest
from exports import TEXTS, checked, cycled, saved, with_holdout

from featopt.errors import InputError

NAMES = ["Cost", "Staff", "Wait, or no slot"]
TAGS = cycled([[NAMES[0]], [NAMES[2]], NAMES[1:], [NAMES[1]], [NAMES[2], NAMES[0]], NAMES[:2]])
MARKS = [[int(name in row) for name in NAMES] for row in TAGS]


def tags_of(cells, **options):
    data = checked(TEXTS, cycled(cells), kind="multilabel", **options)
    return data.target.decode(data.targets)[: len(cells)]


@pytest.mark.parametrize(
    "written",
    [
        str,
        json.dumps,
        lambda row: str(np.array(row)),
        lambda row: str(list(np.array(row))),
        lambda row: str(set(row)),
        lambda row: str(tuple(row)),
        lambda row: "{" + ",".join(map(json.dumps, row)) + "}",
        lambda row: json.dumps({"choices": row}) if row[1:] else row[0],
        lambda row: str({name: float(name in row) for name in NAMES}),
        lambda row: "".join(f"<{tag}>" for tag in row),
        *(mark.join for mark in (";", " | ", "\n", "#", " / ", ", ", ",")),
    ],
)
def test_each_way_to_write_tags_gives_the_same_ones(tmp_path, written):
    cells = list(map(written, TAGS))
    in_file = saved(tmp_path / "a.csv", {"text": TEXTS, "label": cells}, kind="multilabel")
    for data in (in_file, checked(TEXTS, cells, kind="multilabel")):
        assert (data.target.classes, data.targets.tolist()) == (NAMES, MARKS)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize(
    ("lists", "classes"),
    [
        (TAGS, NAMES),
        (MARKS, [0, 1, 2]),
        (list(np.array(MARKS, float)), [0, 1, 2]),
        ([[NAMES.index(x) for x in row] for row in TAGS], [0, 1, 2]),
    ],
)
def test_lists_are_tags_with_no_option_and_no_list_is_no_label(tmp_path, suffix, lists, classes):
    data = saved(tmp_path / f"a{suffix}", {"text": TEXTS, "label": [None, *lists[1:]]})
    assert (data.target.classes, data.targets.tolist()) == (classes, MARKS[1:])


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["a", "b", "c", "a;b", "b, c"], ["b", "c"]),
        (["a", "b", "c", "a,b", "b#c"], ["b", "c"]),
        (["['a']", "NA", "['a', 'b']"], ["a"]),
        (["a", "b c", "d", "a, d"], ["a", "d"]),
        (["a", "b", "c", "b c"], ["b", "c"]),
        (["c#", "ui/ux", "c", "c#,ui/ux"], ["c#", "ui/ux"]),
        (["Pay (card, cash)", "Wait, Pay (card, cash)"], ["Pay (card, cash)", "Wait"]),
        (["Over 1,000", "Rent", "Rent,Over 1,000"], ["Over 1,000", "Rent"]),
        (["rude", "spam", "rude, threat"], ["rude", "threat"]),
        (["1,0,0", "0,1,1"], [1, 2]),
        (["2", "14", "2,14"], ["14", "2"]),
    ],
)
def test_the_whole_column_shows_what_separates_tags(cells, last):
    assert tags_of(cells)[-1] == last


def test_a_comma_that_stays_in_doubt_is_settled_by_an_option():
    cells = ["cost", "staff", "wait, parking"]
    with pytest.raises(InputError, match=r"'wait, parking' in row 2 .* --tag-sep"):
        tags_of(cells)
    assert tags_of(cells, tag_sep=",")[2] == ["parking", "wait"]
    assert tags_of(cells, tag_sep=";")[2] == ["wait, parking"]


def test_words_that_only_recur_are_not_taken_for_tags():
    cells = ["very good", "very bad", "not good", "not bad"]
    with pytest.raises(InputError, match=r"'very good' in row 0 .* --tag-sep"):
        tags_of(cells)
    assert tags_of(cells, tag_sep=" ")[0] == ["good", "very"]


def test_a_holdouts_tags_are_split_as_the_training_rows_were():
    held = (["One.", "Two."], [NAMES[2], f"{NAMES[2]}, Cost"])
    _, holdout = with_holdout(TEXTS, list(map(";".join, TAGS)), kind="multilabel", holdout=held)
    assert holdout.targets.tolist() == [[0, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize("cell", [[0.2, 0.8], {"Cost": 0.7}, [["Cost"]]])
def test_what_is_no_list_of_tags_is_refused(cell):
    with pytest.raises(InputError, match="The tags in row 1"):
        tags_of([["Cost"], cell])


def test_a_range_is_a_class():
    assert checked(TEXTS, cycled(["[0, 5]", "(5, 9]"])).target.kind == "classification"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (["Bus,,", ",Car,", ",,Foot"], ["Bus", "Car"]),
        (["Bus,,Foot", ",Car,"], [["Bus", "Foot"], ["Car"]]),
    ],
)
def test_a_survey_with_a_column_for_each_answer_is_read(tmp_path, rows, labels):
    lines = ["Id,Comments,Age,How did you come?,,", ",Open-Ended Response,Years,Bus,Car,Foot"]
    lines += [f"{at},{TEXTS[at]},{20 + at},{row}" for at, row in enumerate(cycled(rows))]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    in_file = saved(path, texts=["comments"], labels=["how did you come?"], controls=["age"])
    table = pd.read_csv(path, skiprows=[1])
    for data in (in_file, checked(table.Comments, table.iloc[:, 3:])):
        assert (len(data), data.target.decode(data.targets)[:2]) == (60, labels)


def test_named_columns_of_answers_are_asked_for(tmp_path):
    columns = {"text": TEXTS, "q1_1": cycled(["Bus", ""]), "q1_2": cycled(["", "Car"])}
    with pytest.raises(InputError, match=r"'Bus' or empty.* repeat --label"):
        saved(path := tmp_path / "a.csv", columns, labels=["q1_1"])
    assert saved(path, labels=["q1_1", "q1_2"]).labels == cycled(["Bus", "Car"])
    marks = {"text": TEXTS, **pd.DataFrame(MARKS, columns=NAMES)}
    assert saved(path, marks, labels=NAMES).targets.tolist() == MARKS
