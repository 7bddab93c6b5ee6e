"""Between a feature's typed values and its numeric columns. Missing is NaN."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from featopt.features.feature import Feature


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


def chance_columns(features: Sequence[Feature], values_are_soft: bool) -> list[bool]:
    """Which of the features' columns hold probabilities."""
    return [
        values_are_soft and not each.code and each.type in ("bool", "literal")
        for each in features
        for _ in each.columns
    ]


def typed_table(features: Sequence[Feature], table: pd.DataFrame) -> pd.DataFrame:
    """One bool, number or category per feature: the likeliest, where the table holds chances."""
    columns = {feature.name: _typed(feature, table[feature.columns]) for feature in features}
    return pd.DataFrame(columns, index=table.index)


def _typed(feature: Feature, columns: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    numbers = columns.to_numpy(dtype=float)
    missing = np.isnan(numbers).any(axis=1)
    if feature.type == "literal":
        return pd.Categorical.from_codes(np.where(missing, -1, numbers.argmax(1)), feature.values)
    if feature.type == "bool":
        return pd.arrays.BooleanArray(numbers[:, 0] > 0.5, missing)
    if feature.type == "int":
        return pd.array(numbers[:, 0].round(), dtype="Int64")
    return pd.array(numbers[:, 0], dtype="float64")
