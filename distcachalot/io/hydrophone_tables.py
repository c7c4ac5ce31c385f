"""Read a table of hydrophones. Each reader returns the hydrophones `names`, in that order."""

from dataclasses import replace

import numpy as np
import pandas as pd

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.errors import InputError, format_names
from distcachalot.io import coordinates
from distcachalot.io.tables import Column, Table, TableSource, TableSpec
from distcachalot.io.tables.units import DURATION, LENGTH, LEVEL
from distcachalot.propagation.profile import MAX_OCEAN_DEPTH_METRES

HYDROPHONE_COLUMN = Column(
    "hydrophone",
    tuple(
        noun + suffix
        for noun in ("hydrophone", "hyd", "phone", "receiver", "sensor", "station", "recorder")
        for suffix in ("", "_name", "_id", "_no", "_number")
    )[1:],
)
_CALIBRATION_SPEC = TableSpec(
    "hydrophones",
    [
        HYDROPHONE_COLUMN._replace(synonyms=(*HYDROPHONE_COLUMN.synonyms, "name", "id")),
        *coordinates.POSITION_COLUMNS,
        Column("depth", ("hydrophone_depth", "sensor_depth", "receiver_depth"), LENGTH),
        Column(
            "water_depth",
            ("bottom_depth", "seabed_depth", "seafloor_depth", "sea_depth", "ocean_depth"),
            LENGTH,
        ),
        Column("sensitivity", ("sens", "hydrophone_sensitivity"), LEVEL),
        Column("clock_offset", ("time_offset", "clock_correction", "time_correction"), DURATION),
    ],
    [("hydrophone",)],
)
_DEPTH_SPEC = replace(
    _CALIBRATION_SPEC, layouts=[("hydrophone", column) for column in coordinates.VERTICAL_COLUMNS]
)
POSITION_SPEC = replace(
    _CALIBRATION_SPEC, layouts=[("hydrophone", *layout) for layout in coordinates.POSITION_LAYOUTS]
)

_FILL_VALUES = (*coordinates.FILL_VALUES, -999, 9999)
_MIN_WATER_DEPTH_METRES = 50.0
_MAX_SENSITIVITY_DB = 100  # a larger value is the level at full scale, which has the opposite sign
_MAX_CLOCK_OFFSET_SECONDS = 3e9  # enough for a clock that starts in 1970


def read_calibration(source: TableSource | None, names: np.ndarray) -> HydrophoneArray:
    """Read the sensitivities and clock offsets."""
    if source is None:
        return HydrophoneArray.from_names(names)
    table = Table.from_source(source, _CALIBRATION_SPEC)
    table.log_unused_columns()
    return _parse_calibration(_select_hydrophones(table, names))


def has_depth_column(source: TableSource) -> bool:
    table = Table.from_source(source, _CALIBRATION_SPEC)
    return any(column in table for column in coordinates.VERTICAL_COLUMNS)


def read_hydrophone_depths(source: TableSource, names: np.ndarray) -> HydrophoneArray:
    """Read the depths and, where the table gives them, the water depths."""
    table = Table.from_source(source, _DEPTH_SPEC)
    table.log_unused_columns()
    table = _select_hydrophones(table, names)
    hydrophones = _parse_mooring(table, np.full((len(names), 2), np.nan))
    reason = "is at the sea surface. Give the hydrophone's depth in metres"
    table.raise_if_invalid(coordinates.get_vertical_column(table), hydrophones.depths == 0, reason)
    return hydrophones


def read_hydrophone_positions(
    source: TableSource, names: np.ndarray
) -> tuple[HydrophoneArray, np.ndarray | None]:
    """Read the positions in metres. Without x and y, also return the geographic origin."""
    table = Table.from_source(source, POSITION_SPEC, "`hydrophones`")
    is_metric = all(column in table for column in coordinates.METRIC_COLUMNS)
    origin = None if is_metric else coordinates.find_geographic_origin(table)
    table.log_unused_columns(*coordinates.list_unused_coordinates(table, origin))
    return parse_hydrophone_positions(table, names, origin), origin


def parse_hydrophone_positions(
    table: Table, names: np.ndarray, geographic_origin: np.ndarray | None
) -> HydrophoneArray:
    """Take positions from x and y or, with `geographic_origin`, from latitude and longitude."""
    table = _select_hydrophones(table, names)
    is_metric = geographic_origin is None
    columns = coordinates.METRIC_COLUMNS if is_metric else coordinates.GEOGRAPHIC_COLUMNS
    positions = coordinates.parse_horizontal_coordinates(table, columns)
    for column, values in zip(columns, positions.T, strict=True):
        table.raise_if_invalid(column, np.isnan(values), "is missing")
    if geographic_origin is not None:
        positions = coordinates.project_coordinates(positions, geographic_origin)
        max_distance = coordinates.MAX_PROJECTED_DISTANCE_METRES
        table.raise_if_invalid(
            "latitude",
            np.hypot(*positions.T) > max_distance,
            f"and its longitude lie over {max_distance // 1000} km from the first hydrophone",
        )
    return _parse_mooring(table, positions)


def _select_hydrophones(table: Table, names: np.ndarray) -> Table:
    listed_names = pd.Index(table.get_text("hydrophone"))
    table.raise_if_invalid("hydrophone", listed_names.duplicated(), "is listed twice")
    rows = listed_names.get_indexer(pd.Index(names))
    if (rows < 0).any():
        raise InputError(
            f"{table.name} does not list the hydrophone {str(names[rows.argmin()])!r}. "
            f"It lists {format_names(listed_names) or 'none'}."
        )
    return table.select_rows(rows)


def _parse_calibration(table: Table) -> HydrophoneArray:
    sensitivities = table.parse_numbers("sensitivity", required=False, fill_values=_FILL_VALUES)
    clock_offsets = table.parse_numbers("clock_offset", required=False, fill_values=_FILL_VALUES)
    is_too_large = np.abs(clock_offsets) > _MAX_CLOCK_OFFSET_SECONDS
    table.raise_if_invalid("clock_offset", is_too_large, "is too large for seconds")
    return replace(
        HydrophoneArray.from_names(table.get_text("hydrophone")),
        sensitivities=np.where(sensitivities > _MAX_SENSITIVITY_DB, -sensitivities, sensitivities),
        clock_offsets=clock_offsets,
    )


def _parse_mooring(table: Table, horizontal_positions: np.ndarray) -> HydrophoneArray:
    depths = coordinates.parse_depths(table)
    reason = "is missing. Give the hydrophone's depth in metres"
    table.raise_if_invalid(coordinates.get_vertical_column(table), np.isnan(depths), reason)
    water_depths = coordinates.parse_coordinate(table, "water_depth")
    _check_depths(table, depths, water_depths)
    positions = np.column_stack([horizontal_positions, depths])
    return replace(_parse_calibration(table), positions=positions, water_depths=water_depths)


def _check_depths(table: Table, depths: np.ndarray, water_depths: np.ndarray) -> None:
    reason = f"is not between 0 and {MAX_OCEAN_DEPTH_METRES:,.0f} m below the surface"
    depth_column = coordinates.get_vertical_column(table)
    for column, values in (depth_column, depths), ("water_depth", water_depths):
        table.raise_if_invalid(column, (values < 0) | (values > MAX_OCEAN_DEPTH_METRES), reason)
    reason = f"is less than {_MIN_WATER_DEPTH_METRES:g} m. Depths must be in metres"
    table.raise_if_invalid("water_depth", water_depths < _MIN_WATER_DEPTH_METRES, reason)
    is_below_seabed = depths > water_depths
    if is_below_seabed.any():
        row = is_below_seabed.argmax()
        raise InputError(
            f"{table.name}, line {table.cells.index[row]}: hydrophone "
            f"{table.get_text('hydrophone')[row]!r} is below its seabed: depth is "
            f"{depths[row]:g} m, but water_depth is {water_depths[row]:g} m. Both must be in "
            "metres below the surface."
        )
