"""Conversion of what earlier releases stored to the current format, on reading.

No other module handles an earlier format, and the stored files are not changed.

Version 2 adds variables (`echogram`, `has_impulse`), checksums of a store's metadata, and a digest
of each file in a manifest. The arrays of version 1 need no conversion. A model gains `pooled_rmse`,
`fold`, `error_scale`, `label_span`, and the attributes `grouping_note`, `clicks_digest`, `site` and
`noise_filter`. The settings gain `prefilter` and `patch_weights`.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.targets import TARGETS
from distcachalot.regression.intervals import IntervalFactors
from distcachalot.regression.metrics import compute_pooled_rmse
from distcachalot.regression.splits import GROUPING_DESCRIPTIONS

FORMAT_VERSION = 2

_VERSION_1_SURVEY_KEYS = {
    "hydrophones",
    "minutes",
    "noise_db",
    "sample_rate",
    "seed",
    "surface_echo",
    "together",
    "water_depth",
    "whales",
}
_VERSION_1_SURVEY_TABLES = ("recordings.csv", "hydrophones.csv", "track.csv", "true_clicks.csv")
_WAV_HEADER_BYTES = 44
_VERSION_1_SETTINGS = {"prefilter": "none", "patch_weights": "equal"}
# Wider than for normal errors, because the RMSE is itself estimated from few whales.
_VERSION_1_INTERVAL = IntervalFactors(low=-1.8, high=1.8, bias=0.9)


def migrate_store_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the root attributes of a store in the current format, unless it is a later one."""
    if attributes["format_version"] == 1:
        return _migrate_settings(attributes) | {"format_version": 2, "checksums": {}}
    return attributes


def migrate_model(model: xr.Dataset) -> xr.Dataset:
    """Return a model with the intervals of its regression, for prediction.

    Those of version 1 are for its echo refiner, which is not applied. It also stored the RMSE
    before refinement, from which they are computed for normal errors.
    """
    if "refiner_plain_width" not in model:
        return model
    rmse = model.refiner_plain_width.values
    variables = schema.build_variables(
        error_scale=np.column_stack([rmse, np.zeros_like(rmse)]),
        label_span=np.nanquantile(model.truth.values, [0, 1], axis=0).T,
    )
    if {"echo", "seabed"} & set(model.attrs["settings"]["cues"]):
        variables |= schema.build_variables(interval=np.tile(_VERSION_1_INTERVAL, (len(rmse), 1)))
    return model.assign(variables).assign_attrs(_migrate_settings(model.attrs))


def migrate_scores(validation: xr.Dataset) -> xr.Dataset:
    """Add `pooled_rmse` and `grouping_note` to a model or to the result of cross-validation.

    Version 1 has the held-out estimates of the model with grouped folds only, so the rest is NaN.
    """
    if "pooled_rmse" in validation:
        return validation
    pooled_rmse = xr.full_like(validation.armse.compute(), np.nan)
    names, indices = np.unique(validation.hydrophone.values, return_inverse=True)
    for target in validation.target.values:
        clicks = validation.sel(target=target)
        errors = TARGETS[target].compute_errors(clicks.held_out.values, clicks.truth.values)
        pooled_rmse.loc[target, "model", "grouped"] = compute_pooled_rmse(
            errors, indices, len(names)
        )
    grouping_note = GROUPING_DESCRIPTIONS[validation.attrs["grouping"]]
    return validation.assign(pooled_rmse=pooled_rmse).assign_attrs(grouping_note=grouping_note)


def migrate_manifest(record: dict[str, Any], manifest_name: str) -> dict[str, Any]:
    """Return the content of a table's sidecar or of `survey.json` in the current format."""
    if {"made_from", "sha256"} <= record.keys():
        files = {manifest_name.removesuffix(".json"): f"*:{record['sha256']}"}
        details = {key: value for key, value in record.items() if key != "sha256"}
        return details | {"name": manifest_name, "files": files}
    if record.keys() == _VERSION_1_SURVEY_KEYS:
        files = _describe_version_1_survey_files(record)
        return record | {"made_from": "", "name": manifest_name, "files": files}
    return record


def _migrate_settings(attributes: dict[str, Any]) -> dict[str, Any]:
    if "settings" not in attributes:
        return attributes
    return attributes | {"settings": _VERSION_1_SETTINGS | attributes["settings"]}


def _describe_version_1_survey_files(settings: dict[str, Any]) -> dict[str, str]:
    """No digests were stored, so a WAV file is recognized by its size and a table by its name."""
    files = dict.fromkeys(_VERSION_1_SURVEY_TABLES, "*")
    sample_rate = settings["sample_rate"]
    sample_count, file_length = round(60 * settings["minutes"] * sample_rate), 120 * sample_rate
    for start in range(0, sample_count, file_length):
        start_time = pd.Timestamp("2024-06-01T12:00") + pd.Timedelta(seconds=start // sample_rate)
        size_bytes = _WAV_HEADER_BYTES + 2 * min(file_length, sample_count - start)
        for index in range(settings["hydrophones"]):
            files[f"audio/H{index + 1}_{start_time:%Y%m%d_%H%M%S}.wav"] = f"{size_bytes}:*"
    return files
