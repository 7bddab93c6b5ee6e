"""Key words, which tell many classes apart where themes do not."""

import random

import numpy as np
import pytest
from scripted import Script, make_rows, named, run

import featopt
from featopt import Pooled
from featopt.evaluation.residual import Outcomes
from featopt.features.built_in import is_built_in
from featopt.features.key_words import key_word_feature
from featopt.readers.sandbox import measure
from featopt.report.tables import feature_table
from featopt.search.pooled.key_words import KeyWords

FRUIT = ["apple", "pear", "plum", "fig", "lime", "melon", "mango", "peach", "grape", "lemon"]
FILLER = ["today", "friend", "shop", "basket", "street", "market", "little", "nice"]


def orders():
    """Two more classes have no word of their own."""
    draw, texts = random.Random(0), []
    for row in range(360):
        fruit = [x + draw.choice(["", "s"]) for x in FRUIT[row % 12 :][:1]]
        texts.append(" ".join([*draw.sample(FILLER, 2), *fruit, str(row)]))
    return texts, [f"aisle {row % 12}" for row in range(360)]


def chosen(texts, labels, listed=None, embed=None):
    columns = np.equal.outer(np.array(labels), np.unique(labels)).astype(float)
    outcomes = Outcomes(columns - columns.mean(axis=0), np.zeros((len(texts), 0)), None, None)
    listed = np.zeros((len(texts), 0)) if listed is None else listed
    miner = KeyWords(texts, outcomes, listed, embed, seed=0)
    return [frozenset(miner.words(each)) for each in miner.groups(np.arange(len(texts)))]


def test_spellings_come_together_and_filler_stays_out():
    assert set(chosen(*orders())) == {frozenset([x, x + "s"]) for x in FRUIT}


def test_shuffled_labels_seldom_give_a_word():
    texts, labels = orders()
    runs = [chosen(texts, random.Random(seed).sample(labels, len(labels))) for seed in range(20)]
    assert sum(map(bool, runs)) <= 3


def test_a_synonym_joins_only_if_it_goes_with_the_same_class():
    texts, labels = orders()
    texts = [x.replace("figs", "dates") for x in texts]

    def embed(words):
        return np.array([[x in ("fig", "dates", "shop")] for x in words], dtype=float)

    assert frozenset(["fig", "dates"]) in chosen(texts, labels, embed=embed)


def test_no_word_repeats_a_listed_feature():
    texts, labels = orders()
    listed = np.array([["pear" in x and row > 40] for row, x in enumerate(texts)], dtype=float)
    assert not any("pear" in each for each in chosen(texts, labels, listed))


@pytest.mark.parametrize("texts", [["1 2"] * 360, ["\u82f9\u679c", "\u68a8\u5b50"] * 180])
def test_texts_without_spaced_words_give_none(texts):
    assert chosen(texts, orders()[1]) == []


def test_the_code_finds_whole_words_in_any_case_as_the_sandbox_does():
    feature = key_word_feature(["won", "café"])
    assert feature.description == 'The text has the word "won" or "café".'
    texts = ["We WON!", "I won't", "I won\u2019t", "wonder", "A Café."]
    assert is_built_in(feature.code)
    assert not is_built_in(feature.code + "\n")
    for code in (feature.code, feature.code + "\n"):
        assert [each.value for each in measure(code, texts)] == [1, 0, 0, 0, 1]


def test_many_classes_get_key_words_by_default(tmp_path):
    script = Script(namer=lambda _: named("The text mentions pears."))
    result = run(script, orders(), method="pooled", run_dir=tmp_path, avoid=["melon"])
    found = [each for each in result.features if each.code]
    assert len(found) >= 8
    assert not any("melon" in each.description for each in result.features)
    assert result.holdout.score > 0.7
    assert not any("wrote the `code`" in each for each in result.notes)
    assert feature_table(result._state.record).frequency[[x.name for x in found]].median() > 0.9
    stored = featopt.load(tmp_path, reader=script.lm())
    assert list(stored.predict(["nice shop FIG 1", "nice shop limes 2"])) == ["aisle 3", "aisle 4"]


def test_with_few_classes_a_word_joins_for_what_no_statement_says():
    texts, labels = make_rows(400)
    labels = [label.replace("calm", "normal") for label in labels]
    texts = [f"{x.replace('hello', 'howdys')} {y}" for x, y in zip(texts, labels, strict=True)]
    script = Script(namer=lambda _: named("The text mentions a refund."))
    result = run(script, (texts, labels), method="pooled", seed=0)
    assert [each.description for each in result.features] == [
        "The text mentions a refund.",
        'The text has the word "broken".',
    ]


@pytest.mark.parametrize(
    ("n_classes", "given", "most", "places"),
    [(3, None, 10, 10), (3, 30, 30, 30), (12, None, 18, 18), (77, None, 100, 50), (77, 6, 6, 6)],
)
def test_statements_get_half_of_a_long_list_for_many_classes(n_classes, given, most, places):
    settings = Pooled().at_effort("quick", given, ["Hi."], n_classes)
    assert (settings.n_features, settings.places_for_statements()) == (most, places)
