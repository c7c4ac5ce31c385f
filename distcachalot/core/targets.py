"""The quantities that are estimated. A new target is one entry in `TARGETS`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # the settings import this module, and `--help` must not load NumPy
    import numpy as np


@dataclass(frozen=True)
class TargetSpec:
    """A length in [0, ∞) m or an unsigned angle in [0°, 180°], and how it is fitted and scored."""

    name: str
    title: str
    unit: Literal["m", "degree"]
    description: str
    is_label: bool = True  # a model can learn it, and `import_clicks` reads it
    fallback_for: str | None = None  # it is a default only where that target has too few labels
    is_plotted: bool = False  # it has a panel in the figure of tracks
    is_positive_down: bool = False  # its axis is inverted in figures

    @property
    def is_length(self) -> bool:
        return self.unit == "m"

    @property
    def is_circular(self) -> bool:
        return False

    @property
    def unit_symbol(self) -> str:
        return "m" if self.is_length else "°"

    @property
    def max_value(self) -> float:
        return math.inf if self.is_length else 180.0

    def to_components(self, values: np.ndarray) -> np.ndarray:
        """Return the regression responses for `values`, with shape (click, component)."""
        return values[:, None]

    def from_components(self, components: np.ndarray) -> np.ndarray:
        """Return the nearest valid values. The components are on the last axis."""
        return components[..., 0].clip(0, self.max_value)

    def compute_errors(self, estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the signed differences `estimates` − `labels`."""
        return estimates - labels

    def compute_interval(
        self, estimates: np.ndarray, low_offsets: np.ndarray, high_offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the signed offsets to `estimates`, and limit both bounds to the valid values."""
        low, high = estimates + low_offsets, estimates + high_offsets
        return low.clip(min=0), high.clip(max=self.max_value)

    def is_within_interval(
        self, values: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        return (low <= values) & (values <= high)


class CircularTargetSpec(TargetSpec):
    """A direction in [0°, 360°). It is fitted as a sine and a cosine, so 359° is next to 0°."""

    @property
    def is_circular(self) -> bool:
        return True

    @property
    def max_value(self) -> float:
        return 360.0

    def to_components(self, values: np.ndarray) -> np.ndarray:
        import numpy as np

        radians = np.radians(values)
        return np.column_stack([np.sin(radians), np.cos(radians)])

    def from_components(self, components: np.ndarray) -> np.ndarray:
        import numpy as np

        return np.degrees(np.arctan2(components[..., 0], components[..., 1])) % 360

    def compute_errors(self, estimates: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return (estimates - labels + 180) % 360 - 180

    def compute_interval(
        self, estimates: np.ndarray, low_offsets: np.ndarray, high_offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of an interval that runs clockwise from the first to the second."""
        low = estimates + low_offsets.clip(min=-179.9)
        high = estimates + high_offsets.clip(max=179.9)
        return low % 360, high % 360

    def is_within_interval(
        self, values: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        return (values - low) % 360 <= (high - low) % 360


TARGETS = {
    spec.name: spec
    for spec in (
        TargetSpec(
            "range", "Range", "m", "slant distance to the whale when it clicked", is_plotted=True
        ),
        TargetSpec("horizontal_range", "Horizontal range", "m", "horizontal distance to the whale"),
        TargetSpec(
            "azimuth",
            "Azimuth",
            "degree",
            "horizontal angle from the whale's heading to the hydrophone",
            is_plotted=True,
        ),
        TargetSpec(
            "off_axis",
            "Off-axis angle",
            "degree",
            "angle in three dimensions from the whale's course to the hydrophone",
        ),
        CircularTargetSpec(
            "bearing",
            "Bearing",
            "degree",
            "compass direction from the hydrophone to the whale",
            fallback_for="azimuth",
        ),
        TargetSpec(
            "depth",
            "Depth",
            "m",
            "depth of the whale when it clicked",
            is_label=False,
            is_plotted=True,
            is_positive_down=True,
        ),
    )
}
LABEL_TARGETS = tuple(name for name, spec in TARGETS.items() if spec.is_label)
