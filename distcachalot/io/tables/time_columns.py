"""The times in a table: timestamps, a column of dates with one of clock times, or seconds."""

import re
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from distcachalot.io.tables.columns import Column
from distcachalot.io.tables.timestamps import FORMAT_HINT, INVALID_TIME, has_date, parse_timestamps
from distcachalot.io.tables.units import DURATION, TIME

if TYPE_CHECKING:
    from distcachalot.io.tables.table import Table

DATE_COLUMN = Column("date", ("utc_date", "gmt_date", "start_date", "begin_date"), TIME)
_TIME_SYNONYMS = ("datetime", "timestamp", "utc_time", "utc_datetime", "gmt_time", "utc", "gmt")

_NUMERIC_PATTERN = "[+−-]?[0-9.,'’ \u00a0\u202f]+(?:[eE][+-]?[0-9]+)?"
_DOTTED_DATE_PATTERN = r"\d\. ?\d\d?\. ?\d"
_COMPACT_TIMESTAMP_PATTERN = (
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?: ?\d{4}|[ .]?\d{6}(?:[.,]\d+)?)?"
)
_YEAR_LAST_DIGITS_PATTERN = r"[0-3]\d[0-3]\d(?:19|20)\d\d"
_DATE_FORMAT_REGEX = re.compile("(y)y+(m)+(d)|(m)+(d)+(y)|(d)+(m)+(y)")
_MAX_EPOCH_SECONDS = 9e9  # int64 nanoseconds overflow at 9.2e9 s
_MIN_EPOCH_SECONDS = 1e8  # a smaller number beside a date is a time of day
_SECONDS_PER_DAY = 86_400
_DATENUM_LIMITS_DAYS = (730_000, 750_000)  # the years 1998 to 2053 in MATLAB
_SERIAL_DATE_LIMITS_DAYS = (36_000, 56_000)  # the same in a spreadsheet
_MAX_SERIAL_DATE_STEP_DAYS = 0.005  # as seconds, shorter than any interval between rows


def create_time_column(name: str, *synonyms: str) -> Column:
    """Declare a column of times. Before `DATE_COLUMN`, it takes a lone heading of dates."""
    return Column(name, (*synonyms, *_TIME_SYNONYMS, "date", *DATE_COLUMN.synonyms), TIME)


def parse_time_column(table: "Table", column: str, zone_requirement: str) -> np.ndarray:
    """See `Table.parse_times`."""
    if not len(table):
        return np.empty(0, "M8[ns]")
    cells = table.get_text_cells(column)
    is_numeric = bool(
        (cells.str.fullmatch(_NUMERIC_PATTERN) | table.is_blank(column)).all()
        and not cells.str.contains(_DOTTED_DATE_PATTERN).any()
    )
    is_duration = DURATION.find_conversion(table.get_heading(column).unit) is not None
    if is_numeric and not is_duration:
        digits = cells.str.replace(r"\.0$", "", regex=True)
        if digits.str.fullmatch(_COMPACT_TIMESTAMP_PATTERN).all():
            return _parse_timestamp_cells(table, column, digits, [column], zone_requirement)
    if not is_numeric:
        has_date_column = "date" in table and not has_date(cells.iloc[0])
        if not has_date_column:
            return _parse_timestamp_cells(table, column, cells, [column], zone_requirement)
        return _parse_dates_and_clocks(table, column, cells, zone_requirement)
    seconds = table.parse_numbers(column)
    if "date" in table and seconds.max() < _MIN_EPOCH_SECONDS:
        clocks = _format_numeric_clocks(table, column, seconds, is_duration)
        return _parse_dates_and_clocks(table, column, clocks, zone_requirement)
    if not is_duration:
        _check_not_days(table, column, seconds)
    reason = f"is too large for seconds; {FORMAT_HINT}"
    table.raise_if_invalid(column, np.abs(seconds) > _MAX_EPOCH_SECONDS, reason)
    return (seconds * 1e9).round().astype(np.int64).view("M8[ns]")


def _parse_dates_and_clocks(
    table: "Table", column: str, clocks: pd.Series, zone_requirement: str
) -> np.ndarray:
    table.raise_if_invalid(column, table.is_blank(column), f"is not a time; {FORMAT_HINT}")
    # A spreadsheet or pandas can add a time of midnight to a date, or decimals to its digits.
    dates = table.get_text_cells("date").str.replace(
        r"[T ]0?0:00(?::00(?:\.0+)?)?Z?$|\.0$", "", regex=True
    )
    cells = dates + " " + clocks
    return _parse_timestamp_cells(table, column, cells, [column, "date"], zone_requirement)


def _format_numeric_clocks(
    table: "Table", column: str, values: np.ndarray, is_duration: bool
) -> pd.Series:
    """Format seconds after midnight, or numbers in the form HHMMSS, as 'HH:MM:SS.ffffff'."""
    if is_duration:
        reason = "is not a time of day in seconds, as the column of dates requires"
        table.raise_if_invalid(column, (values < 0) | (values >= _SECONDS_PER_DAY), reason)
        hours, minutes, seconds = values // 3600, values // 60 % 60, values % 60
    else:
        # A spreadsheet drops leading zeros, so 43200 can be 04:32:00, or noon in seconds.
        is_padded = table.get_text_cells(column).str.match(r"\d{6}")
        if not is_padded.any() and not table.get_heading(column).unit.startswith("hhmmss"):
            table.raise_if_invalid(
                column, ~is_padded, "is ambiguous beside a date; write times of day as '12:00:00'"
            )
        hours, minutes, seconds = values // 10_000, values // 100 % 100, values % 100
    fields = zip(hours, minutes, seconds, strict=True)
    clocks = [f"{hour:02.0f}:{minute:02.0f}:{second:09.6f}" for hour, minute, second in fields]
    return pd.Series(clocks, table.cells.index, dtype=str)


def _parse_timestamp_cells(
    table: "Table", column: str, cells: pd.Series, source_columns: list[str], zone_requirement: str
) -> np.ndarray:
    """Parse `cells`, which come from `source_columns`. The last of these has the dates."""
    headings = [table.get_heading(name) for name in source_columns]
    utc_offset = max(heading.utc_offset for heading in headings)
    date_format = _DATE_FORMAT_REGEX.match(headings[-1].unit)
    stated_order = "".join(date_format.groups("")) if date_format else ""
    timestamps = parse_timestamps(cells, utc_offset, stated_order)
    table.raise_if_invalid(
        source_columns[-1],
        timestamps.is_ambiguous,
        "has an ambiguous order of day, month and year; write dates as '2024-06-01'",
    )
    is_invalid = timestamps.nanoseconds == INVALID_TIME
    if is_invalid.any() and not has_date(cells.iloc[is_invalid.argmax()]):
        table.raise_if_invalid(
            source_columns[-1],
            is_invalid,
            f"has no date in a known format; {FORMAT_HINT}, or all of them in seconds",
        )
    table.raise_if_invalid(column, is_invalid, f"is not a time; {FORMAT_HINT}")
    if not timestamps.has_clock.any():
        table.raise_if_invalid(column, ~timestamps.has_clock, f"has no time of day; {FORMAT_HINT}")
    has_heading_zone = any(
        zone in heading.name + heading.unit for heading in headings for zone in ("utc", "gmt")
    )
    if zone_requirement and not has_heading_zone:
        table.raise_if_invalid(column, ~timestamps.has_zone, zone_requirement)
    return timestamps.nanoseconds.view("M8[ns]")


def _check_not_days(table: "Table", column: str, values: np.ndarray) -> None:
    """Raise `InputError` if `values` appear to be a spreadsheet's or MATLAB's day numbers."""

    def is_within(limits: tuple[int, int]) -> bool:
        return limits[0] < values.min() and values.max() < limits[1]

    steps = np.diff(np.unique(values))
    has_short_steps = len(steps) > 0 and np.median(steps) < _MAX_SERIAL_DATE_STEP_DAYS
    name = table.get_heading(column).name
    has_date_heading = "date" in name or ("start" in name and bool((values % 1).any()))
    is_serial_date = is_within(_SERIAL_DATE_LIMITS_DAYS) and (has_short_steps or has_date_heading)
    has_date_digits = table.get_text_cells(column).str.fullmatch(_YEAR_LAST_DIGITS_PATTERN).all()
    if is_serial_date or is_within(_DATENUM_LIMITS_DAYS) or has_date_digits:
        table.raise_if_invalid(
            column,
            np.ones(len(values), bool),
            f"may be a date, or a day number of a spreadsheet or MATLAB; {FORMAT_HINT}, or "
            "add '(s)' to the heading if these are seconds",
        )
