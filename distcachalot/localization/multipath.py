"""Range and depth of each click, with intervals, where its train's echoes determine them."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from distcachalot.localization.delay_matching import DelayMatcher, PositionFit
from distcachalot.localization.interpolation import compute_gaussian_weights, find_nearest_indices
from distcachalot.localization.likelihood import (
    WINDOW_SECONDS,
    ClickTrain,
    Window,
    compute_likelihood,
    find_trains_and_echoes,
    measure_windows,
)
from distcachalot.localization.posterior import compute_posterior
from distcachalot.propagation.delay_model import DelayModel, SourceGrid
from distcachalot.propagation.eigenrays import ECHO_PATHS
from distcachalot.regression.intervals import NORMAL_QUANTILE

QUANTITIES = ("range", "horizontal_range", "depth")
ESTIMATE_DTYPE = np.dtype(
    [
        ("train_start", np.int64),  # index of the first click of the train
        # Each quantity has the estimate and the bounds of its 90% interval.
        *[(name, np.float32, 3) for name in QUANTITIES],
        ("predicted_delay", np.float32, len(ECHO_PATHS)),
    ]
)

_MAX_OFFSET_CELLS = 10  # over which the delays are nearly linear
_MAX_CONFLICTING_PROBABILITY = 0.1
_MIN_LOG_LIKELIHOOD_MARGIN = 2.0
_MIN_UNAMBIGUOUS_FRACTION = 0.2
_MAX_RELATIVE_WIDTH = 0.8  # of the interval of the range
_MAX_EXTRAPOLATION_SECONDS = 30.0
_SMOOTHING_SECONDS = 10.0
_SLOPE_RIDGE_SECONDS = 3.0
_SPEED_STD_METRES_PER_SECOND = 1.0  # along each axis, between a click and the nearest fix
_MIN_STRONG_EVIDENCE = 1.5
_MAX_ABSENT_EVIDENCE = -0.3
_ELLIPSE_POINT_COUNT = 32


class _Fix(NamedTuple):
    window: Window
    fit: PositionFit
    anchor_track: int  # index of the track of the strongest matched echo
    is_unambiguous: bool  # whether this window alone excludes every other position


def create_empty_estimates(click_count: int, dtype: np.dtype = ESTIMATE_DTYPE) -> np.ndarray:
    """Return records with no estimate and one train per click. `dtype` may add fields."""
    estimates = np.zeros(click_count, dtype)
    estimates["train_start"] = np.arange(click_count)
    for name in dtype.names or ():
        if dtype[name].base.kind == "f":
            estimates[name] = np.nan
    return estimates


def estimate_positions(
    seconds: np.ndarray, echograms: np.ndarray, signatures: np.ndarray, matcher: DelayMatcher
) -> np.ndarray:
    """Return an `ESTIMATE_DTYPE` record for each click of one hydrophone, NaN without a fix.

    `seconds` must be increasing.
    """
    estimates = create_empty_estimates(len(seconds))
    for train in find_trains_and_echoes(seconds, echograms, signatures):
        if len(train.tracks) >= 2:
            windows = measure_windows(train)
            write_fixes(train, windows, compute_likelihood(windows, matcher), matcher, estimates)
        link_train(train, estimates)
    return estimates


def write_fixes(
    train: ClickTrain,
    windows: list[Window],
    likelihood: xr.Dataset,
    matcher: DelayMatcher,
    estimates: np.ndarray,
    other_scores: np.ndarray | float = 0.0,
) -> None:
    """Write the `estimates` of the clicks of `train` whose echoes determine a position.

    `other_scores` is a log-likelihood from other evidence, whose error all windows share. It helps
    to choose the paths, and does not move a fix.
    """
    scores = likelihood.log_likelihood.values + other_scores
    assignments = likelihood.assignment.values
    posterior = compute_posterior(likelihood.log_likelihood + other_scores / len(windows)).values
    window_fixes = [
        _fit_window(window, scores[index], assignments[index], posterior[index], matcher)
        for index, window in enumerate(windows)
    ]
    fixes = [fix for fix in window_fixes if fix is not None]
    for anchor_track in sorted({fix.anchor_track for fix in fixes}):
        anchored_fixes = [fix for fix in fixes if fix.anchor_track == anchor_track]
        # The posterior multiplies a small likelihood ratio over all windows, although repeated
        # measurements of the same two echoes are not independent evidence of their paths.
        if np.mean([fix.is_unambiguous for fix in anchored_fixes]) >= _MIN_UNAMBIGUOUS_FRACTION:
            _interpolate_fixes(train, anchored_fixes, matcher.model, estimates)


def link_train(train: ClickTrain, estimates: np.ndarray) -> None:
    """Write `train_start` for the clicks of `train`, after their fixes."""
    for clicks in _split_at_jumps(train.clicks, estimates):
        estimates["train_start"][clicks] = clicks[0]


def _split_at_jumps(clicks: np.ndarray, estimates: np.ndarray) -> list[np.ndarray]:
    """Split a train where consecutive fixes have disjoint intervals, which indicates two whales."""
    fix_indices = np.flatnonzero(np.isfinite(estimates["range"][clicks, 0]))
    fixes = estimates[clicks[fix_indices]]
    _, lower_bounds, upper_bounds = np.array([fixes["range"], fixes["depth"]]).T
    is_jump = ((lower_bounds[1:] > upper_bounds[:-1]) | (upper_bounds[1:] < lower_bounds[:-1])).any(
        axis=1
    )
    return np.split(clicks, fix_indices[1:][is_jump])


def _fit_window(
    window: Window,
    scores: np.ndarray,
    assignments: np.ndarray,
    posterior: np.ndarray,
    matcher: DelayMatcher,
) -> _Fix | None:
    """Return a fix if `posterior` (depth, range) has one mode that matches at least two echoes."""
    mode = divmod(int(posterior.argmax()), posterior.shape[1])
    assignment = int(assignments[mode])
    if assignment.bit_count() < 2:
        return None

    # A conflicting cell assigns other paths, rather than only matching more or fewer echoes.
    has_extra_match = (assignments & ~assignment) != 0
    has_missing_match = (~assignments & assignment) != 0
    is_conflicting = has_extra_match & has_missing_match
    fit = matcher.fit_position(window.echoes.delays, mode, assignment)
    is_unimodal = posterior[is_conflicting].sum() <= _MAX_CONFLICTING_PROBABILITY
    is_near_mode = np.abs(fit.indices - mode).max() <= _MAX_OFFSET_CELLS
    if not (is_unimodal and is_near_mode):
        return None

    is_matched = fit.paths >= 0
    reflection_counts = [len(matcher.model.paths[path]) for path in fit.paths[is_matched]]
    # A second echo that matches only a path with many reflections is more likely to be clutter.
    is_plausible = len(reflection_counts) > 2 or max(reflection_counts) <= 2
    margin = scores[assignments == assignment].max() - scores[is_conflicting].max(initial=0)
    anchor_track = int(window.track_indices[is_matched][0])
    return _Fix(window, fit, anchor_track, is_plausible and margin >= _MIN_LOG_LIKELIHOOD_MARGIN)


def _interpolate_fixes(
    train: ClickTrain, fixes: list[_Fix], model: DelayModel, estimates: np.ndarray
) -> None:
    """Write the train's `estimates` from `fixes` that share an anchor track, and hence a whale."""
    track = train.tracks[fixes[0].anchor_track]
    clicks = train.clicks[track.clicks]
    seconds = train.seconds[track.clicks]
    fix_times = np.array([fix.window.time for fix in fixes])
    fix_indices = np.array([fix.fit.indices for fix in fixes])
    fix_covariances = np.array([fix.fit.covariance for fix in fixes])

    nearest_fixes = find_nearest_indices(seconds, fix_times)
    elapsed = np.abs(seconds - fix_times[nearest_fixes])
    grid_indices = _smooth_indices(seconds, nearest_fixes, fix_times, fix_indices, fix_covariances)
    movement_stds = _SPEED_STD_METRES_PER_SECOND * elapsed
    quantities = _compute_intervals(
        grid_indices, fix_covariances[nearest_fixes], movement_stds, model.mooring.depth
    )

    widths = np.ptp(quantities["range"], axis=1)
    previous_widths = np.ptp(estimates["range"][clicks], axis=1)
    has_fix = elapsed < _MAX_EXTRAPOLATION_SECONDS
    has_fix &= widths < _MAX_RELATIVE_WIDTH * quantities["range"][:, 0]
    has_fix &= ~(previous_widths < widths)  # the fix of another anchor track may be nearer
    if np.median(track.evidence) > _MIN_STRONG_EVIDENCE:
        # A click without this strong echo is from another whale.
        has_fix &= track.evidence > _MAX_ABSENT_EVIDENCE

    for name, values in quantities.items():
        estimates[name][clicks[has_fix]] = values[has_fix]
    predicted_delays = _predict_delays(model, grid_indices[has_fix])
    estimates["predicted_delay"][clicks[has_fix], : len(model.paths)] = predicted_delays


def _smooth_indices(
    seconds: np.ndarray,
    nearest_fixes: np.ndarray,
    fix_times: np.ndarray,
    fix_indices: np.ndarray,
    fix_covariances: np.ndarray,
) -> np.ndarray:
    """Return the grid indices at `seconds`, by local linear regression on the fixes.

    Single fixes shift whenever an additional echo appears or disappears.
    """
    times = np.clip(seconds, fix_times[0] - WINDOW_SECONDS, fix_times[-1] + WINDOW_SECONDS)
    offsets = fix_times - times[:, None]
    kernel_weights = compute_gaussian_weights(offsets / _SMOOTHING_SECONDS)
    is_consistent = np.abs(fix_indices - fix_indices[:, None]).max(axis=2) <= _MAX_OFFSET_CELLS
    weights = kernel_weights * is_consistent[nearest_fixes] / np.linalg.det(fix_covariances)
    weights /= weights.sum(axis=1, keepdims=True)

    mean_offsets = (weights * offsets).sum(axis=1, keepdims=True)
    deviations = offsets - mean_offsets
    variances = (weights * deviations**2).sum(axis=1, keepdims=True) + _SLOPE_RIDGE_SECONDS**2
    regression_weights = weights * (1 - mean_offsets * deviations / variances)
    return regression_weights @ fix_indices


def _compute_intervals(
    grid_indices: np.ndarray,
    covariances: np.ndarray,
    movement_stds: np.ndarray,
    hydrophone_depth: float,
) -> dict[str, np.ndarray]:
    """Return rows of the estimate and its lower and upper bound, for each of `QUANTITIES`."""
    # The extremes on the ellipse of this radius bound the interval of any monotonic function.
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINT_COUNT, endpoint=False)
    circle = NORMAL_QUANTILE * np.array([np.cos(angles), np.sin(angles)])
    ellipse_offsets = (np.linalg.cholesky(covariances) @ circle).swapaxes(1, 2)
    ellipses = compute_quantities(grid_indices[:, None] + ellipse_offsets, hydrophone_depth)

    centers = compute_quantities(grid_indices, hydrophone_depth)
    movements = NORMAL_QUANTILE * movement_stds
    lower_bounds = np.maximum(centers - np.hypot(centers - ellipses.min(axis=2), movements), 0)
    upper_bounds = centers + np.hypot(ellipses.max(axis=2) - centers, movements)
    return dict(
        zip(QUANTITIES, np.stack([centers, lower_bounds, upper_bounds], axis=-1), strict=True)
    )


def compute_quantities(grid_indices: np.ndarray, hydrophone_depth: float) -> np.ndarray:
    """Convert indices with shape (..., 2) to `QUANTITIES` in metres, with shape (3, ...)."""
    depths = SourceGrid.convert_to_depth(grid_indices[..., 0])
    horizontal_ranges = SourceGrid.convert_to_range(grid_indices[..., 1])
    ranges = np.hypot(horizontal_ranges, depths - hydrophone_depth)
    return np.array([ranges, horizontal_ranges, depths])


def _predict_delays(model: DelayModel, grid_indices: np.ndarray) -> np.ndarray:
    """Return delays in seconds with shape (click, path), linearized at the nearest cells."""
    cells = np.rint(grid_indices).astype(int).clip(0, np.array(model.grid.shape) - 1)
    depth_indices, range_indices = cells.T
    gradients = model.sensitivities[depth_indices, range_indices, :, :2]
    corrections = np.einsum("cpa,ca->cp", gradients, grid_indices - cells)
    return model.delays[depth_indices, range_indices] + corrections
