"""A feature's share, the label's rates and a feature's effect, each with its interval.

An effect is a weighted least-squares slope: the change in a class's rate, or in the mean score,
with the other features and the controls held equal.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from featopt.data.dataset import Dataset
from featopt.evaluation.association import unit_columns
from featopt.evaluation.resampling import Figure, Resamples, Z

FEWEST = 5  # rows that differ from a column's commonest value


def mean_of(
    numbers: np.ndarray, rows: np.ndarray, resamples: Resamples, is_share: bool = True
) -> Figure | None:
    """Over these `rows`. None if there are none."""
    if not rows.any():
        return None
    mass, numbers = rows / 1, np.nan_to_num(numbers / 1)
    ends = (0, 1) if is_share else (numbers.min(), numbers.max())
    made_up = resamples.made_up(_usual_weights(numbers, mass, resamples))
    return resamples.figure(
        np.column_stack([mass, mass * numbers]),
        made_up @ np.column_stack([(1, 1), ends]),
        lambda sums: sums[1] / sums[0],
        mass,
        ends,
    )


def effects_of(
    values: np.ndarray, outputs: Sequence[int], data: Dataset, resamples: Resamples
) -> list[Figure | None]:
    """Of each column on its own one of the `outputs`. None if these rows cannot tell."""
    filled = np.ma.masked_invalid(data.inputs(values))
    filled = (filled - filled.mean(axis=0)).filled(0)
    scales, weights = np.linalg.norm(filled, axis=0).clip(1e-9), resamples.weights
    controls = unit_columns(data.controls)
    design = np.column_stack(
        [filled / scales, controls[:, controls.any(axis=0)], np.ones(len(data))]
    )
    labels = data.target.ideal_outputs(data.targets).reshape(len(data), -1)[:, outputs]

    def solved(weights: np.ndarray) -> np.ndarray:
        """Its product with a label gives the coefficients."""
        weighted = design.T * weights
        return np.linalg.pinv(weighted @ design, 1e-12, hermitian=True) @ weighted

    influence = solved(weights)
    leverage = np.sum(design * influence.T, axis=1).clip(max=0.99)
    # A row that its own columns fit well hides its error, as HC2 allows for.
    errors = (labels - design @ (influence @ labels)) / np.sqrt(1 - leverage)[:, None]
    refitted = [np.sum(solved(x)[: len(scales)] * labels.T, axis=1) for x in resamples.left_out]
    left_out = np.reshape(refitted, (-1, len(scales))) / scales
    found: list[Figure | None] = []
    for at, (own, label) in enumerate(zip(influence, labels.T, strict=False)):
        counts = np.unique(filled[:, at], return_counts=True)[1]
        spare = len(data) - leverage.sum()
        if min(len(data) - counts.max(), spare) < FEWEST or not np.isclose(own @ design[:, at], 1):
            found.append(None)
            continue
        # What the other columns leave of this one, and the label as it follows that alone.
        alone = own / weights / (own @ (own / weights)) * scales[at]
        slope, error = own @ label / scales[at], errors[:, at]
        error = error - alone * (weights @ (alone * error)) / (weights @ alone**2)
        centred = label - np.average(label, weights=weights)
        found.append(
            resamples.figure(
                moments(alone, slope * alone + error),
                made_up_moments(filled[:, at], centred, resamples),
                lambda sums: covariances(sums)[1] / covariances(sums)[0],
                np.abs(alone),
                left_out=left_out[:, at],
            )
        )
    return found


def moments(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])


def covariances(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the sums of `moments`: of x with itself, of x with y, and of y with itself."""
    x, y, xx, xy, yy = sums[1:] / sums[0]
    return xx - x * x, xy - x * y, yy - y * y


def made_up_moments(x: np.ndarray, y: np.ndarray, resamples: Resamples) -> np.ndarray:
    """Of a row with the lowest `y` and one with the highest, on each side of `x`."""
    x = x - np.average(x, weights=resamples.weights)
    sides = [x[side].mean() if side.any() else 0 for side in (x <= 0, x > 0)]
    usual = _usual_weights(y, np.abs(x), resamples)
    rows = moments(np.repeat(sides, 2), np.tile([y.min(), y.max()], 2))
    return resamples.made_up(np.tile(usual, 2)) @ rows


def p_value_of_sameness(figures: Sequence[Figure], are_shares: bool = False) -> float:
    """Cochran's Q, for figures from different rows."""
    if len(figures) < 2:
        return 1.0
    table = np.array([(each.value, *each.interval) for each in figures])
    # A share's own error shrinks with it, which would raise false alarms.
    values, lows, highs = (np.arcsin(np.sqrt(table)) if are_shares else table).T
    precisions = (Z / np.maximum(highs - values, values - lows).clip(1e-6)) ** 2
    spread = precisions @ (values - np.average(values, weights=precisions)) ** 2
    return float(chi2.sf(spread, len(figures) - 1))


def _usual_weights(numbers: np.ndarray, mass: np.ndarray, resamples: Resamples) -> np.ndarray:
    """Of a low row and of a high one."""
    is_high = numbers > np.average(numbers, weights=resamples.weights)
    return np.array([resamples.usual_weight(rows, mass) for rows in (~is_high, is_high)])
