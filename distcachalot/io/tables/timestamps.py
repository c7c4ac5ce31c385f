"""Dates with times. Each spelling is matched explicitly, and no order of fields is guessed."""

import re
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

FORMAT_HINT = "write times as '2024-06-01T12:00:00', with an offset such as '+02:00' unless in UTC"
INVALID_TIME = np.iinfo(np.int64).min  # the integer value of NaT

_MIN_YEAR = 1700
_MAX_YEAR = 2200
_MAX_CHARACTER_COUNT = 80
_FIRST_TWO_DIGIT_YEAR = 1969  # as in POSIX
_MIN_CONSECUTIVE_DAY_COUNT = 3
_MAX_UTC_OFFSET_HOURS = 14
_UNIX_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_ISO_PATTERN = (
    r"(?:19|20)[0-9]{2}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,9})?"
)
_ISO_ZONE_PATTERN = r"(?:Z|[+-](?:0[0-9]|1[0-4]):[0-5][0-9])"
_OFFSET_PATTERN = r"(?P<sign>[+-])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>[0-5]\d))?"
_SUFFIX_PATTERN = (
    r"(?: ?(?P<meridiem>[ap])\.? ?m\b\.?)?"
    rf"(?P<zone> ?\(?(?:z|utc|gmt)? ?(?:{_OFFSET_PATTERN})?\)?)(?![\d:])"
)
_CLOCK_REGEX = re.compile(
    r"(?:(?<=\d)t)?(?<![\d:]\d)(?<!\d)(?P<hour>\d\d?):(?P<minute>\d\d)"
    rf"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?{_SUFFIX_PATTERN}",
    re.ASCII,
)
_COLONLESS_CLOCK_REGEX = re.compile(  # at the end, as in 20240601_120000 or 1.6.2024 12.00.00
    r"(?:(?<=^\d{8})[t_ .-]?|(?<=\d)[t_ ])(?P<hour>\d\d)(?P<mark>[-._h]?)(?P<minute>\d\d)"
    rf"(?:(?:(?P=mark)|m)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?s?)?{_SUFFIX_PATTERN}$",
    re.ASCII,
)
_WEEKDAY_REGEX = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* *")
_ORDINAL_SUFFIX_REGEX = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_DATE_REGEX = re.compile(
    r"(\d{1,4}|[a-z]+)([-/._, ]*)(\d{1,2}|[a-z]+)[-/._, ]*(\d{1,4})\.?", re.ASCII
)
_NUMERIC_DATE_REGEX = re.compile(r"\d+([-/._ ]) ?\d+\1 ?\d+\.?|\d{8}", re.ASCII)
_ORDERS = ("ymd", "dmy", "mdy")


class ParsedTimestamps(NamedTuple):
    nanoseconds: np.ndarray  # since the Unix epoch in UTC, or INVALID_TIME
    is_ambiguous: np.ndarray  # whether the order of day, month and year is unknown
    has_clock: np.ndarray  # whether the text has a time of day
    has_zone: np.ndarray


class _Timestamp(NamedTuple):
    date_text: str
    nanoseconds: int  # after the date's midnight in UTC, or INVALID_TIME
    has_clock: bool
    has_zone: bool


def parse_timestamps(cells: pd.Series, utc_offset: str, stated_order: str) -> ParsedTimestamps:
    """Parse `cells` as dates with optional times.

    `utc_offset`, such as '+2', applies to cells that state no zone. `stated_order` is 'dmy',
    'mdy', 'ymd' or empty. Without it, the order is the only one that is valid for all cells.
    """
    is_false = np.zeros(len(cells), bool)
    if not utc_offset and cells.str.fullmatch(f"{_ISO_PATTERN}{_ISO_ZONE_PATTERN}?").all():
        times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        nanoseconds = times.dt.tz_localize(None).to_numpy("M8[ns]").view(np.int64)
        has_zone = cells.str.contains(f"{_ISO_ZONE_PATTERN}$").to_numpy()
        return ParsedTimestamps(nanoseconds, is_false, ~is_false, has_zone)
    offset_match = re.fullmatch(_OFFSET_PATTERN, utc_offset or "+0")
    default_offset = _parse_offset_seconds(offset_match) if offset_match else None
    date_indices: dict[str, int] = {}
    fields = np.empty((len(cells), 4), np.int64)
    for row, text in enumerate(cells):
        date_text, *clock_fields = _split_timestamp(text, default_offset)
        fields[row] = date_indices.setdefault(date_text, len(date_indices)), *clock_fields
    rows, clock_nanoseconds, has_clock, has_zone = fields.T
    dates, is_ambiguous = _resolve_dates(date_indices, stated_order)
    is_valid = np.array([value is not None for value in dates], bool)[rows]
    is_valid &= clock_nanoseconds != INVALID_TIME
    days = np.array([value.toordinal() - _UNIX_EPOCH_ORDINAL if value else 0 for value in dates])
    nanoseconds = days.astype(np.int64)[rows] * 86_400 * 10**9 + clock_nanoseconds * is_valid
    return ParsedTimestamps(
        np.where(is_valid, nanoseconds, INVALID_TIME),
        is_ambiguous[rows],
        has_clock.astype(bool),
        has_zone.astype(bool),
    )


def has_date(text: str) -> bool:
    return bool(_list_date_readings(_split_timestamp(text, 0).date_text))


def _split_timestamp(text: str, default_offset_seconds: int | None) -> _Timestamp:
    text = " ".join(text[: _MAX_CHARACTER_COUNT + 1].lower().replace("−", "-").split())
    match = _CLOCK_REGEX.search(text)
    if not match and not _NUMERIC_DATE_REGEX.fullmatch(text) and not _list_date_readings(text):
        match = _COLONLESS_CLOCK_REGEX.search(text)
    has_zone = bool(match and match["zone"].strip(" ()"))
    offset_seconds = _parse_offset_seconds(match) if match and has_zone else default_offset_seconds
    clock_nanoseconds = _parse_clock_nanoseconds(match) if match else 0
    date_text = f"{text[: match.start()]} {text[match.end() :]}" if match else text
    if offset_seconds is None or clock_nanoseconds is None or len(text) > _MAX_CHARACTER_COUNT:
        return _Timestamp(date_text, INVALID_TIME, bool(match), has_zone)
    return _Timestamp(date_text, clock_nanoseconds - offset_seconds * 10**9, bool(match), has_zone)


def _parse_clock_nanoseconds(match: re.Match[str]) -> int | None:
    hour, minute, second = int(match["hour"]), int(match["minute"]), int(match["second"] or 0)
    if hour > (12 if match["meridiem"] else 23) or minute > 59 or second > 60:
        return None
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] == "p" else 0)
    fraction_nanoseconds = int((match["fraction"] or "").ljust(9, "0")[:9])
    return (3600 * hour + 60 * minute + second) * 10**9 + fraction_nanoseconds


def _parse_offset_seconds(match: re.Match[str]) -> int | None:
    hours, minutes = int(match["offset_hours"] or 0), int(match["offset_minutes"] or 0)
    if hours > _MAX_UTC_OFFSET_HOURS:
        return None
    return (-1 if match["sign"] == "-" else 1) * (3600 * hours + 60 * minutes)


def _resolve_dates(texts: Iterable[str], stated_order: str) -> tuple[list[date | None], np.ndarray]:
    """Return the date in each of `texts`, or None, and whether it is ambiguous."""
    readings = [_list_date_readings(text) for text in texts]
    ordered_readings = [reading for reading in readings if reading and "" not in reading]
    orders = [
        order
        for order in ([stated_order] if stated_order else _ORDERS)
        if all(order in reading for reading in ordered_readings)
    ]
    # Consecutive days in one order would be the same day of consecutive years in another.
    orders = [
        order
        for order in orders
        if _has_consecutive_days({reading[order] for reading in ordered_readings})
    ] or orders
    dates: list[date | None] = []
    is_ambiguous = []
    for reading in readings:
        candidates = {value for order, value in reading.items() if order in ("", *orders)}
        dates.append(next(iter(candidates)) if len(candidates) == 1 else None)
        is_ambiguous.append(bool(reading) and len(candidates) != 1)
    return dates, np.array(is_ambiguous, bool)


def _has_consecutive_days(dates: set[date]) -> bool:
    ordinals = sorted(value.toordinal() for value in dates)
    return len(ordinals) >= _MIN_CONSECUTIVE_DAY_COUNT and np.median(np.diff(ordinals)) == 1


def _list_date_readings(text: str) -> dict[str, date]:
    """Return the valid dates in `text` by order. The key is empty if the spelling fixes it."""
    text = _ORDINAL_SUFFIX_REGEX.sub("", _WEEKDAY_REGEX.sub("", text.strip(" ,_")))
    if re.fullmatch(r"\d{8}", text, re.ASCII):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    match = _DATE_REGEX.fullmatch(text)
    has_month_name = re.search("[a-z]", text) is not None
    if not match or not (has_month_name or _NUMERIC_DATE_REGEX.fullmatch(text)):
        return {}
    first, separator, second, third = match.groups()
    if len(first) == 4 and first.isdigit():
        candidates = {"": (first, second, third)}
    elif has_month_name:
        candidates = {"": (third, first, second) if first.isalpha() else (third, second, first)}
    else:
        candidates = {"dmy": (third, second, first)}
        if not separator.startswith("."):  # no convention writes the month first with points
            candidates["mdy"] = (third, first, second)
        if len(first) == len(second) == len(third) == 2:
            candidates["ymd"] = (first, second, third)
    dates = {order: _create_date(*fields) for order, fields in candidates.items()}
    return {order: value for order, value in dates.items() if value}


def _create_date(year_text: str, month_text: str, day_text: str) -> date | None:
    if len(month_text) >= 3 and month_text.isalpha():
        months = [name.startswith(month_text) for name in _MONTH_NAMES]
        month_text = str(months.index(True) + 1) if any(months) else ""
    try:
        year = int(year_text)
        if len(year_text) == 2:
            year = _FIRST_TWO_DIGIT_YEAR + (year - _FIRST_TWO_DIGIT_YEAR) % 100
        value = date(year, int(month_text), int(day_text))
    except ValueError:
        return None
    return value if _MIN_YEAR <= year <= _MAX_YEAR and len(day_text) <= 2 else None
