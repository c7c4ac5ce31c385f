"""HARP x.wav files, whose header gives the time of each segment."""

import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from tests.helpers import SAMPLE_RATE_HZ, get_click_seconds, synthesize_click_audio
from tests.io.audio_files import (
    NOON,
    draw_samples,
    encode_audio,
    list_segment_spans,
    pack_harp_chunk,
    pack_wav,
    read_all_samples,
    sum_effort_seconds,
)

FILE_NAME = "GOM_DT_03_240601_120000.x.wav"
FIRST_ENTRY_OFFSET = 100
STARTS_SECONDS = [0, 900.25, 1800, 2700]  # of segments of 1 s
SEGMENTS = [(start, SAMPLE_RATE_HZ) for start in STARTS_SECONDS]
SAMPLES = (2**15 * synthesize_click_audio([0.5, 1.3, 3.6], 4)).astype(np.int16)[:, None]
CLICK_SECONDS = [0.5, 900.55, 2700.6]


@pytest.fixture
def harp_path(tmp_path):
    path = tmp_path / FILE_NAME
    path.write_bytes(pack_wav(SAMPLES, leader=pack_harp_chunk(SEGMENTS)))
    return path


@pytest.mark.parametrize(("version", "channel_count"), [(0, 1), (ord("1"), 1), (1, 2), (2, 2)])
def test_clicks_and_effort_follow_segments(harp_path, version, channel_count):
    harp_chunk = pack_harp_chunk([*SEGMENTS, None], channel_count, version)
    harp_path.write_bytes(pack_wav(np.tile(SAMPLES, channel_count), leader=harp_chunk))
    clicks = dc.detect(harp_path)
    assert clicks.hydrophone.values[0] == ("GOM_DT_03" if channel_count == 1 else "GOM_DT_03-1")
    assert_allclose(get_click_seconds(clicks, NOON), CLICK_SECONDS * channel_count, atol=3e-4)
    assert_allclose(clicks.position / SAMPLE_RATE_HZ, [0.5, 1.3, 3.6] * channel_count, atol=3e-4)
    assert sum_effort_seconds(clicks) == 4 * channel_count
    assert (clicks.level > -20).all()
    assert not clicks.faulty_file.size


def test_header_gives_time_and_rate_unless_table_gives_start(harp_path):
    harp_path.write_bytes(pack_wav(SAMPLES, leader=pack_harp_chunk(SEGMENTS), sample_rate=8000))
    assert list_segment_spans(harp_path, time_zone="+02:00")[1] == (900.25, 901.25)
    table_path = harp_path.with_name("recordings.csv")
    table_path.write_text(f"file,hydrophone,start\n{FILE_NAME},H1,2024-06-01T12:00:07\n")
    assert list_segment_spans(table_path)[1] == (907.25, 908.25)


def test_continuous_files_are_one_segment(tmp_path):
    duration_seconds = 1006 / SAMPLE_RATE_HZ  # not a whole number of milliseconds
    for index in range(3):
        segments = [(int(1000 * (2 * index + n) * duration_seconds) / 1000, 1006) for n in (0, 1)]
        content = pack_wav(draw_samples(2012, seed=index), leader=pack_harp_chunk(segments))
        (tmp_path / f"SITE_240601-12000{index}.x.wav").write_bytes(content)
    assert len(list_segment_spans(tmp_path)) == 1


@pytest.mark.parametrize(
    ("field_offset", "value"),
    [(0, 60), (0, 3), (1, 13), (8, 1), (11, 9), (22, 9)],
    ids=["future", "past", "month", "misaligned", "offset", "rate"],
)
def test_corrupt_entry_omits_only_its_segment(harp_path, field_offset, value):
    content = bytearray(harp_path.read_bytes())
    content[FIRST_ENTRY_OFFSET + 32 + field_offset] = value
    harp_path.write_bytes(content)
    assert list_segment_spans(harp_path) == [(0, 1), (1800, 1801), (2700, 2701)]
    assert "no valid time for 1 s" in dc.find_recordings(harp_path).faults[str(harp_path)]


def test_truncated_file_is_searched_to_its_end(harp_path):
    harp_path.write_bytes(harp_path.read_bytes()[: -3 * SAMPLE_RATE_HZ])
    assert list_segment_spans(harp_path)[-1] == (1800, 1800.5)
    assert "truncated" in dc.find_recordings(harp_path).faults[str(harp_path)]


def test_flac_with_harp_chunk_has_segments(harp_path):
    wav = harp_path.read_bytes()
    data_offset = wav.index(b"data")
    chunks = wav[:12], wav[12:36], wav[36:data_offset], wav[data_offset : data_offset + 8]
    content = encode_audio(SAMPLES, "FLAC")
    content[42:42] = b"".join(struct.pack(">I", 2 << 24 | len(c) + 4) + b"riff" + c for c in chunks)
    harp_path.with_suffix(".flac").write_bytes(content)
    assert list_segment_spans(harp_path.with_suffix(".flac"))[1] == (900.25, 901.25)


@pytest.mark.parametrize(
    ("table_name", "text"),
    [
        ("raven.txt", "Selection\tBegin Time (s)\n1\t1.3\n2\t3.6\n"),
        (
            "raven.txt",
            "Selection\tBegin Time (s)\tBegin File\tFile Offset (s)\n"
            f"1\t9\t{FILE_NAME}\t1.3\n2\t9\t{FILE_NAME}\t3.6\n",
        ),
        ("audacity.txt", "1.3\t1.3\ta\n3.6\t3.6\tb\n"),
        ("times.csv", "time\n2024-06-01T12:15:00.55\n2024-06-01T12:45:00.6\n"),
    ],
    ids=["elapsed time", "file offset", "Audacity", "absolute time"],
)
def test_picks_are_matched_to_segments(harp_path, table_name, text):
    harp_path.with_name(table_name).write_text(text)
    clicks = dc.detect(harp_path, picks=harp_path.with_name(table_name))
    assert_allclose(get_click_seconds(clicks, NOON), CLICK_SECONDS[1:], atol=3e-4)
    assert clicks.has_impulse.all()


@given(
    segments=st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9)), min_size=1, max_size=6),
    channel_count=st.integers(1, 4),
    version=st.integers(0, 2),
)
def test_each_frame_has_the_time_of_its_entry(tmp_path_factory, segments, channel_count, version):
    gaps, frame_counts = np.array(segments).T  # at 1 kHz, in ms
    starts = np.cumsum(gaps + frame_counts) - frame_counts
    samples = draw_samples(frame_counts.sum(), channel_count)
    entries = list(zip(starts / 1000, frame_counts, strict=True))
    harp_chunk = pack_harp_chunk(entries, channel_count, version, sample_rate=1000)
    path = tmp_path_factory.getbasetemp() / FILE_NAME
    path.write_bytes(pack_wav(samples, leader=harp_chunk, sample_rate=1000))
    deployment = dc.find_recordings(path)
    assert_array_equal(read_all_samples(deployment), samples.T.ravel())
    actual_milliseconds = [
        (pd.Timestamp(recording.start) - NOON) // pd.Timedelta("1ms") + index
        for recording in deployment.recordings
        for index in range(recording.frame_count)
    ]
    expected = np.concatenate(list(map(np.arange, starts, starts + frame_counts)))
    assert_array_equal(actual_milliseconds, np.tile(expected, channel_count))
