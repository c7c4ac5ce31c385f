"""Audio files whose sample rate is too low for a model. They are faults, and stop nothing else."""

import numpy as np
import xarray as xr

from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.execution.progress import logger
from distcachalot.model import TrainedModel


def find_narrowband_files(model: TrainedModel, bandwidths: dict[str, float]) -> dict[str, str]:
    """Return the cause of the fault, by file. `bandwidths` are in Hz, by file.

    Raises
    ------
    InputError
        If no file has the bandwidth that `model` needs.
    """
    faults = {}
    for file, bandwidth in bandwidths.items():
        try:
            model.check_bandwidth(file, bandwidth)
        except InputError:
            faults[file] = f"its sample rate of {2 * bandwidth:.0f} Hz is too low for the model"
            if len(faults) == len(bandwidths):
                raise
    return faults


def exclude_narrowband_clicks(model: TrainedModel, clicks: xr.Dataset) -> xr.Dataset:
    """Return `clicks` without the clicks and effort of narrowband files, which become faults."""
    if "bandwidth" not in clicks:
        return clicks
    files = schema.get_click_values(clicks, "file", schema.get_source_name(clicks))
    faults = find_narrowband_files(model, dict(zip(files, clicks.bandwidth.values, strict=True)))
    if not faults:
        return clicks
    is_narrowband = np.array([file in faults for file in files])
    logger.warning(
        f"{is_narrowband.sum():,} clicks are omitted, because their sample rate is too low for the "
        f"model, as in {next(iter(faults))}."
    )
    remaining_clicks = clicks.isel(click=~is_narrowband)
    if "searched_start" in clicks:
        # A segment has one sample rate, so all of it is narrowband if one click is.
        remaining_clicks = remaining_clicks.isel(stretch=~_has_clicks(clicks, is_narrowband))
    faults = schema.get_file_faults(clicks) | faults
    variables = schema.build_variables(faulty_file=list(faults), fault_cause=list(faults.values()))
    return remaining_clicks.drop_dims("fault", errors="ignore").assign(variables)


def _has_clicks(clicks: xr.Dataset, click_mask: np.ndarray) -> np.ndarray:
    """Return whether each searched segment contains one of the clicks in `click_mask`."""
    hydrophones, times = clicks.hydrophone.values[click_mask], clicks.time.values[click_mask]
    bounds = np.stack([clicks.searched_start.values, clicks.searched_end.values])
    has_clicks = np.zeros(clicks.sizes["stretch"], bool)
    for hydrophone in set(hydrophones):
        starts, stops = np.searchsorted(np.sort(times[hydrophones == hydrophone]), bounds)
        has_clicks |= (clicks.searched_hydrophone.values == hydrophone) & (stops > starts)
    return has_clicks
