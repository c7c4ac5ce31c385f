"""The paper's baseline feature: the spectrum of a click's most energetic pulse."""

import numpy as np
import scipy.fft

_PULSE_SAMPLE_COUNT = 128
SPECTRUM_BIN_COUNT = _PULSE_SAMPLE_COUNT // 2 + 1
_MAGNITUDE_OFFSET = 1e-4  # keeps the logarithm finite


def compute_pulse_spectra(waveforms: np.ndarray) -> np.ndarray:
    """Compute log-magnitude spectra (click, SPECTRUM_BIN_COUNT) of `waveforms` (click, sample).

    The pulse is the window of 128 samples with the most energy, scaled to unit norm like a patch.
    """
    end_padding = max(_PULSE_SAMPLE_COUNT - waveforms.shape[1], 0)
    padded_waveforms = np.pad(waveforms.astype(float), ((0, 0), (1, end_padding)))
    energy_sums = np.cumsum(padded_waveforms**2, axis=1)
    window_energies = energy_sums[:, _PULSE_SAMPLE_COUNT:] - energy_sums[:, :-_PULSE_SAMPLE_COUNT]
    starts = 1 + window_energies.argmax(axis=1)
    sample_indices = starts[:, None] + np.arange(_PULSE_SAMPLE_COUNT)
    pulses = np.take_along_axis(padded_waveforms, sample_indices, axis=1)
    pulses /= np.linalg.norm(pulses, axis=1, keepdims=True).clip(min=1e-300)
    return np.log(np.abs(scipy.fft.rfft(pulses)) + _MAGNITUDE_OFFSET).astype(np.float32)
