"""Label clicks from a known track, or from their own echoes."""

from typing import Any

import numpy as np
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.execution.multipath_labelling import compute_multipath_labels
from distcachalot.execution.multipath_ranging import check_echograms
from distcachalot.execution.track_labelling import compute_labels_from_track
from distcachalot.io.paths import Location, as_path
from distcachalot.io.profiles import (
    SoundSpeedSource,
    log_profile_extension,
    read_sound_speed_profile,
)
from distcachalot.io.sites import log_site_limitations, read_site
from distcachalot.io.tables import TableSource
from distcachalot.io.track_tables import read_tracks_and_hydrophones
from distcachalot.settings import DEFAULT_SOUND_SPEED_METRES_PER_SECOND, MultipathSettings


def label(
    clicks: xr.Dataset,
    track: TableSource | None = None,
    hydrophones: TableSource | None = None,
    settings: MultipathSettings | None = None,
    *,
    multipath: bool = False,
    sound_speed: SoundSpeedSource = DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    work_store: Location | None = None,
    **overrides: Any,
) -> xr.Dataset:
    """Label each click with the position and orientation of the whale that emitted it.

    With `track`, impossible fixes are left out, a noisy track is smoothed, and the track is
    compared with the clicks' echo delays and with their arrival times on different hydrophones.
    Those also tell simultaneous whales apart. With `multipath`, the confident fixes of
    `locate_by_multipath` are the labels, and there are no angles.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with times.
    track : str, path-like or pandas.DataFrame, optional
        Columns time (of emission), x, y, depth and optionally whale, as from `multilaterate`.
        Lengths are in metres. Both tables can have latitude and longitude instead of x and y.
    hydrophones : str, path-like or pandas.DataFrame
        Columns hydrophone, x, y, depth, and optionally water_depth, sensitivity_db and
        clock_offset_s. `multipath` requires water_depth, and no x and y.
    settings : MultipathSettings, optional
        Settings of `multipath` to use instead of the defaults.
    multipath : bool, default False
        Take the labels from the echoes instead of from `track`.
    sound_speed : float, str, path-like or pandas.DataFrame, default 1500
        Speed in m/s, or any other source of `read_sound_speed_profile`.
    work_store : str or path-like, optional
        Directory for the completed blocks of `multipath`. A repeated call resumes from it.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        `clicks` with new ``range``, ``horizontal_range``, ``depth``, ``azimuth``, ``off_axis``,
        ``bearing``, ``whale`` and ``label_source``. A click outside the track, or that two whales
        could have emitted, has NaN. So has one around which the audio contradicts the track. The
        angles are NaN where the heading is unknown. ``attrs["labelling"]`` counts these cases, the
        fixes that were left out, and the delays that were compared.

    Other Parameters
    ----------------
    seabed_slope : float, default 1.0
        Typical slope of the seabed around the hydrophones, in degrees. It widens the intervals.

    Raises
    ------
    InputError
        If a table is invalid, if the track is impossible or contradicts the clicks, or if no click
        can be labelled.
    """
    settings = MultipathSettings.from_overrides(settings, **overrides)
    if multipath == (track is not None):
        raise InputError("Give either `track` or `multipath` as the source of the labels.")
    if hydrophones is None:
        raise InputError("`hydrophones` is required.")
    schema.CLICKS.check_dataset(clicks)
    schema.check_not_empty(clicks)
    profile = read_sound_speed_profile(sound_speed)
    names = np.unique(clicks.hydrophone.values)
    if track is None:
        check_echograms(clicks)
        site = read_site(hydrophones, names, profile, settings)
        log_site_limitations(site)
        array = site.hydrophones
        cache = ArrayCache(as_path(work_store)) if work_store else None
        variables, counts = compute_multipath_labels(clicks, site, cache)
    else:
        if "time" not in clicks.variables:
            raise InputError(
                f"The clicks in {schema.get_source_name(clicks)} have no times to match to a track."
            )
        track_table, array = read_tracks_and_hydrophones(track, hydrophones, names)
        log_profile_extension(profile, array.depths.max())
        variables, counts = compute_labels_from_track(clicks, track_table, array, profile)

    receivers = array.select_rows(array.find_indices(clicks))
    stored_sensitivities = schema.get_click_values(clicks, "sensitivity", np.nan)
    is_listed = ~np.isnan(receivers.sensitivities)
    variables |= {
        "track_offset": array.compute_pending_offsets(clicks),
        "hydrophone_depth": receivers.depths,
        "water_depth": receivers.water_depths,
        "sensitivity": np.where(is_listed, receivers.sensitivities, stored_sensitivities),
    }
    labelling = counts | {"sound_speed": profile.to_json()}
    return clicks.assign(schema.build_variables(**variables)).assign_attrs(labelling=labelling)
