"""The waveform's estimate of range along a click train, as a distribution over the source grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from distcachalot.localization.interpolation import compute_gaussian_weights
from distcachalot.propagation.delay_model import DelayModel

# One estimate of a model: its value, its standard error, and the part of that which a train shares.
WAVEFORM_ESTIMATE_DTYPE = np.dtype([("value", "f4"), ("std", "f4"), ("bias", "f4")])
WAVEFORM_EVIDENCE_DTYPE = np.dtype(
    [
        *[
            (target, WAVEFORM_ESTIMATE_DTYPE)
            for target in ("range", "horizontal_range", "azimuth", "off_axis")
        ],
        ("is_extrapolated", bool),
    ]
)

_SMOOTHING_SECONDS = 20.0
_DEGREES_OF_FREEDOM = 4.0
_STUDENT_SCALE_RATIO = 0.85  # to the standard error, for the same 90% interval
_EXTRAPOLATION_RELATIVE_STD = 0.35  # a regression saturates beyond its training ranges
_MIN_LOG_DENSITY_RATIO = -4.0  # since a model can be far off at another site
# Sperm whales click mostly at their foraging depth.
_PRIOR_DEPTHS_METRES = (0, 150, 400, 600, 900, 1100, 1600, 2200)
_PRIOR_WEIGHTS = (0.02, 0.15, 0.4, 1, 1, 0.4, 0.06, 0.02)
_TRAINING_DEPTH_FRACTION = 0.7  # of the prior, so that other whales can dive otherwise
_DEPTH_KERNEL_STD_METRES = 70.0


@dataclass(frozen=True)
class RangePrior:
    """Arrays with shape (window, depth, horizontal range)."""

    probabilities: np.ndarray  # of each cell, given the waveform and the depths of whales
    log_density_ratios: np.ndarray  # of the waveform's density to its peak, with a lower limit

    @classmethod
    def from_evidence(
        cls,
        evidence: np.ndarray,
        seconds: np.ndarray,
        window_times: np.ndarray,
        model: DelayModel,
        depth_weights: np.ndarray,
    ) -> Self:
        """Average the `evidence` of one train's clicks, at `seconds`, around each window."""
        grid = model.grid
        lengths = np.broadcast_to(grid.horizontal_ranges, grid.shape)
        cell_widths = np.broadcast_to(grid.range_steps, grid.shape)
        estimates = evidence["horizontal_range"]
        if np.isfinite(evidence["range"]["value"]).all():
            estimates = evidence["range"]
            lengths = np.hypot(lengths, grid.depths[:, None] - model.mooring.depth)
            cell_widths = cell_widths * grid.horizontal_ranges / lengths

        weights = compute_gaussian_weights((seconds - window_times[:, None]) / _SMOOTHING_SECONDS)
        weights /= weights.sum(axis=1, keepdims=True)
        means = weights @ estimates["value"]
        independent_variances = (estimates["std"] ** 2 - estimates["bias"] ** 2).clip(min=0)
        stds = np.sqrt(weights @ estimates["bias"] ** 2 + weights**2 @ independent_variances)
        extrapolated_fractions = weights @ evidence["is_extrapolated"]
        upper_stds = np.hypot(stds, _EXTRAPOLATION_RELATIVE_STD * extrapolated_fractions * means)

        means, stds, upper_stds = np.array([means, stds, upper_stds], "f4")[..., None, None]
        residuals = lengths.astype("f4") - means
        # A model of angles alone has NaN here, and then no range is preferred.
        residuals = np.nan_to_num(residuals / np.where(residuals > 0, upper_stds, stds))
        squared_ratios = residuals**2 / (_DEGREES_OF_FREEDOM * _STUDENT_SCALE_RATIO**2)
        log_ratios = -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_ratios)
        probabilities = np.exp(log_ratios) * (cell_widths * depth_weights[:, None]).astype("f4")
        probabilities /= probabilities.sum(axis=(1, 2), keepdims=True)
        return cls(probabilities, np.maximum(log_ratios, _MIN_LOG_DENSITY_RATIO))


def compute_depth_weights(depths: np.ndarray, training_depths: Sequence[float]) -> np.ndarray:
    """Return the prior at `depths`, from any whale's dives and from quantiles of the labels."""
    weights = np.interp(depths, _PRIOR_DEPTHS_METRES, _PRIOR_WEIGHTS)
    offsets = (depths[:, None] - np.array(training_depths)) / _DEPTH_KERNEL_STD_METRES
    densities = np.exp(-0.5 * offsets**2).sum(axis=1)
    training_weights = densities / max(densities.sum(), 1e-9)
    return (1 - _TRAINING_DEPTH_FRACTION) * weights / weights.sum() + (
        _TRAINING_DEPTH_FRACTION * training_weights
    )
