"""Errors and intervals of the held-out estimates that a model stores."""

import numpy as np
import xarray as xr

from distcachalot.core.targets import TARGETS
from distcachalot.regression.intervals import IntervalFactors


def compute_held_out_errors(model: xr.Dataset, target: str) -> np.ndarray:
    """Return each click's held-out estimate minus its label, or NaN if it has no label."""
    target_model = model.sel(target=target)
    return TARGETS[target].compute_errors(target_model.held_out.values, target_model.truth.values)


def compute_held_out_interval(model: xr.Dataset, target: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds of the 90% interval of each click's held-out estimate."""
    target_model = model.sel(target=target)
    estimates = IntervalFactors(*target_model.interval.values).build_estimates(
        TARGETS[target], target_model.held_out.values, target_model.held_out_scale.values
    )
    return estimates.low, estimates.high
