"""A simulated survey: its site, and the tracks and emissions of its whales."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from distcachalot.core.track import Track
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.settings import SurveySettings
from distcachalot.simulation.click_schedule import Emissions, draw_emissions
from distcachalot.simulation.click_source import ClickSourceParameters, draw_source_parameters
from distcachalot.simulation.dives import simulate_track
from distcachalot.simulation.site import ARRAY_RADIUS_METRES, Site, draw_site

# Keys of independent random streams.
SITE_STREAM, WHALE_STREAM, NOISE_STREAM, ARRIVAL_STREAM, GROUP_STREAM = range(5)
FORAGING_RADIUS_METRES = 1.2 * ARRAY_RADIUS_METRES
GROUP_SPREAD_METRES = 400.0
_SLOT_GAP_SECONDS = 6.0  # so that one group's last click arrives before the next group's first


@dataclass(frozen=True)
class Whale:
    """One simulated whale."""

    name: str
    source: ClickSourceParameters
    track: Track
    emissions: Emissions


@dataclass(frozen=True)
class Survey:
    """Everything that determines the audio of a simulated survey."""

    settings: SurveySettings
    site: Site
    whales: list[Whale]

    @classmethod
    def from_settings(
        cls,
        settings: SurveySettings,
        profile: SoundSpeedProfile,
        tracks: Mapping[str, Track] | None = None,
    ) -> Self:
        """Draw the site and the whales. `tracks`, by whale name, replace the simulated dives."""
        site = draw_site(settings, profile, np.random.default_rng([settings.seed, SITE_STREAM]))
        names = list(tracks) if tracks else [f"W{index + 1}" for index in range(settings.whales)]
        whales = []
        for index, name in enumerate(names):
            rng = np.random.default_rng([settings.seed, WHALE_STREAM, index])
            source = draw_source_parameters(rng)
            track = tracks[name] if tracks else _simulate_whale_track(settings, site, index, rng)
            whales.append(Whale(name, source, track, draw_emissions(track, rng)))
        return cls(settings, site, whales)


def _simulate_whale_track(
    settings: SurveySettings, site: Site, whale_index: int, rng: np.random.Generator
) -> Track:
    """Simulate a track near the center of the whale's group, in that group's time slot."""
    group_size = settings.whales if settings.together else settings.group_size
    group_index = whale_index // group_size
    group_count = math.ceil(settings.whales / group_size)
    slot_seconds = 60 * settings.minutes / group_count

    group_rng = np.random.default_rng([settings.seed, GROUP_STREAM, group_index])
    area_fraction, angle_fraction = group_rng.random(2)
    center_range = FORAGING_RADIUS_METRES * np.sqrt(area_fraction)
    center_bearing = 2 * np.pi * angle_fraction
    center = center_range * np.array([np.sin(center_bearing), np.cos(center_bearing)])
    # Drawn for a solitary whale too, so that later draws do not depend on the group size.
    offset = rng.normal(0, GROUP_SPREAD_METRES, 2)
    return simulate_track(
        start_time=group_index * slot_seconds,
        duration=slot_seconds - min(_SLOT_GAP_SECONDS, slot_seconds / 2),
        start_xy=center + offset if group_size > 1 else center,
        radius=FORAGING_RADIUS_METRES,
        water_depth=site.water_depths.min(),
        rng=rng,
    )
