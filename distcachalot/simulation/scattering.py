"""Random responses of rough boundaries and of the whale's head.

The levels and durations of the boundary responses are matched to two seabed hydrophones of the
AUTEC range.
"""

import numpy as np
import scipy.fft

_SURFACE_AMPLITUDE = 0.9
_SURFACE_RISE_SECONDS = 0.001
_SEABED_AMPLITUDE = 0.35
_FLUCTUATION_STD_DB = 1.5  # of each reflection, from click to click


def draw_scattering(envelope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the frequency response of many small reflections with the amplitude `envelope`.

    The response has unit mean power.
    """
    response = rng.standard_normal(len(envelope), np.float32) * envelope
    return scipy.fft.rfft(response / np.linalg.norm(response))


def draw_surface_response(
    times: np.ndarray, grazing_sine: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw the frequency response of a rough sea surface. Steeper paths are smeared for longer."""
    decay_seconds = 0.004 + 0.009 * grazing_sine
    rise = 1 - np.exp(-times / _SURFACE_RISE_SECONDS)
    decay = np.exp(-times / decay_seconds) + 0.04 * np.exp(-times / (2.5 * decay_seconds))
    coherent_amplitude = -0.5 * (1 - grazing_sine) ** 2
    return _SURFACE_AMPLITUDE * _draw_reflection(np.sqrt(rise * decay), coherent_amplitude, rng)


def draw_seabed_response(
    times: np.ndarray, grazing_sine: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw the frequency response of a rough seabed, most of whose echo is incoherent."""
    decay_seconds = 0.004 + 0.004 * grazing_sine
    envelope = np.exp(-times / decay_seconds)
    coherent_amplitude = 0.35 + 0.35 * (1 - grazing_sine) ** 2
    return _SEABED_AMPLITUDE * _draw_reflection(envelope, coherent_amplitude, rng)


def _draw_reflection(
    envelope: np.ndarray, coherent_amplitude: float, rng: np.random.Generator
) -> np.ndarray:
    gain = 10 ** (rng.normal(0, _FLUCTUATION_STD_DB) / 20)
    incoherent_amplitude = (1 - coherent_amplitude**2) ** 0.5
    return gain * (coherent_amplitude + incoherent_amplitude * draw_scattering(envelope, rng))
