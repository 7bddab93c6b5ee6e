"""Scores of a model's outputs. Higher is always better."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import get_scorer

from featopt.data.dataset import Dataset
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import name_some


@dataclass(frozen=True)
class Metric:
    """`score` takes class numbers and their probabilities, or true and predicted scores, and
    then any weights of the rows."""

    name: str
    score: Callable[..., float]


def choose_metric(
    scoring: str | Callable[..., float] | None, target: Target, is_weighted: bool = False
) -> Metric:
    """The target's default, or any scikit-learn scorer, tried out on made-up rows."""
    if scoring is None or scoring == target.metric:
        return Metric(target.metric, target.score)

    def score(targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None) -> float:
        more = {} if weights is None else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):  # a resample may lack a class
            return float(scorer(*target.for_scorer(targets, outputs), **more))

    try:
        scorer = get_scorer(scoring)
        trial = target.made_up()
        score(trial, target.ideal_outputs(trial), np.ones(len(trial)) if is_weighted else None)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"scoring={scoring!r} cannot score these labels: {error}") from None

    def score_or_nan(
        targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        try:
            return score(targets, outputs, weights)
        except ValueError:
            return np.nan

    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", repr(scoring))
    return Metric(name, score_or_nan)


def check_scorable(metric: Metric, rows: Dataset) -> None:
    """Some scorers need every class, and a rare one may be absent from the rows of a trial."""
    absent, ideal = rows.target.rarer_than(1, rows.targets), rows.target.ideal_outputs(rows.targets)
    if absent and np.isnan(metric.score(rows.targets, ideal)):
        raise InputError(
            f"{metric.name} is undefined on the rows that score a trial, which lack "
            f"{name_some(absent)}. Drop the rarest classes, or use another `scoring`."
        )
