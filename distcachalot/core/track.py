"""The track of one whale, and the values of the targets that follow from it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from distcachalot.core.times import UNIX_EPOCH

AXES = ["x", "y", "depth"]
MAX_FIX_GAP_SECONDS = 60.0  # the position is unknown within a longer gap
_END_TOLERANCE_SECONDS = 0.25  # 375 m of error in range, for under 1 m of whale movement
HEADING_WINDOW_SECONDS = 10.0
_MAX_HEADING_PITCH_RADIANS = np.radians(70)
_MIN_SPEED_METRES_PER_SECOND = 0.05  # a slower whale has no course
_MAX_HEADING_ERROR_RADIANS = np.radians(14)


@dataclass(frozen=True)
class Track:
    """The fixes of one whale, in order of time."""

    times: np.ndarray  # s from `time_origin`
    positions: np.ndarray  # (fix, 3): east, north and depth, in metres
    time_origin: np.datetime64 = UNIX_EPOCH
    velocity_errors: np.ndarray | None = None  # (fix, 3): standard errors in m/s; None if exact

    def select_fixes(self, rows: np.ndarray) -> Self:
        errors = None if self.velocity_errors is None else self.velocity_errors[rows]
        return replace(
            self, times=self.times[rows], positions=self.positions[rows], velocity_errors=errors
        )

    def interpolate_positions(self, times: np.ndarray) -> np.ndarray:
        return self._interpolate_columns(self.positions, times)

    def compute_labels(
        self, emission_times: np.ndarray, receivers: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Compute each label target for clicks that were emitted at `emission_times`.

        `receivers` has the hydrophone's position for each click. A label is NaN where the position,
        or the course that it depends on, is unknown.
        """
        starts, ends = self.find_segment_bounds(emission_times)
        is_tracked = (emission_times > starts - _END_TOLERANCE_SECONDS) & (
            emission_times < ends + _END_TOLERANCE_SECONDS
        )
        window_starts = np.clip(emission_times - HEADING_WINDOW_SECONDS / 2, starts, ends)
        window_ends = np.clip(emission_times + HEADING_WINDOW_SECONDS / 2, starts, ends)
        displacements = self.interpolate_positions(window_ends) - self.interpolate_positions(
            window_starts
        )
        min_speeds = self._compute_min_speeds(emission_times)
        min_horizontal_displacements, min_displacements = min_speeds * (window_ends - window_starts)
        positions = self.interpolate_positions(np.clip(emission_times, starts, ends))
        offsets = receivers - positions
        east, north, _ = offsets.T
        labels = {
            "range": np.linalg.norm(offsets, axis=1),
            "horizontal_range": np.hypot(east, north),
            "azimuth": _compute_azimuths(offsets, displacements, min_horizontal_displacements),
            "off_axis": _compute_off_axis_angles(offsets, displacements, min_displacements),
            "bearing": np.degrees(np.arctan2(-east, -north)) % 360,
            "depth": positions[:, 2],
        }
        return {name: np.where(is_tracked, values, np.nan) for name, values in labels.items()}

    def find_segment_bounds(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and last time of the gapless segment at or before each of `times`."""
        gaps = np.flatnonzero(np.diff(self.times) > MAX_FIX_GAP_SECONDS)
        starts, ends = self.times[np.r_[0, gaps + 1]], self.times[np.r_[gaps, -1]]
        segments = (np.searchsorted(starts - _END_TOLERANCE_SECONDS, times) - 1).clip(min=0)
        return starts[segments], ends[segments]

    def _interpolate_columns(self, values: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(times, self.times, column) for column in values.T])

    def _compute_min_speeds(self, times: np.ndarray) -> np.ndarray:
        """Return the horizontal and the total speeds below which the course is unknown."""
        if self.velocity_errors is None:
            return np.full((2, len(times)), _MIN_SPEED_METRES_PER_SECOND)
        variances = self._interpolate_columns(self.velocity_errors, times) ** 2
        errors = np.sqrt([variances[:, :2].mean(axis=1), variances.mean(axis=1)])
        return np.maximum(errors / _MAX_HEADING_ERROR_RADIANS, _MIN_SPEED_METRES_PER_SECOND)


def _compute_azimuths(
    offsets: np.ndarray, displacements: np.ndarray, min_displacements: np.ndarray
) -> np.ndarray:
    east, north, _ = offsets.T
    course_east, course_north, descent = displacements.T
    horizontal_displacements = np.hypot(course_east, course_north)
    pitches = np.arctan2(np.abs(descent), horizontal_displacements)
    has_heading = (horizontal_displacements > min_displacements) & (
        pitches < _MAX_HEADING_PITCH_RADIANS
    )
    cross_products = course_east * north - course_north * east
    dot_products = course_east * east + course_north * north
    azimuths = np.degrees(np.arctan2(np.abs(cross_products), dot_products))
    return np.where(has_heading, azimuths, np.nan)


def _compute_off_axis_angles(
    offsets: np.ndarray, displacements: np.ndarray, min_displacements: np.ndarray
) -> np.ndarray:
    lengths = np.linalg.norm(displacements, axis=1)
    norm_products = (lengths * np.linalg.norm(offsets, axis=1)).clip(min=1e-9)
    cosines = (displacements * offsets).sum(axis=1) / norm_products
    return np.where(lengths > min_displacements, np.degrees(np.arccos(cosines.clip(-1, 1))), np.nan)
