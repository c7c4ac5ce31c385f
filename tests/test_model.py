"""The trained model as a type, and the table of targets."""

import subprocess
import sys

import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from distcachalot.core.estimates import join_flags
from distcachalot.model import TrainedModel

# It runs in a new process, because the schema and the settings read the table on import.
NEW_TARGET_SCRIPT = """
import numpy as np
from distcachalot.core import targets

targets.TARGETS["pitch"] = targets.TargetSpec("pitch", "Pitch", "degree", "angle from vertical")
targets.LABEL_TARGETS += ("pitch",)
import distcachalot as dc

pitches = np.random.default_rng(0).uniform(10, 170, 120)
waveforms = np.sin(np.arange(64) * (0.5 + pitches[:, None] / 200))
np.savez("clicks.npz", waveform=waveforms, pitch=pitches, time=np.arange(120.0), sample_rate=48000)
clicks = dc.import_clicks("clicks.npz")
model = dc.train(clicks, targets=["pitch"], atoms=16, patch_length=16, c_grid=[100], run="run")
estimates = dc.locate(dc.open_model("run"), clicks)
assert np.abs(estimates.pitch - pitches).mean() < 5
assert "pitch_low_deg" in dc.estimates_table(dc.track(estimates))
assert "Pitch (°)" in dc.model_report(model, clicks)
"""


def test_model_round_trips_through_its_dataset(model):
    dataset = TrainedModel.from_dataset(model).to_dataset()
    for name, variable in dataset.variables.items():
        xr.testing.assert_equal(variable, model[name].variable)
    assert dataset.attrs.items() <= model.attrs.items()
    xr.testing.assert_identical(TrainedModel.from_dataset(dataset).to_dataset(), dataset)


def test_predict_in_memory_matches_locate(model, clicks):
    clicks = clicks.isel(click=slice(200))
    prediction = TrainedModel.from_dataset(model).predict(clicks)
    estimates = dc.locate(model, clicks)
    assert_allclose(prediction.estimates["range"].high, estimates.range_high, rtol=1e-4)
    assert_array_equal(join_flags(prediction.flag_masks), estimates["flags"])


def test_locate_resumes_from_work_store_only_for_the_same_model(model, clicks, tmp_path):
    expected = dc.locate(model, clicks, work_store=tmp_path)
    next(tmp_path.glob("*.npy")).unlink()
    xr.testing.assert_identical(dc.locate(model, clicks, work_store=tmp_path), expected)
    other_model = model.assign(intercept=model.intercept + 100)
    estimates = dc.locate(other_model, clicks, work_store=tmp_path)
    xr.testing.assert_identical(estimates, dc.locate(other_model, clicks))
    assert not estimates.equals(expected)


def test_new_target_needs_only_one_entry(tmp_path):
    subprocess.run([sys.executable, "-c", NEW_TARGET_SCRIPT], cwd=tmp_path, check=True)
