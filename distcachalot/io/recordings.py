"""The recordings of a deployment, each with its hydrophone, channel and start time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from upath import UPath

from distcachalot.errors import AudioReadError, InputError
from distcachalot.io.audio import ContiguousSegment, Recording
from distcachalot.io.audio_comparison import find_repeat_lag
from distcachalot.io.audio_headers import AudioMetadata, read_metadata
from distcachalot.io.file_access import list_files
from distcachalot.io.filename_timestamps import FilenameTimestampParser
from distcachalot.io.harp_segments import TimedSegment
from distcachalot.io.paths import Location, as_list, is_local
from distcachalot.io.recording_copies import AudioFile, merge_copies, remove_copy_marker
from distcachalot.io.recording_joins import assign_start_times, find_joined_runs
from distcachalot.io.recording_overlaps import measure_resolution, remove_overlaps, split_recordings
from distcachalot.io.recording_sources import AUDIO_SUFFIXES, RecordingSource, complete_entry
from distcachalot.io.recording_tables import RecordingEntry

_REMOTE_THREAD_COUNT = 16


@dataclass(frozen=True)
class Deployment:
    """The recordings to search, and the files that cannot be searched completely."""

    recordings: tuple[Recording, ...]  # sorted by hydrophone, then by start time
    faults: dict[str, str]  # the cause, by file path
    tables: tuple[UPath, ...] = ()  # the recordings tables that were read
    copies: tuple[UPath, ...] = ()  # files that are omitted, since others contain their audio

    def exclude_files(self, faults: dict[str, str]) -> "Deployment":
        """Remove the files in `faults` from the recordings, and add them to the faults.

        Raise `InputError` if no recording remains.
        """
        remaining_recordings = tuple(
            recording for recording in self.recordings if str(recording.path) not in faults
        )
        if faults and not remaining_recordings:
            file, cause = next(iter(faults.items()))
            message = f"{file} cannot be searched: {cause}."
            if len(faults) > 1:
                message += f" The other {len(faults) - 1} files cannot be searched either."
            raise InputError(message)
        return replace(self, recordings=remaining_recordings, faults=self.faults | faults)

    def build_segments(self) -> list[ContiguousSegment]:
        """Group the recordings into contiguous segments."""
        segments = []
        for group in split_recordings(self.recordings, _is_contiguous):
            frame_counts = [recording.frame_count for recording in group]
            first_samples = tuple(accumulate(frame_counts[:-1], initial=0))
            segments.append(ContiguousSegment(tuple(group), first_samples))
        return segments

    def list_input_paths(self) -> list[Location]:
        audio_paths = dict.fromkeys(recording.path for recording in self.recordings)
        return [*audio_paths, *self.copies, *self.faults, *self.tables]

    def get_identity(self) -> list:
        """Return the JSON values that detection depends on. They exclude the directories."""
        return [[recording.path.name, *recording[1:]] for recording in self.recordings]


class SegmentSpans(NamedTuple):
    """The hydrophone, start time and end time of each segment, on the recorder's clock."""

    hydrophones: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def from_segments(cls, segments: Sequence[ContiguousSegment]) -> "SegmentSpans":
        return cls(
            np.array([segment.recordings[0].hydrophone for segment in segments], object),
            np.array([segment.recordings[0].start for segment in segments]).view("M8[ns]"),
            np.array([segment.recordings[-1].end for segment in segments]).view("M8[ns]"),
        )


def find_recordings(
    sources: Location | Sequence[Location], *, time_zone: str = "UTC", pattern: str | None = None
) -> Deployment:
    """List the recordings in audio files, directories and recordings tables.

    The headers of the audio files are read. Samples are read only to compare files that overlap in
    time or may be copies. Audio that two files contain counts once.

    Parameters
    ----------
    sources : str, path-like or sequence of these
        Local paths or fsspec URLs. A directory is searched recursively, through symbolic links,
        unless it contains ``recordings.csv``. A recordings table has the columns ``file`` and
        ``hydrophone``, and optionally ``start`` and ``channel``. Without a table, the start time
        is in the header of a HARP file, or else in the file name. The hydrophone is the rest of
        the name or, if that is empty, the name of the file's directory.
    time_zone : str, default "UTC"
        Time zone of the timestamps in file names: a name such as ``"Atlantic/Azores"``, or an
        offset such as ``"-01:00"``. It does not apply to a name with its own UTC offset, or to the
        times in a table or a header.
    pattern : str, optional
        Format of the timestamps in file names, in strptime codes, such as ``"%d%m%y_%H%M%S"``.
        By default, the formats of common recorders are recognized.

    Returns
    -------
    Deployment
        The input for `detect`. ``recordings`` has one element per file and channel, or per segment
        of a duty-cycled HARP file, sorted by hydrophone and start time. ``faults`` maps each
        missing, invalid or truncated file to the cause. ``copies`` has the paths of the files that
        only repeat others, and ``tables`` those of the recordings tables that were read.

    Raises
    ------
    InputError
        If a source does not exist, no audio file is readable, a table or a timestamp is invalid
        or ambiguous, or two different recordings of one hydrophone claim the same time.
    OSError
        If a directory cannot be listed, or an I/O error persists after several attempts.
    """
    parser = FilenameTimestampParser(pattern, time_zone)
    entries: list[RecordingEntry] = []
    table_paths = []
    for location in as_list(sources):
        source = RecordingSource.from_location(location)
        entries += source.list_entries(requires_utc_offsets=not parser.is_utc)
        if source.table_path is not None:
            table_paths.append(source.table_path)
    if not entries:
        raise InputError("No source was given; expected an audio file, a directory or a table.")
    files, read_faults = _read_files(list(dict.fromkeys(entries)), parser)
    recordings = _arrange_recordings(merge_copies(files))
    header_faults = {
        str(recording.path): recording.header.fault_cause
        for recording in recordings
        if recording.header.fault_cause
    }
    used_paths = {recording.path for recording in recordings}
    copies = dict.fromkeys(file.entry.path for file in files if file.entry.path not in used_paths)
    tables = dict.fromkeys(table_paths)
    deployment = Deployment(tuple(recordings), header_faults, tuple(tables), tuple(copies))
    return deployment.exclude_files(read_faults)


def find_unlisted_audio(
    sources: Sequence[str], deployment: Deployment
) -> Iterator[tuple[str, list[UPath]]]:
    """Yield each directory in `sources` whose recordings.csv omits audio files, and those files."""
    listed_files = {str(recording.path) for recording in deployment.recordings}
    listed_files.update(deployment.faults, map(str, deployment.copies))
    for location in sources:
        source = RecordingSource.from_location(location)
        if source.is_directory and source.table_path is not None:
            audio_paths = list_files(source.path, AUDIO_SUFFIXES)
            unlisted_paths = [path for path in audio_paths if str(path) not in listed_files]
            if unlisted_paths:
                yield location, unlisted_paths


def _is_contiguous(previous: Recording, following: Recording) -> bool:
    return previous.hydrophone == following.hydrophone and following.previous_end == previous.end


def _read_files(
    entries: Sequence[RecordingEntry], parser: FilenameTimestampParser
) -> tuple[list[AudioFile], dict[str, str]]:
    """Return the readable files, and the cause by the path of each other file."""
    parser.add_context(remove_copy_marker(entry.path.stem) for entry in entries)
    files, faults = [], {}
    executor = ThreadPoolExecutor(_REMOTE_THREAD_COUNT)
    try:
        remote_paths = dict.fromkeys(entry.path for entry in entries if not is_local(entry.path))
        futures = {path: executor.submit(read_metadata, path) for path in remote_paths}
        for entry in entries:
            try:
                future = futures.get(entry.path)
                metadata = future.result() if future else read_metadata(entry.path)
            except AudioReadError as error:
                faults[str(entry.path)] = error.cause
            else:
                files.append(AudioFile(complete_entry(entry, metadata, parser), metadata))
    finally:
        executor.shutdown(cancel_futures=True)  # after an error, do not read every other file
    return files, faults


def _arrange_recordings(files: Sequence[AudioFile]) -> list[Recording]:
    """Return the recordings in `files`, sorted, without overlaps, and with their joins."""
    recordings_by_hydrophone = defaultdict(list)
    for file in files:
        for recording in _build_recordings(*file):
            recordings_by_hydrophone[recording.hydrophone].append(recording)
    lags: dict[tuple, int | None] = {}

    def find_lag(earlier: Recording, later: Recording, resolution: int) -> int | None:
        """All channels are compared at once, so the hydrophones of a file share the result."""
        spans = [(item.path, item.start, item.first_frame) for item in (earlier, later)]
        key = (*spans, earlier.channel == later.channel, resolution)
        if key not in lags:
            lags[key] = find_repeat_lag(earlier, later, resolution)
        return lags[key]

    runs = []
    for _, recordings in sorted(recordings_by_hydrophone.items()):
        recordings.sort(key=lambda recording: (recording.start, -recording.frame_count))
        resolution = measure_resolution(recordings)
        runs += find_joined_runs(remove_overlaps(recordings, resolution, find_lag), resolution)
    return assign_start_times(runs)


def _build_recordings(entry: RecordingEntry, metadata: AudioMetadata) -> list[Recording]:
    """Return one recording per segment of the file and per channel that `entry` selects."""
    header = metadata.header
    if entry.channel and entry.channel > header.channel_count:
        raise InputError(
            f"The recordings table lists channel {entry.channel} of {entry.path}, "
            f"but the channel count of that file is {header.channel_count}."
        )
    if entry.channel or header.channel_count == 1:
        hydrophones = {entry.channel or 1: entry.hydrophone}
    else:
        channels = range(1, header.channel_count + 1)
        hydrophones = {channel: f"{entry.hydrophone}-{channel}" for channel in channels}
    segments = metadata.segments or (TimedSegment(0, 0, header.frame_count),)
    # A start in a table moves all segments of the file.
    shift = (0 if entry.start is None else entry.start.as_unit("ns").value) - segments[0].start
    return [
        Recording(entry.path, hydrophone, channel, start + shift, header, first_frame, stop_frame)
        for channel, hydrophone in hydrophones.items()
        for start, first_frame, stop_frame in segments
    ]
