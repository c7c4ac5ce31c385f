"""The noise on a track's fixes, from their deviations from the line through their neighbors.

The whale's velocity is modelled as a random walk, whose variance grows by a diffusion per second.
Deviations that no plausible diffusion explains are noise.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from distcachalot.core.track import Track

# In m²/s³, from tagged dives: the mean, and the 99th percentile of the median over 60 fixes.
_TYPICAL_DIFFUSION = 0.007
MAX_TYPICAL_DIFFUSION = 0.04
_SMALL_SAMPLE_COUNT = 20  # the median of so few deviations can be twice as large

_MEDIAN_SQUARED_NORMAL = 0.455
_WINDOW_FIX_COUNT = 61
_ROUNDING_VARIANCE_FACTOR = 0.5  # 1/12 for uniform errors, which last for about 6 fixes
_MIN_ISOLATED_STEP_COUNT = 5
_MIN_HELD_FRACTION = 0.3
_MIN_ROUNDED_FRACTION = 0.9
_MAX_HELD_STEP_FRACTION = 0.02  # of a whole step; a projection moves the other axis slightly
_CORRELATION_STRIDES = (2, 4, 8, 16)
_MAX_SAMPLING_RATIO = 2  # between two estimates for independent noise
_MAX_CORRELATION_FACTOR = 500  # on the variance; that of errors that last for about 12 fixes


class Deviations(NamedTuple):
    """Each inner fix's deviation, and the factors of its variance."""

    offsets: np.ndarray  # (fix, 3), m
    noise_factors: np.ndarray  # on the variance of the noise
    diffusion_factors: np.ndarray  # s³, on the diffusion


def compute_deviations(track: Track, stride: int = 1) -> Deviations:
    """Compare each fix with those `stride` before and after it. The outer fixes are omitted."""
    before, center, after = slice(-2 * stride), slice(stride, -stride), slice(2 * stride, None)
    previous_steps = track.times[center] - track.times[before]
    next_steps = track.times[after] - track.times[center]
    weights = next_steps / (previous_steps + next_steps)
    interpolated = (
        weights[:, None] * track.positions[before] + (1 - weights[:, None]) * track.positions[after]
    )
    return Deviations(
        track.positions[center] - interpolated,
        1 + weights**2 + (1 - weights) ** 2,
        previous_steps**2 * next_steps * weights / 3,
    )


def estimate_noise_variances(
    track: Track, stride: int = 1, diffusion: float = MAX_TYPICAL_DIFFUSION
) -> np.ndarray:
    """Estimate the local variance of the noise, in m², with shape (fix, 3).

    It is zero where turns with `diffusion` explain the deviations at `stride`.
    """
    deviation_count = len(track.times) - 2 * stride
    if deviation_count < stride:
        return np.zeros_like(track.positions)
    offsets, noise_factors, diffusion_factors = compute_deviations(track, stride)
    turn_variances = _widen_for_sample(diffusion, deviation_count / stride) * diffusion_factors
    excess_variances = offsets.T**2 / _MEDIAN_SQUARED_NORMAL - turn_variances
    window = min(_WINDOW_FIX_COUNT * stride, deviation_count)
    variances = [median_filter(axis / noise_factors, window) for axis in excess_variances]
    return np.pad(np.transpose(variances).clip(min=0), [(stride, stride), (0, 0)], "edge")


def estimate_resolutions(track: Track) -> np.ndarray:
    """Return the step, in metres, to which each axis is rounded, or 0 if that does not show.

    A coordinate that is rounded coarsely holds its value between single steps of that size. Most
    of its deviations are then zero, so their median misses the error.
    """
    resolutions = np.zeros(3)
    for axis, steps in enumerate(np.abs(np.diff(track.positions, axis=0)).T):
        max_neighbor_steps = np.maximum(steps[:-2], steps[2:])
        is_isolated = max_neighbor_steps < _MAX_HELD_STEP_FRACTION * steps[1:-1]
        if is_isolated.sum() >= _MIN_ISOLATED_STEP_COUNT:
            resolution = np.median(steps[1:-1][is_isolated])
            is_whole = steps > resolution / 2
            is_held = steps < _MAX_HELD_STEP_FRACTION * resolution
            if (
                is_whole | is_held
            ).mean() > _MIN_ROUNDED_FRACTION and is_held.mean() > _MIN_HELD_FRACTION:
                resolutions[axis] = resolution
    return resolutions


def estimate_equivalent_variances(track: Track) -> np.ndarray:
    """Return the variance of independent noise that averages out as slowly as the track's."""
    diffusion = _TYPICAL_DIFFUSION if _is_rough(track) else MAX_TYPICAL_DIFFUSION
    independent_variances = estimate_noise_variances(track, diffusion=diffusion)
    max_variances = _MAX_CORRELATION_FACTOR * independent_variances
    variances = independent_variances
    for stride in _CORRELATION_STRIDES if independent_variances.any() else ():
        # Errors that are correlated between consecutive fixes show only at a larger stride.
        total_variances = estimate_noise_variances(track, stride)
        correlated_variances = total_variances - _MAX_SAMPLING_RATIO * independent_variances
        variances = np.clip(2 * stride * correlated_variances, variances, max_variances)
    return np.maximum(variances, _ROUNDING_VARIANCE_FACTOR * estimate_resolutions(track) ** 2)


def _is_rough(track: Track) -> bool:
    """Return whether the track as a whole turns more than any whale, and so must be noisy."""
    if len(track.times) < _SMALL_SAMPLE_COUNT:
        return False
    offsets, _, diffusion_factors = compute_deviations(track)
    diffusions = offsets[:, :2] ** 2 / (_MEDIAN_SQUARED_NORMAL * diffusion_factors[:, None])
    return np.median(diffusions) > _widen_for_sample(3 * _TYPICAL_DIFFUSION, len(offsets))


def _widen_for_sample(diffusion: float, independent_deviation_count: float) -> float:
    return diffusion * (1 + _SMALL_SAMPLE_COUNT / independent_deviation_count)
