"""The `evaluate` stage and command."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import median_absolute_error, root_mean_squared_error

import distcachalot as dc
from distcachalot.core.targets import TARGETS
from tests.helpers import import_arrays


def test_scores_match_scikit_learn(model, clicks):
    clicks = clicks.dropna("click", subset=["range"]).isel(click=slice(None, None, 3))
    shifted_model = model.assign(intercept=model.intercept + 500)
    table = dc.evaluate({"plain": model, "shifted": shifted_model}, clicks)
    rows = table.query("target == 'range' and method == 'waveform'")
    plain, shifted = (rows[(rows.model == name)] for name in ("plain", "shifted"))
    estimates = dc.locate(model, clicks)
    overall = plain.iloc[0]
    assert overall.rmse == pytest.approx(root_mean_squared_error(clicks.range, estimates.range))
    assert overall.median_error == pytest.approx(
        median_absolute_error(clicks.range, estimates.range)
    )
    is_covered = (estimates.range_low <= clicks.range) & (clicks.range <= estimates.range_high)
    assert overall.coverage == pytest.approx(float(is_covered.mean()))
    assert shifted.bias.iloc[0] - overall.bias == pytest.approx(500, abs=1)

    bins = plain[plain.subset == "range"]
    assert bins.click_count.sum() == overall.click_count
    is_in_bin = clicks.range.to_pandas().between(*bins.iloc[1][["range_from_m", "range_to_m"]])
    errors = (estimates.range - clicks.range).values[is_in_bin.to_numpy()]
    assert bins.bias.iloc[1] == pytest.approx(errors.mean())


def test_training_clicks_give_a_note(model, clicks):
    clicks = clicks.isel(click=slice(40))
    assert "its scores are optimistic" in dc.evaluate(model, clicks).attrs["notes"][0]
    later_clicks = clicks.assign_coords(time=clicks.time + np.timedelta64(1, "D"))
    assert dc.evaluate(model, later_clicks).attrs["notes"] == []


def test_circular_interval_covers_north():
    is_covered = TARGETS["bearing"].is_within_interval(np.array([355, 5, 180]), 350, 10)
    assert is_covered.tolist() == [True, True, False]


def test_imported_clicks_without_times_or_ranges_are_scored(model, clicks, tmp_path):
    clicks = clicks.dropna("click", subset=["azimuth"]).isel(click=slice(40))
    imported = import_arrays(
        tmp_path, waveform=clicks.waveform.values, azimuth=clicks.azimuth.values
    )
    table = dc.evaluate([model], imported)
    assert table[["method", "target", "subset"]].values.tolist() == [["waveform", "azimuth", "all"]]


def test_clicks_without_matching_labels_are_rejected(model, clicks):
    clicks = clicks.isel(click=slice(20))
    with pytest.raises(dc.InputError, match="have no labels"):
        dc.evaluate(model, clicks.drop_vars(TARGETS))
    with pytest.raises(dc.InputError, match="no label that the model 'model' estimates"):
        dc.evaluate(model, clicks.drop_vars(TARGETS.keys() - {"bearing"}))


def test_command_writes_a_table_and_a_report(run_cli, run_directory, clicks, survey_directory):
    name = "=<b>run"
    shutil.copytree(run_directory, name)
    dc.save_clicks(clicks.isel(click=slice(150)), "c.zarr")
    flags = [
        "--clicks",
        "c.zarr",
        "--hydrophones",
        survey_directory / "hydrophones.csv",
        "-o",
        "out",
    ]
    result = run_cli("evaluate", name, *flags)
    assert result.exit_status == 0
    table = pd.read_csv("out/evaluation.csv")
    assert set(table.model) == {f"'{name}"}
    rmse = table.query("target == 'range' and subset == 'all'").set_index("method").rmse
    assert rmse["waveform and echoes"] < rmse["waveform"]
    assert set(table[table.target == "depth"].method) == {"waveform and echoes"}
    page = Path("out/report.html").read_text()
    assert "=&lt;b&gt;run" in page
    assert name not in page
    repeated = run_cli("evaluate", name, *flags)
    assert repeated.stdout == result.stdout
    assert "optimistic" in repeated.stderr
