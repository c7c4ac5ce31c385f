"""Find the clicks of an untracked whale among those of a tracked one."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from distcachalot.localization.delay_measurements import Arrivals, DelayMeasurements
from distcachalot.localization.delay_residuals import SurveyGeometry

_WINDOW_CLICK_COUNT = 15
_NEIGHBORHOOD_CLICK_COUNT = 5
# Consecutive intervals of one whale differ by a few percent, unless the detector misses a click.
_MIN_INTERLEAVED_LOG_RATIO = 0.3
_MIN_INTERVAL_SECONDS = 1e-3


def find_foreign_clicks(geometry: SurveyGeometry, arrivals: Arrivals) -> np.ndarray:
    """Return whether each click is in interleaved trains, and its echo contradicts the tracks.

    Interleaved trains give few `DelayMeasurements`, so each click's own echo must decide. There, a
    click without an echo counts as foreign if a neighbor does.
    """
    times, hydrophone_indices, _, echo_delays = arrivals
    order = arrivals.compute_train_order()
    log_intervals = np.log(np.abs(np.diff(times[order])).clip(min=_MIN_INTERVAL_SECONDS))
    if len(log_intervals) < _WINDOW_CLICK_COUNT:
        return np.zeros(len(times), bool)
    irregularities = median_filter(np.abs(np.diff(log_intervals)), _WINDOW_CLICK_COUNT)
    is_interleaved = np.pad(irregularities > _MIN_INTERLEAVED_LOG_RATIO, 1, "edge")
    has_echo = np.isfinite(echo_delays[order])
    rows = order[is_interleaved & has_echo]
    hydrophones = hydrophone_indices[rows]
    residuals = geometry.compute_residuals(
        DelayMeasurements(times[rows], hydrophones, hydrophones, echo_delays[rows])
    )
    is_foreign = np.zeros(len(times), bool)
    is_foreign[rows] = residuals.is_conclusive & ~residuals.is_agreeing
    has_foreign_neighbor = maximum_filter1d(is_foreign[order], _NEIGHBORHOOD_CLICK_COUNT)
    is_foreign[order[is_interleaved & ~has_echo & has_foreign_neighbor]] = True
    return is_foreign
