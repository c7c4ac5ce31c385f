"""The signature of a waveform, which identifies a click regardless of its names and times.

A signature is one float32 row. Its digest is equal for equal samples. Its band levels are almost
equal for windows that were cut from the same audio at slightly different onsets.
"""

import hashlib

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter1d

_DIGEST_WORD_COUNT = 4  # of 16 bits, which float32 holds exactly
# In samples from the peak. The noise before a click distinguishes it on adjacent hydrophones.
_WINDOW_STARTS = (-128, -448)
_BAND_COUNT = 12  # per window
SIGNATURE_LENGTH = _DIGEST_WORD_COUNT + len(_WINDOW_STARTS) * _BAND_COUNT
SILENT_DIGEST = 0  # of a constant waveform, which distinct clicks can share

_WINDOW_SAMPLE_COUNT = 256
_SMOOTHING_SAMPLE_COUNT = 33
# The bands omit the DC offset and the resampling filter's transition band, which depend on the cut.
_FIRST_BIN = 4
_BINS_PER_BAND = 8
_MIN_RELATIVE_POWER = 1e-7


def compute_signatures(waveforms: np.ndarray) -> np.ndarray:
    """Map float32 `waveforms` (click, sample) to signatures (click, SIGNATURE_LENGTH).

    The band levels of a waveform with a NaN or infinite sample are NaN.
    """
    is_finite = np.isfinite(waveforms).all(axis=1, keepdims=True)
    waveforms = np.where(is_finite, waveforms, 0)
    digests = [
        hashlib.sha256(waveform.tobytes()).digest()[: 2 * _DIGEST_WORD_COUNT]
        for waveform in waveforms
    ]
    words = np.frombuffer(b"".join(digests), "<u2").reshape(-1, _DIGEST_WORD_COUNT)
    words = np.where(np.ptp(waveforms, axis=1, keepdims=True) == 0, SILENT_DIGEST, words)
    levels = np.where(is_finite, _compute_band_levels(waveforms), np.nan)
    return np.hstack([words, levels], dtype=np.float32)


def get_digests(signatures: np.ndarray) -> np.ndarray:
    """Return one 64-bit digest of the samples per click."""
    return signatures[:, :_DIGEST_WORD_COUNT].astype("<u2", order="C").view("<u8")[:, 0]


def get_band_levels(signatures: np.ndarray) -> np.ndarray:
    """Return levels in dB, with shape (click, band)."""
    return signatures[:, _DIGEST_WORD_COUNT:]


def _compute_band_levels(waveforms: np.ndarray) -> np.ndarray:
    """Measure windows that are aligned to the peak of the energy, and so move with the click."""
    energies = np.diff(waveforms, prepend=waveforms[:, :1]) ** 2
    for _ in range(2):  # a triangular kernel has a distinct maximum
        energies = uniform_filter1d(energies, _SMOOTHING_SAMPLE_COUNT, mode="constant")
    padding = -min(_WINDOW_STARTS)
    padded = np.pad(waveforms, ((0, 0), (padding, padding)))
    starts = padding + energies.argmax(axis=1)[:, None] + _WINDOW_STARTS
    windows = sliding_window_view(padded, _WINDOW_SAMPLE_COUNT, axis=1)
    windows = windows[np.arange(len(waveforms))[:, None], starts]
    spectra = scipy.fft.rfft(windows * np.hanning(_WINDOW_SAMPLE_COUNT))
    powers = np.abs(spectra[..., _FIRST_BIN : _FIRST_BIN + _BAND_COUNT * _BINS_PER_BAND]) ** 2
    powers = powers.reshape(*starts.shape, _BAND_COUNT, _BINS_PER_BAND).sum(axis=3)
    floors = _MIN_RELATIVE_POWER * powers.max(axis=2, keepdims=True) + np.finfo(float).tiny
    return 10 * np.log10(powers + floors).reshape(len(waveforms), -1)
