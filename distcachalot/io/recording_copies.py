"""Files that are links to or copies of other files, and must not become other hydrophones."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from distcachalot.io.audio import Recording
from distcachalot.io.audio_comparison import (
    PROBE_FRAME_COUNT,
    compute_tolerance,
    has_same_samples,
    read_all_channels,
)
from distcachalot.io.audio_headers import AudioMetadata
from distcachalot.io.paths import is_local
from distcachalot.io.recording_tables import RecordingEntry

_COPY_WORD = "(?:copy|copie|c[oó]pia|kopie|kopia|backup)"
# What browsers and file managers add to the name of a copy.
_COPY_MARKER_REGEX = re.compile(
    r"^copy (?:\(\d+\) )?of "
    rf"|(?:[ _]?\((?:\d+|(?:\w+ )?{_COPY_WORD}(?: \d+)?)\)|[ _-]{{1,3}}{_COPY_WORD}(?: \d+)?)+"
    r"(?=(?:\.x)?$)",
    re.IGNORECASE,
)
# macOS numbers some copies like this, but so do users with their hydrophones.
_COPY_NUMBER_REGEX = re.compile(r" [2-9]$")
_BACKUP_DIRECTORY_REGEX = re.compile(rf"{_COPY_WORD}|\b(?:bak|old)\b|\(\d+\)", re.IGNORECASE)


class AudioFile(NamedTuple):
    """A readable file with its hydrophone and start time."""

    entry: RecordingEntry
    metadata: AudioMetadata

    @property
    def is_in_table(self) -> bool:
        return self.entry.channel is not None

    def to_recording(self) -> Recording:
        return Recording(self.entry.path, self.entry.hydrophone, 1, 0, self.metadata.header)


def remove_copy_marker(stem: str) -> str:
    """Return `stem` without additions such as ' (1)' and ' - Copy'."""
    return _COPY_MARKER_REGEX.sub("", stem) or stem


def merge_copies(files: Sequence[AudioFile]) -> list[AudioFile]:
    """Return `files`, originals first, without those that are reached a second time by a link.

    A copy gets the hydrophone of its original, so that `remove_overlaps` keeps the longer of them.
    The rows of a recordings table are unchanged.
    """
    real_paths = _resolve_paths(files)
    file_counts = Counter(file.entry.hydrophone for file in files)

    def rank_as_original(file: AudioFile) -> tuple:
        path, stem = str(file.entry.path), file.entry.path.stem
        return (
            not file.is_in_table,
            file.entry.start is None,
            len(stem) - len(_normalize_stem(stem)),
            real_paths[path] != path,
            len(_BACKUP_DIRECTORY_REGEX.findall(path)),
            -file_counts[file.entry.hydrophone],
            path.count("/"),
            file.metadata.header.flac_offset is not None,  # it is slower to read
        )

    ranked_files = list(_drop_links(sorted(files, key=rank_as_original), real_paths))
    indices_by_name = defaultdict(list)
    for index, file in enumerate(ranked_files):
        if not file.is_in_table:
            header = file.metadata.header
            name = _normalize_stem(file.entry.path.stem)
            indices_by_name[name, header.sample_rate, header.channel_count].append(index)
    for indices in indices_by_name.values():
        group = [ranked_files[index] for index in indices]
        if len({file.entry.hydrophone for file in group}) > 1 and not _are_distinct(group):
            for index, file in zip(indices, _rename_copies(group), strict=True):
                ranked_files[index] = file
    return ranked_files


def _normalize_stem(stem: str) -> str:
    return _COPY_NUMBER_REGEX.sub("", remove_copy_marker(stem))


def _resolve_paths(files: Sequence[AudioFile]) -> dict[str, str]:
    """Return each path without symbolic links, by path."""
    resolve_directory = cache(os.path.realpath)
    real_paths = {}
    for path in (file.entry.path for file in files):
        if not is_local(path):
            real_paths[str(path)] = str(path)
        elif path.is_symlink():
            real_paths[str(path)] = os.path.realpath(path.path)
        else:
            directory, name = os.path.split(path.path)
            real_paths[str(path)] = resolve_directory(directory) + os.sep + name
    return real_paths


def _drop_links(files: Sequence[AudioFile], real_paths: dict[str, str]) -> Iterator[AudioFile]:
    """Yield each file once for each start time that its names give."""
    starts_by_real_path: dict[str, set] = defaultdict(set)
    real_paths_in_tables = set()
    for file in files:
        real_path, start = real_paths[str(file.entry.path)], file.entry.start
        starts = starts_by_real_path[real_path]
        is_repeated = bool(starts) and (start is None or start in starts)
        if file.is_in_table:
            real_paths_in_tables.add(real_path)
        elif is_repeated or real_path in real_paths_in_tables:
            continue
        starts.add(start)
        yield file


def _are_distinct(files: Sequence[AudioFile]) -> bool:
    """Return whether the checksums show that `files` differ, which saves decoding most arrays."""
    layouts = [file.metadata.header.raw_layout for file in files]
    encodings = {layout and (layout.subtype, layout.endian) for layout in layouts}
    checksums = {file.metadata.prefix_checksum for file in files}
    return len(encodings) == 1 and len(checksums) == len(files)


def _rename_copies(files: Sequence[AudioFile]) -> Iterator[AudioFile]:
    """Yield `files`, which have one name, each with the hydrophone of the first that it equals."""
    recordings = [file.to_recording() for file in files]
    probe_length = min(PROBE_FRAME_COUNT, *(recording.frame_count for recording in recordings))
    probes = np.array([read_all_channels(recording, 0, probe_length) for recording in recordings])
    originals: list[int] = []
    for index, file in enumerate(files):
        errors = np.abs(probes[originals] - probes[index]).max(axis=(1, 2))
        for candidate in np.array(originals, int)[errors <= compute_tolerance(probes[index])]:
            if has_same_samples(recordings[candidate], recordings[index], 0):
                original = files[candidate].entry
                entry = file.entry._replace(hydrophone=original.hydrophone, start=original.start)
                yield file._replace(entry=entry)
                break
        else:
            originals.append(index)
            yield file
