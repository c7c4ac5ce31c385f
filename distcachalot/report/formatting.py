"""Numbers, units and predictor names as text."""

import math

from distcachalot.core.targets import TARGETS

METRIC_TITLES = {"armse": "ARMSE", "pooled_rmse": "Pooled RMSE"}
PREDICTOR_TITLES = {
    "model": "Model",
    "codes": "Sparse codes alone",
    "shape": "Band energies alone",
    # Only models of format version 1 have the next three.
    "codes+shape": "Codes and click shape",
    "codes+echo": "Codes and surface echo",
    "codes+shape+echo": "Codes, shape and surface echo",
    "spectrum": "Spectrum",
    "level": "Received level",
    "hydrophone_mean": "Hydrophone mean",
    "mean": "Training mean",
}


def format_number(value: float) -> str:
    """Format `value` to three significant digits, or as an integer from 100. NaN gives ""."""
    if math.isnan(value):
        return ""
    rounds_to_100_or_more = value >= 99.95
    return f"{value:,.0f}" if rounds_to_100_or_more else f"{value:#.3g}"


def format_quantity(value: float, target: str) -> str:
    """Format `value` with the unit of `target`, as in "174 m" or "12.5°"."""
    spec = TARGETS[target]
    separator = " " if spec.is_length else ""
    return f"{format_number(value)}{separator}{spec.unit_symbol}"


def format_bias(value: float, target: str) -> str:
    """Format `value` with its sign and the unit of `target`, as in "+174 m"."""
    return ("+" if value >= 0 else "−") + format_quantity(abs(value), target)


def format_label(target: str, quantity: str | None = None) -> str:
    """Append the unit of `target` to `quantity` (by default its title), as in "Range (m)"."""
    spec = TARGETS[target]
    return f"{quantity or spec.title} ({spec.unit_symbol})"
