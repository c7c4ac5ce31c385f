"""Compiled search for eigenrays, by interpolation between the rays of a fan.

`ray_legs` defines the legs and limits of a ray.
"""

import math

import numpy as np

from distcachalot._compat.numba_kernels import compile_inline, compile_kernel
from distcachalot.propagation.ray_legs import (
    ABOVE,
    BELOW,
    BETWEEN,
    LIMIT_DEPTH,
    RANGE,
    REFLECTS,
    TIME,
    compute_cosine,
    trace_leg,
)

MAX_CONTACT_COUNT = 4  # reflections and turns along one ray
CRITICAL_OFFSET_RADIANS = 1e-10  # two rays this close to a critical angle bracket any discontinuity
_MAX_LIMIT_STEP_METRES = 0.05
EIGENRAY_FIELD_COUNT = 4
_TRAVEL_TIME, _RAY_PARAMETER, _DEPARTS_UPWARDS, _SEABED_RANGE_SUM = range(EIGENRAY_FIELD_COUNT)


@compile_kernel
def trace_fans(
    depths: np.ndarray,
    speeds: np.ndarray,
    endpoints: np.ndarray,
    angles: np.ndarray,
    ranges: np.ndarray,
    path_indices: np.ndarray,
    legs: np.ndarray,
    eigenrays: np.ndarray,
) -> None:
    """Trace a fan of rays per source, and store the earliest eigenray of each path at each range.

    Parameters
    ----------
    depths, speeds : (node,)
        The profile, from the surface to the seabed.
    endpoints : (source, 6)
        Upper depth and its speed, lower depth and its speed, the maximum speed between them, and 1
        if the source is the upper endpoint.
    angles : (source, ray)
        Increasing grazing angles at that maximum speed. Rays with angle 0 are skipped.
    ranges : (source, range)
        Increasing horizontal ranges.
    path_indices : (surface reflections, seabed reflections, first limit)
        Index of the path in `eigenrays`, or −1.
    legs : (ray, leg, field)
        Work array.
    eigenrays : (field, path, source, range)
        Output, whose travel times must be initialized to infinity.
    """
    surface = (0.0, speeds[0])
    seabed = (depths[-1], speeds[-1])
    for source in range(len(endpoints)):
        upper = (endpoints[source, 0], endpoints[source, 1])
        lower = (endpoints[source, 2], endpoints[source, 3])
        max_speed = endpoints[source, 4]
        fan = angles[source]
        first_ray = 0
        while fan[first_ray] <= 0:
            first_ray += 1
        for ray in range(first_ray, len(fan)):
            trace_leg(depths, speeds, upper, surface, max_speed, fan[ray], legs[ray, ABOVE])
            trace_leg(depths, speeds, lower, seabed, max_speed, fan[ray], legs[ray, BELOW])
            trace_leg(depths, speeds, upper, lower, max_speed, fan[ray], legs[ray, BETWEEN])
        source_side = ABOVE if endpoints[source, 5] else BELOW
        for contact_count in range(MAX_CONTACT_COUNT + 1):
            for first_limit in range(2):
                if contact_count or first_limit != source_side:
                    _interpolate_branch(
                        legs[first_ray:],
                        fan[first_ray:],
                        max_speed,
                        source_side,
                        first_limit,
                        contact_count,
                        path_indices,
                        ranges[source],
                        eigenrays[:, :, source],
                    )


@compile_inline
def _sum_legs(
    legs: np.ndarray, field: int, above_count: int, below_count: int, crossing_count: int
) -> float:
    """Sum `field` along a ray. Each contact with a limit traverses its leg twice."""
    contact_sum = above_count * legs[ABOVE, field] + below_count * legs[BELOW, field]
    return 2 * contact_sum + crossing_count * legs[BETWEEN, field]


@compile_inline
def _sum_seabed_fractions(
    legs: np.ndarray, source_side: int, first_limit: int, contact_count: int, total_range: float
) -> float:
    """Sum the ranges from the receiver to the seabed reflections, relative to `total_range`."""
    crossing_range = (first_limit != source_side) * legs[BETWEEN, RANGE]
    contact_range = total_range - legs[first_limit, RANGE] - crossing_range
    range_sum = 0.0
    for contact in range(contact_count):
        if (first_limit + contact) % 2 == BELOW:
            range_sum += contact_range * legs[BELOW, REFLECTS]
        contact_range -= legs[ABOVE, RANGE] + legs[BETWEEN, RANGE] + legs[BELOW, RANGE]
    return range_sum / max(total_range, 1e-30)


@compile_inline
def _is_discontinuous(previous_legs: np.ndarray, current_legs: np.ndarray, side: int) -> bool:
    """Return whether the limit on `side` differs in depth or in kind between two adjacent rays."""
    depth_step = abs(current_legs[side, LIMIT_DEPTH] - previous_legs[side, LIMIT_DEPTH])
    changes_kind = current_legs[side, REFLECTS] != previous_legs[side, REFLECTS]
    return depth_step > _MAX_LIMIT_STEP_METRES or changes_kind


@compile_inline
def _interpolate_branch(
    legs: np.ndarray,
    angles: np.ndarray,
    max_speed: float,
    source_side: int,
    first_limit: int,
    contact_count: int,
    path_indices: np.ndarray,
    ranges: np.ndarray,
    eigenrays: np.ndarray,
) -> None:
    """Interpolate between adjacent rays with `contact_count` contacts, from `first_limit` on."""
    above_count = (contact_count + (first_limit == ABOVE)) // 2
    below_count = contact_count - above_count
    last_limit = (first_limit + contact_count - 1) % 2
    crossing_count = contact_count - 1 + (first_limit != source_side) + (last_limit == source_side)
    for ray in range(1, len(angles)):
        previous_legs = legs[ray - 1]
        current_legs = legs[ray]
        # The ranges between two rays that bracket a discontinuity are a shadow zone.
        if angles[ray] - angles[ray - 1] < 3 * CRITICAL_OFFSET_RADIANS:
            if above_count > 0 and _is_discontinuous(previous_legs, current_legs, ABOVE):
                continue
            if below_count > 0 and _is_discontinuous(previous_legs, current_legs, BELOW):
                continue

        surface_count = above_count * int(current_legs[ABOVE, REFLECTS])
        seabed_count = below_count * int(current_legs[BELOW, REFLECTS])
        path = path_indices[surface_count, seabed_count, first_limit]
        start_range = _sum_legs(previous_legs, RANGE, above_count, below_count, crossing_count)
        stop_range = _sum_legs(current_legs, RANGE, above_count, below_count, crossing_count)
        min_range = min(start_range, stop_range)
        max_range = max(start_range, stop_range)
        if path < 0 or start_range == stop_range or min_range > ranges[-1] or max_range < ranges[0]:
            continue

        start_time = _sum_legs(previous_legs, TIME, above_count, below_count, crossing_count)
        stop_time = _sum_legs(current_legs, TIME, above_count, below_count, crossing_count)
        start_parameter = compute_cosine(angles[ray - 1]) / max_speed
        stop_parameter = compute_cosine(angles[ray]) / max_speed
        seabed_fraction = _sum_seabed_fractions(
            previous_legs, source_side, first_limit, contact_count, start_range
        )
        for column in range(len(ranges)):
            if not min_range <= ranges[column] <= max_range:
                continue
            # Cubic Hermite interpolation of the squared time, which is exact for straight rays.
            start_offset = ranges[column] - start_range
            stop_offset = stop_range - ranges[column]
            stop_weight = start_offset / (stop_range - start_range)
            start_weight = stop_offset / (stop_range - start_range)
            start_factor = start_time * (1 + 2 * stop_weight) + 2 * start_parameter * start_offset
            stop_factor = stop_time * (1 + 2 * start_weight) - 2 * stop_parameter * stop_offset
            start_term = start_weight**2 * (start_time * start_factor)
            stop_term = stop_weight**2 * (stop_time * stop_factor)
            time = math.sqrt(max(start_term + stop_term, 0.0))
            if time < eigenrays[_TRAVEL_TIME, path, column]:
                ray_parameter = start_weight * start_parameter + stop_weight * stop_parameter
                eigenrays[_TRAVEL_TIME, path, column] = time
                eigenrays[_RAY_PARAMETER, path, column] = ray_parameter
                eigenrays[_DEPARTS_UPWARDS, path, column] = first_limit == ABOVE
                eigenrays[_SEABED_RANGE_SUM, path, column] = seabed_fraction * ranges[column]
