"""Comparison of samples, which tells copies and repeated audio from distinct recordings."""

import numpy as np

from distcachalot.errors import AudioReadError
from distcachalot.io.audio import Recording
from distcachalot.io.audio_samples import ReadRequest, read_frames

PROBE_FRAME_COUNT = 64
_BLOCK_FRAME_COUNT = 2**17
_MAX_BLOCK_COUNT = 16  # distinct recordings differ in every block, so long ones are only sampled
_MAX_ROUNDING_ERROR = 2**-14  # of full scale: encoders round to 16 bits differently
_MAX_ERROR_TO_DEVIATION_RATIO = 0.25


def read_all_channels(recording: Recording, start: int, stop: int) -> np.ndarray:
    """Read the frames from `start` to `stop` in `recording`. Corrupt audio is NaN."""
    shape = min(stop, recording.frame_count) - start, recording.header.channel_count
    frames = np.empty(shape, np.float32)
    request = ReadRequest(recording.first_frame + start, slice(None), frames)
    try:
        read_frames(recording.path, recording.header, [request])
    except AudioReadError:  # the search reports it
        frames[:] = np.nan
    return frames


def compute_tolerance(frames: np.ndarray) -> float:
    """Return the greatest difference from `frames` that is a rounding error; 0 for silence."""
    deviation = float(frames.std(axis=0, dtype=float).max())
    return min(_MAX_ERROR_TO_DEVIATION_RATIO * deviation, _MAX_ROUNDING_ERROR)


def has_same_samples(
    earlier: Recording, later: Recording, lag: int, accepts_silence: bool = False
) -> bool:
    """Return whether `later` repeats `earlier` from frame `lag`, until either of them ends.

    Unless `accepts_silence`, digital silence in both is no evidence of that.
    """
    frame_count = min(earlier.frame_count - lag, later.frame_count)
    if frame_count <= 0 or not _has_same_format(earlier, later):
        return False
    starts = range(0, frame_count, _BLOCK_FRAME_COUNT)
    indices = np.linspace(0, len(starts) - 1, min(len(starts), _MAX_BLOCK_COUNT)).round()
    has_signal = False
    for start in (starts[int(index)] for index in indices):
        stop = min(start + _BLOCK_FRAME_COUNT, frame_count)
        expected = read_all_channels(earlier, lag + start, lag + stop)
        tolerance = compute_tolerance(expected)
        if not np.abs(read_all_channels(later, start, stop) - expected).max() <= tolerance:
            return False
        has_signal |= tolerance > 0
    return has_signal or accepts_silence


def find_repeat_lag(earlier: Recording, later: Recording, resolution: int) -> int | None:
    """Return the frame of `earlier` at which `later` starts, or None if they share no samples.

    Their start times may differ from that by less than `resolution`, in ns.
    """
    if not _has_same_format(earlier, later):
        return None
    sample_rate = earlier.header.sample_rate
    stated_lag = round((later.start - earlier.start) * sample_rate / 10**9)
    if not stated_lag:
        return 0 if has_same_samples(earlier, later, 0, accepts_silence=True) else None
    radius = max(resolution * sample_rate // 10**9, 2)
    lags = _find_probe_lags(earlier, later, max(stated_lag - radius + 1, 1), stated_lag + radius)
    if len(lags) > 1 and stated_lag not in lags:
        return None
    # Silence or a tone matches at many lags, and a short overlap is not probed.
    lag = int(lags[0]) if len(lags) == 1 else stated_lag
    is_possible = len(lags) > 0 or 0 < earlier.frame_count - lag < PROBE_FRAME_COUNT
    return lag if is_possible and has_same_samples(earlier, later, lag) else None


def _find_probe_lags(earlier: Recording, later: Recording, start: int, stop: int) -> np.ndarray:
    """Return the frames of `earlier`, from `start` to `stop`, that match the start of `later`."""
    probe_length = min(PROBE_FRAME_COUNT, later.frame_count)
    stop = min(stop, earlier.frame_count - probe_length + 1)
    if stop <= start:
        return np.empty(0, int)
    probe = read_all_channels(later, 0, probe_length)
    window = read_all_channels(earlier, start, stop + probe_length - 1)
    tolerance = compute_tolerance(probe)
    lags = np.arange(stop - start)
    for index, frame in enumerate(probe):
        lags = lags[(np.abs(window[lags + index] - frame) <= tolerance).all(axis=1)]
        if not len(lags):
            break
    return start + lags


def _has_same_format(first: Recording, second: Recording) -> bool:
    return (
        first.channel == second.channel
        and first.header.sample_rate == second.header.sample_rate
        and first.header.channel_count == second.header.channel_count
    )
