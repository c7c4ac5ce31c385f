"""Recordings of impulsive sounds other than sperm whale clicks."""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import chirp

import distcachalot as dc
from benchmarks import data
from benchmarks.data import SAMPLE_RATE_HZ
from distcachalot.io.survey_inputs import plan_survey
from distcachalot.simulation.audio import render_audio

_SEED = 4000
_IMPULSE_COUNT = 150
_IMPULSE_SAMPLE_COUNT = 960
_TIMES_SECONDS = np.arange(_IMPULSE_SAMPLE_COUNT) / SAMPLE_RATE_HZ


def write_impulse_recordings() -> dict[str, Path]:
    """Write a recording per impulse type, with random levels and frequencies in simulated noise."""
    rng = np.random.default_rng(_SEED)
    directory = data.reset_directory("impulses")
    survey = plan_survey(dc.SurveySettings(whales=1, minutes=0.1, seed=_SEED), None, None)
    # The whale clicks for only 6 s, so this interval contains only noise.
    noise = render_audio(survey, 0, 60 * SAMPLE_RATE_HZ, 260 * SAMPLE_RATE_HZ)
    noise_std = noise.std()
    synthesizers = {
        "Echo sounder pings": _synthesize_ping,
        "Snaps": _synthesize_snap,
        "Dolphin-like clicks": _synthesize_dolphin_click,
        "Knocks": _synthesize_knock,
        "Chirps": _synthesize_chirp,
        "Electrical spikes": _synthesize_spike,
    }
    paths = {}
    for name, synthesize_impulse in synthesizers.items():
        audio = noise.copy()
        for onset_seconds in np.cumsum(rng.uniform(0.6, 1.6, _IMPULSE_COUNT)):
            impulse = synthesize_impulse(rng)
            peak_to_noise_ratio = 10 ** rng.uniform(1, 2.2)
            impulse = impulse / np.abs(impulse).max() * noise_std * peak_to_noise_ratio
            start = int(onset_seconds * SAMPLE_RATE_HZ)
            audio[start : start + _IMPULSE_SAMPLE_COUNT] += impulse
        paths[name] = directory / f"{name}.wav"
        soundfile.write(paths[name], audio, SAMPLE_RATE_HZ)
    return paths


def _synthesize_ping(rng: np.random.Generator) -> np.ndarray:
    frequency_hz = rng.uniform(8e3, 18e3)
    duration_seconds = rng.uniform(0.001, 0.004)
    envelope = duration_seconds > _TIMES_SECONDS
    return np.sin(2 * np.pi * frequency_hz * _TIMES_SECONDS) * envelope


def _synthesize_snap(rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(_IMPULSE_SAMPLE_COUNT)
    decay_seconds = rng.uniform(4e-5, 2e-4)
    return noise * np.exp(-_TIMES_SECONDS / decay_seconds)


def _synthesize_dolphin_click(rng: np.random.Generator) -> np.ndarray:
    frequency_hz = rng.uniform(17e3, 22e3)
    centered_times = _TIMES_SECONDS - 0.001
    envelope = np.exp(-((centered_times / 5e-5) ** 2))
    return np.cos(2 * np.pi * frequency_hz * centered_times) * envelope


def _synthesize_knock(rng: np.random.Generator) -> np.ndarray:
    frequencies_hz = rng.uniform(1e3, 9e3, 3)
    modes = np.sin(2 * np.pi * frequencies_hz[:, None] * _TIMES_SECONDS)
    return modes.sum(axis=0) * np.exp(-_TIMES_SECONDS / 0.002)


def _synthesize_chirp(rng: np.random.Generator) -> np.ndarray:
    duration_seconds = 0.003
    end_frequency_hz = rng.uniform(12e3, 20e3)
    envelope = np.sin(np.pi * (_TIMES_SECONDS / duration_seconds).clip(max=1))
    return chirp(_TIMES_SECONDS, 5e3, duration_seconds, end_frequency_hz) * envelope


def _synthesize_spike(rng: np.random.Generator) -> np.ndarray:
    return (_TIMES_SECONDS == 0).astype(float)
