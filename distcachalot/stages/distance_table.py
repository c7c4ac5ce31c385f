"""Estimates as a table for R's Distance package."""

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core.schema import get_source_name
from distcachalot.core.times import to_seconds
from distcachalot.errors import InputError, format_names
from distcachalot.execution.progress import logger


def distance_table(estimates: xr.Dataset) -> pd.DataFrame:
    """Convert estimates to a point transect, with a sample per hydrophone and a cue per click.

    Clicks without a horizontal range are omitted, with a warning that counts them.

    Parameters
    ----------
    estimates : xarray.Dataset
        Estimates of ``horizontal_range`` for detected clicks, which record the audio searched.

    Returns
    -------
    pandas.DataFrame
        Columns Region.Label, Area, Sample.Label, Effort (hours searched), object, distance
        (metres), and click_train and flags if `estimates` have them.

    Raises
    ------
    InputError
        If the horizontal ranges or the effort of a hydrophone are unknown.
    """
    if "horizontal_range" not in estimates:
        raise InputError(
            f"{get_source_name(estimates)} has no horizontal ranges, which distance sampling needs."
        )
    effort_hours = _compute_effort_hours(estimates)
    has_range = estimates.horizontal_range.notnull().values
    if not has_range.all():
        logger.warning(
            f"The distance table omits {(~has_range).sum():,} of {len(has_range):,} clicks, which "
            "have no range. The detection function describes ranged clicks only."
        )
        estimates = estimates.isel(click=has_range)
    cues = pd.DataFrame(
        {
            "Sample.Label": estimates.hydrophone.values,
            "object": np.arange(1, has_range.sum() + 1),
            "distance": estimates.horizontal_range.values.round(1),
            **{
                name: estimates[name].values
                for name in ("click_train", "flags")
                if name in estimates
            },
        }
    )
    samples = pd.DataFrame(
        {
            "Region.Label": "survey",
            "Area": 0,
            "Sample.Label": effort_hours.index,
            "Effort": effort_hours.to_numpy(),
        }
    )
    return samples.merge(cues.convert_dtypes(), how="left")


def _compute_effort_hours(estimates: xr.Dataset) -> pd.Series:
    source_name = get_source_name(estimates)
    if "searched_start" not in estimates:
        raise InputError(
            f"The effort for {source_name} is unknown. It must come from locate or multipath, on "
            "audio or detected clicks, with the .json file that was written next to it."
        )
    hours = to_seconds(estimates.searched_end.values, estimates.searched_start.values) / 3600
    effort_hours = pd.Series(hours).groupby(estimates.searched_hydrophone.values).sum()
    if unknown_names := sorted(set(estimates.hydrophone.values) - set(effort_hours.index)):
        searched_names = format_names(effort_hours.index)
        raise InputError(
            f"{source_name} has clicks on the hydrophone {unknown_names[0]!r}, but the audio "
            f"searched was that of {searched_names}. Keep the names that locate wrote."
        )
    return effort_hours
