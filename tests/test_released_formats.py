"""What release 0.1.0 stored still opens."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import distcachalot as dc
from tests.helpers import read_directory_tree, write_audio

VERSION_1_DIRECTORY = Path(__file__).parent / "fixtures" / "version-1"
VERSION_1_SURVEY_RECORD = {
    "whales": 2,
    "minutes": 3.0,
    "seed": 0,
    "hydrophones": 2,
    "together": False,
    "water_depth": 1550.0,
    "noise_db": 0.0,
    "surface_echo": 1.0,
    "sample_rate": 48000,
}


@pytest.mark.parametrize(
    ("name", "open_dataset"), [("clicks.zarr", dc.open_clicks), ("model.zarr", dc.open_model)]
)
def test_version_1_store_opens_with_all_variables_and_is_not_modified(name, open_dataset):
    path = VERSION_1_DIRECTORY / name
    files = read_directory_tree(path)
    dataset, expected = open_dataset(path), xr.open_zarr(path, consolidated=False)
    assert set(dataset.variables) == set(expected.attrs["variables"])
    for variable_name, variable in expected.variables.items():
        assert_array_equal(dataset[variable_name], variable)
    assert dataset.attrs["detection"] == expected.attrs["detection"]
    assert read_directory_tree(path) == files


@pytest.mark.parametrize("open_model", [dc.open_model, partial(xr.open_zarr, consolidated=False)])
def test_version_1_model_locates_with_honest_intervals(open_model):
    model = open_model(VERSION_1_DIRECTORY / "model.zarr")
    clicks = dc.open_clicks(VERSION_1_DIRECTORY / "clicks.zarr")
    estimates = dc.locate(model, clicks)
    released = pd.read_csv(VERSION_1_DIRECTORY / "estimates.csv")
    assert set(released) <= set(dc.estimates_table(estimates))
    # The refiner only adjusted the azimuth, so this shows that the features are unchanged.
    assert np.corrcoef(estimates.azimuth, released.azimuth_deg)[0, 1] > 0.9
    for target in "range", "horizontal_range", "azimuth":
        low, high = estimates[f"{target}_low"], estimates[f"{target}_high"]
        assert ((low <= clicks[target]) & (clicks[target] <= high)).mean() >= 0.85
    half_widths = (estimates.range_high - estimates.range).values
    assert (half_widths > 1.645 * model.refiner_plain_width.values[0]).all()


def test_version_1_model_is_joined_with_echoes(clicks, survey_directory):
    model = dc.open_model(VERSION_1_DIRECTORY / "model.zarr")
    clicks = clicks.isel(click=slice(150))
    estimates = dc.locate(model, clicks, survey_directory / "hydrophones.csv")
    assert np.nanmedian(np.abs(estimates.range.values / clicks.range.values - 1)) < 0.05
    assert estimates.depth.notnull().all()


def test_version_1_clicks_are_located_by_waveform_with_a_warning(model, caplog):
    clicks = dc.open_clicks(VERSION_1_DIRECTORY / "clicks.zarr")
    hydrophones = pd.DataFrame({"hydrophone": np.unique(clicks.hydrophone), "depth": 1500})
    assert "depth" not in dc.locate(model, clicks, hydrophones)
    assert "has no echograms" in caplog.text


def test_version_1_model_is_described(run_cli):
    result = run_cli("info", VERSION_1_DIRECTORY / "model.zarr")
    assert "The training site is not recorded." in result.stdout
    assert "Codes, shape and surface echo" in result.stdout


def test_version_1_sidecar_provides_the_effort(run_cli):
    content = (VERSION_1_DIRECTORY / "estimates.csv").read_bytes()
    Path("e.csv").write_bytes(content)
    names = sorted(set(pd.read_csv("e.csv").hydrophone))
    effort = {
        "searched_hydrophone": names,
        "searched_start": ["2024-06-01T12:00:00.000000000"] * len(names),
        "searched_end": ["2024-06-01T12:30:00.000000000"] * len(names),
    }
    record = {"made_from": "0" * 32, "sha256": hashlib.sha256(content).hexdigest()}
    Path("e.csv.json").write_text(json.dumps(record | {"searched": effort}))
    assert run_cli("track", "e.csv", "-o", "t.csv", "--distance-table", "d.csv").exit_status == 0
    assert set(pd.read_csv("d.csv").Effort) == {0.5}


def test_version_1_survey_is_replaced_only_with_overwrite(tmp_path):
    (tmp_path / "survey.json").write_text(json.dumps(VERSION_1_SURVEY_RECORD))
    durations = {"H1_20240601_120000": 120, "H2_20240601_120000": 5, "H2_20240601_120200": 60}
    for name, seconds in durations.items():
        write_audio(tmp_path / "audio" / f"{name}.wav", np.zeros(seconds * 48000))
    with pytest.raises(dc.InputError, match="overwrite=True"):
        dc.simulate(tmp_path, whales=1, minutes=0.1, hydrophones=1)
    dc.simulate(tmp_path, whales=1, minutes=0.1, hydrophones=1, overwrite=True)
    # The simulator wrote no file of 5 s.
    remaining_names = {path.stem for path in (tmp_path / "audio").iterdir()}
    assert remaining_names == {"H1_20240601_120000", "H2_20240601_120000"}
