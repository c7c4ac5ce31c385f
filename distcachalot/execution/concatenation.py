"""Combine the clicks of several surveys for training, so that each click counts once."""

from collections.abc import Sequence

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.caching.fingerprints import compute_digest
from distcachalot.core import schema
from distcachalot.core.click_format import ClickFormat
from distcachalot.core.names import normalize_names
from distcachalot.errors import InputError
from distcachalot.execution.click_chunks import chunk_waveforms
from distcachalot.execution.encoding import fetch_signatures
from distcachalot.execution.progress import logger
from distcachalot.features.signatures import get_digests
from distcachalot.regression.duplicates import identify_clicks, merge_duplicates

Surveys = xr.Dataset | Sequence[xr.Dataset]

_FILL_VALUES_BY_DTYPE_KIND = {
    "O": "",
    "f": np.nan,
    "M": np.datetime64("NaT", "ns"),
    "b": False,
    "i": -1,
    "u": -1,
}


def concatenate_surveys(surveys: Surveys) -> xr.Dataset:
    """Return all rows of `surveys`, without reading a waveform."""
    surveys = _list_surveys(surveys)
    waveforms = da.concatenate([chunk_waveforms(clicks) for clicks in surveys])
    return _build_clicks(surveys, _load_columns(surveys), waveform=waveforms)


def combine_surveys(surveys: Surveys) -> xr.Dataset:
    """Return each click of `surveys` once, with its `signature`.

    One survey keeps its order. Several are merged by hydrophone and time, as `detect` orders them,
    so that the result does not depend on how the clicks are divided.
    """
    surveys = _list_surveys(surveys)
    survey_signatures = list(map(fetch_signatures, surveys))
    # Of equally labelled copies the first is kept, so the largest survey comes first.
    keys = [(-len(rows), get_digests(rows[:1])[0]) for rows in survey_signatures]
    order = sorted(range(len(surveys)), key=keys.__getitem__)
    sorted_surveys = [surveys[index] for index in order]
    signatures = np.concatenate([survey_signatures[index] for index in order])
    columns = _drop_duplicates(_load_columns(sorted_surveys), signatures, surveys[0])
    if len(surveys) > 1:
        columns = columns.iloc[_compute_merge_order(columns, sorted_surveys)]
    rows = columns["input_row"].to_numpy()
    waveforms = da.concatenate([chunk_waveforms(clicks) for clicks in sorted_surveys])
    if not np.array_equal(rows, np.arange(len(waveforms))):
        waveforms = waveforms[rows]
    return _build_clicks(surveys, columns, waveform=waveforms, signature=signatures[rows])


def drop_duplicate_features(features: xr.Dataset) -> xr.Dataset:
    """Return each click of the result of `encode` once, with its per-click variables loaded."""
    columns = _load_columns([features])
    if "signature" in features:
        columns = _drop_duplicates(columns, fetch_signatures(features), features)
    matrices = features[["features", "cues", "spectrum"]]
    matrices = matrices.drop_vars(list(matrices.coords))
    if len(columns) < features.sizes["click"]:
        matrices = matrices.isel(click=columns["input_row"].to_numpy())
    return matrices.assign(schema.build_variables(**_get_arrays(columns)))


def compute_clicks_digest(clicks: xr.Dataset) -> str:
    """Identify the waveforms of the result of `combine_surveys`, in any order."""
    return compute_digest(np.sort(get_digests(clicks.signature.values)))


def _list_surveys(surveys: Surveys) -> list[xr.Dataset]:
    surveys = [surveys] if isinstance(surveys, xr.Dataset) else list(surveys)
    if not surveys:
        raise InputError("At least one store or dataset of clicks is required.")
    for clicks in surveys:
        schema.CLICKS.check_dataset(clicks)
        first_format = ClickFormat.from_dataset(surveys[0])
        first_format.check_compatible(clicks, schema.get_source_name(surveys[0]))
    return [clicks for clicks in surveys if clicks.sizes["click"]] or surveys[:1]


def _load_columns(surveys: list[xr.Dataset]) -> pd.DataFrame:
    """Return the per-click variables and 'input_row', indexed by source and row in the source."""
    tables = [_load_arrays(clicks) for clicks in surveys]
    dtype_kinds = {name: values.dtype.kind for table in tables for name, values in table.items()}
    columns = {}
    for name, dtype_kind in dtype_kinds.items():
        # A detected click has an impulse.
        fill_value = True if name == "has_impulse" else _FILL_VALUES_BY_DTYPE_KIND[dtype_kind]
        parts = [
            table[name] if name in table else np.full(len(table["hydrophone"]), fill_value)
            for table in tables
        ]
        columns[name] = np.concatenate(parts)
    sizes = [clicks.sizes["click"] for clicks in surveys]
    sources = pd.Categorical(map(schema.get_source_name, surveys)).repeat(sizes)
    index = pd.MultiIndex.from_arrays([sources, np.concatenate(list(map(np.arange, sizes)))])
    return pd.DataFrame(columns | {"input_row": np.arange(sum(sizes))}, index=index)


def _load_arrays(clicks: xr.Dataset) -> dict[str, np.ndarray]:
    metadata = xr.Dataset(schema.get_click_variables(clicks)).compute()
    arrays = {}
    for name, variable in metadata.variables.items():
        values = variable.values
        if name in ("whale", "group"):
            values = normalize_names(values)
        elif values.dtype.kind in "OTU":
            values = values.astype(object)
        elif values.dtype.kind == "S" or name == "hydrophone":
            values = values.astype(str).astype(object)
        arrays[str(name)] = values
    return arrays


def _get_arrays(columns: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: columns[name].to_numpy() for name in columns.columns.drop("input_row")}


def _compute_merge_order(columns: pd.DataFrame, surveys: list[xr.Dataset]) -> np.ndarray:
    """Order the rows by hydrophone and time, and those without times by position in their file.

    The rows of one survey and hydrophone keep their order, so that a chunk of the result is read
    from few chunks of the surveys.
    """
    stop_rows = np.cumsum([clicks.sizes["click"] for clicks in surveys])
    survey_indices = np.searchsorted(stop_rows, columns["input_row"], "right")
    hydrophone_ids = pd.factorize(columns.hydrophone, sort=True)[0]
    keys = [
        pd.Series(columns[name].to_numpy().astype(np.int64))
        .groupby([survey_indices, hydrophone_ids])
        .cummax()
        for name in ("position", "time")
        if name in columns
    ]
    return np.lexsort((*keys, hydrophone_ids))


def _drop_duplicates(
    columns: pd.DataFrame, signatures: np.ndarray, reference: xr.Dataset
) -> pd.DataFrame:
    sample_rate = ClickFormat.from_dataset(reference).sample_rate
    click_ids = identify_clicks(columns, signatures, sample_rate)
    distinct = merge_duplicates(columns, click_ids)
    if duplicate_count := len(columns) - len(distinct):
        logger.warning(
            f"{duplicate_count:,} of the {len(columns):,} clicks in "
            f"{', '.join(columns.index.unique(0))} are duplicates. Each click counts once, which "
            f"leaves {len(distinct):,}."
        )
    return distinct


def _build_clicks(
    surveys: list[xr.Dataset], columns: pd.DataFrame, **matrices: np.ndarray | da.Array
) -> xr.Dataset:
    clicks = schema.CLICKS.build_dataset(surveys[0].attrs, **matrices, **_get_arrays(columns))
    clicks.encoding["source"] = ", ".join(map(schema.get_source_name, surveys))
    return clicks
