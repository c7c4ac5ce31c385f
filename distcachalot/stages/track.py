"""Smooth estimates along click trains."""

from typing import Any

import numpy as np
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.estimates import TargetEstimates, flatten_estimates
from distcachalot.core.targets import LABEL_TARGETS, TARGETS
from distcachalot.core.times import to_seconds
from distcachalot.errors import InputError
from distcachalot.execution.progress import track_progress
from distcachalot.localization.tracking import (
    NoisySeries,
    assign_click_trains,
    read_noisy_series,
    renumber_multipath_trains,
    smooth_click_train,
)
from distcachalot.regression.intervals import NORMAL_QUANTILE
from distcachalot.settings import TrackingSettings

_FLAGGED_ERROR_FACTOR = 2.0


def track(
    estimates: xr.Dataset, settings: TrackingSettings | None = None, **overrides: Any
) -> xr.Dataset:
    """Group clicks into trains, and smooth their estimates with a particle filter.

    Estimates that use echoes are already fitted along their trains, so they keep their values.

    Parameters
    ----------
    estimates : xarray.Dataset
        Estimates with times, from `locate` or `locate_by_multipath`.
    settings : TrackingSettings, optional
        Settings to use instead of the defaults.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        `estimates` with smoothed values and intervals, and each click's ``click_train``.

    Other Parameters
    ----------------
    max_speed : float, default 3.0
        Maximum rate of change of a range, in m/s.
    max_turn : float, default 3.0
        Maximum rate of change of an angle, in degrees per second.
    seed : int, default 0
        Seed of the particle filter.

    Raises
    ------
    InputError
        If `estimates` have no times or are already tracked.
    """
    settings = TrackingSettings.from_overrides(settings, **overrides)
    schema.ESTIMATES.check_dataset(estimates)
    targets = [target for target in LABEL_TARGETS if target in estimates]
    source_name = schema.get_source_name(estimates)
    if "click_train" in estimates:
        raise InputError(
            f"{source_name} is already tracked. Use the result of locate or multipath."
        )
    if "time" not in estimates.variables or not targets:
        raise InputError(
            f"Tracking requires the variable 'time' and one of {', '.join(LABEL_TARGETS)}; "
            f"{source_name} has {', '.join(map(str, estimates.variables))}."
        )
    click_seconds = to_seconds(estimates.time.values)
    if "multipath_train" in estimates:
        train_ids = renumber_multipath_trains(estimates, click_seconds)
        return estimates.assign(schema.build_variables(click_train=train_ids))
    series = {name: read_noisy_series(estimates, TARGETS[name], click_seconds) for name in targets}
    train_ids = assign_click_trains(estimates, click_seconds, series.get("range"))
    is_flagged = schema.get_click_values(estimates, "flags", "") != ""
    smoothed_series = _smooth_trains(series, click_seconds, train_ids, is_flagged, settings)
    tracked_estimates = {}
    for target, (values, standard_errors, biases) in smoothed_series.items():
        half_widths = NORMAL_QUANTILE * standard_errors
        low, high = TARGETS[target].compute_interval(values, -half_widths, half_widths)
        tracked_estimates[target] = TargetEstimates(values, low, high, biases)
    return estimates.assign(
        schema.build_variables(**flatten_estimates(tracked_estimates), click_train=train_ids)
    )


def _smooth_trains(
    series: dict[str, NoisySeries],
    click_seconds: np.ndarray,
    train_ids: np.ndarray,
    is_flagged: np.ndarray,
    settings: TrackingSettings,
) -> dict[str, NoisySeries]:
    error_factors = np.where(is_flagged, _FLAGGED_ERROR_FACTOR, 1)
    smoothed_series = {target: np.full((3, len(click_seconds)), np.nan) for target in series}
    order = np.lexsort([click_seconds, train_ids])
    with track_progress("Tracking", len(click_seconds), "clicks") as progress:
        for train_rows in np.split(order, np.flatnonzero(np.diff(train_ids[order])) + 1):
            for target, (values, standard_errors, biases) in series.items():
                rows = train_rows[np.isfinite(values[train_rows])]
                if len(rows):
                    factors = error_factors[rows]
                    train = NoisySeries(
                        values[rows], standard_errors[rows] * factors, biases[rows] * factors
                    )
                    smoothed_series[target][:, rows] = smooth_click_train(
                        TARGETS[target], click_seconds[rows], train, settings
                    )
            progress.set_completed(progress.completed + len(train_rows))
    return {target: NoisySeries(*arrays) for target, arrays in smoothed_series.items()}
