"""Read the description of a site: a hydrophone table and a sound-speed profile."""

import logging

import numpy as np

from distcachalot.detection.echograms import MAX_WATER_DEPTH_METRES
from distcachalot.errors import format_names
from distcachalot.io.hydrophone_tables import has_depth_column, read_hydrophone_depths
from distcachalot.io.profiles import (
    SoundSpeedSource,
    log_profile_extension,
    read_sound_speed_profile,
)
from distcachalot.io.tables import TableSource
from distcachalot.propagation.site import Site
from distcachalot.settings import MultipathSettings

_logger = logging.getLogger("distcachalot")


def read_site(
    hydrophones: TableSource,
    names: np.ndarray,
    sound_speed: SoundSpeedSource,
    settings: MultipathSettings,
) -> Site:
    """Read the site of the hydrophones `names`, whose table must give their depths."""
    profile = read_sound_speed_profile(sound_speed)
    return Site(read_hydrophone_depths(hydrophones, names), profile, settings)


def read_optional_site(
    hydrophones: TableSource | None,
    names: np.ndarray,
    sound_speed: SoundSpeedSource,
    settings: MultipathSettings,
) -> Site | None:
    """Return None without a table, or for one that gives only a calibration."""
    if hydrophones is None or not has_depth_column(hydrophones):
        read_sound_speed_profile(sound_speed)  # an invalid one is still an error
        return None
    return read_site(hydrophones, names, sound_speed, settings)


def log_site_limitations(site: Site) -> None:
    hydrophones = site.hydrophones
    log_profile_extension(site.profile, np.nanmax([hydrophones.water_depths, hydrophones.depths]))
    if names := format_names(hydrophones.names[np.isnan(hydrophones.water_depths)]):
        _logger.warning(
            f"No water_depth is given for {names}, so no seabed path is used there. "
            "The surface echo alone gives no fix."
        )
    if names := format_names(hydrophones.names[hydrophones.water_depths > MAX_WATER_DEPTH_METRES]):
        _logger.warning(
            f"The water at {names} is deeper than {MAX_WATER_DEPTH_METRES:,} m, so the "
            "seabed-surface echo of a near whale arrives after the stored echogram ends. "
            "Expect few fixes."
        )
