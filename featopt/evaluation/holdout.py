"""The scoring of the holdout, with its uncertainty."""

from collections.abc import Mapping

import numpy as np
import pydantic

from featopt.data.dataset import rows_by_group
from featopt.evaluation.association import holm, unit_columns
from featopt.evaluation.metrics import Metric

_RESAMPLES = 1000
SIGNIFICANCE = 0.05
PLACEBO = "placebo"


class _Figures(pydantic.BaseModel, frozen=True):
    # A scorer can be undefined on a small holdout, and JSON has no NaN.
    @pydantic.field_validator(
        "score",
        "interval",
        "lead",
        "lead_interval",
        "gain",
        "gain_interval",
        mode="before",
        check_fields=False,
    )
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


class EncoderGain(_Figures, frozen=True):
    """The features and an encoder together."""

    score: float
    interval: tuple[float, float]
    gain: float  # this score minus that of the features alone: what the opaque part adds
    gain_interval: tuple[float, float]


class Association(pydantic.BaseModel, frozen=True):
    """A column's ranks against one class or the score. The sign is its direction."""

    label: str
    correlation: float
    interval: tuple[float, float]
    p_value: float  # two-sided, and Holm-corrected for the number of columns


class Holdout(_Figures, frozen=True):
    """Intervals are 95% bootstrap percentiles. Repeats and groups are resampled whole."""

    metric: str
    rows: int
    score: float
    interval: tuple[float, float]
    baselines: dict[str, Baseline]
    p_value: float  # of a one-sided permutation test against chance
    beats_chance: bool
    mean_absolute_error: float | None  # for a score
    associations: dict[str, Association]  # by column
    with_encoder: EncoderGain | None = None
    looks: int = 1  # scorings of these rows, this one included
    placebo_p_value: float | None = None  # the same test against chance, of the placebo baseline

    @property
    def reader_leaks(self) -> bool:
        """Whether statements that are true of no text beat chance through this reader."""
        return self.placebo_p_value is not None and self.placebo_p_value <= SIGNIFICANCE

    @property
    def is_untouched(self) -> bool:
        """False once the features were chosen by someone who had seen a score on these rows."""
        return self.looks == 1


class HoldoutRows:
    """One set of resamples and shuffles, so that all comparisons are paired.

    `group_ids` gives the rows that belong together one number. The two rows of a pair are
    neighbours.
    """

    def __init__(
        self,
        targets: np.ndarray,
        group_ids: np.ndarray,
        seed: int,
        weights: np.ndarray | None = None,
        is_paired: bool = False,
    ) -> None:
        random, members = np.random.default_rng(seed), rows_by_group(group_ids)

        def rows_of(chosen: np.ndarray) -> np.ndarray:
            return np.concatenate([members[group] for group in chosen])

        count, in_place = len(members), np.argsort(np.concatenate(members))
        self._targets, self._weights, self._width = targets, weights, 1 + is_paired
        self._resamples = [rows_of(random.integers(count, size=count)) for _ in range(_RESAMPLES)]
        if is_paired:  # by chance, either text would win
            rows, groups = np.arange(len(targets)), np.unique(group_ids, return_inverse=True)[1]
            self._shuffles = [
                rows ^ x[groups] for x in random.integers(2, size=(_RESAMPLES, count))
            ]
        else:
            orders = (random.permutation(count) for _ in range(_RESAMPLES))
            self._shuffles = [rows_of(order)[in_place] for order in orders]

    def _weights_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self._weights is None else self._weights[rows]

    def score(
        self,
        metric: Metric,
        outputs: np.ndarray,
        baselines: Mapping[str, np.ndarray],
        associations: dict[str, Association],
        outputs_with_encoder: np.ndarray | None = None,
    ) -> Holdout:
        targets = self._targets

        def scored(predicted: np.ndarray, rows: np.ndarray | slice = slice(None)) -> float:
            return metric.score(targets[rows], predicted, self._weights_of(rows))

        def resampled(predicted: np.ndarray) -> np.ndarray:
            return np.array([scored(predicted[at], at) for at in self._resamples])

        score, spread = scored(outputs), resampled(outputs)

        def baseline(own_score: float, own_spread: np.ndarray, paired: bool = True) -> Baseline:
            return Baseline(
                score=own_score,
                interval=_interval(own_spread),
                lead=score - own_score,
                lead_interval=_interval(spread - (own_spread if paired else own_score)),
            )

        def shuffled(predicted: np.ndarray) -> np.ndarray:
            """Chance is the same predictions, handed to the wrong rows."""
            return np.array([scored(predicted, rows) for rows in self._shuffles])

        by_chance = shuffled(outputs)
        p_value = _share_reaching(by_chance, score)
        compared = {"chance": baseline(float(by_chance.mean()), by_chance, paired=False)}
        for name, predicted in baselines.items():
            compared[name] = baseline(scored(predicted), resampled(predicted))
        placebo_p_value = None
        if PLACEBO in baselines:
            placebo_p_value = _share_reaching(shuffled(baselines[PLACEBO]), compared[PLACEBO].score)
        with_encoder = None
        if outputs_with_encoder is not None:
            both = scored(outputs_with_encoder)
            both_spread = resampled(outputs_with_encoder)
            with_encoder = EncoderGain(
                score=both,
                interval=_interval(both_spread),
                gain=both - score,
                gain_interval=_interval(both_spread - spread),
            )
        return Holdout(
            metric=metric.name,
            rows=len(targets) // self._width,
            score=score,
            interval=_interval(spread),
            baselines=compared,
            p_value=p_value,
            beats_chance=p_value <= SIGNIFICANCE,
            mean_absolute_error=np.average(np.abs(outputs - targets), weights=self._weights)
            if outputs.ndim == 1
            else None,
            associations=associations,
            with_encoder=with_encoder,
            placebo_p_value=placebo_p_value,
        )

    def associations(
        self, names: list[str], against: list[str], values: np.ndarray, labels: np.ndarray
    ) -> dict[str, Association]:
        """Each column of `values` against the same column of `labels`."""

        def paired(value_rows: np.ndarray | slice, label_rows: np.ndarray | slice) -> np.ndarray:
            weights = self._weights_of(label_rows)
            own, theirs = (
                unit_columns(x, weights) for x in (values[value_rows], labels[label_rows])
            )
            return (own * theirs).sum(axis=0)

        found = paired(slice(None), slice(None))
        spread = np.array([paired(rows, rows) for rows in self._resamples])
        by_chance = np.abs([paired(slice(None), rows) for rows in self._shuffles])
        p_values = holm([_share_reaching(by_chance[:, at], abs(r)) for at, r in enumerate(found)])
        return {
            name: Association(
                label=against[at],
                correlation=found[at],
                interval=_interval(spread[:, at]),
                p_value=p_values[at],
            )
            for at, name in enumerate(names)
        }


def _share_reaching(by_chance: np.ndarray, observed: float) -> float:
    # Written as "not below", so that an undefined score counts against the claim.
    return float((1 + np.sum(~(by_chance < observed - 1e-12))) / (1 + len(by_chance)))


def _interval(scores: np.ndarray) -> tuple[float, float]:
    defined = scores[np.isfinite(scores)]
    low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)
