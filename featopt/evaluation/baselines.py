"""What plain models reach on the same rows, to judge the features against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack, issparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from featopt.data.dataset import UNSPACED_LETTERS, Dataset
from featopt.data.splits import folds
from featopt.evaluation.decision import best_priors
from featopt.evaluation.linear import fit_on
from featopt.evaluation.metrics import Metric

_STRENGTHS = (0.3, 3.0, 30.0)  # inverse penalties
_TUNING_ROWS = 5000


def constant_outputs(class_shares: list[float], train: Dataset, test: Dataset) -> np.ndarray:
    """The commonest label, or the mean score, for every row."""
    usual = class_shares or np.average(train.targets, weights=train.weights)
    return np.full((len(test), *np.shape(usual)), usual)


def length_outputs(train: Dataset, test: Dataset, metric: Metric) -> np.ndarray:
    known, unseen = (np.log1p([[len(text)] for text in part.texts]) for part in (train, test))
    return fit_on(known, train).serving(metric, known, train).decided_on(unseen, test)


def controls_outputs(train: Dataset, test: Dataset, metric: Metric) -> np.ndarray:
    known, unseen = (np.zeros((len(part), 0)) for part in (train, test))
    return fit_on(known, train).serving(metric, known, train).decided_on(unseen, test)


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
    strength, priors = best_settings(train, known, metric)
    weights, intercepts = train.target.fit(known, train.targets, strength, train.weights)
    return train.target.with_priors(train.target.link(unseen @ weights.T + intercepts), priors)


def best_settings(train: Dataset, vectors: Any, metric: Metric) -> tuple[float, list[float]]:
    """The inverse penalty, and the priors that set the thresholds."""
    sample = np.flatnonzero(np.random.default_rng(0).permutation(len(train)) < _TUNING_ROWS)
    data, masks = train.take(sample), [x[sample] for x in folds(train)]
    inputs = _narrowed(vectors[sample]) if issparse(vectors) else vectors[sample]

    def validated(strength: float) -> tuple[float, float, list[float]]:
        outputs = held_out_outputs(data, inputs, masks, strength)
        priors = best_priors(data, outputs, metric)
        decided = data.target.with_priors(outputs, priors)
        return metric.score(data.targets, decided, data.weights), strength, priors

    return max(map(validated, _STRENGTHS), key=lambda tried: tried[0])[1:]


def _narrowed(vectors: Any) -> Any:
    """Most terms are in one row alone. Under a ridge penalty, those of a row act as one column."""
    counts = np.bincount(vectors.indices, minlength=vectors.shape[1])
    own = np.sqrt(np.ravel(vectors[:, counts == 1].power(2).sum(axis=1)))
    return hstack([vectors[:, counts > 1], diags_array(own)], format="csr")


def held_out_outputs(
    data: Dataset, inputs: Any, masks: Sequence[np.ndarray], strength: float
) -> np.ndarray:
    target, outputs = data.target, np.zeros_like(data.target.ideal_outputs(data.targets))
    for held in (mask for mask in masks if mask.any() and not mask.all()):
        rest = data.take(np.flatnonzero(~held))
        weights, intercepts = target.fit(inputs[~held], rest.targets, strength, rest.weights)
        outputs[held] = target.link(inputs[held] @ weights.T + intercepts)
    return outputs
