"""The features of the labelled clicks, as cross-validation and the final fit use them."""

from dataclasses import dataclass
from typing import Self

import dask.array as da
import numpy as np
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.execution.click_chunks import chunk_by_click
from distcachalot.execution.progress import logger
from distcachalot.features.cues import WaveformCues
from distcachalot.provenance import Provenance
from distcachalot.regression.validation_plan import CrossValidationPlan, describe_excluded_picks


@dataclass(frozen=True)
class TrainingData:
    """Every array has one row per labelled click. Only the Dask arrays are lazy."""

    provenance: Provenance
    plan: CrossValidationPlan
    metadata: xr.Dataset  # the per-click variables
    codes: da.Array
    spectra: da.Array
    waveform_cues: WaveformCues

    @classmethod
    def from_features(
        cls, features: xr.Dataset, clicks: xr.Dataset, provenance: Provenance
    ) -> Self:
        """Take the arrays from `features`, and the labels and other metadata from `clicks`."""
        plan = CrossValidationPlan.from_clicks(clicks, provenance.settings)
        rows = plan.click_indices
        if (has_no_impulse := find_picks_without_impulse(clicks)).any():
            logger.warning(describe_excluded_picks(has_no_impulse))

        def select_labelled_rows(name: str) -> da.Array:
            array = chunk_by_click(features, name)
            return array if len(rows) == len(array) else array[rows]

        waveform_cues = WaveformCues.from_matrix(select_labelled_rows("cues"))
        metadata = xr.Dataset(schema.get_click_variables(clicks)).isel(click=rows)
        codes, spectra = select_labelled_rows("features"), select_labelled_rows("spectrum")
        return cls(provenance, plan, metadata, codes, spectra, waveform_cues)

    def compute_received_levels(self) -> np.ndarray:
        """Return dB re 1 µPa if every sensitivity is known, or else dB re full scale."""
        levels = schema.get_click_values(self.metadata, "level", 0.0)
        sensitivities = schema.get_click_values(self.metadata, "sensitivity", np.nan)
        is_calibrated = not np.isnan(sensitivities).any()
        return np.nan_to_num(levels - sensitivities if is_calibrated else levels)
