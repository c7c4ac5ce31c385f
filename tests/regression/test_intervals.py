import numpy as np
import pytest

from distcachalot.regression.intervals import calibrate_intervals


def test_intervals_cover_90_percent_of_held_out_errors():
    click_count = 20_000
    rng = np.random.default_rng(0)
    error_scales = rng.uniform(1, 5, click_count)
    calibration_errors, test_errors = rng.gamma(2, size=(2, click_count)) - 1
    factors = calibrate_intervals(
        calibration_errors * error_scales,
        error_scales,
        click_train_ids=np.arange(click_count) // 10,
        times=np.zeros(click_count),
    )
    is_covered = (-test_errors > factors.low) & (-test_errors < factors.high)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.01)
