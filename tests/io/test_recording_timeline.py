"""Overlaps, copies and joins of recordings: each second of audio counts once, at its own time."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from tests.helpers import get_click_seconds, synthesize_click_audio, write_audio
from tests.io.audio_files import (
    NOON,
    draw_samples,
    list_segment_spans,
    read_all_samples,
    sum_effort_seconds,
    write_excerpts,
)

LOW_RATE_HZ = 100  # keeps long series small
NOISE = draw_samples(400 * LOW_RATE_HZ)
ONSETS_SECONDS = [0.5, 2.6, 3.7, 5.1]
CLICK_AUDIO = synthesize_click_audio(ONSETS_SECONDS, 6)
STEM = "H1_20240601_120000"


def write_series(directory, duration_seconds, period_seconds, file_count, hydrophone="H1"):
    starts = period_seconds * np.arange(file_count)
    spans = np.column_stack([starts, starts + duration_seconds])
    return write_excerpts(directory, NOISE, spans, LOW_RATE_HZ, hydrophone)


def test_clicks_and_effort_in_overlap_count_once(tmp_path):
    write_excerpts(tmp_path, CLICK_AUDIO, [(0, 4), (2, 6)])
    clicks = dc.detect(tmp_path)
    assert_allclose(get_click_seconds(clicks, NOON), ONSETS_SECONDS, atol=3e-4)
    assert_allclose(clicks.position / 48000, [0.5, 2.6, 3.7, 3.1], atol=3e-4)
    assert sum_effort_seconds(clicks) == 6


def test_overlap_with_other_samples_counts_once_and_is_not_joined(tmp_path):
    write_excerpts(tmp_path, NOISE, [(0, 10)], LOW_RATE_HZ)
    write_excerpts(tmp_path, -NOISE, [(8, 18)], LOW_RATE_HZ)
    assert list_segment_spans(tmp_path) == [(0, 10), (10, 18)]


@pytest.mark.parametrize(
    "text",
    [
        "Selection\tBegin Time (s)\tBegin File\n"
        f"1\t0.5\t{STEM}.wav\n2\t4.6\tH1_20240601_120002.wav\n3\t7.1\tH1_20240601_120002.wav\n",
        f"Selection\tBegin Time (s)\tBegin File\tFile Offset (s)\n1\t0\t{STEM}.wav\t0.5\n"
        "2\t0\tH1_20240601_120002.wav\t0.6\n3\t0\tH1_20240601_120002.wav\t3.1\n",
        "time\n2024-06-01T12:00:00.5\n2024-06-01T12:00:02.6\n2024-06-01T12:00:05.1\n",
    ],
    ids=["elapsed time", "file offset", "absolute time"],
)
def test_pick_in_trimmed_overlap_is_matched_to_previous_file(tmp_path, text):
    paths = write_excerpts(tmp_path, CLICK_AUDIO, [(0, 4), (2, 6)])
    (tmp_path / "picks.txt").write_text(text)
    clicks = dc.detect(tmp_path, picks=tmp_path / "picks.txt")
    assert_allclose(get_click_seconds(clicks, NOON), [0.5, 2.6, 5.1], atol=3e-4)
    assert clicks.file.values.tolist() == [str(paths[index]) for index in (0, 0, 1)]


def test_raven_begin_time_counts_file_with_too_low_rate(tmp_path):
    write_audio(tmp_path / "H1_20240601_110000.wav", NOISE[: 3 * LOW_RATE_HZ], LOW_RATE_HZ)
    write_audio(tmp_path / f"{STEM}.wav", CLICK_AUDIO)
    (tmp_path / "picks.txt").write_text("Selection\tBegin Time (s)\n1\t3.5\n")
    clicks = dc.detect(tmp_path, picks=tmp_path / "picks.txt")
    assert_allclose(get_click_seconds(clicks, NOON), [0.5], atol=3e-4)


@pytest.mark.parametrize(
    ("duration_seconds", "period_seconds"),
    [
        (10.3, 10.3),
        (10.7, 10.7),
        (1.5, 1.5),
        (12, 10),
        (15, 10),
        (10.8, 10),
        (12.3, 10.3),
        (11, 9.7),
    ],
)
def test_contiguous_or_overlapping_files_give_each_sample_once(
    tmp_path, duration_seconds, period_seconds
):
    write_series(tmp_path, duration_seconds, period_seconds, 12)
    end_seconds = round(11 * period_seconds + duration_seconds, 6)
    assert list_segment_spans(tmp_path) == [(0, end_seconds)]
    expected = NOISE[: round(end_seconds * LOW_RATE_HZ), 0]
    assert_array_equal(read_all_samples(dc.find_recordings(tmp_path)), expected)


def test_joined_files_give_clicks_of_single_file(tmp_path):
    expected = dc.detect(write_audio(tmp_path / f"{STEM}.wav", CLICK_AUDIO))
    write_excerpts(tmp_path / "split", CLICK_AUDIO, [(0, 2.61), (2.61, 5.22), (5.22, 6)])
    clicks = dc.detect(tmp_path / "split")
    assert_allclose(get_click_seconds(clicks, NOON), get_click_seconds(expected, NOON), atol=1e-8)
    assert_array_equal(clicks.echogram, expected.echogram)


@pytest.mark.parametrize(
    ("duration_seconds", "period_seconds", "file_count"),
    [(9.5, 10, 2), (9.95, 10, 8), (9.9, 10, 30), (10, 11, 3), (10.3, 10.7, 9), (10.3, 11, 3)],
)
def test_duty_cycle_is_not_joined_or_trimmed(
    tmp_path, duration_seconds, period_seconds, file_count
):
    write_series(tmp_path, duration_seconds, period_seconds, file_count)
    starts = np.floor(np.round(period_seconds * np.arange(file_count), 6))
    expected_spans = np.column_stack([starts, starts + duration_seconds])
    assert_allclose(list_segment_spans(tmp_path), expected_spans)


def write_named_noise(directory, starts_seconds, frame_count, sample_rate):
    for index, start in enumerate(starts_seconds):
        name = f"H1_{NOON + np.timedelta64(int(start), 's'):%Y%m%d_%H%M%S}.wav"
        write_audio(directory / name, draw_samples(frame_count, seed=index), sample_rate)
    return dc.find_recordings(directory)


def list_start_seconds(deployment):
    return np.array([(recording.start - NOON.value) / 1e9 for recording in deployment.recordings])


@pytest.mark.parametrize("drift", [-8e-5, 8e-5])
def test_joined_times_stay_within_a_second_of_names(tmp_path, drift):
    name_seconds = np.floor(1000.3 * (1 + drift) * np.arange(40))
    deployment = write_named_noise(tmp_path, name_seconds, 10_003, 10)
    assert len(deployment.build_segments()) <= 3
    assert np.abs(list_start_seconds(deployment) - name_seconds).max() < 1
    assert np.isclose(np.diff(list_start_seconds(deployment)), 1000.3, rtol=1e-9).sum() >= 35
    assert len(read_all_samples(deployment)) == 40 * 10_003


def test_exact_times_are_kept_when_sample_clock_is_fast(tmp_path):
    deployment = write_named_noise(tmp_path, [0, 60, 120], 60_003, 1000)
    assert list_start_seconds(deployment).tolist() == [0, 60, 120]
    assert len(deployment.build_segments()) == 1


def test_missing_file_does_not_shift_one_hydrophone_of_array(tmp_path):
    write_series(tmp_path, 10.3, 10.3, 8, "H1")[2].unlink()
    write_series(tmp_path, 10.3, 10.3, 8, "H2")[4].unlink()
    expected_spans = [(0, 20.6), (30.9, 82.4), (0, 41.2), (51.5, 82.4)]
    assert list_segment_spans(tmp_path) == expected_spans


@pytest.mark.parametrize(
    ("original_name", "copy_name"),
    [
        *(
            (f"{STEM}.wav", copy_name)
            for copy_name in (
                *(f"{STEM}{marker}.wav" for marker in (" (1)", " - Copy (2)", " copy", " 2")),
                *(f"Copy of {STEM}.wav", f"backup/{STEM}.wav", f"{STEM}.flac"),
            )
        ),
        ("east/20240601_120000.WAV", "backup/20240601_120000.WAV"),
        ("east/20240601_120000.WAV", "east/20240601_120000 (1).WAV"),
        ("dive.wav", "dive (1).wav"),
    ],
)
def test_copy_is_omitted(tmp_path, original_name, copy_name):
    expected = dc.find_recordings(write_audio(tmp_path / original_name, CLICK_AUDIO[:48000]))
    write_audio(tmp_path / copy_name, CLICK_AUDIO[:48000])
    deployment = dc.find_recordings(tmp_path)
    assert deployment.recordings == expected.recordings
    assert list(map(str, deployment.copies)) == [str(tmp_path / copy_name)]


def test_complete_copy_replaces_truncated_original(tmp_path):
    original_path = write_audio(tmp_path / "east" / "20240601_120000.wav", NOISE, LOW_RATE_HZ)
    shutil.copytree(tmp_path / "east", tmp_path / "backup")
    original_path.write_bytes(original_path.read_bytes()[:9000])
    deployment = dc.find_recordings(tmp_path)
    assert [(item.hydrophone, item.frame_count) for item in deployment.recordings] == [
        ("east", len(NOISE))
    ]
    assert not deployment.faults


@pytest.mark.parametrize(
    "other_name", [f"{STEM} (1).wav", f"{STEM}.flac", "H1_20240601_120001.wav"]
)
def test_different_files_at_same_time_raise_input_error(tmp_path, other_name):
    write_audio(tmp_path / f"{STEM}.wav", synthesize_click_audio([1], 4))
    write_audio(tmp_path / other_name, synthesize_click_audio([3], 4))
    with pytest.raises(dc.InputError, match=r"overlap at 2024-06-01 12:00:0.*samples differ"):
        dc.find_recordings(tmp_path)


@pytest.mark.parametrize("gain", [0, 1])
@pytest.mark.parametrize(
    "names",
    [
        ("east/20240601_120000", "west/20240601_120000"),
        ("dive (1)", "dive (2)"),
        ("H(1)_20240601_120000", "H(2)_20240601_120000"),
    ],
)
def test_different_or_silent_files_are_separate_hydrophones(tmp_path, names, gain):
    for name, onset in zip(names, (0.2, 0.7), strict=True):
        write_audio(tmp_path / f"{name}.wav", gain * synthesize_click_audio([onset], 1))
    assert len({item.hydrophone for item in dc.find_recordings(tmp_path).recordings}) == 2
