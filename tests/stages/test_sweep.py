"""The `sweep` stage."""

import numpy as np
import pytest

import distcachalot as dc
from distcachalot.execution.progress import observe_progress
from tests.helpers import SMALL_SETTINGS

FIXED_SETTINGS = SMALL_SETTINGS | {"targets": ["range"], "cues": ()}


def test_sweep_encodes_once_resumes_and_matches_train(clicks, tmp_path):
    finished_stages = []

    def record_finished_stage(event):
        if event.is_finished:
            finished_stages.append(event.name)

    grid = {"mu": [1, np.inf], "pyramid": ["lambda1", "lambda2"]}
    with observe_progress(record_finished_stage):
        dc.sweep(clicks, grid, **FIXED_SETTINGS, run=tmp_path)
    assert finished_stages.count("Learning atoms") == 1
    assert finished_stages.count("Encoding clicks") == 1
    assert finished_stages.count("Cross-validating") == 4

    finished_stages.clear()
    extended_grid = grid | {"mu": [1, np.inf, 3]}
    with observe_progress(record_finished_stage):
        scores = dc.sweep(clicks, extended_grid, **FIXED_SETTINGS, run=tmp_path, overwrite=True)
    assert finished_stages == ["Encoding clicks", "Cross-validating", "Cross-validating"]

    expected = dc.scores_table(dc.train(clicks, **FIXED_SETTINGS, mu=3, pyramid="lambda2"))
    actual = scores.query("mu == 3 and pyramid == 'lambda2'")
    key_columns = ["target", "predictor", "split", "hydrophone"]
    joined = expected.merge(actual, on=key_columns, validate="1:1", suffixes=("_train", "_sweep"))
    assert len(joined) == len(expected)
    assert joined.armse_train.to_numpy() == pytest.approx(joined.armse_sweep.to_numpy(), rel=1e-4)
    assert np.allclose(joined.pooled_rmse_train, joined.pooled_rmse_sweep, rtol=1e-4)


def test_invalid_grid_point_is_rejected_before_any_output(clicks, tmp_path):
    with pytest.raises(dc.InputError, match=r"`atoms` must be .*; got 0"):
        dc.sweep(clicks, {"atoms": [8, 0]}, run=tmp_path)
    assert not any(tmp_path.iterdir())
