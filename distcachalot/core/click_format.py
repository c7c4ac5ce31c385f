"""How the clicks of a dataset were extracted from the audio."""

from dataclasses import dataclass, fields
from typing import Any, Self

import xarray as xr

from distcachalot.core.schema import get_source_name
from distcachalot.errors import InputError

UNKNOWN_ONSET_SAMPLE = -1  # attributes cannot be None in netCDF


@dataclass(frozen=True)
class ClickFormat:
    """The sample rate in Hz, the index of the onset (None if unknown) and the samples per click."""

    sample_rate: float
    onset_sample: int | None
    click_length: int

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Read the format of clicks, or of the clicks that `dataset` was computed from."""
        attrs = dataset.attrs
        if "sample_rate" not in attrs:
            raise InputError(
                f"{get_source_name(dataset)} has no attribute 'sample_rate'. Set it, in Hz."
            )
        onset_sample = attrs.get("onset_sample", UNKNOWN_ONSET_SAMPLE)
        click_length = dataset.sizes["sample"] if "waveform" in dataset else attrs["click_length"]
        return cls(attrs["sample_rate"], None if onset_sample < 0 else onset_sample, click_length)

    def to_attrs(self) -> dict[str, Any]:
        return {
            "sample_rate": self.sample_rate,
            "onset_sample": UNKNOWN_ONSET_SAMPLE
            if self.onset_sample is None
            else self.onset_sample,
            "click_length": self.click_length,
        }

    def check_compatible(self, clicks: xr.Dataset, reference_name: str) -> None:
        """Raise `InputError` if `clicks` have another format. An unknown onset matches any."""
        actual_format = self.from_dataset(clicks)
        for field in fields(self):
            actual, expected = getattr(actual_format, field.name), getattr(self, field.name)
            if None not in (actual, expected) and actual != expected:
                raise InputError(
                    f"The clicks in {get_source_name(clicks)} have {field.name} {actual:g}, but "
                    f"{reference_name} has {expected:g}. "
                    f"Detect them again with `{field.name}={expected:g}`."
                )
