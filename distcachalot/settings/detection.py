"""Settings for reading recordings and detecting clicks."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from distcachalot.settings.base import PositiveFloat, Settings

MAX_CLICK_SAMPLE_COUNT = 65_536


class DetectionSettings(Settings):
    """Settings for detecting clicks and extracting their waveforms."""

    threshold_db: PositiveFloat = 9.0
    """Minimum ratio of the energy in one millisecond to the running noise estimate, in dB."""
    low_hz: PositiveFloat = 3000.0
    """Lower edge of the detection band, in Hz."""
    high_hz: PositiveFloat = 20000.0
    """Upper edge of the detection band, in Hz."""
    sample_rate: Annotated[int, Field(ge=8000, le=768_000)] = 48000
    """Sample rate of the stored clicks, in Hz. Other audio is resampled."""
    click_length: Annotated[int, Field(ge=16, le=MAX_CLICK_SAMPLE_COUNT)] = 2000
    """Number of samples stored per click."""
    onset_sample: Annotated[int, Field(ge=0)] = 700
    """Index of the onset within the stored samples."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError(
                f"`low_hz` ({self.low_hz:g}) must be less than `high_hz` ({self.high_hz:g})."
            )
        if self.onset_sample >= self.click_length:
            raise ValueError(
                f"`onset_sample` ({self.onset_sample}) must be less than `click_length` "
                f"({self.click_length})."
            )
        return self


class SourceSettings(Settings):
    """Settings for reading recordings."""

    time_zone: str = "UTC"
    """Time zone of the timestamps in file names, such as Atlantic/Azores or +02:00."""
    pattern: str | None = None
    """Format of the timestamp in file names, such as %d%m%y_%H%M%S. Common recorders need none."""
    hydrophones: str | None = None
    """Table with the columns hydrophone, [sensitivity_db] and [clock_offset_s], which is added to
    the recorder's clock. multipath requires depth and water_depth in metres, locate uses them,
    and multilaterate requires x, y and depth."""
    picks: tuple[str, ...] = ()
    """Clicks to extract instead of detecting: a table of hydrophone and time, or Raven, Audacity or
    PAMGuard files."""
