"""Check a track against the delays that its clicks show."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from distcachalot.errors import InputError
from distcachalot.localization.delay_measurements import DelayMeasurements
from distcachalot.localization.delay_residuals import Residuals, SurveyGeometry
from distcachalot.localization.track_diagnosis import diagnose_track

_MIN_MEASUREMENT_COUNT = 2
_MIN_AGREEING_FRACTION = 0.5
_MIN_CONFIRMING_FRACTION = 0.8
_MAX_CLOCK_DRIFT = 3e-5  # s per s, as for a quartz oscillator
_MIN_EXONERATING_FRACTION = 0.9
_LOCAL_HALF_WINDOW_SECONDS = 12.0
_GENERAL_ADVICE = (
    "Check that the track and the hydrophones have the same origin and units, that the track is on "
    "the recordings' clock, and that the clicks are from the tracked whales."
)


class ClockOffset(NamedTuple):
    hydrophone: str
    reference: str
    seconds: float  # by which the clock of `hydrophone` is ahead


class Verification(NamedTuple):
    """The conclusive measurements, in order of time, and whether the track agrees with each."""

    measurements: DelayMeasurements
    is_agreeing: np.ndarray
    track_indices: np.ndarray
    clock_offsets: list[ClockOffset]  # between hydrophones whose echoes confirm the track

    def is_contradicted(self, times: np.ndarray, track_indices: np.ndarray) -> np.ndarray:
        """Return whether most delays around each arrival contradict its track.

        Those between hydrophones suffice, since an echo barely changes along some directions.
        """
        is_contradicted = np.zeros(len(times), bool)
        for track_index in np.unique(self.track_indices[~self.is_agreeing]):
            rows = np.flatnonzero(track_indices == track_index)
            for is_voting in True, ~self.measurements.is_echo:
                is_selected = is_voting & (self.track_indices == track_index)
                is_contradicted[rows] |= _has_local_majority(
                    self.measurements.times[is_selected],
                    ~self.is_agreeing[is_selected],
                    times[rows],
                )
        return is_contradicted


def _has_local_majority(vote_times: np.ndarray, votes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return whether most of the boolean `votes` around each of `times` are true."""
    starts = np.searchsorted(vote_times, times - _LOCAL_HALF_WINDOW_SECONDS)
    stops = np.searchsorted(vote_times, times + _LOCAL_HALF_WINDOW_SECONDS)
    cumulative_counts = np.cumsum(np.r_[0, votes])
    counts = cumulative_counts[stops] - cumulative_counts[starts]
    return (counts >= _MIN_MEASUREMENT_COUNT) & (counts > (stops - starts) / 2)


def verify_track(
    geometry: SurveyGeometry, measurements: DelayMeasurements, source_name: str
) -> Verification:
    """Compare the tracks with `measurements`.

    Raises
    ------
    InputError
        If most echo delays, most arrival delays or most delays of one hydrophone contradict the
        tracks, or if a known mistake explains them far better.
    """
    residuals = geometry.compute_residuals(measurements)
    is_offset, clock_offsets = _find_clock_offsets(geometry, measurements, residuals)
    is_selected = residuals.is_covered & ~is_offset
    measurements, residuals = (
        measurements.select_rows(is_selected),
        residuals.select_rows(is_selected),
    )
    if len(measurements.times) >= _MIN_MEASUREMENT_COUNT:
        _raise_if_contradicted(geometry, measurements, residuals, source_name)
    rows = residuals.is_conclusive
    return Verification(
        measurements.select_rows(rows),
        residuals.is_agreeing[rows],
        residuals.track_indices[rows],
        clock_offsets,
    )


def _find_clock_offsets(
    geometry: SurveyGeometry, measurements: DelayMeasurements, residuals: Residuals
) -> tuple[np.ndarray, list[ClockOffset]]:
    """Find pairs of hydrophones whose echoes agree closely, but whose delays are offset.

    A clock that is seconds off moves a label by metres, so it does not invalidate the track.
    """
    names = geometry.hydrophones.names
    is_close = np.abs(residuals.seconds) <= residuals.strict_tolerances
    confirmed_indices = []
    for index in range(len(names)):
        rows = residuals.is_covered & measurements.is_echo & (measurements.hydrophones == index)
        if (
            rows.sum() >= _MIN_MEASUREMENT_COUNT
            and is_close[rows].mean() >= _MIN_CONFIRMING_FRACTION
        ):
            confirmed_indices.append(index)
    is_offset = np.zeros(len(is_close), bool)
    offsets = []
    for first, second in combinations(confirmed_indices, 2):
        is_forward = (measurements.hydrophones == first) & (measurements.partners == second)
        is_backward = (measurements.hydrophones == second) & (measurements.partners == first)
        rows = residuals.is_covered & (is_forward | is_backward)
        if not rows.any() or residuals.is_agreeing[rows].mean() >= _MIN_CONFIRMING_FRACTION:
            continue
        seconds = np.where(is_forward, 1, -1)[rows] * residuals.seconds[rows]
        offset_seconds = float(np.median(seconds))
        times = measurements.times[rows]
        tolerances = residuals.strict_tolerances[rows] + _MAX_CLOCK_DRIFT * np.ptp(times)
        if (np.abs(seconds - offset_seconds) <= tolerances).mean() >= _MIN_CONFIRMING_FRACTION:
            is_offset |= rows
            offsets.append(ClockOffset(str(names[second]), str(names[first]), offset_seconds))
    return is_offset, offsets


def _raise_if_contradicted(
    geometry: SurveyGeometry,
    measurements: DelayMeasurements,
    residuals: Residuals,
    source_name: str,
) -> None:
    diagnosis = diagnose_track(geometry, measurements, residuals)
    contradiction = _find_contradiction(geometry, measurements, residuals)
    if diagnosis and (contradiction or diagnosis.is_significant):
        raise InputError(
            f"{source_name} contradicts the clicks. Their echo delays and arrival times fit far "
            f"better if {diagnosis.cause}. {_describe_alternatives(geometry)}"
        )
    if contradiction:
        raise InputError(f"{source_name} contradicts the clicks: {contradiction}")


def _describe_alternatives(geometry: SurveyGeometry) -> str:
    alternatives = "If that is not so, the clicks may be from another whale"
    if np.isnan(geometry.hydrophones.water_depths).any():
        return f"{alternatives}, or their echoes from the seabed, which requires 'water_depth'."
    return f"{alternatives}."


def _find_contradiction(
    geometry: SurveyGeometry, measurements: DelayMeasurements, residuals: Residuals
) -> str | None:
    """Describe the first group of measurements of which most disagree."""
    for is_member, subject, advice in _list_groups(geometry, measurements, residuals):
        rows = is_member & residuals.is_conclusive
        is_wrong = ~residuals.is_agreeing[rows]
        if len(is_wrong) >= _MIN_MEASUREMENT_COUNT and is_wrong.mean() > _MIN_AGREEING_FRACTION:
            median_seconds = np.median(np.abs(residuals.seconds[rows][is_wrong]))
            return (
                f"{is_wrong.sum():,} of {len(is_wrong):,} {subject} differ from its predictions, "
                f"by a median of {median_seconds:.2g} s. {advice}"
            )
    return None


def _list_groups(
    geometry: SurveyGeometry, measurements: DelayMeasurements, residuals: Residuals
) -> list[tuple[np.ndarray, str, str]]:
    """List each group's mask, subject and advice, with the most specific explanation first."""
    echo_advice = _GENERAL_ADVICE
    if np.isnan(geometry.hydrophones.water_depths).any():
        echo_advice += " For a hydrophone far above the seabed, give its 'water_depth'."
    arrival_advice = (
        f"{_GENERAL_ADVICE} For recorders that are not synchronized, give 'clock_offset_s'."
    )
    groups = [
        (measurements.is_echo, "echo delays", echo_advice),
        (~measurements.is_echo, "delays between hydrophones", arrival_advice),
    ]
    for index, name in enumerate(geometry.hydrophones.names):
        is_member = (measurements.hydrophones == index) | (measurements.partners == index)
        subject = f"delays on the hydrophone {str(name)!r}"
        group = (is_member, subject, "Check its position, depth and 'clock_offset_s'.")
        others_agree = residuals.is_agreeing[~is_member]
        is_sole_cause = len(others_agree) and others_agree.mean() >= _MIN_EXONERATING_FRACTION
        groups.insert(0 if is_sole_cause else len(groups), group)
    return groups
