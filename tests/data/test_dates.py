"""Dates as people and programs write them."""

import numpy as np
import pandas as pd
import pytest
from exports import TEXTS, checked, cycled, saved

from featopt.errors import InputError

DAYS = pd.date_range("2020-11-20", periods=60, freq="3D")
MONTHS = pd.date_range("2019-06-01", periods=60, freq="MS")


def times(cells, **options):
    return checked(TEXTS, cycled("ab"), time=cycled(cells), **options).covariates["time"]


@pytest.mark.parametrize(
    ("dates", "written"),
    [
        *(
            (MONTHS, x)
            for x in ("{:%m.%Y}", "{0.month}/{0.year}", "{:%Y%m}", "{:%B %Y}", "{:%Y.%m}")
        ),
        *((DAYS, x) for x in ("{:%d%m%Y}", "{:%m%d%Y}", "{:%Y%m%d}", "{:%d%m%y}", "{:%y/%m/%d}")),
        *((DAYS, x) for x in ("{:%d.%m.%y}", "{:%d-%b-%y}", "{:%a %d/%m/%Y}", "{:%b %d, %Y}")),
        (MONTHS[7:].append(MONTHS[7:14]), "{:%m%Y}"),
        (DAYS + pd.Timedelta("9h"), "{:%d%m%Y%H%M%S}"),
        (DAYS, "{0.day}. {0.month}. {0.year}"),
        (DAYS + pd.Timedelta("14:05:00"), "{0.month}/{0.day}/{0.year} {0:%I:%M %p}"),
        (DAYS - pd.Timedelta("1h"), lambda x: f"{x + pd.Timedelta('1h'):%d/%m/%Y %H:%M} +0100"),
        (DAYS, lambda x: f"{x:%Y-%m-%d}" if x.day % 2 else f"{x:%d/%m/%Y}"),
        (DAYS, lambda x: int(x.timestamp())),
        (DAYS + pd.Timedelta("8h"), lambda x: 25569 + x.timestamp() / 86400),
        (DAYS, lambda x: int(x.timestamp() * 1000)),
    ],
)
def test_a_column_that_leaves_no_doubt_is_read(tmp_path, dates, written):
    cells = list(map(written if callable(written) else written.format, dates))
    columns = {"text": TEXTS, "label": cycled("ab"), "day": cells}
    in_file = saved(path := tmp_path / "a.csv", columns, time="day").covariates["time"]
    assert np.array_equal(in_file, dates)
    assert np.array_equal(times(pd.read_csv(path).day), dates)  # which drops zeros from numbers


@pytest.mark.parametrize(
    "numbers",
    [range(60), range(1990, 2050), range(52070, 52130), range(100100, 100160), np.arange(60) / 7],
)
def test_other_numbers_stay_numbers(numbers):
    assert times(numbers).tolist() == list(numbers)


@pytest.mark.parametrize(
    ("cells", "message", "form", "first"),
    [
        (
            ["01/02/2024 9:30", "03/02/2024"],
            "01 February 2024 or 02 January",
            "%d/%m/%Y",
            "2024-02-01T09:30",
        ),
        (["01022024", "03022024"], "--date-format %m%d%Y", "%m%d%Y", "2024-01-02"),
        (["11.23", "01.24"], "row 0 is no date", "%m.%y", "2023-11-01"),
        (["1123", "0124"], "row 0 is no date", "%m%y", "2023-11-01"),
        (["9:30 02/01/2024", "9:30 13/01/2024"], "no date", "%H:%M %d/%m/%Y", "2024-01-02T09:30"),
        (["Nov-23", "Jan-24"], "row 0 is no date", "%b-%y", "2023-11-01"),
    ],
)
def test_a_date_in_doubt_is_settled_by_an_option(cells, message, form, first):
    with pytest.raises(InputError, match=message):
        times(cells)
    assert times(cells, date_format=form)[0] == np.datetime64(first)


@pytest.mark.parametrize("cell", ["02/25/2021", "soon", "now", "11:35", "3 Jan", "9999-12-31", "0"])
def test_a_cell_unlike_the_others_is_named_by_its_line(tmp_path, cell):
    cells = [*DAYS.strftime("%d/%m/%Y")[:59], cell]
    columns = {"text": TEXTS, "label": cycled("ab"), "day": cells}
    with pytest.raises(InputError, match=r"in line 61 is no date.* --missing"):
        saved(path := tmp_path / "a.csv", columns, time="day")
    assert np.array_equal(saved(path, time="day", missing=cell).covariates["time"], DAYS[:59])


@pytest.mark.parametrize(("written", "slip"), [("%d%m%Y", "31022021"), ("%m.%Y", "13.2021")])
def test_one_slip_does_not_turn_dates_into_numbers(written, slip):
    with pytest.raises(InputError, match="row 59 is no date"):
        times([*DAYS.strftime(written)[:59], slip])
