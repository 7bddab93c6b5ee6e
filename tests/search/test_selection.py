"""Which of the pool's features are listed, given their values."""

from dataclasses import replace

import numpy as np
import pytest
from scripted import says

from featopt.evaluation.residual import Outcomes
from featopt.search.pooled.selection import Selector
from featopt.search.pooled.stability import stability_of

ROWS = 600
CHANCE = np.random.default_rng(0)
KINDS = CHANCE.choice(["locked", "leaving", "broken", "gift", "other"], ROWS, p=[0.1] * 4 + [0.6])
LABELS = np.isin(KINDS, ["locked", "leaving", "broken"]) != (CHANCE.random(ROWS) < 0.05)


def having(*kinds, wrong=0.0):
    flips = np.random.default_rng(len("".join(kinds))).random(ROWS) < wrong
    return (np.isin(KINDS, kinds) != flips)[:, None].astype(float)


def selector(broad=(), **more):
    blocks = {kind: having(kind) for kind in ("locked", "leaving", "broken", "gift")} | more
    labels = Outcomes(LABELS[:, None] * 1.0, np.zeros((ROWS, 0)), None, None)
    return Selector(labels, {says(x): y for x, y in blocks.items()}, list(map(says, broad)))


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"twin": having("broken", wrong=0.02)},
        {"vague": having("locked", "leaving", wrong=0.04)},
        {"mood": having("locked", "leaving", "broken"), "broad": ["mood"]},
    ],
    ids=["a decoy", "a near twin", "one that spans two causes", "the general mood"],
)
def test_the_causes_are_listed_and_nothing_else(more):
    pool = selector(**more)
    chosen = pool.choose([], list(pool.blocks), 10)
    assert set(chosen) == {says("locked"), says("leaving"), says("broken")}


def test_no_two_features_of_one_name_are_listed():
    namesake = says("locked").model_copy(update={"description": "The text is about a lock."})
    pool = replace(
        selector(), blocks={says("locked"): having("locked"), namesake: having("broken")}
    )
    assert len(pool.choose([], list(pool.blocks), 10)) == 1


def test_a_broad_feature_joins_where_the_narrow_ones_leave_much_out():
    pool = selector(mood=having("locked", "leaving", "broken"), broad=["mood"])
    assert pool.choose([], [says("mood"), says("locked")], 10) == [says("locked"), says("mood")]


def test_a_cause_is_stable_with_its_twin_and_a_lucky_feature_is_not():
    pool = selector(twin=having("broken", wrong=0.02))
    listed = [says("broken"), says("gift")]
    found = stability_of(listed, [], list(pool.blocks), pool, 10, np.arange(ROWS), 0)
    assert found["says_broken"].frequency == 1
    assert found["says_broken"].equivalents == [says("twin").description]
    assert found["says_gift"].frequency < 0.2


def test_a_topic_does_not_stand_in_for_the_complaint_about_it():
    stars = (KINDS == "gift") * 1.0 - (KINDS == "broken") + CHANCE.normal(0, 0.3, ROWS)
    blocks = {says("praise"): having("gift"), says("topic"): having("gift", "broken", wrong=0.1)}
    pool = Selector(Outcomes(stars[:, None], np.zeros((ROWS, 0)), None, None), blocks)
    assert pool.residual([says("praise")]).evidence(blocks[says("topic")]) > 6
    assert pool.choose([], list(blocks), 10) == [says("praise")]


@pytest.mark.parametrize(("share_found", "listed"), [(0.85, "rise"), (0.3, "change")])
def test_a_change_gives_way_to_the_rise_beside_the_fall_unless_that_misses_most(
    share_found, listed
):
    chance = np.random.default_rng(2)
    moves = chance.choice(3, (ROWS, 1))
    is_said = chance.random((ROWS, 1)) < 0.5
    fall, rise = (is_said & (moves == x) for x in (0, 1))
    is_found = chance.random((ROWS, 1)) < share_found
    is_found_too = chance.random((ROWS, 1)) < 0.9
    found = {"fall": fall, "rise": rise & is_found, "change": rise | fall & is_found_too}
    blocks = {says(name): values * 1.0 for name, values in found.items()}
    labels = Outcomes((moves == np.arange(3)) * 1.0, np.zeros((ROWS, 0)), None, None)
    pool = Selector(labels, blocks)
    assert pool.best([says("fall")], list(blocks)) == says("change")
    assert set(pool.choose([], list(blocks), 10)) == {says("fall"), says(listed)}


def controlled(labels, control, feature):
    pool = Selector(Outcomes(labels[:, None] * 1.0, control, None, None), {says("it"): feature})
    assert pool.residual([]).evidence(feature) > 3
    return pool.choose([], [says("it")], 10)


def test_a_second_measure_of_a_control_is_not_listed():
    chance = np.random.default_rng(1)
    truth = chance.random(ROWS) < 0.4
    control, read = ((truth != (chance.random(ROWS) < x))[:, None] * 1.0 for x in (0.06, 0.12))
    assert controlled(truth, control, read) == []


def test_a_cause_that_is_found_only_where_a_control_holds_is_listed():
    assert controlled(KINDS == "broken", having("broken", "gift"), having("broken")) == [says("it")]


def test_a_list_needs_more_evidence_for_its_first_feature_than_for_a_later_one():
    pool, causes = selector(), [says("locked"), says("leaving"), says("broken")]
    strongest = max(pool.residual([]).evidence(pool.blocks[x]) for x in causes)
    assert replace(pool, bars=[strongest + 0.1, 3]).choose([], causes, 10) == []
    assert len(replace(pool, bars=[strongest - 0.1, 3]).choose([], causes, 10)) == 3
    assert len(replace(pool, bars=[3, 99]).choose([], causes, 10)) == 1


def test_causes_are_listed_though_three_stronger_features_lean_the_other_way():
    kinds = np.random.default_rng(3).choice(8, (ROWS, 1))
    effects = np.array([-1, -1, -1, 0.33, 0, 0, 0, 0])
    labels = effects[kinds] + np.random.default_rng(4).normal(0, 0.55, (ROWS, 1))
    blocks = {says(f"kind{at}"): (kinds == at) * 1.0 for at in range(4)}
    pool = Selector(Outcomes(labels, np.zeros((ROWS, 0)), None, None), blocks)
    assert 3 < pool.residual(list(blocks)[:3]).evidence(blocks[says("kind3")]) < 6
    assert set(pool.choose([], list(blocks), 10)) == set(blocks)
