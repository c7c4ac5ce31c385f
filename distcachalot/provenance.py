"""The click format and the settings that pass from each stage's dataset to the next."""

from dataclasses import dataclass, replace
from typing import Any, Self

import xarray as xr

from distcachalot.core.click_format import ClickFormat
from distcachalot.errors import InputError
from distcachalot.settings import DetectionSettings, PatchSettings, TrainingSettings


@dataclass(frozen=True)
class Provenance:
    click_format: ClickFormat
    detection: DetectionSettings | None  # None for imported clicks
    settings: TrainingSettings

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        detection = dataset.attrs.get("detection")
        return cls(
            ClickFormat.from_dataset(dataset),
            DetectionSettings(**detection) if detection else None,
            TrainingSettings(**dataset.attrs.get("settings", {})),
        )

    @classmethod
    def from_clicks(cls, clicks: xr.Dataset, settings: TrainingSettings) -> Self:
        return replace(cls.from_dataset(clicks), settings=settings)

    def to_attrs(self, group: type[PatchSettings] = TrainingSettings) -> dict[str, Any]:
        """Return dataset attributes that include the settings of `group`."""
        attrs = self.click_format.to_attrs()
        if self.detection:
            attrs["detection"] = self.detection.to_json()
        return attrs | {"settings": self.settings.to_json(group)}

    def resolve_settings(
        self,
        fixed_group: type[PatchSettings],
        settings: TrainingSettings | None,
        overrides: dict[str, Any],
    ) -> Self:
        """Apply the values that are set in `settings`, and then `overrides`.

        The settings of `fixed_group` determined the dataset, so changing one raises `InputError`.
        Only the seed is exempt, because each stage uses it anew.
        """
        explicit_values = settings.model_dump(exclude_unset=True) if settings else {}
        requested_settings = self.settings.with_overrides(**explicit_values | overrides)
        for name in fixed_group.model_fields:
            stored, requested = getattr(self.settings, name), getattr(requested_settings, name)
            if name != "seed" and requested != stored:
                raise InputError(
                    f"`{name}` must be {stored!r}, as in the input dataset; got {requested!r}. "
                    "Change it in the earlier stage."
                )
        return replace(self, settings=requested_settings)
