"""A two-filter particle smoother for a rate-limited quantity with heavy-tailed errors."""

import numpy as np
from scipy.special import ndtri

from distcachalot._compat.numba_kernels import compile_inline, compile_kernel

_PARTICLE_COUNT = 256
_STEP_BATCH_SIZE = 4096
_DEGREES_OF_FREEDOM = 4.0  # of the Student t distribution of the errors
_RATE_CORRELATION_SECONDS = 40.0  # for which a whale maintains its course
_RATE_STD_FRACTION = 0.4  # of the maximum rate
_INITIAL_RATE_FRACTION = 0.7
_INITIAL_OBSERVATION_COUNT = 7
# Noise added on resampling, relative to the standard deviation of the particles. Without it, all
# particles would descend from a few initial values.
_JITTER_FRACTION = 0.15
_MIN_VARIANCE = 1e-12

_VALUE, _RATE, _WEIGHT = range(3)  # rows of the particle array
_POSTERIOR, _PRIOR = range(2)  # moments with and without the current observation


def smooth_series(
    times: np.ndarray,
    values: np.ndarray,
    error_scales: np.ndarray,
    max_rate: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed mean and standard deviation of one train's `values` at each time.

    Parameters
    ----------
    times : numpy.ndarray
        Increasing, in seconds.
    values, error_scales : numpy.ndarray
        The observations and the scales of their errors, in the same unit.
    max_rate : float
        Limit on the rate of change of the mean, in that unit per second.
    rng : numpy.random.Generator
        Source of the particles' noise.
    """
    forward_moments = _run_filter(times, values, error_scales, max_rate, rng)
    backward_moments = _run_filter(-times[::-1], values[::-1], error_scales[::-1], max_rate, rng)
    # The forward posterior and the backward prior share no observation, so they are independent.
    forward_means, forward_variances = forward_moments[_POSTERIOR]
    backward_means, backward_variances = backward_moments[_PRIOR, :, ::-1]
    forward_weights = backward_variances / (forward_variances + backward_variances)
    forward_weights[-1] = 1
    means = forward_weights * forward_means + (1 - forward_weights) * backward_means

    max_steps = max_rate * np.diff(times, prepend=times[0])
    forward_limited = means.copy()
    backward_limited = means[::-1].copy()
    _limit_steps(forward_limited, max_steps)
    _limit_steps(backward_limited, np.roll(max_steps[::-1], 1))
    limited_means = (forward_limited + backward_limited[::-1]) / 2
    return limited_means, np.sqrt(forward_weights * forward_variances)


def _run_filter(
    times: np.ndarray,
    values: np.ndarray,
    error_scales: np.ndarray,
    max_rate: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return moments with shape (posterior or prior, mean or variance, time)."""
    initial = slice(_INITIAL_OBSERVATION_COUNT)
    initial_std = 2 * np.median(error_scales[initial]) + max_rate * np.ptp(times[initial])
    particles = np.empty((3, _PARTICLE_COUNT))
    particles[_VALUE] = np.median(values[initial]) + initial_std * _draw_stratified_normal(rng)
    particles[_RATE] = rng.uniform(-max_rate, max_rate, _PARTICLE_COUNT) * _INITIAL_RATE_FRACTION
    particles[_WEIGHT] = 1 / _PARTICLE_COUNT

    observations = np.column_stack([np.diff(times, prepend=times[0]), values, error_scales])
    moments = np.empty((len(times), 2, 2))
    buffer = np.empty_like(particles)
    for start in range(0, len(times), _STEP_BATCH_SIZE):
        batch = slice(start, start + _STEP_BATCH_SIZE)
        noise = rng.standard_normal((len(observations[batch]), 2, _PARTICLE_COUNT), np.float32)
        _advance_particles(particles, buffer, observations[batch], max_rate, noise, moments[batch])
    return moments.transpose(1, 2, 0)


def _draw_stratified_normal(rng: np.random.Generator) -> np.ndarray:
    """Return one standard normal quantile per particle, in random order."""
    return rng.permutation(ndtri((np.arange(_PARTICLE_COUNT) + 0.5) / _PARTICLE_COUNT))


@compile_inline
def _compute_likelihood(residual: float) -> float:
    """Return the unnormalized Student t density of a standardized `residual`."""
    return (1 + residual**2 / _DEGREES_OF_FREEDOM) ** (-(_DEGREES_OF_FREEDOM + 1) / 2)


@compile_kernel
def _advance_particles(
    particles: np.ndarray,
    buffer: np.ndarray,
    observations: np.ndarray,
    max_rate: float,
    noise: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Predict, reweight and resample `particles` in place, once per observation.

    Parameters
    ----------
    particles, buffer : (3, particle)
        Value, rate and weight, and a work array of the same shape.
    observations : (step, 3)
        Seconds since the previous observation, value and error scale.
    noise : (step, 2, particle)
        Standard normal draws for the process noise and for the jitter.
    moments : (step, posterior or prior, mean or variance)
        Output.
    """
    particle_count = particles.shape[1]
    for step in range(len(observations)):
        interval = observations[step, 0]
        observed_value = observations[step, 1]
        error_scale = observations[step, 2]

        # The rate follows an Ornstein-Uhlenbeck process, clipped to `max_rate`.
        correlation = np.exp(-interval / _RATE_CORRELATION_SECONDS)
        process_noise_std = _RATE_STD_FRACTION * max_rate * np.sqrt(1 - correlation**2)
        for index in range(particle_count):
            rate = correlation * particles[_RATE, index] + process_noise_std * noise[step, 0, index]
            particles[_RATE, index] = min(max(rate, -max_rate), max_rate)
            particles[_VALUE, index] += interval * particles[_RATE, index]

        for stage in (_PRIOR, _POSTERIOR):
            weight_sum = squared_weight_sum = offset_sum = squared_offset_sum = 0.0
            for index in range(particle_count):
                if stage == _POSTERIOR:
                    residual = (particles[_VALUE, index] - observed_value) / error_scale
                    particles[_WEIGHT, index] *= _compute_likelihood(residual)
                weight = particles[_WEIGHT, index]
                offset = particles[_VALUE, index] - particles[_VALUE, 0]
                weight_sum += weight
                squared_weight_sum += weight**2
                offset_sum += weight * offset
                squared_offset_sum += weight * offset**2
            mean_offset = offset_sum / weight_sum
            mean = particles[_VALUE, 0] + mean_offset
            variance = max(squared_offset_sum / weight_sum - mean_offset**2, _MIN_VARIANCE)
            moments[step, stage, 0] = mean
            moments[step, stage, 1] = variance

        # Resample systematically when the effective sample size is below half the particle count.
        is_degenerate = weight_sum**2 < squared_weight_sum * particle_count / 2
        parent = 0
        cumulative_weight = particles[_WEIGHT, 0] / weight_sum
        for index in range(particle_count):
            if is_degenerate:
                quantile = (index + 0.5) / particle_count
                while cumulative_weight < quantile and parent < particle_count - 1:
                    parent += 1
                    cumulative_weight += particles[_WEIGHT, parent] / weight_sum
                # Shrinking towards the mean offsets the variance that the jitter adds.
                deviation = particles[_VALUE, parent] - mean
                shrunk_value = mean + np.sqrt(1 - _JITTER_FRACTION**2) * deviation
                jitter = _JITTER_FRACTION * np.sqrt(variance) * noise[step, 1, index]
                buffer[_VALUE, index] = shrunk_value + jitter
                buffer[_RATE, index] = particles[_RATE, parent]
                buffer[_WEIGHT, index] = 1 / particle_count
            else:
                buffer[_VALUE, index] = particles[_VALUE, index]
                buffer[_RATE, index] = particles[_RATE, index]
                buffer[_WEIGHT, index] = particles[_WEIGHT, index] / weight_sum
        for row in range(3):
            for index in range(particle_count):
                particles[row, index] = buffer[row, index]


@compile_kernel
def _limit_steps(values: np.ndarray, max_steps: np.ndarray) -> None:
    """Clip each of `values` in place to within `max_steps` of its predecessor."""
    for index in range(1, len(values)):
        lower_bound = values[index - 1] - max_steps[index]
        upper_bound = values[index - 1] + max_steps[index]
        values[index] = min(max(values[index], lower_bound), upper_bound)
