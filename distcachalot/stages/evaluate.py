"""Score models on labelled clicks."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.targets import TARGETS
from distcachalot.core.training_site import MULTIPATH_SOURCE
from distcachalot.errors import InputError
from distcachalot.execution.narrowband_files import exclude_narrowband_clicks
from distcachalot.execution.progress import logger
from distcachalot.io.migrations import migrate_model
from distcachalot.io.paths import Location, create_temporary_directory
from distcachalot.io.profiles import SoundSpeedSource
from distcachalot.io.sites import read_optional_site
from distcachalot.io.tables import TableSource
from distcachalot.model import TrainedModel
from distcachalot.regression.evaluation import compute_range_edges, score_estimates
from distcachalot.settings import DEFAULT_SOUND_SPEED_METRES_PER_SECOND, MultipathSettings
from distcachalot.stages.locate import locate
from distcachalot.stages.track import track

Models = xr.Dataset | Sequence[xr.Dataset] | Mapping[str, xr.Dataset]


def evaluate(
    models: Models,
    clicks: xr.Dataset,
    hydrophones: TableSource | None = None,
    settings: MultipathSettings | None = None,
    *,
    sound_speed: SoundSpeedSource = DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    work_store: Location | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Compare the estimates of one or more models with the labels of clicks.

    Parameters
    ----------
    models : xarray.Dataset, or a sequence or mapping of them
        Models from `train` or `open_model`. The keys of a mapping name them in the result.
    clicks : xarray.Dataset
        Labelled clicks that the models were not trained on.
    hydrophones : str, path-like or pandas.DataFrame, optional
        Columns hydrophone, depth and water_depth, to also score the estimates that use echoes.
    settings : MultipathSettings, optional
        Settings to use instead of the defaults.
    sound_speed : float, str, path-like or pandas.DataFrame, default 1500
        Speed in m/s, or any other source of `read_sound_speed_profile`.
    work_store : str or path-like, optional
        Directory for completed chunks. A repeated call resumes from it. A cluster of several hosts
        requires one that all can access.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    pandas.DataFrame
        ``rmse``, ``median_error``, ``bias``, the ``coverage`` of the 90% intervals and the fraction
        ``flagged``, over all labelled clicks. There is a row for each ``model``, ``method``,
        ``target`` and ``subset``: all clicks, a bin of true range, or a basis. ``attrs["notes"]``
        has the reasons for caution.

    Other Parameters
    ----------------
    seabed_slope : float, default 1.0
        Typical slope of the seabed around the hydrophones, in degrees. It widens the intervals.

    Raises
    ------
    InputError
        If the clicks have no label that a model estimates, or if `locate` refuses them.
    """
    settings = MultipathSettings.from_overrides(settings, **overrides)
    schema.CLICKS.check_dataset(clicks)
    source_name = schema.get_source_name(clicks)
    if not any(target in clicks and clicks[target].notnull().any() for target in TARGETS):
        raise InputError(f"The clicks in {source_name} have no labels. Run label on them first.")
    named_models = _name_models(models)
    site = read_optional_site(
        hydrophones, np.unique(clicks.hydrophone.values), sound_speed, settings
    )
    edges = compute_range_edges(clicks)
    tables, notes = [], _describe_labels(clicks)
    with create_temporary_directory(None) as temporary_directory:
        cache_path = work_store or temporary_directory  # so that the clicks are encoded once
        for name, model in named_models.items():
            trained_model = TrainedModel.from_dataset(migrate_model(model))
            usable_clicks = exclude_narrowband_clicks(trained_model, clicks)
            estimates = {"waveform": locate(model, usable_clicks, work_store=cache_path)}
            if "time" in clicks.variables and clicks.time.notnull().all():
                estimates["waveform, tracked"] = track(estimates["waveform"])
            if site:
                options: dict[str, Any] = {"sound_speed": sound_speed, "work_store": cache_path}
                fused = locate(model, usable_clicks, hydrophones, settings, **options)
                estimates |= {"waveform and echoes": fused} if "basis" in fused else {}
            scores = {
                (name, method): score_estimates(values, usable_clicks, edges)
                for method, values in estimates.items()
            }
            tables.append(pd.concat(scores, names=["model", "method", None]))
            if tables[-1].empty:
                raise InputError(f"{source_name} has no label that the model {name!r} estimates.")
            notes += _describe_overlap(name, model, clicks)
    for note in notes:
        logger.warning(note)
    table = pd.concat(tables).reset_index(["model", "method"]).reset_index(drop=True)
    table.attrs["notes"] = notes
    return table


def _name_models(models: Models) -> dict[str, xr.Dataset]:
    if isinstance(models, xr.Dataset):
        return {"model": models}
    if not models:
        raise InputError("At least one model is required.")
    if isinstance(models, Mapping):
        return dict(cast(Mapping[str, xr.Dataset], models))  # a dataset is a mapping too
    return {f"model {number}": model for number, model in enumerate(models, 1)}


def _describe_labels(clicks: xr.Dataset) -> list[str]:
    if MULTIPATH_SOURCE not in schema.get_click_values(clicks, "label_source", ""):
        return []
    return [
        "Some labels are multipath fixes. Estimates that use the same echoes agree with them, "
        "whatever their true error."
    ]


def _describe_overlap(name: str, model: xr.Dataset, clicks: xr.Dataset) -> list[str]:
    """A click is recognized by its time and SNR, which `train` stores for each labelled one."""
    if not all("time" in data.variables and "snr" in data for data in (model, clicks)):
        return []
    training_keys, keys = (
        pd.MultiIndex.from_arrays([data.time.values, data.snr.values]) for data in (model, clicks)
    )
    if overlap_count := keys.isin(training_keys).sum():
        return [
            f"The model {name!r} was trained on {overlap_count:,} of these {len(keys):,} clicks, "
            "so its scores are optimistic."
        ]
    return []
