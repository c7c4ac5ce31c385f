"""The emissions of a whale: blocks of regular clicks, separated by pauses and buzzes."""

from dataclasses import dataclass

import numpy as np

from distcachalot.core.track import MAX_FIX_GAP_SECONDS, Track
from distcachalot.simulation.dives import (
    compute_directions,
    draw_correlated_noise,
    find_clicking_fixes,
)

BUZZ_INTERVAL_SECONDS = 1 / 54
BUZZ_BURST_CLICK_COUNT = 16  # buzz clicks that share one position and one echo response
_BURST_SECONDS = BUZZ_BURST_CLICK_COUNT * BUZZ_INTERVAL_SECONDS
_BUZZ_GAIN_DB = -25.0
_BUZZ_PROBABILITY = 0.6  # that a block at foraging depth ends in a buzz: about 18 per dive
_MEDIAN_BUZZ_SECONDS = 4.8
_MIN_BUZZ_DEPTH_METRES = 300.0
# Factors on the interval and amplitude of the last clicks before a buzz.
_APPROACH_FACTORS = np.array([0.85, 0.7, 0.55, 0.4])

_TYPICAL_INTERVAL_LIMITS_SECONDS = (0.55, 1.45)
_MIN_INTERVAL_SECONDS = 0.4
_BLOCK_LIMITS_SECONDS = (25, 130)
_MIN_PAUSE_SECONDS = 5
_MAX_PAUSE_SECONDS = 117
_GAIN_DRIFT_STD_DB = 1.5
_GAIN_JITTER_STD_DB = 0.7
_HEAD_SCAN_STD_RADIANS = 0.1


@dataclass(frozen=True)
class Emissions:
    """Regular clicks and bursts of buzz clicks, in order of time."""

    times: np.ndarray  # s
    gains: np.ndarray  # amplitude factors
    is_buzz: np.ndarray
    positions: np.ndarray  # (emission, 3): east, north and depth, in metres
    beam_axes: np.ndarray  # unit vectors in the same axes


def draw_emissions(track: Track, rng: np.random.Generator) -> Emissions:
    """Draw the emissions of the whale on `track`, wherever it is tracked and echolocating."""
    times, gains, is_buzz = _draw_sequence(track, rng).T
    drift_db = _GAIN_DRIFT_STD_DB * draw_correlated_noise(len(times), 10, rng)
    jitter_db = rng.normal(0, _GAIN_JITTER_STD_DB, len(times))
    gains *= 10 ** ((drift_db + jitter_db) / 20)
    beam_axes = _draw_beam_axes(track, times, rng)

    next_fixes = np.searchsorted(track.times, times).clip(1, len(track.times) - 1)
    fix_gaps = np.diff(track.times)[next_fixes - 1]
    is_tracked = (fix_gaps <= MAX_FIX_GAP_SECONDS) & (times < track.times[-1])
    is_emitted = is_tracked & find_clicking_fixes(track)[next_fixes]
    return Emissions(
        times=times[is_emitted],
        gains=gains[is_emitted],
        is_buzz=is_buzz[is_emitted].astype(bool),
        positions=track.interpolate_positions(times)[is_emitted],
        beam_axes=beam_axes[is_emitted],
    )


def _draw_beam_axes(track: Track, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw unit vectors that scan around the direction of travel."""
    displacements = track.interpolate_positions(times + 1) - track.interpolate_positions(times - 1)
    east, north, down = displacements.T
    headings = np.arctan2(east, north)
    pitches = np.arctan2(down, np.hypot(east, north))
    headings += _HEAD_SCAN_STD_RADIANS * draw_correlated_noise(len(times), 2, rng)
    pitches += _HEAD_SCAN_STD_RADIANS * draw_correlated_noise(len(times), 2, rng)
    return compute_directions(headings, pitches)


def _draw_sequence(track: Track, rng: np.random.Generator) -> np.ndarray:
    """Draw rows of time, gain, and whether the emission is a buzz."""
    typical_interval = rng.uniform(*_TYPICAL_INTERVAL_LIMITS_SECONDS)
    time = track.times[0] + 0.1
    blocks: list[np.ndarray] = []
    while time < track.times[-1] or not blocks:
        intervals = _draw_block_intervals(typical_interval, rng)
        gains = np.ones(len(intervals))
        is_buzz = np.zeros(len(intervals))
        final_depth = np.interp(time + intervals.sum(), track.times, track.positions[:, 2])
        if final_depth > _MIN_BUZZ_DEPTH_METRES and rng.random() < _BUZZ_PROBABILITY:
            intervals[-len(_APPROACH_FACTORS) :] *= _APPROACH_FACTORS
            gains[-len(_APPROACH_FACTORS) :] = _APPROACH_FACTORS
            buzz_seconds = rng.lognormal(np.log(_MEDIAN_BUZZ_SECONDS), 0.43)
            burst_count = int(buzz_seconds / _BURST_SECONDS) + 1
            intervals = np.r_[intervals, np.full(burst_count, _BURST_SECONDS)]
            gains = np.r_[gains, np.full(burst_count, 10 ** (_BUZZ_GAIN_DB / 20))]
            is_buzz = np.r_[is_buzz, np.ones(burst_count)]
            pause_seconds = rng.gamma(1.6, 2.2)
        else:
            pause_seconds = min(_MIN_PAUSE_SECONDS + rng.lognormal(1, 1.2), _MAX_PAUSE_SECONDS)
        blocks.append(np.column_stack([time + np.cumsum(intervals) - intervals, gains, is_buzz]))
        time += intervals.sum() + pause_seconds
    return np.concatenate(blocks)


def _draw_block_intervals(typical_interval: float, rng: np.random.Generator) -> np.ndarray:
    """Draw the inter-click intervals of one block, in seconds."""
    click_count = int(rng.uniform(*_BLOCK_LIMITS_SECONDS) / typical_interval)
    slow_variation = 0.12 * draw_correlated_noise(click_count, 15, rng)
    fast_variation = 0.08 * draw_correlated_noise(click_count, 2.5, rng)
    intervals = typical_interval * np.exp(slow_variation + fast_variation)
    jitter_factors = rng.lognormal(0, 0.015, click_count)
    return np.maximum(intervals, _MIN_INTERVAL_SECONDS) * jitter_factors
