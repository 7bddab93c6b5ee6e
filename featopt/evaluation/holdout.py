"""The one scoring of the holdout, with its uncertainty."""

from collections.abc import Mapping

import numpy as np
import pydantic

from featopt.evaluation.metrics import Metric

_RESAMPLES = 1000
_SIGNIFICANCE = 0.05


class _Figures(pydantic.BaseModel, frozen=True):
    # A scorer can be undefined on a small holdout, and JSON has no NaN.
    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _null_is_nan(cls, given: object) -> object:
        if isinstance(given, list):
            return [np.nan if item is None else item for item in given]
        return np.nan if given is None else given


class Baseline(_Figures, frozen=True):
    score: float
    interval: tuple[float, float]
    lead: float  # the features' score minus this one
    lead_interval: tuple[float, float]  # paired: both are scored on the same resamples


class Holdout(_Figures, frozen=True):
    """Intervals are 95% bootstrap percentiles. Repeats and groups are resampled whole."""

    metric: str
    rows: int
    score: float
    interval: tuple[float, float]
    baselines: dict[str, Baseline]
    p_value: float  # of a one-sided permutation test against chance
    beats_chance: bool


def score_holdout(
    metric: Metric,
    targets: np.ndarray,
    units: np.ndarray,
    outputs: np.ndarray,
    baselines: Mapping[str, np.ndarray],
    seed: int,
) -> Holdout:
    """`units` gives the rows that belong together one number."""
    random = np.random.default_rng(seed)
    members = rows_by_unit(units)
    resamples = [
        np.concatenate([members[unit] for unit in random.integers(len(members), size=len(members))])
        for _ in range(_RESAMPLES)
    ]

    def resampled(predictions: np.ndarray) -> np.ndarray:
        return np.array([metric.score(targets[rows], predictions[rows]) for rows in resamples])

    def shuffled() -> np.ndarray:
        return np.concatenate([members[unit] for unit in random.permutation(len(members))])

    score, spread = metric.score(targets, outputs), resampled(outputs)

    def baseline(own_score: float, own_spread: np.ndarray) -> Baseline:
        return Baseline(
            score=own_score,
            interval=_interval(own_spread),
            lead=score - own_score,
            lead_interval=_interval(spread - own_spread),
        )

    # Chance is the same predictions, handed to the wrong rows.
    in_order = np.concatenate(members)
    by_chance = np.array(
        [metric.score(targets[shuffled()], outputs[in_order]) for _ in range(_RESAMPLES)]
    )
    p_value = (1 + np.sum(~(by_chance < score - 1e-12))) / (1 + _RESAMPLES)
    compared = {"chance": baseline(float(by_chance.mean()), by_chance)}
    for name, predictions in baselines.items():
        compared[name] = baseline(metric.score(targets, predictions), resampled(predictions))
    return Holdout(
        metric=metric.name,
        rows=len(targets),
        score=score,
        interval=_interval(spread),
        baselines=compared,
        p_value=p_value,
        beats_chance=bool(p_value <= _SIGNIFICANCE),
    )


def rows_by_unit(units: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(units, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(units[order])) + 1)


def _interval(scores: np.ndarray) -> tuple[float, float]:
    defined = scores[np.isfinite(scores)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)
