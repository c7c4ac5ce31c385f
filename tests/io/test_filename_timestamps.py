"""Start times and hydrophones in file names."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distcachalot as dc
from distcachalot.io.filename_timestamps import FilenameTimestampParser
from tests.helpers import write_audio


@pytest.mark.parametrize(
    ("stem", "expected_hydrophone", "expected_time"),
    [
        ("67416073.240601120000", "67416073", "11:00"),
        ("NRS11_20240601_125960", "NRS11", "12:00"),
        ("channelA_2024-06-01_13-11-09", "channelA", "12:11:09"),
        ("a 2024-06-01 12.00.00", "a", "11:00"),
        ("a_2024-06-01_12h00m00s", "a", "11:00"),
        ("SM4_0+1_20240601$120000", "SM4_0+1", "11:00"),
        ("PAM_20240601_120000_192", "PAM", "11:00:00.192"),
        ("a_20240601_120000_192kHz", "a_192kHz", "11:00"),
        ("a_20240601_120000_384_kHz", "a_384_kHz", "11:00"),
        ("a_20240601_120000.096k", "a_096k", "11:00"),
        ("a_20240601_120000+12dB", "a_+12dB", "11:00"),
        ("a_20240601_120000_+38.52", "a_+38.52", "11:00"),
        ("a_20240601_120000-0042", "a_0042", "11:00"),
        ("a_20240601_120000-01", "a_01", "11:00"),
        ("a_20240601T120000-130000", "a_130000", "11:00"),
        ("AMAR1.20240601T120000Z", "AMAR1", "12:00"),
        ("MARS-20240601T120000Z-16kHz", "MARS_16kHz", "12:00"),
        ("SB01_240601T120000Z", "SB01", "12:00"),
        ("a_20240601_120000_UTC", "a", "12:00"),
        ("a_20240601_120000_UTC-8kHz", "a_8kHz", "12:00"),
        ("665B0D40", "", "12:00"),
        ("a_20240601_120000+0200", "a", "10:00"),
        ("a_20240601T120000.250+05:30_left", "a_left", "06:30:00.25"),
        ("a_20240601T120000+05-45", "a", "06:15"),
        ("a_20240601T120000+02", "a", "10:00"),
        ("a_20240601T120000-07", "a", "19:00"),
        ("a_20240601_120000-0330", "a", "15:30"),
        ("a_20240601_120000_-0400", "a", "16:00"),
        ("a_20240601_120000(-0400)", "a", "16:00"),
        ("a_20240601_120000_UTC+2", "a", "10:00"),
        ("a_20240601_120000 GMT-03:00", "a", "15:00"),
        ("a_UTCm5_20240601_120000", "a", "17:00"),
    ],
)
def test_name_is_parsed_and_its_offset_overrides_time_zone(
    stem, expected_hydrophone, expected_time
):
    actual = FilenameTimestampParser(None, "Europe/London").parse_stem(stem)
    assert actual == (expected_hydrophone, pd.Timestamp(f"2024-06-01 {expected_time}"))


@pytest.mark.parametrize(
    ("stem", "pattern", "expected_hydrophone", "expected_time"),
    [
        ("a_010624_120000", "%d%m%y_%H%M%S", "a", "15:30"),
        ("a_010624_120000+0200", "%d%m%y_%H%M%S", "a", "10:00"),
        ("a-20240601-120000-0100", "%Y%m%d-%H%M%S%z", "a", "13:00"),
        ("a-20240601-120000-0100", "%Y%m%d-%H%M%S-", "a_0100", "15:30"),
        ("a_1717243200", "%s", "a", "12:00"),
    ],
)
def test_name_is_parsed_by_pattern(stem, pattern, expected_hydrophone, expected_time):
    actual = FilenameTimestampParser(pattern, "-03:30").parse_stem(stem)
    assert actual == (expected_hydrophone, pd.Timestamp(f"2024-06-01 {expected_time}"))


@pytest.mark.parametrize(
    ("stem", "message"),
    [
        ("20240601_120000_20240601_130000", "more than one timestamp"),
        ("a_20241301_120000", "invalid timestamp '20241301_120000'"),
        ("a_20241027_023000", "daylight saving transition"),
        ("a_20240331_023000", "daylight saving transition"),
        ("a_2024-06-01 01.00.00 PM", "12-hour time"),
        ("a_20240601_120000_UTC+5.5", "fractional UTC offset"),
        ("a_20240601_120000+2500", "invalid UTC offset"),
        ("a-20240601-120000-0100", "can be a UTC offset or a number"),
        *(
            (stem, "appears to have a timestamp")
            for stem in (
                *("a_010624_120000", "a_240601$120000", "a_20240601", "a_2024-06-01", "1717243200"),
                *("a_01Jun2024", "a_12-00-00", "a_2024_153_1200", "a_1.6.2024", "66510240"),
            )
        ),
    ],
)
def test_ambiguous_timestamp_raises_input_error(stem, message):
    with pytest.raises(dc.InputError, match=message):
        FilenameTimestampParser(None, "Europe/Paris").parse_stem(stem)


@pytest.mark.parametrize("stem", ["G", "clicks 01", "ST5042_ch1_96kHz", "hydrophone_12345678"])
def test_name_without_time_has_no_start(stem):
    assert FilenameTimestampParser(None, "UTC").parse_stem(stem) == (stem, None)


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["665B0D40", "66510240"], [("site", "05-24 21:10:24"), ("site", "06-01 12:00")]),
        (["20240601_120000_192kHz"], [("site", "06-01 12:00")]),
        (["a_20240601_120000_130000"], [("a", "06-01 12:00")]),
        (["a_20240601_110000-1200"], [("a", "06-01 11:00")]),
        (
            ["a_20240601_060000-0700", "a_20240601_070000-0700"],
            [("a", "06-01 13:00"), ("a", "06-01 14:00")],
        ),
        (
            ["a_20240601_060000-0099", "a_20240601_070000-0100"],
            [("a_0099", "06-01 06:00"), ("a_0100", "06-01 07:00")],
        ),
        (
            ["a_20240601T120000-01", "a_20240601T120000-02"],
            [("a_01", "06-01 12:00"), ("a_02", "06-01 12:00")],
        ),
    ],
    ids=["hexadecimal", "rate", "end", "end or offset", "offset", "counter", "channel"],
)
def test_other_names_and_duration_resolve_ambiguity(tmp_path, stems, expected):
    for stem in stems:
        write_audio(tmp_path / "site" / f"{stem}.wav", np.zeros(3600), sample_rate=1)
    recordings = dc.find_recordings(tmp_path).recordings
    actual = [(recording.hydrophone, pd.Timestamp(recording.start)) for recording in recordings]
    assert actual == [(name, pd.Timestamp(f"2024-{time}")) for name, time in expected]


@given(
    time=st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),
    offset_hours=st.sampled_from([*range(-12, 15), -3.5, 5.75]),
    time_format=st.sampled_from(["%Y%m%dT%H%M%S%z", "%Y-%m-%d_%H-%M-%S%z", "%Y%m%d$%H%M%S_UTC%z"]),
    hydrophone=st.sampled_from(["H1", "2019", "ST-0700", "a.b"]),
)
def test_formatted_time_is_parsed_back(time, offset_hours, time_format, hydrophone):
    time = time.replace(microsecond=0, tzinfo=timezone(timedelta(hours=offset_hours)))
    stem = f"{hydrophone}_{time.strftime(time_format)}"
    actual = FilenameTimestampParser(None, "Asia/Tokyo").parse_stem(stem)
    assert actual == (hydrophone, time.astimezone(UTC).replace(tzinfo=None))


NAME_PARTS = st.sampled_from(
    ["20240601", "120000", "240601", "0001", "99", "665B0D40", "UTC", "kHz", *"TZ_-+.:$()7٣"]
)


@given(
    st.lists(NAME_PARTS, max_size=9).map("".join),
    st.sampled_from([None, "%Y", "%y%j", "%s", "%Y%m%d%z", "%Y%y", "%"]),
)
def test_any_name_gives_valid_time_or_input_error(stem, pattern):
    with suppress(dc.InputError):
        name, start = FilenameTimestampParser(pattern, "Europe/Paris").parse_stem(stem)
        assert name == stem if start is None else 1899 <= start.year <= 2200
