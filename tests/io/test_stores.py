"""Reading stores, and refusing damaged ones."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import distcachalot as dc


@pytest.fixture
def store_copy(click_store, tmp_path):
    return shutil.copytree(click_store, tmp_path / "copy.zarr")


@pytest.fixture
def model_copy(run_directory, tmp_path):
    return shutil.copytree(run_directory / "model.zarr", tmp_path / "model.zarr")


def edit_json(path, edit):
    metadata = json.loads(path.read_text())
    edit(metadata)
    path.write_text(json.dumps(metadata))


def update_attributes(store_path, **attributes):
    edit_json(store_path / "zarr.json", lambda metadata: metadata["attributes"].update(attributes))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:40])


def set_pooling_exponent(path):
    edit_json(path, lambda metadata: metadata["attributes"]["settings"].update(mu=1.0))


def shrink_first_axis(path):
    edit_json(path, lambda metadata: metadata.update(shape=[1, *metadata["shape"][1:]]))


def test_stores_open_with_plain_xarray(click_store, run_directory, clicks):
    for path in click_store, *run_directory.glob("*.zarr"):
        assert xr.open_zarr(path, consolidated=False).attrs["format_version"] == 2
    plain_dataset = xr.open_zarr(click_store, consolidated=False)
    assert plain_dataset.range.units == "m"
    assert_array_equal(plain_dataset.time, clicks.time)
    assert_array_equal(plain_dataset.waveform, clicks.waveform)


def test_clicks_are_indexed_by_hydrophone(clicks):
    expected_count = (clicks.hydrophone.values == "H2").sum()
    assert clicks.sel(hydrophone="H2").sizes["click"] == expected_count > 100


@pytest.mark.parametrize(
    ("attributes", "message"),
    [({"complete": False}, "incomplete"), ({"format_version": 3}, "Upgrade")],
)
def test_incomplete_or_newer_store_is_rejected(store_copy, attributes, message):
    update_attributes(store_copy, **attributes)
    with pytest.raises(dc.InputError, match=message):
        dc.open_clicks(store_copy)


@pytest.mark.parametrize("chunk_key", ["waveform/c.1.0", "range/c.0", "hydrophone/c.0"])
@pytest.mark.parametrize("fault", ["missing", "corrupt"])
def test_damaged_chunk_raises(store_copy, chunk_key, fault):
    chunk_path = store_copy / chunk_key
    content = bytearray(chunk_path.read_bytes())
    content[20] ^= 1
    chunk_path.write_bytes(content)
    if fault == "missing":
        chunk_path.unlink()
    with pytest.raises(dc.InputError, match=f"{chunk_key} is {fault}"):
        dc.open_clicks(store_copy).load()


@pytest.mark.parametrize(
    ("file_name", "damage_file", "phrase"),
    [
        ("weights/zarr.json", truncate_file, "weights/zarr.json is not valid JSON"),
        ("weights/zarr.json", shrink_first_axis, "weights/zarr.json was modified"),
        ("weights/zarr.json", lambda path: path.unlink(), "weights/zarr.json is missing"),
        ("zarr.json", truncate_file, "zarr.json is not valid JSON"),
        ("zarr.json", set_pooling_exponent, "attribute settings.mu was modified"),
    ],
)
def test_damaged_model_metadata_is_named(
    run_cli, model_copy, click_store, file_name, damage_file, phrase
):
    damage_file(model_copy / file_name)
    result = run_cli("locate", model_copy, click_store, "-o", "e.csv")
    result.assert_input_error("model.zarr is damaged", phrase)


def test_inconsistent_array_shape_is_named_without_checksums(store_copy):
    update_attributes(store_copy, format_version=1)
    shrink_first_axis(store_copy / "range" / "zarr.json")
    with pytest.raises(dc.InputError, match="its metadata is invalid"):
        dc.open_clicks(store_copy)


def test_numpy_attributes_are_stored(clicks, tmp_path):
    clicks = clicks.isel(click=slice(3)).assign_attrs(sample_rate=np.int64(48000), gains=np.ones(2))
    attrs = dc.save_clicks(clicks, tmp_path / "c.zarr").attrs
    assert (attrs["sample_rate"], attrs["gains"]) == (48000, [1, 1])


def test_added_attribute_is_accepted(model_copy):
    update_attributes(model_copy, comment="trained on the June survey")
    assert dc.open_model(model_copy).attrs["comment"] == "trained on the June survey"


def test_partly_replaced_labels_are_hidden(store_copy):
    update_attributes(store_copy, relabelling=True, checksums={})
    shutil.rmtree(store_copy / "azimuth")
    assert "range" not in dc.open_clicks(store_copy)
