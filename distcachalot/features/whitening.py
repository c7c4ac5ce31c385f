"""A causal filter that whitens the ambient noise of clicks.

Sea noise is strongest at low frequencies. Without the filter, most patches hold little else.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.ndimage import correlate1d

from distcachalot.core.waveforms import check_finite_waveforms

IDENTITY_FILTER = (1.0,)
MIN_NOISY_CLICK_LENGTH = 1024  # samples; a shorter click has no part that holds only noise
_MAX_SAMPLED_CLICK_COUNT = 256
_PREDICTION_ORDER = 8
_FRAME_SAMPLE_COUNT = 128
_NOISE_FRAME_FRACTION = 0.25
_RELATIVE_NOISE_FLOOR = 1e-3  # limits the gain in a band that the recorder has removed


def select_noise_clicks(click_count: int) -> np.ndarray:
    """Return the indices of the evenly spaced clicks that `fit_noise_filter` needs."""
    return np.unique(np.linspace(0, click_count - 1, _MAX_SAMPLED_CLICK_COUNT).astype(int))


def get_noise_filter(attrs: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the filter that the attributes of patches, a dictionary or a model record."""
    return tuple(attrs.get("noise_filter", IDENTITY_FILTER))


def fit_noise_filter(waveforms: np.ndarray) -> tuple[float, ...]:
    """Return the taps of the prediction-error filter of the quietest frames of `waveforms`.

    All clicks share the filter, so that a change in the noise does not tilt their spectra.
    """
    frame_count = waveforms.shape[1] // _FRAME_SAMPLE_COUNT
    if waveforms.shape[1] < MIN_NOISY_CLICK_LENGTH:
        return IDENTITY_FILTER
    check_finite_waveforms(waveforms, f"a sample of {len(waveforms)} clicks")
    frames = waveforms[:, : frame_count * _FRAME_SAMPLE_COUNT].astype(float)
    frames = frames.reshape(len(waveforms), frame_count, _FRAME_SAMPLE_COUNT)
    # Differences rank the frames, because low-frequency noise can hide a click's tail.
    order = np.argsort((np.diff(frames) ** 2).sum(axis=2), axis=1, kind="stable")
    quietest = order[:, : round(_NOISE_FRAME_FRACTION * frame_count), None]
    noise = np.take_along_axis(frames, quietest, axis=1) * np.hanning(_FRAME_SAMPLE_COUNT)
    correlations = np.column_stack(
        [
            np.einsum("cfs,cfs->c", noise[..., lag:], noise[..., : _FRAME_SAMPLE_COUNT - lag])
            for lag in range(_PREDICTION_ORDER + 1)
        ]
    )
    correlations = correlations[correlations[:, 0] > 0]
    if not len(correlations):
        return IDENTITY_FILTER
    autocorrelation = (correlations / correlations[:, :1]).mean(axis=0)
    autocorrelation[0] += _RELATIVE_NOISE_FLOOR
    coefficients = solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
    return (1.0, *(-coefficients).round(6).tolist())


def apply_noise_filter(waveforms: np.ndarray, taps: tuple[float, ...]) -> np.ndarray:
    """Filter each row of `waveforms` (click, sample)."""
    if taps == IDENTITY_FILTER:
        return waveforms
    origin = (len(taps) - 1) // 2  # so that an output depends on no later sample
    return correlate1d(waveforms, taps[::-1], output=np.float32, mode="mirror", origin=origin)
