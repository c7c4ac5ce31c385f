"""Per-click estimates with their intervals and flags."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

OUT_OF_RANGE_FLAG = "out_of_range"
MODEL_FLAGS = ("clipped", "faint", "unusual", OUT_OF_RANGE_FLAG)
CONFLICT_FLAG = "conflict"
NO_IMPULSE_FLAG = "no_impulse"
NO_MULTIPATH_FLAG = "no_multipath"


class TargetEstimates(NamedTuple):
    """The estimates of one target, in its unit."""

    values: np.ndarray
    low: np.ndarray  # bound of the 90% interval
    high: np.ndarray
    bias: np.ndarray  # the standard error that is common to a click train


def flatten_estimates(estimates: Mapping[str, TargetEstimates]) -> dict[str, np.ndarray]:
    """Return the arrays of each target under their variable names, such as `range_low`."""
    arrays: dict[str, np.ndarray] = {}
    for target, (values, low, high, bias) in estimates.items():
        arrays |= {
            target: values,
            f"{target}_low": low,
            f"{target}_high": high,
            f"{target}_bias": bias,
        }
    return arrays


def join_flags(masks: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return, for each click, the names of the `masks` that are true, joined by semicolons."""
    combinations = [
        ";".join(name for bit, name in enumerate(masks) if bit_field >> bit & 1)
        for bit_field in range(2 ** len(masks))
    ]
    bit_fields = np.column_stack(list(masks.values())) @ (1 << np.arange(len(masks)))
    return np.array(combinations, object)[bit_fields]
