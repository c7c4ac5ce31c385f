"""Estimate range and depth from the echoes of each click train, without a model."""

from typing import Any

import numpy as np
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.core.estimates import (
    NO_IMPULSE_FLAG,
    NO_MULTIPATH_FLAG,
    flatten_estimates,
    join_flags,
)
from distcachalot.core.pick_summary import (
    PICK_TOLERANCE_SECONDS,
    find_picks_without_impulse,
    select_pick_attrs,
)
from distcachalot.execution.multipath_ranging import (
    check_echograms,
    compute_multipath_records,
    convert_to_estimates,
    number_trains,
)
from distcachalot.execution.progress import logger
from distcachalot.io.paths import Location, as_path
from distcachalot.io.profiles import (
    SoundSpeedSource,
)
from distcachalot.io.sites import log_site_limitations, read_site
from distcachalot.io.tables import TableSource
from distcachalot.localization.multipath import QUANTITIES
from distcachalot.propagation.eigenrays import ECHO_PATHS
from distcachalot.settings import DEFAULT_SOUND_SPEED_METRES_PER_SECOND, MultipathSettings


def locate_by_multipath(
    clicks: xr.Dataset,
    hydrophones: TableSource,
    settings: MultipathSettings | None = None,
    *,
    sound_speed: SoundSpeedSource = DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    work_store: Location | None = None,
    **overrides: Any,
) -> xr.Dataset:
    """Estimate each click's range and depth from its surface and seabed echoes.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks from `detect`, which have echograms.
    hydrophones : str, path-like or pandas.DataFrame
        Columns hydrophone, depth and water_depth, in metres.
    settings : MultipathSettings, optional
        Settings to use instead of the defaults.
    sound_speed : float, str, path-like or pandas.DataFrame, default 1500
        Speed in m/s, or any other source of `read_sound_speed_profile`. With a constant speed, the
        intervals allow for any profile.
    work_store : str or path-like, optional
        Directory for completed blocks. A repeated call resumes from it.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``range``, ``horizontal_range`` and ``depth`` in metres, each with its 90% interval as
        ``_low`` and ``_high``. Also ``flags``, ``multipath_train``, and ``predicted_delay`` for
        each ``path``. A click with no fix has NaN and the flag ``no_multipath``.

    Other Parameters
    ----------------
    seabed_slope : float, default 1.0
        Typical slope of the seabed around the hydrophones, in degrees. It widens the intervals.

    Raises
    ------
    InputError
        If the clicks have no echograms, or if a hydrophone's depth is missing or below its seabed.
    """
    settings = MultipathSettings.from_overrides(settings, **overrides)
    check_echograms(clicks)
    site = read_site(hydrophones, np.unique(clicks.hydrophone.values), sound_speed, settings)
    has_onset = ~find_picks_without_impulse(clicks)
    log_site_limitations(site)
    if not has_onset.all():
        logger.warning(
            f"{(~has_onset).sum():,} picks have no impulse within "
            f"{1000 * PICK_TOLERANCE_SECONDS:g} ms to time their echoes from, so they get no fix."
        )
    cache = ArrayCache(as_path(work_store)) if work_store else None
    records = compute_multipath_records(clicks, has_onset, site, cache)
    estimates = {name: convert_to_estimates(records[name]) for name in QUANTITIES}
    metadata = schema.load_click_metadata(clicks)
    flag_masks = {
        "clipped": metadata.clipped.values.astype(bool),
        NO_IMPULSE_FLAG: ~has_onset,
        NO_MULTIPATH_FLAG: np.isnan(estimates["range"].values),
    }
    return schema.ESTIMATES.build_dataset(
        select_pick_attrs(clicks),
        **schema.get_click_variables(metadata),
        **flatten_estimates(estimates),
        flags=join_flags(flag_masks),
        multipath_train=number_trains(records["train_start"]),
        predicted_delay=records["predicted_delay"],
        path=list(ECHO_PATHS),
        **schema.get_search_variables(clicks),
    )
