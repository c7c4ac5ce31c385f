"""Extract clicks at the stored sample rate, and measure what requires the surrounding audio."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
import scipy.fft
from scipy.signal import resample_poly

from distcachalot.core.waveforms import compute_peak_levels
from distcachalot.settings import DetectionSettings

NOISE_BIN_COUNT = 65
_NOISE_SEGMENT_SAMPLE_COUNT = 2 * (NOISE_BIN_COUNT - 1)
_NOISE_SEGMENT_COUNT = 24
_NOISE_SAMPLE_COUNT = _NOISE_SEGMENT_COUNT * _NOISE_SEGMENT_SAMPLE_COUNT
_MAX_NOISE_MAGNITUDE_RATIO = 1.5  # to the median segment; a stronger one contains an impulse
_ONSET_GUARD_SAMPLE_COUNT = (
    _NOISE_SEGMENT_SAMPLE_COUNT // 2
)  # before the onset, but part of the click

_MIN_POWER = 1e-30  # assigned to digital silence
_MIN_LEVEL_DB = 10 * math.log10(_MIN_POWER)

_MAX_RATIO_DENOMINATOR = 1000
_FILTER_MARGIN_SAMPLE_COUNT = 64  # at the lower of the two sample rates
_RESAMPLING_WINDOW = ("kaiser", 8.0)

_MIN_CLIPPED_AMPLITUDE = 0.99  # within one quantization step of full scale in 8-bit audio
_MIN_PLATEAU_SAMPLE_COUNT = 5
_MAX_PLATEAU_FRACTION = 0.25
_QUANTIZATION_SAMPLE_COUNT = 256  # at the end of a row, from which the step size is estimated
_MIN_QUANTIZATION_STEP_COUNT = 500  # with fewer, samples equal the extremes by chance


@dataclass(frozen=True)
class ExtractionWindow:
    """The span of audio to read around an onset, in samples at the recording's sample rate."""

    settings: DetectionSettings
    resampling_ratio: Fraction  # stored sample rate divided by the recording's
    onset_index: int
    length: int

    @classmethod
    def from_settings(cls, sample_rate: int, settings: DetectionSettings) -> Self:
        """Create the window for a recording with `sample_rate` in Hz."""
        exact_ratio = Fraction(settings.sample_rate, sample_rate)
        ratio = exact_ratio.limit_denominator(_MAX_RATIO_DENOMINATOR)
        margin = _FILTER_MARGIN_SAMPLE_COUNT * max(ratio, Fraction(1))
        stored_count_before = settings.onset_sample + _NOISE_SAMPLE_COUNT + margin
        stored_count_after = settings.click_length - settings.onset_sample + margin
        # The onset must fall on a sample at both rates, so that resampling does not shift it.
        onset_index = math.ceil(stored_count_before / ratio.numerator) * ratio.denominator
        length = onset_index + math.ceil(stored_count_after / ratio)
        return cls(settings, ratio, onset_index, length)

    def is_within_audio(self, onsets: np.ndarray, sample_count: int) -> np.ndarray:
        """Return whether the click at each of `onsets` lies within `sample_count` samples."""
        pre_onset_length = float(self.settings.onset_sample / self.resampling_ratio)
        click_length = float(self.settings.click_length / self.resampling_ratio)
        starts = onsets - pre_onset_length
        return (starts >= 0) & (starts + click_length <= sample_count)

    def extract_clicks(self, audio: np.ndarray) -> dict[str, np.ndarray]:
        """Return the level, snr, noise_spectrum, waveform and clipped of each click.

        `audio` has shape (click, `length`), and is NaN outside the recording. Levels are in dB.
        """
        settings = self.settings
        ratio = self.resampling_ratio
        click_start = self.onset_index - int(settings.onset_sample / ratio)
        is_clipped = _is_clipped(np.nan_to_num(audio[:, click_start:]))

        dc_offsets = np.nanmean(audio, axis=1, keepdims=True, dtype=float).astype(np.float32)
        audio = np.where(np.isnan(audio), 0, audio - dc_offsets)
        if ratio != 1:
            audio = resample_poly(
                audio, ratio.numerator, ratio.denominator, axis=1, window=_RESAMPLING_WINDOW
            )
        onset = int(self.onset_index * ratio)
        waveforms = audio[:, onset - settings.onset_sample :][:, : settings.click_length]

        noise = audio[:, : onset - _ONSET_GUARD_SAMPLE_COUNT][:, -_NOISE_SAMPLE_COUNT:]
        noise_segments = noise.reshape(
            len(audio), _NOISE_SEGMENT_COUNT, _NOISE_SEGMENT_SAMPLE_COUNT
        )
        noise_spectra, noise_powers = _measure_noise(noise_segments)

        level_start = max(settings.onset_sample - _ONSET_GUARD_SAMPLE_COUNT, 0)
        levels = compute_peak_levels(waveforms[:, level_start:]).clip(min=_MIN_LEVEL_DB)
        return {
            "level": levels,
            "snr": levels - _to_decibels(noise_powers),
            "noise_spectrum": _to_decibels(noise_spectra),
            "waveform": waveforms,
            "clipped": is_clipped,
        }


def _measure_noise(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean power spectrum and power of `segments` (click, segment, sample).

    Segments that are silent, outside the recording, or contain another impulse are excluded.
    """
    taper = np.hanning(_NOISE_SEGMENT_SAMPLE_COUNT + 1)[:-1].astype(np.float32)
    normalized_taper = taper / np.sqrt(taper @ taper * (NOISE_BIN_COUNT - 1))
    transforms = scipy.fft.rfft(segments * normalized_taper)
    spectra = transforms.real**2 + transforms.imag**2

    magnitudes = np.sqrt(spectra).sum(axis=2)
    has_audio = magnitudes > 0
    silent_counts = (~has_audio).sum(axis=1, keepdims=True)
    median_indices = (_NOISE_SEGMENT_COUNT - 1 + silent_counts) // 2
    median_magnitudes = np.take_along_axis(np.sort(magnitudes), median_indices, axis=1)
    is_noise = has_audio & (magnitudes <= _MAX_NOISE_MAGNITUDE_RATIO * median_magnitudes)
    weights = (is_noise / is_noise.sum(axis=1, keepdims=True).clip(min=1)).astype(np.float32)

    mean_spectra = np.einsum("cs,csb->cb", weights, spectra)
    mean_energies = np.einsum("cs,csi,csi->c", weights, segments, segments)
    return mean_spectra, mean_energies / _NOISE_SEGMENT_SAMPLE_COUNT


def _is_clipped(audio: np.ndarray) -> np.ndarray:
    """Return whether each row reaches full scale or has a plateau at its extremes.

    A plateau below full scale results from a change of gain after the recorder saturated.
    """
    maxima = audio.max(axis=1)
    minima = audio.min(axis=1)
    peaks = np.maximum(maxima, -minima)
    is_full_scale = (peaks >= _MIN_CLIPPED_AMPLITUDE) & (peaks <= 1)

    extreme_counts = ((audio == maxima[:, None]) | (audio == minima[:, None])).sum(axis=1)
    max_count = _MAX_PLATEAU_FRACTION * audio.shape[1]
    has_plateau = (extreme_counts >= _MIN_PLATEAU_SAMPLE_COUNT) & (extreme_counts < max_count)

    differences = np.abs(np.diff(audio[:, -_QUANTIZATION_SAMPLE_COUNT:]))
    quantization_steps = np.where(differences > 0, differences, np.inf).min(axis=1)
    is_finely_quantized = maxima - minima > _MIN_QUANTIZATION_STEP_COUNT * quantization_steps
    return is_full_scale | (has_plateau & is_finely_quantized)


def _to_decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power.clip(min=_MIN_POWER))
