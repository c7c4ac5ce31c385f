"""Positions and calibration of hydrophones."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core.schema import get_click_values


@dataclass(frozen=True)
class Mooring:
    """The depth of a hydrophone and of the seabed below it (None if unknown), in metres."""

    depth: float
    water_depth: float | None


@dataclass(frozen=True)
class HydrophoneArray:
    """One row per hydrophone. Values that are unknown or were not read are NaN."""

    names: np.ndarray
    positions: np.ndarray  # (hydrophone, 3): east, north and depth, in metres
    water_depths: np.ndarray  # m
    sensitivities: np.ndarray  # dB re full scale per µPa
    clock_offsets: np.ndarray  # s to add to the recorder's clock

    @classmethod
    def from_names(cls, names: np.ndarray) -> Self:
        """Create hydrophones of which only the names are known."""
        nan_values = np.full(len(names), np.nan)
        return cls(names, np.full((len(names), 3), np.nan), nan_values, nan_values, nan_values)

    @property
    def depths(self) -> np.ndarray:
        return self.positions[:, 2]

    @property
    def moorings(self) -> dict[str, Mooring]:
        rows = zip(self.names, self.depths.tolist(), self.water_depths.tolist(), strict=True)
        return {
            name: Mooring(depth, None if np.isnan(water_depth) else water_depth)
            for name, depth, water_depth in rows
        }

    def find_indices(self, clicks: xr.Dataset) -> np.ndarray:
        """Return the row of each click's hydrophone."""
        return pd.Index(self.names).get_indexer(pd.Index(clicks.hydrophone.values))

    def compute_pending_offsets(self, clicks: xr.Dataset) -> np.ndarray:
        """Return each click's clock offset in seconds, less what detection has already added."""
        applied_offsets = get_click_values(clicks, "clock_offset", 0.0)
        return np.nan_to_num(self.clock_offsets[self.find_indices(clicks)] - applied_offsets)

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the hydrophones at the indices `rows`, which may repeat."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))
