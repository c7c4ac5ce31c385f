"""Picks in Raven selection tables and Audacity label files."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from upath import UPath

from distcachalot.core.pick_summary import Omission
from distcachalot.errors import InputError
from distcachalot.io.picks.columns import (
    AUDACITY_COLUMNS,
    NotPicksError,
    list_unused_headings,
    parse_channels,
    parse_durations,
    resolve_files,
)
from distcachalot.io.picks.file_sequences import ADD_COLUMNS_HINT, FileSequences
from distcachalot.io.picks.matching import Ambiguity, PickGroup, PickMatches, build_attributes
from distcachalot.io.picks.recording_index import ANY_CHANNEL, RecordingIndex
from distcachalot.io.tables import Table

_AUDACITY_FREQUENCY_ROW_MARKER = "\\"
_USED_COLUMNS = (
    *("selection", "view", "channel", "begin_time", "end_time"),
    *("file", "begin_path", "file_offset", "whale"),
)
_RAVEN_STANDARD_PATTERN = (
    "(low|high|delta)freq.*|deltatime.*|avgpowerdensity.*|end(file|path)"
    "|(begin|end)(date|clocktime|datetime)"
)
# Each candidate is searched for impulses, and is one more chance of a coincidence.
_MAX_FIRST_FILE_COUNT = 10


class SelectionReader:
    def __init__(self, index: RecordingIndex) -> None:
        self._index = index

    def read_table(
        self, path: UPath, table: Table, requires_audio_name: bool
    ) -> tuple[list[PickGroup], list[str]]:
        """Return the picks in `table`, which was loaded from `path`, and its unused headings.

        With `requires_audio_name`, a table that names no given file is about another recording.
        """
        if tuple(heading.text for heading in table.headings.values()) == AUDACITY_COLUMNS:
            return [self._read_labels(path, table, requires_audio_name)], []
        table = _drop_repeated_views(table)
        if "file" in table or "begin_path" in table:
            groups = list(self._match_named_files(path, table))
        else:
            groups = list(self._match_unnamed_files(path, table, requires_audio_name))
        return groups, list_unused_headings(table, _USED_COLUMNS, _RAVEN_STANDARD_PATTERN)

    @cached_property
    def _sequences(self) -> FileSequences:
        return FileSequences(self._index)

    def _read_labels(self, path: UPath, table: Table, requires_audio_name: bool) -> PickGroup:
        if not table.get_text_cells("end_time").head(1).str.match(r"[-\d.,]|$").all():
            raise NotPicksError(f"{table.name} has no header, and is not an Audacity label file.")
        table = table.select_rows(table.get_text("begin_time") != _AUDACITY_FREQUENCY_ROW_MARKER)
        file = self._find_file_by_table_name(path, ANY_CHANNEL, requires_audio_name)
        if file is None and len(self._index.files) + len(self._index.unreadable_paths) > 1:
            raise _build_unidentified_error(path)
        files = np.full(len(table), file or 0)
        matches = self._index.match_offsets(files, table.parse_numbers("begin_time"))
        return PickGroup(_read_attributes(table, path.name), [matches])

    def _match_named_files(self, path: UPath, table: Table) -> Iterator[PickGroup]:
        index = self._index
        files, names = resolve_files(table, path, index, parse_channels(table, 1))
        attributes = _read_attributes(table, names)
        if "file_offset" in table:
            matches = index.match_offsets(files, table.parse_numbers("file_offset"))
            yield PickGroup(attributes, [matches])
            return
        seconds = table.parse_numbers("begin_time")
        named_files = index.find_files(index.find_stem(path.name), ANY_CHANNEL)
        hydrophones = [index.files[file].hydrophone if file >= 0 else "" for file in files.tolist()]
        for rows in attributes.groupby(np.array(hydrophones, object)).indices.values():
            if files[rows[0]] < 0:
                candidates = [PickMatches(files[rows], seconds[rows])]
            else:
                candidates = self._sequences.match_named_files(
                    table.name, files[rows], seconds[rows], named_files
                )
            yield PickGroup(attributes.iloc[rows], candidates, _build_ambiguity(path, candidates))

    def _match_unnamed_files(
        self, path: UPath, table: Table, requires_audio_name: bool
    ) -> Iterator[PickGroup]:
        channels, seconds = parse_channels(table, 1), table.parse_numbers("begin_time")
        attributes = _read_attributes(table, path.name)
        for channel, rows in attributes.groupby(channels).indices.items():
            picks = attributes.iloc[rows]
            file = self._find_file_by_table_name(path, channel, requires_audio_name)
            hydrophone = self._find_hydrophone(path, channel) if file is None else ""
            if file is None and not hydrophone:
                file = Omission.UNKNOWN_CHANNEL
            if file is not None and file < 0:
                if file == Omission.UNKNOWN_CHANNEL:
                    picks = picks.assign(target_name=str(channel))
                yield PickGroup(picks, [PickMatches.from_omission(Omission(file), len(rows))])
                continue
            if file is None:
                first_files = self._sequences.list_first_files(table.name, hydrophone, seconds)
            else:
                first_files = range(file, file + 1)
            self._check_single_table(table.select_rows(rows), first_files[0])
            candidates = [
                matches
                for first_file in first_files[:_MAX_FIRST_FILE_COUNT]
                for matches in self._sequences.match_sequence(table.name, first_file, seconds[rows])
            ]
            yield PickGroup(picks, candidates, _build_ambiguity(path, candidates))

    def _find_file_by_table_name(
        self, path: UPath, channel: int, requires_audio_name: bool
    ) -> int | None:
        """Return a file index or an `Omission`, or None if `path` is not named after audio."""
        index = self._index
        if not (stem := index.find_stem(path.name)):
            is_other_recording = requires_audio_name or index.has_name_pattern(path.name)
            return Omission.UNKNOWN_FILE if is_other_recording else None
        files = index.find_files(stem, channel)
        if len(files) == 1:
            return files[0]
        ranks = [index.count_shared_directories(file, str(path), path) for file in files]
        if ranks.count(max(ranks)) > 1:
            raise InputError(
                f"{path} does not identify its recording and channel, because {len(files)} have "
                "its name. Give only one of them, or list one channel in a recordings table."
            )
        return files[ranks.index(max(ranks))]

    def _find_hydrophone(self, path: UPath, channel: int) -> str:
        """Return the only hydrophone on `channel`, or an empty string if there is none."""
        hydrophones = [
            hydrophone
            for hydrophone, recordings in self._index.recordings_by_hydrophone.items()
            if channel in self._index.channels[recordings]
        ]
        if len(hydrophones) > 1:
            raise _build_unidentified_error(path)
        return "".join(hydrophones)

    def _check_single_table(self, table: Table, first_file: int) -> None:
        """Raise `InputError` if selection numbers repeat, unless only one file can be meant."""
        is_last_file = (
            first_file
            == self._index.get_file_range(self._index.files[first_file].hydrophone).stop - 1
        )
        if "selection" in table and not is_last_file:
            table.raise_if_invalid(
                "selection",
                table.get_text_cells("selection").duplicated() & ~table.is_blank("selection"),
                "occurs twice, as in concatenated tables, and no column gives each row's file. "
                + ADD_COLUMNS_HINT.removesuffix("."),
            )


def _drop_repeated_views(table: Table) -> Table:
    """Keep one row per selection. Concatenated tables use each number more than once."""
    if "selection" not in table:
        return table
    key_columns = ("selection", "channel", "begin_time", "file", "begin_path", "file_offset")
    keys = pd.DataFrame({name: table.get_text_cells(name) for name in (*key_columns, "view")})
    # Rows that also have the same view are duplicate picks, which are counted as such.
    keys["view"] = keys.groupby(list(keys)).cumcount() if "view" in table else 0
    return table.select_rows(~keys.duplicated().to_numpy())


def _read_attributes(table: Table, target_names: np.ndarray | str) -> pd.DataFrame:
    identifiers = table.get_text("selection") if "selection" in table else np.arange(len(table)) + 1
    whales = table.get_text("whale", required=False)
    return build_attributes(identifiers, parse_durations(table, "begin_time"), whales, target_names)


def _build_ambiguity(path: UPath, candidates: list[PickMatches]) -> Ambiguity:
    return Ambiguity(
        f"The begin times in {path} are ambiguous: they fit more than one sequence of files, and "
        f"the impulses in the audio do not decide between them. {ADD_COLUMNS_HINT}",
        min_impulse_count=len(candidates) - 1,
    )


def _build_unidentified_error(path: UPath) -> InputError:
    return InputError(
        f"{path} does not identify its recording and channel. Start its name with the name of "
        "the audio file, or give only that recording."
    )
