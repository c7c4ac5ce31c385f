"""Dates and times in tables."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.io.tables import Table, TableSpec
from distcachalot.io.tables.time_columns import DATE_COLUMN, create_time_column
from tests.strategies import mutate_bytes

SPEC = TableSpec("times", [create_time_column("time"), DATE_COLUMN], [("time",)])
SPELLINGS = [
    "2024-06-13 12:00:01",
    "2024-06-13T12:00:01,0Z",
    "2024/6/13 12:00:01",
    "2024-06-13 14:00:01 UTC+2",
    "2024-06-13 09:00:01 GMT-0300",
    "2024-06-13 17:30:01+05:30",
    "2024-06-13 14:00:01 (UTC+02:00)",
    "2024-06-13 12:00:01 UTC",
    "20240613T120001Z",
    "20240613_120001",
    "20240613 120001",
    "20240613120001",
    "20240613.120001",
    "2024-06-13_12-00-01",
    "13/06/2024 12:00:01",
    "6/13/2024 12:00:01 PM",
    "6/13/24 12:00:01 p.m.",
    "13.6.2024 12.00.01",
    "13. 6. 2024, 12:00:01",
    "13-Jun-24 12:00:01",
    "13JUN2024 12:00:01",
    "June 13th, 2024 12:00:01",
    "Thu, 13 Jun 2024 12:00:01 +0000",
    "Thu Jun 13 12:00:01 2024",
    "12:00:01 13-Jun-2024",
    "12:00:01 2024-06-13",
    "1718280001",
]


def parse_times(**columns):
    return Table.from_source(pd.DataFrame(columns), SPEC).parse_times("time")


def assert_times(times, *expected_times):
    assert_array_equal(times, np.array(expected_times, "M8[ns]"))


@pytest.mark.parametrize("text", SPELLINGS)
def test_spelling_gives_same_time(text):
    assert_times(parse_times(time=[text]), "2024-06-13T12:00:01")


@pytest.mark.parametrize(
    "columns",
    [
        {"Time (GMT)": "2024-06-13 12:00:01"},
        {"Time (UTC+2)": "2024-06-13 14:00:01"},
        {"Time (UTC-03:30)": "2024-06-13 12:00:01Z"},
        {"Date": "2024-06-13 12:00:01"},
        {"Date": "20240613", "Time": "120001"},
        {"Date": 20240613.0, "Time": 120001.0},
        {"Date": "2024-06-13", "Time (s)": 43201},
        {"Date": "2024-06-13", "Time": "14:00:01 UTC+2"},
        {"Date": pd.Timestamp("2024-06-13"), "Time": "12:00:01"},
        {"Date": "2024-01-01", "Time": "2024-06-13 12:00:01"},
        {"Date (dd/mm/yyyy)": "13/06/24", "Time (hh:mm:ss)": "12:00:01"},
        {"Date (dd/mm/yy)": "13/06/24", "Time": "12:00:01"},
        {"Time (yy-mm-dd HH:MM:SS.FFF)": "24-06-13 12:00:01"},
        {"Time (UTC+2)": pd.Timestamp("2024-06-13 14:00:01")},
        {"time_ms": 1718280001000},
    ],
    ids=str,
)
def test_headings_and_date_column_give_same_time(columns):
    times = parse_times(**{heading: [value] for heading, value in columns.items()})
    assert_times(times, "2024-06-13T12:00:01")


def test_iso_date_is_not_reordered_in_day_first_column():
    times = parse_times(time=["13/06/2024 10:00", "2024-06-01 10:00", "02/06/2024 10:00"])
    assert_times(times, "2024-06-13T10", "2024-06-01T10", "2024-06-02T10")


@pytest.mark.parametrize("template", ["{}/06/24 10:00", "24-06-{} 10:00"])
def test_consecutive_days_resolve_two_digit_year(template):
    times = parse_times(time=[template.format(day) for day in (13, 14, 15)])
    assert_times(times, "2024-06-13T10", "2024-06-14T10", "2024-06-15T10")


def test_clock_numbers_regain_leading_zeros():
    times = parse_times(date=[20240613] * 2, time=[95959, 100000])
    assert_times(times, "2024-06-13T09:59:59", "2024-06-13T10")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": ["24-06-01 12:00:00"]}, "ambiguous order"),
        ({"time": ["13/06/2024 12:00", "06/14/2024 12:00"]}, "ambiguous order"),
        ({"time": ["2024-06-13 12:00:00 CEST"]}, "with an offset"),
        ({"time": ["2024-06-13 25:00:00"]}, "is not a time"),
        ({"time": ["2024-02-30 12:00:00"]}, "has no date"),
        ({"time": ["2024-06-13 12:00:00+25:00"]}, "is not a time"),
        ({"time": ["15/06/23 12:00", "15/07/24 12:00"]}, "ambiguous order"),
        ({"time": ["13.06.23 12:00", "13.06.24 12:00"]}, "ambiguous order"),
        ({"time": ["01062024"]}, "may be a date"),
        ({"time": ["20240613"]}, "no time of day"),
        ({"time": ["2024-06-13 12:00:00", "17"]}, "line 3"),
        ({"time": [45456.5, 45456.5001]}, "day number"),
        ({"time": [739416.5]}, "day number"),
        ({"time": [1718280001000]}, "too large for seconds"),
        ({"date": ["2024-06-13"], "time": [43200]}, "ambiguous beside a date"),
        ({"date": ["2024-06-13"], "time": ["00:01.5"]}, "known format|not a time"),
    ],
    ids=str,
)
def test_ambiguous_or_invalid_time_is_refused(columns, message):
    with pytest.raises(dc.InputError, match=message):
        parse_times(**columns)


@given(
    st.lists(st.datetimes(datetime(1970, 1, 2), datetime(2068, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y"]),
    st.sampled_from([" %H:%M:%S.%f%z", " %I:%M:%S.%f %p %z", "T%H%M%S.%f%z"]),
    st.integers(-48, 56),
)
def test_formatted_time_round_trips_or_is_ambiguous(times, date_format, clock_format, quarters):
    zone = timezone(timedelta(minutes=15 * quarters))
    local_times = [time.replace(tzinfo=UTC).astimezone(zone) for time in times]
    texts = [time.strftime(date_format + clock_format) for time in local_times]
    is_ambiguous = "/" in date_format and all(time.day <= 12 for time in local_times)
    if is_ambiguous and any(time.day != time.month for time in local_times):
        with pytest.raises(dc.InputError, match="ambiguous"):
            parse_times(time=texts)
    else:
        assert_times(parse_times(time=texts), *times)


@given(mutate_bytes(st.sampled_from([text.encode() for text in SPELLINGS])))
def test_mutated_time_gives_value_or_input_error(content):
    with suppress(dc.InputError):
        assert np.isfinite(parse_times(time=[content.decode("latin-1")])).all()
