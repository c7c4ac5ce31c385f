"""The `locate` stage."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from numpy.testing import assert_allclose

import distcachalot as dc
from tests.helpers import detect_and_label, import_arrays, synthesize_click_audio, write_audio


@pytest.fixture(scope="module")
def held_out_survey(tmp_path_factory):
    directory = tmp_path_factory.mktemp("held_out")
    dc.simulate(directory, whales=8, minutes=2, hydrophones=3, seed=13)
    return directory


@pytest.fixture(scope="module")
def held_out_clicks(held_out_survey):
    return detect_and_label(held_out_survey).compute()


def compute_range_rmse(estimates, clicks):
    return np.sqrt(np.nanmean((estimates.range.values - clicks.range.values) ** 2))


def compute_range_coverage(estimates, clicks):
    """Return the fraction of `clicks` whose range label is inside the interval in `estimates`."""
    labels = clicks.range.values
    return np.mean((estimates.range_low.values < labels) & (labels < estimates.range_high.values))


def test_intervals_cover_held_out_whales(model, held_out_clicks):
    estimates = dc.locate(model, held_out_clicks)
    assert compute_range_rmse(estimates, held_out_clicks) < 0.8 * held_out_clicks.range.std()
    assert (estimates.range_low <= estimates.range).all()
    assert (estimates.range <= estimates.range_high).all()
    assert compute_range_coverage(estimates, held_out_clicks) > 0.75
    assert (estimates["flags"] != "").mean() < 0.15


def test_range_is_invariant_to_gain(model, held_out_survey, tmp_path):
    audio_path = next((held_out_survey / "audio").glob("H2*"))
    audio, _ = soundfile.read(audio_path)
    attenuated_path = write_audio(tmp_path / audio_path.name, audio / 4, subtype="PCM_24")
    actual = dc.locate(model, dc.detect(attenuated_path))
    expected = dc.locate(model, dc.detect(audio_path))
    assert_allclose(actual.range, expected.range, rtol=0.01)


def test_intervals_cover_clicks_without_echoes(model, held_out_clicks, tmp_path):
    imported_clicks = import_arrays(tmp_path, waveform=held_out_clicks.waveform.values)
    estimates = dc.locate(model, imported_clicks)
    assert compute_range_rmse(estimates, held_out_clicks) < held_out_clicks.range.std()
    assert compute_range_coverage(estimates, held_out_clicks) > 0.75


def test_out_of_distribution_impulses_are_flagged(model, tmp_path):
    audio_path = write_audio(tmp_path / "pings.wav", synthesize_click_audio([1, 2.2, 3.1], 4))
    estimates = dc.locate(model, dc.detect(audio_path))
    assert all("unusual" in flags for flags in estimates["flags"].values)


def test_low_snr_clicks_are_flagged(model, held_out_clicks):
    estimates = dc.locate(model, held_out_clicks.assign(snr=held_out_clicks.snr * 0 + 3))
    assert all("faint" in flags for flags in estimates["flags"].values)


def test_insufficient_bandwidth_is_rejected(model, tmp_path):
    audio_path = write_audio(tmp_path / "narrow.wav", synthesize_click_audio([1], 2, 16000), 16000)
    with pytest.raises(dc.InputError, match=r"narrow\.wav is 8 kHz"):
        dc.locate(model, dc.detect(audio_path))


@pytest.fixture
def mixed_rate_directory(tmp_path):
    for minute, sample_rate in enumerate([48000, 32000, 48000]):
        audio = synthesize_click_audio([1, 2.2], 3, sample_rate)
        write_audio(tmp_path / "audio" / f"H1_20240601_120{minute}00.wav", audio, sample_rate)
    return tmp_path / "audio"


def test_narrowband_file_among_others_is_a_fault(model, mixed_rate_directory):
    (mixed_rate_directory / "empty.wav").touch()
    estimates = dc.locate(model, dc.detect(mixed_rate_directory))
    narrowband_path = mixed_rate_directory / "H1_20240601_120100.wav"
    assert estimates.faulty_file.values[1:].tolist() == [str(narrowband_path)]
    assert "32000 Hz is too low" in estimates.fault_cause.values[1]
    assert estimates.time.dt.minute.values.tolist() == [0, 0, 2, 2]
    assert estimates.searched_start.dt.minute.values.tolist() == [0, 2]


@pytest.mark.parametrize("source", ["audio", "clicks.zarr"])
def test_narrowband_file_gives_status_3(run_cli, run_directory, mixed_rate_directory, source):
    dc.detect(mixed_rate_directory, store="clicks.zarr")
    result = run_cli("locate", run_directory, source, "-o", "estimates.csv")
    assert result.exit_status == 3
    assert "H1_20240601_120100.wav: its sample rate of 32000 Hz" in result.stderr
    assert len(pd.read_csv("estimates.csv")) == 4


def test_mismatched_click_length_is_rejected(model, tmp_path):
    audio_path = write_audio(tmp_path / "a.wav", synthesize_click_audio([1], 2))
    with pytest.raises(dc.InputError, match="click_length=2000"):
        dc.locate(model, dc.detect(audio_path, click_length=1000))
