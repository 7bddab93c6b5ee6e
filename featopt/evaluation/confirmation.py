"""Whether each column goes with the label, on rows that did not choose it."""

import numpy as np
from scipy.stats import fisher_exact, norm

from featopt.data.dataset import Dataset
from featopt.evaluation.association import compared_columns, holm, unit_columns
from featopt.evaluation.effects import covariances, made_up_moments, moments
from featopt.evaluation.holdout import Association
from featopt.evaluation.resampling import SIGNIFICANCE, Figure, Resamples


def associations_of(
    names: list[str], values: np.ndarray, outputs: np.ndarray, data: Dataset, resamples: Resamples
) -> dict[str, Association]:
    """The training rows say which of the `outputs` each column is tested against, so the test is
    not chosen to pass."""
    roots = np.sqrt(resamples.weights)[:, None]
    own, labels = (unit_columns(x, data.weights) / roots for x in compared_columns(values, data))
    spare = len(data) - int(np.count_nonzero(np.ptp(data.controls, axis=0)))
    tested = [
        _tested(x, y, len(data) / max(spare, 1), resamples)
        for x, y in zip(own.T, labels[:, outputs].T, strict=True)
    ]
    p_values = holm([p for _, p in tested])
    return {
        name: Association(
            label=str(data.target.output_names[output]),
            correlation=found.value,
            interval=_agreeing(found, p),
            p_value=p,
        )
        for name, output, (found, _), p in zip(names, outputs, tested, p_values, strict=True)
    }


def _tested(
    x: np.ndarray, y: np.ndarray, inflation: float, resamples: Resamples
) -> tuple[Figure, float]:
    """Of columns that are centred, and whose weighted squares add up to 1."""
    if not (x.any() and y.any()):
        return Figure(value=0, interval=(-1, 1)), 1.0
    weights, terms, mass = resamples.weights, moments(x, y), np.abs(x)
    found = resamples.figure(terms, made_up_moments(x, y, resamples), _correlation, mass, (-1, 1))
    # A score test. The rows' own variance is too small where a rare feature's few rows happen to
    # agree, so that under independence is its floor.
    observed = np.sum(np.bincount(resamples.units, weights * x * y) ** 2)
    rows_a_unit = len(x) / (resamples.units.max() + 1)
    expected = np.sum((weights * y) ** 2) / weights.sum() * rows_a_unit
    variance = max(observed, expected) * inflation
    with np.errstate(all="ignore"):
        left_out = np.nan_to_num(_correlation((resamples.left_out @ terms).T), posinf=0, neginf=0)
    excess = resamples.excess(found.value, left_out, variance, mass)
    design_effect = resamples.design_effect(x, y)
    by_groups = max(variance + excess, expected * inflation * design_effect)
    p_value = float(2 * norm.sf(abs(found.value) / np.sqrt(by_groups)))
    # The score of k rows that agree is at most the root of k, however rare the feature and class.
    if len(np.unique(x.round(9))) == len(np.unique(y.round(9))) == 2:
        alike = max(1 + excess / variance, design_effect) * rows_a_unit * inflation
        p_value = min(p_value, _exact(x * np.sign(found.value) > 0, y > 0, weights, alike))
    low, high = found.value + (np.array(found.interval) - found.value) * np.sqrt(inflation)
    widened = Figure(value=found.value, interval=(max(low, -1), min(high, 1)))
    return widened, p_value


def _exact(x: np.ndarray, y: np.ndarray, weights: np.ndarray, alike: float) -> float:
    """Fisher's test that `x` goes with `y`, doubled. Each `alike` rows count as one, and unequal
    weights leave fewer still. Counts are rounded against the finding."""
    table = []
    for side, round_has, round_lacks in ((y, np.floor, np.ceil), (~y, np.ceil, np.floor)):
        own = weights[side]
        rows, share = own.sum() ** 2 / (own @ own) / alike, np.average(x[side], weights=own)
        has, lacks = np.round([rows * share, rows * (1 - share)], 1)
        table.append([round_has(has), round_lacks(lacks)])
    return min(2 * float(fisher_exact(table, "greater").pvalue), 1)


def _correlation(sums: np.ndarray) -> np.ndarray:
    xx, xy, yy = covariances(sums)
    return np.where(xx * yy > 1e-12 / sums[0] ** 2, xy / np.sqrt(xx * yy), 0).clip(-1, 1)


def _agreeing(found: Figure, p_value: float) -> tuple[float, float]:
    """The interval, made to hold 0 exactly where the corrected test does not rule 0 out."""
    (low, high), value = found.interval, found.value
    if p_value > SIGNIFICANCE:
        return found.with_zero().interval
    least = value * SIGNIFICANCE
    return (max(low, least), high) if value > 0 else (low, min(high, least))
