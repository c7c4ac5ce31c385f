"""Locate the onset of a pulse with Page's cumulative sum (CUSUM) test."""

import numpy as np

from distcachalot._compat.numba_kernels import compile_kernel

# Relative to the peak power. Before a loud pulse, the ringing of the recorder's filters exceeds
# the noise.
_MIN_BACKGROUND_RATIO = 1e-5
_CUSUM_DRIFT = 3.0  # in units of the background power
_CUSUM_THRESHOLD_SECONDS = 0.0012  # times the background power


def find_onset_sample(samples: np.ndarray, background_power: float, sample_rate: int) -> int:
    """Return the index at which the first pulse well above `background_power` starts.

    `samples` must end at the peak of the impulse.
    """
    powers = samples**2
    relative_powers = powers / max(background_power, _MIN_BACKGROUND_RATIO * powers.max())
    return _find_change_point(relative_powers, _CUSUM_DRIFT, _CUSUM_THRESHOLD_SECONDS * sample_rate)


@compile_kernel
def _find_change_point(powers: np.ndarray, drift: float, threshold: float) -> int:
    """Return the start of the first run whose sum exceeds `threshold`, or else of the largest."""
    run_sum = max_run_sum = 0.0
    run_start = max_run_start = 0
    for index in range(len(powers)):
        run_sum += powers[index] - drift
        if run_sum <= 0:
            run_sum = 0.0
            run_start = index + 1
        elif run_sum > max_run_sum:
            max_run_sum = run_sum
            max_run_start = run_start
        if run_sum > threshold:
            break
    return max_run_start
