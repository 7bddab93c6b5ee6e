"""Labels that are any number of tags. `y` has a column of 0 and 1 for each tag."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin

from featopt.errors import InputError
from featopt.targets.classes import Classes
from featopt.targets.labels import MIN_PER_CLASS, Label, label_key

_YES_OR_NO = Classes([0, 1])


def split_tags(cell: str) -> list[str]:
    """At semicolons, bars or line breaks, or else at commas."""
    tags = re.split(r"[;|\n]" if re.search(r"[;|\n]", cell) else ",", cell)
    return [tag.strip() for tag in tags if tag.strip()]


def looks_joined(classes: Sequence[Label]) -> str | None:
    """A class that is several tags, each of which other classes have too."""
    parts = {x: set(map(label_key, split_tags(x))) for x in classes if isinstance(x, str)}
    uses = Counter(tag for own in parts.values() for tag in own)
    joined = (x for x, own in parts.items() if len(own) > 1 and all(uses[y] > 1 for y in own))
    return next(joined, None)


class Tags(Classes):
    """`classes` are the tags. They share the features, and each has a logistic model of its own."""

    kind, is_multilabel = "multilabel", True

    @classmethod
    def of(cls, labels: Sequence[Any], notes: list[str]) -> Self:
        if not (tags := [tag for row in labels for tag in row]):
            raise InputError("No row has a tag.")
        return super().of(tags, notes)

    def encode(self, labels: Sequence[Any]) -> ndarray:
        y = np.zeros((len(labels), len(self.classes)), dtype=int)
        rows = np.repeat(np.arange(len(labels)), list(map(len, labels)))
        y[rows, super().encode([tag for row in labels for tag in row])] = 1
        return y

    def decode(self, y: ndarray) -> list[Any]:
        return [[self.classes[at] for at in np.flatnonzero(row)] for row in y]

    def strata(self, y: ndarray) -> ndarray:
        """By each row's rarest tag."""
        return np.where(y.any(axis=1), 1 + (y / self.counts(y).clip(1)).argmax(axis=1), 0)

    def counts(self, y: ndarray) -> ndarray:
        return y.sum(axis=0)

    def check_learnable(self, y: ndarray) -> None:
        if np.minimum(self.counts(y), self.counts(1 - y)).max() < MIN_PER_CLASS:
            raise InputError(f"A tag must have {MIN_PER_CLASS} rows with it, and as many without.")

    def fit(
        self, inputs: Any, y: ndarray, strength: float = 1.0, sample_weight: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        fits = [_YES_OR_NO.fit(inputs, column, strength, sample_weight) for column in y.T]
        weights, intercepts = map(np.array, zip(*fits, strict=True))
        return weights[:, 1] - weights[:, 0], intercepts[:, 1] - intercepts[:, 0]

    @staticmethod
    def link(sums: ndarray) -> ndarray:
        return expit(sums)

    @staticmethod
    def relative(sums: ndarray) -> ndarray:
        return sums

    @staticmethod
    def prior_sums(priors: ArrayLike) -> ndarray:
        return logit(np.clip(priors, 1e-300, 1 - 1e-16))

    def ideal_outputs(self, y: ndarray) -> ndarray:
        return y.astype(float)

    def predict(self, outputs: ndarray) -> ndarray:
        return (outputs > 0.5).astype(int)

    def score(self, y: ndarray, outputs: ndarray, sample_weight: ndarray | None = None) -> float:
        predicted = self.predict(outputs)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        hits, mentions = weights @ (y * predicted), weights @ (y + predicted)
        scores = 2 * hits[mentions > 0] / mentions[mentions > 0]
        return float(scores.mean()) if len(scores) else 0.0

    def for_scorer(self, y: ndarray, outputs: ndarray) -> tuple[Any, ndarray, ndarray]:
        return _StoredTagger(len(self.classes)), outputs, y

    def made_up(self) -> ndarray:
        return np.eye(len(self.classes) + 1, len(self.classes), dtype=int).repeat(2, axis=0)

    def from_poles(self, beliefs: ndarray, y: ndarray) -> ndarray:
        return beliefs

    def for_prompts(self, y: ndarray) -> list[Label]:
        return [", ".join(map(str, tags)) or "no tag" for tags in self.decode(y)]

    def describe(self, meanings: Mapping[str, str]) -> str:
        return super().describe(meanings).replace("Labels:", "A text has any of these tags:", 1)

    def prediction_in_words(self, decided: ndarray, outputs: ndarray) -> str:
        (tags,) = self.for_prompts(self.predict(decided[None]))
        return f"{tags}; shown for {super().prediction_in_words(decided, outputs)}"


class _StoredTagger(ClassifierMixin, BaseEstimator):
    def __init__(self, n_tags: int) -> None:
        self.n_tags, self.classes_ = n_tags, np.tile([0, 1], (n_tags, 1))

    def predict(self, outputs: ndarray) -> ndarray:
        return (outputs > 0.5).astype(int)

    def predict_proba(self, outputs: ndarray) -> ndarray:
        return outputs
