"""Listing of pick files, and dispatch to the reader of each format."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from stat import S_ISDIR

import pandas as pd
from upath import UPath

from distcachalot.core.pick_summary import describe_omissions
from distcachalot.errors import InputError, format_names
from distcachalot.io.file_access import list_files, read_file_status
from distcachalot.io.paths import Location, as_list, as_path
from distcachalot.io.picks import pamguard_tables
from distcachalot.io.picks.columns import PICKS_SPEC, NotPicksError
from distcachalot.io.picks.matching import Ambiguity, PickGroup, count_omissions
from distcachalot.io.picks.pamguard_binary import (
    AUXILIARY_SUFFIXES,
    BINARY_SUFFIX,
    read_binary_file,
)
from distcachalot.io.picks.pamguard_matching import match_pamguard_clicks
from distcachalot.io.picks.plain_table import read_plain_picks
from distcachalot.io.picks.recording_index import RecordingIndex
from distcachalot.io.picks.selections import SelectionReader
from distcachalot.io.recordings import Deployment
from distcachalot.io.tables import Table
from distcachalot.io.tables.workbooks import WORKBOOK_SUFFIXES

_logger = logging.getLogger("distcachalot")

_DIRECTORY_SEARCH_SUFFIXES = (BINARY_SUFFIX, ".txt", ".csv", ".tsv", *WORKBOOK_SUFFIXES)
_WORKBOOK_LOCK_PREFIX = "~$"
_MAX_LISTED_FILE_COUNT = 5


@dataclass(frozen=True)
class Picks:
    """Picks that are matched to the recordings of a deployment.

    `table` has one row per pick and candidate position, with these columns:

    - ``recording``, an index in the deployment or an `Omission`, and ``second`` within it;
    - ``pick`` (the identifier), ``duration`` in s, and ``whale``;
    - ``target_name``, the hydrophone, channel or file that the pick states;
    - ``ambiguity``, an index in `ambiguities` or `UNAMBIGUOUS`, and ``candidate``, from 0. The
      candidates of one ambiguity have the same picks in the same order;
    - ``shift``, the seconds from PAMGuard's time to the position.
    """

    source_name: str
    table: pd.DataFrame
    ambiguities: list[Ambiguity]
    paths: list[UPath]  # without the ignored tables
    faults: dict[str, str]  # the cause, by file that could not be read completely


def read_picks(sources: Location | Sequence[Location], deployment: Deployment) -> Picks:
    """Read the picks in the files and directories `sources`, and match them to `deployment`.

    Raises
    ------
    InputError
        If a table is invalid or ambiguous, or no pick is within the recordings.
    OSError
        If an I/O error persists after several attempts.
    """
    index = RecordingIndex(deployment)
    reader = _PickReader(index)
    for source in as_list(sources):
        path = as_path(source)
        status = read_file_status(path)
        if status is None:
            raise InputError(f"{source} does not exist.")
        if S_ISDIR(status.st_mode):
            reader.read_directory(path, excluded_paths=deployment.tables)
        else:
            reader.read_file(path)
    reader.drop_stale_exports()
    reader.log_warnings()
    source_names = ", ".join(map(str, as_list(sources)[:_MAX_LISTED_FILE_COUNT]))
    groups = reader.groups
    if click_tables := [clicks for clicks in reader.pamguard_clicks.values() if len(clicks)]:
        groups.append(match_pamguard_clicks(pd.concat(click_tables), index, source_names))
    if not groups:
        faults = list(reader.faults.items())[:_MAX_LISTED_FILE_COUNT]
        causes = "".join(f" {file}: {cause}." for file, cause in faults)
        raise InputError(f"{source_names} contains no picks.{causes}")
    frames = [group.to_frame(group_index) for group_index, group in enumerate(groups)]
    table = pd.concat(frames, ignore_index=True)
    if (table.recording < 0).all():
        start = pd.Timestamp(index.starts.min())
        end = pd.Timestamp(max(recording.end for recording in deployment.recordings))
        raise InputError(
            f"No pick in {source_names} is within the recordings: "
            f"{describe_omissions(*count_omissions(table[table.candidate == 0]))}. The recordings "
            f"span {start} to {end} on {format_names(index.recordings_by_hydrophone)}. "
            "Check that both have the same files, channels, clock and time zone."
        )
    ambiguities = [group.ambiguity for group in groups]
    return Picks(source_names, table, ambiguities, reader.paths, reader.faults)


class _PickReader:
    """Collects the picks of many files, and what must be reported about those files."""

    def __init__(self, index: RecordingIndex) -> None:
        self.groups: list[PickGroup] = []
        self.pamguard_clicks: dict[UPath, pd.DataFrame] = {}
        self.paths: list[UPath] = []
        self.faults: dict[str, str] = {}
        self._index = index
        self._selection_reader = SelectionReader(index)
        self._unused_headings: list[str] = []
        self._ignored_paths: list[str] = []
        self._unclosed_paths: list[str] = []

    def read_directory(self, directory: UPath, excluded_paths: Sequence[UPath]) -> None:
        paths = list_files(directory, _DIRECTORY_SEARCH_SUFFIXES)
        has_audio_names = any(self._index.find_stem(path.name) for path in paths)
        for path in paths:
            if path in excluded_paths or path.name.startswith(_WORKBOOK_LOCK_PREFIX):
                continue
            if read_file_status(path) is None:
                self.faults[str(path)] = "it is a broken link among the picks"
                continue
            try:
                self.read_file(path, is_in_directory=True, requires_audio_name=has_audio_names)
            except NotPicksError:
                self._ignored_paths.append(str(path))

    def read_file(
        self, path: UPath, is_in_directory: bool = False, requires_audio_name: bool = False
    ) -> None:
        suffix = path.suffix.lower()
        if suffix == BINARY_SUFFIX:
            self._read_binary_file(path)
        elif suffix in pamguard_tables.DATABASE_SUFFIXES:
            self.pamguard_clicks[path] = pamguard_tables.read_database_clicks(path)
        elif suffix not in AUXILIARY_SUFFIXES:
            table = Table.from_source(path, PICKS_SPEC)
            if len(table):
                self._read_table(path, table, is_in_directory, requires_audio_name)
        self.paths.append(path)

    def drop_stale_exports(self) -> None:
        paths = {str(path.with_suffix("")).lower(): path for path in self.pamguard_clicks}
        for key, path in paths.items():
            detector = key.removesuffix(pamguard_tables.OLD_TABLE_SUFFIX)
            if detector + pamguard_tables.NEW_TABLE_SUFFIX in paths:
                del self.pamguard_clicks[path]
                self._ignored_paths.append(str(path))

    def log_warnings(self) -> None:
        if headings := dict.fromkeys(self._unused_headings):
            _logger.warning(
                f"Columns of the picks that are not used: {', '.join(map(repr, headings))}."
            )
        for description, paths in (
            ("Files that are ignored, as they hold no current picks", self._ignored_paths),
            ("Files that PAMGuard did not close, and that may lack picks", self._unclosed_paths),
            ("Files of picks that cannot be read completely", list(self.faults)),
        ):
            if paths:
                _logger.warning(f"{description} ({len(paths):,}): {format_names(paths)}.")

    def _read_binary_file(self, path: UPath) -> None:
        clicks, fault_cause, has_footer = read_binary_file(path)
        if len(clicks):
            self.pamguard_clicks[path] = pd.DataFrame(clicks).assign(whale="")
        if fault_cause:
            self.faults[str(path)] = fault_cause
        if not has_footer:
            self._unclosed_paths.append(str(path))

    def _read_table(
        self, path: UPath, table: Table, is_in_directory: bool, requires_audio_name: bool
    ) -> None:
        if "begin_time" in table:
            groups, headings = self._selection_reader.read_table(path, table, requires_audio_name)
            self.groups += groups
        elif pamguard_tables.is_pamguard_table(table):
            self.pamguard_clicks[path], headings = pamguard_tables.read_exported_clicks(path, table)
        elif is_in_directory and _is_other_table(path, table):
            raise NotPicksError(table.name)
        else:
            group, headings = read_plain_picks(path, table, self._index)
            self.groups.append(group)
        self._unused_headings += headings


def _is_other_table(path: UPath, table: Table) -> bool:
    """Return whether a table with times is rather a track, a log, estimates or recordings."""
    other_headings = table.list_unused_headings()
    has_receiver = any(column in table for column in ("hydrophone", "channel", "file"))
    is_own_format = "flags" in other_headings or path.name == "recordings.csv"
    return is_own_format or bool(other_headings and not has_receiver)
