"""Settings of the simulator."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from distcachalot.settings.base import PositiveCount, Seed, Settings

_MIN_HYDROPHONE_DEPTH_METRES = 120  # the slope raises the seabed by up to 105 m


class SurveySettings(Settings):
    """Settings of a simulated survey."""

    whales: Annotated[int, Field(ge=1, le=1000)] = 10
    """Number of whales."""
    minutes: Annotated[float, Field(ge=0.1, le=10_080)] = 20.0
    """Duration of the survey, in minutes."""
    seed: Seed = 0
    """Seed of the whales, their tracks and the noise."""
    hydrophones: Annotated[int, Field(ge=1, le=100)] = 5
    """Number of hydrophones."""
    group_size: PositiveCount = 1
    """Number of whales that click simultaneously. The groups click in sequence."""
    together: bool = False
    """Put all whales in one group."""
    water_depth: Annotated[float, Field(ge=500, le=6000)] = 1550.0
    """Water depth at the first hydrophone, in metres."""
    hydrophone_height: Annotated[float, Field(ge=0)] = 5.0
    """Height of the hydrophones above the seabed, in metres."""
    seabed_slope: Annotated[float, Field(ge=0, le=3)] = 0.5
    """Slope of the seabed in degrees. The written tables omit it."""
    profile_error: Annotated[float, Field(ge=0, le=20)] = 4.0
    """Typical difference near the surface between the true profile and profile.csv, in m/s."""
    noise_db: Annotated[float, Field(ge=-40, le=40)] = 0.0
    """Noise level in dB, relative to a quiet day on the AUTEC range."""
    surface_echo: Annotated[float, Field(ge=0, le=4)] = 1.0
    """Amplitude of a surface reflection, relative to that on the AUTEC range."""
    seabed_echo: Annotated[float, Field(ge=0, le=2.5)] = 1.0
    """Amplitude of a seabed reflection, relative to that on the AUTEC range."""
    sample_rate: Annotated[int, Field(ge=16000, le=384_000)] = 48000
    """Sample rate of the recordings, in Hz."""

    @model_validator(mode="after")
    def _check_hydrophone_height(self) -> Self:
        if self.hydrophone_height > self.water_depth - _MIN_HYDROPHONE_DEPTH_METRES:
            raise ValueError(
                f"`hydrophone_height` ({self.hydrophone_height:g}) must be at least "
                f"{_MIN_HYDROPHONE_DEPTH_METRES} m less than `water_depth` ({self.water_depth:g})."
            )
        return self
