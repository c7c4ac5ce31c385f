"""The times of imported clicks: text, seconds since the Unix epoch, or MATLAB datenums."""

from typing import NoReturn

import numpy as np
import pandas as pd

from distcachalot.errors import InputError
from distcachalot.io.tables import Table
from distcachalot.io.tables.columns import Heading

_UNIX_EPOCH_DATENUM_DAYS = 719_529
_YEAR_2000_DATENUM_DAYS = 730_485  # Triton and DetEdit count from it
_DATENUM_LIMITS_DAYS = (693_962, 803_535)  # the years 1900 to 2200
_CENTURY_DAYS = 36_525
_SECONDS_PER_DAY = 86_400
_MAX_DATENUM_STEP_DAYS = 0.05
_MAX_DAY_NUMBER_STEP_DAYS = 1e-3  # as seconds, shorter than any interval between clicks


def convert_click_times(
    source_name: str, file_key: str, values: np.ndarray, is_matlab: bool
) -> np.ndarray:
    """Convert the variable `file_key` of the file `source_name` to datetime64[ns] in UTC."""
    heading = Heading(file_key)
    if values.dtype.kind in "fiu":
        is_detedit = file_key.rpartition(".")[2].lower() == "mtt"
        subject = f"In {source_name}, {file_key!r}"
        values = _convert_to_seconds(subject, values.astype(float), is_matlab, is_detedit)
        heading = Heading(file_key, unit="s")
    cells = pd.DataFrame({"time": values.astype(str)}, index=range(1, len(values) + 1))
    return Table(source_name, cells, headings={"time": heading}).parse_times("time")


def _convert_to_seconds(
    subject: str, values: np.ndarray, is_matlab: bool, is_detedit: bool
) -> np.ndarray:
    is_datenum = (values > _DATENUM_LIMITS_DAYS[0]) & (values < _DATENUM_LIMITS_DAYS[1])
    has_datenum_steps = _compute_median_step(values[is_datenum]) < _MAX_DATENUM_STEP_DAYS
    if is_datenum.any() and (is_detedit or has_datenum_steps or (is_matlab and is_datenum.all())):
        if not is_datenum.all():
            _raise_invalid_datenum(subject, values, is_datenum)
        return (values - _UNIX_EPOCH_DATENUM_DAYS) * _SECONDS_PER_DAY
    if is_detedit:
        is_in_century = (values >= 1) & (values < _CENTURY_DAYS)
        if not is_in_century.all():
            _raise_invalid_datenum(subject, values, is_in_century)
        return (values + _YEAR_2000_DATENUM_DAYS - _UNIX_EPOCH_DATENUM_DAYS) * _SECONDS_PER_DAY
    step = _compute_median_step(values)
    if step < _MAX_DAY_NUMBER_STEP_DAYS and 1 <= np.nanmedian(values) < _DATENUM_LIMITS_DAYS[0]:
        raise InputError(
            f"{subject} has a median step of {step:.2g}, so it appears to count days from an "
            f"unknown date. Convert it to datenums or to seconds; for days from the year 2000, add "
            f"{_YEAR_2000_DATENUM_DAYS}."
        )
    return values


def _compute_median_step(values: np.ndarray) -> float:
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    return float(np.median(steps)) if len(steps) else np.inf


def _raise_invalid_datenum(subject: str, values: np.ndarray, is_valid: np.ndarray) -> NoReturn:
    index = int(is_valid.argmin())
    raise InputError(
        f"{subject} must be MATLAB datenums, but that of click {index + 1} is {values[index]:g}. "
        "Remove the clicks that have no time."
    )
