"""The `detect` stage."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from distcachalot.execution import impulse_search
from tests.helpers import SAMPLE_RATE_HZ, get_click_seconds, synthesize_click_audio, write_audio

ONSETS_SECONDS = [0.5, 1.71, 2.8, 4.13]


def read_true_clicks(directory):
    true_clicks = pd.read_csv(directory / "true_clicks.csv", parse_dates=["time"])
    true_clicks["time"] = true_clicks.time.dt.tz_localize(None).dt.as_unit("ns")
    return true_clicks


def match_true_clicks(clicks, true_clicks):
    """Join each of `clicks` to the nearest of `true_clicks`, or to NaN if none is within 8 ms."""
    detections = pd.DataFrame(
        {
            "hydrophone": clicks.hydrophone.values,
            "time": clicks.time,
            "detected_echo_delay": clicks.echo_delay,
        }
    )
    return pd.merge_asof(
        detections.astype({"hydrophone": str}).sort_values("time"),
        true_clicks.sort_values("time"),
        on="time",
        by="hydrophone",
        direction="nearest",
        tolerance=pd.Timedelta("8ms"),
    )


def test_direct_clicks_are_distinguished_from_strong_echoes(tmp_path):
    dc.simulate(tmp_path, whales=4, minutes=3, hydrophones=2, surface_echo=2, seed=12)
    true_clicks = read_true_clicks(tmp_path)
    matches = match_true_clicks(dc.detect(tmp_path), true_clicks)
    is_true_positive = matches.whale.notna()
    assert is_true_positive.mean() >= 0.98
    assert is_true_positive.sum() >= 0.97 * len(true_clicks)
    delay_errors = (matches.detected_echo_delay - matches.echo_delay).abs()
    assert (delay_errors < 0.008).mean() > 0.9


@pytest.mark.parametrize("sample_rate", [16000, 44100, 48000, 96000, 384_000])
@pytest.mark.parametrize(
    ("suffix", "subtype"), [("wav", "PCM_24"), ("wav", "FLOAT"), ("flac", "PCM_16")]
)
def test_clicks_are_aligned_for_any_sample_rate_and_format(tmp_path, sample_rate, suffix, subtype):
    audio = synthesize_click_audio(ONSETS_SECONDS, 5, sample_rate)
    clicks = dc.detect(write_audio(tmp_path / f"a.{suffix}", audio, sample_rate, subtype))
    assert_allclose(get_click_seconds(clicks), ONSETS_SECONDS, atol=3e-4)
    assert clicks.waveform.shape == (4, 2000)
    peak_indices = np.abs(clicks.waveform.values).argmax(axis=1)
    assert_allclose(peak_indices, 703, atol=15)


def test_detection_is_invariant_to_gain_and_dc_offset(survey_directory, tmp_path):
    audio_path = next((survey_directory / "audio").glob("H2*0000.wav"))
    audio, _ = soundfile.read(audio_path, frames=40 * SAMPLE_RATE_HZ)
    expected = dc.detect(write_audio(tmp_path / "original.wav", audio, subtype="FLOAT"))
    actual = dc.detect(write_audio(tmp_path / "scaled.wav", audio / 16 + 0.05, subtype="FLOAT"))
    assert_allclose(actual.position, expected.position, atol=2)
    assert_allclose(actual.snr, expected.snr, atol=0.1)


def test_detection_is_independent_of_block_size(survey_directory, clicks, monkeypatch):
    monkeypatch.setattr(impulse_search, "_BLOCK_SAMPLE_COUNT", 1)
    assert_array_equal(dc.detect(survey_directory).time, clicks.time)


@pytest.mark.parametrize("offset_seconds", [-0.03, -0.001, -1 / SAMPLE_RATE_HZ, 0, 0.0005, 0.01])
def test_click_at_file_boundary_is_detected_once(tmp_path, offset_seconds):
    audio = synthesize_click_audio([1.2, 3 + offset_seconds, 4.4], 6)
    expected = dc.detect(write_audio(tmp_path / "single.wav", audio))
    write_audio(tmp_path / "split" / "a_20240601_120000.wav", audio[: 3 * SAMPLE_RATE_HZ])
    write_audio(tmp_path / "split" / "a_20240601_120003.wav", audio[3 * SAMPLE_RATE_HZ :])
    clicks = dc.detect(tmp_path / "split")
    assert clicks.sizes["click"] == 3
    assert clicks.sizes["stretch"] == 1
    assert_array_equal(clicks.waveform, expected.waveform)


def test_files_with_gap_are_separate_segments(tmp_path):
    audio = synthesize_click_audio([1.3, 2.995], 3)
    write_audio(tmp_path / "a_20240601_120000.wav", audio)
    write_audio(tmp_path / "a_20240601_120004.wav", audio)
    clicks = dc.detect(tmp_path)
    assert_allclose(get_click_seconds(clicks, "2024-06-01T12:00"), [1.3, 5.3], atol=3e-4)
    segment_durations = (clicks.searched_end - clicks.searched_start).values
    assert_array_equal(segment_durations, np.array([3, 3], "timedelta64[s]"))


def test_ten_minutes_of_amplitude_modulated_noise_give_no_clicks(tmp_path):
    sample_count = 600 * SAMPLE_RATE_HZ
    period_sample_count = 9 * SAMPLE_RATE_HZ
    phases = np.arange(sample_count, dtype=np.float32) * (2 * np.pi / period_sample_count)
    envelope = 10 ** (0.5 * np.sin(phases))
    noise = 0.01 * envelope * np.random.default_rng(0).standard_normal(sample_count, np.float32)
    with pytest.raises(dc.InputError, match="No clicks were found"):
        dc.detect(write_audio(tmp_path / "noise.wav", noise))


@pytest.mark.parametrize("gain", [1, 0.25])
def test_clipped_clicks_are_flagged(tmp_path, gain):
    audio = synthesize_click_audio(ONSETS_SECONDS, 5)
    start = round(ONSETS_SECONDS[1] * SAMPLE_RATE_HZ)
    audio[start : start + 200] *= 12
    clicks = dc.detect(write_audio(tmp_path / "a.wav", gain * audio.clip(-1, 1), subtype="PCM_24"))
    assert clicks.clipped.values.tolist() == [False, True, False, False]


def test_invalid_files_are_recorded_and_valid_audio_is_searched(tmp_path):
    audio = synthesize_click_audio(ONSETS_SECONDS, 5)
    write_audio(tmp_path / "good.wav", audio)
    for file_name in ["short.wav", "cut.flac"]:
        path = write_audio(tmp_path / file_name, audio)
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
    audio_with_nan = audio.copy()
    audio_with_nan[SAMPLE_RATE_HZ] = np.nan
    write_audio(tmp_path / "nan.wav", audio_with_nan, subtype="FLOAT")
    write_audio(tmp_path / "header.wav", audio[:0])
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")

    clicks = dc.detect(tmp_path, store=tmp_path / "clicks.zarr")

    assert clicks.hydrophone.values.tolist() == ["cut"] * 2 + ["good"] * 4 + ["short"] * 2
    causes = dict(zip(clicks.faulty_file.values, clicks.fault_cause.values, strict=True))
    expected_phrases = {
        "short.wav": "truncated",
        "cut.flac": "truncated",
        "nan.wav": "NaN",
        "header.wav": "no samples",
        "empty.wav": "empty",
        "text.wav": "not readable",
    }
    for file_name, phrase in expected_phrases.items():
        assert phrase in causes.pop(str(tmp_path / file_name))
    assert not causes
