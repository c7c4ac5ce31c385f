"""Calibration of 90% prediction intervals on held-out groups of clicks."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from distcachalot.core.estimates import TargetEstimates
from distcachalot.core.targets import TargetSpec
from distcachalot.regression.metrics import compute_error_scale

NORMAL_QUANTILE = 1.6449  # the half-width of a 90% interval, in standard deviations
_COVERAGE = 0.9
_MIN_TAIL_PROBABILITY = 0.01
_SMALL_SAMPLE_CORRECTION = 0.25  # a small sample underestimates its dispersion
_BIAS_WINDOW_SECONDS = 60.0
_MAX_ELASTICITY = 0.7  # so that an estimate near 0 keeps an interval


class ErrorScale(NamedTuple):
    """The typical size of an error, as a linear function of the estimate."""

    intercept: float
    slope: float  # 0 for an angle

    @classmethod
    def from_errors(cls, spec: TargetSpec, estimates: np.ndarray, errors: np.ndarray) -> Self:
        """Fit the scale to the finite `errors`. At the mean estimate it is their RMSE."""
        is_finite = np.isfinite(errors)
        estimates, magnitudes = estimates[is_finite], np.abs(errors[is_finite])
        rmse = compute_error_scale(magnitudes)
        if not spec.is_length or not np.ptp(estimates) * magnitudes.mean() > 0:
            return cls(rmse, 0.0)
        slope = np.cov(estimates, magnitudes, bias=True)[0, 1] / estimates.var()
        elasticity = np.clip(slope * estimates.mean() / magnitudes.mean(), 0, _MAX_ELASTICITY)
        return cls(float(rmse * (1 - elasticity)), float(rmse * elasticity / estimates.mean()))

    def compute_scales(self, estimates: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * estimates


class IntervalFactors(NamedTuple):
    """Multiples of a click's error scale."""

    low: float  # from the estimate to the lower bound, ≤ 0
    high: float  # from the estimate to the upper bound, ≥ 0
    bias: float  # the standard deviation of the error that is common to a click train

    def build_estimates(
        self, spec: TargetSpec, values: np.ndarray, error_scales: np.ndarray
    ) -> TargetEstimates:
        low, high = spec.compute_interval(values, self.low * error_scales, self.high * error_scales)
        return TargetEstimates(values, low, high, self.bias * error_scales)


def calibrate_intervals(
    errors: np.ndarray, error_scales: np.ndarray, click_train_ids: np.ndarray, times: np.ndarray
) -> IntervalFactors:
    """Compute the interval factors from the held-out `errors` (estimate − label, or NaN).

    All arguments have shape (click,), and `times` is in seconds. `click_train_ids` has one value
    per pair of group and hydrophone. Click trains are independent samples, but clicks are not.
    """
    is_finite = np.isfinite(errors)
    errors = errors[is_finite]
    error_scales = error_scales[is_finite]
    click_train_ids = click_train_ids[is_finite]
    times = times[is_finite]

    correction = _SMALL_SAMPLE_CORRECTION / len(np.unique(click_train_ids))
    tail_probability = max((1 - _COVERAGE) / 2 - correction, _MIN_TAIL_PROBABILITY)
    low, high = np.quantile(-errors / error_scales, [tail_probability, 1 - tail_probability])

    terms = pd.DataFrame(
        {"weighted_error": errors / error_scales**2, "weight": error_scales**-2.0, "count": 1}
    )
    window_sums = terms.groupby([click_train_ids, times // _BIAS_WINDOW_SECONDS]).sum()
    click_counts = window_sums["count"]
    window_biases = window_sums["weighted_error"] / np.sqrt(window_sums["weight"] * click_counts)
    bias_quantile = np.quantile(
        window_biases.abs(), 1 - 2 * tail_probability, weights=click_counts, method="inverted_cdf"
    )
    return IntervalFactors(
        low=float(min(low, 0)),
        high=float(max(high, 0)),
        bias=float(bias_quantile / NORMAL_QUANTILE),
    )
