"""The click of a sperm whale, at 1 m in any direction.

This is the bent-horn model, with levels and directivities after Zimmer et al. (2005) and Møhl et
al. (2003). P0 radiates backwards with a low-frequency resonance. The sound then travels to the back
of the head, where some leaks out (P1/2), and returns to radiate forwards as P1. Weaker copies
follow at the same interval.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from distcachalot.simulation.scattering import draw_scattering

_PULSE_INTERVAL_LIMITS_SECONDS = (0.0035, 0.0075)  # body lengths of about 10 to 16 m
_REFERENCE_PULSE_INTERVAL_SECONDS = 0.0055
_FORWARD_PULSE_COUNT = 3
_FORWARD_CENTER_HZ = 15_000
_BEAM_WIDTH_RADIANS = np.radians(5)
_BEAM_EXPONENT = -0.79
_SMEAR_DECAY_SECONDS = 0.0005
_TAIL_DECAY_SECONDS = 0.007


@dataclass(frozen=True)
class ClickSourceParameters:
    """The properties of the click that differ between whales."""

    pulse_interval: float  # s; it increases with the size of the head
    gain_db: float
    frequency_scale: float
    resonance_hz: float
    reverberation: float  # amplitude of each later pulse, relative to its predecessor


def draw_source_parameters(rng: np.random.Generator) -> ClickSourceParameters:
    """Draw one whale's parameters. A larger whale has a higher level and lower frequencies."""
    pulse_interval = rng.uniform(*_PULSE_INTERVAL_LIMITS_SECONDS)
    median_frequency_scale = (_REFERENCE_PULSE_INTERVAL_SECONDS / pulse_interval) ** 0.2
    frequency_scale = median_frequency_scale * rng.lognormal(0, 0.04)
    mean_gain_db = 10 * np.log10(pulse_interval / _REFERENCE_PULSE_INTERVAL_SECONDS)
    return ClickSourceParameters(
        pulse_interval=pulse_interval,
        gain_db=rng.normal(mean_gain_db, 2),
        frequency_scale=frequency_scale,
        resonance_hz=rng.uniform(1100, 1700) * frequency_scale,
        reverberation=rng.uniform(0.12, 0.25),
    )


class ClickSource:
    """One whale's pulses as real FFTs of the pressure in µPa, sampled at `times` from the onset."""

    def __init__(self, parameters: ClickSourceParameters, times: np.ndarray) -> None:
        self._parameters = parameters
        self._sample_period = float(times[1])
        self._frequencies = scipy.fft.rfftfreq(len(times), times[1])
        self._smear_envelope = np.exp(-times / _SMEAR_DECAY_SECONDS)
        self._tail_envelope = np.exp(-times / _TAIL_DECAY_SECONDS)

        scale = parameters.frequency_scale
        self._forward_center_hz = _FORWARD_CENTER_HZ * scale
        self._backward_pulse = self._compute_pulse(196, 8500 * scale, decay_seconds=26e-6)
        self._resonance = self._compute_pulse(178, parameters.resonance_hz, decay_seconds=0.0008)
        self._leakage_pulse = self._compute_pulse(183, 6000 * scale, decay_seconds=60e-6)
        forward_pulse = self._compute_pulse(229, self._forward_center_hz, decay_seconds=22e-6)
        round_trip_response = self._compute_delay_response(parameters.pulse_interval)
        reverberation_response = sum(
            parameters.reverberation**index * round_trip_response ** (index + 1)
            for index in range(_FORWARD_PULSE_COUNT)
        )
        self._forward_pulses = forward_pulse * reverberation_response

    def draw_spectrum(self, off_axis_angle: float, rng: np.random.Generator) -> np.ndarray:
        """Draw one click at `off_axis_angle` radians from the beam axis."""
        rear_fraction = (1 - np.cos(off_axis_angle)) / 2  # 0 ahead of the whale and 1 behind it

        backward_gain = 0.55 + 0.45 * rear_fraction**2
        backward = self._backward_pulse * backward_gain * self._draw_smear(0.45, rng)

        leakage_delay = self._parameters.pulse_interval * (1 - rear_fraction)
        leakage = self._leakage_pulse * self._draw_smear(0.7, rng)
        leakage *= self._compute_delay_response(leakage_delay)

        relative_frequencies = self._frequencies / self._forward_center_hz
        relative_angle = off_axis_angle / _BEAM_WIDTH_RADIANS
        beam_gains = (1 + relative_angle**2 * relative_frequencies) ** _BEAM_EXPONENT
        forward_smear = self._draw_smear(0.6 * rear_fraction**0.5, rng)
        forward = self._forward_pulses * beam_gains * forward_smear

        tail_excitation = backward + 0.3 * self._resonance + leakage
        tail = tail_excitation * 0.6 * draw_scattering(self._tail_envelope, rng)
        gain = 10 ** (self._parameters.gain_db / 20)
        return gain * (backward + self._resonance + leakage + forward + tail)

    def _draw_smear(self, incoherent_amplitude: float, rng: np.random.Generator) -> np.ndarray:
        """Draw a response of unit mean power, of which `incoherent_amplitude` is scattered."""
        scattering = draw_scattering(self._smear_envelope, rng)
        return np.sqrt(1 - incoherent_amplitude**2) + incoherent_amplitude * scattering

    def _compute_pulse(self, level_db: float, center_hz: float, decay_seconds: float) -> np.ndarray:
        """Return the transform of t·exp(−t/decay)·sin(2π·center·t), with peak level `level_db`."""
        frequencies = self._frequencies
        positive_pole = 1 / decay_seconds + 2j * np.pi * (frequencies - center_hz)
        negative_pole = 1 / decay_seconds + 2j * np.pi * (frequencies + center_hz)
        # A radiated pulse has no static pressure.
        high_pass = (1j * frequencies / (1j * frequencies + center_hz / 6)) ** 2
        amplitude = 10 ** (level_db / 20) * np.e / (2j * decay_seconds * self._sample_period)
        return amplitude * (positive_pole**-2 - negative_pole**-2) * high_pass

    def _compute_delay_response(self, delay_seconds: float) -> np.ndarray:
        return np.exp(-2j * np.pi * self._frequencies * delay_seconds)
