"""The clicks of PAMGuard's offline events, in its SQLite database or in an exported table."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.file_access import read_file_status, retry_io
from distcachalot.io.paths import is_local
from distcachalot.io.picks.columns import (
    PICKS_SPEC,
    NotPicksError,
    list_unused_headings,
    read_identifiers,
)
from distcachalot.io.picks.pamguard_matching import CLICK_DTYPE
from distcachalot.io.tables import Table

DATABASE_SUFFIXES = (".sqlite3", ".sqlite", ".db")
# PAMGuard 2.03 copies the old table to the new one, and from then on changes only the new one.
OLD_TABLE_SUFFIX = "offlineclicks"
NEW_TABLE_SUFFIX = "offlineevents_children"
_EVENTS_TABLE_SUFFIX = "offlineevents"
_JOURNAL_SUFFIXES = ("-wal", "-journal")
_SOURCE_COLUMNS = ("long_data_name", "binary_file")
_USED_COLUMNS = (
    *("time", "date", "utc_milliseconds", "channel_bitmap", "channels"),
    *("uid", "click_no", "id", "whale", *_SOURCE_COLUMNS),
)
_STANDARD_PATTERN = "pc(local)?time|sequencebitmap|updateof|parentu?id|eventid|amplitude"
_MAX_BITMAP = 2**32


def is_pamguard_table(table: Table) -> bool:
    has_bitmap = "channel_bitmap" in table or ("channels" in table and "binary_file" in table)
    return has_bitmap and "time" in table and "hydrophone" not in table


def read_exported_clicks(path: UPath, table: Table) -> tuple[pd.DataFrame, list[str]]:
    """Return the clicks in `table`, which was loaded from `path`, and its unused headings."""
    has_click_column = any(column in table for column in (*_SOURCE_COLUMNS, "click_no"))
    # Every table of the database has a time, a UID and a channel bitmap.
    if "pc_time" in table and not has_click_column and "clicks" not in path.stem.lower():
        raise NotPicksError(
            f"{table.name} is a PAMGuard table, but not one of clicks. Export 'OfflineClicks' or "
            "'OfflineEvents_Children'."
        )
    return _parse_clicks(table), list_unused_headings(table, _USED_COLUMNS, _STANDARD_PATTERN)


def read_database_clicks(path: UPath) -> pd.DataFrame:
    """Read a copy of the database, since SQLite writes beside one that has a journal."""
    source = path.resolve() if is_local(path) else path
    with tempfile.TemporaryDirectory(prefix="distcachalot-") as directory:
        copy_path = Path(directory) / "database"
        for suffix in "", *_JOURNAL_SUFFIXES:
            file = source.with_name(source.name + suffix)
            if not suffix or read_file_status(file) is not None:
                retry_io(file, partial(_copy_file, file, Path(f"{copy_path}{suffix}")))
        try:
            with closing(sqlite3.connect(copy_path)) as database:
                database.text_factory = partial(bytes.decode, errors="replace")
                frames = {name: _read_rows(database, name) for name in _select_tables(database)}
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not a readable SQLite database ({error}).") from None
    if not frames:
        raise InputError(
            f"{path} is not a PAMGuard database with an 'OfflineClicks' or "
            "'OfflineEvents_Children' table."
        )
    return pd.concat(
        _parse_clicks(Table.from_source(frame, PICKS_SPEC, f"{path}, table {name!r}"))
        for name, frame in frames.items()
    )


def _copy_file(source: UPath, destination: Path) -> None:
    with source.open("rb") as source_stream, destination.open("wb") as destination_stream:
        shutil.copyfileobj(source_stream, destination_stream)


def _select_tables(database: sqlite3.Connection) -> list[str]:
    """Return the name of each click detector's current table of clicks."""
    rows = database.execute("SELECT CAST(name AS TEXT) FROM sqlite_master WHERE type = 'table'")
    names = {name.lower(): name for (name,) in rows if name}

    def is_empty(key: str) -> bool:
        return key in names and not _query_table(database, names[key]).fetchone()

    keys = [key for key in names if key.endswith((OLD_TABLE_SUFFIX, NEW_TABLE_SUFFIX))]
    for key in [key for key in keys if key.endswith(NEW_TABLE_SUFFIX)]:
        detector = key.removesuffix(NEW_TABLE_SUFFIX)
        # The new table is also empty until the user agrees to the upgrade.
        if not is_empty(key) or is_empty(detector + _EVENTS_TABLE_SUFFIX):
            keys = [key for key in keys if key != detector + OLD_TABLE_SUFFIX]
    return [names[key] for key in keys]


def _query_table(database: sqlite3.Connection, name: str) -> sqlite3.Cursor:
    escaped_name = name.replace('"', '""')
    return database.execute(f'SELECT * FROM "{escaped_name}"')


def _read_rows(database: sqlite3.Connection, name: str) -> pd.DataFrame:
    cursor = _query_table(database, name)
    rows = [[None if isinstance(cell, bytes) else cell for cell in row] for row in cursor]
    return pd.DataFrame(rows, columns=[column[0] for column in cursor.description], dtype=object)


def _parse_clicks(table: Table) -> pd.DataFrame:
    """Return the fields of `CLICK_DTYPE`, and 'whale'."""
    if "time" not in table:
        raise InputError(f"{table.name} has no column 'UTC'.")
    long_names, binary_files = map(table.get_text_cells, _SOURCE_COLUMNS)
    sources = long_names.mask(table.is_blank("long_data_name"), binary_files)
    # Events also contain whistles and other detections.
    is_click = sources.str.contains("click", case=False) & ~sources.str.contains("(?i)click.train")
    has_no_source = table.is_blank("long_data_name") & table.is_blank("binary_file")
    table = table.select_rows(is_click.to_numpy() | has_no_source)
    times = table.parse_times("time").view(np.int64)
    # Old databases and some exports have whole seconds in 'UTC'.
    milliseconds = np.nan_to_num(table.parse_numbers("utc_milliseconds", required=False))
    is_fraction = (times % 10**9 == 0) & (milliseconds >= 0) & (milliseconds < 1000)
    times = times + (np.where(is_fraction, milliseconds, 0) * 10**6).astype(np.int64)
    bitmaps = np.nan_to_num(table.parse_numbers("channel_bitmap", required=False))
    if not bitmaps.all():
        old_bitmaps = np.nan_to_num(table.parse_numbers("channels", required=False))
        bitmaps = np.where(bitmaps == 0, old_bitmaps, bitmaps)
    stamps = table.get_text_cells("binary_file").str.extract(r"(20\d{6}_\d{6})", expand=False)
    starts = pd.to_datetime(stamps, format="%Y%m%d_%H%M%S", errors="coerce")
    session_starts = np.where(starts.isna(), times, starts.to_numpy("M8[ns]").view(np.int64))
    identifiers = read_identifiers(table, "uid", "click_no", "id")
    fields = (session_starts, times, 0, (bitmaps % _MAX_BITMAP).astype(np.int64), identifiers)
    clicks = pd.DataFrame(dict(zip(CLICK_DTYPE.names or (), fields, strict=True)))
    return clicks.assign(whale=table.get_text("whale", required=False))
