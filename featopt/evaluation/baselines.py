"""What plain models reach on the same rows, to judge the features against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from featopt.data.dataset import UNSPACED_LETTERS, Dataset
from featopt.data.splits import folds
from featopt.evaluation.linear import fit_linear
from featopt.evaluation.metrics import Metric

_STRENGTHS = (0.3, 3.0, 30.0)  # inverse penalties
_TUNING_ROWS = 5000


def length_outputs(train: Dataset, test: Sequence[str]) -> np.ndarray:
    known, unseen = (np.log1p([[len(text)] for text in texts]) for texts in (train.texts, test))
    return fit_linear(known, train.targets, train.target).outputs(unseen)


def tfidf_vectors(train: Sequence[str], test: Sequence[str]) -> tuple[Any, Any]:
    # Any single mark counts as a word, so that no text, in any script, is without one.
    word = rf"[^\W{UNSPACED_LETTERS}]+|\S"
    vectorizer = TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, max_features=50_000, token_pattern=word
    )
    return vectorizer.fit_transform(train), vectorizer.transform(test)


def tuned_outputs(train: Dataset, known: Any, unseen: Any, metric: Metric) -> np.ndarray:
    """A linear model on any vectors, with the penalty that cross-validates best."""
    weights, intercepts = train.target.fit(
        known, train.targets, best_strength(train, known, metric)
    )
    return train.target.link(unseen @ weights.T + intercepts)


def best_strength(train: Dataset, vectors: Any, metric: Metric) -> float:
    target, targets, masks = train.target, train.targets, folds(train)
    sample = np.random.default_rng(0).permutation(len(train)) < _TUNING_ROWS

    def validated(strength: float) -> float:
        outputs = np.zeros_like(target.ideal_outputs(targets))
        for fold in masks:
            held, rest = fold & sample, ~fold & sample
            if held.any() and rest.any():
                weights, intercepts = target.fit(vectors[rest], targets[rest], strength)
                outputs[held] = target.link(vectors[held] @ weights.T + intercepts)
        return metric.score(targets[sample], outputs[sample])

    return max(_STRENGTHS, key=validated)
