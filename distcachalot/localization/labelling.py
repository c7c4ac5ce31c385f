"""Assign clicks to tracked whales by their arrival times, and compute their labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distcachalot.core.targets import TARGETS
from distcachalot.core.track import Track
from distcachalot.localization.track_cleaning import WhaleTrack
from distcachalot.propagation.profile import MIN_SOUND_SPEED_METRES_PER_SECOND
from distcachalot.propagation.travel_times import TravelTimeTable

NO_TRACK = -1
_TIME_MARGIN_SECONDS = 1.0


class TrackLabels(NamedTuple):
    """One row per click. Unless exactly one track is a candidate, the labels are NaN."""

    targets: dict[str, np.ndarray]
    track_indices: np.ndarray  # NO_TRACK for a click without labels
    candidate_counts: np.ndarray

    def remove_labels(self, is_removed: np.ndarray) -> "TrackLabels":
        return self._replace(
            targets={
                name: np.where(is_removed, np.nan, values) for name, values in self.targets.items()
            },
            track_indices=np.where(is_removed, NO_TRACK, self.track_indices),
        )


def compute_track_labels(
    arrival_times: np.ndarray,
    receivers: np.ndarray,
    picked_whales: np.ndarray,
    tracks: Sequence[WhaleTrack],
    time_table: TravelTimeTable,
    assigned_tracks: np.ndarray | None = None,
) -> TrackLabels:
    """`arrival_times` are on the tracks' clock.

    A name in `picked_whales` excludes other whales, and an index in `assigned_tracks` that is not
    negative excludes other tracks.
    """
    click_count = len(arrival_times)
    targets = {name: np.full(click_count, np.nan) for name in TARGETS}
    track_indices = np.full(click_count, NO_TRACK)
    candidate_counts = np.zeros(click_count, int)
    order = np.argsort(arrival_times)
    array_corners = np.array([receivers.min(axis=0), receivers.max(axis=0)])
    for track_index, (whale, track) in enumerate(tracks):
        arrival_bounds = _compute_arrival_bounds(track, array_corners)
        start, stop = np.searchsorted(arrival_times, arrival_bounds, sorter=order)
        rows = order[start:stop]
        rows = rows[(picked_whales[rows] == "") | (picked_whales[rows] == whale)]
        if assigned_tracks is not None:
            rows = rows[(assigned_tracks[rows] < 0) | (assigned_tracks[rows] == track_index)]
        emission_times = time_table.compute_emission_times(
            arrival_times[rows], receivers[rows], track
        )
        labels = track.compute_labels(emission_times, receivers[rows])
        is_tracked = ~np.isnan(labels["range"])
        candidate_counts[rows[is_tracked]] += 1
        track_indices[rows[is_tracked]] = track_index
        for name, values in labels.items():
            targets[name][rows[is_tracked]] = values[is_tracked]
    return TrackLabels(targets, track_indices, candidate_counts).remove_labels(
        candidate_counts != 1
    )


def _compute_arrival_bounds(track: Track, array_corners: np.ndarray) -> tuple[float, float]:
    """Return times between which every click from `track` arrives."""
    max_distance = np.linalg.norm(np.ptp(np.vstack([track.positions, array_corners]), axis=0))
    last_arrival = track.times[-1] + max_distance / MIN_SOUND_SPEED_METRES_PER_SECOND
    return track.times[0] - _TIME_MARGIN_SECONDS, last_arrival + _TIME_MARGIN_SECONDS
