"""Times that continue across a sequence of files and exclude the gaps, as Raven's begin times do.

A table does not list the files of its sequence. So the first file may be unknown, and a file that
is missing or unreadable shifts every later time.
"""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from distcachalot.errors import InputError
from distcachalot.io.picks.matching import PickMatches
from distcachalot.io.picks.recording_index import RecordingIndex

ADD_COLUMNS_HINT = "Add the measurements 'Begin File' and 'File Offset (s)' to the table in Raven."
_MAX_JOIN_GAP_SECONDS = 1.0  # names have whole seconds
_MAX_SCHEDULE_ERROR_SECONDS = 2.0
_MAX_SCHEDULE_ERROR_FRACTION = 0.1  # of the period
_ROUNDING_SECONDS = 0.001  # of a begin time


class FileSequences:
    """All file arguments are file indices of `index`."""

    def __init__(self, index: RecordingIndex) -> None:
        self._index = index
        # These describe the join before each file.
        missing_seconds = np.zeros(len(index.files) + 1)
        self._is_irregular = np.zeros(len(index.files), bool)
        for hydrophone in index.recordings_by_hydrophone:
            files = np.array(index.get_file_range(hydrophone))
            if len(files) > 1:
                missing_seconds[files[1:]], self._is_irregular[files[1:]] = _compare_with_schedule(
                    index.stated_file_starts[files], index.durations_seconds[files]
                )
        self._scheduled_seconds = index.elapsed_seconds + np.cumsum(missing_seconds)
        paths = np.array([str(file.path) for file in index.files], object)
        unreadable_paths = np.array(index.unreadable_paths, object)
        ranks = np.searchsorted(unreadable_paths, paths)
        self._faulty_paths: dict[int, str] = {  # by the file that follows
            **{file + 1: paths[file] for file in np.flatnonzero(index.is_truncated).tolist()},
            **{
                file + 1: unreadable_paths[ranks[file]]
                for file in np.flatnonzero(np.diff(ranks) > 0).tolist()
            },
        }
        self._unreadable_by_directory = {PurePath(path).parent: path for path in unreadable_paths}

    def list_first_files(self, table_name: str, hydrophone: str, seconds: np.ndarray) -> range:
        """List the files at which the sequence can start, if the table names none."""
        index = self._index
        files = index.get_file_range(hydrophone)
        for file in files if self._unreadable_by_directory else ():
            directory = PurePath(str(index.files[file].path)).parent
            if path := self._unreadable_by_directory.get(directory):
                raise _build_unknown_length_error(table_name, path)
        remaining_seconds = index.elapsed_seconds[files.stop] - index.elapsed_seconds[files]
        return files[: (remaining_seconds > seconds.max()).sum()] or files

    def match_sequence(
        self, table_name: str, first_file: int, seconds: np.ndarray
    ) -> list[PickMatches]:
        """Match `seconds` from `first_file`, without and with any files that the schedule lacks."""
        index = self._index
        files = range(first_file, index.get_file_range(index.files[first_file].hydrophone).stop)
        candidates = []
        for starts in index.elapsed_seconds, self._scheduled_seconds:
            row_files = np.searchsorted(starts, starts[first_file] + seconds, "right") - 1
            row_files = row_files.clip(first_file, files[-1])
            self._check_lengths(table_name, first_file, row_files.max())
            offsets_seconds = seconds - (starts[row_files] - starts[first_file])
            candidates.append(index.match_offsets(row_files, offsets_seconds))
        is_too_short = starts[first_file] + seconds.max() >= starts[files.stop]
        if is_too_short and self._is_irregular[first_file + 1 : row_files.max() + 1].any():
            raise InputError(
                f"{table_name} has a begin time of {seconds.max():,.3f} s, but the files from "
                f"{index.files[first_file].path.name} last "
                f"{index.durations_seconds[files].sum():,.3f} s. A missing file would shift all "
                f"later picks. {ADD_COLUMNS_HINT}"
            )
        return candidates if candidates[0].find_differences(candidates[1]).any() else candidates[:1]

    def match_named_files(
        self, table_name: str, files: np.ndarray, seconds: np.ndarray, named_files: Sequence[int]
    ) -> list[PickMatches]:
        """Return each way for `seconds` to fall within `files`, which are of one hydrophone.

        `named_files` are those that the table is named after.
        """
        index = self._index
        durations_seconds = np.where(
            index.is_truncated[files], np.inf, index.durations_seconds[files]
        )
        candidates = []
        if (seconds < durations_seconds).all():  # as in concatenated tables of single files
            candidates.append(index.match_offsets(files, seconds))
        starts = index.elapsed_seconds
        earliest = (starts[files] - seconds).max() - _ROUNDING_SECONDS
        latest = (starts[files] + durations_seconds - seconds).min() - _ROUNDING_SECONDS
        start_file, stop_file = np.searchsorted(starts, [earliest, latest])
        file_range = index.get_file_range(index.files[files[0]].hydrophone)
        first_files = range(max(start_file, file_range.start), min(stop_file, files.min() + 1))
        named_first_files = [file for file in named_files if file in first_files]
        if named_first_files:
            candidates = []
        for first_file in named_first_files or first_files:
            self._check_lengths(table_name, first_file, files.max())
            offsets_seconds = seconds - (starts[files] - starts[first_file])
            matches = index.match_offsets(files, offsets_seconds.clip(min=0))
            if not candidates or candidates[0].find_differences(matches).any():
                candidates.append(matches)
        if not candidates:
            raise InputError(
                f"The begin times in {table_name} do not fall within the files that it names, so "
                f"its sequence of files differs from the recordings. {ADD_COLUMNS_HINT}"
            )
        return candidates

    def _check_lengths(self, table_name: str, first_file: int, last_file: int) -> None:
        for file in range(first_file + 1, last_file + 1) if self._faulty_paths else ():
            if file in self._faulty_paths:
                raise _build_unknown_length_error(table_name, self._faulty_paths[file])


def _build_unknown_length_error(table_name: str, audio_path: str) -> InputError:
    return InputError(
        f"The begin times in {table_name} continue across files, and depend on the length of "
        f"{audio_path}, which is truncated or unreadable. {ADD_COLUMNS_HINT}"
    )


def _compare_with_schedule(
    starts: np.ndarray, durations_seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each join the seconds of audio that a schedule implies, and whether none fits."""
    intervals = np.diff(starts) / 1e9
    period = max(np.quantile(intervals, 0.5, method="lower"), _ROUNDING_SECONDS)
    period_counts = np.rint(intervals / period).clip(min=1)
    tolerance = min(_MAX_SCHEDULE_ERROR_SECONDS, _MAX_SCHEDULE_ERROR_FRACTION * period)
    is_scheduled = (np.abs(intervals - period_counts * period) <= tolerance) & (len(intervals) > 1)
    has_gap = intervals - durations_seconds[:-1] > _MAX_JOIN_GAP_SECONDS
    missing_seconds = (period_counts - 1) * np.median(durations_seconds)
    return np.where(has_gap & is_scheduled, missing_seconds, 0), has_gap & ~is_scheduled
