"""Travel times of the direct or the surface path, tabulated for millions of positions."""

import numpy as np
from scipy.ndimage import map_coordinates

from distcachalot.core.track import Track
from distcachalot.propagation.eigenrays import DIRECT_PATH, trace_eigenrays
from distcachalot.propagation.profile import MAX_OCEAN_DEPTH_METRES, SoundSpeedProfile

_DEPTHS_METRES = np.arange(0.0, 4001, 40)
_RANGES_METRES = np.geomspace(10, 100_000, 80)
_EMISSION_ITERATION_COUNT = 3  # each scales the error by swim speed over sound speed


class TravelTimeTable:
    """A table of the mean slowness: travel time per metre of straight-line distance.

    For the surface path, that distance is to the receiver's image above the surface.

    The slowness varies slowly, and its interpolation is exact for a constant speed. A shadow zone
    has the value at its near edge.
    """

    def __init__(
        self, profile: SoundSpeedProfile, receiver_depths: np.ndarray, path: str = DIRECT_PATH
    ) -> None:
        self._image_signs = _get_image_signs(path)
        self._receiver_depths = np.unique(receiver_depths)
        tables = [_tabulate_slowness(profile, depth, path) for depth in self._receiver_depths]
        self._slowness = np.array(tables)

    def compute_travel_times(self, sources: np.ndarray, receivers: np.ndarray) -> np.ndarray:
        """Return the travel times in seconds between rows of (x, y, depth) in metres.

        The depth of every receiver must be one of the table's `receiver_depths`.
        """
        offsets = sources - receivers * self._image_signs
        horizontal_ranges = np.hypot(offsets[:, 0], offsets[:, 1])
        coordinates = [
            np.searchsorted(self._receiver_depths, receivers[:, 2]),
            np.interp(sources[:, 2], _DEPTHS_METRES, np.arange(len(_DEPTHS_METRES))),
            np.interp(horizontal_ranges, _RANGES_METRES, np.arange(len(_RANGES_METRES))),
        ]
        slowness = map_coordinates(self._slowness, coordinates, order=1, mode="nearest")
        return np.linalg.norm(offsets, axis=1) * slowness

    def compute_emission_times(
        self, arrival_times: np.ndarray, receivers: np.ndarray, track: Track
    ) -> np.ndarray:
        """Return when the whale on `track` emitted the clicks that reached `receivers`."""
        emission_times = arrival_times
        for _ in range(_EMISSION_ITERATION_COUNT):
            sources = track.interpolate_positions(emission_times)
            emission_times = arrival_times - self.compute_travel_times(sources, receivers)
        return emission_times


def _get_image_signs(path: str) -> np.ndarray:
    return np.array([1, 1, 1 if path == DIRECT_PATH else -1])


def _tabulate_slowness(profile: SoundSpeedProfile, receiver_depth: float, path: str) -> np.ndarray:
    """Return the mean slowness in s/m, with shape (source depth, horizontal range)."""
    receiver_depth = max(receiver_depth, 0.0)
    rays = trace_eigenrays(
        profile,
        receiver_depth,
        MAX_OCEAN_DEPTH_METRES,
        _DEPTHS_METRES,
        _RANGES_METRES,
        [path],
    )
    image_depth = receiver_depth * _get_image_signs(path)[2]
    distances = np.hypot(_RANGES_METRES, (_DEPTHS_METRES - image_depth)[:, None])
    slowness = rays.travel_times[0] / distances

    # Fill shadow zones forwards in range, starting from the slowness at the source.
    source_slowness = 1 / profile.interpolate_speeds(_DEPTHS_METRES)
    slowness[:, 0] = np.where(np.isnan(slowness[:, 0]), source_slowness, slowness[:, 0])
    valid_indices = np.where(np.isfinite(slowness), np.arange(len(_RANGES_METRES)), 0)
    last_valid_indices = np.maximum.accumulate(valid_indices, axis=1)
    return np.take_along_axis(slowness, last_valid_indices, axis=1)
