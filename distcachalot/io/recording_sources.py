"""The audio files in a source, which is a file, a directory or a recordings table."""

import re
from stat import S_ISDIR
from typing import NamedTuple

import pandas as pd
from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.audio_headers import AudioMetadata
from distcachalot.io.file_access import list_files, read_file_status
from distcachalot.io.filename_timestamps import FilenameTimestampParser
from distcachalot.io.paths import Location, as_path
from distcachalot.io.recording_copies import remove_copy_marker
from distcachalot.io.recording_tables import RecordingEntry, read_recording_table
from distcachalot.io.tables.workbooks import WORKBOOK_SUFFIXES

AUDIO_SUFFIXES = (".wav", ".flac", ".rf64", ".w64", ".aif", ".aiff")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_DIRECTORY_TABLE_NAME = "recordings.csv"
_SAMPLE_RATE_REGEX = re.compile(r"[\d.]+[ _-]?k?Hz", re.IGNORECASE)


class RecordingSource(NamedTuple):
    """A resolved audio file, directory or recordings table."""

    path: UPath
    is_directory: bool
    table_path: UPath | None  # the source itself, or the recordings.csv in the directory

    @classmethod
    def from_location(cls, location: Location) -> "RecordingSource":
        path = as_path(location)
        status = read_file_status(path)
        if status is None:
            raise InputError(f"{location} does not exist.")
        is_directory = S_ISDIR(status.st_mode)
        if is_directory:
            table_path = path / _DIRECTORY_TABLE_NAME
            has_table = read_file_status(table_path) is not None
        else:
            table_path = path
            has_table = path.suffix.lower() in _TABLE_SUFFIXES
        return cls(path, is_directory, table_path if has_table else None)

    def list_entries(self, requires_utc_offsets: bool) -> list[RecordingEntry]:
        """List the audio files. Without a table, their hydrophones and starts are left empty."""
        if self.table_path is not None:
            return read_recording_table(self.table_path, requires_utc_offsets)
        paths = list_files(self.path, AUDIO_SUFFIXES) if self.is_directory else [self.path]
        if not paths:
            raise InputError(f"{self.path} contains no WAV or FLAC files.")
        return [RecordingEntry(path, "", None, None) for path in paths]


def complete_entry(
    entry: RecordingEntry, metadata: AudioMetadata, parser: FilenameTimestampParser
) -> RecordingEntry:
    """Fill in what no table gives of `entry`, from the file's header or else from its name."""
    if entry.start is not None:
        return entry
    stem = remove_copy_marker(entry.path.stem)
    if metadata.segments:
        name, start = parser.remove_timestamp(stem), pd.Timestamp(metadata.segments[0].start)
    else:
        name, start = parser.parse_stem(stem, metadata.header)
    if start is None:  # 'dive (1)' and 'dive (2)' can be different recordings
        name = entry.path.stem
    elif not name or _SAMPLE_RATE_REGEX.fullmatch(name):
        name = entry.path.parent.name
    return entry._replace(hydrophone=entry.hydrophone or name, start=start)
