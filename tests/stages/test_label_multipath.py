"""`label --multipath`, and the model that its labels train."""

import numpy as np
import pandas as pd
import pytest

import distcachalot as dc
from tests.helpers import SMALL_SETTINGS, import_arrays


def test_one_recorder_trains_its_own_model(run_cli, clicks, hydrophone_table):
    clicks = clicks.sel(hydrophone="H1")
    dc.save_clicks(clicks, "c.zarr")
    hydrophone_table[["hydrophone", "depth", "water_depth"]].to_csv("h.csv", index=False)
    result = run_cli("label", "c.zarr", "--multipath", "--hydrophones", "h.csv")
    assert "model-labelled" in result.stdout
    labelled = dc.open_clicks("c.zarr")
    assert labelled.range.notnull().mean() > 0.8
    assert np.nanmax(np.abs(labelled.range.values / clicks.range.values - 1)) < 0.1
    assert labelled.azimuth.isnull().all()
    assert set(labelled.whale.values) == {""}

    model = dc.train(labelled, **SMALL_SETTINGS)
    assert model.target.values.tolist() == ["range", "horizontal_range"]
    assert "held-out encounters" in model.attrs["grouping_note"]
    assert "The labels are from multipath fixes." in model.attrs["grouping_note"]
    true_whales = clicks.whale.values[labelled.range.notnull().values]
    assert (pd.Series(model.fold.values).groupby(true_whales).nunique() == 1).all()
    assert "Some labels are multipath fixes" in dc.evaluate(model, labelled).attrs["notes"][0]


def test_track_replaces_multipath_labels(clicks, track_table, hydrophone_table):
    clicks = clicks.isel(click=slice(100))
    labelled = dc.label(clicks, hydrophones=hydrophone_table, multipath=True)
    assert "multipath" in labelled.label_source.values
    relabelled = dc.label(labelled, track_table, hydrophone_table)
    assert "multipath" not in relabelled.label_source.values
    assert set(relabelled.bout.values) == {""}


@pytest.mark.parametrize("flags", [[], ["--multipath", "--track", "t.csv"]], ids=["none", "both"])
def test_exactly_one_source_of_labels_is_required(run_cli, click_store, flags):
    result = run_cli("label", click_store, "--hydrophones", "h.csv", *flags)
    result.assert_input_error("either --track or --multipath")


def test_clicks_that_cannot_have_a_fix_are_rejected(clicks, hydrophone_table, tmp_path):
    with pytest.raises(dc.InputError, match="requires the column water_depth"):
        dc.label(clicks, hydrophones=hydrophone_table.drop(columns="water_depth"), multipath=True)
    with pytest.raises(dc.InputError, match=r"None of the 3 clicks .* confident multipath fix"):
        dc.label(clicks.isel(click=slice(3)), hydrophones=hydrophone_table, multipath=True)
    imported_clicks = import_arrays(tmp_path, waveform=np.ones((5, 64)))
    with pytest.raises(dc.InputError, match="has no echograms"):
        dc.label(imported_clicks, hydrophones=hydrophone_table, multipath=True)
