"""The holdout's score, beside that of chance and of each baseline."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from featopt.data.dataset import Dataset
from featopt.evaluation.holdout import CONSTANTS, PLACEBO, Baseline, EncoderGain, Holdout
from featopt.evaluation.metrics import Metric, limits_of
from featopt.evaluation.resampling import SIGNIFICANCE, Figure, Resamples, p_value_of

_SHUFFLES = 200
_MADE_UP_ROWS = 2


@dataclass(frozen=True)
class _Scores:
    """Under the rows' own weights, and under each set of the resamples'."""

    value: float
    drawn: np.ndarray
    left_out: np.ndarray

    def __sub__(self, other: "_Scores | float") -> "_Scores":
        other = other if isinstance(other, _Scores) else _Scores(other, *np.full(2, other))
        return _Scores(
            self.value - other.value, self.drawn - other.drawn, self.left_out - other.left_out
        )


class Scorer:
    """Scores any model's outputs on the same resamples of some rows."""

    def __init__(self, data: Dataset, metric: Metric, seed: int = 0) -> None:
        self._data, self._metric, self._resamples = data, metric, Resamples(data, seed)
        self._limits = limits_of(metric.name)
        everything, strata = np.ones(len(data)), data.strata
        # A rare class's few groups decide much of a score, however many groups the others have.
        self._mass = 1 / np.bincount(strata)[strata] if data.target.is_drawn_evenly else everything
        usual = np.zeros(strata.max() + 1)
        for stratum in np.unique(strata):
            usual[stratum] = self._resamples.usual_weight(strata == stratum, everything)
        self._made_up_labels = self._evenly(strata, purpose=2)
        size = self._made_up_labels.shape
        own = self._resamples.random(3).exponential(size=size) * usual[strata[self._made_up_labels]]
        self._made_up_weights = own

    def figure(self, outputs: np.ndarray) -> Figure:
        return self._figure(self._scores(outputs), self._limits)

    def holdout(
        self,
        outputs: np.ndarray,
        baselines: Mapping[str, np.ndarray],
        outputs_with_encoder: np.ndarray | None = None,
    ) -> Holdout:
        data, own, limits = self._data, self._scores(outputs), self._limits
        others = {name: self._scores(each) for name, each in baselines.items()}
        compared = {"chance": self._chance(outputs, own)}
        for name, scores in others.items():
            found, lead = self._figure(scores, limits), self._figure(own - scores)
            compared[name] = Baseline(
                score=found.value,
                interval=found.interval,
                lead=lead.value,
                lead_interval=lead.interval,
            )
        p_value = max(_p_value(compared[x]) for x in ("chance", *CONSTANTS) if x in compared)
        placebo = others.get(PLACEBO)
        with_encoder = None
        if outputs_with_encoder is not None:
            scores = self._scores(outputs_with_encoder)
            both, gain = self._figure(scores, limits), self._figure(scores - own)
            with_encoder = EncoderGain(
                score=both.value,
                interval=both.interval,
                gain=gain.value,
                gain_interval=gain.interval,
            )
        error = np.abs(outputs - data.targets) if outputs.ndim == 1 else None
        return Holdout(
            metric=self._metric.name,
            rows=len(data) // (1 + data.target.is_paired),
            score=own.value,
            interval=self._figure(own, limits).interval,
            baselines=compared,
            p_value=p_value,
            beats_chance=p_value <= SIGNIFICANCE,
            mean_absolute_error=None if error is None else np.average(error, weights=data.weights),
            associations={},
            with_encoder=with_encoder,
            placebo_p_value=_p_value(self._chance(baselines[PLACEBO], placebo))
            if placebo
            else None,
        )

    def _scores(self, outputs: np.ndarray) -> _Scores:
        """A made-up row has the label of one row, and the outputs of another."""
        data, resamples, score = self._data, self._resamples, self._metric.score
        possible = self._possible(outputs)
        predicted = self._evenly(data.target.strata(data.target.predict(possible)), purpose=4)
        made_up = zip(self._made_up_labels, predicted, self._made_up_weights, strict=True)
        drawn = [
            score(
                np.concatenate([data.targets, data.targets[labels]]),
                np.concatenate([outputs, possible[rows]]),
                np.concatenate([weights, more]),
            )
            for weights, (labels, rows, more) in zip(resamples.drawn, made_up, strict=True)
        ]
        left_out = [
            score(data.targets[x > 0], outputs[x > 0], x[x > 0]) for x in resamples.left_out
        ]
        value = score(data.targets, outputs, data.weights)
        return _Scores(value, np.array(drawn), np.array(left_out))

    def _possible(self, outputs: np.ndarray) -> np.ndarray:
        """A model that gives all these rows one of two classes may still give others the second.
        With many classes, such made-up hits would lift the whole interval above the truth."""
        target = self._data.target
        if not target.is_two_sided or (outputs == outputs[0]).all():
            return outputs
        absent = np.setdiff1d(self._data.targets, target.predict(outputs))
        return np.vstack([outputs, (target.ideal_outputs(absent) + outputs.mean(axis=0)) / 2])

    def _chance(self, outputs: np.ndarray, own: _Scores) -> Baseline:
        """The same predictions, handed to rows at random."""
        data, weights = self._data, self._resamples.weights
        draws = self._resamples.random(5).choice(
            len(data), (_SHUFFLES, len(data)), p=weights / weights.sum()
        )
        scores = np.array(
            [self._metric.score(data.targets, outputs[x], data.weights) for x in draws]
        )
        scores = scores[np.isfinite(scores)] if np.isfinite(scores).any() else scores
        low, high = np.quantile(scores, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2])
        lead = self._figure(own - (score := float(scores.mean())))
        # On a handful of rows, luck alone reaches further than their resamples show.
        least = min(lead.interval[0], own.value - high)
        return Baseline(
            score=score,
            interval=(low, high),
            lead=lead.value,
            lead_interval=(least, lead.interval[1]),
        )

    def _figure(self, scores: _Scores, limits: tuple[float, float] = (-np.inf, np.inf)) -> Figure:
        spread = (scores.drawn, scores.left_out, self._mass, limits)
        return Figure(value=scores.value, interval=self._resamples.interval(scores.value, *spread))

    def _evenly(self, strata: np.ndarray, purpose: int) -> np.ndarray:
        """Rows for each resample, of any stratum as likely as of another."""
        chances = 1 / np.bincount(strata)[strata]
        size = (self._resamples.count, _MADE_UP_ROWS)
        return self._resamples.random(purpose).choice(len(strata), size, p=chances / chances.sum())


def _p_value(baseline: Baseline) -> float:
    return p_value_of(round(baseline.lead, 12), baseline.lead_interval)
