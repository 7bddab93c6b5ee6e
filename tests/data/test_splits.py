import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from featopt.data.dataset import text_key
from featopt.data.holdout import apart_from
from featopt.data.intake import holdout_data, training_data
from featopt.data.splits import RowPlan, folds, split

PLAN = RowPlan(propose=12, select=30, fit=60, holdout=40)


def dataset(texts, labels, groups=None):
    return training_data(texts, labels, groups, None, [])


@given(st.integers(0, 1000), st.sampled_from(["auto", 0.1, 0.5]), st.booleans())
def test_no_row_repeat_or_group_is_on_two_sides(seed, holdout, scores):
    random = np.random.default_rng(seed)
    numbers = random.permutation(np.arange(700).repeat(4))[:200]  # a fifth would make a stock text
    texts = [f"{random.choice(['Text', 'text '])} {n}" for n in numbers]
    groups = random.integers(150, size=200)
    data = dataset(texts, random.random(200) if scores else random.integers(3, size=200), groups)
    parts = split(data, holdout, PLAN, seed, [])

    def marks(part):
        return {*map(text_key, part.texts), *groups[part.rows]}

    sides = [parts.propose, parts.select, parts.holdout]
    assert all(map(len, sides))
    assert not any(marks(a) & marks(b) for a, b in itertools.combinations(sides, 2))
    assert not marks(parts.train) & marks(parts.holdout)
    assert set(parts.select.rows) <= set(parts.fit.rows) <= set(parts.train.rows)
    assert len(set(parts.fit.rows)) == len(parts.fit)
    for fold in folds(parts.select):
        assert not set(parts.select.group_ids[fold]) & set(parts.select.group_ids[~fold])


def test_the_holdout_keeps_the_proportions_and_the_search_sees_classes_evenly():
    data = dataset([f"text {n}" for n in range(1000)], ["rare"] * 100 + ["usual"] * 900)
    parts = split(data, "auto", PLAN, 0, [])
    counts = [np.bincount(p.targets).tolist() for p in (parts.holdout, parts.propose, parts.select)]
    assert counts == [[10, 72], [6, 6], [15, 15]]
    assert len(split(data, 0.3, PLAN, 0, []).holdout) == 300


def test_a_share_of_grouped_rows_is_held_out_in_whole_groups():
    data = dataset([f"text {n}" for n in range(600)], [0, 1] * 300, np.arange(600) // 25)
    parts = split(data, 0.25, PLAN, 0, [])
    assert (len(parts.holdout), len(parts.train)) == (150, 450)


def test_a_class_with_one_row_stays_in_training():
    data = dataset([f"text {n}" for n in range(41)], [0, 1] * 20 + [2])
    assert all(2 in split(data, 0.5, PLAN, seed, []).train.targets for seed in range(10))


def test_training_rows_that_repeat_a_given_holdout_are_left_out():
    data, notes = dataset([f"text {n}" for n in range(40)], [0, 1] * 20), []
    held = holdout_data(["TEXT 3", "new"], [1, 0], None, data, [])
    parts = split(*apart_from(held, data, notes), PLAN, 0, notes)
    assert len(parts.holdout) == 2
    assert set(data.texts) - set(parts.train.texts) == {"text 3"}
    assert "Training rows left out because the holdout has their text: 1." in notes


def test_a_rare_class_reaches_every_part_with_or_without_groups():
    texts, labels = [f"text {n}" for n in range(2000)], [n % 67 == 5 for n in range(2000)]
    for seed, groups in itertools.product(range(5), [None, np.arange(2000) // 20]):
        parts = split(dataset(texts, labels, groups), "auto", PLAN, seed, [])
        assert parts.propose.targets.sum() >= 2
        assert parts.select.targets.sum() >= 5
        assert groups is not None or parts.holdout.targets.sum() >= 7


def test_many_classes_raise_the_number_of_rows_and_scarce_ones_are_named():
    labels = [f"class {n % 77}" for n in range(3080)] + ["scarce"] * 6
    notes = []
    parts = split(dataset([f"text {n}" for n in range(3086)], labels), "auto", PLAN, 0, notes)
    assert np.bincount(parts.select.targets)[:77].min() >= 4
    assert notes == ["The score says little of classes with under 5 holdout rows: 'scarce'."]
