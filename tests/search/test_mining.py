"""Which groups of sentences are offered to be named."""

import numpy as np
from scripted import make_rows

from featopt.data.dataset import training_data
from featopt.search.pooled.example_sets import ExampleSets


def mine(texts, labels, count=4, embed=None, errors=None):
    sets = ExampleSets(training_data(texts, labels, None, None, []), embed, 0)
    return [pattern for each in sets.mined(1, count, errors) for pattern in each.patterns]


def test_a_labels_own_name_is_not_mined():
    texts, labels = make_rows()
    patterns = mine(list(map(" ".join, zip(texts, labels, strict=True))), labels)
    assert {pattern.term for pattern in patterns} == {"refund", "broken", "hello", "thanks"}


def test_errors_decide_which_pattern_comes_first():
    texts, labels = make_rows()
    for word in ("broken", "hello"):
        assert mine(texts, labels, errors=np.array([word in x for x in texts]))[0].term == word


def test_neighbourhoods_find_what_no_term_does():
    _, labels = make_rows()
    marks = [f"{row} {'!' if label == 'urgent' else '.'}" for row, label in enumerate(labels)]

    def embed(rows):
        return np.array([[1.0, 0] if "!" in text else [0, 1.0] for text in rows])

    assert not mine(marks, labels)
    patterns = mine(marks, labels, 2, embed)
    assert len(patterns) == 2
    for pattern in patterns:
        assert len({labels[row] for row in pattern.rows}) == 1


def test_a_pattern_shows_different_sentences_unless_one_is_stock_wording():
    late = [f"Order {row} came late. No. {row}." for row in range(5)]
    kettle, stock = ["Kettle dented."] * 5, ["Sent from a phone."] * 20
    endings = [*late, *kettle, *stock, *[""] * 30]
    texts = [f"Case {row}. {ending}" for row, ending in enumerate(endings)]
    shown = {pattern.excerpts for pattern in mine(texts, ["a"] * 30 + ["b"] * 30, 20)}
    assert shown == {("Sent from a phone.",), tuple(f"Order {x} came late." for x in range(4))}
