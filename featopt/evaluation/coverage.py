"""How many of a class's texts each feature accounts for, and how many none does."""

import numpy as np
import pydantic

from featopt.evaluation.effects import mean_of
from featopt.evaluation.resampling import Figure, Resamples


class Covers(pydantic.BaseModel, frozen=True):
    """A feature's share of the texts in a class, and of the other texts."""

    inside: Figure
    outside: Figure

    @property
    def difference(self) -> Figure:
        return self.inside.minus(self.outside)


class Cover(pydantic.BaseModel, frozen=True):
    """Shares of one class's texts, by how many of the features that raise it they have."""

    features: list[str]
    none: Figure
    several: Figure


def covers_of(has_it: np.ndarray, is_in_class: np.ndarray, resamples: Resamples) -> Covers | None:
    """`has_it` is 1, 0 or missing."""
    is_read = ~np.isnan(has_it)
    inside, outside = (mean_of(has_it, x & is_read, resamples) for x in (is_in_class, ~is_in_class))
    return Covers(inside=inside, outside=outside) if inside and outside else None


def cover_of(
    columns: dict[str, np.ndarray], is_in_class: np.ndarray, resamples: Resamples
) -> Cover | None:
    counts = np.nansum(list(columns.values()), axis=0)
    none, several = (mean_of(x, is_in_class, resamples) for x in (counts == 0, counts > 1))
    return Cover(features=list(columns), none=none, several=several) if none and several else None
