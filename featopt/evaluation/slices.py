"""Every text's values by calendar period or by segment, and a test for change."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from featopt.errors import InputError
from featopt.evaluation.resampling import SIGNIFICANCE

PERIODS = {"day": "D", "week": "W-SUN", "month": "M", "quarter": "Q", "year": "Y"}

_MOST_WEEKS, _MOST_PERIODS = 26, 400
_TABLES, _FEWEST_EXPECTED = 9999, 5


def periods_of(times: np.ndarray, period: str | None) -> pd.Categorical:
    """In order, with empty ones between. A week runs from Monday, and is named by that day.
    Each number, such as that of a survey's wave, is a period of its own."""
    if period is not None and str(period).lower() not in PERIODS:
        raise InputError(f"`period` must be one of {', '.join(PERIODS)}, not {period!r:.40}.")
    if pd.isna(times).all():
        raise InputError("Every `time` is empty.")
    if times.dtype == float:
        if period:
            raise InputError("`period` needs dates, and `time` holds numbers.")
        own, every = pd.Index(times), pd.Index(times).dropna().unique().sort_values()
        names = [f"{each:.12g}" for each in every]
    else:
        dates = pd.DatetimeIndex(times)
        period = (period or _usual_period(dates.dropna().unique())).lower()
        own = dates.to_period(PERIODS[period])
        every = pd.period_range(own.min(), own.max())
        names = [name.partition("/")[0] for name in every.astype(str)]
    if len(every) > _MOST_PERIODS:
        raise InputError(
            f"`time` spans {len(every):,} periods, from {names[0]} to {names[-1]}, and the limit "
            f"is {_MOST_PERIODS}. Pass a longer `period`, or check those two."
        )
    return pd.Categorical.from_codes(every.get_indexer(own), names, ordered=True)


def _usual_period(dates: pd.DatetimeIndex) -> str:
    """A date that is given as a month, a quarter or a year is read as its first day."""
    for period, fewest in (("year", 2), ("quarter", 3), ("month", 1)):
        if len(dates) >= fewest and (dates.to_period(PERIODS[period]).start_time == dates).all():
            return period
    return "week" if dates.max() - dates.min() <= pd.Timedelta(weeks=_MOST_WEEKS) else "month"


def slice_table(values: pd.DataFrame, slices: pd.Categorical, shares: list[str]) -> pd.DataFrame:
    """A row for each column and slice. `shares` are the columns of yes or no, which get Wilson's
    interval. The others get a mean, with Student's."""
    parts = []
    for name, column in values.items():
        groups = column.groupby(slices, observed=False)
        count, mean = groups.count(), groups.mean()
        if name in shares:
            pull = stats.norm.isf(SIGNIFICANCE / 2) ** 2 / count
            middle = (mean + pull / 2) / (1 + pull)
            half = np.sqrt(pull * (mean * (1 - mean) + pull / 4)) / (1 + pull)
        else:
            middle, half = mean, stats.t.isf(SIGNIFICANCE / 2, count - 1) * groups.sem()
        own = {"texts": count, "value": mean, "low": middle - half, "high": middle + half}
        parts.append(pd.DataFrame(own).rename_axis("slice").reset_index().assign(feature=name))
    return pd.concat(parts, ignore_index=True)[
        ["feature", "slice", "texts", "value", "low", "high"]
    ]


def p_values_of_change(
    values: pd.DataFrame, slices: pd.Categorical, shares: list[str]
) -> Iterator[float]:
    """For each column, that it is the same in every slice."""
    for name, column in values.items():
        is_known = column.notna().to_numpy() & (slices.codes >= 0)
        own, codes = column.to_numpy()[is_known], slices.codes[is_known]
        if min(len(np.unique(own)), len(np.unique(codes))) < 2:
            yield 1.0
        elif name in shares:
            yield _of_counts(stats.contingency.crosstab(own > 0.5, codes).count)
        else:
            yield float(stats.kruskal(*(own[codes == each] for each in np.unique(codes))).pvalue)


def _of_counts(counts: np.ndarray) -> float:
    """Pearson's test. Where slices are thin, by random tables with the same totals."""
    found = stats.chi2_contingency(counts, correction=False)
    if (expected := found.expected_freq).min() >= _FEWEST_EXPECTED:
        return float(found.pvalue)
    tables = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(_TABLES)
    statistics = ((tables - expected) ** 2 / expected).sum(axis=(1, 2))
    return float((1 + np.sum(statistics >= found.statistic - 1e-9)) / (1 + _TABLES))
