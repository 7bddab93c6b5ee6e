"""What plain models reach on the same rows, to judge the features against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from featopt.data.dataset import UNSPACED_LETTERS
from featopt.evaluation.linear import apply_fit, fit_linear, penalised_fit
from featopt.evaluation.metrics import Metric

_STRENGTHS = (0.3, 3.0, 30.0)  # inverse penalties
_TUNING_ROWS = 5000


def length_outputs(
    train: Sequence[str], targets: np.ndarray, n_classes: int, test: Sequence[str]
) -> np.ndarray:
    def lengths(texts: Sequence[str]) -> np.ndarray:
        return np.log1p([[len(text)] for text in texts])

    return fit_linear(lengths(train), targets, n_classes).outputs(lengths(test))


def tfidf_vectors(train: Sequence[str], test: Sequence[str]) -> tuple[Any, Any]:
    # Any single mark counts as a word, so that no text, in any script, is without one.
    word = rf"[^\W{UNSPACED_LETTERS}]+|\S"
    vectorizer = TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, max_features=50_000, token_pattern=word
    )
    return vectorizer.fit_transform(train), vectorizer.transform(test)


def tuned_outputs(
    train: Any,
    targets: np.ndarray,
    n_classes: int,
    test: Any,
    metric: Metric,
    folds: Sequence[np.ndarray],
) -> np.ndarray:
    """A linear model on any vectors, with the penalty that cross-validates best."""
    strength = best_strength(train, targets, n_classes, metric, folds)
    return apply_fit(test, *penalised_fit(train, targets, n_classes, strength))


def best_strength(
    train: Any, targets: np.ndarray, n_classes: int, metric: Metric, folds: Sequence[np.ndarray]
) -> float:
    sample = np.random.default_rng(0).permutation(len(targets)) < _TUNING_ROWS

    def validated(strength: float) -> float:
        outputs = np.zeros((len(targets), n_classes) if n_classes else len(targets))
        for fold in folds:
            held, rest = fold & sample, ~fold & sample
            if held.any() and rest.any():
                fitted = penalised_fit(train[rest], targets[rest], n_classes, strength)
                outputs[held] = apply_fit(train[held], *fitted)
        return metric.score(targets[sample], outputs[sample])

    return max(_STRENGTHS, key=validated)
