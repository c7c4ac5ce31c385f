"""`locate` with a hydrophone table: the model's estimates joined with the echoes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.core.targets import TARGETS
from tests.helpers import create_straight_track, detect_and_label


@pytest.fixture(scope="module")
def deep_survey(tmp_path_factory):
    """Return the site and the clicks of other whales, in water 700 m deeper than in training."""
    directory = tmp_path_factory.mktemp("deep")
    dc.simulate(directory, whales=3, minutes=2.4, hydrophones=2, water_depth=2250, seed=31)
    site = {"hydrophones": directory / "hydrophones.csv", "sound_speed": directory / "profile.csv"}
    return site, detect_and_label(directory).compute()


def compute_rmse(estimates, clicks, target):
    return np.sqrt(np.nanmean((estimates[target].values - clicks[target].values) ** 2))


def compute_coverage(estimates, clicks, target):
    labels = clicks[target].values
    low, high = estimates[f"{target}_low"].values, estimates[f"{target}_high"].values
    return ((low <= labels) & (labels <= high))[np.isfinite(labels)].mean()


def replace_cues(model, cues):
    return model.assign_attrs(settings=model.attrs["settings"] | {"cues": cues})


def test_echoes_correct_a_model_from_another_depth(model, deep_survey):
    site, clicks = deep_survey
    estimates, waveform_estimates = dc.locate(model, clicks, **site), dc.locate(model, clicks)
    assert "depth" not in waveform_estimates
    assert (estimates.basis == "multipath").mean() > 0.9
    assert compute_rmse(estimates, clicks, "range") < 80
    assert compute_rmse(estimates, clicks, "depth") < 30
    waveform_rmse = compute_rmse(dc.track(waveform_estimates), clicks, "azimuth")
    assert compute_rmse(estimates, clicks, "azimuth") < 0.8 * waveform_rmse
    for target in "range", "horizontal_range", "depth", "azimuth":
        assert compute_coverage(estimates, clicks, target) > 0.85


def test_track_keeps_the_fused_estimates_through_a_table(run_cli, run_directory, deep_survey):
    site, clicks = deep_survey
    dc.save_clicks(clicks, "c.zarr")
    result = run_cli("locate", run_directory, "c.zarr", "-o", "waveform.csv")
    assert result.stdout.count("--hydrophones") == 1
    result = run_cli(
        "locate", run_directory, "c.zarr", "--hydrophones", site["hydrophones"], "-o", "e.csv"
    )
    assert "--hydrophones" not in result.stdout
    assert run_cli("track", "e.csv", "-o", "t.csv", "--distance-table", "d.csv").exit_status == 0
    estimates, tracked = pd.read_csv("e.csv"), pd.read_csv("t.csv")
    assert {"depth_m", "depth_low_m", "azimuth_deg", "basis"} <= set(estimates)
    pd.testing.assert_frame_equal(tracked.drop(columns="click_train"), estimates)


def test_cues_choose_which_arrivals_count(model, deep_survey, caplog):
    site, clicks = deep_survey
    widths = {}
    for cues in ["shape", "echo", "seabed"], ["shape", "echo"], ["shape", "seabed"]:
        estimates = dc.locate(replace_cues(model, cues), clicks, **site)
        widths[cues[1:][0], len(cues)] = float(
            (estimates.depth_high - estimates.depth_low).median()
        )
        assert compute_coverage(estimates, clicks, "range") > 0.7
        assert cues[-1] == "seabed" or "multipath" not in estimates.basis.values
    assert 2 * widths["echo", 3] < min(widths["echo", 2], widths["seabed", 2])
    assert "depth" not in dc.locate(replace_cues(model, ["shape"]), clicks, **site)
    assert "neither echo nor seabed" in caplog.text


def test_wrong_model_does_not_move_a_fix(model, deep_survey):
    site, clicks = deep_survey
    expected = dc.locate_by_multipath(clicks, **site)
    actual = dc.locate(model.assign(intercept=model.intercept + 2500), clicks, **site)
    has_fix = expected.range.notnull().values
    assert has_fix.mean() > 0.9
    assert_array_equal(actual.range[has_fix], expected.range[has_fix])


@pytest.mark.parametrize("depth_error", [0, -700])
def test_fixes_from_wrong_depths_are_flagged(run_cli, run_directory, deep_survey, depth_error):
    site, clicks = deep_survey
    dc.save_clicks(clicks, "c.zarr")
    table = pd.read_csv(site["hydrophones"])
    table[["depth", "water_depth"]] += depth_error
    table.to_csv("h.csv", index=False)
    result = run_cli("locate", run_directory, "c.zarr", "--hydrophones", "h.csv", "-o", "e.csv")
    estimates = pd.read_csv("e.csv", keep_default_na=False)
    has_fix = estimates.basis == "multipath"
    assert has_fix.any()
    is_conflict = estimates["flags"].str.contains("conflict")
    assert_array_equal(is_conflict, has_fix & bool(depth_error))
    assert ("contradict the model" in result.stderr) == bool(depth_error)


def test_clicks_without_echoes_keep_the_estimate_from_the_waveform(model, deep_survey):
    site, clicks = deep_survey
    noise = np.random.default_rng(0).integers(30, 35, clicks.echogram.shape, np.uint8)
    estimates = dc.locate(model, clicks.assign(echogram=clicks.echogram.copy(data=noise)), **site)
    assert (estimates.basis == "waveform").mean() > 0.9
    waveform_estimates = dc.locate(model, clicks)
    assert abs(estimates.range.mean() / waveform_estimates.range.mean() - 1) < 0.15
    assert ((estimates.range_high - estimates.range_low) > 0.2 * estimates.range).mean() > 0.9


def test_model_without_angles_gets_an_azimuth_from_the_echoes(model, deep_survey):
    site, clicks = deep_survey
    estimates = dc.locate(model.sel(target=["horizontal_range"]), clicks, **site)
    assert compute_rmse(estimates, clicks, "azimuth") < 0.8 * float(clicks.azimuth.std())
    assert compute_coverage(estimates, clicks, "azimuth") > 0.8


def test_isolated_clicks_and_picks_without_impulse_get_estimates(model, deep_survey):
    site, clicks = deep_survey
    clicks = clicks.isel(click=[0, 70, 71]).assign(has_impulse=("click", [True, True, False]))
    estimates = dc.locate(model, clicks, **site)
    for target in model.target.values:
        low, high = estimates[f"{target}_low"], estimates[f"{target}_high"]
        assert ((low <= estimates[target]) & (estimates[target] <= high)).all()
        assert (high <= TARGETS[target].max_value).all()
    assert_array_equal(estimates.depth.notnull(), [True, True, False])


def test_clicks_without_times_keep_the_estimate_from_the_waveform(model, deep_survey):
    site, clicks = deep_survey
    clicks = clicks.isel(click=slice(20))
    expected = dc.locate(model, clicks).range
    clicks = clicks.assign_coords(time=clicks.time.where(np.arange(20) > 1))
    assert_array_equal(dc.locate(model, clicks, **site).range[:2], expected[:2])
    assert_array_equal(dc.locate(model, clicks.drop_vars("time"), **site).range, expected)


def test_table_without_depths_assumes_no_geometry(model, deep_survey):
    _, clicks = deep_survey
    clicks = clicks.isel(click=slice(30))
    calibration = pd.DataFrame({"hydrophone": ["H1"], "sensitivity_db": [-142]})
    xr.testing.assert_identical(dc.locate(model, clicks, calibration), dc.locate(model, clicks))


def test_work_store_is_reused_only_for_the_same_model(model, deep_survey, tmp_path):
    site, clicks = deep_survey
    clicks = clicks.isel(click=slice(60))
    dc.locate(model, clicks, **site, work_store=tmp_path)
    other_model = model.assign(intercept=model.intercept + 30)
    expected = dc.locate(other_model, clicks, **site)
    for _ in range(2):
        actual = dc.locate(other_model, clicks, **site, work_store=tmp_path)
        xr.testing.assert_identical(actual, expected)


def test_whale_beyond_the_training_ranges_is_ranged_or_flagged(model, tmp_path):
    dc.simulate(tmp_path, track=create_straight_track(6500, 750, 40), hydrophones=1, seed=32)
    clicks = dc.detect(tmp_path).compute()
    assert (dc.locate(model, clicks)["flags"] != "").mean() > 0.9
    estimates = dc.locate(
        model, clicks, tmp_path / "hydrophones.csv", sound_speed=tmp_path / "profile.csv"
    )
    is_ranged = np.abs(estimates.range.values / 6550 - 1) < 0.1
    assert is_ranged.mean() > 0.8
    assert not any("out_of_range" in flags for flags in estimates["flags"].values[is_ranged])


def test_intervals_widen_with_a_noise_level_unlike_that_in_training(model, clicks):
    clicks = clicks.isel(click=slice(30))
    expected = dc.locate(model, clicks)
    actual = dc.locate(model, clicks.assign(level=clicks.level + 8))
    assert_array_equal(actual.range, expected.range)
    assert (actual.range_high > expected.range_high).mean() > 0.9


def test_model_records_its_training_site(run_cli, run_directory, model, clicks, hydrophone_table):
    assert [entry["depth"] for entry in model.attrs["site"]] == hydrophone_table.depth.tolist()
    low, high = hydrophone_table.depth.agg(["min", "max"]).round()
    sentence = f"Training site: 3 hydrophones at a depth of {low:,.0f} to {high:,.0f} m"
    assert sentence in run_cli("info", run_directory).stdout
    assert sentence in dc.model_report(model, clicks)
