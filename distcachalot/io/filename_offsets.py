"""UTC offsets in file names, which must be told from serial numbers and end times."""

import re
from collections.abc import Collection
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from distcachalot.errors import InputError

OFFSET_PATTERN = r"[+-]\d\d?(?:[:_-]?(?:00|30|45))?"
# These spellings cannot mean anything else.
NAMED_OFFSET_REGEX = re.compile(
    rf"\(?(?<![A-Za-z])(?:UTC|GMT)[ _]?(?P<offset>{OFFSET_PATTERN}|[mp]\d\d?)(?![\dk])\)?",
    re.ASCII | re.IGNORECASE,
)
SUFFIX_OFFSET_REGEX = re.compile(
    r"[Zz](?![a-z])|[ _.-]?\(?(?i:UTC|GMT)\)?(?![A-Za-z])"
    r"|[ _]?\(?(?P<offset>"
    r"\+\d\d?(?::?\d\d|[_-](?:00|30|45))?|(?<=[ _(])-\d\d[03]0|-\d\d:\d\d"
    r")(?![\dA-Za-z]|\.\d)\)?",  # not a gain or a coordinate
    re.ASCII,
)
# This one can also be a counter, a serial number, a channel or an end time.
HYPHENATED_NUMBER_REGEX = re.compile(r"-(\d\d(?:\d\d)?)(?![\dA-Za-z])", re.ASCII)

_OFFSET_REGEX = re.compile(r"([+mp-])(\d\d??)(?:[:_-]?([0-5]\d))?", re.IGNORECASE)
_TIME_ZONE_OFFSET_REGEX = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?)(?::?(\d\d))?", re.IGNORECASE)
_MAX_OFFSET = timedelta(hours=14)
_WESTERN_OFFSETS = {*(f"{hour:02}00" for hour in range(1, 13)), "0230", "0330", "0430", "0930"}


def parse_utc_offset(text: str | None) -> timedelta | None:
    """Parse an offset such as '+02:00' or 'm5'. No text means UTC. Return None if it is invalid."""
    if text is None or text == "Z":
        return timedelta(0)
    if not (match := _OFFSET_REGEX.fullmatch(text)):
        return None
    sign, hours, minutes = match.groups()
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    if offset > _MAX_OFFSET:
        return None
    return -offset if sign.lower() in "-m" else offset


def is_hyphenated_offset(number: str, series_numbers: Collection[str], is_iso: bool) -> bool:
    """Return whether `number`, which follows a timestamp and a hyphen, is a UTC offset.

    `series_numbers` are the distinct numbers there in all names with the same prefix. An offset
    takes at most two values, for daylight saving time. `is_iso` is true for an ISO 8601 timestamp.
    """
    if len(number) == 2:
        return is_iso and len(series_numbers) == 1 and f"{number}00" in _WESTERN_OFFSETS
    if is_iso:
        is_counter = any(not other.endswith(("00", "30")) for other in series_numbers)
        return number in (*_WESTERN_OFFSETS, "0000") and not is_counter
    return len(series_numbers) <= 2 and _WESTERN_OFFSETS.issuperset(series_numbers)


def parse_time_zone(time_zone: str) -> tzinfo:
    try:
        if match := _TIME_ZONE_OFFSET_REGEX.fullmatch(time_zone):
            sign, hours, minutes = match.groups()
            offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
            return timezone(-offset if sign == "-" else offset)
        return ZoneInfo(time_zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            "`time_zone` must be a name such as 'Atlantic/Azores' or an offset such as '-01:00'; "
            f"got {time_zone!r}."
        ) from None
