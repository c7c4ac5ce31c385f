"""The `label` stage."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyproj import Transformer

import distcachalot as dc
from distcachalot.regression.validation_plan import CrossValidationPlan


def to_geographic(table):
    """Convert x, y and depth to latitude, longitude and upward z, centered on the antimeridian."""
    projection = "+proj=tmerc +lat_0=-42 +lon_0=180 +ellps=WGS84"
    transformer = Transformer.from_crs(projection, "EPSG:4326")
    latitudes, longitudes = transformer.transform(table.x, table.y)
    geographic_table = table.assign(Lat=latitudes, Lon=longitudes, z=-table.depth)
    return geographic_table.drop(columns=["x", "y", "depth"])


def test_shuffled_geographic_tables_give_same_labels(clicks, track_table, hydrophone_table):
    track = to_geographic(track_table).sample(frac=1, random_state=0)
    hydrophones = to_geographic(hydrophone_table).sample(frac=1, random_state=0)
    labelled_clicks = dc.label(clicks, track, hydrophones)
    assert_allclose(labelled_clicks.range, clicks.range, atol=0.05)
    assert_allclose(labelled_clicks.azimuth, clicks.azimuth, atol=0.05)


def test_profile_determines_emission_time(survey_directory, clicks, track_table, hydrophone_table):
    true_clicks = pd.read_csv(survey_directory / "true_clicks.csv", parse_dates=["time"])
    true_clicks = true_clicks.query("hydrophone == 'H3'")
    # Copies of one click at the true arrival times exclude the detector's timing error.
    first_index = np.flatnonzero(clicks.hydrophone == "H3")[0]
    arrivals = clicks.isel(click=np.full(len(true_clicks), first_index)).drop_vars("echo_delay")
    arrivals = arrivals.assign_coords(time=("click", true_clicks.time.to_numpy("datetime64[ns]")))

    profile_path = survey_directory / "profile.csv"
    profile_labels = dc.label(arrivals, track_table, hydrophone_table, sound_speed=profile_path)
    assert_allclose(profile_labels.range, true_clicks.range, atol=0.03)
    low_speed_labels = dc.label(arrivals, track_table, hydrophone_table, sound_speed=1300)
    assert np.nanmax(np.abs(low_speed_labels.range.values - true_clicks.range)) > 0.2


def test_clicks_outside_track_are_counted(clicks, track_table, hydrophone_table):
    labelled_clicks = dc.label(clicks, track_table.query("whale != 'W3'"), hydrophone_table)
    is_unlabelled = labelled_clicks.range.isnull()
    assert (is_unlabelled == clicks.whale.isin(["W3", ""])).all()
    assert labelled_clicks.attrs["labelling"]["outside"] == is_unlabelled.sum() > 30


def test_simultaneous_whales_require_picked_whale(clicks, track_table, hydrophone_table):
    duplicate_track = track_table.query("whale == 'W1'").assign(whale="duplicate")
    track = pd.concat([track_table, duplicate_track])
    is_ambiguous = clicks.whale == "W1"
    labelled_clicks = dc.label(clicks, track, hydrophone_table)
    assert labelled_clicks.attrs["labelling"]["ambiguous"] == is_ambiguous.sum() > 30
    assert labelled_clicks.range[is_ambiguous].isnull().all()

    picked_clicks = clicks.assign(picked_whale=clicks.whale)
    assert_allclose(dc.label(picked_clicks, track, hydrophone_table).range, clicks.range)


@pytest.mark.parametrize("is_applied_at_detection", [False, True])
def test_clock_offset_is_applied_once(
    survey_directory, clicks, track_table, hydrophone_table, is_applied_at_detection
):
    track = track_table.assign(time=track_table.time + pd.Timedelta("40s"))
    hydrophones = hydrophone_table.assign(clock_offset_s=40)
    expected_ranges = clicks.range
    if is_applied_at_detection:
        clicks = dc.detect(survey_directory, hydrophones=hydrophones)
    assert_allclose(dc.label(clicks, track, hydrophones).range, expected_ranges)


@pytest.mark.parametrize(
    ("modify_track", "message"),
    [
        pytest.param(
            lambda track: track.assign(time=track.time + np.timedelta64(2, "h")),
            "same clock",
            id="shifted_times",
        ),
        pytest.param(
            lambda track: track.assign(depth=-track.depth), "above the sea", id="negative_depths"
        ),
        pytest.param(
            lambda track: pd.concat([track, track.assign(x=0)]),
            "twice with different positions",
            id="conflicting_positions",
        ),
        pytest.param(
            lambda track: track.rename(columns={"x": "lon", "y": "lat"}),
            "must both give",
            id="mixed_coordinate_systems",
        ),
    ],
)
def test_invalid_track_is_rejected(clicks, track_table, hydrophone_table, modify_track, message):
    with pytest.raises(dc.InputError, match=message):
        dc.label(clicks, modify_track(track_table), hydrophone_table)


def test_missing_hydrophone_is_rejected(clicks, track_table, hydrophone_table):
    with pytest.raises(dc.InputError, match="does not list the hydrophone 'H1'"):
        dc.label(clicks, track_table, hydrophone_table[1:])


@pytest.mark.parametrize("metres_per_unit", [1000, 111_000], ids=["kilometers", "degrees"])
def test_positions_in_other_units_are_rejected(
    clicks, track_table, hydrophone_table, metres_per_unit
):
    def convert_units(table):
        return table.assign(x=table.x / metres_per_unit, y=table.y / metres_per_unit)

    with pytest.raises(dc.InputError, match="cannot be metres"):
        dc.label(clicks, convert_units(track_table), convert_units(hydrophone_table))


def test_time_blocks_use_clock_offsets_of_label(clicks, track_table, hydrophone_table):
    def get_fold_cells(clicks, hydrophones):
        labelled_clicks = dc.label(clicks, track_table, hydrophones).drop_vars("whale")
        return CrossValidationPlan.from_clicks(
            labelled_clicks, dc.TrainingSettings()
        ).grouped_folds.cells

    is_late = (clicks.hydrophone == "H2").values
    late_clicks = clicks.assign_coords(time=clicks.time + is_late * np.timedelta64(40, "s"))
    hydrophones = hydrophone_table.assign(
        clock_offset_s=-40 * (hydrophone_table.hydrophone == "H2")
    )
    assert_allclose(
        get_fold_cells(late_clicks, hydrophones), get_fold_cells(clicks, hydrophone_table)
    )
