import numpy as np
import pytest
from numpy.testing import assert_allclose

import distcachalot as dc
from tests.helpers import (
    draw_click_times,
    get_click_seconds,
    synthesize_click_audio,
    synthesize_multipath_audio,
    write_audio,
)


def assert_detected_onsets(directory, audio, expected_onsets):
    clicks = dc.detect(write_audio(directory / "a.wav", audio))
    assert_allclose(get_click_seconds(clicks), expected_onsets, atol=0.001)


@pytest.mark.parametrize(("delay", "gain"), [(0.063, 2.5), (0.063, 0.5), (0.4, 0.5), (0.4, 2.5)])
def test_sharp_echo_at_constant_delay_is_rejected(tmp_path, delay, gain):
    onsets = draw_click_times(20)
    direct_audio = synthesize_click_audio(onsets, 20)
    echo_audio = gain * synthesize_click_audio(onsets + delay, 20, seed=1)
    assert_detected_onsets(tmp_path, direct_audio + echo_audio, onsets)


@pytest.mark.parametrize("interval", [0.1, 1.0])
def test_periodic_clicks_are_not_classified_as_echoes(tmp_path, interval):
    onsets = 1 + interval * np.arange(15)
    assert_detected_onsets(tmp_path, synthesize_click_audio(onsets, 17), onsets)


def test_buzz_pulses_are_rejected(tmp_path):
    onsets = [1, 2.1, 7]
    buzz_audio = 0.05 * synthesize_click_audio(np.arange(3, 5, 1 / 54), 8, seed=1)
    assert_detected_onsets(tmp_path, synthesize_click_audio(onsets, 8) + buzz_audio, onsets)


def test_overlapping_echo_does_not_shift_onset(tmp_path):
    onsets = [1, 1.412]
    assert_detected_onsets(tmp_path, synthesize_multipath_audio(onsets, [(0.4, 0.006)], 3), onsets)
