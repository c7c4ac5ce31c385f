"""A table that lists audio files, with their hydrophones and start times."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.hydrophone_tables import HYDROPHONE_COLUMN
from distcachalot.io.paths import as_path
from distcachalot.io.tables import Column, Table, TableSpec
from distcachalot.io.tables.time_columns import DATE_COLUMN, create_time_column
from distcachalot.io.tables.timestamps import parse_timestamps

CHANNEL_COLUMN = Column(
    "channel", ("channel_no", "channel_number", "channel_num", "channel_id", "chan", "ch")
)
_SPEC = TableSpec(
    "recordings",
    [
        Column(
            "file",
            ("file_name", "path", "file_path", "audio_file", "sound_file", "wav_file", "recording"),
        ),
        HYDROPHONE_COLUMN,
        create_time_column(
            "start", "start_time", "start_datetime", "begin", "begin_time", "file_start", "time"
        ),
        DATE_COLUMN,
        CHANNEL_COLUMN,
    ],
    [("file", "hydrophone")],
)
_MAX_CHANNEL = 65_535  # the limit of a WAV header
_ZONE_REQUIREMENT = (
    "has no UTC offset, and `time_zone` applies only to file names. "
    "Append an offset such as '+02:00', or 'Z' for UTC"
)


class RecordingEntry(NamedTuple):
    """An audio file as a source lists it, before its header is read."""

    path: UPath
    hydrophone: str
    channel: int | None  # 1-based; None selects all channels
    start: pd.Timestamp | None


def read_recording_table(table_path: UPath, requires_utc_offsets: bool) -> list[RecordingEntry]:
    """Return one entry per row. `start` is None where the table gives none."""
    table = Table.from_source(table_path, _SPEC)
    has_only_dates = _has_only_dates(table)
    table.log_unused_columns(*(["start"] if has_only_dates else []))
    if not len(table):
        raise InputError(f"{table_path} lists no recordings.")
    file_names = [name.replace("\\", "/") for name in table.get_text("file")]
    paths = [as_path(name) if "://" in name else table_path.parent / name for name in file_names]
    channels = np.nan_to_num(table.parse_numbers("channel", required=False), nan=1)
    is_invalid_channel = (channels < 1) | (channels > _MAX_CHANNEL) | (channels % 1 != 0)
    table.raise_if_invalid("channel", is_invalid_channel, "must be an integer of at least 1")
    zone_requirement = _ZONE_REQUIREMENT if requires_utc_offsets else ""
    has_start = ~table.is_blank("start") & (not has_only_dates)
    table_starts = iter(table.select_rows(has_start).parse_times("start", zone_requirement))
    starts = [pd.Timestamp(next(table_starts)) if is_given else None for is_given in has_start]
    rows = zip(paths, table.get_text("hydrophone"), map(int, channels), starts, strict=True)
    return [RecordingEntry(*row) for row in rows]


def _has_only_dates(table: Table) -> bool:
    """Return whether the only times are days under the heading 'Date', which describe the files."""
    if table.get_heading("start").name != "date":
        return False
    return not parse_timestamps(table.get_text_cells("start"), "", "").has_clock.any()
