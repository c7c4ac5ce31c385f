"""Label clicks with their own multipath fixes."""

from typing import Any

import numpy as np
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.core.targets import TARGETS
from distcachalot.core.times import to_seconds
from distcachalot.core.training_site import MULTIPATH_SOURCE
from distcachalot.errors import InputError
from distcachalot.execution.multipath_ranging import compute_multipath_records
from distcachalot.localization.multipath import QUANTITIES
from distcachalot.localization.multipath_labels import find_label_bouts
from distcachalot.localization.whale_linking import NO_WHALE
from distcachalot.propagation.site import Site


def compute_multipath_labels(
    clicks: xr.Dataset, site: Site, cache: ArrayCache | None
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the variables of the labels, and their counts."""
    if np.isnan(site.hydrophones.water_depths).all():
        raise InputError("`multipath` requires the column water_depth in `hydrophones`.")
    records = compute_multipath_records(clicks, ~find_picks_without_impulse(clicks), site, cache)
    times, hydrophones = clicks.time.values, clicks.hydrophone.values
    first_clicks = find_label_bouts(records, to_seconds(times), hydrophones)
    is_labelled = first_clicks != NO_WHALE
    if not is_labelled.any():
        raise InputError(
            f"None of the {len(records):,} clicks in {schema.get_source_name(clicks)} has a "
            "confident multipath fix. Run multipath, and check its echograms and the depths."
        )
    variables = {name: np.full(len(records), np.nan) for name in TARGETS}
    for name in QUANTITIES:
        variables[name][is_labelled] = records[name][is_labelled, 0]
    # The names are unique among all stores, so that these can be combined.
    starts, bout_indices = np.unique(first_clicks, return_inverse=True)
    names = [
        f"{hydrophones[start]} {times[start]}" if start != NO_WHALE else "" for start in starts
    ]
    variables["bout"] = np.array(names, object)[bout_indices]
    variables["whale"] = np.full(len(records), "", object)
    variables["label_source"] = np.where(is_labelled, MULTIPATH_SOURCE, "")
    counts = {
        "labelled": int(is_labelled.sum()),
        "uncertain": int((np.isfinite(records["range"][:, 0]) & ~is_labelled).sum()),
    }
    return variables, counts
