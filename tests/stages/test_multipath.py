"""The `locate_by_multipath` stage."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from distcachalot.core import time_blocks
from distcachalot.execution import multipath_ranging
from distcachalot.io.table_writing import write_table
from tests.helpers import create_straight_track, import_arrays, locate_in_survey


@pytest.fixture
def three_whale_clicks(three_whale_survey):
    return dc.open_clicks(three_whale_survey / "clicks.zarr")


def test_intervals_cover_simulated_whales(survey_directory, clicks):
    estimates = locate_in_survey(clicks, survey_directory)
    has_fix_and_label = (estimates.range.notnull() & clicks.range.notnull()).values
    assert has_fix_and_label.mean() > 0.75
    relative_errors = np.abs(estimates.range / clicks.range - 1)
    assert np.median(relative_errors[has_fix_and_label]) < 0.02
    for target in ["range", "horizontal_range"]:
        low, high = estimates[f"{target}_low"], estimates[f"{target}_high"]
        is_covered = (low <= clicks[target]) & (clicks[target] <= high)
        assert is_covered[has_fix_and_label].mean() > 0.85


def test_simultaneous_whales_get_separate_trains_and_ranges(three_whale_survey, three_whale_clicks):
    estimates = locate_in_survey(three_whale_clicks, three_whale_survey)
    true_clicks = pd.read_csv(three_whale_survey / "true_clicks.csv", parse_dates=["time"])
    true_times = true_clicks.time.to_numpy("datetime64[ns]")
    nearest_indices = np.abs(true_times - estimates.time.values[:, None]).argmin(axis=1)
    matched_clicks = true_clicks.iloc[nearest_indices]
    click_counts = pd.crosstab(estimates.multipath_train.values, matched_clicks.whale.to_numpy())
    assert click_counts.max(axis=1).sum() > 0.9 * len(matched_clicks)
    is_accurate = np.abs(estimates.range.values / matched_clicks.range - 1) < 0.05
    assert is_accurate.groupby(matched_clicks.whale).mean().min() > 0.6


@pytest.mark.parametrize(("x", "depth", "water_depth"), [(6000, 155, 1550), (3500, 200, 500)])
def test_masked_surface_echo_gives_no_incorrect_fix(tmp_path, x, depth, water_depth):
    track = create_straight_track(x, depth, 50)
    dc.simulate(tmp_path, track=track, water_depth=water_depth, hydrophones=1, seed=1)
    estimates = locate_in_survey(dc.detect(tmp_path), tmp_path)
    assert estimates.sizes["click"] > 30
    assert not (np.abs(estimates.horizontal_range / x - 1) > 0.15).any()


def test_picks_without_impulse_get_no_fix(three_whale_survey, three_whale_clicks, tmp_path, caplog):
    picks = pd.DataFrame({"hydrophone": "H1", "time": three_whale_clicks.time.values})
    picks.loc[::5, "time"] -= pd.Timedelta("50ms")
    write_table(picks, tmp_path / "picks.csv")
    picked_clicks = dc.detect(three_whale_survey, picks=tmp_path / "picks.csv")
    estimates = locate_in_survey(picked_clicks, three_whale_survey)
    has_no_impulse = ~estimates.has_impulse.values
    assert not estimates.range[has_no_impulse].count()
    assert set(estimates["flags"].values[has_no_impulse]) == {"no_impulse;no_multipath"}
    assert estimates.range.notnull().mean() > 0.4
    assert f"{has_no_impulse.sum()} picks have no impulse" in caplog.text


def test_result_is_independent_of_click_order_and_block_size(survey_directory, clicks, monkeypatch):
    expected = locate_in_survey(clicks, survey_directory)
    permutation = np.random.default_rng(0).permutation(clicks.sizes["click"])
    shuffled_clicks = clicks.compute().isel(click=permutation)
    actual = locate_in_survey(shuffled_clicks, survey_directory)
    assert_array_equal(actual.range, expected.range[permutation])

    monkeypatch.setattr(time_blocks, "_BLOCK_SECONDS", 50.0)
    monkeypatch.setattr(multipath_ranging, "_MIN_TASK_CLICK_COUNT", 60)
    actual = locate_in_survey(clicks, survey_directory)
    assert np.isclose(actual.range, expected.range, rtol=0.02, equal_nan=True).mean() > 0.95
    assert actual.multipath_train.max() <= expected.multipath_train.max() + 2


def test_work_store_resumes_only_identical_inputs(survey_directory, clicks, tmp_path, monkeypatch):
    expected = locate_in_survey(clicks, survey_directory, work_store=tmp_path)
    next(tmp_path.glob("*.npy")).unlink()
    recorded_calls = []
    estimate_blocks = multipath_ranging._estimate_blocks

    def record_and_estimate_blocks(*arguments):
        recorded_calls.append(arguments)
        return estimate_blocks(*arguments)

    monkeypatch.setattr(multipath_ranging, "_estimate_blocks", record_and_estimate_blocks)
    resumed_estimates = locate_in_survey(clicks, survey_directory, work_store=tmp_path)
    xr.testing.assert_equal(resumed_estimates, expected)
    assert len(recorded_calls) == 1

    actual = locate_in_survey(clicks, survey_directory, work_store=tmp_path, seabed_slope=2)
    assert (actual.range_high > expected.range_high).any()


def test_missing_water_depth_gives_warning_and_no_fix(
    three_whale_survey, three_whale_clicks, caplog
):
    hydrophones = pd.read_csv(three_whale_survey / "hydrophones.csv").drop(columns="water_depth")
    estimates = dc.locate_by_multipath(three_whale_clicks, hydrophones)
    assert estimates.range.isnull().all()
    assert "No water_depth is given for 'H1'" in caplog.text
    axes = dc.figures.plot_echograms(estimates, three_whale_clicks).axes[-1]
    assert [text.get_text() for text in axes.texts] == ["No fix"]


def test_imported_clicks_are_rejected(three_whale_survey, tmp_path):
    with pytest.raises(dc.InputError, match="holds imported clicks"):
        locate_in_survey(import_arrays(tmp_path, waveform=np.ones((3, 200))), three_whale_survey)


def test_figure_aligns_predicted_arrivals_with_echoes(three_whale_survey, three_whale_clicks):
    estimates = locate_in_survey(three_whale_clicks, three_whale_survey)
    fix_counts = estimates.range.groupby(estimates.multipath_train).count()
    axes = dc.figures.plot_echograms(
        estimates, three_whale_clicks, [int(fix_counts.idxmax())]
    ).axes[0]
    image = axes.images[0]
    median_levels = np.nanmedian(image.get_array().filled(np.nan), axis=1)
    _, _, first_delay, last_delay = image.get_extent()
    delays = np.linspace(first_delay, last_delay, len(median_levels))
    direct_arrival_bin_count = 50
    echo_index = direct_arrival_bin_count + median_levels[direct_arrival_bin_count:].argmax()
    assert_allclose(np.median(axes.lines[0].get_ydata()), delays[echo_index], atol=0.03)
    with pytest.raises(dc.InputError, match="no train 999"):
        dc.figures.plot_echograms(estimates, three_whale_clicks, [999])
