"""Join a model's estimates from the waveform with the echoes of each click train.

Where the echoes fix the position by themselves, that fix is kept. Where their paths are
ambiguous, the waveform chooses. Elsewhere the estimate is the mean of a posterior from the
waveform, the echoes that there are, and the nearest fix of the train.
"""

from collections.abc import Sequence

import numpy as np

from distcachalot.localization.delay_matching import DelayMatcher, decode_paths
from distcachalot.localization.echo_drifts import measure_echo_drifts
from distcachalot.localization.interpolation import compute_gaussian_weights, find_nearest_indices
from distcachalot.localization.likelihood import (
    ClickTrain,
    compute_likelihood,
    find_trains_and_echoes,
    measure_windows,
)
from distcachalot.localization.markov_chains import compute_mean_and_bounds
from distcachalot.localization.multipath import (
    ESTIMATE_DTYPE,
    QUANTITIES,
    compute_quantities,
    create_empty_estimates,
    link_train,
    write_fixes,
)
from distcachalot.localization.orientation import ANGLES, STEP_SECONDS, estimate_angles
from distcachalot.localization.range_prior import RangePrior, compute_depth_weights
from distcachalot.propagation.delay_model import DelayModel
from distcachalot.regression.intervals import NORMAL_QUANTILE

BASES = ("waveform", "echo", "multipath")
FUSED_DTYPE = np.dtype(
    [
        *ESTIMATE_DTYPE.descr,
        *[(name, np.float32, 3) for name in ANGLES],
        ("basis", np.int8),  # index in BASES
    ]
)

_LIKELIHOOD_EXPONENT = 0.8  # where echoes give no fix, one of them may be clutter
_SAME_WHALE_PROBABILITY = 0.98  # of a click and the nearest fix of its train
_SAME_WHALE_SECONDS = 300.0  # over which that probability decays
_SPEED_STD_METRES_PER_SECOND = 0.8  # along each axis
_MIN_FIX_STD_METRES = 20.0
_OTHER_WHALE_PROBABILITY = 0.3  # for a click that lacks the echoes of the fix around it
_SMOOTHING_SECONDS = 8.0


def fuse_estimates(
    seconds: np.ndarray,
    echograms: np.ndarray,
    signatures: np.ndarray,
    matcher: DelayMatcher,
    evidence: np.ndarray,
    training_depths: Sequence[float],
) -> np.ndarray:
    """Return a `FUSED_DTYPE` record for each click of one hydrophone.

    `seconds` must be increasing. `evidence` has the `WAVEFORM_EVIDENCE_DTYPE` of each click.
    `training_depths` are quantiles of the depths of the model's whales, or empty.
    """
    estimates = create_empty_estimates(len(seconds), FUSED_DTYPE)
    depth_weights = compute_depth_weights(matcher.model.grid.depths, training_depths)
    for train in find_trains_and_echoes(seconds, echograms, signatures):
        _fuse_train(train, evidence[train.clicks], matcher, depth_weights, estimates)
    return estimates


def _fuse_train(
    train: ClickTrain,
    evidence: np.ndarray,
    matcher: DelayMatcher,
    depth_weights: np.ndarray,
    estimates: np.ndarray,
) -> None:
    model = matcher.model
    windows = measure_windows(train)
    window_times = np.array([window.time for window in windows])
    likelihood = compute_likelihood(windows, matcher)
    prior = RangePrior.from_evidence(evidence, train.seconds, window_times, model, depth_weights)
    if len(train.tracks) >= 2:
        write_fixes(train, windows, likelihood, matcher, estimates)
        echo_fixes = estimates[train.clicks]
        has_fix = np.isfinite(echo_fixes["range"][:, 0])
        if not has_fix.all():
            write_fixes(train, windows, likelihood, matcher, estimates, prior.log_density_ratios)
            estimates[train.clicks[has_fix]] = echo_fixes[has_fix]
    link_train(train, estimates)

    records = estimates[train.clicks]
    has_fix = np.isfinite(records["range"][:, 0])
    weights = _compute_mixture_prior(
        prior.probabilities, records[has_fix], train.seconds[has_fix], window_times, model
    )
    scores = likelihood.log_likelihood.values
    posterior = weights * np.exp(
        _LIKELIHOOD_EXPONENT * (scores - scores.max(axis=(1, 2), keepdims=True)), dtype=float
    )
    posterior /= posterior.sum(axis=(1, 2), keepdims=True)
    modes = posterior.reshape(len(windows), -1).argmax(axis=1)
    cells = np.column_stack(np.divmod(modes, posterior.shape[2]))
    assignments = likelihood.assignment.values[np.arange(len(windows)), *cells.T]

    click_windows = find_nearest_indices(train.seconds, window_times)
    records["basis"] = np.where(has_fix, BASES.index("multipath"), assignments[click_windows] != 0)
    is_fixed_window = (np.bincount(click_windows, has_fix, len(windows)) > 0) & (assignments != 0)
    lacks_echoes = ~has_fix & is_fixed_window[click_windows]
    for rows, prior_weight in (
        (~has_fix & ~lacks_echoes, 0),
        (lacks_echoes, _OTHER_WHALE_PROBABILITY),
    ):
        if rows.any():
            mixture = posterior + prior_weight * (prior.probabilities - posterior)
            positions = _summarize_positions(mixture, window_times, train.seconds[rows], model)
            for name, values in positions.items():
                records[name][rows] = values

    click_steps = np.unique(train.seconds // STEP_SECONDS, return_inverse=True)[1]
    step_times = np.bincount(click_steps, train.seconds) / np.bincount(click_steps)
    paths = [
        decode_paths(int(assignment), len(window.track_indices))
        for window, assignment in zip(windows, assignments, strict=True)
    ]
    drifts = measure_echo_drifts(train, windows, paths, cells, step_times, model)
    heights = model.mooring.depth - records["depth"][:, 0]
    elevations = np.arctan2(heights, records["horizontal_range"][:, 0])
    step_elevations = np.interp(step_times, train.seconds, elevations)
    angles = estimate_angles(step_times, click_steps, evidence, step_elevations, drifts)
    for name, rows in angles.items():
        records[name] = np.column_stack([np.interp(train.seconds, step_times, y) for y in rows.T])
    estimates[train.clicks] = records


def _compute_mixture_prior(
    probabilities: np.ndarray,
    fixes: np.ndarray,
    fix_seconds: np.ndarray,
    window_times: np.ndarray,
    model: DelayModel,
) -> np.ndarray:
    """Return the prior of each window, given that its whale is probably that of the nearest fix."""
    if not len(fixes):
        return probabilities
    nearest = find_nearest_indices(window_times, fix_seconds)
    elapsed = np.abs(window_times - fix_seconds[nearest])
    movement_stds = np.hypot(_MIN_FIX_STD_METRES, _SPEED_STD_METRES_PER_SECOND * elapsed)
    marginals = []
    grid = model.grid
    for name, centers in ("depth", grid.depths), ("horizontal_range", grid.horizontal_ranges):
        values, lows, highs = fixes[name][nearest].T
        stds = np.hypot((highs - lows) / (2 * NORMAL_QUANTILE), movement_stds)
        offsets = (centers - values[:, None]) / stds[:, None]
        weights = compute_gaussian_weights(offsets) * np.gradient(centers)
        marginals.append(weights / weights.sum(axis=1, keepdims=True))
    fractions = _SAME_WHALE_PROBABILITY * np.exp(-elapsed / _SAME_WHALE_SECONDS)[:, None, None]
    fix_probabilities = marginals[0][:, :, None] * marginals[1][:, None]
    return probabilities + fractions * (fix_probabilities - probabilities)


def _summarize_positions(
    posterior: np.ndarray, window_times: np.ndarray, seconds: np.ndarray, model: DelayModel
) -> dict[str, np.ndarray]:
    """Return rows of the mean and the 90% bounds at `seconds`, for each of `QUANTITIES`.

    Windows are averaged, and not multiplied, because they share their errors.
    """
    cell_indices = np.moveaxis(np.indices(model.grid.shape), 0, -1)
    cell_values = compute_quantities(cell_indices, model.mooring.depth)
    weights = compute_gaussian_weights((seconds[:, None] - window_times) / _SMOOTHING_SECONDS)
    weights /= weights.sum(axis=1, keepdims=True)
    return {
        name: weights @ compute_mean_and_bounds(posterior, values)
        for name, values in zip(QUANTITIES, cell_values, strict=True)
    }
