"""Which recordings follow each other without a gap, and the start times that this implies.

A name in whole seconds hides the fraction, so contiguous files appear to overlap or to have gaps.
Times are corrected only where the stated ones contradict each other: no recorder writes different
samples for the same time. Times that could be exact, as in any duty cycle, are kept.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from distcachalot.io.audio import Recording
from distcachalot.io.recording_overlaps import (
    SECOND_NANOSECONDS,
    get_contiguity_tolerance,
    split_recordings,
)

_MAX_CLOCK_DRIFT = 1e-4  # between the sample clock and the clock that names the files
_MIN_RUN_FILE_COUNT = 20  # where the names drift from the samples sooner, each join has a gap


class JoinedRun(NamedTuple):
    """Recordings of one hydrophone without gaps."""

    recordings: list[Recording]
    has_rounded_times: bool


def find_joined_runs(recordings: Sequence[Recording], resolution: int) -> list[JoinedRun]:
    """Group the result of `remove_overlaps`, whose times have `resolution` in ns."""
    tolerance = get_contiguity_tolerance(resolution)
    is_whole_seconds = resolution == SECOND_NANOSECONDS
    rounded_joins = set(_find_rounded_joins(recordings, tolerance)) if is_whole_seconds else set()

    def is_joined(earlier: Recording, later: Recording) -> bool:
        if later.trimmed_frame_count or not _has_same_rate(earlier, later):
            return later.previous_end is not None
        gap = later.start - earlier.end
        is_exact = -max(tolerance, _get_max_drift(earlier)) <= gap <= tolerance
        return is_exact or later.start in rounded_joins

    return [
        JoinedRun(run, is_whole_seconds and _has_contradiction(run, tolerance))
        for run in split_recordings(recordings, is_joined)
    ]


def assign_start_times(runs: Sequence[JoinedRun]) -> list[Recording]:
    """Return the recordings of all `runs`, with their `previous_end` and corrected `start`.

    A rounded time is replaced by the end of the previous recording, unless the clocks have drifted
    a second apart. A run starts at its stated time. But if a file of the same time and length was
    corrected on another hydrophone, the run starts with that: a missing file must not shift one
    hydrophone of an array against the others.
    """
    indices_by_span = defaultdict(list)
    for run_index, run in enumerate(runs):
        for index, recording in enumerate(run.recordings):
            indices_by_span[recording.start, recording.end].append((index, run_index))
    results: list[list[Recording]] = [[] for _ in runs]
    for _, indices in sorted(indices_by_span.items()):
        shared_correction = 0
        for _, run_index in sorted(indices, reverse=True):  # the first of a run comes last
            run, result = runs[run_index], results[run_index]
            recording = run.recordings[len(result)]
            previous_end = result[-1].end if result else None
            if previous_end is None:
                correction = shared_correction
            elif run.has_rounded_times:
                correction = previous_end - recording.start
                correction = correction if abs(correction) < SECOND_NANOSECONDS else 0
            else:
                correction = result[-1].time_correction
            shared_correction = shared_correction or correction
            result.append(
                recording._replace(
                    start=recording.start + correction,
                    time_correction=correction,
                    previous_end=previous_end,
                )
            )
    return [recording for result in results for recording in result]


def _find_rounded_joins(recordings: Sequence[Recording], tolerance: int) -> Iterator[int]:
    """Yield the start of each recording that only rounding separates from its predecessor."""

    def is_within_rounding(earlier: Recording, later: Recording) -> bool:
        is_near = abs(later.start - earlier.end) < SECOND_NANOSECONDS
        return is_near and _has_same_rate(earlier, later) and not later.trimmed_frame_count

    for candidates in split_recordings(recordings, is_within_rounding):
        for run in _split_by_common_origin(candidates):
            has_overlap = any(
                a.end - b.start > max(tolerance, _get_max_drift(a)) for a, b in pairwise(run)
            )
            if has_overlap and len(run) >= min(len(candidates), _MIN_RUN_FILE_COUNT):
                yield from (recording.start for recording in run[1:])


def _split_by_common_origin(recordings: list[Recording]) -> Iterator[list[Recording]]:
    """Yield the runs whose stated times are roundings of one continuous series of times."""
    run = [recordings[0]]
    # The bounds of the hidden fraction of a second in the start of the last recording.
    low, high = 0, SECOND_NANOSECONDS
    for earlier, later in pairwise(recordings):
        gap, drift = later.start - earlier.end, _get_max_drift(earlier)
        low, high = max(low - gap - drift, 0), min(high - gap + drift, SECOND_NANOSECONDS)
        if low >= high:
            yield run
            run, low, high = [], 0, SECOND_NANOSECONDS
        run.append(later)
    yield run


def _has_contradiction(run: list[Recording], tolerance: int) -> bool:
    return any(abs(b.start - a.end) > max(tolerance, _get_max_drift(a)) for a, b in pairwise(run))


def _get_max_drift(recording: Recording) -> int:
    return round(_MAX_CLOCK_DRIFT * (recording.end - recording.start))


def _has_same_rate(first: Recording, second: Recording) -> bool:
    return first.header.sample_rate == second.header.sample_rate
