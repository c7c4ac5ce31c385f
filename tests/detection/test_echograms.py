import numpy as np
import pytest
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.core import schema
from distcachalot.detection.echograms import BIN_SECONDS, decode_levels
from tests.helpers import SAMPLE_RATE_HZ, draw_click_times, synthesize_multipath_audio, write_audio


@pytest.mark.parametrize("sample_rate", [16000, 44100, 192_000])
def test_echo_delay_and_level_are_independent_of_sample_rate(tmp_path, sample_rate):
    audio = synthesize_multipath_audio(draw_click_times(15), [(3.5, 0.01)], 20, sample_rate)
    clicks = dc.detect(write_audio(tmp_path / "a.wav", audio, sample_rate))
    levels_db = np.median(decode_levels(clicks.echogram.values), axis=0)
    search_start = 1700
    onset_bin = search_start + np.argmax(levels_db[search_start:] > 12)
    assert onset_bin * BIN_SECONDS == pytest.approx(3.5, abs=0.003)
    # The echo starts at ten times the amplitude of the noise, and decays.
    assert levels_db[search_start:].max() == pytest.approx(19, abs=2)
    assert np.median(levels_db[:search_start]) == pytest.approx(0, abs=0.3)


def test_echogram_is_nan_after_end_of_recording(tmp_path):
    clicks = dc.detect(write_audio(tmp_path / "a.wav", synthesize_multipath_audio([1], [], 3)))
    finite_bin_count = np.isfinite(decode_levels(clicks.echogram.values)).sum()
    assert finite_bin_count * BIN_SECONDS == pytest.approx(2, abs=0.005)


def test_echograms_are_independent_of_file_and_chunk_boundaries(tmp_path, monkeypatch):
    audio = synthesize_multipath_audio(draw_click_times(40), [(0.4, 0.01)], 40)
    expected = dc.detect(write_audio(tmp_path / "unsplit.wav", audio)).echogram.values
    for second in range(0, 40, 5):
        segment = audio[second * SAMPLE_RATE_HZ : (second + 5) * SAMPLE_RATE_HZ]
        write_audio(tmp_path / "split" / f"a_20240601_1200{second:02}.wav", segment)
    monkeypatch.setattr(schema, "CLICKS_PER_CHUNK", 3)
    assert_array_equal(dc.detect(tmp_path / "split").echogram, expected)


def test_click_store_preserves_echograms(survey_directory, clicks):
    assert clicks.echogram.chunks
    assert_array_equal(clicks.echogram[:50], dc.detect(survey_directory).echogram[:50])
    assert clicks.echogram.nbytes < 0.5 * clicks.waveform.nbytes
