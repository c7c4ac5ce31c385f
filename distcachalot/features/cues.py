"""Waveform features that complement the sparse codes. None depends on the recorder's gain."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from distcachalot.core.click_format import ClickFormat

_CLICK_BATCH_SIZE = 32  # a batch fits in the CPU cache

# Relative frequencies are fractions of the Nyquist frequency.
_RELATIVE_BAND_EDGES = np.array([0, 1000, 2200, 4000, 7000, 10500, 14000, 17500, 21000]) / 24000
# From the onset: fine over the first pulse and the inter-pulse intervals, coarse over the tail.
_TIME_BIN_EDGES_MS = np.array([-0.25, 0.25, *np.arange(0.5, 8.1, 0.5), 9, 11, 14, 19, 27])
_PULSE_TIME_BINS = (slice(0, 22), slice(0, 2), slice(7, 18))  # whole click, first pulse, second
_FFT_PADDING_SAMPLE_COUNT = 16
_POWER_SMOOTHING_HZ = 4000  # the reciprocal of the window length

_CODES_PER_CUE_GROUP = 5

_BAND_COUNT = len(_RELATIVE_BAND_EDGES) - 1
_BAND_ENERGY_COUNT = _BAND_COUNT * (len(_TIME_BIN_EDGES_MS) - 1)
_PULSE_LEVEL_COUNT = _BAND_COUNT * (len(_PULSE_TIME_BINS) + 1)
CUE_COUNT = _BAND_ENERGY_COUNT + _PULSE_LEVEL_COUNT

NumpyOrDaskArray = Any


@dataclass(frozen=True)
class WaveformCues:
    """The column groups of a cue matrix. Each has one row per click."""

    band_energies: NumpyOrDaskArray  # log fraction of the energy, by band and time bin
    pulse_levels: NumpyOrDaskArray  # log peak power by pulse and band, then log energy by band

    @classmethod
    def from_matrix(cls, matrix: NumpyOrDaskArray) -> Self:
        """Split `matrix` (click, CUE_COUNT) into its column groups. A Dask array stays lazy."""
        return cls(matrix[:, :_BAND_ENERGY_COUNT], matrix[:, _BAND_ENERGY_COUNT:CUE_COUNT])

    @property
    def feature_groups(self) -> list[NumpyOrDaskArray]:
        return [self.band_energies, self.pulse_levels]

    @property
    def shape_features(self) -> NumpyOrDaskArray:
        return np.concatenate(self.feature_groups, axis=1)


def select_feature_groups(
    codes: NumpyOrDaskArray, cues: WaveformCues, enabled_cues: Collection[str]
) -> list[NumpyOrDaskArray]:
    """Return the column groups of the design matrix: `codes`, then the shape cues if enabled."""
    return [codes, *cues.feature_groups] if "shape" in enabled_cues else [codes]


def compute_code_weight(code_count: int, enabled_cues: Collection[str]) -> float:
    """Return the standard deviation of the codes in the design matrix, relative to a cue group's.

    A regression on few whales learns their individual band energies, so those are penalized more
    than the codes. With a handful of codes, all groups are equal.
    """
    return max(code_count / _CODES_PER_CUE_GROUP, 1) ** 0.5 if "shape" in enabled_cues else 1.0


def compute_click_cues(waveforms: np.ndarray, click_format: ClickFormat) -> np.ndarray:
    """Compute the cue matrix of `waveforms` (click, sample).

    The result is float32 with shape (click, CUE_COUNT). `WaveformCues` describes its columns.
    """
    peaks = np.abs(waveforms).max(axis=1, keepdims=True)
    normalized = np.divide(waveforms, peaks, out=np.zeros_like(waveforms), where=peaks > 0)
    matrix = np.empty((len(waveforms), CUE_COUNT), np.float32)
    for start in range(0, len(waveforms), _CLICK_BATCH_SIZE):
        rows = slice(start, start + _CLICK_BATCH_SIZE)
        batch = normalized[rows]
        cues = WaveformCues.from_matrix(matrix[rows])  # views into `matrix`
        cues.band_energies[:], cues.pulse_levels[:] = _compute_shape_cues(batch, click_format)
    return matrix


def _compute_time_bin_edges(click_format: ClickFormat) -> np.ndarray:
    """Return sample indices. The bins are uniform if the onset is unknown or they do not fit."""
    if click_format.onset_sample is not None:
        offsets = _TIME_BIN_EDGES_MS * click_format.sample_rate / 1000
        edges = np.rint(click_format.onset_sample + offsets).astype(int)
        if edges[0] >= 0 and edges[-1] <= click_format.click_length:
            return edges
    return np.linspace(0, click_format.click_length, len(_TIME_BIN_EDGES_MS)).astype(int)


def _compute_shape_cues(
    waveforms: np.ndarray, click_format: ClickFormat
) -> tuple[np.ndarray, np.ndarray]:
    """Return the band energies and the pulse levels, as log fractions of each click's energy.

    Absorption tilts the spectrum with range, and the beam pattern shifts energy between the pulses
    with direction.
    """
    edges = _compute_time_bin_edges(click_format)
    band_signals = _split_frequency_bands(waveforms, click_format.click_length)
    power = band_signals[..., edges[0] : edges[-1]] ** 2
    power /= power.sum(axis=(1, 2), keepdims=True).clip(min=1e-30)
    bin_starts = (edges[:-1] - edges[0]).clip(max=power.shape[2] - 1)
    bin_energies = np.add.reduceat(power, bin_starts, axis=2)

    smoothing_length = max(round(click_format.sample_rate / _POWER_SMOOTHING_HZ), 1)
    bin_peaks = np.maximum.reduceat(uniform_filter1d(power, smoothing_length), bin_starts, axis=2)
    pulse_peaks = [bin_peaks[..., time_bins].max(axis=2) for time_bins in _PULSE_TIME_BINS]

    band_energies = bin_energies.reshape(len(waveforms), -1)
    pulse_levels = np.hstack([*pulse_peaks, bin_energies.sum(axis=2)])
    return _to_log_scale(band_energies), _to_log_scale(pulse_levels)


def _split_frequency_bands(waveforms: np.ndarray, click_length: int) -> np.ndarray:
    """Return the band-pass filtered `waveforms`, with shape (click, band, padded sample)."""
    fft_length = scipy.fft.next_fast_len(click_length + _FFT_PADDING_SAMPLE_COUNT, real=True)
    spectra = scipy.fft.rfft(waveforms, fft_length)
    relative_frequencies = np.linspace(0, 1, spectra.shape[1])
    band_indices = np.digitize(relative_frequencies, _RELATIVE_BAND_EDGES) - 1
    band_masks = band_indices == np.arange(_BAND_COUNT)[:, None]
    return scipy.fft.irfft(spectra[:, None] * band_masks, fft_length)


def _to_log_scale(fractions: np.ndarray) -> np.ndarray:
    return np.log(fractions.clip(min=0) + 1e-9)
