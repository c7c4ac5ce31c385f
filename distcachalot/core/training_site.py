"""Where a model's training clicks were recorded, and where their labels came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core.hydrophones import Mooring
from distcachalot.core.schema import get_click_values

TRACK_SOURCE = "track"
MULTILATERATION_SOURCE = "multilateration"
MULTIPATH_SOURCE = "multipath"
_SOURCE_DESCRIPTIONS = {
    TRACK_SOURCE: "a track",
    MULTILATERATION_SOURCE: "multilateration on the array",
    MULTIPATH_SOURCE: "multipath fixes",
    "": "an unrecorded source",
}
_DEPTH_TOLERANCE_METRES = 100.0
_NOISE_QUANTILES = [0.05, 0.95]
_DEPTH_QUANTILES = np.arange(0.5, 20) / 20


@dataclass(frozen=True)
class TrainingSite:
    moorings: tuple[tuple[str, Mooring], ...]  # by hydrophone; none for imported labels
    label_counts: dict[str, int]  # by `label_source`
    noise_span_db: tuple[float, ...]  # the usual least and greatest level, or empty if unknown
    whale_depths: tuple[float, ...]  # evenly spaced quantiles, or empty if unknown

    @classmethod
    def from_clicks(cls, labelled_clicks: xr.Dataset) -> Self:
        depths = pd.DataFrame(
            {
                name: get_click_values(labelled_clicks, name, np.nan)
                for name in ("hydrophone", "hydrophone_depth", "water_depth")
            }
        )
        depths = depths.dropna(subset="hydrophone_depth").drop_duplicates()
        moorings = tuple(
            (name, Mooring(float(depth), None if np.isnan(water_depth) else float(water_depth)))
            for name, depth, water_depth in depths.sort_values(list(depths)).to_numpy()
        )
        sources = pd.Series(get_click_values(labelled_clicks, "label_source", "")).value_counts()
        label_counts = {str(name): int(count) for name, count in sources.items()}
        noise_levels = pd.Series(_compute_noise_levels(labelled_clicks))
        whale_depths = pd.Series(get_click_values(labelled_clicks, "depth", np.nan))
        return cls(
            moorings,
            label_counts,
            tuple(noise_levels.quantile(_NOISE_QUANTILES).dropna().round(1)),
            tuple(whale_depths.quantile(_DEPTH_QUANTILES).dropna().round()),
        )

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        moorings = tuple(
            (entry["hydrophone"], Mooring(entry["depth"], entry["water_depth"]))
            for entry in attrs.get("site", ())
        )
        return cls(
            moorings,
            dict(attrs.get("label_counts", {})),
            tuple(attrs.get("noise_span_db", ())),
            tuple(attrs.get("whale_depths", ())),
        )

    def to_attrs(self) -> dict[str, Any]:
        site = [{"hydrophone": name} | vars(mooring) for name, mooring in self.moorings]
        return {
            "site": site,
            "label_counts": self.label_counts,
            "noise_span_db": list(self.noise_span_db),
            "whale_depths": list(self.whale_depths),
        }

    def compute_noise_differences(self, clicks: xr.Dataset) -> np.ndarray:
        """Return how far each click's noise level is outside that of the training clicks, in dB."""
        noise_levels = _compute_noise_levels(clicks)
        low, high = self.noise_span_db or (-np.inf, np.inf)
        return np.nan_to_num(np.abs(noise_levels - noise_levels.clip(low, high)))

    def has_similar_mooring(self, mooring: Mooring) -> bool:
        """Return whether a training hydrophone had nearly the same depth and water depth."""
        return any(
            abs(known.depth - mooring.depth) <= _DEPTH_TOLERANCE_METRES
            and (
                known.water_depth is None
                or mooring.water_depth is None
                or abs(known.water_depth - mooring.water_depth) <= _DEPTH_TOLERANCE_METRES
            )
            for _, known in self.moorings
        )

    def describe_moorings(self) -> str:
        if not self.moorings:
            return "The training site is not recorded."
        names = {name for name, _ in self.moorings}
        depths = _format_span([mooring.depth for _, mooring in self.moorings])
        water_depths = [mooring.water_depth for _, mooring in self.moorings if mooring.water_depth]
        water = f"{_format_span(water_depths)} deep" if water_depths else "of unknown depth"
        count = "1 hydrophone" if len(names) == 1 else f"{len(names):,} hydrophones"
        return f"Training site: {count} at a depth of {depths}, in water {water}."

    def describe_labels(self) -> str:
        """Return sentences on the origin of the labels, or "" if none is recorded."""
        if not any(self.label_counts):
            return ""
        origins = " and ".join(
            _SOURCE_DESCRIPTIONS.get(source, source)
            + (f" ({count:,} clicks)" if len(self.label_counts) > 1 else "")
            for source, count in self.label_counts.items()
        )
        sentence = f"The labels are from {origins}."
        if MULTIPATH_SOURCE in self.label_counts:
            sentence += (
                " The scores measure agreement with those model-labelled fixes, on clicks with "
                "echoes, and omit the error that the fixes share."
            )
        return sentence


def _compute_noise_levels(clicks: xr.Dataset) -> np.ndarray:
    levels, ratios = (get_click_values(clicks, name, np.nan) for name in ("level", "snr"))
    return (levels - ratios).astype(float)


def _format_span(depths: list[float]) -> str:
    low, high = round(min(depths)), round(max(depths))
    return f"{low:,} m" if low == high else f"{low:,} to {high:,} m"
