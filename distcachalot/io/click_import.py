"""Validation and conversion of clicks that another program extracted."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.click_format import UNKNOWN_ONSET_SAMPLE
from distcachalot.core.targets import LABEL_TARGETS, TARGETS, TargetSpec
from distcachalot.core.waveforms import check_finite_waveforms, compute_peak_levels
from distcachalot.errors import InputError, format_names
from distcachalot.io.array_files import load_arrays
from distcachalot.io.click_times import convert_click_times
from distcachalot.io.paths import Location, resolve_existing_path
from distcachalot.settings.detection import MAX_CLICK_SAMPLE_COUNT

_TEXT_VARIABLES = ("hydrophone", "whale", "group")
_PER_CLICK_VARIABLES = (*_TEXT_VARIABLES, *LABEL_TARGETS, "time")
_IMPORTABLE_VARIABLES = ("waveform", "sample_rate", "onset_sample", *_PER_CLICK_VARIABLES)
_VARIABLE_ALIASES = {
    "msn": "waveform",  # DetEdit
    "mtt": "time",  # DetEdit
    "fs": "sample_rate",
    "waveforms": "waveform",
}
_NUMERIC_DTYPE_KINDS = "fiu"
_MAX_SCALED_ITEM_BYTES = 4  # no recorder has wider samples


def import_clicks(
    file: Location,
    *,
    variables: Mapping[str, str] | None = None,
    sample_rate: float | None = None,
    onset_sample: int | None = None,
    clicks_in: Literal["rows", "columns"] | None = None,
) -> xr.Dataset:
    """Read extracted clicks from a NumPy or MATLAB file.

    Parameters
    ----------
    file : str or path-like
        An ``.npz`` file, or a ``.mat`` file of version 5 or 7.3, with the matrix ``waveform``.
        It may also have ``sample_rate``, ``onset_sample`` and, with one value per click or one
        for all clicks, ``hydrophone``, ``whale``, ``group``, ``time`` and the labels that `label`
        computes, such as ``range`` (m) and ``azimuth`` (degrees). An unknown label is NaN.
        Times are text, seconds since the Unix epoch or MATLAB datenums. DetEdit's ``MTT`` can
        count from the year 2000.
    variables : mapping of str to str, optional
        The file's name for each of the variables above, such as
        ``{"waveform": "x", "range": "data.dist"}``. A dot selects a field of a struct. ``fs``,
        ``waveforms``, and DetEdit's ``MSN`` and ``MTT`` are recognized without a mapping.
    sample_rate : float, optional
        Sample rate in Hz. It overrides the file's value, and is required if the file has none.
    onset_sample : int, optional
        Index of the onset in each waveform. It overrides the file's value. A model needs it to be
        applied to audio.
    clicks_in : {"rows", "columns"}, optional
        The orientation of the waveform matrix. By default, clicks are in rows, unless the length
        of the per-click variables matches only the column count.

    Returns
    -------
    xarray.Dataset
        Clicks with ``waveform(click, sample)``, ``hydrophone``, ``file``, ``position``, ``level``
        and the file's per-click variables. Integer samples of up to 32 bits are scaled to
        [−1, 1). Unsigned angles such as ``azimuth`` are folded into [0°, 180°], and directions
        such as ``bearing`` are wrapped into [0°, 360°). The attribute ``onset_sample`` is −1 if
        the onset is unknown.

    Raises
    ------
    InputError
        If the file is missing or damaged, a required variable is missing, a sample is not finite,
        or a variable has an invalid shape or value.
    """
    path = resolve_existing_path(file)
    source_name = str(file)
    file_arrays = load_arrays(path, source_name)
    file_keys = _map_variables(source_name, file_arrays, variables or {})
    arrays = {name: np.asarray(file_arrays[file_key]) for name, file_key in file_keys.items()}
    sample_rate = _resolve_sample_rate(source_name, arrays, sample_rate)
    columns = {
        name: np.atleast_1d(np.squeeze(arrays[name]))
        for name in _PER_CLICK_VARIABLES
        if name in arrays
    }
    waveforms = _convert_waveforms(source_name, arrays["waveform"], columns, clicks_in)
    click_count, click_length = waveforms.shape
    is_matlab = path.suffix.lower() == ".mat"
    click_variables: dict[str, Any] = {"hydrophone": [path.stem] * click_count}
    for name, column in columns.items():
        if column.shape not in ((1,), (click_count,)):
            raise InputError(
                f"{source_name} has {click_count} clicks, but {name!r} has the shape "
                f"{column.shape}; expected one value per click, or one for all clicks."
            )
        values = np.resize(column, click_count)
        if name in _TEXT_VARIABLES:
            click_variables[name] = _convert_text(values)
        elif name == "time":
            click_variables[name] = convert_click_times(
                source_name, file_keys[name], values, is_matlab
            )
        else:
            click_variables[name] = _convert_labels(source_name, TARGETS[name], values)
    attrs = {
        "sample_rate": sample_rate,
        "onset_sample": _resolve_onset_sample(source_name, arrays, onset_sample, click_length),
        "imported_from": path.name,
    }
    clicks = schema.CLICKS.build_dataset(
        attrs,
        waveform=waveforms,
        file=[str(path)] * click_count,
        position=np.arange(click_count),
        level=compute_peak_levels(waveforms),
        **click_variables,
    )
    clicks.encoding["source"] = source_name
    return clicks


def _map_variables(
    source_name: str, file_arrays: dict[str, Any], variables: Mapping[str, str]
) -> dict[str, str]:
    """Return the file's key for each standard name. `variables` overrides the default mapping."""
    candidates: dict[str, list[str]] = {}
    for file_key in file_arrays:
        field_name = file_key.rpartition(".")[2].lower()
        name = _VARIABLE_ALIASES.get(field_name, field_name)
        if name in _IMPORTABLE_VARIABLES and name not in variables:
            candidates.setdefault(name, []).append(file_key)
    file_keys = {"waveform": "waveform"}  # it is required, so its absence is reported
    for name, keys in candidates.items():
        if name not in keys and not all(
            np.array_equal(file_arrays[keys[0]], file_arrays[key]) for key in keys[1:]
        ):
            raise InputError(
                f"{source_name} has several variables for {name!r}: {format_names(keys)}. "
                "Use `variables` to select one."
            )
        file_keys[name] = name if name in keys else keys[0]
    file_keys.update(variables)
    for name, file_key in file_keys.items():
        if name not in _IMPORTABLE_VARIABLES:
            raise InputError(
                f"Unknown key {name!r} in `variables`; "
                f"expected one of {', '.join(map(repr, _IMPORTABLE_VARIABLES))}."
            )
        if file_key not in file_arrays:
            raise InputError(
                f"{source_name} has no variable {file_key!r}; it has "
                f"{', '.join(map(repr, file_arrays)) or 'none'}. "
                f"Use `variables` to map {name!r} to its name in the file."
            )
    if unused_keys := [key for key in file_arrays if key not in file_keys.values()]:
        logging.getLogger("distcachalot").warning(
            f"Variables of {source_name} that are not used: {format_names(unused_keys)}."
        )
    return file_keys


def _is_single_number(values: np.ndarray) -> bool:
    is_numeric = values.dtype.kind in _NUMERIC_DTYPE_KINDS
    return is_numeric and len(set(values)) == 1 and bool(np.isfinite(values[0]))


def _resolve_sample_rate(
    source_name: str, arrays: dict[str, np.ndarray], sample_rate: float | None
) -> float:
    rates = np.ravel(sample_rate or arrays.get("sample_rate", np.nan))
    if not _is_single_number(rates) or rates[0] <= 0:
        raise InputError(
            f"{source_name} needs a single positive sample rate. Set `sample_rate`, in Hz."
        )
    return float(rates[0])


def _resolve_onset_sample(
    source_name: str, arrays: dict[str, np.ndarray], onset_sample: int | None, click_length: int
) -> int:
    if onset_sample is None:
        onsets = np.ravel(arrays.get("onset_sample", UNKNOWN_ONSET_SAMPLE))
        if not _is_single_number(onsets):
            raise InputError(
                f"'onset_sample' in {source_name} must be one number for all clicks. Align the "
                "clicks, or set `onset_sample`."
            )
        onset_sample = int(onsets[0])
    if not UNKNOWN_ONSET_SAMPLE <= onset_sample < click_length:
        raise InputError(
            f"`onset_sample` must be between 0 and {click_length - 1}, because the clicks in "
            f"{source_name} have {click_length} samples; got {onset_sample}."
        )
    return onset_sample


def _convert_waveforms(
    source_name: str, matrix: np.ndarray, columns: dict[str, np.ndarray], clicks_in: str | None
) -> np.ndarray:
    """Return float32 waveforms with shape (click, sample), relative to full scale."""
    matrix = np.atleast_2d(matrix)
    if matrix.ndim != 2 or matrix.dtype.kind not in _NUMERIC_DTYPE_KINDS or not matrix.size:
        raise InputError(
            f"The waveforms in {source_name} must be a non-empty matrix of real numbers; "
            f"got dtype {matrix.dtype} and shape {matrix.shape}."
        )
    if clicks_in is None:
        click_counts = {column.size for column in columns.values()} - {1}
        row_count, column_count = matrix.shape
        is_transposed = column_count in click_counts and row_count not in click_counts
    else:
        is_transposed = clicks_in == "columns"
    matrix = matrix.T if is_transposed else matrix
    if matrix.shape[1] > MAX_CLICK_SAMPLE_COUNT:
        raise InputError(
            f"The clicks in {source_name} have {matrix.shape[1]:,} samples, but the limit is "
            f"{MAX_CLICK_SAMPLE_COUNT:,}. Shorten them, or set `clicks_in` if the matrix is "
            "transposed."
        )
    waveforms = np.ascontiguousarray(matrix, np.float32)
    if matrix.dtype.kind in "iu" and matrix.dtype.itemsize <= _MAX_SCALED_ITEM_BYTES:
        waveforms /= 2.0 ** (8 * matrix.dtype.itemsize - 1)
        if matrix.dtype.kind == "u":
            waveforms -= 1  # as in an 8-bit WAV file, silence is the middle of the range
    check_finite_waveforms(waveforms, source_name)
    return waveforms


def _convert_text(values: np.ndarray) -> list[str]:
    if values.dtype.kind in _NUMERIC_DTYPE_KINDS:
        return ["" if np.isnan(value) else f"{value:.15g}" for value in values]
    texts = [value.decode() if isinstance(value, bytes) else str(value) for value in values]
    return [text.strip() for text in texts]


def _get_label_limits(target: TargetSpec) -> tuple[float, float]:
    """Return the minimum and maximum input value. An angle may be signed, or in [0°, 360°]."""
    if target.is_length:
        return 0, target.max_value
    return -target.max_value, 360


def _convert_labels(source_name: str, target: TargetSpec, values: np.ndarray) -> np.ndarray:
    minimum, maximum = _get_label_limits(target)
    requirement = (
        f"In {source_name}, {target.name!r} must be numbers from {minimum:g} to {maximum:g}, "
        "or NaN if unknown"
    )
    if values.dtype.kind not in _NUMERIC_DTYPE_KINDS:
        raise InputError(f"{requirement}; got dtype {values.dtype}.")
    labels = values.astype(float)
    is_invalid = (labels < minimum) | (labels > maximum) | np.isinf(labels)
    if is_invalid.any():
        raise InputError(f"{requirement}; got {labels[is_invalid][0]:g}.")
    if target.is_length:
        return labels
    if target.is_circular:
        return labels % 360
    # The waveform is the same to the whale's left and right, so the sign is discarded.
    return np.abs((labels + 180) % 360 - 180)
