"""What a result keeps of its holdout: the scores, and each column's test."""

import numpy as np
import pydantic

from featopt.evaluation.resampling import SIGNIFICANCE

PLACEBO = "placebo"
CONSTANTS = (MAJORITY, MEAN) = ("majority", "mean")  # one answer for every text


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
    interval: tuple[float, float]  # it holds 0 exactly where the p-value is over 0.05
    p_value: float  # two-sided, and Holm-corrected for the number of columns


class Holdout(_Figures, frozen=True):
    """Intervals are of 95%. All figures are weighted to stand for the data as it came."""

    metric: str
    rows: int
    score: float
    interval: tuple[float, float]
    baselines: dict[str, Baseline]
    p_value: float  # of the lead over chance or over a constant answer, whichever is larger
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
