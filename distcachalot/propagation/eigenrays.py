"""Eigenrays between sources and one hydrophone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.propagation.ray_kernels import (
    CRITICAL_OFFSET_RADIANS,
    EIGENRAY_FIELD_COUNT,
    MAX_CONTACT_COUNT,
    trace_fans,
)
from distcachalot.propagation.ray_legs import ABOVE, BELOW, LEG_COUNT, LEG_FIELD_COUNT

# A path is named by its reflections from source to hydrophone: S for surface and B for seabed.
DIRECT_PATH = "D"
ECHO_PATHS = ("S", "B", "BS", "SB", "SBS", "BSB", "BSBS", "SBSB")
ALL_PATHS = (DIRECT_PATH, *ECHO_PATHS)
_FAN_ANGLES_RADIANS = np.r_[1e-9, 1e-7, 1e-5, 1e-4, np.pi / 2 * np.linspace(0, 1, 65)[1:] ** 2]
_MIN_SEPARATION_METRES = 1e-3  # otherwise no fan includes a horizontal ray in uniform water
_SOURCE_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Eigenrays:
    """The earliest eigenray of each path.

    Arrays have shape (path, source, range), and are NaN in shadow zones.
    """

    travel_times: np.ndarray  # s
    ray_parameters: np.ndarray  # cosine of the grazing angle over the sound speed, in s/m
    departure_angles: np.ndarray  # radians below the horizontal, at the source
    depth_derivatives: np.ndarray  # of the travel time by the water depth, in s/m
    slope_derivatives: np.ndarray  # by the seabed's downward slope towards the source, in s


def trace_eigenrays(
    profile: SoundSpeedProfile,
    receiver_depth: float,
    water_depth: float,
    source_depths: np.ndarray,
    horizontal_ranges: np.ndarray,
    paths: Sequence[str] = ALL_PATHS,
) -> Eigenrays:
    """Find the eigenrays over a flat seabed, including rays that turn.

    Parameters
    ----------
    profile : SoundSpeedProfile
    receiver_depth, water_depth : float
        In metres.
    source_depths : numpy.ndarray
        Shape (source,), in metres. Depths outside the water are clipped to its boundary.
    horizontal_ranges : numpy.ndarray
        Shape (source, range) or (range,), in metres, increasing along the last axis.
    paths : sequence of str
        Any of `ALL_PATHS`.
    """
    depths = profile.compute_layer_boundaries(water_depth)
    speeds = profile.interpolate_speeds(depths)
    source_depths = np.clip(source_depths, 0.0, water_depth)
    range_count = np.shape(horizontal_ranges)[-1]
    ranges = np.broadcast_to(horizontal_ranges, (len(source_depths), range_count))
    path_indices = _build_path_indices(paths)

    batches: list[np.ndarray] = [np.empty((EIGENRAY_FIELD_COUNT, len(paths), 0, range_count))]
    for start in range(0, len(source_depths), _SOURCE_BATCH_SIZE):
        batch = slice(start, start + _SOURCE_BATCH_SIZE)
        endpoints, angles = _build_fans(profile, depths, receiver_depth, source_depths[batch])
        batch_ranges = np.array(ranges[batch], float, order="C")
        legs = np.empty((angles.shape[1], LEG_COUNT, LEG_FIELD_COUNT))
        eigenrays = np.full((EIGENRAY_FIELD_COUNT, len(paths), *batch_ranges.shape), np.inf)
        trace_fans(depths, speeds, endpoints, angles, batch_ranges, path_indices, legs, eigenrays)
        batches.append(eigenrays)
    fields = np.concatenate(batches, axis=2)
    fields[np.isinf(fields)] = np.nan
    travel_times, ray_parameters, departs_upwards, seabed_range_sums = fields

    source_cosines = ray_parameters * profile.interpolate_speeds(source_depths)[:, None]
    # By Fermat's principle, lowering a reflection point adds twice its vertical slowness, to first
    # order.
    seabed_slowness = np.sqrt(np.maximum(speeds[-1] ** -2 - ray_parameters**2, 0))
    seabed_counts = np.array([path.count("B") for path in paths])[:, None, None]
    return Eigenrays(
        travel_times=travel_times,
        ray_parameters=ray_parameters,
        departure_angles=(1 - 2 * departs_upwards) * np.arccos(np.minimum(source_cosines, 1)),
        depth_derivatives=2 * seabed_slowness * seabed_counts,
        slope_derivatives=2 * seabed_slowness * seabed_range_sums,
    )


def _build_path_indices(paths: Sequence[str]) -> np.ndarray:
    """Return the `path_indices` of `trace_fans`."""
    indices = np.full((MAX_CONTACT_COUNT + 1, MAX_CONTACT_COUNT + 1, 2), -1)
    for index, path in enumerate(paths):
        indices_by_first_limit = indices[path.count("S"), path.count("B")]
        if len(path) > 1:
            indices_by_first_limit[ABOVE if path[0] == "S" else BELOW] = index
        else:  # with one reflection or none, the ray may turn before it reflects
            indices_by_first_limit[:] = index
    return indices


def _build_fans(
    profile: SoundSpeedProfile, depths: np.ndarray, receiver_depth: float, source_depths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `endpoints` and `angles` of `trace_fans`, with the rays that turn at each node."""
    speeds = profile.interpolate_speeds(depths)
    water_depth = depths[-1]
    upper_depths = np.minimum(source_depths, receiver_depth)
    upper_depths = np.minimum(upper_depths, water_depth - _MIN_SEPARATION_METRES)
    lower_depths = np.maximum(source_depths, receiver_depth)
    lower_depths = np.clip(lower_depths, upper_depths + _MIN_SEPARATION_METRES, water_depth)
    upper_speeds = profile.interpolate_speeds(upper_depths)
    lower_speeds = profile.interpolate_speeds(lower_depths)
    is_between = (depths >= upper_depths[:, None]) & (depths <= lower_depths[:, None])
    max_speeds = np.max([upper_speeds, lower_speeds, (speeds * is_between).max(axis=1)], axis=0)
    is_source_upper = source_depths <= receiver_depth
    endpoints = np.column_stack(
        [upper_depths, upper_speeds, lower_depths, lower_speeds, max_speeds, is_source_upper]
    )

    excess_speeds = np.maximum(speeds - max_speeds[:, None], 0)
    critical_angles = np.arcsin(np.sqrt(excess_speeds * (speeds + max_speeds[:, None])) / speeds)
    offsets = np.where(critical_angles > 0, CRITICAL_OFFSET_RADIANS, 0)
    regular_angles = np.tile(_FAN_ANGLES_RADIANS, (len(source_depths), 1))
    angles = np.hstack([regular_angles, critical_angles - offsets, critical_angles + offsets])
    return endpoints, np.ascontiguousarray(np.sort(angles, axis=1))
