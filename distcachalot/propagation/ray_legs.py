"""Compiled tracing of one leg of a ray, in closed form through layers of constant gradient.

A ray oscillates between an upper and a lower limit. Each limit is a boundary that reflects it or a
depth at which it turns. Every ray between two depths therefore consists of three kinds of leg: from
the upper depth to the upper limit, from the lower depth to the lower limit, and between the depths.
"""

import math

import numpy as np

from distcachalot._compat.numba_kernels import compile_inline

LEG_COUNT = 3
ABOVE, BELOW, BETWEEN = range(LEG_COUNT)
LEG_FIELD_COUNT = 4
RANGE, TIME, LIMIT_DEPTH, REFLECTS = range(LEG_FIELD_COUNT)


@compile_inline
def compute_cosine(angle: float) -> float:
    """Return the cosine, which is exactly 0 for a vertical ray so that a fan includes range 0."""
    return math.cos(angle) if angle < math.pi / 2 else 0.0


@compile_inline
def _compute_log1p_ratio(value: float) -> float:
    """Return log(1 + value) / value, from its Taylor series near 0."""
    return math.log1p(value) / value if abs(value) > 1e-3 else 1 - value / 2 + value**2 / 3


@compile_inline
def _compute_scaled_squared_sine(speed: float, max_speed: float, sine: float) -> float:
    """Return (max_speed · sin θ)² for the grazing angle θ at `speed`. `sine` is at `max_speed`.

    This form of 1 − (ray parameter · speed)² is precise for nearly horizontal rays.
    """
    return (sine * speed) ** 2 + (max_speed - speed) * (max_speed + speed)


@compile_inline
def trace_leg(
    depths: np.ndarray,
    speeds: np.ndarray,
    start: tuple[float, float],
    end: tuple[float, float],
    max_speed: float,
    angle: float,
    leg: np.ndarray,
) -> None:
    """Trace a ray from `start` until it reaches `end` or turns, and write the fields of `leg`.

    `start` and `end` are pairs of depth and sound speed. `angle` is the grazing angle in radians
    where the speed is `max_speed`.
    """
    depth, speed = start
    end_depth, end_speed = end
    cosine = compute_cosine(angle)
    sine = math.sin(angle)
    ray_parameter = cosine / max_speed
    direction = 1 if end_depth > depth else -1
    node = 0 if direction > 0 else len(depths) - 1
    squared_sine = _compute_scaled_squared_sine(speed, max_speed, sine)
    entry_sine = math.sqrt(max(squared_sine, 0.0)) / max_speed
    horizontal_range = time = 0.0
    has_turned = False
    while depth != end_depth and not has_turned:
        while (depths[node] - depth) * direction <= 0:
            node += direction
        is_last_layer = (depths[node] - end_depth) * direction >= 0
        exit_depth = end_depth if is_last_layer else depths[node]
        exit_speed = end_speed if is_last_layer else speeds[node]
        squared_sine = _compute_scaled_squared_sine(exit_speed, max_speed, sine)
        has_turned = squared_sine < 0
        if has_turned:
            turning_speed = max_speed / cosine
            depth_change = (exit_depth - depth) * (turning_speed - speed) / (exit_speed - speed)
            exit_depth = depth + depth_change
            exit_speed = turning_speed
            squared_sine = 0.0
        exit_sine = math.sqrt(squared_sine) / max_speed

        thickness = abs(exit_depth - depth)
        if thickness > 0:
            range_per_depth = ray_parameter * (speed + exit_speed) / (entry_sine + exit_sine)
            horizontal_range += thickness * range_per_depth
            vertical_term = _compute_log1p_ratio(exit_speed / speed - 1) / speed
            sine_factor = _compute_log1p_ratio((entry_sine - exit_sine) / (1 + exit_sine))
            oblique_term = sine_factor * ray_parameter * range_per_depth / (1 + exit_sine)
            time += thickness * (vertical_term + oblique_term)
        depth = exit_depth
        speed = exit_speed
        entry_sine = exit_sine
    leg[RANGE] = horizontal_range
    leg[TIME] = time
    leg[LIMIT_DEPTH] = depth
    leg[REFLECTS] = not has_turned
