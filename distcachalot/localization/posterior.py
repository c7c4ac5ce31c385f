"""Combine the likelihoods of a train's windows with a motion model, by forward-backward passes."""

from functools import cache

import numpy as np
import xarray as xr

from distcachalot.localization.likelihood import WINDOW_SECONDS
from distcachalot.localization.markov_chains import compute_diffusion_matrix, run_forward_backward

_DEPTH_STD_METRES = 12.0  # of the movement in one window
_RANGE_STD_METRES = 16.0
_JUMP_PROBABILITY = 1e-3  # that the train switches to another whale in one window
_MIN_RELATIVE_LOG_LIKELIHOOD = -12.0  # so that one outlier window cannot exclude a position
_PRIOR_DEPTHS_METRES = (0, 150, 400, 1100, 1600, 2200)
_PRIOR_WEIGHTS = (0.02, 0.3, 1, 1, 0.2, 0.03)


def compute_posterior(log_likelihood: xr.DataArray) -> xr.DataArray:
    """Return the probability of each cell in each window.

    `log_likelihood` is from `compute_likelihood`, with dimensions (time, depth, horizontal_range).
    """
    scores = log_likelihood.values
    depths = log_likelihood.depth.values
    ranges = log_likelihood.horizontal_range.values
    relative_scores = scores - scores.max(axis=(1, 2), keepdims=True)
    likelihoods = np.exp(np.maximum(relative_scores, _MIN_RELATIVE_LOG_LIKELIHOOD))
    prior = np.interp(depths, _PRIOR_DEPTHS_METRES, _PRIOR_WEIGHTS).astype(np.float32)[:, None]

    intervals = np.diff(log_likelihood.time.values)
    step_counts = np.maximum(np.rint(intervals / WINDOW_SECONDS), 1).astype(int)
    transitions = [
        _compute_transitions(tuple(depths), tuple(ranges), step_count)
        for step_count in step_counts.tolist()
    ]

    prior = np.broadcast_to(prior, scores.shape[1:])
    posterior = run_forward_backward(likelihoods, prior, transitions, _JUMP_PROBABILITY)
    return log_likelihood.copy(data=posterior)


@cache
def _compute_transitions(
    depths: tuple[float, ...], ranges: tuple[float, ...], step_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the transition matrices of depth and of range, for `step_count` windows."""
    return (
        compute_diffusion_matrix(np.array(depths), step_count * _DEPTH_STD_METRES),
        compute_diffusion_matrix(np.array(ranges), step_count * _RANGE_STD_METRES),
    )
