"""The differences between measured delays and those that a track predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.track import Track
from distcachalot.localization.delay_measurements import DelayMeasurements
from distcachalot.propagation.eigenrays import DIRECT_PATH
from distcachalot.propagation.straight_rays import StraightRayModel

# The detector reports the surface echo, but can take a seabed echo for it.
_SEABED_PATHS = ("B", "BS", "SB")
_TYPICAL_TRAVEL_SECONDS = 2.0  # the whale moves a few metres while a click travels
_MAX_TRAVEL_SECONDS = 10.0  # an absurd range must not widen the tolerance without limit
_MAX_EXTRAPOLATION_SECONDS = 4.0
_MIN_DETECTABLE_DELAY_SECONDS = 0.08  # an earlier echo overlaps the click and its own tail

_ONSET_TOLERANCE_SECONDS = 0.008
_ACCURATE_POSITION_TOLERANCE_METRES = 30.0
_POSITION_TOLERANCE_METRES = 100.0


class _RelativeTolerance(NamedTuple):
    of_delay: float
    of_travel_time: float


_PROFILE_TOLERANCE = _RelativeTolerance(0.01, 0.004)
_CONSTANT_SPEED_TOLERANCE = _RelativeTolerance(0.03, 0.008)
_SEABED_TOLERANCE = _RelativeTolerance(0.04, 0.02)  # for slopes of a few degrees


class Residuals(NamedTuple):
    """One value per measurement, or NaN if no track covers its time."""

    seconds: np.ndarray  # measured minus predicted, for the path that fits best
    tolerances: np.ndarray  # s, for the errors of the site and of a typical track
    strict_tolerances: np.ndarray  # s, the same for an accurate track
    is_conclusive: np.ndarray  # false if the predicted echo is too early to be detected
    track_indices: np.ndarray

    @property
    def is_covered(self) -> np.ndarray:
        return np.isfinite(self.seconds)

    @property
    def is_agreeing(self) -> np.ndarray:
        return np.abs(self.seconds) <= self.tolerances

    def select_rows(self, rows: np.ndarray) -> "Residuals":
        return Residuals(*(values[rows] for values in self))


_UNCOVERED_RESIDUAL = (np.nan, np.nan, np.nan, False, -1)


@dataclass(frozen=True)
class SurveyGeometry:
    tracks: Sequence[Track]
    hydrophones: HydrophoneArray
    rays: StraightRayModel

    def transform_positions(self, track_matrix: np.ndarray, hydrophone_scales: np.ndarray) -> Self:
        tracks = [replace(track, positions=track.positions @ track_matrix) for track in self.tracks]
        hydrophones = replace(
            self.hydrophones,
            positions=self.hydrophones.positions * hydrophone_scales,
            water_depths=self.hydrophones.water_depths * hydrophone_scales[2],
        )
        return replace(self, tracks=tracks, hydrophones=hydrophones)

    def compute_residuals(self, measurements: DelayMeasurements) -> Residuals:
        """Compare each measurement with the track that fits it best, of those at its time."""
        rows, track_indices, sources = self._find_sources(measurements.times)
        pairs = self._compare_delays(sources, measurements.select_rows(rows), track_indices)
        order = np.lexsort([np.abs(pairs.seconds), rows])
        covered_rows, first_indices = np.unique(rows[order], return_index=True)
        best_pairs = np.full(len(measurements.times), -1)
        best_pairs[covered_rows] = order[first_indices]
        # Index −1 selects the appended value.
        padded_pairs = Residuals(*map(np.append, pairs, _UNCOVERED_RESIDUAL))
        return padded_pairs.select_rows(best_pairs)

    def _find_sources(self, arrival_times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a row of `arrival_times`, a track's index and its position, for each such pair."""
        times = arrival_times - _TYPICAL_TRAVEL_SECONDS
        order = np.argsort(times)
        margins = np.array([-_MAX_EXTRAPOLATION_SECONDS, _MAX_EXTRAPOLATION_SECONDS])
        row_groups, sources = [], []
        for track in self.tracks:
            first, last = np.searchsorted(times, track.times[[0, -1]] + margins, sorter=order)
            rows = order[first:last]
            starts, ends = track.find_segment_bounds(times[rows] + _MAX_EXTRAPOLATION_SECONDS)
            clipped_times = np.clip(times[rows], starts, ends)
            is_covered = np.abs(clipped_times - times[rows]) <= _MAX_EXTRAPOLATION_SECONDS
            row_groups.append(rows[is_covered])
            sources.append(track.interpolate_positions(clipped_times[is_covered]))
        track_indices = np.repeat(np.arange(len(self.tracks)), list(map(len, row_groups)))
        return np.concatenate(row_groups), track_indices, np.concatenate(sources)

    def _compare_delays(
        self, sources: np.ndarray, measurements: DelayMeasurements, track_indices: np.ndarray
    ) -> Residuals:
        is_echo = measurements.is_echo
        results = np.empty((3, len(sources)))
        seconds, tolerances, strict_tolerances = results
        for path, rows in (DIRECT_PATH, ~is_echo), ("S", is_echo):
            results[:, rows] = self._compare_path(
                path, sources[rows], measurements.select_rows(rows)
            )
        has_seabed = np.isfinite(self.hydrophones.water_depths[measurements.hydrophones])
        is_conclusive = ~is_echo | has_seabed | (np.abs(seconds) <= tolerances)
        is_conclusive |= measurements.delays - seconds > _MIN_DETECTABLE_DELAY_SECONDS
        for path in _SEABED_PATHS:
            rows = np.flatnonzero(is_echo & has_seabed & (np.abs(seconds) > tolerances))
            path_results = self._compare_path(path, sources[rows], measurements.select_rows(rows))
            is_match = np.abs(path_results[0]) <= path_results[1]
            results[:, rows[is_match]] = path_results[:, is_match]
        return Residuals(seconds, tolerances, strict_tolerances, is_conclusive, track_indices)

    def _compare_path(
        self, path: str, sources: np.ndarray, measurements: DelayMeasurements
    ) -> np.ndarray:
        """Return the residuals and both tolerances in seconds, with shape (3, measurement)."""
        receivers = self.hydrophones.positions[measurements.hydrophones]
        partners = self.hydrophones.positions[measurements.partners]
        water_depths = self.hydrophones.water_depths[measurements.partners]

        def predict_delays(positions: np.ndarray) -> np.ndarray:
            delayed_times = self.rays.compute_travel_times(positions, partners, path, water_depths)
            return delayed_times - self.rays.compute_travel_times(positions, receivers)

        delays = predict_delays(sources)
        gradients = [predict_delays(sources + step) - delays for step in np.eye(3)]
        seconds_per_metre = np.linalg.norm(gradients, axis=0)
        is_constant = self.rays.profile.is_constant
        relative_tolerance = _CONSTANT_SPEED_TOLERANCE if is_constant else _PROFILE_TOLERANCE
        of_delay, of_travel_time = _SEABED_TOLERANCE if "B" in path else relative_tolerance
        travel_times = self.rays.compute_travel_times(sources, receivers).clip(
            max=_MAX_TRAVEL_SECONDS
        )
        site_tolerances = (
            _ONSET_TOLERANCE_SECONDS + of_delay * np.abs(delays) + of_travel_time * travel_times
        )
        return np.array(
            [
                measurements.delays - delays,
                site_tolerances + _POSITION_TOLERANCE_METRES * seconds_per_metre,
                site_tolerances + _ACCURATE_POSITION_TOLERANCE_METRES * seconds_per_metre,
            ]
        )
