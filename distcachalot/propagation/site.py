"""The site that the user describes."""

from dataclasses import astuple, dataclass
from typing import Any

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.settings import MultipathSettings


@dataclass(frozen=True)
class Site:
    hydrophones: HydrophoneArray
    profile: SoundSpeedProfile
    settings: MultipathSettings

    def to_json(self) -> list[Any]:
        """Return all that the echoes of a single hydrophone depend on."""
        moorings = {name: astuple(mooring) for name, mooring in self.hydrophones.moorings.items()}
        return [moorings, self.profile.to_json(), self.settings.to_json()]
