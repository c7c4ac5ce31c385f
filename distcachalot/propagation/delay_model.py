"""Echo delays on a grid of source positions, and their sensitivity to errors in the site."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.integrate import cumulative_trapezoid

from distcachalot.core.hydrophones import Mooring
from distcachalot.propagation.eigenrays import DIRECT_PATH, ECHO_PATHS, Eigenrays, trace_eigenrays
from distcachalot.propagation.profile import MAX_OCEAN_DEPTH_METRES, SoundSpeedProfile

# Standard deviations of the errors in a site's description.
_WATER_DEPTH_RELATIVE_STD = 0.01  # the sounding, and relief between mooring and reflection point
_RELIEF_RELATIVE_STD = 0.003  # the part that differs between reflection points
_HYDROPHONE_DEPTH_RELATIVE_STD = 0.005
# At all depths and at the surface. A cast may be from another month or position, and tropical,
# Mediterranean and polar casts differ from a constant 1500 m/s by the second pair.
_CAST_STDS_METRES_PER_SECOND = (2.0, 6.0)
_CONSTANT_STDS_METRES_PER_SECOND = (20.0, 40.0)
_THERMOCLINE_METRES = 700.0
_INTEGRATION_POINT_COUNT = 400
_IGNORED_DELAY_STD_SECONDS = 0.3

_MAX_SOURCE_DEPTH_METRES = 2200.0
_MAX_RANGE_METRES = 15_000.0
_DEPTH_STEP_METRES = 12.0
_RANGE_SCALE_METRES = 500.0
_RANGE_COORDINATE_STEP = 0.05
_MIN_SEPARATION_SECONDS = 0.02  # an arrival that follows another more closely has no distinct onset


@dataclass(frozen=True)
class SourceGrid:
    """Cell centers, uniform in depth and in log(1 + (horizontal range / 500 m)²).

    Delays are nearly linear in that coordinate at both short and long range.
    """

    depths: np.ndarray
    horizontal_ranges: np.ndarray

    @classmethod
    def from_water_depth(cls, water_depth: float) -> Self:
        max_depth = min(water_depth, _MAX_SOURCE_DEPTH_METRES)
        depths = np.arange(_DEPTH_STEP_METRES / 2, max_depth, _DEPTH_STEP_METRES)
        max_range_coordinate = np.log1p((_MAX_RANGE_METRES / _RANGE_SCALE_METRES) ** 2)
        range_count = int(max_range_coordinate / _RANGE_COORDINATE_STEP)
        return cls(depths, cls.convert_to_range(np.arange(range_count)))

    @staticmethod
    def convert_to_range(range_indices: np.ndarray) -> np.ndarray:
        """Convert fractional indices to metres."""
        coordinates = _RANGE_COORDINATE_STEP * np.maximum(range_indices + 0.5, 0)
        return _RANGE_SCALE_METRES * np.sqrt(np.expm1(coordinates))

    @staticmethod
    def convert_to_depth(depth_indices: np.ndarray) -> np.ndarray:
        """Convert fractional indices to metres."""
        return _DEPTH_STEP_METRES * np.maximum(depth_indices + 0.5, 0)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.depths), len(self.horizontal_ranges)

    @property
    def range_steps(self) -> np.ndarray:
        """Metres per unit of the range index."""
        ranges = self.horizontal_ranges
        return _RANGE_COORDINATE_STEP * (_RANGE_SCALE_METRES**2 + ranges**2) / (2 * ranges)


@dataclass(frozen=True)
class DelayModel:
    """Echo delays at one mooring.

    Attributes
    ----------
    paths : tuple of str
        Without a water depth, only the surface path.
    delays : numpy.ndarray
        Shape (depth, range, path), in seconds after the direct arrival. NaN where either ray does
        not exist, or the echo merges with an earlier arrival.
    sensitivities : numpy.ndarray
        Shape (depth, range, path, parameter): the change in delay for one step in the depth index,
        one in the range index, and then one standard deviation of each error of the site. All
        paths share these errors.
    relief_errors : numpy.ndarray
        Shape (depth, range, path): the standard deviation of each path's independent error.
    ignored_paths : tuple of str
        Paths whose delays are not evidence.
    """

    mooring: Mooring
    grid: SourceGrid
    paths: tuple[str, ...]
    delays: np.ndarray
    sensitivities: np.ndarray
    relief_errors: np.ndarray
    ignored_paths: tuple[str, ...] = ()

    def compute_delay_gradients(self, depth_index: int, range_index: int) -> np.ndarray:
        """Return each path's change in delay per metre of depth and of range, as (path, 2)."""
        cell_size = _DEPTH_STEP_METRES, self.grid.range_steps[range_index]
        return self.sensitivities[depth_index, range_index, :, :2] / cell_size

    def ignore_surface_delay(self) -> Self:
        """Return a model in which the surface echo is still recognized, but fixes no position."""
        relief_errors = self.relief_errors.copy()
        relief_errors[..., 0] = _IGNORED_DELAY_STD_SECONDS
        return replace(self, relief_errors=relief_errors, ignored_paths=self.paths[:1])


def compute_delay_model(
    profile: SoundSpeedProfile, mooring: Mooring, seabed_slope: float
) -> DelayModel:
    """Trace the echo paths from every cell of the source grid to `mooring`.

    `seabed_slope` is the standard deviation of the unknown slope towards the whale, in degrees.
    """
    echo_paths = ECHO_PATHS if mooring.water_depth else ECHO_PATHS[:1]
    paths = (DIRECT_PATH, *echo_paths)
    water_depth = mooring.water_depth or MAX_OCEAN_DEPTH_METRES
    grid = SourceGrid.from_water_depth(water_depth)
    rays = trace_eigenrays(
        profile, mooring.depth, water_depth, grid.depths, grid.horizontal_ranges, paths
    )

    source_speeds = profile.interpolate_speeds(grid.depths)
    source_vertical_slowness = np.sin(rays.departure_angles) / source_speeds[:, None]
    receiver_derivatives = _compute_receiver_derivatives(profile, mooring, grid, paths, rays)
    time_sensitivities = np.stack(
        [
            -source_vertical_slowness * _DEPTH_STEP_METRES,
            rays.ray_parameters * grid.range_steps,
            rays.slope_derivatives * np.tan(np.radians(seabed_slope)),
            rays.depth_derivatives * _WATER_DEPTH_RELATIVE_STD * water_depth,
            receiver_derivatives * _HYDROPHONE_DEPTH_RELATIVE_STD * mooring.depth,
            *_compute_profile_sensitivities(profile, mooring.depth, water_depth, grid, paths, rays),
        ],
        axis=-1,
    )

    lags = rays.travel_times[:, None] - rays.travel_times
    is_merged = ((lags > 0) & (lags < _MIN_SEPARATION_SECONDS)).any(axis=1)
    relief_errors = rays.depth_derivatives * _RELIEF_RELATIVE_STD * water_depth
    return DelayModel(
        mooring=mooring,
        grid=grid,
        paths=echo_paths,
        delays=_to_echo_table(np.where(is_merged, np.nan, lags[:, 0])),
        sensitivities=_to_echo_table(time_sensitivities - time_sensitivities[0]),
        relief_errors=_to_echo_table(relief_errors),
    )


def _to_echo_table(values: np.ndarray) -> np.ndarray:
    """Drop the direct path of (path, depth, range, ...), and return (depth, range, path, ...)."""
    return np.ascontiguousarray(np.moveaxis(values[1:], 0, 2), np.float32)


def _compute_receiver_derivatives(
    profile: SoundSpeedProfile,
    mooring: Mooring,
    grid: SourceGrid,
    paths: tuple[str, ...],
    rays: Eigenrays,
) -> np.ndarray:
    """Differentiate travel time by the hydrophone's depth, assuming that no ray turns."""
    receiver_speed = profile.interpolate_speeds(mooring.depth)
    vertical_slowness = np.sqrt(np.maximum(receiver_speed**-2 - rays.ray_parameters**2, 0))
    # Positive for a ray that arrives from above, which depends on its last reflection.
    arrival_signs = {
        "S": np.ones(len(grid.depths)),
        "B": -np.ones(len(grid.depths)),
        DIRECT_PATH: np.sign(mooring.depth - grid.depths),
    }
    signs = np.array([arrival_signs[path[-1]] for path in paths])
    return signs[..., None] * vertical_slowness


def _compute_profile_sensitivities(
    profile: SoundSpeedProfile,
    receiver_depth: float,
    water_depth: float,
    grid: SourceGrid,
    paths: tuple[str, ...],
    rays: Eigenrays,
) -> list[np.ndarray]:
    """Return the change in travel time for each mode of the profile's error."""
    depths = np.linspace(0, water_depth, _INTEGRATION_POINT_COUNT)
    boundary_depths = {"S": 0.0, "B": water_depth}
    sensitivities = []
    for speed_errors in _compute_error_modes(profile, depths):
        relative_errors = speed_errors / profile.interpolate_speeds(depths)
        integral = cumulative_trapezoid(relative_errors, depths, initial=0)
        mean_errors = []
        for path in paths:
            reflections = path.replace(DIRECT_PATH, "")
            reflection_depths = [boundary_depths[reflection] for reflection in reflections]
            vertex_depths = np.broadcast_arrays(grid.depths, *reflection_depths, receiver_depth)
            vertex_integrals = [np.interp(vertex, depths, integral) for vertex in vertex_depths]
            path_integral = sum(np.abs(end - start) for start, end in pairwise(vertex_integrals))
            vertical_distance = sum(np.abs(end - start) for start, end in pairwise(vertex_depths))
            mean_errors.append(path_integral / np.maximum(vertical_distance, 1e-9))
        sensitivities.append(-rays.travel_times * np.array(mean_errors)[..., None])
    return sensitivities


def _compute_error_modes(profile: SoundSpeedProfile, depths: np.ndarray) -> list[np.ndarray]:
    """Return the uniform, near-surface and below-cast errors of `profile` at `depths`, in m/s."""
    stds = _CONSTANT_STDS_METRES_PER_SECOND if profile.is_constant else _CAST_STDS_METRES_PER_SECOND
    uniform_std, surface_std = stds
    # A cast that ends in the thermocline omits the cooling below it, at 4 m/s per °C.
    cast_depth = profile.depths[-1]
    extension_std = _CONSTANT_STDS_METRES_PER_SECOND[1] * np.exp(-cast_depth / _THERMOCLINE_METRES)
    return [
        np.full(len(depths), uniform_std),
        surface_std * np.exp(-depths / _THERMOCLINE_METRES),
        extension_std * -np.expm1(-np.maximum(depths - cast_depth, 0) / _THERMOCLINE_METRES),
    ]
