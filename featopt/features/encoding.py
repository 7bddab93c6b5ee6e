"""Between a feature's typed values and its numeric columns. Missing is NaN."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from featopt.features.feature import Feature

DEFAULT_CUT = 0.5


def encode(feature: Feature, value: bool | float | str) -> list[float]:
    if feature.type == "literal":
        return [float(value == category) for category in feature.values]
    return [float(value)]


def all_columns(features: Sequence[Feature]) -> list[str]:
    return [column for feature in features for column in feature.columns]


def column_places(features: Sequence[Feature]) -> list[slice]:
    """Where each feature's columns lie among those of them all."""
    ends = accumulate((len(feature.columns) for feature in features), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


def is_scored(feature: Feature) -> bool:
    """Whether its value is a yes or a no that a reader may give as a probability."""
    return feature.type == "bool" and not feature.code


def apply_cuts(
    features: Sequence[Feature], raw: pd.DataFrame, cuts: Mapping[str, float]
) -> pd.DataFrame:
    """From a reader's raw scores to values: yes or no, one category, or a whole level.

    A score far from the cut still moves with the text's mood, and a linear model would predict
    from that. So nothing of it is kept but the side that it is on.
    """
    values = raw[all_columns(features)].astype(float)
    for feature in (each for each in features if not each.code):
        scores = values[feature.columns].to_numpy()
        if feature.type == "bool":
            decided = scores > cuts.get(feature.name, DEFAULT_CUT)
        elif feature.type == "literal":
            decided = np.eye(len(feature.values))[scores.argmax(axis=1)]
        else:
            decided = scores.round() if feature.type == "int" else scores
        values[feature.columns] = np.where(np.isnan(scores), np.nan, decided)
    return values


def typed_table(features: Sequence[Feature], table: pd.DataFrame) -> pd.DataFrame:
    """One bool, number or category per feature: the likeliest, if the table holds raw scores."""
    columns = {feature.name: _typed(feature, table[feature.columns]) for feature in features}
    return pd.DataFrame(columns, index=table.index)


def _typed(feature: Feature, columns: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    numbers = columns.to_numpy(dtype=float)
    missing = np.isnan(numbers).any(axis=1)
    if feature.type == "literal":
        return pd.Categorical.from_codes(np.where(missing, -1, numbers.argmax(1)), feature.values)
    if feature.type == "bool":
        return pd.arrays.BooleanArray(numbers[:, 0] > DEFAULT_CUT, missing)
    if feature.type == "int":
        return pd.array(numbers[:, 0].round(), dtype="Int64")
    return pd.array(numbers[:, 0], dtype="float64")
