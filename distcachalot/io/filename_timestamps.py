"""Start times in the file names of recordings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

import pandas as pd

from distcachalot.errors import InputError
from distcachalot.io.audio_headers import AudioHeader
from distcachalot.io.filename_offsets import (
    HYPHENATED_NUMBER_REGEX,
    NAMED_OFFSET_REGEX,
    SUFFIX_OFFSET_REGEX,
    is_hyphenated_offset,
    parse_time_zone,
    parse_utc_offset,
)
from distcachalot.io.filename_patterns import compile_pattern, parse_fields

_SHORT_DATE = r"(?P<y>\d\d)(?P<m>\d\d)(?P<d>\d\d)"
_COMPACT_TIME = r"(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)"
_DEFAULT_REGEXES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        # AudioMoth, icListen, NRS, AMAR, MBARI, RTSYS, Song Meter, Swift and PAMGuard.
        r"(?<!\d)(?P<Y>(?:19|20)\d\d)[-_.]?(?!19|20)"  # a serial number can precede the year
        r"(?P<m>\d\d)[-_.]?(?P<d>\d\d)(?:[-_.Tt $]|__|--|_T)?"
        r"(?P<H>\d\d)[-_:.h]?(?P<M>\d\d)[-_:.m]?(?P<S>\d\d)(?:(?<=m\d\d)s)?(?!\d)",
        # SoundTrap.
        rf"(?<=\.){_SHORT_DATE}{_COMPACT_TIME}(?!\d)",
        # SanctSound.
        rf"(?<!\d){_SHORT_DATE}T{_COMPACT_TIME}(?=Z)",
    )
]
_HARP_REGEX = re.compile(rf"(?<!\d){_SHORT_DATE}[-_]{_COMPACT_TIME}(?!\d)", re.ASCII)
_HARP_SUFFIX_REGEX = re.compile(r"\.x$", re.IGNORECASE)
# Early AudioMoth firmware writes the Unix time. This range is from 2016 to 2029.
_HEXADECIMAL_REGEX = re.compile(r"(?<![^ _-])(?:5[89A-F]|6[\dA-F])[\dA-F]{6}$", re.I | re.A)
# A number with a unit, as in '_192kHz', is no fraction of a second.
_FRACTION_REGEX = re.compile(
    r"[._](\d{3}|\d{6})(?=$|[^\dA-Z]|Z|UTC|GMT)(?![ _-]?k?(?:Hz|sps))", re.ASCII | re.IGNORECASE
)
_UNSUPPORTED_SUFFIX_REGEX = re.compile(r"(?i)[ _]?(?:[AP]M$|\(?(?:UTC|GMT)[+-]\d\d?\.(?:5|75)\b)")
_END_TIME_REGEX = re.compile(r"[-_](\d\d)(\d\d)(\d\d)?(?![\dA-Za-z])", re.ASCII)
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_POSSIBLE_TIMESTAMP_REGEX = re.compile(
    r"\d{6}[-_T]\d{4}|\d{12}|\d\d[-_.]\d\d[-_.]\d\d.*\d\d[-_.:]?\d\d|\d{6}\D{1,2}\d{6}"
    r"|\d\d[-.:]\d\d[-.:]\d\d|\d\dh\d\d"
    rf"|\d[-_. ]?{_MONTH_NAME}[-_. ]?\d\d|(?<![a-z]){_MONTH_NAME}[-_. ]?\d\d?[-_., ]+(?:19|20)\d\d"
    r"|(?<!\d)(?:"
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d\d)?"  # a date, and an hour
    r"|[0-3]\d[0-3]\d(?:19|20)\d\d"
    r"|(?:19|20)\d\d[-_. ]\d\d?[-_. ]\d\d?|\d\d?[-_. ]\d\d?[-_. ](?:19|20)\d\d"
    r"|(?:19|20)\d\d[-_.]?[0-3]\d\d[-_.T]\d\d(?:\d\d){0,2}"  # a day of the year
    r"|1\d{9}"  # Unix time
    r")(?!\d)",
    re.IGNORECASE,
)
_MAX_END_TIME_ERROR_SECONDS = 2
_PATTERN_HINT = (
    "Set `pattern` to its format, such as '%d%m%y_%H%M%S', "
    "or list the start times in a recordings table."
)


class FilenameTimestampParser:
    """Parser of start times in `time_zone`, by a `pattern` of strptime codes or by the defaults."""

    def __init__(self, pattern: str | None, time_zone: str) -> None:
        self._pattern = pattern
        self._time_zone = parse_time_zone(time_zone)
        self._regexes = [compile_pattern(pattern)] if pattern else _DEFAULT_REGEXES
        self._hyphenated_numbers: dict[str, Counter[str]] = defaultdict(Counter)  # by prefix
        self._has_hexadecimal_names = False

    @property
    def is_utc(self) -> bool:
        return self._time_zone.utcoffset(None) == timedelta(0)

    def add_context(self, stems: Iterable[str]) -> None:
        """Register the names that will be parsed, since together they resolve two ambiguities."""
        for stem in stems:
            if (match := _HEXADECIMAL_REGEX.search(stem)) and not match[0].isdigit():
                self._has_hexadecimal_names = True
            for match in self._find_timestamps(stem) if "-" in stem else ():
                fraction = _FRACTION_REGEX.match(stem, match.end())
                if number := HYPHENATED_NUMBER_REGEX.match(stem, (fraction or match).end()):
                    self._hyphenated_numbers[stem[: match.start()]][number[1]] += 1

    def remove_timestamp(self, stem: str) -> str:
        """Return the rest of the `stem` of a HARP file, whose header gives the time."""
        stem = _HARP_SUFFIX_REGEX.sub("", stem)
        for regex in *self._regexes, *_DEFAULT_REGEXES, _HARP_REGEX:
            if match := regex.search(stem):
                return _join_name(stem[: match.start()], stem[match.end() :].removeprefix("Z"))
        return stem

    def parse_stem(
        self, stem: str, header: AudioHeader | None = None
    ) -> tuple[str, pd.Timestamp | None]:
        """Return `stem` without its timestamp, and the timestamp in UTC (None if it has none).

        With the file's `header`, a number that is its sample rate or end time is recognized.
        """
        matches = self._find_timestamps(stem)
        if len(matches) > 1:
            raise InputError(f"The file name {stem!r} has more than one timestamp. {_PATTERN_HINT}")
        if matches:
            return self._parse_match(stem, matches[0], header)
        if self._pattern:
            raise InputError(
                f"The file name {stem!r} does not match `pattern`, which is {self._pattern!r}."
            )
        hexadecimal = _HEXADECIMAL_REGEX.search(stem)
        if hexadecimal and (self._has_hexadecimal_names or not hexadecimal[0].isdigit()):
            start = pd.Timestamp(int(hexadecimal[0], 16), unit="s")
            return _join_name(stem[: hexadecimal.start()]), start
        if (hexadecimal and hexadecimal[0] == stem) or _POSSIBLE_TIMESTAMP_REGEX.search(stem):
            raise InputError(
                f"The file name {stem!r} appears to have a timestamp, but its format is ambiguous "
                f"or incomplete. {_PATTERN_HINT}"
            )
        return stem, None

    def _find_timestamps(self, stem: str) -> list[re.Match[str]]:
        return [match for regex in self._regexes for match in regex.finditer(stem)]

    def _parse_match(
        self, stem: str, match: re.Match[str], header: AudioHeader | None
    ) -> tuple[str, pd.Timestamp]:
        if (time := parse_fields(match.groupdict())) is None:
            raise InputError(
                f"The file name {stem!r} has the invalid timestamp {match[0]!r}. {_PATTERN_HINT}"
            )
        prefix, suffix = stem[: match.start()], stem[match.end() :]
        if _UNSUPPORTED_SUFFIX_REGEX.match(suffix):
            raise InputError(
                f"The file name {stem!r} has a 12-hour time or a fractional UTC offset. Rename it, "
                "or list the start times in a recordings table."
            )
        end_time = _match_end_time(suffix, time, header)
        fraction = None if self._pattern or end_time else _FRACTION_REGEX.match(suffix)
        if fraction and not (header and fraction[1] == str(header.sample_rate)):
            time += timedelta(microseconds=int(fraction[1].ljust(6, "0")))
            suffix = suffix[fraction.end() :]
        if time.tzinfo:
            return _join_name(prefix, suffix), pd.Timestamp(time).tz_convert(None)
        offset_match = NAMED_OFFSET_REGEX.search(suffix) or SUFFIX_OFFSET_REGEX.match(suffix)
        if offset_match:
            offset_text = offset_match["offset"]
            suffix = _join_name(suffix[: offset_match.start()], suffix[offset_match.end() :])
        elif number := self._match_hyphenated_offset(match, suffix, is_end_time=bool(end_time)):
            offset_text, suffix = number[0], suffix[number.end() :]
        elif offset_match := NAMED_OFFSET_REGEX.search(prefix):
            offset_text = offset_match["offset"]
            prefix = _join_name(prefix[: offset_match.start()], prefix[offset_match.end() :])
        else:
            suffix = suffix[end_time.end() :] if end_time else suffix
            return _join_name(prefix, suffix), self._convert_local_time(stem, time)
        if (offset := parse_utc_offset(offset_text)) is None:
            raise InputError(
                f"The file name {stem!r} has the invalid UTC offset {offset_text!r}. Rename it, or "
                "list the start times in a recordings table."
            )
        return _join_name(prefix, suffix), pd.Timestamp(time - offset)

    def _match_hyphenated_offset(
        self, timestamp: re.Match[str], suffix: str, is_end_time: bool
    ) -> re.Match[str] | None:
        if not (number := HYPHENATED_NUMBER_REGEX.match(suffix)):
            return None
        stem = timestamp.string
        series = self._hyphenated_numbers.get(stem[: timestamp.start()], Counter([number[1]]))
        is_iso = "T" in timestamp[0]
        is_repeated = series[number[1]] > 1
        if is_end_time and not is_iso and not is_repeated:
            return None
        if not is_hyphenated_offset(number[1], series, is_iso):
            return None
        has_only_hyphens = re.fullmatch(r"[\d-]+", timestamp[0]) and "-" in timestamp[0]
        # Recorders that are searched together have the same offset, but not the same serial number.
        is_unshared = any(
            series.keys().isdisjoint(other) for other in self._hyphenated_numbers.values()
        )
        if has_only_hyphens or is_unshared or self._pattern:
            raise InputError(
                f"In the file name {stem!r}, {number[0]!r} can be a UTC offset or a number. Set "
                "`pattern` to the format of the timestamp, followed by '%z' for an offset or by "
                "'-' for a number."
            )
        return number

    def _convert_local_time(self, stem: str, time: datetime) -> pd.Timestamp:
        offsets = {self._time_zone.utcoffset(time.replace(fold=fold)) for fold in (0, 1)}
        if len(offsets) > 1:
            raise InputError(
                f"The timestamp in {stem!r} is ambiguous in {self._time_zone}, because it is "
                "within a daylight saving transition. Set `time_zone` to an offset, such as "
                "'+01:00'."
            )
        return pd.Timestamp(time - (offsets.pop() or timedelta(0)))


def _join_name(*parts: str) -> str:
    return "_".join(filter(None, (part.strip(" ._-") for part in parts)))


def _match_end_time(
    suffix: str, start: datetime, header: AudioHeader | None
) -> re.Match[str] | None:
    """Match a time of day at the start of `suffix`, if the recording ends at that time."""
    if not header or not (match := _END_TIME_REGEX.match(suffix)):
        return None
    hours, minutes, seconds = (int(field or 0) for field in match.groups())
    stated_seconds = 3600 * (hours - start.hour) + 60 * (minutes - start.minute) + seconds
    duration_seconds = (stated_seconds - start.second) % 86_400
    error_seconds = abs(duration_seconds - header.frame_count / header.sample_rate)
    is_time_of_day = hours <= 24 and minutes < 60 and seconds < 60
    is_end_time = (
        is_time_of_day and duration_seconds and error_seconds < _MAX_END_TIME_ERROR_SECONDS
    )
    return match if is_end_time else None
