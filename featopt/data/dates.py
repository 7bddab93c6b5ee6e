"""A column of times: dates as people and programs write them, or numbers."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from featopt.data.numeric import NO_VALUE, NumericColumn
from featopt.errors import InputError
from featopt.targets.cells import as_text

# A date in digits that does not open with its year, and the rest. pandas reads all others alone.
_IN_DIGITS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)\w*\W+)?"
    r"((?:\d\d?[./ -]+){1,2}\d\d(?:\d\d)?|\d{5,8})(?![\d:/-]|\.\d)\.?(.*)$"
)
# pandas would make up a day for these, or guess the order of day and month.
_NO_DAY = r"\D*|[\d.]{,5}|\d+:\S+\D*|\d+ ?[AaPp][Mm]|(.*[^\d./-])?\d\d?[./-]\d\d?[./-]\d.*"
# As numbers, 10.2020 and 2020.10 have lost their last 0.
_WITH_ZEROS = {r"\d\d?\.\d{4}": "{:.4f}", r"\d{4}\.0\d": "{:.2f}"}
_ORDERS = (
    "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%m/%Y",
    "%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m", "%m%Y", "%d%m%y", "%m%d%y", "%y%m%d",
)  # fmt: skip
_OFFSET = re.compile(r"(\d:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?(?:Z|(?:GMT)?[+-]\d\d(?::?\d\d)?)")
_YEARS, _DECADE = (1600, 2200), pd.Timedelta(days=3653)
# Counts that are dates: a spreadsheet's days from 2000 to 2040, and Unix time from 1989 to 2033.
_COUNTS = [
    ("D", "1899-12-30", 36526, 51136),
    *((x, "unix", 6e8 * 1000**at, 2e9 * 1000**at) for at, x in enumerate(("s", "ms", "us", "ns"))),
]


def as_local(cells: pd.Series) -> pd.Series:
    """Without their offsets, so that a time lies in the day that its own clock showed."""

    def local(cell: Any) -> Any:
        if isinstance(cell, datetime):
            return cell.replace(tzinfo=None)
        return _OFFSET.sub(r"\1", cell) if isinstance(cell, str) else cell

    return pd.Series(list(map(local, cells)), cells.index, object, cells.name)


def read_times(cells: pd.Series, form: str | None) -> np.ndarray:
    """`form` is a format of `strptime`, or "number"."""
    numeric = NumericColumn(cells, "The time")
    if form == "number" or cells.isna().all():
        return numeric.values()
    text = cells.map(lambda cell: str(as_text(cell)).strip()).astype(object).reset_index(drop=True)
    text = text[~text.str.casefold().isin(NO_VALUE)]
    are_numbers = not (numeric.strays or form)
    for unit, origin, low, high in _COUNTS if are_numbers else ():
        if (counts := pd.Series(numeric.values())).dropna().between(low, high).all():
            dates = pd.to_datetime(counts, unit=unit, origin=origin)
            return dates.dt.round("ms").to_numpy("datetime64[us]")
    for shape, written in _WITH_ZEROS.items() if are_numbers else ():
        if text.str.fullmatch(shape).any():
            text = pd.Series(numeric.values()).dropna().map(written.format).astype(object)
    readings = _readings(text, form)
    if are_numbers and not _must_be_dates(text, readings):
        return numeric.values()
    dates = _only_reading(readings, text, numeric)
    return dates.reindex(range(len(cells))).dt.tz_localize(None).to_numpy("datetime64[us]")


def _only_reading(
    readings: dict[str, pd.Series], text: pd.Series, numeric: NumericColumn
) -> pd.Series:
    fitting = {name: dates for name, dates in readings.items() if dates.notna().all()}
    fitting = {x: y for x, y in fitting.items() if "%Y" in x} or fitting  # 072023 is no 20 July
    if not fitting:
        at = min(readings.values(), key=lambda dates: dates.isna().sum()).isna().idxmax()
        raise InputError(
            f"{numeric.name_cell(at)} is no date like 2024-01-31, or like the others. Correct it, "
            "or pass --date-format, such as %m.%y or number. If it means no date, pass --missing "
            f"{text[at]!r:.40}."
        )
    # 24/01/13 and 24/01/31 are 18 days apart, and not 18 years. But months often come as their 1st.
    longest = max(5 * min(x.max() - x.min() for x in fitting.values()), _DECADE)
    (one, dates), *others = (
        (x, y) for x, y in fitting.items() if y.max() - y.min() <= longest or y.dt.day.max() == 1
    )
    for other, rival in ((x, y) for x, y in others if not y.equals(dates)):
        at = (rival != dates).idxmax()
        raise InputError(
            f"{numeric.name_cell(at)} could be {dates[at]:%d %B %Y} or {rival[at]:%d %B %Y}. "
            f"Pass --date-format {one} or --date-format {other}."
        )
    return dates


def _readings(text: pd.Series, form: str | None) -> dict[str, pd.Series]:
    """The dates by each order of day, month and year, with NaT where that order does not fit."""
    if form and form not in _ORDERS:
        return {form: _parsed(text, form)}
    spaced = text.str.replace(r"^(\d{7,8})(\d{4}|\d{6})$", r"\1 \2", regex=True)  # with the hour
    found = spaced.str.extract(_IN_DIGITS).dropna()
    digits = found[0].str.replace(r"[./ -]+", "/", regex=True)
    digits = digits.str.replace(r"\b(\d|\d{5}|\d{7})\b", r"0\1", regex=True)
    rest = text.drop(found.index)
    rest = _parsed(rest.mask(rest.str.fullmatch(_NO_DAY)), "mixed")
    readings = {}
    for order in [form] if form else _ORDERS:
        days = _parsed(digits.where(digits.str.len() == len(order) + 2 * ("Y" in order)), order)
        whole = _parsed(days.dt.strftime("%Y-%m-%d").astype(object).str.cat(found[1]), "mixed")
        readings[order] = whole.reindex(text.index).fillna(rest)
    return readings


def _parsed(text: pd.Series, form: str) -> pd.Series:
    try:
        dates = pd.to_datetime(text, format=form, utc=True, errors="coerce").dt.as_unit("us")
    except (ValueError, re.error) as error:
        raise InputError(f"--date-format cannot be {form!r}: {error}") from None
    return dates.where(dates.dt.year.between(*_YEARS))


def _must_be_dates(text: pd.Series, readings: dict[str, pd.Series]) -> bool:
    """Of cells that are numbers. Short ones may fit a format by chance, over many decades."""
    if text.str.fullmatch(r"(\d\d?\.|0?[1-9]|1[0-2])\d\d").mean() > 0.5:
        return text.str[-2:].nunique() <= 12  # 07.23, 0723 or 23.09, which need a format
    if text.str.fullmatch(r"\d{4}(\.\d)?").all():  # years, or their quarters
        return False
    spans = (dates.max() - dates.min() for dates in readings.values() if dates.notna().mean() > 0.8)
    return any(span < 4 * _DECADE or text.str.len().max() > 6 for span in spans)
