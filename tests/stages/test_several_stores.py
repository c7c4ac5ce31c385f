"""Training on several stores: each click counts once, and the division is irrelevant."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from distcachalot.core.targets import LABEL_TARGETS
from distcachalot.execution.concatenation import combine_surveys
from distcachalot.regression.validation_plan import CrossValidationPlan
from tests.helpers import (
    SMALL_SETTINGS,
    draw_click_times,
    format_flags,
    import_arrays,
    synthesize_click_audio,
    write_audio,
)

MINIMAL_SETTINGS = {"atoms": 4, "patch_length": 16, "passes": 1, "c_grid": [1], "cues": []}


def create_clicks(whale_count=4, seed=0):
    """Return 20 clicks of noise per whale and hydrophone, in the order that `detect` gives."""
    rng = np.random.default_rng(seed)
    whale_ids = np.tile(np.repeat(np.arange(whale_count), 20), 2)
    seconds = 30 * whale_ids + np.arange(len(whale_ids)) % 20
    return xr.Dataset(
        {
            "waveform": (("click", "sample"), rng.normal(size=(len(seconds), 32)).astype("f4")),
            "range": ("click", rng.uniform(500, 3000, len(seconds))),
            "whale": ("click", [f"W{index}" for index in whale_ids]),
        },
        {
            "hydrophone": ("click", np.repeat(["H1", "H2"], len(seconds) // 2)),
            "time": ("click", pd.to_datetime(seconds, unit="s")),
        },
        {"sample_rate": 48000},
    )


def count_clicks(*surveys):
    return combine_surveys(surveys).sizes["click"]


def create_plan(surveys):
    return CrossValidationPlan.from_clicks(combine_surveys(surveys), dc.TrainingSettings())


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(2, 4), st.integers(0, 99))
def test_any_division_into_stores_gives_the_same_clicks_and_folds(whale_count, store_count, seed):
    clicks, rng = create_clicks(whale_count), np.random.default_rng(seed)
    store_indices = rng.integers(store_count, size=clicks.sizes["click"])
    stores = [
        clicks.isel(click=(store_indices == index) | (rng.random(len(store_indices)) < 0.1))
        for index in range(store_count)
    ]
    assert_array_equal(combine_surveys(stores).waveform, clicks.waveform)
    assert_array_equal(
        create_plan(stores).grouped_folds.cells, create_plan(clicks).grouped_folds.cells
    )


def test_stores_by_hydrophone_with_other_names_and_shared_clicks_give_the_same_scores(caplog):
    clicks = create_clicks()
    renamed = clicks.assign(whale="other " + clicks.whale.astype(object))
    stores = [renamed.isel(click=slice(80, None)), clicks.isel(click=slice(80))]
    actual = dc.train([*stores, clicks.isel(click=slice(10, 25))], **MINIMAL_SETTINGS)
    assert "15 of the 175 clicks" in caplog.text
    assert actual.attrs["grouping"] == "whale"
    assert_allclose(actual.armse, dc.train(clicks, **MINIMAL_SETTINGS).armse)


def test_cross_validate_counts_each_click_once(clicks, model):
    rows = np.flatnonzero(clicks.range.notnull())[::12]
    features = dc.encode(clicks.isel(click=np.r_[rows, rows[:20]]), model)
    validation = dc.cross_validate(features, c_grid=[1], cues=[], baselines=False)
    assert_array_equal(validation.time, clicks.time[rows])


@pytest.mark.slow
def test_plain_zarr_dataset_with_unsigned_groups_trains_beside_one_without_times(tmp_path):
    clicks = create_clicks()
    grouped = clicks.assign(group=("click", (np.arange(160) % 80 // 20).astype(np.uint8)))
    dc.save_clicks(grouped, tmp_path / "clicks.zarr")
    opened = xr.open_zarr(tmp_path / "clicks.zarr", consolidated=False)
    untimed = create_clicks(1, seed=1).drop_vars(["time", "whale"])
    model = dc.train([opened, untimed], **MINIMAL_SETTINGS)
    assert model.attrs["grouping"] == "group"
    assert_array_equal(model.fold == -1, model.time.isnull())
    assert "40 of 200 labelled clicks" in model.attrs["grouping_note"]


def test_surveys_with_the_same_names_and_times_are_distinct():
    assert count_clicks(create_clicks(seed=0), create_clicks(seed=1)) == 320


def test_duplicates_within_an_import_count_once_but_silent_clicks_are_distinct(tmp_path):
    waveforms = create_clicks().waveform.values
    matrix = np.vstack([waveforms, waveforms[:7], np.zeros((3, 32))])
    assert count_clicks(import_arrays(tmp_path, waveform=matrix)) == 163


@pytest.mark.parametrize("sample_rate", [48_000, 96_000])
def test_same_audio_cut_at_other_onsets_counts_once(tmp_path, sample_rate):
    onsets = draw_click_times(8)
    paths = [
        write_audio(
            tmp_path / name, synthesize_click_audio(onsets, 8, sample_rate, seed), sample_rate
        )
        for name, seed in [("a/H1.wav", 0), ("b/H9_20240601_120000.wav", 0), ("c/H1.wav", 1)]
    ]
    detected = dc.detect(paths[0])
    picks = pd.DataFrame({"hydrophone": "H1", "time": onsets + 0.00301})
    picks.to_csv(tmp_path / "picks.csv", index=False)
    # No impulse reaches this threshold, so the picks stay 3 ms after the onsets.
    picked = dc.detect(paths[0], picks=tmp_path / "picks.csv", threshold_db=90)
    assert not picked.has_impulse.any()
    assert count_clicks(detected, picked, dc.detect(paths[1])) == len(onsets)
    assert count_clicks(detected, dc.detect(paths[2])) == 2 * len(onsets)


def test_same_click_on_adjacent_hydrophones_is_distinct(tmp_path):
    onsets = draw_click_times(8)
    channels = np.column_stack([synthesize_click_audio(onsets, 8, seed=seed) for seed in (0, 1)])
    channels = 0.01 * channels
    channels[(48_000 * onsets).round().astype(int)] = 0.9  # louder than the noise in every band
    clicks = dc.detect(write_audio(tmp_path / "array.wav", channels, subtype="FLOAT"))
    assert count_clicks(clicks) == 2 * len(onsets)


def test_clicks_with_added_noise_are_distinct(clicks):
    clicks = clicks.isel(click=slice(50))
    noise = np.random.default_rng(0).normal(0, 1e-6, clicks.waveform.shape)
    assert count_clicks(clicks, clicks.assign(waveform=clicks.waveform + noise)) == 100


def test_labelled_copy_is_preferred(clicks):
    subset = clicks.dropna("click", subset=["range"]).isel(click=slice(50))
    combined = combine_surveys([clicks.drop_vars([*LABEL_TARGETS, "whale"]), subset])
    assert combined.sizes["click"] == clicks.sizes["click"]
    assert_array_equal(combined.range.dropna("click"), subset.range)


def test_copies_connect_the_names_of_one_whale():
    clicks = create_clicks()
    early, late = clicks.isel(click=slice(12)), clicks.isel(click=slice(8, 20))
    combined = combine_surveys([early, late.assign(whale=late.whale.str.lower())])
    assert len(set(combined.whale.values)) == 1


def test_contradictory_labels_are_rejected_but_small_differences_are_not():
    clicks = create_clicks()
    subset = clicks.isel(click=slice(3, 9))
    assert count_clicks(clicks, subset.assign(range=subset.range + 5)) == 160
    with pytest.raises(dc.InputError, match=r"6 clicks .* contradictory.* index 3 .* index 0"):
        dc.train([clicks, subset.assign(range=2 * subset.range)])


@pytest.mark.slow
def test_train_command_on_overlapping_stores_matches_one_store(clicks, model, run_cli):
    dc.save_clicks(clicks.isel(click=slice(300, None)), "late.zarr")
    dc.save_clicks(clicks.isel(click=slice(400)), "early.zarr")
    flags = [*format_flags(SMALL_SETTINGS), "--workers", "1"]
    result = run_cli("train", "late.zarr", "early.zarr", "-o", "run", *flags)
    assert result.stderr.count("are duplicates") == 1
    assert "Pooled RMSE" in result.stdout
    scores = pd.read_csv("run/scores.csv")
    assert_allclose(scores.pooled_rmse, dc.scores_table(model).pooled_rmse, rtol=1e-3)
