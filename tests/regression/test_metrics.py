import numpy as np
import pytest

from distcachalot.core.targets import TARGETS
from distcachalot.regression.metrics import compute_armse


def test_armse_averages_over_folds_and_then_hydrophones():
    fold_errors = [np.array([3.0, -3, 1]), np.array([5.0, np.nan])]
    fold_hydrophones = [np.array([0, 0, 1]), np.array([0, 1])]
    assert compute_armse(fold_errors, fold_hydrophones, 2).tolist() == [4, 1, 2.5]


def test_bearing_errors_and_means_are_circular():
    spec = TARGETS["bearing"]
    assert spec.compute_errors(np.array([1.0]), np.array([359.0])) == 2
    mean_components = spec.to_components(np.array([350.0, 20])).mean(axis=0)
    assert spec.from_components(mean_components) == pytest.approx(5)
