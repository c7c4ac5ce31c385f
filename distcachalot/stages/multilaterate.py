"""Track whales from the arrival times of their clicks on an array."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.core.array_summary import ArraySummary, ClockOffset
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.core.times import UNIX_EPOCH
from distcachalot.errors import InputError
from distcachalot.execution.multilateration import compute_emission_records
from distcachalot.io.coordinates import convert_to_geographic
from distcachalot.io.hydrophone_tables import read_hydrophone_positions
from distcachalot.io.paths import Location, as_path
from distcachalot.io.profiles import (
    SoundSpeedSource,
    log_profile_extension,
    read_sound_speed_profile,
)
from distcachalot.io.tables import TableSource
from distcachalot.localization.array_calibration import MIN_OFFSET_STDS
from distcachalot.localization.delay_measurements import Arrivals
from distcachalot.localization.multilateration import Outcome
from distcachalot.localization.whale_linking import find_outliers, link_fixes
from distcachalot.settings import DEFAULT_SOUND_SPEED_METRES_PER_SECOND, MultilaterationSettings

_MAX_VERIFIED_OFFSET_SECONDS = 0.02
_MAX_BOUNDED_OFFSET_SECONDS = 0.5
_MIN_MATCHED_FRACTION = 0.3
_MAX_CHANCE_MATCH_COUNT = 20
_MAX_DRAWN_AMBIGUITY_COUNT = 100


def multilaterate(
    clicks: xr.Dataset,
    hydrophones: TableSource,
    settings: MultilaterationSettings | None = None,
    *,
    sound_speed: SoundSpeedSource = DEFAULT_SOUND_SPEED_METRES_PER_SECOND,
    work_store: Location | None = None,
    **overrides: Any,
) -> pd.DataFrame:
    """Locate each click that reached three or more hydrophones, and join the fixes into tracks.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with times, from several hydrophones.
    hydrophones : str, path-like or pandas.DataFrame
        Columns hydrophone, x, y, depth, and optionally water_depth and clock_offset_s. It can have
        latitude and longitude instead of x and y.
    settings : MultilaterationSettings, optional
        Settings to use instead of the defaults.
    sound_speed : float, str, path-like or pandas.DataFrame, default 1500
        Speed in m/s, or any other source of `read_sound_speed_profile`.
    work_store : str or path-like, optional
        Directory for completed blocks. A repeated call resumes from it.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    pandas.DataFrame
        A track for `label`: ``time`` of emission, ``whale``, the position in the coordinates of
        `hydrophones`, its standard errors, ``residual_s`` and ``hydrophone_count``. A click whose
        position is ambiguous has no row. ``attrs["multilateration"]`` counts those, and has the
        clock offsets.

    Other Parameters
    ----------------
    max_clock_offset : float, default 20.0
        Largest unknown difference between two recorders' clocks that is searched, in seconds.

    Raises
    ------
    InputError
        If the clicks have no times or are from one hydrophone, or if `hydrophones` is invalid or
        contradicts their arrival times.
    """
    settings = MultilaterationSettings.from_overrides(settings, **overrides)
    schema.CLICKS.check_dataset(clicks)
    schema.check_not_empty(clicks)
    source_name = schema.get_source_name(clicks)
    times = schema.get_click_values(clicks, "time", np.datetime64("NaT", "ns"))
    is_timed = ~np.isnat(times) & ~find_picks_without_impulse(clicks)
    if not is_timed.any():
        raise InputError(f"The clicks in {source_name} have no times of arrival to compare.")
    names = np.unique(clicks.hydrophone.values)
    if len(names) < 2:
        raise InputError(
            f"All clicks in {source_name} are from the hydrophone {str(names[0])!r}. "
            "Multilateration needs an array; for one hydrophone, use multipath."
        )
    profile = read_sound_speed_profile(sound_speed)
    array, geographic_origin = read_hydrophone_positions(hydrophones, names)
    log_profile_extension(profile, array.depths.max())

    arrivals = Arrivals.from_clicks(clicks, array, UNIX_EPOCH).select_rows(is_timed)
    cache = ArrayCache(as_path(work_store)) if work_store else None
    records, clocks = compute_emission_records(arrivals, array, profile, settings, cache)
    counts = np.bincount(records["outcome"], minlength=len(Outcome)).tolist()
    if counts[Outcome.CONTRADICTED] > max(counts[Outcome.FIXED], _MAX_CHANCE_MATCH_COUNT):
        raise InputError(
            f"The arrival times in {source_name} contradict the positions in `hydrophones`. Check "
            "that all lengths are in metres, and that each name has its own position."
        )
    fixes = records[records["outcome"] == Outcome.FIXED]
    fixes = fixes[np.argsort(fixes["time"], kind="stable")]
    whale_indices = link_fixes(fixes["time"], fixes["position"], fixes["std"])
    is_linked = ~find_outliers(fixes["time"], fixes["position"], whale_indices)
    track = _tabulate_fixes(fixes[is_linked], whale_indices[is_linked], geographic_origin)

    summary = ArraySummary(
        click_count=clicks.sizes["click"],
        matched_count=int(records["arrival_count"].sum()),
        fix_count=len(track),
        track_count=track.whale.nunique(),
        mirrored_count=counts[Outcome.MIRRORED],
        ambiguous_count=counts[Outcome.AMBIGUOUS],
        imprecise_count=counts[Outcome.IMPRECISE],
        inconsistent_count=counts[Outcome.INCONSISTENT] + int((~is_linked).sum()),
        contradicted_count=counts[Outcome.CONTRADICTED],
        unmatched_hydrophones=_find_unmatched_hydrophones(arrivals, records, names),
        clock_offsets=_summarize_offsets(clocks, names),
        unverified_clocks=_find_unverified_clocks(clocks, names),
        hydrophone_positions=dict(zip(names, array.positions[:, :2].tolist(), strict=True)),
        ambiguous_positions=_sample_ambiguous_positions(records),
        geographic_origin=None if geographic_origin is None else geographic_origin.tolist(),
    )
    track.attrs["multilateration"] = summary.to_json()
    return track


def _tabulate_fixes(
    fixes: np.ndarray, whale_indices: np.ndarray, geographic_origin: np.ndarray | None
) -> pd.DataFrame:
    x, y, depths = fixes["position"].T
    horizontal = {"x": x.round(2), "y": y.round(2)}
    if geographic_origin is not None:
        degrees = convert_to_geographic(fixes["position"][:, :2], geographic_origin).round(7)
        horizontal = {"latitude": degrees[:, 0], "longitude": degrees[:, 1]}
    stds = fixes["std"].astype(float).round(1)
    return pd.DataFrame(
        {
            "time": UNIX_EPOCH + np.rint(1e6 * fixes["time"]).astype("m8[us]"),
            "whale": pd.Series(whale_indices + 1).map("W{}".format).astype(str),
            **horizontal,
            "depth": depths.round(2),
            **dict(zip(("x_error_m", "y_error_m", "depth_error_m"), stds.T, strict=True)),
            "residual_s": fixes["residual"].astype(float).round(5),
            "hydrophone_count": fixes["arrival_count"].astype(int),
        }
    )


def _summarize_offsets(clocks: np.ndarray, names: np.ndarray) -> dict[str, ClockOffset]:
    offsets = {
        name: column[column != 0] for name, column in zip(names, clocks[:, 0].T, strict=True)
    }
    return {
        name: ClockOffset(*np.quantile(values, [0.5, 0, 1]).round(4).tolist())
        for name, values in offsets.items()
        if len(values)
    }


def _find_unverified_clocks(clocks: np.ndarray, names: np.ndarray) -> dict[str, float | None]:
    """Return the smallest offset that would have been found, where that is large or None."""
    offsets, stds = clocks.swapaxes(0, 1)
    # A standard error of 0 is that of a block's reference, which is as certain as the best other.
    other_stds = np.where(stds > 0, stds, np.inf).min(axis=1, keepdims=True)
    limits = MIN_OFFSET_STDS * np.where(stds > 0, stds, other_stds).min(axis=0)
    is_unverified = (limits > _MAX_VERIFIED_OFFSET_SECONDS) & ~offsets.any(axis=0)
    return {
        name: round(float(limit), 3) if limit < _MAX_BOUNDED_OFFSET_SECONDS else None
        for name, limit in zip(names[is_unverified], limits[is_unverified], strict=True)
    }


def _find_unmatched_hydrophones(
    arrivals: Arrivals, records: np.ndarray, names: np.ndarray
) -> list[str]:
    matched_indices = records["hydrophones"][records["hydrophones"] >= 0]
    matched_counts, counts = (
        np.bincount(indices, minlength=len(names))
        for indices in (matched_indices, arrivals.hydrophone_indices)
    )
    return names[matched_counts < _MIN_MATCHED_FRACTION * counts].tolist()


def _sample_ambiguous_positions(records: np.ndarray) -> list[list[float]]:
    is_ambiguous = np.isin(records["outcome"], [Outcome.MIRRORED, Outcome.AMBIGUOUS])
    is_ambiguous &= records["has_two_positions"]
    sample = records[is_ambiguous][:: 1 + is_ambiguous.sum() // _MAX_DRAWN_AMBIGUITY_COUNT]
    return np.vstack([sample["position"], sample["alternative"]])[:, :2].round().tolist()
