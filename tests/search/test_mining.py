"""Which groups of passages are offered to be named."""

from itertools import islice

import numpy as np
import pytest
from scripted import make_rows

from featopt.data.intake import training_data
from featopt.evaluation.residual import Residual, outcomes
from featopt.search.pooled.mining import Miner
from featopt.search.pooled.passages import Passages, clauses_of


def mine(texts, labels, count=4, embed=None, given=()):
    data, passages = training_data(texts, labels, None, None, []), Passages(texts, embed)
    columns = (np.array([[word in x] for x in texts], dtype=float) for word in given)
    found = Miner(passages, data.target.classes, 0).patterns(
        Residual(outcomes(data), *columns), np.zeros(len(passages), dtype=bool)
    )
    return list(islice(found, count))


def test_a_text_is_cut_into_clauses_and_long_ones_are_joined_again(monkeypatch):
    text = "The soup was cold, but the waiter was kind. Salt and pepper were missing."
    clauses = ["The soup was cold", "the waiter was kind.", "Salt and pepper were missing."]
    assert clauses_of(text) == clauses
    monkeypatch.setattr("featopt.search.pooled.passages._MAX_PASSAGES", 6)
    long = " ".join(f"Dish {number} came." for number in range(8))
    assert Passages([text, "Fine.", "Good.", "Bad."], None).texts[:3] == clauses
    assert len(Passages([text, long], None)) == 6
    assert Passages([text, *"abcde"], None).texts[0] == " ".join(clauses)


def test_a_labels_own_name_is_not_mined():
    texts, labels = make_rows()
    patterns = mine(list(map(" ".join, zip(texts, labels, strict=True))), labels)
    assert patterns
    assert {pattern.term for pattern in patterns} <= {"refund", "broken", "hello", "thanks"}


def test_what_the_list_explains_is_not_mined_again():
    texts, labels = make_rows()
    assert mine(texts, labels, given=["refund"])[0].term == "broken"
    assert mine(texts, labels, given=["broken"])[0].term == "refund"


def test_a_cause_in_three_rows_of_a_hundred_is_mined_behind_a_common_one():
    random = np.random.default_rng(0)
    fillers = random.choice(["red", "blue", "green", "pink", "grey", "black"], 1000)
    causes = random.choice(["refund", "mould", "hello"], 1000, p=[0.4, 0.03, 0.57])
    texts = [f"Case {row} {causes[row]} {fillers[row]}" for row in range(1000)]
    labels = np.where((causes != "hello") != (random.random(1000) < 0.1), "yes", "no")
    assert mine(texts, labels, given=["refund"])[0].term in ("mould", "hello")


def test_a_word_is_mined_with_the_near_words_that_go_with_its_label():
    moves = ["falls", "drops", "slides", "rises"]
    words = [*moves * 12, *["holds"] * 60]
    texts = [f"Share {row} {word}" for row, word in enumerate(words)]
    labels = ["bad" if word in moves[:3] else "good" for word in words]

    def embed(rows):
        return np.array([[x in moves, x in ("share", "holds")] for x in rows], dtype=float)

    mined = {frozenset(each.term.split(", ")) for each in mine(texts, labels, embed=embed)}
    assert frozenset(moves[:3]) in mined


def test_clusters_find_a_cause_that_has_no_term():
    _, labels = make_rows(400)
    marks = [f"{row} {'!' if label == 'urgent' else '.'}" for row, label in enumerate(labels)]

    def embed(rows):
        noise = np.random.default_rng(0).normal(size=(len(rows), 2)) / 9
        return np.array([[1.0, 0] if "!" in text else [0, 1.0] for text in rows]) + noise

    assert not mine(marks, labels)
    patterns = mine(marks, labels, 2, embed)
    assert len(patterns) == 2
    for pattern in patterns:
        assert len({labels[row] for row in pattern.rows}) == 1
    assert {x[-1] for x in patterns[0].unlike}.isdisjoint(x[-1] for x in patterns[0].excerpts)


def test_a_pattern_shows_different_passages_unless_one_is_stock_wording():
    late = [f"Order {row} came late." for row in range(12)]
    kettle, stock = ["Kettle dented."] * 8, ["Sent from a phone."] * 20
    texts = [f"Case {row}. {x}" for row, x in enumerate([*late, *kettle, *stock, *[""] * 60])]
    shown = {pattern.excerpts for pattern in mine(texts, ["a"] * 40 + ["b"] * 60, 20)}
    assert {frozenset(x.split()[-1] for x in each): len(each) for each in shown} == {
        frozenset(["phone."]): 1,
        frozenset(["late."]): 6,
    }


def test_with_a_focus_only_patterns_of_that_class_are_mined():
    kinds = ["refund"] * 20 + ["hello"] * 14 + ["mixed"] * 100
    texts = [f"Case {row} {kind}" for row, kind in enumerate(kinds)]
    labels = outcomes(training_data(texts, [1] * 20 + [0] * 14 + [0, 1] * 50, None, None, []))
    passages, none = Passages(texts, None), np.zeros(len(texts), dtype=bool)
    wanted = {"refund hello": labels, "refund": labels.toward(1, 2), "hello": labels.toward(0, 2)}
    for terms, own in wanted.items():
        found = Miner(passages, [], 0).patterns(Residual(own), none)
        assert {each.term for each in found} - {"mixed"} == set(terms.split())


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [1 / 40] * 40])
def test_lucky_groups_seldom_pass_the_first_bar_however_rare_the_classes(shares):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("bcfhjkmpq"), 6)) for _ in range(500)]
    texts = [" ".join(random.choice(words, 6)) for _ in range(600)]
    passages = Passages(texts, None)
    holds = (passages.terms.holds @ passages.rows).T.astype(float)
    holds = holds[:, holds.sum(axis=0) >= 3]
    labels = outcomes(
        training_data(texts, random.choice(len(shares), 600, p=shares), None, "classification", [])
    )
    bars = Miner(passages, [], 0).bars(labels, 0)
    shuffled = (Residual(labels[random.permutation(600)]) for _ in range(200))
    assert 0 < np.mean([x.evidence_of_each(holds).max() >= bars[0] for x in shuffled]) < 0.12
    assert bars[9] < bars[0] < 4.5


def test_among_many_classes_themes_come_first_and_a_passage_may_have_several():
    things, states = ["card", "transfer", "refund", "cash"], ["pending", "declined", "doubled"]
    labels = [f"{at} {state}" for at in range(4) for state in range(3)] * 10
    texts = [
        f"{row} {things[int(x[0])]} is {states[int(x[2])]}{' alas' * (x == '0 0' and row < 60)}"
        for row, x in enumerate(labels)
    ]
    terms = [each.term for each in mine(texts, labels, 5)]
    assert set(terms) & set(things)
    assert set(terms) & set(states)
    assert set(terms) <= {*things, *states}


def test_among_many_classes_a_listed_theme_is_not_named_again():
    labels = [f"{at} {state}" for at in range(5) for state in range(2)] * 10
    texts = [
        f"{row} {'abcde'[int(x[0])] * 3} {'yz'[int(x[2])] * 3}" for row, x in enumerate(labels)
    ]
    data, passages = training_data(texts, labels, None, None, []), Passages(texts, None)
    miner = Miner(passages, data.target.classes, 0)
    miner.skip_like([listed := np.array(["aaa" in text for text in texts])])
    terms = {x.term for x in islice(miner.patterns(Residual(outcomes(data)), listed), 20)}
    assert any("bbb" in term for term in terms)
    assert not any("aaa" in term for term in terms)
