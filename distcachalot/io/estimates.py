"""Estimates as a table, and the metadata that is stored next to it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.targets import LABEL_TARGETS, TARGETS
from distcachalot.core.variables import EFFORT_VARIABLES, VARIABLES
from distcachalot.errors import InputError
from distcachalot.io.tables import Column, Table, TableSource, TableSpec, units
from distcachalot.io.tables.time_columns import DATE_COLUMN

_UNIT_SUFFIXES = {"m": "_m", "degree": "_deg", "dB": "_db", "s": "_s"}
_UNIT_DECIMALS = {"m": 3, "degree": 2, "dB": 2, "s": 5}
_KEY_COLUMNS = ("hydrophone", "time")
_VALUE_COLUMNS = (
    "click_train",
    "multipath_train",
    *(target + suffix for target in TARGETS for suffix in ("", "_low", "_high")),
    "basis",
    "flags",
    "snr",
    "level",
    "echo_delay",
    *(f"{target}_bias" for target in TARGETS),
    "file",
    "position",
    "pick",
)
_TEXT_COLUMNS = ("basis", "flags", "file", "pick")
_INTEGER_COLUMNS = ("position", "multipath_train")
_QUANTITIES = {"m": units.LENGTH, "degree": units.ANGLE, "dB": units.LEVEL, "s": units.DURATION}
_SPEC = TableSpec(
    "estimates",
    [
        Column("hydrophone"),
        Column("time", quantity=units.TIME),
        DATE_COLUMN,
        *(Column(name, quantity=_QUANTITIES.get(VARIABLES[name].units)) for name in _VALUE_COLUMNS),
    ],
    [(*_KEY_COLUMNS, target) for target in LABEL_TARGETS],
    max_file_bytes=1_000_000_000,
)
_MAX_INTEGER = 2**53


@dataclass(frozen=True)
class EstimatesSidecar:
    """The metadata of a table of estimates that is not per click."""

    summary: str
    faults: dict[str, str]  # the cause, by audio file
    effort: dict[str, xr.Variable]  # `EFFORT_VARIABLES`, or none for imported clicks

    @classmethod
    def from_estimates(cls, estimates: xr.Dataset, summary: str = "") -> Self:
        effort = {name: estimates[name].variable for name in EFFORT_VARIABLES if name in estimates}
        return cls(summary, schema.get_file_faults(estimates), effort)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        arrays = {
            name: np.array(values, object if name == "searched_hydrophone" else "M8[ns]")
            for name, values in record.get("searched", {}).items()
        }
        effort = schema.build_variables(**arrays)
        return cls(record.get("summary", ""), record.get("faults", {}), effort)

    def to_json(self) -> dict[str, Any]:
        effort = {name: array.values.astype(str).tolist() for name, array in self.effort.items()}
        return {"summary": self.summary, "faults": self.faults, "searched": effort}


def estimates_table(estimates: xr.Dataset) -> pd.DataFrame:
    """Convert estimates to the table that the commands write as CSV.

    Parameters
    ----------
    estimates : xarray.Dataset
        Estimates from `locate`, `locate_by_multipath` or `track`.

    Returns
    -------
    pandas.DataFrame
        One row per click, with units in the column names, as in ``range_low_m``.
    """
    schema.ESTIMATES.check_dataset(estimates)
    columns = {}
    for name in (*_KEY_COLUMNS, *_VALUE_COLUMNS):
        if name in estimates.variables:
            values, unit = estimates[name].values, VARIABLES[name].units
            if unit in _UNIT_DECIMALS:
                values = values.astype(float).round(_UNIT_DECIMALS[unit])
            columns[name + _UNIT_SUFFIXES.get(unit, "")] = values
    return pd.DataFrame(columns)


def read_estimates(source: TableSource) -> tuple[xr.Dataset, pd.DataFrame]:
    """Return the estimates in a table, and the columns that the user added, as text."""
    table = Table.from_source(source, _SPEC)
    if not len(table):
        raise InputError(f"{table.name} holds no estimates.")
    arrays = {"hydrophone": table.get_text("hydrophone"), "time": table.parse_times("time")}
    if (arrays["time"] == arrays["time"].astype("M8[s]")).all():
        table.raise_if_invalid(
            "time",
            pd.DataFrame(arrays).duplicated(),
            "occurs twice on a hydrophone. The times seem to be rounded, as by a spreadsheet: use "
            "the file as it was written",
        )
    arrays |= {
        name: _parse_column(table, name) for name in _VALUE_COLUMNS if _has_column(table, name)
    }
    estimates = schema.ESTIMATES.build_dataset({}, **arrays)
    estimates.encoding["source"] = table.name
    extra_columns = pd.DataFrame(
        {
            name: table.get_portable_cells(name).reset_index(drop=True)
            for name, heading in table.headings.items()
            if name not in arrays and (heading.text or not table.is_blank(name).all())
        }
    )
    return estimates, extra_columns.rename(columns=lambda name: table.headings[name].text)


def _has_column(table: Table, name: str) -> bool:
    """A target that no model learns, such as depth, is the user's column unless it has bounds."""
    is_unlearned_target = name in TARGETS and name not in LABEL_TARGETS
    return name in table and (not is_unlearned_target or f"{name}_low" in table)


def _parse_column(table: Table, name: str) -> np.ndarray:
    if name in _TEXT_COLUMNS:
        return table.get_text(name, required=False)
    values = table.parse_numbers(name, required=False)
    if name not in _INTEGER_COLUMNS:
        return values
    table.raise_if_invalid(name, np.abs(values) > _MAX_INTEGER, "is too large")
    return np.nan_to_num(values, nan=-1).astype(np.int64)
