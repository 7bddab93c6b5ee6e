"""What a label, or a group's id, means as people write it."""

import numpy as np
import pandas as pd
import pytest
from exports import checked
from scripted import make_rows, run

import featopt
from featopt.data.intake import training_data
from featopt.errors import InputError
from featopt.targets.cells import LINE
from featopt.targets.parsing import parse_holdout_labels, parse_labels

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXTS = [f"Text {row}" for row in range(60)]
SCALE = ["strongly disagree", "neutral", "strongly agree"]


def data(cells, kind=None, groups=None, notes=None):
    cells = pd.Series((cells * 60)[:60], index=range(2, 62))
    return training_data(
        TEXTS, parse_labels(cells, kind), groups, kind, [] if notes is None else notes
    )


@pytest.mark.parametrize("written", ["{}%", "${}.00", "{},00 €", "{} %"])
def test_amounts_are_scores(written):
    with pytest.warns(UserWarning, match="read as numbers, without their"):
        assert data([written.format(x) for x in range(20)]).targets[:20].tolist() == [*range(20)]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.200", "950,5"], [1200, 950.5]),
        (["1,200", "950.5"], [1200, 950.5]),
        (["123,457", "1,234,567", "5"], [123457, 1234567, 5]),
        (["1 200", "5"], [1200, 5]),
        (["1.200", "0.5"], [1.2, 0.5]),
        (["1.5", "2,5"], [1.5, 2.5]),
        (["2.5", "2.50"], [2.5, 2.5]),
        ([*map(str, range(11)), "(2.5)", "3-"], [*range(11), -2.5, -3]),
        (["5%", "10%"], ["5%", "10%"]),
    ],
)
def test_one_notation_holds_for_the_whole_column(cells, labels):
    assert parse_labels(pd.Series(cells)) == labels


@pytest.mark.parametrize("cells", [["123,457", "5"], ["1.200", "950,5", "2.5"]])
def test_a_notation_that_stays_in_doubt_is_refused(cells):
    with pytest.raises(InputError, match="could be"):
        parse_labels(pd.Series(cells))


def test_amounts_that_stay_text_get_a_note():
    training_data(
        TEXTS, ["1 kg", "2 kg"] * 20 + [f"{x} kg" for x in range(20)], None, None, notes := []
    )
    assert any("20 classes with no order" in note for note in notes)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["1", "1.0", "0", "1", "unsure"], ["0", "1", "unsure"]),
        (["café", "cafe\u0301", "café", "tea"], ["café", "tea"]),
        (["good", "#N/A", "bad"], ["bad", "good"]),
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        ([str(10**18 + 1), str(10**18 + 2)], [str(10**18 + 1), str(10**18 + 2)]),
    ],
)
def test_classes_neither_merge_nor_split(cells, classes):
    assert data(cells).target.classes == classes


def test_a_holdouts_codes_are_read_as_the_training_rows_were():
    assert parse_holdout_labels(pd.Series(["1.10"]), ["1.1", "1.10"]) == ["1.10"]
    assert parse_holdout_labels(pd.Series(["5%"]), [1.0, 2.0]) == [5]


def test_a_group_is_one_however_its_number_is_written():
    ids = data(["a", "b"], groups=["1", "1.0", 1, 1.0, "1.1", "1.10", *range(2, 56)]).group_ids
    assert ids[:6].tolist() == [0, 0, 0, 0, 1, 2]


def test_a_question_above_the_labels_is_named():
    with pytest.raises(InputError, match=r"line 2 .* --skip-rows 2-2"):
        parse_labels(
            pd.Series(["Was it urgent?", *["yes", "no"] * 9], index=pd.RangeIndex(2, 21, name=LINE))
        )
    with pytest.warns(UserWarning, match="Only line 2 has the label 'Response'"):
        parse_labels(
            pd.Series(["Response", *["yes", "no"] * 9], index=pd.RangeIndex(2, 21, name=LINE))
        )


@pytest.mark.parametrize("as_categories", [False, True])
def test_ordered_labels_keep_their_order_and_the_model_follows_it(tmp_path, as_categories):
    texts = make_rows()[0]
    labels = [SCALE[("refund" in x) + ("refund" in x or "broken" in x)] for x in texts]
    if as_categories:
        result = run(rows=(texts, pd.Series(pd.Categorical(labels, SCALE, ordered=True))))
    else:
        result = run(rows=(texts, labels), label_order=SCALE)
    assert result.predict(["A refund.", "It is broken.", "Hello."]).tolist() == SCALE[::-1]
    result.save(tmp_path / "run")
    edited = featopt.load(tmp_path / "run").refit(drop="word_broken")
    assert edited.classes == SCALE
    assert np.allclose(np.diff(edited.coefficients, n=2), 0)
    assert SCALE[0] in edited._repr_html_()


def test_an_order_must_name_every_label():
    with pytest.raises(InputError, match="lacks 'neutral'"):
        training_data(TEXTS, SCALE * 20, None, None, [], SCALE[::2])


def test_a_full_stop_or_wide_letters_make_no_new_class():
    with pytest.warns(UserWarning, match="'good.' is taken as 'good'"):
        labels = checked(TEXTS, ["good.", "\uff42\uff41\uff44", *["good", "bad"] * 29]).labels
    assert labels == ["good", "bad"] * 30
