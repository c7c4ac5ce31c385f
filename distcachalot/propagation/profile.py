"""Sound speed as a piecewise linear function of depth."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distcachalot.errors import InputError

MIN_SOUND_SPEED_METRES_PER_SECOND = 1300.0  # m/s
MAX_SOUND_SPEED_METRES_PER_SECOND = 1700.0
MAX_OCEAN_DEPTH_METRES = 11_000.0
PRESSURE_GRADIENT_PER_SECOND = 0.016  # increase of speed with depth at constant temperature
_BIN_METRES = 1.0
_MAX_NODE_COUNT = 64  # ray tracing takes time quadratic in this
_NODE_TOLERANCE_METRES_PER_SECOND = 0.01


@dataclass(frozen=True, eq=False)
class SoundSpeedProfile:
    """A range-independent profile.

    Above the first node the speed is constant. Below the last node it increases with the pressure
    gradient.

    Parameters
    ----------
    depths : numpy.ndarray
        Strictly increasing node depths, in metres.
    speeds : numpy.ndarray
        Sound speed at each node, in m/s.
    """

    depths: np.ndarray
    speeds: np.ndarray

    @classmethod
    def from_constant(cls, sound_speed: float) -> Self:
        """Create a profile with the same speed at every depth."""
        if (
            not MIN_SOUND_SPEED_METRES_PER_SECOND
            <= sound_speed
            <= MAX_SOUND_SPEED_METRES_PER_SECOND
        ):
            raise InputError(
                f"`sound_speed` must be between {MIN_SOUND_SPEED_METRES_PER_SECOND:g} and "
                f"{MAX_SOUND_SPEED_METRES_PER_SECOND:g} m/s; got {sound_speed:g}."
            )
        return cls(np.array([0, MAX_OCEAN_DEPTH_METRES]), np.full(2, float(sound_speed)))

    @classmethod
    def from_samples(cls, depths: np.ndarray, speeds: np.ndarray) -> Self:
        """Create a profile from samples in any order, such as a down-cast and an up-cast."""
        order = np.argsort(depths, kind="stable")
        bin_starts = np.flatnonzero(np.diff(depths[order] // _BIN_METRES)) + 1
        samples_by_bin = np.split(np.column_stack([depths, speeds])[order], bin_starts)
        depths, speeds = np.array([np.median(samples, axis=0) for samples in samples_by_bin]).T
        nodes = _select_nodes(depths, speeds)
        return cls(depths[nodes], speeds[nodes])

    @property
    def is_constant(self) -> bool:
        return bool(np.ptp(self.speeds) == 0)

    def interpolate_speeds(self, depths: np.ndarray | float) -> np.ndarray:
        """Return the sound speed in m/s at `depths`, in metres."""
        extension_metres = np.maximum(depths - self.depths[-1], 0)
        speeds = np.interp(depths, self.depths, self.speeds)
        return speeds + PRESSURE_GRADIENT_PER_SECOND * extension_metres

    def compute_layer_boundaries(self, water_depth: float) -> np.ndarray:
        """Return the depths, from 0 to `water_depth`, between which the speed is linear."""
        is_interior = (self.depths > 0) & (self.depths < water_depth)
        return np.r_[0.0, self.depths[is_interior], water_depth]

    def to_json(self) -> float | dict[str, list[float]]:
        """Return the speed of a constant profile, or else the nodes."""
        if self.is_constant and self.depths[-1] == MAX_OCEAN_DEPTH_METRES:
            return float(self.speeds[0])
        return {"depth": self.depths.tolist(), "sound_speed": self.speeds.tolist()}


def _select_nodes(depths: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """Return the indices of a polyline, by repeatedly adding the sample of largest residual."""
    nodes = np.unique([0, len(depths) - 1])
    while len(nodes) < _MAX_NODE_COUNT:
        residuals = np.abs(speeds - np.interp(depths, depths[nodes], speeds[nodes]))
        if residuals.max() <= _NODE_TOLERANCE_METRES_PER_SECOND:
            break
        nodes = np.union1d(nodes, [residuals.argmax()])
    return nodes
