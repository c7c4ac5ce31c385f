"""Complete dives: steep descents, foraging, ascents and surface intervals.

Durations, depths, rates and angles span those of 208 tagged dives off Dominica (Zaffina et al.
2026).
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from distcachalot.core.track import Track

MIN_CLICKING_DEPTH_METRES = 100.0
_SILENT_ASCENT_FRACTION = 0.7  # of the dive's maximum depth, above which an ascent has no clicks

_DIVE_LIMITS_MINUTES = (40, 56)
_FORAGING_DEPTH_LIMITS_METRES = (550, 950)
_TRANSIT_PITCH_LIMITS_DEGREES = (54, 74)
_SPEED_LIMITS_METRES_PER_SECOND = (1.15, 1.65)
_MAX_DEPTH_FRACTION = 0.8  # of the water depth
_MAX_FORAGING_DEPTH_FRACTION = 0.85  # of that maximum depth

_MAX_PITCH_RADIANS = 1.5
_PITCH_TIME_CONSTANT_SECONDS = 3
_TRANSIT_NOISE_FRACTION = 0.2  # of the pitch noise while foraging
_DEPTH_ERROR_METRES_PER_RADIAN = 300  # of the pitch that restores the foraging depth

_SURFACE_SECONDS = 540
_SURFACE_SPEED_METRES_PER_SECOND = 0.8


def find_clicking_fixes(track: Track) -> np.ndarray:
    """Return whether the whale clicks at each fix: not near the surface, nor late in an ascent."""
    depths = track.positions[:, 2]
    is_clicking = depths > MIN_CLICKING_DEPTH_METRES
    dive_bounds = np.flatnonzero(np.diff(np.r_[False, is_clicking, False])).reshape(-1, 2)
    has_ascent = dive_bounds[:, 1] < len(depths)
    for start, stop in dive_bounds[has_ascent]:
        dive_depths = depths[start:stop]
        is_deep = dive_depths >= _SILENT_ASCENT_FRACTION * dive_depths.max()
        last_deep_fix = start + np.flatnonzero(is_deep)[-1]
        is_clicking[last_deep_fix + 1 : stop] = False
    return is_clicking


def draw_correlated_noise(
    sample_count: int, correlation_length: float, rng: np.random.Generator
) -> np.ndarray:
    """Sample Gaussian noise of unit variance that is smooth over `correlation_length` samples."""
    margin = int(4 * correlation_length)
    white_noise = rng.standard_normal(sample_count + 2 * margin)
    smoothed = gaussian_filter1d(white_noise, correlation_length)[margin : margin + sample_count]
    return smoothed * np.sqrt(2 * np.sqrt(np.pi) * correlation_length)


def compute_directions(headings: np.ndarray | float, pitches: np.ndarray | float) -> np.ndarray:
    """Return unit vectors (east, north, down) from compass headings and downward pitches.

    Both angles are in radians.
    """
    east = np.sin(headings) * np.cos(pitches)
    north = np.cos(headings) * np.cos(pitches)
    return np.stack([east, north, np.sin(pitches)], axis=-1)


def simulate_track(
    start_time: float,
    duration: float,
    start_xy: np.ndarray,
    radius: float,
    water_depth: float,
    rng: np.random.Generator,
) -> Track:
    """Simulate `duration` seconds of diving, from a random time at which the whale is clicking.

    The whale starts at `start_xy`, and turns back beyond `radius` metres from the origin.
    """
    fix_count = int(duration) + 2
    max_depth = _MAX_DEPTH_FRACTION * water_depth
    dives = [_simulate_dive(max_depth, rng)]
    offset = _draw_start_index(dives[0][:, 0], fix_count, rng)
    while sum(map(len, dives)) < offset + fix_count:
        dives.append(_simulate_dive(max_depth, rng))
    depths, horizontal_speeds = np.concatenate(dives)[offset : offset + fix_count].T

    turn_rates = 0.025 * draw_correlated_noise(fix_count, 12, rng)
    turn_rates += 0.03 * draw_correlated_noise(fix_count, 3, rng)
    heading = rng.uniform(0, 2 * np.pi)
    east, north = start_xy
    positions = np.empty((fix_count, 3))
    for index in range(fix_count):
        positions[index] = east, north, depths[index]
        relative_overshoot = max(np.hypot(east, north) / radius - 1, 0)
        steering_gain = 0.3 * min(relative_overshoot, 0.1)
        heading_to_origin = np.arctan2(-east, -north)
        heading += turn_rates[index] + steering_gain * np.sin(heading_to_origin - heading)
        east += horizontal_speeds[index] * np.sin(heading)
        north += horizontal_speeds[index] * np.cos(heading)
    return Track(start_time + np.linspace(0, duration, fix_count), positions)


def _draw_start_index(depths: np.ndarray, fix_count: int, rng: np.random.Generator) -> int:
    """Draw an index of one dive from which the whale clicks for `fix_count` fixes, if possible."""
    positions = np.zeros((len(depths), 3))
    positions[:, 2] = depths
    clicking_fixes = np.flatnonzero(find_clicking_fixes(Track(np.arange(len(depths)), positions)))
    max_start_index = max(clicking_fixes[-1] - fix_count, clicking_fixes[0])
    return int(rng.integers(clicking_fixes[0], max_start_index + 1))


def _simulate_dive(max_depth: float, rng: np.random.Generator) -> np.ndarray:
    """Return depth and horizontal speed for each second of one dive and its surface interval."""
    duration = int(60 * rng.uniform(*_DIVE_LIMITS_MINUTES))
    max_foraging_depth = _MAX_FORAGING_DEPTH_FRACTION * max_depth
    foraging_depth = min(rng.uniform(*_FORAGING_DEPTH_LIMITS_METRES), max_foraging_depth)
    transit_pitch = np.radians(rng.uniform(*_TRANSIT_PITCH_LIMITS_DEGREES))
    median_speed = rng.uniform(*_SPEED_LIMITS_METRES_PER_SECOND)
    ascent_start = duration - foraging_depth / (median_speed * np.sin(transit_pitch))

    max_step_count = 2 * duration
    pitch_noise = 0.4 * draw_correlated_noise(max_step_count, 20, rng)
    pitch_noise += 0.25 * draw_correlated_noise(max_step_count, 4, rng)
    speeds = median_speed * np.exp(0.15 * draw_correlated_noise(max_step_count, 8, rng))

    states = []
    depth = 0.0
    pitch = transit_pitch
    is_foraging = False
    for second in range(max_step_count):
        is_foraging |= depth > foraging_depth
        if second > ascent_start:
            target_pitch = -transit_pitch + _TRANSIT_NOISE_FRACTION * pitch_noise[second]
        elif is_foraging:
            restoring_pitch = (foraging_depth - depth) / _DEPTH_ERROR_METRES_PER_RADIAN
            target_pitch = pitch_noise[second] + restoring_pitch
        else:
            target_pitch = transit_pitch + _TRANSIT_NOISE_FRACTION * pitch_noise[second]
        target_pitch = min(max(target_pitch, -_MAX_PITCH_RADIANS), _MAX_PITCH_RADIANS)
        pitch += (target_pitch - pitch) / _PITCH_TIME_CONSTANT_SECONDS
        states.append((depth, speeds[second] * np.cos(pitch)))
        depth = min(depth + speeds[second] * np.sin(pitch), max_depth)
        if depth <= 0:
            break
    surface_states = [(0.0, _SURFACE_SPEED_METRES_PER_SECOND)] * _SURFACE_SECONDS
    return np.array(states + surface_states)
