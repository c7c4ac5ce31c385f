"""Held-out estimates of all labelled clicks, and the intervals that are calibrated on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from distcachalot.core.targets import TARGETS
from distcachalot.regression.intervals import ErrorScale, IntervalFactors, calibrate_intervals
from distcachalot.regression.validation_plan import CrossValidationPlan

Estimates = dict[str, np.ndarray]  # by target


@dataclass(frozen=True)
class HeldOutEstimates:
    """Arrays by target, with NaN for clicks that no grouped fold tests."""

    estimates: Estimates
    error_scales: dict[str, ErrorScale]
    interval_factors: dict[str, IntervalFactors]

    @classmethod
    def from_splits(cls, plan: CrossValidationPlan, split_estimates: Sequence[Estimates]) -> Self:
        """Concatenate the grouped test sets."""
        folds = plan.grouped_folds
        test_rows = np.concatenate(folds.get_test_rows())
        # Each pair of fold and hydrophone counts as one independent sample.
        fold_ids = folds.get_test_fold_ids()
        sample_ids = fold_ids * len(plan.hydrophone_names) + plan.hydrophone_indices
        click_seconds = np.nan_to_num(plan.origins.seconds, nan=-1)  # one window for unknown times
        estimates, error_scales, interval_factors = {}, {}, {}
        for target, labels in plan.labels.items():
            values = np.full(len(labels), np.nan)
            values[test_rows] = np.concatenate([split[target] for split in split_estimates])
            errors = TARGETS[target].compute_errors(values, labels)
            error_scale = ErrorScale.from_errors(TARGETS[target], values, errors)
            estimates[target], error_scales[target] = values, error_scale
            interval_factors[target] = calibrate_intervals(
                errors, error_scale.compute_scales(values), sample_ids, click_seconds
            )
        return cls(estimates, error_scales, interval_factors)

    def compute_scale_matrix(self) -> np.ndarray:
        """Return the error scale of each estimate, with shape (click, target)."""
        return np.column_stack(
            [self.error_scales[name].compute_scales(row) for name, row in self.estimates.items()]
        )
