"""`train`, and the stages that it runs: patch sampling, learning, encoding and cross-validation."""

import shutil
import threading

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import distcachalot as dc
from distcachalot.execution.progress import observe_progress
from tests.helpers import SMALL_SETTINGS, forbid_compute, import_arrays


def get_grouped_armse(model, target="range"):
    """Return the grouped ARMSE of `target` as a Series indexed by predictor."""
    return model.armse.sel(target=target, split="grouped", scored_hydrophone="all").to_pandas()


def record_training_stages(clicks, **options):
    """Train on `clicks`, and return the names of the stages that reported progress."""
    stage_names = set()
    with observe_progress(lambda event: stage_names.add(event.name)):
        dc.train(clicks, **SMALL_SETTINGS, **options)
    return stage_names


def test_model_outperforms_baselines_on_held_out_whales(model):
    assert model.attrs["grouping"] == "whale"
    assert model.target.values.tolist() == ["range", "horizontal_range", "azimuth", "off_axis"]
    armse = get_grouped_armse(model)
    assert armse["model"] < 0.8 * armse[["mean", "hydrophone_mean"]].min()
    scores = dc.scores_table(model)
    assert list(scores) == ["target", "predictor", "split", "hydrophone", "armse", "pooled_rmse"]
    expected_predictors = {
        "model",
        "codes",
        "shape",
        "spectrum",
        "level",
        "hydrophone_mean",
        "mean",
    }
    assert set(scores.predictor) >= expected_predictors


def test_grouped_armse_matches_held_out_errors(model):
    errors = (model.held_out - model.truth).sel(target="range").values
    table = model.whale.to_dataframe()
    table = table.assign(squared_error=errors**2, hydrophone=model.hydrophone.values)
    whale_rmse = np.sqrt(table.groupby(["hydrophone", "whale"]).squared_error.mean())
    hydrophone_armse = whale_rmse.groupby("hydrophone").mean()
    assert get_grouped_armse(model)["model"] == pytest.approx(hydrophone_armse.mean())


def test_pooled_rmse_matches_held_out_errors(model):
    squared_errors = ((model.held_out - model.truth) ** 2).sel(target="range").to_pandas()
    expected = np.sqrt(
        [*squared_errors.groupby(model.hydrophone.values).mean(), squared_errors.mean()]
    )
    scores = dc.scores_table(model)
    assert scores.pooled_rmse.notna().all()
    actual = scores.query("target == 'range' and predictor == 'model' and split == 'grouped'")
    assert_allclose(actual.pooled_rmse, expected)


def test_random_labels_give_no_improvement_over_mean(clicks):
    random_ranges = np.random.default_rng(0).normal(2000, 300, clicks.sizes["click"])
    relabelled_clicks = clicks.assign(range=("click", random_ranges))
    armse = get_grouped_armse(dc.train(relabelled_clicks, **SMALL_SETTINGS, targets=["range"]))
    assert armse["model"] > 0.98 * armse["mean"]


def test_individual_stages_match_train(clicks, model):
    patches = dc.sample_patches(clicks, **SMALL_SETTINGS)
    dictionary = dc.learn_dictionary(patches)
    assert_array_equal(dictionary.atoms, model.atoms)
    assert_allclose(dc.cross_validate(dc.encode(clicks, dictionary)).armse, model.armse, rtol=1e-5)
    assert_array_equal(patches.hydrophone, clicks.hydrophone.values[patches.click])
    assert np.ptp(np.bincount(patches.click)) < np.bincount(patches.click).mean()


def test_click_encoder_matches_stages(clicks, model):
    waveforms = clicks.waveform.values
    encoder = dc.ClickEncoder(32, n_patches=8000, passes=2, patches_per_click=200, onset_sample=700)
    encoder.fit(waveforms)
    assert_allclose(encoder.components_, model.atoms, atol=1e-4)
    expected_features = dc.encode(clicks, model).features[:9]
    assert_allclose(encoder.transform(waveforms[:9]), expected_features, atol=1e-3)


@pytest.mark.parametrize("chunk_size", [1, 7, -1])
def test_encode_is_lazy_and_independent_of_chunk_size(clicks, model, run_directory, chunk_size):
    rechunked_clicks = clicks.isel(click=slice(20)).chunk(click=chunk_size)
    with forbid_compute():
        actual = dc.encode(rechunked_clicks, model)
    expected = xr.open_zarr(run_directory / "features.zarr", consolidated=False)
    assert_allclose(actual.features, expected.features[:20], atol=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        {"coder": "ridge", "learner": "batch", "regressor": "logistic", "cues": ()},
        {
            "coder": "least_squares",
            "components": 20,
            "whiten": True,
            "mu": np.inf,
            "pyramid": "1/2,1/4,1",
        },
    ],
    ids=["ridge_coder", "least_squares_coder"],
)
def test_non_default_settings_outperform_mean(clicks, overrides):
    model = dc.train(clicks, **SMALL_SETTINGS | overrides, targets=["azimuth"])
    armse = get_grouped_armse(model, "azimuth")
    assert armse["model"] < armse["mean"]
    errors = dc.locate(model, clicks).azimuth - clicks.azimuth
    assert np.sqrt((errors**2).mean()) < clicks.azimuth.std()


def test_run_is_reused_and_new_labels_repeat_only_cross_validation(clicks, run_directory, tmp_path):
    output_directory = shutil.copytree(run_directory, tmp_path / "run")
    assert not record_training_stages(clicks, run=output_directory)
    relabelled_clicks = clicks.assign(range=clicks.range + 1)
    with pytest.raises(dc.InputError, match="overwrite=True"):
        dc.train(relabelled_clicks, **SMALL_SETTINGS, run=output_directory)
    stage_names = record_training_stages(relabelled_clicks, run=output_directory, overwrite=True)
    assert stage_names == {"Cross-validating"}


@pytest.mark.parametrize("regressor", ["ridge", pytest.param("logistic", marks=pytest.mark.slow)])
def test_huge_c_gives_finite_scores(clicks, model, regressor):
    # With `mu=1`, a click's features are the sum of those of its thirds, so the system is singular.
    features = dc.encode(clicks.isel(click=slice(0, None, 3)), model, mu=1)
    validation = dc.cross_validate(
        features, c_grid=[1e30], regressor=regressor, cues=[], baselines=False
    )
    assert np.isfinite(validation.held_out).all()


def test_bearing_is_default_target_without_azimuth(tmp_path):
    bearings = np.random.default_rng(0).uniform(0, 360, 120)
    bearing_radians = np.radians(bearings)[:, None]
    sample_indices = np.arange(64)
    # The amplitudes of two tones encode the bearing, relative to a constant third tone.
    waveforms = (
        (2 + np.sin(bearing_radians)) * np.sin(0.5 * sample_indices)
        + (2 + np.cos(bearing_radians)) * np.sin(1.5 * sample_indices)
        + 2 * np.sin(2.5 * sample_indices)
    )
    clicks = import_arrays(tmp_path, waveform=waveforms, bearing=bearings)
    model = dc.train(clicks, atoms=32, patch_length=32)
    assert model.target.values.tolist() == ["bearing"]
    assert model.attrs["grouping"] == "order"
    assert get_grouped_armse(model, "bearing")["model"] < 10


@pytest.mark.parametrize(
    ("modify_clicks", "message"),
    [
        (lambda clicks: clicks[["waveform"]], "no labels"),
        (lambda clicks: clicks.isel(click=slice(12)), "too few"),
        (lambda clicks: clicks.assign(waveform=clicks.waveform.where(clicks.snr < 40)), "NaN"),
    ],
    ids=["no_labels", "too_few_clicks", "nan_waveforms"],
)
def test_invalid_clicks_are_rejected_before_any_output(clicks, modify_clicks, message, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        dc.train(modify_clicks(clicks), run=tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patch_length": 4000}, "longer than the clicks"),
        ({"atoms": 16384, "pyramid": "1/2,1/2000,1"}, r"needs about [\d,.]+ GB"),
        ({"atom": 3}, "Did you mean 'atoms'"),
    ],
    ids=["patch_exceeds_click", "insufficient_memory", "unknown_setting"],
)
def test_invalid_settings_are_rejected_before_any_output(clicks, settings, message, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        dc.train(clicks, **settings, run=tmp_path)
    assert not any(tmp_path.iterdir())


def test_memory_check_waits_for_first_worker(clicks, tmp_path):
    cluster = LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        protocol="tcp://",
        processes=False,
        dashboard_address="127.0.0.1:0",
        threads_per_worker=1,
        memory_limit="3 GB",
    )
    with cluster, Client(cluster):
        threading.Timer(interval=1, function=cluster.scale, args=[1]).start()
        with pytest.raises(dc.InputError, match=r"Learning 16,000 atoms .* which has 3.0 GB"):
            dc.train(clicks, atoms=16_000, run=tmp_path)
    assert not any(tmp_path.iterdir())


def test_stored_patches_are_lazy_and_selectable_by_hydrophone(clicks, tmp_path):
    stored_patches = dc.sample_patches(clicks, **SMALL_SETTINGS, store=tmp_path / "p.zarr")
    assert all(variable.chunks for variable in stored_patches.variables.values())
    hydrophone = clicks.hydrophone.values[0]
    actual = stored_patches.sel(hydrophone=hydrophone)
    expected = dc.sample_patches(clicks, **SMALL_SETTINGS).sel(hydrophone=hydrophone)
    for variable_name in ["patches", "click", "hydrophone"]:
        assert_array_equal(actual[variable_name], expected[variable_name])


def test_all_patches_stores_normalized_sliding_windows(clicks, tmp_path):
    patch_length = 128
    stride = 2
    selected_clicks = clicks.isel(click=slice(6))
    patches = dc.all_patches(selected_clicks, store=tmp_path / "all.zarr")
    windows = sliding_window_view(selected_clicks.waveform.values, patch_length, axis=1)
    windows = windows[:, ::stride].reshape(-1, patch_length)
    expected = windows / np.linalg.norm(windows, axis=1, keepdims=True)
    assert_allclose(patches.patches, expected, atol=1e-6)
