"""Smooth a noisy track, and estimate the error that the noise leaves in its velocity."""

from dataclasses import replace

import numpy as np

from distcachalot._compat.numba_kernels import compile_inline, compile_kernel
from distcachalot.core.track import HEADING_WINDOW_SECONDS, MAX_FIX_GAP_SECONDS, Track
from distcachalot.localization.track_noise import (
    MAX_TYPICAL_DIFFUSION,
    estimate_equivalent_variances,
)

_DIFFUSIONS = MAX_TYPICAL_DIFFUSION / 2.0 ** np.arange(6)  # m²/s³
_MAX_NEGLIGIBLE_VARIANCE_SQUARE_METRES = 0.01
_MIN_VARIANCE_SQUARE_METRES = 1e-6
_INITIAL_SPEED_VARIANCE = 4.0  # m²/s²
# The columns of a state: its mean, and its covariance matrix.
_POSITION, _VELOCITY, _POSITION_VARIANCE, _COVARIANCE, _VELOCITY_VARIANCE = range(5)


def smooth_track(track: Track) -> Track:
    """Return `track` with Kalman-smoothed positions. A track without noise is unchanged."""
    variances = estimate_equivalent_variances(track)
    if variances.max() <= _MAX_NEGLIGIBLE_VARIANCE_SQUARE_METRES:
        return track
    times = np.ascontiguousarray(track.times, float)
    coordinates = np.ascontiguousarray(track.positions.T, float)
    variances = np.ascontiguousarray(variances.T.clip(min=_MIN_VARIANCE_SQUARE_METRES))
    states = np.empty((3, len(times), 5))

    def filter_axes(diffusion: float) -> float:
        axes = zip(coordinates, variances, states, strict=True)
        return sum(_filter_axis(times, *arrays, diffusion) for arrays in axes)

    diffusion = max(_DIFFUSIONS, key=filter_axes)
    filter_axes(diffusion)
    for axis_states in states:
        _smooth_axis(times, axis_states, diffusion)
    # The velocity between two exact fixes is known, however sparse they are.
    steps = np.diff(times, prepend=-np.inf, append=np.inf)
    chord_seconds = np.maximum(np.minimum(steps[:-1], steps[1:]), HEADING_WINDOW_SECONDS)
    chord_variances = 2 * states[..., _POSITION_VARIANCE] / chord_seconds**2
    velocity_variances = np.minimum(states[..., _VELOCITY_VARIANCE], chord_variances)
    return replace(
        track,
        positions=states[..., _POSITION].T.copy(),
        velocity_errors=np.sqrt(velocity_variances.clip(min=0)).T,
    )


@compile_kernel
def _filter_axis(
    times: np.ndarray,
    values: np.ndarray,
    variances: np.ndarray,
    states: np.ndarray,
    diffusion: float,
) -> float:
    """Write the Kalman filter's `states` for one coordinate, and return the log-likelihood."""
    log_likelihood = 0.0
    position = velocity = position_variance = covariance = velocity_variance = 0.0
    for index in range(len(times)):
        step = times[index] - times[index - 1]
        if index == 0 or step > MAX_FIX_GAP_SECONDS:
            position, position_variance = values[index], variances[index]
            velocity, covariance, velocity_variance = 0.0, 0.0, _INITIAL_SPEED_VARIANCE
        else:
            position += step * velocity
            position_variance, covariance, velocity_variance = _predict_covariance(
                states[index - 1], step, diffusion
            )
            innovation = values[index] - position
            innovation_variance = position_variance + variances[index]
            log_likelihood -= (
                innovation**2 / innovation_variance + np.log(innovation_variance)
            ) / 2
            position += position_variance / innovation_variance * innovation
            velocity += covariance / innovation_variance * innovation
            velocity_variance -= covariance**2 / innovation_variance
            covariance *= variances[index] / innovation_variance
            position_variance *= variances[index] / innovation_variance
        states[index, _POSITION] = position
        states[index, _VELOCITY] = velocity
        states[index, _POSITION_VARIANCE] = position_variance
        states[index, _COVARIANCE] = covariance
        states[index, _VELOCITY_VARIANCE] = velocity_variance
    return log_likelihood


@compile_kernel
def _smooth_axis(times: np.ndarray, states: np.ndarray, diffusion: float) -> None:
    """Replace the filter's `states` with those of the Rauch-Tung-Striebel smoother."""
    for index in range(len(times) - 2, -1, -1):
        step = times[index + 1] - times[index]
        if step > MAX_FIX_GAP_SECONDS:
            continue
        state, following = states[index], states[index + 1]
        # The gain is G = P Fᵀ Q⁻¹, for the state's covariance P and the predicted covariance Q.
        q_xx, q_xv, q_vv = _predict_covariance(state, step, diffusion)
        determinant = q_xx * q_vv - q_xv**2
        cross_xx = state[_POSITION_VARIANCE] + step * state[_COVARIANCE]
        cross_vx = state[_COVARIANCE] + step * state[_VELOCITY_VARIANCE]
        g_xx = (cross_xx * q_vv - state[_COVARIANCE] * q_xv) / determinant
        g_xv = (state[_COVARIANCE] * q_xx - cross_xx * q_xv) / determinant
        g_vx = (cross_vx * q_vv - state[_VELOCITY_VARIANCE] * q_xv) / determinant
        g_vv = (state[_VELOCITY_VARIANCE] * q_xx - cross_vx * q_xv) / determinant
        d_x = following[_POSITION] - state[_POSITION] - step * state[_VELOCITY]
        d_v = following[_VELOCITY] - state[_VELOCITY]
        d_xx = following[_POSITION_VARIANCE] - q_xx
        d_xv = following[_COVARIANCE] - q_xv
        d_vv = following[_VELOCITY_VARIANCE] - q_vv
        state[_POSITION] += g_xx * d_x + g_xv * d_v
        state[_VELOCITY] += g_vx * d_x + g_vv * d_v
        state[_POSITION_VARIANCE] += g_xx**2 * d_xx + 2 * g_xx * g_xv * d_xv + g_xv**2 * d_vv
        state[_COVARIANCE] += g_xx * (g_vx * d_xx + g_vv * d_xv) + g_xv * (
            g_vx * d_xv + g_vv * d_vv
        )
        state[_VELOCITY_VARIANCE] += g_vx**2 * d_xx + 2 * g_vx * g_vv * d_xv + g_vv**2 * d_vv


@compile_inline
def _predict_covariance(
    state: np.ndarray, step: float, diffusion: float
) -> tuple[float, float, float]:
    """Return the position's variance, the covariance and the velocity's variance after `step` s."""
    covariance = state[_COVARIANCE] + step * state[_VELOCITY_VARIANCE]
    return (
        state[_POSITION_VARIANCE]
        + step * (state[_COVARIANCE] + covariance)
        + diffusion * step**3 / 3,
        covariance + diffusion * step**2 / 2,
        state[_VELOCITY_VARIANCE] + diffusion * step,
    )
