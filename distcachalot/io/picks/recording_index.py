"""Lookup of recordings by time, and of their files by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath, PureWindowsPath

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.core.pick_summary import Omission
from distcachalot.io.audio import Recording
from distcachalot.io.picks.matching import PickMatches
from distcachalot.io.recording_copies import remove_copy_marker
from distcachalot.io.recordings import Deployment

ANY_CHANNEL = 0
_SEPARATOR_REGEX = re.compile(r"[\W_]|$")
_DIGIT_REGEX = re.compile(r"\d")


class RecordingIndex:
    """A file index denotes one channel of one file. Those of a hydrophone are consecutive."""

    def __init__(self, deployment: Deployment) -> None:
        recordings = self.recordings = deployment.recordings
        is_first = [True, *map(_starts_new_file, recordings, recordings[1:])]
        self.file_indices = np.cumsum(is_first) - 1  # of each recording
        self.first_recordings = np.flatnonzero(is_first)  # of each file
        self.files = [recordings[index] for index in self.first_recordings.tolist()]
        self.durations_seconds = np.array(
            [file.header.frame_count / file.header.sample_rate for file in self.files]
        )
        self.is_truncated = np.array([bool(file.header.fault_cause) for file in self.files])
        # The start of each file in the concatenation of all, and last the end.
        self.elapsed_seconds = np.append(0, np.cumsum(self.durations_seconds))
        self.channels = np.array([recording.channel for recording in recordings])
        hydrophones = pd.Series([recording.hydrophone for recording in recordings], dtype=object)
        self.recordings_by_hydrophone = hydrophones.groupby(hydrophones).indices
        # In ns since the Unix epoch. A stated start is that of the file's name, without correction.
        self.starts = np.array([recording.start for recording in recordings])
        self.stated_starts = self.starts - [recording.time_correction for recording in recordings]
        self._lengths = [recording.end for recording in recordings] - self.starts
        self._untrimmed_seconds, self._first_seconds, self._stop_seconds = np.transpose(
            list(map(_compute_span_seconds, recordings))
        )
        self._elapsed_starts = self.elapsed_seconds[self.file_indices] + self._untrimmed_seconds
        first_nanoseconds = (self._first_seconds * 1e9).round().astype(np.int64)
        self.stated_file_starts = (self.stated_starts - first_nanoseconds)[self.first_recordings]

        readable_paths = {str(file.path) for file in self.files}
        self.unreadable_paths = sorted(set(deployment.faults) - readable_paths)
        self._unreadable_stems = {
            _normalize_name(PurePath(path).stem) for path in self.unreadable_paths
        }
        self._files_by_stem: dict[str, list[int]] = defaultdict(list)
        for index, file in enumerate(self.files):
            self._files_by_stem[_normalize_name(file.path.stem)].append(index)
        for path in deployment.copies:
            if original_files := self._files_by_stem.get(
                _normalize_name(remove_copy_marker(path.stem))
            ):
                self._files_by_stem.setdefault(_normalize_name(path.stem), original_files)
        self._stem_patterns = {_DIGIT_REGEX.sub("0", stem) for stem in self._files_by_stem}

    def get_file_range(self, hydrophone: str) -> range:
        first, last = self.file_indices[self.recordings_by_hydrophone[hydrophone][[0, -1]]]
        return range(first, last + 1)

    def match_times(
        self, times: np.ndarray, hydrophone: str, session_starts: np.ndarray | None = None
    ) -> PickMatches:
        """Match `times`, in ns since the Unix epoch, to the recordings of `hydrophone`.

        With `session_starts`, the times count from the stated starts, by which recordings can
        overlap. The one in which a pick's session started then takes precedence.
        """
        candidates = self.recordings_by_hydrophone[hydrophone]
        starts = (self.starts if session_starts is None else self.stated_starts)[candidates]
        ends = starts + self._lengths[candidates]
        rows = (np.searchsorted(starts, times, "right") - 1).clip(min=0)
        if session_starts is not None:
            session_rows = (np.searchsorted(starts, session_starts, "right") - 1).clip(min=0)
            is_in_session = (times >= starts[session_rows]) & (times < ends[session_rows])
            rows = np.where(is_in_session, session_rows, rows)
        is_contained = (times >= starts[rows]) & (times < ends[rows])
        indices = np.where(is_contained, candidates[rows], Omission.OUTSIDE_AUDIO)
        return PickMatches(indices, (times - starts[rows]) / 1e9)

    def match_offsets(self, files: np.ndarray, offsets_seconds: np.ndarray) -> PickMatches:
        """Match offsets from the starts of `files`, which are file indices or an `Omission`."""
        known_files = files.clip(min=0)
        elapsed_seconds = self.elapsed_seconds[known_files] + offsets_seconds
        indices = (np.searchsorted(self._elapsed_starts, elapsed_seconds, "right") - 1).clip(min=0)
        is_contained = (
            (self.file_indices[indices] == files)
            & (offsets_seconds >= self._untrimmed_seconds[indices])
            & (offsets_seconds < self._stop_seconds[indices])
        )
        seconds = offsets_seconds - self._first_seconds[indices]
        for row in np.flatnonzero(is_contained & (seconds < 0)):
            # The preceding recordings have the audio that was trimmed.
            while seconds[row] < 0 and self.recordings[indices[row]].trimmed_frame_count:
                indices[row] -= 1
                seconds[row] += self._lengths[indices[row]] / 1e9
        is_cut_off = self.is_truncated[known_files] & (offsets_seconds >= 0)
        indices = np.select(
            [files < 0, is_contained, is_cut_off],
            [files, indices, Omission.UNREADABLE_AUDIO],
            Omission.OUTSIDE_AUDIO,
        )
        return PickMatches(indices, seconds)

    def find_stem(self, file_name: str) -> str:
        """Return the longest audio file's stem that starts `file_name`, or an empty string."""
        return next(filter(self._is_known_stem, _list_prefixes(file_name)), "")

    def has_name_pattern(self, file_name: str) -> bool:
        """Return whether `file_name` starts with a stem that differs from one only in digits."""
        patterns = _list_prefixes(_DIGIT_REGEX.sub("0", file_name))
        return not self._stem_patterns.isdisjoint(patterns)

    def find_files(self, name: str, channel: int, hydrophone: str = "") -> Sequence[int]:
        """Return the indices of the files with `name`, or else one `Omission`.

        `name` is a path on any system, with any suffix or none.
        """
        path = PureWindowsPath(_normalize_name(name))
        stem = path.name if self._is_known_stem(path.name) else path.stem
        if stem not in self._files_by_stem:
            is_unreadable = stem in self._unreadable_stems
            return [Omission.UNREADABLE_AUDIO if is_unreadable else Omission.UNKNOWN_FILE]
        files = self._files_by_stem[stem]
        if hydrophone in self.recordings_by_hydrophone:
            files = [file for file in files if self.files[file].hydrophone == hydrophone]
            return files or [Omission.UNKNOWN_FILE]
        files = [file for file in files if channel in (ANY_CHANNEL, self.files[file].channel)]
        return files or [Omission.UNKNOWN_CHANNEL]

    def count_shared_directories(self, file: int, name: str, table_path: UPath) -> tuple[int, bool]:
        """Rank a file for `name`, by their common last directories and by `table_path`'s."""
        path = self.files[file].path
        parts = [PureWindowsPath(_normalize_name(text)).parts[-2::-1] for text in (str(path), name)]
        is_equal = [first == second for first, second in zip(*parts, strict=False)]
        return [*is_equal, False].index(False), path.parent == table_path.parent

    def _is_known_stem(self, stem: str) -> bool:
        return stem in self._files_by_stem or stem in self._unreadable_stems


def _starts_new_file(previous: Recording, recording: Recording) -> bool:
    is_same_channel = previous[:3] == recording[:3]  # path, hydrophone and channel
    return not is_same_channel or recording.first_frame <= previous.first_frame


def _compute_span_seconds(recording: Recording) -> list[float]:
    """Return the offsets in the file of the untrimmed start, the start and the stop."""
    frames = (-recording.trimmed_frame_count, 0, recording.frame_count)
    return [(recording.first_frame + frame) / recording.header.sample_rate for frame in frames]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()  # macOS decomposes accents


def _list_prefixes(file_name: str) -> list[str]:
    """List the prefixes that end at a word boundary, from the longest."""
    name = _normalize_name(file_name)
    return [name[: match.start()] for match in _SEPARATOR_REGEX.finditer(name)][::-1]
