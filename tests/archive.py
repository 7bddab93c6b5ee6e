"""Messages on known topics, with an embedder and a reader for them. They test logic alone."""

import zlib

import numpy as np
from scripted import Script, WordModel
from sklearn.preprocessing import normalize

import featopt

TOPICS = ["refund", "broken", "late", "thanks"]
FILLER = [f"w{number}" for number in range(60)]
REFUND = featopt.Feature(name="refund", description="The text says refund.")
# No embedding shows it, and the reader only guesses.
VAGUE = featopt.Feature(name="vague", description="The text is vague.")


def messages(count, seed=0, filler=FILLER):
    random = np.random.default_rng(seed)
    return [
        " ".join([*random.choice(filler, 5), *(x for x in TOPICS if random.random() < 0.15)])
        for _ in range(count)
    ]


def noise(*words):
    return np.random.default_rng(zlib.crc32(" ".join(words).encode()))


class WordEmbedder:
    name = "words"
    identity = {"name": name}  # noqa: RUF012

    def __init__(self, *_):
        self._known = {}

    def __call__(self, texts):
        vectors = [sum(map(self._of, text.strip(".").split() or [""])) for text in texts]
        return normalize(vectors).astype(np.float32) if vectors else np.zeros((0, 96), np.float32)

    def _of(self, word):
        if word not in self._known:
            self._known[word] = noise(word).normal(size=96) + 0.5 * (word in FILLER)
        return self._known[word]


class NoisyModel(WordModel):
    def __init__(self, name, spread=1.0):
        super().__init__(name)
        self.spread = spread

    def judge(self, texts, statements):
        odds, tokens = super().judge(texts, statements)
        errors = np.array([noise(self.name, *x).normal() for x in zip(texts, statements)])  # noqa: B905
        is_vague = np.array([each == VAGUE.description for each in statements])
        return np.where(is_vague, 2 * errors - 1, odds + self.spread * errors), tokens


def install(monkeypatch, spread=1.0):
    """As the defaults. Returns the cascade's three models."""
    models = {}
    monkeypatch.setenv("FEATOPT_EMBEDDER", WordEmbedder.name)
    monkeypatch.setattr("featopt.engines.embedded.encoders.SentenceEncoder", WordEmbedder)
    monkeypatch.setattr(
        "featopt.readers.choose.entailment_model",
        lambda name, _dtype=None: models.setdefault(name, NoisyModel(name, spread)),
    )
    return models


def fitted(features=(REFUND,), count=500, **options):
    texts = messages(count)
    labels = ["urgent" if "refund" in text else "calm" for text in texts]
    options = {"lm": Script().lm(), "reader": "entailment", "n_features": len(features)} | options
    return featopt.optimize(texts, labels, task="Is it urgent?", features=features, **options)


def n_asked(models):
    return sum(len(each.asked) for each in models.values())
