"""The simulated site, whose true depths and profile differ from the reported ones."""

from dataclasses import dataclass, replace

import numpy as np

from distcachalot.propagation.eigenrays import Eigenrays, trace_eigenrays
from distcachalot.propagation.profile import PRESSURE_GRADIENT_PER_SECOND, SoundSpeedProfile
from distcachalot.settings import SurveySettings

ARRAY_RADIUS_METRES = 2000.0
_PROFILE_DEPTHS_METRES = np.r_[0:1500:50, 1500:8001:250].astype(float)
_PROFILE_ERROR_MODE_COUNT = 4
_SOUNDING_STD_METRES = 2.0
# Moorings do not depend on the survey's seed, so a model of the site can be tested on other whales.
_MOORING_SEED = 0


def create_subtropical_profile() -> SoundSpeedProfile:
    """Create a profile with a warm surface layer, a main thermocline and a minimum near 1,200 m."""
    depths = _PROFILE_DEPTHS_METRES
    thermoclines = 12 * np.exp(-depths / 150) + 52 / (1 + np.exp((depths - 700) / 170))
    speeds = 1468 + PRESSURE_GRADIENT_PER_SECOND * depths + thermoclines
    return SoundSpeedProfile(depths, speeds.round(2))


@dataclass(frozen=True)
class Site:
    """The hydrophones, the seabed and the sound-speed profile. Lengths are in metres."""

    hydrophones: np.ndarray  # (hydrophone, 3): east, north and depth
    water_depths: np.ndarray  # at each hydrophone
    reported_water_depths: np.ndarray
    seabed_gradient: np.ndarray  # increase of water depth per metre east and north
    profile: SoundSpeedProfile
    reported_profile: SoundSpeedProfile

    def trace_paths(self, hydrophone: int, sources: np.ndarray) -> Eigenrays:
        """Trace from `sources`, rows of (x, y, depth), to `hydrophone` over the sloping seabed.

        The arrays of the result have shape (path, source, 1).
        """
        receiver = self.hydrophones[hydrophone]
        water_depth = self.water_depths[hydrophone]
        offsets = sources[:, :2] - receiver[:2]
        ranges = np.linalg.norm(offsets, axis=1, keepdims=True)
        rays = trace_eigenrays(self.profile, receiver[2], water_depth, sources[:, 2], ranges)
        slopes = (offsets @ self.seabed_gradient)[:, None] / np.maximum(ranges, 1e-9)
        return replace(rays, travel_times=rays.travel_times + slopes * rays.slope_derivatives)


def draw_site(
    settings: SurveySettings, reported_profile: SoundSpeedProfile, rng: np.random.Generator
) -> Site:
    """Draw a site. `rng` determines only the errors of the soundings and of `reported_profile`."""
    hydrophone_count = settings.hydrophones
    positions = _compute_spiral_positions(hydrophone_count)
    mooring_rng = np.random.default_rng(_MOORING_SEED)
    height_offsets = mooring_rng.uniform(-0.5, 1, hydrophone_count)
    heights = np.maximum(settings.hydrophone_height + height_offsets, 0)
    downslope_bearing = mooring_rng.uniform(0, 2 * np.pi)
    downslope_direction = np.array([np.sin(downslope_bearing), np.cos(downslope_bearing)])
    seabed_gradient = np.tan(np.radians(settings.seabed_slope)) * downslope_direction

    water_depths = settings.water_depth + positions @ seabed_gradient
    depths = (water_depths - heights).round(1)
    soundings = water_depths + rng.normal(0, _SOUNDING_STD_METRES, hydrophone_count)
    return Site(
        hydrophones=np.column_stack([positions, depths]),
        water_depths=water_depths,
        reported_water_depths=np.maximum(soundings, depths).round(1),
        seabed_gradient=seabed_gradient,
        profile=_perturb_profile(reported_profile, settings.profile_error, rng),
        reported_profile=reported_profile,
    )


def _compute_spiral_positions(hydrophone_count: int) -> np.ndarray:
    """Return rows of (x, y) on a golden-angle spiral from the origin to `ARRAY_RADIUS_METRES`."""
    indices = np.arange(hydrophone_count)
    angles = indices * np.pi * (3 - np.sqrt(5))
    radii = ARRAY_RADIUS_METRES * np.sqrt(indices / max(hydrophone_count - 1, 1))
    return (radii * [np.sin(angles), np.cos(angles)]).T.round(1)


def _perturb_profile(
    profile: SoundSpeedProfile, surface_std: float, rng: np.random.Generator
) -> SoundSpeedProfile:
    """Add a smooth error that decreases with depth from `surface_std`, in m/s, at the surface."""
    if not surface_std:
        return profile
    depths = np.union1d(profile.depths, _PROFILE_DEPTHS_METRES)
    mode_orders = np.arange(_PROFILE_ERROR_MODE_COUNT)[:, None]
    modes = np.cos(np.pi * mode_orders * (1 - np.exp(-depths / 1000)))
    mode_sums = rng.standard_normal(_PROFILE_ERROR_MODE_COUNT) @ modes
    stds = surface_std * (0.15 + 0.85 * np.exp(-depths / 900))
    errors = stds * mode_sums / np.sqrt(_PROFILE_ERROR_MODE_COUNT)
    return SoundSpeedProfile(depths, profile.interpolate_speeds(depths) + errors)
