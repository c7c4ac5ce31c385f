"""Errors, bias and coverage of estimates against labels, overall and by range."""

from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core.schema import get_click_values
from distcachalot.core.targets import TARGETS

ALL_CLICKS = "all"
_MAX_BIN_COUNT = 10
_BIN_WIDTH_MANTISSAS = np.array([1, 2, 5, 10])


def compute_range_edges(clicks: xr.Dataset) -> np.ndarray:
    """Return round bin edges that span the labelled ranges, or none if there are no ranges."""
    ranges = get_click_values(clicks, "range", np.nan)
    ranges = ranges[ranges > 0]
    if not len(ranges):
        return np.empty(0)
    min_width = ranges.max() / _MAX_BIN_COUNT
    widths = _BIN_WIDTH_MANTISSAS * 10 ** np.floor(np.log10(min_width))
    width = widths[widths >= min_width][0]
    return (width * np.arange(ranges.max() // width + 2)).round(9)


def score_estimates(estimates: xr.Dataset, clicks: xr.Dataset, edges: np.ndarray) -> pd.DataFrame:
    """Return a row for each labelled target over all clicks, and then by range and by basis."""
    ranges = get_click_values(clicks, "range", np.nan)
    subsets = [(ALL_CLICKS, np.nan, np.nan, np.ones(len(ranges), bool))]
    subsets += [
        ("range", low, high, (ranges >= low) & (ranges < high)) for low, high in pairwise(edges)
    ]
    if "basis" in estimates:
        bases = estimates.basis.values
        subsets += [
            (f"basis {basis}", np.nan, np.nan, bases == basis) for basis in np.unique(bases)
        ]
    is_flagged = estimates["flags"].values != ""
    rows = []
    for target, spec in TARGETS.items():
        if target not in estimates or target not in clicks:
            continue
        labels = clicks[target].values
        errors = spec.compute_errors(estimates[target].values, labels)
        is_covered = spec.is_within_interval(
            labels, estimates[f"{target}_low"].values, estimates[f"{target}_high"].values
        )
        for subset, low, high, is_member in subsets:
            is_scored = is_member & np.isfinite(errors)
            if is_scored.any():
                rows.append(
                    {
                        "target": target,
                        "unit": spec.unit,
                        "subset": subset,
                        "range_from_m": low,
                        "range_to_m": high,
                        "click_count": is_scored.sum(),
                        "rmse": np.sqrt(np.mean(errors[is_scored] ** 2)),
                        "median_error": np.median(np.abs(errors[is_scored])),
                        "bias": errors[is_scored].mean(),
                        "coverage": is_covered[is_scored].mean(),
                        "flagged": is_flagged[is_scored].mean(),
                    }
                )
    return pd.DataFrame(rows)
