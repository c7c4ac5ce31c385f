"""Sound-speed profiles from tables and casts."""

import logging
import re
from numbers import Real
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from distcachalot.errors import InputError
from distcachalot.io.casts import parse_cast
from distcachalot.io.coordinates import LATITUDE_COLUMN
from distcachalot.io.paths import read_file
from distcachalot.io.tables import Column, Table, TableSource, TableSpec, units
from distcachalot.propagation.profile import (
    MAX_OCEAN_DEPTH_METRES,
    MAX_SOUND_SPEED_METRES_PER_SECOND,
    MIN_SOUND_SPEED_METRES_PER_SECOND,
    SoundSpeedProfile,
)
from distcachalot.propagation.seawater import (
    DEFAULT_LATITUDE_DEGREES,
    compute_sound_speed,
    convert_pressure_to_depth,
)

SoundSpeedSource: TypeAlias = float | TableSource | SoundSpeedProfile


class _ColumnLimits(NamedTuple):
    minimum: float
    maximum: float
    unit: str


_MAX_FILE_BYTES = 100_000_000
_LAYOUTS = [  # in order of preference
    (vertical_column, *measured_columns)
    for measured_columns in (("sound_speed",), ("temperature", "salinity"))
    for vertical_column in ("depth", "pressure", "z")
]
_SPEC = TableSpec(
    "profile",
    [
        Column("depth", ("dep", "depth_water", "depsm"), units.LENGTH),
        Column("z", quantity=units.LENGTH),
        Column("pressure", ("pres", "press", "prdm", "sea_water_pressure"), units.PRESSURE),
        Column(
            "sound_speed",
            ("sound_velocity", "speed_of_sound", "svcm", "sv", "speed", "velocity", "c"),
            units.SPEED,
        ),
        Column("temperature", ("temp", "t090c", "sea_water_temperature", "t"), units.TEMPERATURE),
        Column("salinity", ("sal", "sal00", "psal", "practical_salinity"), units.SALINITY),
        LATITUDE_COLUMN,
    ],
    _LAYOUTS,
)
_COLUMN_LIMITS = {
    "depth": _ColumnLimits(-20, MAX_OCEAN_DEPTH_METRES, "metres, positive downwards"),
    "z": _ColumnLimits(-MAX_OCEAN_DEPTH_METRES, 20, "metres, positive upwards"),
    "pressure": _ColumnLimits(-20, 1.03 * MAX_OCEAN_DEPTH_METRES, "dbar"),
    "sound_speed": _ColumnLimits(
        MIN_SOUND_SPEED_METRES_PER_SECOND, MAX_SOUND_SPEED_METRES_PER_SECOND, "m/s"
    ),
    "temperature": _ColumnLimits(-3, 36, "°C"),
    "salinity": _ColumnLimits(2, 43, "PSU"),
}
_FILL_VALUES = (-99, -999, -9999, -99999, 9999, 99999)
_SURFACE_LAYER_METRES = 3.0  # above this depth, an implausible sample was measured in air
_MAX_SALINITY_DEFICIT_PSU = 6.0  # a greater one near the surface is air in the conductivity cell
_MIN_CAST_DEPTH_METRES = 15.0  # a deep cast in kilometres ends above this
_DEEP_WATER_METRES = 3000.0
_MIN_GRADIENT_SPAN_METRES = 500.0
_MIN_DEEP_GRADIENT_PER_SECOND = 0.008  # below _DEEP_WATER_METRES, every ocean has about twice this
_MAX_SILENT_EXTENSION_METRES = 10.0


def read_sound_speed_profile(source: SoundSpeedSource) -> SoundSpeedProfile:
    """Read a sound-speed profile.

    Parameters
    ----------
    source : float, str, path-like, pandas.DataFrame or SoundSpeedProfile
        One of the following. A `SoundSpeedProfile` is returned unchanged.

        - A constant sound speed in m/s.
        - A table with ``depth`` (m), ``pressure`` (dbar) or ``z`` (m, positive upwards), and with
          ``sound_speed`` (m/s), or ``temperature`` (°C) and ``salinity`` (PSU). An optional
          ``latitude`` (degrees) refines the conversion between pressure and depth.
        - A Sea-Bird (``.cnv``), XBT (``.edf``), Argo (``.nc``) or WHP-Exchange cast.

    Returns
    -------
    SoundSpeedProfile
        The arrays ``depths`` (m) and ``speeds`` (m/s). Samples that are missing, flagged as bad
        or measured in air are excluded.

    Raises
    ------
    InputError
        If the file is missing or invalid, a column is missing, or the values are outside the
        limits of seawater in the units above.
    """
    if isinstance(source, SoundSpeedProfile):
        return source
    if isinstance(source, Real):
        return SoundSpeedProfile.from_constant(float(source))
    if isinstance(source, str) and re.fullmatch(r"[+-]?\d+\.?\d*", source):
        return SoundSpeedProfile.from_constant(float(source))
    table = _read_table(source)
    layout = _select_layout(table)
    table.log_unused_columns(*(set(_COLUMN_LIMITS) - set(layout)))
    samples = _read_samples(table, layout)
    latitude = _read_latitude(table)
    if "pressure" in layout:
        depths = convert_pressure_to_depth(samples["pressure"], latitude)
    else:
        depths = np.abs(samples[layout[0]])
    if "sound_speed" in layout:
        speeds = samples["sound_speed"]
    else:
        speeds = compute_sound_speed(depths, samples["temperature"], samples["salinity"], latitude)
    profile = SoundSpeedProfile.from_samples(depths, speeds)
    _check_depth_unit(table.name, profile)
    return profile


def log_profile_extension(profile: SoundSpeedProfile, depth: float) -> None:
    """Log a warning if `profile` must be extended substantially to reach `depth`, in metres."""
    if depth > profile.depths[-1] + _MAX_SILENT_EXTENSION_METRES:
        logging.getLogger("distcachalot").warning(
            f"The sound-speed profile ends at {profile.depths[-1]:,.0f} m. "
            f"It is extended to {depth:,.0f} m with the pressure gradient."
        )


def _read_table(source: TableSource) -> Table:
    if not isinstance(source, pd.DataFrame):
        cast = parse_cast(str(source), read_file(source, _MAX_FILE_BYTES))
        if cast is not None:
            return cast
    return Table.from_source(source, _SPEC)


def _select_layout(table: Table) -> tuple[str, ...]:
    """Return the first layout in which every column has a value."""
    for layout in _LAYOUTS:
        if not any(table.is_blank(column).all() for column in layout):
            return layout
    raise InputError(
        f"{table.name} must have values of 'depth' (m) or 'pressure' (dbar), "
        "and of 'sound_speed' (m/s), or 'temperature' (°C) and 'salinity'."
    )


def _read_latitude(table: Table) -> float:
    latitudes = table.parse_numbers("latitude", required=False)
    valid_latitudes = latitudes[np.abs(latitudes) <= 90]
    return valid_latitudes[0] if len(valid_latitudes) else DEFAULT_LATITUDE_DEGREES


def _read_samples(table: Table, layout: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Return the columns of `layout`, for the complete samples that were measured in water."""
    samples = {
        column: table.parse_numbers(column, required=False, fill_values=_FILL_VALUES)
        for column in layout
    }
    is_selected = ~_is_measured_in_air(table, samples, vertical_column=layout[0])
    for values in samples.values():
        is_selected &= np.isfinite(values)
    for column, values in samples.items():
        limits = _COLUMN_LIMITS[column]
        table.raise_if_invalid(
            column,
            is_selected & ~_is_within_limits(column, values),
            f"is not between {limits.minimum:g} and {limits.maximum:g}. "
            f"It must be in {limits.unit}",
        )
    if not is_selected.any():
        expected = ", ".join(f"{column!r} in {_COLUMN_LIMITS[column].unit}" for column in layout)
        raise InputError(
            f"{table.name} has no sample that was measured in water; expected {expected}."
        )
    return {column: values[is_selected] for column, values in samples.items()}


def _is_within_limits(column: str, values: np.ndarray) -> np.ndarray:
    limits = _COLUMN_LIMITS[column]
    return (values >= limits.minimum) & (values <= limits.maximum)


def _is_measured_in_air(
    table: Table, samples: dict[str, np.ndarray], vertical_column: str
) -> np.ndarray:
    salinities = pd.Series(
        table.parse_numbers("salinity", required=False, fill_values=_FILL_VALUES)
    )
    is_implausible = (salinities < salinities.max() - _MAX_SALINITY_DEFICIT_PSU).to_numpy()
    for column, values in samples.items():
        is_implausible = is_implausible | ~_is_within_limits(column, values)
    vertical_values = samples[vertical_column]
    depths = -vertical_values if vertical_column == "z" else vertical_values  # 1 dbar is about 1 m
    is_in_air = (depths < 0) | ((depths < _SURFACE_LAYER_METRES) & is_implausible)
    return is_in_air & _is_within_limits(vertical_column, vertical_values)


def _check_depth_unit(source_name: str, profile: SoundSpeedProfile) -> None:
    """Raise `InputError` if the depths appear to be in kilometres or feet."""
    end_depth = profile.depths[-1]
    if end_depth < _MIN_CAST_DEPTH_METRES:
        raise InputError(
            f"{source_name} ends at a depth of {end_depth:g} m. "
            f"Depths must be in metres, and reach at least {_MIN_CAST_DEPTH_METRES:g} m."
        )
    deep_span = end_depth - _DEEP_WATER_METRES
    if deep_span > _MIN_GRADIENT_SPAN_METRES and len(profile.depths) > 2:
        gradient = (profile.speeds[-1] - profile.interpolate_speeds(_DEEP_WATER_METRES)) / deep_span
        if gradient < _MIN_DEEP_GRADIENT_PER_SECOND:
            raise InputError(
                f"In {source_name}, the sound speed changes by {1000 * gradient:.1f} m/s per "
                f"1,000 m below {_DEEP_WATER_METRES:,.0f} m, where pressure alone adds about 16. "
                "Depths must be in metres, not feet."
            )
