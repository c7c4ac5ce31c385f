"""Timestamps that are described by strptime codes."""

import re
from datetime import UTC, datetime, timedelta

from distcachalot.errors import InputError
from distcachalot.io.filename_offsets import OFFSET_PATTERN, parse_utc_offset

_FIELD_PATTERNS = {  # by strptime code
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d",
    "d": r"\d\d",
    "j": r"\d{3}",
    "H": r"\d\d",
    "M": r"\d\d",
    "S": r"\d\d",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "z": f"Z|{OFFSET_PATTERN}",
    "s": r"\d{9,10}",
}
_VALID_YEARS = range(1900, 2200)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Convert strptime codes to a regular expression with one named group per code."""
    codes = re.findall("%(.)", pattern)
    is_unix_time = "s" in codes
    has_year = set(codes) <= {"s", "f"} if is_unix_time else "Y" in codes or "y" in codes
    has_duplicates = len(set(codes)) < len(codes)
    if not has_year or has_duplicates or not set(codes) <= set(_FIELD_PATTERNS):
        raise InputError(
            f"`pattern` must have a year or else only %s, and may use each of "
            f"%{' %'.join(_FIELD_PATTERNS)} once; got {pattern!r}."
        )

    def build_group(code_match: re.Match[str]) -> str:
        code = code_match[1]
        return f"(?P<{code}>{_FIELD_PATTERNS[code]})"

    regex = re.sub("%(.)", build_group, re.escape(pattern))
    if pattern.startswith("%"):
        regex = rf"(?<!\d){regex}" + (r"(?!\d)" if pattern[-2] == "%" else "")
    return re.compile(regex, re.ASCII)


def parse_fields(fields: dict[str, str]) -> datetime | None:
    """Return the time in `fields`, by strptime code, or None if it is invalid.

    It is in UTC if the fields give an offset or a Unix time. Otherwise it has no time zone.
    """
    if "s" in fields:
        microseconds = int(fields.get("f", "").ljust(6, "0"))
        time = datetime.fromtimestamp(int(fields["s"]), UTC).replace(microsecond=microseconds)
        return time if time.year in _VALID_YEARS else None
    seconds = int(fields.get("S", 0))  # added separately, because some recorders write 60
    codes = [code for code in fields if code not in "Sz"]
    try:
        time = datetime.strptime(" ".join(map(fields.__getitem__, codes)), "%" + " %".join(codes))
    except ValueError:
        return None
    offset = parse_utc_offset(fields.get("z"))
    if time.year not in _VALID_YEARS or seconds > 60 or offset is None:
        return None
    time += timedelta(seconds=seconds)
    return (time - offset).replace(tzinfo=UTC) if "z" in fields else time
