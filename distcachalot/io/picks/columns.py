"""The columns of all tables of picks, and the parsing that their readers share."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.core.pick_summary import Omission
from distcachalot.errors import InputError
from distcachalot.io.hydrophone_tables import HYDROPHONE_COLUMN
from distcachalot.io.picks.recording_index import RecordingIndex
from distcachalot.io.recording_tables import CHANNEL_COLUMN
from distcachalot.io.tables import Column, Table, TableSpec
from distcachalot.io.tables.columns import split_words
from distcachalot.io.tables.time_columns import DATE_COLUMN, create_time_column
from distcachalot.io.tables.units import DURATION
from distcachalot.io.track_tables import WHALE_COLUMN

AUDACITY_COLUMNS = ("begin_time", "end_time", "label")
_MAX_CHANNEL = 65_535  # the limit of a WAV header


class NotPicksError(InputError):
    """A file holds something other than picks. In a directory, such a file is ignored."""


class _PicksSpec(TableSpec):
    def build_missing_columns_error(self, source_name: str, headings: Sequence[str]) -> InputError:
        return NotPicksError(str(super().build_missing_columns_error(source_name, headings)))


PICKS_SPEC = _PicksSpec(
    "picks",
    [
        Column("begin_time", quantity=DURATION),
        Column("end_time", ("end",), DURATION),
        Column("file_offset", ("start", "start_time", "seconds"), DURATION),
        Column("selection"),
        Column("view"),
        Column("begin_path"),
        Column("file", ("begin_file", "file_name", "path", "file_path", "audio_file", "wav_file")),
        create_time_column("time", "onset", "onset_time", "click_time", "arrival_time"),
        DATE_COLUMN,
        Column("id", ("pick", "pick_id", "click_id")),
        CHANNEL_COLUMN,
        HYDROPHONE_COLUMN,
        WHALE_COLUMN,
        Column("channel_bitmap", ("channel_map",)),
        Column("click_no", ("click_number",)),
        *map(Column, ("uid", "channels", "utc_milliseconds", "pc_time")),
        *map(Column, ("long_data_name", "binary_file")),
    ],
    [("begin_time",), ("time",), ("file", "file_offset")],
    headerless_columns=AUDACITY_COLUMNS,
    has_unquoted_tabs=True,
)


def list_unused_headings(
    table: Table, used_columns: Sequence[str], standard_pattern: str = "(?!)"
) -> list[str]:
    """List the unused headings, except those whose words, joined, match `standard_pattern`."""
    headings = table.list_unused_headings(*set(table.headings).difference(used_columns))
    return [
        text for text in headings if not re.fullmatch(standard_pattern, "".join(split_words(text)))
    ]


def read_identifiers(table: Table, *columns: str) -> np.ndarray:
    """Return each row's first value in `columns`, or else its line number."""
    identifiers = table.cells.index.to_numpy(object)
    for column in reversed(columns):
        values = table.get_text(column, required=False)
        identifiers = np.where(values != "", values, identifiers)
    return identifiers


def parse_channels(table: Table, default_channel: int) -> np.ndarray:
    channels = table.parse_numbers("channel", required=False)
    is_invalid = (channels < 1) | (channels > _MAX_CHANNEL) | (channels % 1 > 0)
    table.raise_if_invalid("channel", is_invalid, "must be an integer of at least 1")
    return np.nan_to_num(channels, nan=default_channel).astype(int)


def parse_durations(table: Table, start_column: str) -> np.ndarray:
    """Return the seconds from `start_column` to the end time, or 0 without one."""
    end_seconds = table.parse_numbers("end_time", required=False)
    return np.nan_to_num(end_seconds - table.parse_numbers(start_column)).clip(min=0)


def resolve_files(
    table: Table,
    path: UPath,
    index: RecordingIndex,
    channels: np.ndarray,
    hydrophones: np.ndarray | str = "",
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's file index or `Omission`, and the name of its file or unknown channel."""
    column = "file"
    if "begin_path" in table and not ("file" in table and table.is_blank("begin_path").any()):
        column = "begin_path"
    names = table.get_text(column)
    keys = pd.DataFrame({"name": names, "channel": channels, "hydrophone": hydrophones})
    files, directory_counts = np.empty(len(table), int), np.zeros(len(table), int)
    for (name, channel, hydrophone), rows in keys.groupby(list(keys)).indices.items():
        candidates = index.find_files(name, channel, hydrophone)
        files[rows] = candidates[0]
        if candidates[0] < 0:
            continue
        ranks = [index.count_shared_directories(file, name, path) for file in candidates]
        if ranks.count(max(ranks)) > 1:
            reason = "denotes more than one recording; give its directory and its channel"
            table.raise_if_invalid(column, names == name, reason)
        files[rows], directory_counts[rows] = candidates[ranks.index(max(ranks))], max(ranks)[0]
    # Recorders in different directories can write the same names, and only some may be given.
    has_directory = keys.name.str.contains(r"[\\/]").to_numpy()
    max_counts = pd.Series(directory_counts).groupby(files).transform("max").to_numpy()
    files[has_directory & (directory_counts < max_counts)] = Omission.UNKNOWN_FILE
    return files, np.where(files == Omission.UNKNOWN_CHANNEL, channels.astype(str), names)
