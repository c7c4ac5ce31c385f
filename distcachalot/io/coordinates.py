"""The coordinate columns that tables of hydrophones and tracks share."""

import numpy as np

from distcachalot.io.tables import Column, Table
from distcachalot.io.tables.units import LATITUDE, LENGTH, LONGITUDE

METRIC_COLUMNS = ("x", "y")
GEOGRAPHIC_COLUMNS = ("latitude", "longitude")
VERTICAL_COLUMNS = ("depth", "z")
POSITION_LAYOUTS = [
    (*horizontal, vertical)
    for horizontal in (METRIC_COLUMNS, GEOGRAPHIC_COLUMNS)
    for vertical in VERTICAL_COLUMNS
]
LATITUDE_COLUMN = Column(
    "latitude", ("lat", "decimal_latitude", "location_lat", "gps_lat"), LATITUDE
)
POSITION_COLUMNS = (
    Column("x", ("easting", "eastings", "east", "utm_x", "utm_easting", "x_pos", "pos_x"), LENGTH),
    Column(
        "y", ("northing", "northings", "north", "utm_y", "utm_northing", "y_pos", "pos_y"), LENGTH
    ),
    LATITUDE_COLUMN,
    Column(
        "longitude",
        ("lon", "long", "lng", "decimal_longitude", "location_long", "gps_lon"),
        LONGITUDE,
    ),
    Column("z", ("elevation", "z_pos", "pos_z"), LENGTH),
)
MAX_PROJECTED_DISTANCE_METRES = 500_000  # within it the projection is accurate to 0.1%

FILL_VALUES = (-9999, -9999.9, -99_999, -999_999, 99_999, 999_999, -32_768)
# These are valid values of x and y.
_SMALL_FILL_VALUES = (99, -99, 99.99, -99.99, 999, -999, 999.9, -999.9, 9999)
_VERTICAL_FILL_VALUES = (-999, -999.9, 9999)
_MIN_FILL_MAGNITUDE = 1e9  # as in NetCDF's 9.97e36
_MAX_ABSOLUTE_DEGREES = {"latitude": 90, "longitude": 360}


def get_vertical_column(table: Table) -> str:
    return "depth" if "depth" in table else "z"


def parse_coordinate(table: Table, column: str) -> np.ndarray:
    """Parse `column` in metres or degrees. A blank cell, or a value such as −9999, gives NaN."""
    limit = _MAX_ABSOLUTE_DEGREES.get(column, np.inf)
    fill_values = [*FILL_VALUES, *(value for value in _SMALL_FILL_VALUES if abs(value) > limit)]
    if column not in METRIC_COLUMNS:
        fill_values += _VERTICAL_FILL_VALUES
    values = table.parse_numbers(column, required=False, fill_values=fill_values)
    values[np.abs(values) > _MIN_FILL_MAGNITUDE] = np.nan
    reason = f"is not between −{limit:g} and {limit:g} degrees"
    table.raise_if_invalid(column, np.abs(values) > limit, reason)
    return values


def parse_depths(table: Table) -> np.ndarray:
    """Return the depths in metres, positive downwards, or NaN where they are missing."""
    column = get_vertical_column(table)
    depths = parse_coordinate(table, column) * (1 if column == "depth" else -1)
    if (depths < 0).sum() > (depths > 0).sum():
        reason = "is above the sea surface: 'depth' is positive downwards, and 'z' upwards"
        table.raise_if_invalid(column, depths < 0, reason)
    return depths


def parse_horizontal_coordinates(table: Table, columns: tuple[str, str]) -> np.ndarray:
    return np.column_stack([parse_coordinate(table, column) for column in columns])


def project_coordinates(coordinates: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Convert latitudes and longitudes to metres east and north of `origin`, along geodesics."""
    from pyproj import Geod

    latitudes, longitudes = coordinates.T
    origin_latitudes, origin_longitudes = np.broadcast_to(origin, coordinates.shape).T
    bearings, _, distances = Geod(ellps="WGS84").inv(
        origin_longitudes, origin_latitudes, longitudes, latitudes
    )
    radians = np.radians(bearings)
    return distances[:, None] * np.column_stack([np.sin(radians), np.cos(radians)])


def convert_to_geographic(positions: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Invert `project_coordinates`."""
    from pyproj import Geod

    east, north = positions.T
    origin_latitudes, origin_longitudes = np.broadcast_to(origin, positions.shape).T
    longitudes, latitudes, _ = Geod(ellps="WGS84").fwd(
        origin_longitudes,
        origin_latitudes,
        np.degrees(np.arctan2(east, north)),
        np.hypot(east, north),
    )
    return np.column_stack([latitudes, longitudes])


def find_geographic_origin(table: Table) -> np.ndarray:
    """Return the first complete latitude and longitude of `table`, or NaN."""
    positions = parse_horizontal_coordinates(table, GEOGRAPHIC_COLUMNS)
    return next(iter(positions[np.isfinite(positions).all(axis=1)]), np.full(2, np.nan))


def list_unused_coordinates(table: Table, geographic_origin: np.ndarray | None) -> list[str]:
    horizontal_columns = GEOGRAPHIC_COLUMNS if geographic_origin is None else METRIC_COLUMNS
    return [*horizontal_columns, "z"] if "depth" in table else [*horizontal_columns]
