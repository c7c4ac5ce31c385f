"""The rates at which the delays of a train's identified echoes change."""

from collections.abc import Sequence

import numpy as np

from distcachalot.localization.echo_tracks import EchoTrack
from distcachalot.localization.interpolation import find_nearest_indices
from distcachalot.localization.likelihood import ClickTrain, Window
from distcachalot.localization.orientation import STEP_SECONDS, EchoDrifts
from distcachalot.propagation.delay_model import DelayModel

# By reflection count. A fainter and more smeared echo is timed less precisely, so its drift is
# fitted over a longer time.
_TIMING_STD_SECONDS = {1: 0.0012, 2: 0.003, 3: 0.006, 4: 0.009}
_KERNEL_STD_SECONDS = {1: 3.5, 2: 9.0, 3: 13.0, 4: 13.0}
_MAX_EVIDENCE = 2.0  # a stronger echo is timed no better
_MIN_WEIGHT_SUM = 2.0
_UNCONSTRAINED_DRIFT = 0.01  # far more than a whale can cause


def measure_echo_drifts(
    train: ClickTrain,
    windows: Sequence[Window],
    window_paths: Sequence[np.ndarray],
    window_cells: np.ndarray,
    step_times: np.ndarray,
    model: DelayModel,
) -> EchoDrifts:
    """Measure the drift of each echo that has a path in the window nearest to each step.

    `window_paths` has the path index of each echo of each window, or −1. `window_cells` has rows of
    the depth index and the range index at which those paths were assigned.
    """
    step_windows = find_nearest_indices(step_times, np.array([window.time for window in windows]))
    parts = [(np.empty(0, int), np.empty(0), np.empty(0), np.empty((0, 2)))]
    for index, (window, paths) in enumerate(zip(windows, window_paths, strict=True)):
        steps = np.flatnonzero(step_windows == index)
        gradients = model.compute_delay_gradients(*window_cells[index])
        for track_index, path in zip(window.track_indices, paths, strict=True):
            if path >= 0 and model.paths[path] not in model.ignored_paths:
                track = train.tracks[track_index]
                offsets = train.seconds[track.clicks] - step_times[steps, None]
                drifts, stds = _fit_drifts(track, offsets, len(model.paths[path]))
                parts.append((steps, drifts, stds, np.tile(gradients[path], (len(steps), 1))))
    return EchoDrifts(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_drifts(
    track: EchoTrack, time_offsets: np.ndarray, reflection_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return local slopes and their errors. `time_offsets` has shape (step, click)."""
    kernel_std = _KERNEL_STD_SECONDS[reflection_count]
    weights = np.exp(-0.5 * (time_offsets / kernel_std) ** 2)
    weights *= track.evidence.clip(0, _MAX_EVIDENCE) / _MAX_EVIDENCE
    weight_sums = weights.sum(axis=1)
    mean_offsets = (weights * time_offsets).sum(axis=1) / weight_sums.clip(min=1e-9)
    deviations = time_offsets - mean_offsets[:, None]
    timing_std = _TIMING_STD_SECONDS[reflection_count]
    moments = (weights * deviations**2).sum(axis=1) + (timing_std / _UNCONSTRAINED_DRIFT) ** 2
    drifts = (weights * deviations) @ track.delays / moments
    # Consecutive steps share clicks, so each counts for a fraction of one fit.
    overlap_factor = np.sqrt(np.sqrt(2 * np.pi) * kernel_std / STEP_SECONDS)
    stds = overlap_factor * timing_std / np.sqrt(moments)
    return drifts, np.where(weight_sums < _MIN_WEIGHT_SUM, _UNCONSTRAINED_DRIFT, stds)
