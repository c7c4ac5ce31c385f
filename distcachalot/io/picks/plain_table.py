"""Picks in a table of times on a hydrophone or channel, or of seconds in a file."""

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.core.pick_summary import Omission
from distcachalot.errors import InputError, format_names
from distcachalot.io.picks.columns import (
    list_unused_headings,
    parse_channels,
    parse_durations,
    read_identifiers,
    resolve_files,
)
from distcachalot.io.picks.matching import Ambiguity, PickGroup, PickMatches, build_attributes
from distcachalot.io.picks.recording_index import ANY_CHANNEL, RecordingIndex
from distcachalot.io.tables import Table

_MAX_OFFSET_NANOSECONDS = 10**17  # three years; a later time is a date


def read_plain_picks(
    path: UPath, table: Table, index: RecordingIndex
) -> tuple[PickGroup, list[str]]:
    """Return the picks in `table`, which was loaded from `path`, and its unused headings."""
    hydrophones = table.get_text("hydrophone", required="hydrophone" in table)
    used_columns = ["time", "date", "hydrophone", "id" if "id" in table else "uid", "whale"]
    channels = np.full(len(table), ANY_CHANNEL)
    if not pd.Series(hydrophones).isin(index.recordings_by_hydrophone).all():
        channels = parse_channels(table, ANY_CHANNEL)
        used_columns.append("channel")
        hydrophones = _append_channels(hydrophones, channels, index)
    durations_seconds: np.ndarray | float = 0.0
    times = table.parse_times("time").view(np.int64) if "time" in table else None
    if times is None:
        files, names = resolve_files(table, path, index, channels, hydrophones)
        candidates = [index.match_offsets(files, table.parse_numbers("file_offset"))]
        durations_seconds = parse_durations(table, "file_offset")
        used_columns += ["file", "file_offset", "end_time"]
    elif "file" in table and not ("hydrophone" in table and _has_dates(times)):
        files, names = resolve_files(table, path, index, channels, hydrophones)
        candidates = _match_times_in_files(times, files, index)
        used_columns.append("file")
    else:
        matches, names = _match_hydrophones(table.name, times, hydrophones, channels, index)
        candidates = [matches]
    whales = table.get_text("whale", required=False)
    identifiers = read_identifiers(table, "id", "uid")
    ambiguity = Ambiguity(
        f"The times in {table.name} can count from the start of each file or from second 0 of the "
        "recordings. Rename the column to 'file_offset', or remove the column of files."
    )
    attributes = build_attributes(identifiers, durations_seconds, whales, names)
    return PickGroup(attributes, candidates, ambiguity), list_unused_headings(table, used_columns)


def _has_dates(times: np.ndarray) -> bool:
    return times.max() > _MAX_OFFSET_NANOSECONDS


def _append_channels(
    hydrophones: np.ndarray, channels: np.ndarray, index: RecordingIndex
) -> np.ndarray:
    """Convert the name of a multichannel recorder to that of its channel."""
    names = hydrophones + "-" + channels.astype(str).astype(object)
    is_known_name, is_known_hydrophone = (
        pd.Series(values).isin(index.recordings_by_hydrophone) for values in (names, hydrophones)
    )
    return np.where(is_known_name & ~is_known_hydrophone, names, hydrophones)


def _match_hydrophones(
    table_name: str,
    times: np.ndarray,
    hydrophones: np.ndarray,
    channels: np.ndarray,
    index: RecordingIndex,
) -> tuple[PickMatches, np.ndarray]:
    """Return the matches, and the name of each row's hydrophone or, without one, its channel."""
    has_names = hydrophones[0] != ""
    omission = Omission.UNKNOWN_HYDROPHONE if has_names else Omission.UNKNOWN_CHANNEL
    matches = PickMatches.from_omission(omission, len(times))
    for hydrophone, recordings in index.recordings_by_hydrophone.items():
        if has_names:
            row_mask = hydrophones == hydrophone
        else:
            row_mask = np.isin(channels, np.append(index.channels[recordings], ANY_CHANNEL))
        if (matches.recording_indices[row_mask] != omission).any():
            raise InputError(
                f"{table_name} needs the column 'hydrophone' or 'file', because the recordings "
                f"have the hydrophones {format_names(index.recordings_by_hydrophone)}."
            )
        matches.set_rows(row_mask, index.match_times(times[row_mask], hydrophone))
    return matches, hydrophones if has_names else channels.astype(str)


def _match_times_in_files(
    times: np.ndarray, files: np.ndarray, index: RecordingIndex
) -> list[PickMatches]:
    """Return the possible matches: `times` as offsets in `files`, or as absolute times."""
    absolute = PickMatches(files.copy(), np.zeros(len(files)))
    for hydrophone in index.recordings_by_hydrophone:
        file_range = index.get_file_range(hydrophone)
        row_mask = (files >= file_range.start) & (files < file_range.stop)
        absolute.set_rows(row_mask, index.match_times(times[row_mask], hydrophone))
    if _has_dates(times):
        return [absolute]
    relative = index.match_offsets(files, times / 1e9)
    indices = absolute.recording_indices
    absolute_count = ((indices >= 0) & (index.file_indices[indices.clip(min=0)] == files)).sum()
    relative_count = (relative.recording_indices >= 0).sum()
    if absolute_count == relative_count > 0:
        return [relative, absolute]
    return [absolute if absolute_count > relative_count else relative]
