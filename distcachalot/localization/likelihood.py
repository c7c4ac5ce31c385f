"""The likelihood of a whale's range and depth along each click train, from its echoes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from distcachalot.detection.echograms import decode_levels
from distcachalot.localization.click_trains import MAX_PAUSE_SECONDS, find_click_trains
from distcachalot.localization.delay_matching import (
    MIN_DELAY_SECONDS,
    DelayMatcher,
    EchoMeasurements,
)
from distcachalot.localization.echo_tracks import EchoTrack, find_echo_tracks
from distcachalot.localization.onsets import OnsetTimeline

WINDOW_SECONDS = 8.0  # a whale swims about one grid cell in this time
_MIN_TRAIN_CLICK_COUNT = 8
_FIT_RADIUS_SECONDS = 8.0  # a delay is fitted to the clicks within this of the window's center
_SLOPE_RIDGE_SECONDS = 1.0
_MIN_FIT_EVIDENCE = 3.0
_REVERBERATION_SECONDS = 0.12
_REVERBERATION_RISE_RATIO = 3.0
_MIN_CONCURRENT_FRACTION = 0.75
_TAIL_BINS = slice(11, 35)  # from the end of a click to just after MIN_DELAY_SECONDS
_TAIL_SEGMENT_COUNT = 4
_LEVEL_BIN_COUNT = 6


@dataclass(frozen=True)
class ClickTrain:
    """The clicks of one whale at one hydrophone, and the tracks of their echoes."""

    clicks: np.ndarray  # indices
    seconds: np.ndarray
    tail_levels_db: np.ndarray  # (click, tail segment)
    tracks: list[EchoTrack]


@dataclass(frozen=True)
class Window:
    """The echoes that were detected in `WINDOW_SECONDS` of a train."""

    time: float  # s; the mean over its clicks
    echoes: EchoMeasurements
    track_indices: np.ndarray  # of each echo, within the train


def find_trains_and_echoes(
    seconds: np.ndarray, echograms: np.ndarray, signatures: np.ndarray
) -> Iterator[ClickTrain]:
    """Partition one hydrophone's clicks into trains. `seconds` must be increasing."""
    tail_levels = np.nan_to_num(decode_levels(echograms[:, _TAIL_BINS]))
    tail_levels = tail_levels.reshape(len(seconds), _TAIL_SEGMENT_COUNT, -1).mean(axis=2)
    bout_starts = np.flatnonzero(np.diff(seconds) > MAX_PAUSE_SECONDS) + 1
    for bout in np.split(np.arange(len(seconds)), bout_starts):
        if len(bout) < _MIN_TRAIN_CLICK_COUNT:
            for clicks in bout[:, None]:  # one train per click
                yield ClickTrain(clicks, seconds[clicks], tail_levels[clicks], [])
            continue

        timeline = OnsetTimeline(seconds[bout], echograms[bout])
        levels = np.nan_to_num(decode_levels(echograms[bout, :_LEVEL_BIN_COUNT].max(axis=1)))
        evidence = timeline.compute_strong_echo_evidence()
        train_indices = find_click_trains(
            seconds[bout], levels, signatures[bout], evidence, timeline.click_bins
        )
        train_starts = np.cumsum(np.bincount(train_indices))[:-1]
        trains = np.split(np.argsort(train_indices, kind="stable"), train_starts)

        long_trains = [train for train in trains if len(train) >= _MIN_TRAIN_CLICK_COUNT]
        long_train_tracks = iter(find_echo_tracks(timeline, long_trains))
        for train in trains:
            clicks = bout[train]
            tracks = next(long_train_tracks) if len(train) >= _MIN_TRAIN_CLICK_COUNT else []
            yield ClickTrain(clicks, seconds[clicks], tail_levels[clicks], tracks)


def measure_windows(train: ClickTrain) -> list[Window]:
    """Divide `train` into windows of `WINDOW_SECONDS`, and measure the delays in each."""
    evidence = np.zeros((len(train.tracks), len(train.clicks)))
    for track_evidence, track in zip(evidence, train.tracks, strict=True):
        track_evidence[track.clicks] = track.evidence
    window_starts = np.flatnonzero(np.diff(train.seconds // WINDOW_SECONDS)) + 1
    return [
        _measure_window(train, evidence, float(seconds.mean()))
        for seconds in np.split(train.seconds, window_starts)
    ]


def compute_likelihood(windows: list[Window], matcher: DelayMatcher) -> xr.Dataset:
    """Compute the likelihood of each position in each window.

    One echo constrains the position to a curve, and two to a point. The errors of the site are
    marginalized in each window, but all windows share them, so a product over windows is narrower
    than the true uncertainty. `DelayMatcher.fit_position` gives that uncertainty.

    Returns
    -------
    xarray.Dataset
        `log_likelihood` and `assignment`, as from `DelayMatcher.match_echoes`, with dimensions
        (time, depth, horizontal_range) in seconds and metres.
    """
    matches = [matcher.match_echoes(window.echoes) for window in windows]
    scores, assignments = zip(*matches, strict=True)
    coordinates = {
        "time": [window.time for window in windows],
        "depth": matcher.model.grid.depths,
        "horizontal_range": matcher.model.grid.horizontal_ranges,
    }
    dimensions = tuple(coordinates)
    variables = {
        "log_likelihood": (dimensions, np.array(scores)),
        "assignment": (dimensions, np.array(assignments)),
    }
    return xr.Dataset(variables, coordinates)


def _measure_window(train: ClickTrain, evidence: np.ndarray, time: float) -> Window:
    """Measure the echoes of `train` at `time`. `evidence` has shape (track, click)."""
    echoes = [_measure_echo(track, train.seconds[track.clicks] - time) for track in train.tracks]
    delays, rises_db = np.reshape(echoes, (-1, 2)).T

    # Scatterers near the surface raise the level just before a strong echo, and its tail does so
    # after it.
    is_adjacent = np.abs(delays[:, None] - delays) < _REVERBERATION_SECONDS
    is_dominated = rises_db > _REVERBERATION_RISE_RATIO * rises_db[:, None]
    is_reverberation = (is_adjacent & is_dominated).any(axis=1)
    indices = np.flatnonzero((delays > MIN_DELAY_SECONDS) & ~is_reverberation)
    indices = indices[np.argsort(-rises_db[indices], kind="stable")]

    is_nearby = np.abs(train.seconds - time) < 2 * _FIT_RADIUS_SECONDS
    is_concurrent = [
        _is_concurrent(evidence[index, is_nearby], evidence[indices[0], is_nearby])
        for index in indices
    ]
    indices = indices[is_concurrent]
    tail_level_db = float(np.median(train.tail_levels_db[is_nearby], axis=0).max())
    measurements = EchoMeasurements(delays[indices], rises_db[indices], tail_level_db)
    return Window(time, measurements, indices)


def _is_concurrent(evidence: np.ndarray, strongest_evidence: np.ndarray) -> bool:
    """Return whether an echo follows the same clicks as the strongest echo.

    In a train that mixes whales, it does not.
    """
    weights = np.maximum(evidence, 0)
    concurrent_weight = weights @ (strongest_evidence > 0)
    min_weight = _MIN_CONCURRENT_FRACTION * weights @ (strongest_evidence != 0)
    return bool(concurrent_weight >= min_weight)


def _measure_echo(track: EchoTrack, time_offsets: np.ndarray) -> tuple[float, float]:
    """Return the delay at time offset 0, from a weighted linear fit, and the rise in dB.

    Both are NaN if the track does not span that time or has too little evidence there.
    """
    if time_offsets[0] > 0 or time_offsets[-1] < 0:
        return np.nan, np.nan
    start, stop = np.searchsorted(time_offsets, [-_FIT_RADIUS_SECONDS, _FIT_RADIUS_SECONDS])
    evidence = track.evidence[start:stop]
    if evidence.sum() < _MIN_FIT_EVIDENCE:
        return np.nan, np.nan

    time_offsets = time_offsets[start:stop]
    delays = track.delays[start:stop]
    weights = np.maximum(evidence, 0) / np.maximum(evidence, 0).sum()
    mean_offset = weights @ time_offsets
    deviations = time_offsets - mean_offset
    slope = weights @ (deviations * delays) / (weights @ deviations**2 + _SLOPE_RIDGE_SECONDS**2)
    delay = weights @ delays - slope * mean_offset
    return delay, np.median(track.rises_db[start:stop][evidence > 0])
