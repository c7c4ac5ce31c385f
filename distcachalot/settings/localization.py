"""Settings for multipath ranging, multilateration and tracking."""

from typing import Annotated

from pydantic import Field

from distcachalot.settings.base import PositiveFloat, Seed, Settings

DEFAULT_SOUND_SPEED_METRES_PER_SECOND = 1500.0  # m/s


class MultipathSettings(Settings):
    """Assumptions about the site in multipath ranging."""

    seabed_slope: Annotated[float, Field(ge=0, le=10)] = 1.0
    """Typical slope of the seabed around the hydrophones, in degrees. It widens the intervals."""


class MultilaterationSettings(Settings):
    """Assumptions about an array."""

    max_clock_offset: Annotated[float, Field(ge=0, le=55)] = 20.0
    """Largest unknown difference between two recorders' clocks that is searched, in seconds."""


class TrackingSettings(Settings):
    """Settings for smoothing estimates along a click train."""

    max_speed: PositiveFloat = 3.0
    """Maximum rate of change of a range, in m/s."""
    max_turn: PositiveFloat = 3.0
    """Maximum rate of change of an angle, in degrees per second."""
    seed: Seed = 0
    """Seed of the particle filter."""
