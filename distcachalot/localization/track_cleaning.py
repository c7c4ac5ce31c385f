"""Remove the fixes that no whale could have visited, and split a track where it jumps."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import percentile_filter

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.track import MAX_FIX_GAP_SECONDS, Track
from distcachalot.errors import InputError
from distcachalot.localization.track_noise import (
    compute_deviations,
    estimate_noise_variances,
    estimate_resolutions,
)

MAX_DIVE_DEPTH_METRES = 3200.0
_SURFACE_TOLERANCE_METRES = 10.0
_SEABED_TOLERANCE_METRES = 50.0
_MAX_SEABED_SLOPE = 0.1  # the water depth is known only at the hydrophones
_MAX_DEEP_FIX_FRACTION = 0.1  # beyond it, the other depths are wrong too

_MAX_BURST_SPEED_METRES_PER_SECOND = 8.0
_MAX_MEDIAN_SPEED_METRES_PER_SECOND = 4.0  # tagged whales have about 1.1
_MIN_MEDIAN_SPEED_METRES_PER_SECOND = 0.02  # in kilometres, a whale has about 0.001
_MIN_STEP_LENGTH = 1e-8  # a smaller step is a rounding error, even in degrees
_SPEED_BASELINE_SECONDS = 40.0  # long enough that noise adds little

_NOISE_LIMITS_METRES = (4.0, 60.0)  # the lower allows for rounding, and the upper for two whales
_NOISE_STRIDES = (1, 2, 3)  # one of them skips the fixes of another whale
_NOISE_WINDOW_FIX_COUNT = 61
_MAX_NOISE_RATIO = 5.0  # to the 15th percentile of the deviations, as if all noise is on one axis
_MAX_STANDARD_SCORE = 5.0
_NEIGHBOR_COUNT = 15  # on either side
_MIN_REACHABLE_FRACTION = 0.58  # above a half, so that neither of two interleaved whales remains
_MIN_RUN_FIX_COUNTS = (2, 4, 8)  # removing the shortest runs first rejoins those around them
_MAX_EXCURSION_FRACTION = 0.5  # of the duration of each neighboring piece
_MAX_BAD_FIX_FRACTION = 0.3

_MAX_TURN_DIFFUSION = 1.0  # m²/s³, the 99.9th percentile in tagged dives
_MIN_SPIKE_STD_METRES = 0.5
_SPIKE_PASS_COUNT = 3


class WhaleTrack(NamedTuple):
    whale: str
    track: Track  # without jumps


class CleanedTracks(NamedTuple):
    tracks: list[WhaleTrack]  # a whale has several if its position jumps
    invalid_depth_count: int
    outlier_count: int


def clean_tracks(
    tracks: Mapping[str, Track], hydrophones: HydrophoneArray | None, source_name: str
) -> CleanedTracks:
    """Remove the fixes outside the water and those out of the whale's reach.

    Raises
    ------
    InputError
        If so many fixes are impossible that the others cannot be trusted.
    """
    fix_count = sum(len(track.times) for track in tracks.values())
    max_bad_count = _MAX_BAD_FIX_FRACTION * fix_count
    submerged_tracks = {whale: _select_submerged_fixes(track) for whale, track in tracks.items()}
    airborne_count = fix_count - sum(len(track.times) for track in submerged_tracks.values())
    if airborne_count > max_bad_count:
        raise InputError(
            f"In {source_name}, {airborne_count:,} of {fix_count:,} fixes are above the sea "
            "surface. 'depth' must be positive downwards, and 'z' upwards."
        )
    pieces = [
        WhaleTrack(whale, piece)
        for whale, track in submerged_tracks.items()
        for piece in split_at_jumps(track)
    ]
    outlier_count = fix_count - airborne_count - sum(len(track.times) for _, track in pieces)
    if outlier_count > max_bad_count:
        raise InputError(
            f"In {source_name}, {outlier_count:,} of {fix_count:,} fixes are out of reach of their "
            f"neighbors at {_MAX_BURST_SPEED_METRES_PER_SECOND:g} m/s. If the table has several "
            "whales, name them in a column 'whale'. Otherwise check that lengths are in metres "
            "and times in seconds."
        )
    _check_median_speed([track for _, track in pieces], source_name)
    pieces, deep_count = _remove_deep_fixes(pieces, hydrophones, source_name)
    return CleanedTracks(pieces, airborne_count + deep_count, outlier_count)


def _select_submerged_fixes(track: Track) -> Track:
    return track.select_fixes(track.positions[:, 2] > -_SURFACE_TOLERANCE_METRES)


def split_at_jumps(track: Track) -> list[Track]:
    """Remove outliers, and split `track` wherever a fix is still out of reach of the previous."""
    if len(track.times) < 2:
        return [track] if len(track.times) else []
    noise_stds = _estimate_noise_stds(track)
    is_selected = _has_reachable_neighbors(track, noise_stds)
    track, noise_stds = track.select_fixes(is_selected), noise_stds[is_selected]
    for min_fix_count in _MIN_RUN_FIX_COUNTS:
        is_selected = ~_is_in_short_run(track, noise_stds, min_fix_count)
        track, noise_stds = track.select_fixes(is_selected), noise_stds[is_selected]
    jumps = np.flatnonzero(_is_out_of_reach(track, noise_stds, 1)) + 1
    pieces = [track.select_fixes(rows) for rows in np.split(np.arange(len(track.times)), jumps)]
    pieces = [piece for piece in pieces if len(piece.times)]
    return [
        _remove_spikes(piece)
        for index, piece in enumerate(pieces)
        if not (0 < index < len(pieces) - 1 and _is_excursion(*pieces[index - 1 : index + 2]))
    ]


def _is_excursion(previous: Track, piece: Track, following: Track) -> bool:
    """Return whether the track jumps to the short `piece`, and then back to where it left."""
    gap_seconds = following.times[0] - previous.times[-1]
    distance = np.linalg.norm(following.positions[0] - previous.positions[-1])
    min_neighbor_seconds = min(np.ptp(previous.times), np.ptp(following.times))
    is_short = np.ptp(piece.times) < _MAX_EXCURSION_FRACTION * min_neighbor_seconds
    return bool(is_short and distance < _MAX_MEDIAN_SPEED_METRES_PER_SECOND * gap_seconds)


def _estimate_noise_stds(track: Track) -> np.ndarray:
    """Estimate the noise of each fix and axis in metres, even if two whales' fixes alternate."""
    stds = np.sqrt(estimate_noise_variances(track))
    if len(track.times) >= _NOISE_WINDOW_FIX_COUNT // 2:
        for stride in _NOISE_STRIDES:
            deviations = np.linalg.norm(compute_deviations(track, stride).offsets, axis=1)
            low_deviations = percentile_filter(
                deviations, 15, min(_NOISE_WINDOW_FIX_COUNT, len(deviations))
            )
            max_stds = _MAX_NOISE_RATIO * np.pad(low_deviations, stride, "edge")
            stds = np.minimum(stds, max_stds[:, None])
    return stds.clip(*_NOISE_LIMITS_METRES)


def _is_out_of_reach(track: Track, noise_stds: np.ndarray, lag: int) -> np.ndarray:
    """Return whether no whale could swim from each fix to the one `lag` later, without a gap."""
    steps = track.positions[lag:] - track.positions[:-lag]
    durations = track.times[lag:] - track.times[:-lag]
    distances = np.linalg.norm(steps, axis=1).clip(min=_MIN_STEP_LENGTH)
    excess_fractions = (1 - _MAX_BURST_SPEED_METRES_PER_SECOND * durations / distances).clip(min=0)
    scores = np.linalg.norm(steps / np.hypot(noise_stds[lag:], noise_stds[:-lag]), axis=1)
    return (excess_fractions * scores > _MAX_STANDARD_SCORE) & _is_same_segment(track, lag)


def _is_same_segment(track: Track, lag: int) -> np.ndarray:
    segments = np.cumsum(np.diff(track.times, prepend=-np.inf) > MAX_FIX_GAP_SECONDS)
    return segments[lag:] == segments[:-lag]


def _has_reachable_neighbors(track: Track, noise_stds: np.ndarray) -> np.ndarray:
    """Return whether most neighbors of each fix are within its reach. It counts as one itself."""
    neighbor_counts, unreachable_counts = np.ones(len(track.times)), np.zeros(len(track.times))
    for lag in range(1, min(_NEIGHBOR_COUNT + 1, len(track.times))):
        is_neighbor = _is_same_segment(track, lag)
        is_unreachable = _is_out_of_reach(track, noise_stds, lag)
        for rows in slice(lag, None), slice(-lag):
            neighbor_counts[rows] += is_neighbor
            unreachable_counts[rows] += is_unreachable
    return 1 - unreachable_counts / neighbor_counts >= _MIN_REACHABLE_FRACTION


def _is_in_short_run(track: Track, noise_stds: np.ndarray, min_fix_count: int) -> np.ndarray:
    """Return whether each fix is in a short run of fixes that starts or ends with a jump."""
    if len(track.times) < 2:
        return np.zeros(len(track.times), bool)
    is_jump = _is_out_of_reach(track, noise_stds, 1)
    runs = np.cumsum(np.r_[False, is_jump | ~_is_same_segment(track, 1)])
    has_jump = np.bincount(runs, np.r_[False, is_jump] | np.r_[is_jump, False]) > 0
    return (has_jump & (np.bincount(runs) < min_fix_count))[runs]


def _remove_spikes(track: Track) -> Track:
    """Remove single fixes that are within reach, but that neither noise nor a turn explains."""
    for _ in range(_SPIKE_PASS_COUNT):
        if len(track.times) < _MIN_RUN_FIX_COUNTS[-1]:
            break
        offsets, noise_factors, diffusion_factors = compute_deviations(track)
        # The largest of the axes, because the estimate for one alone is sometimes far too low.
        noise_variances = estimate_noise_variances(track)[1:-1].max(axis=1)
        min_std = max(_MIN_SPIKE_STD_METRES, estimate_resolutions(track).max() / 2)
        variances = (noise_variances + min_std**2) * noise_factors
        variances += _MAX_TURN_DIFFUSION * diffusion_factors
        scores = np.pad(np.abs(offsets).max(axis=1) / np.sqrt(variances), 1)
        is_peak = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
        is_spike = is_peak & (scores > _MAX_STANDARD_SCORE)
        if not is_spike.any():
            break
        track = track.select_fixes(~is_spike)
    return track


def _check_median_speed(tracks: list[Track], source_name: str) -> None:
    steps = np.concatenate([_compute_steps(track) for track in tracks])
    durations, horizontal_distances, distances = steps[steps[:, 1] > _MIN_STEP_LENGTH].T
    if not len(durations):
        return
    horizontal_speed = np.median(horizontal_distances / durations)
    is_long = durations >= _SPEED_BASELINE_SECONDS / 2
    speed = np.median((distances / durations)[is_long]) if is_long.any() else 0
    if horizontal_speed < _MIN_MEDIAN_SPEED_METRES_PER_SECOND:
        raise InputError(
            f"In {source_name} the whale swims at {horizontal_speed:.1g} m/s, so x and y cannot be "
            "metres. In both tables, state the unit in the heading, as in 'x (km)', or name "
            "columns in degrees 'longitude' and 'latitude'."
        )
    if speed > _MAX_MEDIAN_SPEED_METRES_PER_SECOND:
        raise InputError(
            f"In {source_name} the whale swims at a median of {speed:.1f} m/s, but a sperm whale "
            "sustains 1 to 3. Lengths must be in metres and times in seconds, unless the heading "
            "states another unit, as in 'depth (ft)'."
        )


def _compute_steps(track: Track) -> np.ndarray:
    """Return the duration, horizontal length and total length of a long step from each fix."""
    _, segment_ends = track.find_segment_bounds(track.times)
    end_times = np.minimum(track.times + _SPEED_BASELINE_SECONDS, segment_ends)
    steps = track.interpolate_positions(end_times) - track.positions
    lengths = np.hypot(steps[:, 0], steps[:, 1]), np.linalg.norm(steps, axis=1)
    return np.column_stack([end_times - track.times, *lengths])


def _remove_deep_fixes(
    tracks: list[WhaleTrack], hydrophones: HydrophoneArray | None, source_name: str
) -> tuple[list[WhaleTrack], int]:
    """Return the tracks without the fixes below the seabed, and the count of those."""
    positions = np.concatenate([track.positions for _, track in tracks])
    max_depths = _compute_max_depths(positions, hydrophones)
    is_deep = positions[:, 2] > max_depths
    if is_deep.mean() > _MAX_DEEP_FIX_FRACTION:
        message = (
            f"In {source_name}, {is_deep.sum():,} of {len(is_deep):,} fixes are below the seabed "
            f"or deeper than a whale dives, down to {positions[:, 2].max():,.0f} m. Depths must be "
            "in metres, unless the heading states another unit, as in 'depth (ft)'."
        )
        if hydrophones and (max_depths[is_deep] < MAX_DIVE_DEPTH_METRES).any():
            message += (
                f" The hydrophones' water_depth is at most {np.nanmax(hydrophones.water_depths):,g}"
                " m; omit it if the water is much deeper at the whale."
            )
        raise InputError(message)
    masks = np.split(~is_deep, np.cumsum([len(track.times) for _, track in tracks])[:-1])
    shallow_tracks = [
        WhaleTrack(whale, track.select_fixes(mask))
        for (whale, track), mask in zip(tracks, masks, strict=True)
        if mask.any()
    ]
    return shallow_tracks, int(is_deep.sum())


def _compute_max_depths(positions: np.ndarray, hydrophones: HydrophoneArray | None) -> np.ndarray:
    """Return the greatest depth, in metres, at which a whale can be at each of `positions`."""
    if hydrophones is None or np.isnan(hydrophones.water_depths).all():
        return np.full(len(positions), MAX_DIVE_DEPTH_METRES)
    distances = np.full(len(positions), np.inf)
    for east, north, _ in hydrophones.positions[np.isfinite(hydrophones.water_depths)]:
        distances = np.minimum(distances, np.hypot(positions[:, 0] - east, positions[:, 1] - north))
    seabed_depths = np.nanmax(hydrophones.water_depths) + _MAX_SEABED_SLOPE * distances
    return np.minimum(seabed_depths + _SEABED_TOLERANCE_METRES, MAX_DIVE_DEPTH_METRES)
