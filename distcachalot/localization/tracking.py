"""Group estimates into click trains, and smooth each target along a train."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import uniform_filter1d

from distcachalot.core.schema import get_click_values
from distcachalot.core.targets import TargetSpec
from distcachalot.localization.click_trains import MAX_PAUSE_SECONDS
from distcachalot.localization.estimate_association import associate_estimates
from distcachalot.localization.smoothing import smooth_series
from distcachalot.regression.intervals import NORMAL_QUANTILE
from distcachalot.settings import TrackingSettings

_BIAS_WINDOW_CLICK_COUNT = 61
_DEFAULT_BIAS_FRACTION = 0.7  # of the standard error, where the estimates give no bias
_MEDIAN_STEP_TO_STD = 1.05  # for differences of independent normal errors


class NoisySeries(NamedTuple):
    """Values of one target, with their standard errors and the part of those common to a train."""

    values: np.ndarray
    standard_errors: np.ndarray
    biases: np.ndarray


def read_noisy_series(
    estimates: xr.Dataset, spec: TargetSpec, click_seconds: np.ndarray
) -> NoisySeries:
    """Derive the standard errors from the intervals or, without them, from consecutive clicks."""
    values, low, high, biases = (
        _read_finite_values(estimates, spec.name + suffix)
        for suffix in ("", "_low", "_high", "_bias")
    )
    low_widths = np.abs(spec.compute_errors(values, low))
    high_widths = np.abs(spec.compute_errors(high, values))
    # An interval with a bound that is NaN or at the limit of the target is measured at the other.
    is_one_sided = ~((low > 0) & (high < spec.max_value))
    half_widths = np.where(
        is_one_sided, np.fmax(low_widths, high_widths), (low_widths + high_widths) / 2
    )
    standard_errors = half_widths / NORMAL_QUANTILE
    if not (standard_errors > 0).all():
        hydrophone_ids, _ = pd.factorize(estimates.hydrophone.values, sort=True)
        order = np.lexsort([click_seconds, hydrophone_ids])
        scatter = _estimate_scatter(spec, values[order])
        standard_errors = np.where(standard_errors > 0, standard_errors, scatter)
    biases = np.where(np.isnan(biases), _DEFAULT_BIAS_FRACTION * standard_errors, biases)
    return NoisySeries(values, standard_errors, biases)


def assign_click_trains(
    estimates: xr.Dataset, click_seconds: np.ndarray, ranges: NoisySeries | None
) -> np.ndarray:
    """Return each click's train, numbered from 1 across all hydrophones."""
    levels = get_click_values(estimates, "level", np.nan)
    echo_delays = get_click_values(estimates, "echo_delay", np.nan)
    ranges = ranges or NoisySeries(*np.full((3, len(click_seconds)), np.nan))
    train_ids = np.zeros(len(click_seconds), int)
    order = np.argsort(click_seconds, kind="stable")
    for indices in pd.Series(order).groupby(estimates.hydrophone.values[order]).indices.values():
        rows = order[indices]
        train_ids[rows] = (train_ids.max() + 1) + associate_estimates(
            click_seconds[rows],
            levels[rows],
            ranges.values[rows],
            ranges.standard_errors[rows],
            echo_delays[rows],
        )
    return train_ids


def renumber_multipath_trains(estimates: xr.Dataset, click_seconds: np.ndarray) -> np.ndarray:
    """Separate trains that have the same identifier because their tables were concatenated."""
    hydrophone_ids, _ = pd.factorize(estimates.hydrophone.values)
    keys = np.array([estimates.multipath_train.values, hydrophone_ids])
    order = np.lexsort([click_seconds, *keys])
    has_new_key = np.diff(keys[:, order]).any(axis=0)
    is_train_start = has_new_key | (np.diff(click_seconds[order]) > MAX_PAUSE_SECONDS)
    train_ids = np.empty(len(order), int)
    train_ids[order] = np.cumsum(np.r_[True, is_train_start])
    return train_ids


def smooth_click_train(
    spec: TargetSpec, click_seconds: np.ndarray, series: NoisySeries, settings: TrackingSettings
) -> NoisySeries:
    """Smooth the finite values of one train, which are in order of time."""
    if len(click_seconds) == 1:
        return series
    values, standard_errors, biases = series
    max_rate = settings.max_speed if spec.is_length else settings.max_turn
    scale = np.pi / 180 if spec.is_circular else 1.0  # its components are a sine and a cosine
    independent_variances = (standard_errors**2 - biases**2).clip(min=standard_errors**2 / 4)
    noise_stds = np.sqrt(independent_variances) * scale
    rng = np.random.default_rng(settings.seed)
    smoothed_components = [
        smooth_series(click_seconds, component, noise_stds, max_rate * scale, rng)
        for component in spec.to_components(values).T
    ]
    means, stds = np.array(smoothed_components).transpose(1, 2, 0)
    # Smoothing does not reduce the common error. Precise clicks dominate it, as they do the track.
    weights = standard_errors**-2.0
    weighted_squares = uniform_filter1d(weights * biases**2, _BIAS_WINDOW_CLICK_COUNT)
    train_biases = np.sqrt(weighted_squares / uniform_filter1d(weights, _BIAS_WINDOW_CLICK_COUNT))
    total_errors = np.hypot(train_biases, stds.mean(axis=1) / scale)
    return NoisySeries(spec.from_components(means), total_errors, train_biases)


def _read_finite_values(estimates: xr.Dataset, name: str) -> np.ndarray:
    """Return the variable `name`, with NaN where it is absent or infinite."""
    values = get_click_values(estimates, name, np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _estimate_scatter(spec: TargetSpec, ordered_values: np.ndarray) -> float:
    finite_values = ordered_values[np.isfinite(ordered_values)]
    steps = np.abs(spec.compute_errors(finite_values[1:], finite_values[:-1]))
    last_step = steps[-1] if len(steps) else 0
    return max(_MEDIAN_STEP_TO_STD * np.median(np.append(steps, last_step)), 1e-6)
