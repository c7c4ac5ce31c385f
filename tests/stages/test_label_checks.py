"""The checks of a track's tables against physics and against the clicks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyproj import Proj

import distcachalot as dc
from tests.helpers import create_straight_track

FEET_PER_METRE = 1 / 0.3048


def scale_columns(table, factor, *columns):
    return table.assign(**{column: table[column] * factor for column in columns})


def shift_times(track, seconds):
    return track.assign(time=track.time + pd.Timedelta(seconds=seconds))


def assert_same_ranges(labelled_clicks, clicks, tolerance_metres=0.01):
    assert_allclose(labelled_clicks.range, clicks.range, atol=tolerance_metres)


def test_clean_track_keeps_labels_and_is_verified(clicks, survey_directory, caplog):
    tables = survey_directory / "track.csv", survey_directory / "hydrophones.csv"
    counts = dc.label(clicks, *tables).attrs["labelling"]
    assert counts["contradicted"] == counts["omitted_fixes"] == 0
    assert counts["agreeing_delays"] == counts["compared_delays"] > 100
    assert counts["labelled"] > 0.99 * clicks.sizes["click"]
    assert not caplog.records


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("depth", -700, "above the surface"),
        ("depth", -9999, "incomplete"),
        ("x", -9999, "incomplete"),
        ("y", np.nan, "incomplete"),
        ("time", pd.NaT, "incomplete"),
        ("whale", "NA", "incomplete"),
        ("depth", 2900, "reach"),
        ("x", 400_000, "reach"),
    ],
)
def test_bad_fixes_are_omitted_and_counted(
    clicks, track_table, hydrophone_table, caplog, column, value, cause
):
    rows = track_table.groupby("whale").nth([8, 15, 16]).index
    track_table.loc[rows, column] = value
    labelled_clicks = dc.label(clicks, track_table, hydrophone_table)
    assert labelled_clicks.attrs["labelling"]["omitted_fixes"] == len(rows)
    assert f"{len(rows)} of the {len(track_table)} fixes" in caplog.text
    assert cause in caplog.text
    assert_same_ranges(labelled_clicks, clicks, tolerance_metres=1)


def test_small_spike_is_omitted(clicks, track_table, hydrophone_table):
    track_table.loc[10, "x"] += 20
    assert_same_ranges(dc.label(clicks, track_table, hydrophone_table), clicks, 0.1)


@pytest.mark.parametrize(
    ("modify_track", "message"),
    [
        (lambda track: track.assign(x=track.y, y=track.x), "x and y are swapped"),
        (lambda track: track.assign(y=-track.y), "y has the opposite sign"),
        (lambda track: scale_columns(track, FEET_PER_METRE, "depth"), r"depth \(ft\)"),
        (lambda track: scale_columns(track, FEET_PER_METRE, "x", "y", "depth"), r"depth \(ft\)"),
        (lambda track: scale_columns(track, 0.001, "depth"), "depths are in kilometres"),
        (lambda track: shift_times(track, 60), r"clock is about [56]\d s ahead"),
        (lambda track: shift_times(track, -90), r"clock is about [89]\d s behind"),
        (lambda track: track.assign(x=track.x + 2000), "same origin"),
    ],
    ids=["swapped", "sign", "depth feet", "feet", "depth km", "ahead", "behind", "origin"],
)
@pytest.mark.parametrize("has_water_depth", [True, False])
def test_wrong_track_is_refused_with_cause(
    clicks, track_table, hydrophone_table, modify_track, message, has_water_depth
):
    hydrophones = (
        hydrophone_table if has_water_depth else hydrophone_table.drop(columns="water_depth")
    )
    with pytest.raises(dc.InputError, match=message):
        dc.label(clicks, modify_track(track_table), hydrophones)


@pytest.mark.parametrize("columns", [("x", "y"), ("x", "y", "depth")])
@pytest.mark.parametrize("evidence", ["both", "echoes", "arrivals"])
def test_hydrophones_in_kilometres_are_refused(
    clicks, track_table, hydrophone_table, columns, evidence
):
    if evidence == "echoes":
        clicks = clicks.isel(click=clicks.hydrophone.values == "H2")
    elif evidence == "arrivals":
        clicks = clicks.drop_vars("echo_delay")
    hydrophones = scale_columns(hydrophone_table.drop(columns="water_depth"), 0.001, *columns)
    with pytest.raises(dc.InputError, match="are in kilometres"):
        dc.label(clicks, track_table, hydrophones)


def test_misplaced_hydrophone_is_named(clicks, track_table, hydrophone_table):
    hydrophone_table.loc[hydrophone_table.hydrophone == "H2", "x"] += 1500
    with pytest.raises(dc.InputError, match="on the hydrophone 'H2'"):
        dc.label(clicks, track_table, hydrophone_table)


def test_unsynchronized_recorder_is_reported(clicks, track_table, hydrophone_table, caplog):
    offsets = np.where(clicks.hydrophone == "H2", 1500, 0).astype("m8[ms]")
    shifted_clicks = clicks.assign_coords(time=clicks.time + offsets)
    errors = dc.label(shifted_clicks, track_table, hydrophone_table).range - clicks.range
    assert float(abs(errors).median()) < 1
    assert "'H2' appears to be 1.5" in caplog.text


def test_one_wrong_whale_loses_its_labels(clicks, track_table, hydrophone_table):
    track_table.loc[track_table.whale == "W3", ["x", "depth"]] += [2500, 300]
    labelled_clicks = dc.label(clicks, track_table, hydrophone_table)
    is_wrong = (clicks.whale == "W3").values
    assert labelled_clicks.range[is_wrong].notnull().mean() < 0.05
    assert labelled_clicks.attrs["labelling"]["contradicted"] > 30
    assert labelled_clicks.range[~is_wrong].notnull().mean() > 0.98


def test_track_error_of_100_metres_is_accepted(clicks, track_table, hydrophone_table):
    track = track_table.assign(x=track_table.x + 70, depth=track_table.depth + 70)
    assert dc.label(clicks, track, hydrophone_table).attrs["labelling"]["contradicted"] == 0


@pytest.mark.parametrize("heading", ["Animal", "individual-local-identifier", "Tag ID", "id"])
def test_whale_synonyms_are_read(clicks, track_table, hydrophone_table, heading):
    track = track_table.rename(columns={"whale": heading})
    assert (dc.label(clicks, track, hydrophone_table).whale == clicks.whale).all()


def test_unnamed_consecutive_whales_are_not_joined(clicks, track_table, hydrophone_table, caplog):
    track = track_table.rename(columns={"whale": "Who"}).drop_duplicates("time")
    errors = dc.label(clicks, track, hydrophone_table).range - clicks.range
    assert float(abs(errors).max()) < 1
    assert errors.notnull().mean() > 0.7
    assert "not used: 'Who'" in caplog.text


@pytest.mark.parametrize("distance_metres", [150, 3000])
def test_unnamed_simultaneous_whales_are_refused(clicks, hydrophone_table, distance_metres):
    first, second = (create_straight_track(x, 700, 200) for x in (0, distance_metres))
    second["time"] += np.random.default_rng(0).uniform(-0.9, 0.9, len(second))
    with pytest.raises(dc.InputError, match="several whales"):
        dc.label(clicks, pd.concat([first, second]).drop(columns="whale"), hydrophone_table)


def test_stated_units_are_converted(clicks, track_table, hydrophone_table):
    track = scale_columns(track_table, FEET_PER_METRE, "depth")
    track = shift_times(track, 40).rename(columns={"depth": "Depth (ft)", "time": "Time (GMT)"})
    hydrophones = scale_columns(hydrophone_table, 0.001, "x", "y")
    hydrophones = hydrophones.rename(columns={"x": "X (km)", "y": "y_km", "hydrophone": "Station"})
    hydrophones["Clock offset (sec)"] = 40
    assert_same_ranges(dc.label(clicks, track, hydrophones), clicks)


def format_degrees_minutes(degrees, hemispheres):
    return [
        f"{int(abs(value))}° {abs(value) % 1 * 60:.6f}' {hemispheres[int(value < 0)]}"
        for value in degrees
    ]


@pytest.mark.parametrize(
    "create_columns",
    [
        lambda north, east: {"Lat (°N)": north, "Lon (°W)": -east},
        lambda north, east: {"decimalLatitude": north, "decimalLongitude": east},
        lambda north, east: {"lat_dd": north, "long_dd": east},
        lambda north, east: {
            "LAT": format_degrees_minutes(north, "NS"),
            "LON": format_degrees_minutes(east, "EW"),
        },
    ],
    ids=["hemispheres", "Darwin Core", "suffixes", "minutes"],
)
def test_geographic_spellings_are_read(clicks, track_table, hydrophone_table, create_columns):
    def convert_table(table):
        projection = Proj(proj="tmerc", lat_0=24, lon_0=-77, ellps="WGS84")
        east, north = projection(table.x.values, table.y.values, inverse=True)
        return table.drop(columns=["x", "y"]).assign(**create_columns(north, east))

    labelled_clicks = dc.label(clicks, convert_table(track_table), convert_table(hydrophone_table))
    assert_same_ranges(labelled_clicks, clicks, tolerance_metres=0.05)


def test_one_workbook_holds_both_tables(clicks, track_table, hydrophone_table, tmp_path):
    path = tmp_path / "survey.xlsx"
    with pd.ExcelWriter(path) as writer:
        track = track_table.assign(time=track_table.time.dt.tz_localize(None))
        track.to_excel(writer, sheet_name="fixes")
        hydrophone_table.to_excel(writer, sheet_name="moorings")
    assert_same_ranges(dc.label(clicks, path, path), clicks)


@pytest.fixture
def three_whale_tables(three_whale_survey):
    """Return the clicks with their true whales, the track of W0, and the hydrophones."""
    clicks = dc.open_clicks(three_whale_survey / "clicks.zarr")
    true_clicks = pd.read_csv(three_whale_survey / "true_clicks.csv", parse_dates=["time"])
    delays = np.abs(clicks.time.values[:, None] - true_clicks.time.to_numpy("M8[ns]"))
    whales = true_clicks.whale.to_numpy(object)[delays.argmin(axis=1)]
    track = pd.read_csv(three_whale_survey / "track.csv").query("whale == 'W0'")
    return clicks, whales, track, three_whale_survey / "hydrophones.csv"


def test_clicks_of_untracked_whales_are_not_labelled(three_whale_tables):
    clicks, whales, track, hydrophones = three_whale_tables
    is_labelled = dc.label(clicks, track, hydrophones).range.notnull().values
    assert is_labelled[whales != "W0"].mean() < 0.2
    assert is_labelled[whales == "W0"].mean() > 0.7


def test_picks_of_untracked_whales_do_not_contradict_track(three_whale_tables):
    clicks, whales, track, hydrophones = three_whale_tables
    picked_clicks = clicks.assign(picked_whale=("click", whales))
    is_labelled = dc.label(picked_clicks, track, hydrophones).range.notnull().values
    assert not is_labelled[whales != "W0"].any()
    assert is_labelled[whales == "W0"].mean() > 0.98
    with pytest.raises(dc.InputError, match="picks name the whales 'W"):
        dc.label(picked_clicks, track.assign(whale="A"), hydrophones)
