"""Many classes: a long list, and each text read only for those near it."""

from string import ascii_lowercase

import numpy as np
import pytest
from scripted import Script, WordModel, judged_by
from sklearn.preprocessing import normalize

import featopt
from featopt.readers.shortlist import NEAREST

TOPICS = [f"topic{letter}{letter}x" for letter in ascii_lowercase[:24]]


class TopicEmbedder:
    name = "topics"
    identity = {"name": name}  # noqa: RUF012

    def __call__(self, texts):
        exact = np.array([[topic in text for topic in TOPICS] for text in texts], dtype=float)
        own = [np.random.default_rng(list(text.encode())).random(len(TOPICS)) for text in texts]
        return normalize(exact + np.array(own) / 9)


def test_the_list_grows_with_the_classes_and_a_stored_result_reads_as_it_did(monkeypatch, tmp_path):
    reader = WordModel("reader")
    judged_by(monkeypatch, WordModel("judge"))
    monkeypatch.setattr("featopt.readers.choose.entailment_model", lambda *_: reader)
    monkeypatch.setattr(
        "featopt.engines.embedded.encoders.SentenceEncoder", lambda _: TopicEmbedder()
    )
    texts = [f"Message {row} {TOPICS[row % 24]}" for row in range(480)]
    labels = [f"class {ascii_lowercase[row % 24]}" for row in range(480)]
    options = {"lm": Script().lm(), "reader": "words", "embedder": "topics", "run_dir": tmp_path}
    method = featopt.Pooled(
        opposites=0, screen_rows=16, select_rows=32, patterns_per_set=9, rounds=1
    )
    result = featopt.optimize(texts, labels, task="Which?", method=method, **options)
    assert len(result.features) >= 23
    assert result.holdout.score == pytest.approx(1)
    assert "by class" in str(result)

    for number, each in enumerate([result, featopt.load(tmp_path)]):
        reader.asked.clear()
        assert each.predict([f"New {number} {TOPICS[3]}"]).tolist() == ["class d"]
        assert len(reader.asked) == NEAREST
    added = result.refit(add="The text mentions New.")
    assert added.transform([f"New {TOPICS[3]}"]).iloc[0, -1] == 1


def test_a_number_of_features_that_the_user_set_does_not_grow():
    def most(method, n_features=None):
        return method.at_effort("quick", n_features, ["hi"], 77).n_features

    assert (most(featopt.Pooled()), most(featopt.Pooled(), 5)) == (100, 5)
    assert most(featopt.Pooled(n_features=12)) == 12
