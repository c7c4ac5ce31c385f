"""Summaries that several commands print, and their exit status."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from distcachalot.core.estimates import CONFLICT_FLAG, MODEL_FLAGS, NO_IMPULSE_FLAG
from distcachalot.core.pick_summary import PickSummary
from distcachalot.execution.progress import logger

NO_SITE_HINT = (
    "The estimates are from the waveform alone. With depth and water_depth in a --hydrophones "
    "table, the echoes would add depth, and make range and azimuth far more precise."
)
CONSTANT_SPEED_HINT = (
    "The sound speed was assumed constant. A profile in --sound-speed is more precise."
)
_EXIT_STATUS_FAULTY_FILES = 3


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_click_count(clicks: xr.Dataset) -> str:
    hydrophones = format_count(len(set(clicks.hydrophone.values)), "hydrophone")
    return f"{format_count(clicks.sizes['click'], 'click')} on {hydrophones}"


def format_flag_summary(estimates: xr.Dataset) -> str:
    flags = pd.Series(estimates["flags"].values)
    flags_by_variable = {"basis": CONFLICT_FLAG, "has_impulse": NO_IMPULSE_FLAG}
    names = [*MODEL_FLAGS, *(flag for name, flag in flags_by_variable.items() if name in estimates)]
    fractions = ", ".join(f"{flags.str.contains(flag).mean():.1%} {flag}" for flag in names)
    return f"{format_click_count(estimates)}. {(flags != '').mean():.1%} are flagged ({fractions})."


def format_basis_summary(estimates: xr.Dataset) -> str:
    """Return a sentence to append, or "" if no echoes were used."""
    if "basis" not in estimates:
        return ""
    multipath, echo, waveform = (
        (estimates.basis.values == basis).mean() for basis in ("multipath", "echo", "waveform")
    )
    return (
        f" Echoes fix the position of {multipath:.0%}, and constrain that of {echo:.0%}; "
        f"{waveform:.0%} have only their waveform."
    )


def print_pick_counts(attrs: Mapping[str, Any]) -> None:
    if "picks" in attrs:
        print(PickSummary.from_json(attrs["picks"]).describe_counts())


def get_exit_status(faults: dict[str, str]) -> int:
    return _EXIT_STATUS_FAULTY_FILES if faults else 0


def report_faults(faults: dict[str, str]) -> int:
    """Log each faulty audio file, and return the exit status."""
    for file, cause in faults.items():
        logger.warning(f"Not searched in full: {file}: {cause}.")
    return get_exit_status(faults)
