"""Removal of the audio that two recordings of one hydrophone both contain."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import pandas as pd

from distcachalot.errors import InputError
from distcachalot.io.audio import Recording

SECOND_NANOSECONDS = 10**9
_MILLISECOND_NANOSECONDS = 10**6
_CONTIGUITY_TOLERANCE_NANOSECONDS = 500_000
_MAX_OVERLAP_NANOSECONDS = 2 * SECOND_NANOSECONDS  # of recordings whose samples differ
_SAMPLED_OVERLAP_COUNT = 8

# Takes two recordings and the resolution of their times, and returns what `find_repeat_lag` does.
LagFinder = Callable[[Recording, Recording, int], int | None]


def measure_resolution(recordings: Sequence[Recording]) -> int:
    """Return the unit, in ns, to which the start times may have been rounded."""
    for resolution in SECOND_NANOSECONDS, _MILLISECOND_NANOSECONDS:
        if all(recording.start % resolution == 0 for recording in recordings):
            return resolution
    return _CONTIGUITY_TOLERANCE_NANOSECONDS


def get_contiguity_tolerance(resolution: int) -> int:
    """Return the greatest gap or overlap, in ns, between recordings whose times agree."""
    is_in_milliseconds = resolution == _MILLISECOND_NANOSECONDS
    return resolution - 1 if is_in_milliseconds else _CONTIGUITY_TOLERANCE_NANOSECONDS


def split_recordings(
    recordings: Sequence[Recording], is_linked: Callable[[Recording, Recording], bool]
) -> Iterator[list[Recording]]:
    """Yield the runs of `recordings` in which `is_linked` is true for each consecutive pair."""
    run: list[Recording] = []
    for recording in recordings:
        if run and not is_linked(run[-1], recording):
            yield run
            run = []
        run.append(recording)
    if run:
        yield run


def remove_overlaps(
    recordings: Sequence[Recording], resolution: int, find_lag: LagFinder
) -> list[Recording]:
    """Drop or trim the sorted `recordings` of one hydrophone, so that no audio counts twice.

    A recording whose trimmed samples equal those of its predecessor gets a `previous_end`.

    Raises
    ------
    InputError
        If two recordings with different samples claim the same time.
    """
    remaining = _drop_contained(recordings, resolution, find_lag)
    results = []
    for run in split_recordings(remaining, lambda a, b: b.start - a.end < resolution):
        lags = _find_lags(run, resolution, find_lag)
        results.append(run[0])
        for (earlier, later), lag in zip(pairwise(run), lags, strict=True):
            if lag is None:
                results.append(_trim_stated_overlap(earlier, later))
            elif earlier.frame_count - lag < later.frame_count:
                trimmed = _trim_frames(later, earlier.frame_count - lag)
                results.append(trimmed._replace(previous_end=results[-1].end))
    return results


def _drop_contained(
    recordings: Sequence[Recording], resolution: int, find_lag: LagFinder
) -> list[Recording]:
    """Drop each copy or excerpt of an earlier recording."""
    remaining = [recordings[0]]
    for later in recordings[1:]:
        earlier = remaining[-1]
        may_be_contained = later.start < earlier.end and later.end < earlier.end + resolution
        lag = find_lag(earlier, later, resolution) if may_be_contained else None
        if lag is None or lag + later.frame_count > earlier.frame_count:
            remaining.append(later)
    return remaining


def _find_lags(run: list[Recording], resolution: int, find_lag: LagFinder) -> list[int | None]:
    """Return the lag of each consecutive pair in `run`.

    Rounded names suggest a short overlap at most joins. A recorder that does repeat audio does so
    regularly, so only a few of those are compared, unless one of them is real.
    """
    pairs = list(pairwise(run))
    tolerance = get_contiguity_tolerance(resolution)
    short_pairs = [(a, b) for a, b in pairs if tolerance < a.end - b.start < SECOND_NANOSECONDS]
    long_pairs = [(a, b) for a, b in pairs if a.end - b.start >= SECOND_NANOSECONDS]
    sampled_pairs = long_pairs + short_pairs[:_SAMPLED_OVERLAP_COUNT]
    if all(find_lag(earlier, later, resolution) is None for earlier, later in sampled_pairs):
        return [None] * len(pairs)
    return [find_lag(earlier, later, resolution) for earlier, later in pairs]


def _trim_stated_overlap(earlier: Recording, later: Recording) -> Recording:
    """Trim `later`, whose samples differ from those of `earlier`, to the time after that."""
    overlap = earlier.end - later.start
    # Up to a second, rounding or jitter of the times explains it, and the audio is distinct.
    if earlier.start != later.start and overlap <= SECOND_NANOSECONDS:
        return later
    frame_count = -(-overlap * later.header.sample_rate // SECOND_NANOSECONDS)
    if (
        earlier.start == later.start
        or overlap > _MAX_OVERLAP_NANOSECONDS
        or frame_count >= later.frame_count
    ):
        raise InputError(
            f"{earlier.path} and {later.path} overlap at {pd.Timestamp(later.start)} on the "
            f"hydrophone {later.hydrophone!r}, and their samples differ. Remove one, or give their "
            "hydrophones and start times in a recordings table."
        )
    return _trim_frames(later, frame_count)


def _trim_frames(recording: Recording, frame_count: int) -> Recording:
    return recording._replace(
        start=recording.start + frame_count * SECOND_NANOSECONDS // recording.header.sample_rate,
        first_frame=recording.first_frame + frame_count,
        trimmed_frame_count=frame_count,
    )
