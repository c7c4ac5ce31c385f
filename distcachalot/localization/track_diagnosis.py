"""Find the mistake in a track's tables that explains the measured delays, if one does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distcachalot.localization.delay_measurements import DelayMeasurements
from distcachalot.localization.delay_residuals import Residuals, SurveyGeometry


class _Mistake(NamedTuple):
    """A description, and the correction of the positions."""

    cause: str
    track_matrix: np.ndarray = np.eye(3)
    hydrophone_scales: np.ndarray = np.ones(3)


_FOOT_METRES = 0.3048
# The factors on x, y and depth that correct the track, and those that correct the hydrophones.
_UNIT_MISTAKES: dict[str, tuple[list[float], list[float]]] = {
    "the track's depths are in feet": ([1, 1, _FOOT_METRES], [1, 1, 1]),
    "the hydrophones' depths are in feet": ([1, 1, 1], [1, 1, _FOOT_METRES]),
    "the depths in both tables are in feet": ([1, 1, _FOOT_METRES], [1, 1, _FOOT_METRES]),
    "the track is in feet": ([_FOOT_METRES] * 3, [1, 1, 1]),
    "the hydrophones are in feet": ([1, 1, 1], [_FOOT_METRES] * 3),
    "both tables are in feet": ([_FOOT_METRES] * 3, [_FOOT_METRES] * 3),
    "the hydrophones' x and y are in kilometres": ([1, 1, 1], [1000, 1000, 1]),
    "the hydrophones' depths are in kilometres": ([1, 1, 1], [1, 1, 1000]),
    "the hydrophones are in kilometres": ([1, 1, 1], [1000, 1000, 1000]),
    "the track's depths are in kilometres": ([1, 1, 1000], [1, 1, 1]),
    "the depths in both tables are in kilometres": ([1, 1, 1000], [1, 1, 1000]),
}
_UNIT_HINT = "State the unit in the heading, as in 'depth (ft)' or 'x (km)'"
_MISTAKES = (
    _Mistake("x and y are swapped in one of the tables", np.eye(3)[[1, 0, 2]]),
    _Mistake("x has the opposite sign in one of the tables", np.diag([-1, 1, 1])),
    _Mistake("y has the opposite sign in one of the tables", np.diag([1, -1, 1])),
    *(
        _Mistake(f"{cause}. {_UNIT_HINT}", np.eye(3) * track_scales, np.array(hydrophone_scales))
        for cause, (track_scales, hydrophone_scales) in _UNIT_MISTAKES.items()
    ),
)
_POSITIVE_SHIFTS_SECONDS = np.r_[15:600:5, 600:3600:20, 3600 : 14 * 3600 + 1 : 900]
_SHIFTS_SECONDS = np.stack([_POSITIVE_SHIFTS_SECONDS, -_POSITIVE_SHIFTS_SECONDS], 1).ravel()

_SAMPLE_COUNT = 100  # of all measurements, and again of those that disagree
_MIN_TOLERANCE_FRACTION = 0.2  # a smaller median residual is within any site's errors
_ERROR_LIMITS_SECONDS = (0.002, 0.2)  # that of the onsets, and that of an unexplained delay
_MIN_COVERED_FRACTION = 0.3
_MIN_EXPLAINED_FRACTION = 0.8
_MAX_ERROR_RATIO = 0.5
_SIGNIFICANCE_LEVEL = 0.003
_MIN_DISAGREEING_COUNT = 3
_MAX_REMAINING_FRACTION = 0.25  # of the disagreeing measurements, after a correction


class Diagnosis(NamedTuple):
    cause: str
    is_significant: bool  # whether the improvement alone justifies refusing the track


def diagnose_track(
    geometry: SurveyGeometry, measurements: DelayMeasurements, residuals: Residuals
) -> Diagnosis | None:
    """Return the correction that fits the measurements best, if it fits far better than none."""
    disagreeing_rows = np.flatnonzero(~residuals.is_agreeing)
    tolerance_fraction = np.median(np.abs(residuals.seconds) / residuals.strict_tolerances)
    if not len(disagreeing_rows) and tolerance_fraction < _MIN_TOLERANCE_FRACTION:
        return None
    rows = np.union1d(
        _select_evenly(np.arange(len(measurements.times))), _select_evenly(disagreeing_rows)
    )
    sample, original = measurements.select_rows(rows), residuals.select_rows(rows)
    mistake_residuals = [
        geometry.transform_positions(*correction).compute_residuals(sample)
        for _, *correction in _MISTAKES
    ]
    shift_residuals = _compute_shift_residuals(geometry, sample)
    mistake_errors = list(map(_compute_mean_error, mistake_residuals))
    shift_errors = list(map(_compute_mean_error, shift_residuals))
    # A shift is fitted, so it must fit clearly better than a mistake that has no parameter.
    is_shifted = min(shift_errors) < _MAX_ERROR_RATIO * min(mistake_errors)
    if is_shifted:
        corrected = shift_residuals[np.argmin(shift_errors)]
        cause = _describe_shift(_SHIFTS_SECONDS[np.argmin(shift_errors)])
    else:
        corrected = mistake_residuals[np.argmin(mistake_errors)]
        cause = _MISTAKES[np.argmin(mistake_errors)].cause
    if not _is_explained(corrected):
        return None
    error_ratio = _compute_median_error(corrected) / _compute_median_error(original)
    if error_ratio <= 1 and _removes_disagreement(original, corrected):
        return Diagnosis(cause, is_significant=True)
    if error_ratio > _MAX_ERROR_RATIO:
        return None
    if not is_shifted and original.is_agreeing.mean() < 1 - _MIN_EXPLAINED_FRACTION:
        return Diagnosis(cause, is_significant=True)
    chance_probability = error_ratio ** (_count_series(sample, original) - 1)
    is_complete = corrected.is_covered.mean() >= _MIN_EXPLAINED_FRACTION
    return Diagnosis(cause, is_complete and chance_probability < _SIGNIFICANCE_LEVEL)


def _select_evenly(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _SAMPLE_COUNT + 1]


def _describe_shift(seconds: int) -> str:
    direction = "ahead of" if seconds > 0 else "behind"
    return f"the track's clock is about {abs(seconds):,} s {direction} the recordings' clock"


def _compute_shift_residuals(
    geometry: SurveyGeometry, sample: DelayMeasurements
) -> list[Residuals]:
    shifted_times = sample.times + _SHIFTS_SECONDS[:, None]
    repeated_sample = sample.select_rows(np.tile(np.arange(len(sample.times)), len(shifted_times)))
    residuals = geometry.compute_residuals(replace(repeated_sample, times=shifted_times.ravel()))
    rows_by_shift = np.arange(shifted_times.size).reshape(shifted_times.shape)
    return [residuals.select_rows(rows) for rows in rows_by_shift]


def _is_explained(residuals: Residuals) -> bool:
    is_agreeing = residuals.is_agreeing[residuals.is_conclusive]
    has_coverage = len(is_agreeing) >= _MIN_COVERED_FRACTION * len(residuals.seconds)
    return has_coverage and is_agreeing.mean() >= _MIN_EXPLAINED_FRACTION


def _compute_mean_error(residuals: Residuals) -> float:
    """Return the mean residual in seconds, or infinity unless the track explains the delays."""
    if not _is_explained(residuals):
        return np.inf
    errors = np.where(residuals.is_agreeing, np.abs(residuals.seconds), np.inf)
    return float(errors.clip(*_ERROR_LIMITS_SECONDS).mean())


def _compute_median_error(residuals: Residuals) -> float:
    return max(float(np.nanmedian(np.abs(residuals.seconds))), _ERROR_LIMITS_SECONDS[0])


def _removes_disagreement(original: Residuals, corrected: Residuals) -> bool:
    is_unexplained = ~corrected.is_agreeing & (original.is_agreeing | original.is_conclusive)
    original_count = (~original.is_agreeing & original.is_conclusive).sum()
    return (
        original_count >= _MIN_DISAGREEING_COUNT
        and is_unexplained.sum() <= _MAX_REMAINING_FRACTION * original_count
    )


def _count_series(measurements: DelayMeasurements, residuals: Residuals) -> int:
    """Count the combinations of a track and a pair of hydrophones, whose errors are independent."""
    pairs = np.sort([measurements.hydrophones, measurements.partners], axis=0)
    return np.unique(np.vstack([residuals.track_indices, pairs]), axis=1).shape[1]
