"""Estimate range, depth and azimuth with a trained model and the geometry of the echoes."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.core.estimates import flatten_estimates, join_flags
from distcachalot.core.pick_summary import select_pick_attrs
from distcachalot.execution.fusion import fuse_prediction
from distcachalot.execution.narrowband_files import exclude_narrowband_clicks
from distcachalot.execution.prediction import predict_from_waveforms
from distcachalot.execution.progress import logger
from distcachalot.io.migrations import migrate_model
from distcachalot.io.paths import Location, as_path
from distcachalot.io.profiles import SoundSpeedSource
from distcachalot.io.sites import log_site_limitations, read_optional_site
from distcachalot.io.tables import TableSource
from distcachalot.model import TrainedModel
from distcachalot.settings import (
    DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    ECHO_CUES,
    MultipathSettings,
)


def locate(
    model: xr.Dataset,
    clicks: xr.Dataset,
    hydrophones: TableSource | None = None,
    settings: MultipathSettings | None = None,
    *,
    sound_speed: SoundSpeedSource = DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    work_store: Location | None = None,
    **overrides: Any,
) -> xr.Dataset:
    """Estimate each click's range and azimuth and, with `hydrophones`, its depth.

    With `hydrophones`, the model's estimates from the waveform are joined along each click train
    with the echoes that its `cues` name. Without it, no geometry is assumed.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`.
    clicks : xarray.Dataset
        Clicks with the sample rate, click length and onset of the model's training clicks.
    hydrophones : str, path-like or pandas.DataFrame, optional
        Columns hydrophone, depth and water_depth, in metres.
    settings : MultipathSettings, optional
        Settings to use instead of the defaults.
    sound_speed : float, str, path-like or pandas.DataFrame, default 1500
        Speed in m/s, or any other source of `read_sound_speed_profile`.
    work_store : str or path-like, optional
        Directory for completed chunks. A repeated call resumes from it.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        For each target ``t``, in metres or degrees: ``t``, its 90% prediction interval ``t_low``
        and ``t_high``, and ``t_bias``, the standard error common to a click train. Also ``flags``
        and, where echoes are used, ``depth``, ``basis`` and ``multipath_train``.
        A file that lacks over a tenth of the model's band is named in ``faulty_file``, and its
        clicks and effort are omitted.

    Other Parameters
    ----------------
    seabed_slope : float, default 1.0
        Typical slope of the seabed around the hydrophones, in degrees. It widens the intervals.

    Raises
    ------
    InputError
        If the click format does not match the model, if no file has the bandwidth that it needs,
        or if `hydrophones` is invalid.
    """
    settings = MultipathSettings.from_overrides(settings, **overrides)
    trained_model = TrainedModel.from_dataset(migrate_model(model))
    schema.CLICKS.check_dataset(clicks)
    trained_model.provenance.click_format.check_compatible(clicks, schema.get_source_name(model))
    clicks = exclude_narrowband_clicks(trained_model, clicks)
    names = np.unique(clicks.hydrophone.values)
    site = read_optional_site(hydrophones, names, sound_speed, settings) if len(names) else None
    if hydrophones is not None and len(names) and not site:
        logger.warning("`hydrophones` has no column depth, so no echoes are used.")
    metadata = schema.load_click_metadata(clicks)
    cache = ArrayCache(as_path(work_store)) if work_store else None
    map_predictor = partial(predict_from_waveforms, clicks=clicks, model=model, cache=cache)
    moorings = site.hydrophones.moorings if site else {}
    prediction = trained_model.predict(metadata, map_predictor, moorings)
    fusion_variables: dict[str, np.ndarray] = {}
    if site and _can_use_echoes(trained_model, clicks):
        log_site_limitations(site)
        prediction, fusion_variables = fuse_prediction(
            prediction, trained_model, clicks, site, cache
        )
    return schema.ESTIMATES.build_dataset(
        {"grouping": trained_model.grouping} | select_pick_attrs(clicks),
        **schema.get_click_variables(metadata),
        **flatten_estimates(prediction.estimates),
        **fusion_variables,
        flags=join_flags(prediction.flag_masks),
        **schema.get_search_variables(clicks),
    )


def _can_use_echoes(model: TrainedModel, clicks: xr.Dataset) -> bool:
    if set(ECHO_CUES).isdisjoint(model.provenance.settings.cues):
        cause = "the model's `cues` include neither echo nor seabed"
    elif "echogram" not in clicks:
        cause = (
            f"{schema.get_source_name(clicks)} has no echograms. Run detect on the recordings "
            "to get them"
        )
    elif "time" not in clicks.variables:
        cause = f"the clicks in {schema.get_source_name(clicks)} have no times"
    else:
        return True
    logger.warning(f"The estimates are from the waveform alone, because {cause}.")
    return False
