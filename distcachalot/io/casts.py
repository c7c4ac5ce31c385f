"""Oceanographic casts in the formats of instruments and archives, as tables of text."""

import io
import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.errors import InputError
from distcachalot.io.tables import Table

_SEABIRD_HEADING_PATTERNS = {
    "depth": r"dep(S|FM|SM)$",
    "pressure": r"pr(d?M|DM|SM)?$",
    "temperature": r"(t0?[69][08]C?|tv2[69][08]C|t4[69][08]C)$",
    "salinity": r"sal00$",
    "sound_speed": r"sv[CDW]M$",
}
_XBT_HEADING_PATTERNS = {"depth": r"Depth \(m\)", "sound_speed": r"Sound Velocity \(m/s\)"}
_EXCHANGE_HEADING_PATTERNS = {
    "pressure": "CTDPRS$",
    "temperature": "CTDTMP$",
    "salinity": "CTDSAL$",
}
_EXCHANGE_FLAG_HEADING_PATTERNS = {
    column: pattern.replace("$", "_FLAG_W")
    for column, pattern in _EXCHANGE_HEADING_PATTERNS.items()
}
_EXCHANGE_BAD_FLAGS = ("3", "4", "5", "9")
_ARGO_VARIABLES = {"pressure": "PRES", "temperature": "TEMP", "salinity": "PSAL"}
_ARGO_BAD_FLAGS = (b"3", b"4", b"9")


def parse_cast(source_name: str, content: bytes) -> Table | None:
    """Parse a Sea-Bird, XBT, Argo or WHP-Exchange cast. Return None for any other format."""
    suffix = PurePath(source_name).suffix.lower()
    if suffix == ".nc":
        return _parse_argo_cast(source_name, content)
    # The text formats are ASCII, except for unit symbols in their headers.
    text = io.TextIOWrapper(io.BytesIO(content), encoding="latin-1").read()
    if suffix == ".cnv":
        return _parse_seabird_cast(source_name, text)
    if suffix == ".edf":
        return _parse_xbt_cast(source_name, text)
    if re.search(r"^CTDPRS,", text, re.MULTILINE):
        return _parse_exchange_cast(source_name, text)
    return None


def _parse_seabird_cast(source_name: str, text: str) -> Table:
    headings = re.findall(r"^# name \d+ = ([^:]+):", text, re.MULTILINE)
    lines = _find_data_lines(source_name, text, r"\*END\*")
    rows = {line_number: line.split() for line_number, line in lines}
    cells = _select_columns(source_name, rows, headings, _SEABIRD_HEADING_PATTERNS)
    bad_flags = re.findall(r"^# bad_flag = (\S+)", text, re.MULTILINE)
    return Table(source_name, cells.mask(cells.isin(bad_flags), ""))


def _parse_xbt_cast(source_name: str, text: str) -> Table:
    headings = re.findall(r"^Field\d+\s*:\s*(.*)", text, re.MULTILINE)
    lines = _find_data_lines(source_name, text, r"// Data\s*$")
    rows = {line_number: line.split() for line_number, line in lines}
    return Table(source_name, _select_columns(source_name, rows, headings, _XBT_HEADING_PATTERNS))


def _parse_exchange_cast(source_name: str, text: str) -> Table:
    headings = _split_exchange_line(re.findall(r"^CTDPRS,.*", text, re.MULTILINE)[0])
    lines = _find_data_lines(source_name, text.partition("END_DATA")[0], "CTDPRS,")
    sample_lines = lines[1:]  # the first line has the units
    rows = {line_number: _split_exchange_line(line) for line_number, line in sample_lines}
    flags = _select_columns(source_name, rows, headings, _EXCHANGE_FLAG_HEADING_PATTERNS)
    is_flagged = flags.isin(_EXCHANGE_BAD_FLAGS).any(axis=1)
    cells = _select_columns(source_name, rows, headings, _EXCHANGE_HEADING_PATTERNS)[~is_flagged]
    latitudes = re.findall(r"^LATITUDE\s*=\s*(\S+)", text, re.MULTILINE)
    return Table(source_name, cells.assign(latitude=latitudes[0] if latitudes else ""))


def _split_exchange_line(line: str) -> list[str]:
    return [cell.strip() for cell in line.rstrip(", ").split(",")]


def _parse_argo_cast(source_name: str, content: bytes) -> Table:
    try:
        stream = io.BytesIO(content)
        cast = xr.load_dataset(stream, engine="scipy", decode_times=False).isel(N_PROF=0)
        is_real_time = cast["DATA_MODE"].item() == b"R"  # such a profile has no adjusted values
        columns = {}
        for column, raw_variable in _ARGO_VARIABLES.items():
            variable = raw_variable if is_real_time else f"{raw_variable}_ADJUSTED"
            is_flagged = cast[f"{variable}_QC"].isin(_ARGO_BAD_FLAGS)
            columns[column] = np.where(is_flagged, np.nan, cast[variable])
        cells = pd.DataFrame(columns).assign(latitude=cast["LATITUDE"].item())
    except (ValueError, TypeError, KeyError, IndexError):
        raise InputError(
            f"{source_name} is not an Argo profile in NetCDF 3 with the variables 'PRES', "
            "'TEMP' and 'PSAL'. Export it as a CSV table."
        ) from None
    return Table(source_name, cells.set_axis(cells.index + 1).map(str))


def _find_data_lines(source_name: str, text: str, header_end_pattern: str) -> list[tuple[int, str]]:
    """Return the line number and text of each non-empty line after the header."""
    lines = list(enumerate(text.split("\n"), start=1))
    for header_line_number, header_line in lines:
        if re.match(header_end_pattern, header_line):
            data_lines = lines[header_line_number:]
            return [(line_number, line) for line_number, line in data_lines if line.strip()]
    raise InputError(
        f"{source_name} has no end-of-header line, so it is truncated or in another format."
    )


def _select_columns(
    source_name: str,
    rows: dict[int, list[str]],
    headings: Sequence[str],
    heading_patterns: dict[str, str],
) -> pd.DataFrame:
    """Return the first column that matches each of `heading_patterns`, under the pattern's key."""
    for line_number, row in rows.items():
        if len(row) != len(headings):
            raise InputError(
                f"{source_name}, line {line_number}: "
                f"expected {len(headings)} values; got {len(row)}."
            )
    columns = {}
    for column, pattern in heading_patterns.items():
        for index, heading in enumerate(headings):
            if re.match(pattern, heading.strip()):
                columns[column] = [row[index] for row in rows.values()]
                break
    return pd.DataFrame(columns, list(rows), dtype=str)
