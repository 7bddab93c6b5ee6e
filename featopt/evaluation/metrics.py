"""Scores of a model's outputs. Higher is always better."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from featopt.errors import InputError


@dataclass(frozen=True)
class Metric:
    """`score` takes class numbers and their probabilities, or true and predicted scores."""

    name: str
    score: Callable[[np.ndarray, np.ndarray], float]


def macro_f1(targets: np.ndarray, outputs: np.ndarray) -> float:
    # By hand, since resampling calls this thousands of times.
    predicted, size = outputs.argmax(axis=1), outputs.shape[1]
    hits = np.bincount(targets[targets == predicted], minlength=size)
    mentions = np.bincount(targets, minlength=size) + np.bincount(predicted, minlength=size)
    return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))


def spearman(targets: np.ndarray, outputs: np.ndarray) -> float:
    if np.ptp(targets) == 0 or np.ptp(outputs) == 0:
        return 0.0
    return float(np.corrcoef(rankdata(targets), rankdata(outputs))[0, 1])


def choose_metric(scoring: str | Callable[..., float] | None, classes: Sequence[Any]) -> Metric:
    """The default for the kind of task, or any scikit-learn scorer, tried out on made-up rows."""
    default = Metric("macro_f1", macro_f1) if classes else Metric("spearman", spearman)
    if scoring is None or scoring == default.name:
        return default
    labels = np.array(classes)

    def score(targets: np.ndarray, outputs: np.ndarray) -> float:
        model = _StoredRegressor()
        if classes:  # scikit-learn expects its own order, in which capitals come first
            model, outputs = _StoredClassifier(np.sort(labels)), outputs[:, np.argsort(labels)]
        with warnings.catch_warnings(action="ignore"):  # a resample may lack a class
            return float(scorer(model, outputs, labels[targets] if classes else targets))

    try:
        scorer = get_scorer(scoring)
        trial = np.arange(len(classes) or 3).repeat(2)
        score(trial, np.eye(len(classes))[trial] if classes else trial)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"scoring={scoring!r} cannot score these labels: {error}") from None

    def score_or_nan(targets: np.ndarray, outputs: np.ndarray) -> float:
        try:
            return score(targets, outputs)
        except ValueError:
            return np.nan

    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", repr(scoring))
    return Metric(name, score_or_nan)


# A scorer wants an estimator and its inputs. These take the outputs as inputs and hand them back.
class _StoredClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, labels: np.ndarray) -> None:
        self.labels = self.classes_ = labels

    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class _StoredRegressor(RegressorMixin, BaseEstimator):
    def predict(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


def check_scorable(metric: Metric, targets: np.ndarray, n_classes: int) -> None:
    """Some scorers need every class, and a rare one may be absent from the rows of a trial."""
    if n_classes:
        guesses = np.random.default_rng(0).dirichlet(np.ones(n_classes), len(targets))
        if np.isnan(metric.score(targets, guesses)):
            raise InputError(
                f"{metric.name} is undefined on the rows that score a trial, which hold "
                f"{len(set(targets))} of the {n_classes} classes. Drop the rarest classes, or use "
                "another `scoring`."
            )
