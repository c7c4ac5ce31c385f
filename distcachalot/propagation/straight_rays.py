"""Travel times along straight rays, for any number of geometries at once.

By Fermat's principle they equal the refracted times to first order. At 8 km they differ by 0.2%.
"""

from itertools import pairwise

import numpy as np

from distcachalot.propagation.eigenrays import DIRECT_PATH
from distcachalot.propagation.profile import MAX_OCEAN_DEPTH_METRES, SoundSpeedProfile

_DEPTH_STEP_METRES = 10.0
_MIN_VERTICAL_DISTANCE_METRES = 0.01


class StraightRayModel:
    def __init__(self, profile: SoundSpeedProfile) -> None:
        self.profile = profile
        self._depths = np.arange(0, MAX_OCEAN_DEPTH_METRES + _DEPTH_STEP_METRES, _DEPTH_STEP_METRES)
        layer_speeds = profile.interpolate_speeds(self._depths[:-1] + _DEPTH_STEP_METRES / 2)
        self._vertical_times = np.cumsum(np.r_[0, _DEPTH_STEP_METRES / layer_speeds])

    def compute_travel_times(
        self,
        sources: np.ndarray,
        receivers: np.ndarray,
        path: str = DIRECT_PATH,
        water_depths: np.ndarray | float = np.nan,
    ) -> np.ndarray:
        """Return the times in seconds between rows of (x, y, depth) in metres.

        `path` names the reflections. With one at the seabed, a NaN water depth gives NaN.
        """
        boundary_depths = {"S": 0.0, "B": water_depths}
        reflection_depths = [boundary_depths[name] for name in path.replace(DIRECT_PATH, "")]
        vertex_depths = [sources[:, 2], *reflection_depths, receivers[:, 2]]
        vertex_times = [
            np.interp(depths, self._depths, self._vertical_times) for depths in vertex_depths
        ]
        vertical_distances = sum(np.abs(end - start) for start, end in pairwise(vertex_depths))
        vertical_times = sum(np.abs(end - start) for start, end in pairwise(vertex_times))
        slowness = np.where(
            vertical_distances < _MIN_VERTICAL_DISTANCE_METRES,
            1 / self.profile.interpolate_speeds(receivers[:, 2]),
            vertical_times / np.maximum(vertical_distances, _MIN_VERTICAL_DISTANCE_METRES),
        )
        horizontal_ranges = np.linalg.norm(sources[:, :2] - receivers[:, :2], axis=1)
        return slowness * np.hypot(horizontal_ranges, vertical_distances)
