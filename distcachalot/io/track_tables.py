"""Read a table of fixes as one track per whale. Times count from the table's first fix."""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.times import to_seconds
from distcachalot.core.track import AXES, Track
from distcachalot.errors import InputError
from distcachalot.io import coordinates
from distcachalot.io.coordinates import GEOGRAPHIC_COLUMNS, METRIC_COLUMNS
from distcachalot.io.hydrophone_tables import POSITION_SPEC, parse_hydrophone_positions
from distcachalot.io.tables import Column, Table, TableSource, TableSpec
from distcachalot.io.tables.time_columns import DATE_COLUMN, create_time_column
from distcachalot.io.tables.units import DURATION, LENGTH
from distcachalot.localization.track_cleaning import WhaleTrack, clean_tracks

WHALE_COLUMN = Column(
    "whale",
    (
        *(
            noun + suffix
            for noun in ("whale", "animal", "individual")
            for suffix in ("", "_name", "_id", "_no", "_number")
        ),
        "tag_id",
        "individual_local_identifier",  # Movebank
        "organism_id",  # Darwin Core
        "ptt",  # Argos
        "deploy_id",
    )[1:],
)
_TRACK_SPEC = TableSpec(
    "track",
    [
        create_time_column("time", "emission_time", "fix_time", "event_date"),
        DATE_COLUMN,
        *coordinates.POSITION_COLUMNS,
        Column("depth", ("whale_depth", "animal_depth", "dive_depth"), LENGTH),
        WHALE_COLUMN,
        Column("identifier", ("track_id", "track", "tag", "id", "name")),  # of a whale, or of a fix
        # multilaterate writes these for the user. The noise is estimated from the fixes.
        *(Column(f"{axis}_error", quantity=LENGTH) for axis in AXES),
        Column("residual", quantity=DURATION),
        Column("hydrophone_count"),
    ],
    [("time", *layout) for layout in coordinates.POSITION_LAYOUTS],
)
_LOCAL_TRACK_SPEC = replace(
    _TRACK_SPEC,
    layouts=[("time", *METRIC_COLUMNS, vertical) for vertical in coordinates.VERTICAL_COLUMNS],
)
_DEFAULT_WHALE_NAME = "1"
_MIN_MEAN_FIX_COUNT_PER_WHALE = 3


class TrackTable(NamedTuple):
    name: str  # of the source, for messages
    tracks: list[WhaleTrack]
    omitted_count: int  # of the incomplete rows and the impossible fixes
    has_generated_names: bool  # from multilaterate, which renames a whale after a long pause


def read_tracks_and_hydrophones(
    track_source: TableSource, hydrophone_source: TableSource, names: np.ndarray
) -> tuple[TrackTable, HydrophoneArray]:
    """Read the tracks, and the hydrophones `names`, in one metric coordinate system."""
    hydrophone_table = Table.from_source(hydrophone_source, POSITION_SPEC, "`hydrophones`")
    track_table = Table.from_source(track_source, _TRACK_SPEC, "`track`")
    origin = _find_geographic_origin(track_table, hydrophone_table)
    hydrophone_table.log_unused_columns(
        *coordinates.list_unused_coordinates(hydrophone_table, origin)
    )
    hydrophones = parse_hydrophone_positions(hydrophone_table, names, origin)
    return _parse_tracks(track_table, origin, hydrophones), hydrophones


def read_local_tracks(source: TableSource) -> TrackTable:
    """Read tracks whose positions are in metres."""
    return _parse_tracks(Table.from_source(source, _LOCAL_TRACK_SPEC, "`track`"), None, None)


def _find_geographic_origin(track_table: Table, hydrophone_table: Table) -> np.ndarray | None:
    """Return the first hydrophone's latitude and longitude, or None if both tables have x and y."""

    def has_columns(columns: tuple[str, ...]) -> bool:
        return all(column in track_table and column in hydrophone_table for column in columns)

    if has_columns(METRIC_COLUMNS):
        return None
    if has_columns(GEOGRAPHIC_COLUMNS):
        return coordinates.find_geographic_origin(hydrophone_table)
    raise InputError(
        f"{track_table.name} and {hydrophone_table.name} must both give x and y, or both give "
        "latitude and longitude."
    )


def _parse_tracks(
    table: Table, geographic_origin: np.ndarray | None, hydrophones: HydrophoneArray | None
) -> TrackTable:
    if not len(table):
        raise InputError(f"{table.name} has no row with a time and a complete position.")
    whale_column = _find_whale_column(table)
    unused_columns = {"identifier", "whale"} - {whale_column}
    table.log_unused_columns(
        *unused_columns, *coordinates.list_unused_coordinates(table, geographic_origin)
    )
    positions = _parse_positions(table, geographic_origin)
    is_complete = np.isfinite(positions).all(axis=1) & ~table.is_blank("time")
    if whale_column:
        is_complete &= ~table.is_blank(whale_column)
    if not is_complete.any():
        raise InputError(f"{table.name} has no row with a time and a complete position.")
    tracks = _group_fixes(table.select_rows(is_complete), positions[is_complete], whale_column)
    cleaned = clean_tracks(tracks, hydrophones, table.name)
    counts = {
        "incomplete": int((~is_complete).sum()),
        "above the surface or below the seabed": cleaned.invalid_depth_count,
        "out of the whale's reach": cleaned.outlier_count,
    }
    if any(counts.values()):
        causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
        logging.getLogger("distcachalot").warning(
            f"{sum(counts.values()):,} of the {len(table):,} fixes in {table.name} are left out: "
            f"{causes}."
        )
    has_generated_names = "hydrophone_count" in table and all(
        re.fullmatch(r"W\d+", whale) for whale in tracks
    )
    return TrackTable(table.name, cleaned.tracks, sum(counts.values()), has_generated_names)


def _group_fixes(table: Table, positions: np.ndarray, whale_column: str | None) -> dict[str, Track]:
    """Return each whale's distinct fixes, in order of time."""
    fixes = pd.DataFrame(positions, columns=AXES)
    whales = table.get_text(whale_column) if whale_column else [_DEFAULT_WHALE_NAME] * len(table)
    fixes["whale"] = pd.Categorical(whales)
    fixes["time"] = table.parse_times("time")
    is_repeated_time = fixes.duplicated(["whale", "time"]).to_numpy()
    if is_repeated_time.any():
        table.raise_if_invalid(
            "time",
            is_repeated_time & ~fixes.duplicated().to_numpy(),
            "occurs twice with different positions. Give times at full precision, and name "
            "several whales in a column 'whale'",
        )
    fixes = fixes[~is_repeated_time].sort_values(["whale", "time"])
    time_origin = fixes.time.to_numpy().min()
    return {
        str(whale): Track(
            to_seconds(rows.time.to_numpy(), time_origin), rows[AXES].to_numpy(), time_origin
        )
        for whale, rows in fixes.groupby("whale")
    }


def _find_whale_column(table: Table) -> str | None:
    if not table.is_blank("whale").all():
        return "whale"
    identifiers = table.get_text_cells("identifier")
    is_repeated = len(table) >= _MIN_MEAN_FIX_COUNT_PER_WHALE * identifiers.nunique()
    return "identifier" if is_repeated and not table.is_blank("identifier").any() else None


def _parse_positions(table: Table, geographic_origin: np.ndarray | None) -> np.ndarray:
    """Return rows of east, north and depth in metres, with NaN for missing values."""
    if geographic_origin is None:
        horizontal = coordinates.parse_horizontal_coordinates(table, METRIC_COLUMNS)
    else:
        degrees = coordinates.parse_horizontal_coordinates(table, GEOGRAPHIC_COLUMNS)
        degrees[(degrees == 0).all(axis=1)] = np.nan  # a GPS receiver without a fix writes 0, 0
        horizontal = coordinates.project_coordinates(degrees, geographic_origin)
    positions = np.column_stack([horizontal, coordinates.parse_depths(table)])
    is_zero = (positions == 0).all(axis=1)
    if is_zero.sum() > 1:  # a single such fix is the origin of a dead-reckoned track
        positions[is_zero] = np.nan
    return positions
