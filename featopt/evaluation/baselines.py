"""What plain models reach on the same rows, to judge the features against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from featopt.data.dataset import UNSPACED_LETTERS, Dataset
from featopt.data.splits import folds
from featopt.evaluation.linear import fit_on
from featopt.evaluation.metrics import Metric

_STRENGTHS = (0.3, 3.0, 30.0)  # inverse penalties
_TUNING_ROWS = 5000


def length_outputs(train: Dataset, test: Dataset) -> np.ndarray:
    known, unseen = (np.log1p([[len(text)] for text in part.texts]) for part in (train, test))
    return fit_on(known, train).outputs_on(unseen, test)


def controls_outputs(train: Dataset, test: Dataset) -> np.ndarray:
    return fit_on(np.zeros((len(train), 0)), train).outputs_on(np.zeros((len(test), 0)), test)


def tfidf_vectors(train: Sequence[str], test: Sequence[str]) -> tuple[Any, Any]:
    # Any single mark counts as a word, so that no text, in any script, is without one.
    word = rf"[^\W{UNSPACED_LETTERS}]+|\S"
    vectorizer = TfidfVectorizer(
        ngram_range=(1, 2), sublinear_tf=True, max_features=50_000, token_pattern=word
    )
    return vectorizer.fit_transform(train), vectorizer.transform(test)


def tuned_outputs(
    train: Dataset, test: Dataset, known: Any, unseen: Any, metric: Metric
) -> np.ndarray:
    """A linear model on any vectors and the controls, with the best penalty in validation."""
    known, unseen = train.inputs(known), test.inputs(unseen)
    if train.controls.size:
        scale = StandardScaler().fit(train.controls).transform
        known, unseen = (
            hstack([csr_array(vectors), csr_array(scale(part.controls))], format="csr")
            for vectors, part in ((known, train), (unseen, test))
        )
    strength = best_strength(train, known, metric)
    weights, intercepts = train.target.fit(known, train.targets, strength, train.weights)
    return train.target.link(unseen @ weights.T + intercepts)


def best_strength(train: Dataset, vectors: Any, metric: Metric) -> float:
    sample = np.flatnonzero(np.random.default_rng(0).permutation(len(train)) < _TUNING_ROWS)
    data, inputs, masks = train.take(sample), vectors[sample], [x[sample] for x in folds(train)]

    def validated(strength: float) -> float:
        return metric.score(
            data.targets, held_out_outputs(data, inputs, masks, strength), data.weights
        )

    return max(_STRENGTHS, key=validated)


def held_out_outputs(
    data: Dataset, inputs: Any, masks: Sequence[np.ndarray], strength: float
) -> np.ndarray:
    target, outputs = data.target, np.zeros_like(data.target.ideal_outputs(data.targets))
    for held in (mask for mask in masks if mask.any() and not mask.all()):
        rest = data.take(np.flatnonzero(~held))
        weights, intercepts = target.fit(inputs[~held], rest.targets, strength, rest.weights)
        outputs[held] = target.link(inputs[held] @ weights.T + intercepts)
    return outputs
