"""Scores of a model's outputs. Higher is always better."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import get_scorer

from featopt.data.dataset import Dataset
from featopt.errors import InputError
from featopt.targets.base import Target
from featopt.targets.labels import name_some

_IS_SHARE = re.compile(
    r"(macro_f1|(balanced_)?accuracy|average_precision|roc_auc\w*"
    r"|(f1|precision|recall|jaccard)(_(macro|micro|samples|weighted))?)$"
)
_REPEATED_ROWS = 4000


@dataclass(frozen=True)
class Metric:
    """`score` takes class numbers and their probabilities, or true and predicted scores, and
    then any weights of the rows."""

    name: str
    score: Callable[..., float]


def limits_of(metric: str) -> tuple[float, float]:
    if metric.startswith("neg_"):
        return -np.inf, 0
    if _IS_SHARE.match(metric):
        return 0, 1
    return (-1, 1) if metric == "spearman" else (-np.inf, np.inf)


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
        scorer, trial = get_scorer(scoring), target.made_up()
        ideal, ones = target.ideal_outputs(trial), np.ones(len(trial))
        score(trial, ideal, ones if is_weighted else None)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"scoring={scoring!r} cannot score these labels: {error}") from None
    try:
        takes_weights = score(trial, ideal, ones) is not None
    except (ValueError, TypeError):
        takes_weights = False

    def score_or_nan(
        targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        if weights is not None and not takes_weights:
            rows = _repeated_by(weights)
            targets, outputs, weights = targets[rows], outputs[rows], None
        try:
            return score(targets, outputs, weights)
        except ValueError:
            return np.nan

    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", repr(scoring))
    return Metric(name, score_or_nan)


def _repeated_by(weights: np.ndarray) -> np.ndarray:
    """Rows, each about as often as its weight says, for a scorer that takes no weights."""
    total = len(weights) * max(_REPEATED_ROWS // len(weights), 2)
    ends = np.round(np.r_[0, np.cumsum(weights)] * total / weights.sum())
    return np.repeat(np.arange(len(weights)), np.diff(ends).astype(int))


def check_scorable(metric: Metric, rows: Dataset) -> None:
    """Some scorers need every class, and a rare one may be absent from the rows of a trial."""
    absent, ideal = rows.target.rarer_than(1, rows.targets), rows.target.ideal_outputs(rows.targets)
    if absent and np.isnan(metric.score(rows.targets, ideal)):
        raise InputError(
            f"{metric.name} is undefined on the rows that score a trial, which lack "
            f"{name_some(absent)}. Drop the rarest classes, or use another `scoring`."
        )
