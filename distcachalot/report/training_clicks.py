"""The check that a report pairs a model with the clicks that it was trained on."""

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.errors import InputError
from distcachalot.execution.concatenation import (
    Surveys,
    combine_surveys,
    compute_clicks_digest,
    concatenate_surveys,
)
from distcachalot.provenance import Provenance

_COMPARED_VARIABLES = ("hydrophone", "time", "snr")


def match_training_clicks(model: xr.Dataset, surveys: Surveys) -> xr.Dataset:
    """Return `surveys` as training saw them, or raise `InputError` if `model` is from others.

    A model without a digest of its waveforms is compared by its per-click variables alone.
    """
    expected_digest = model.attrs.get("clicks_digest")
    clicks = combine_surveys(surveys) if expected_digest else concatenate_surveys(surveys)
    Provenance.from_dataset(model).click_format.check_compatible(clicks, "the model")
    click_count, expected_count = clicks.sizes["click"], model.attrs["n_clicks"]
    if click_count != expected_count:
        cause = f"there are {click_count:,} of them, and it was trained on {expected_count:,}"
    elif expected_digest and compute_clicks_digest(clicks) != expected_digest:
        cause = "their waveforms differ"
    elif not _has_same_labelled_rows(model, clicks):
        cause = "their labels, hydrophones, times or signal-to-noise ratios differ"
    else:
        return clicks
    raise InputError(
        f"The clicks in {schema.get_source_name(clicks)} are not those that the model was trained "
        f"on: {cause}. Pass its training clicks as `clicks`, in a list if there are several stores."
    )


def _has_same_labelled_rows(model: xr.Dataset, clicks: xr.Dataset) -> bool:
    targets = model.target.values.tolist()
    names = [name for name in _COMPARED_VARIABLES if name in model.variables]
    if not {*targets, *names} <= set(clicks.variables):
        return False
    labels = np.column_stack([clicks[target].values for target in targets])
    labels = np.where(find_picks_without_impulse(clicks)[:, None], np.nan, labels)
    return np.array_equal(
        _hash_labelled_rows(model, names, model.truth.values),
        _hash_labelled_rows(clicks, names, labels),
    )


def _hash_labelled_rows(dataset: xr.Dataset, names: list[str], labels: np.ndarray) -> np.ndarray:
    """Return one hash for each row that has a label, in sorted order."""
    table = pd.DataFrame(labels.astype(float))
    is_labelled = table.notna().any(axis=1)
    for name in names:
        values = dataset[name].values
        table[name] = values.astype({"M": "M8[ns]", "f": "f8"}.get(values.dtype.kind, "O"))
    return np.sort(pd.util.hash_pandas_object(table[is_labelled], index=False))
