"""The `multilaterate` stage and command, and labels for simultaneous whales."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod

import distcachalot as dc
from distcachalot.core import time_blocks
from distcachalot.regression.validation_plan import CrossValidationPlan
from tests.helpers import (
    PNG_SIGNATURE,
    create_straight_track,
    get_click_seconds,
    synthesize_array_clicks,
)

HYDROPHONES = pd.DataFrame(
    {
        "hydrophone": list("ABCDE"),
        "x": [0, 1800, -300, -1400, 900],
        "y": [0, 200, 1700, -900, -1500],
        "depth": [1500, 1520, 1480, 1510, 1490],
    }
)
WHALES = {"near": (300, 700), "close by": (550, 780), "far": (-1900, 450)}  # x and depth
TRACK = pd.concat(create_straight_track(*WHALES[whale], 60, whale) for whale in WHALES)


def compute_position_errors(track):
    """Return each fix's distance to the nearest whale, and that whale."""
    seconds = (track.time - pd.Timestamp(0)).dt.total_seconds()
    distances = pd.DataFrame(
        {
            whale: np.linalg.norm(
                [track.x - x, track.y - 1.5 * seconds, track.depth - depth], axis=0
            )
            for whale, (x, depth) in WHALES.items()
        }
    )
    return distances.min(axis=1), distances.idxmin(axis=1)


@pytest.fixture(scope="module")
def array_clicks():
    return synthesize_array_clicks(TRACK, HYDROPHONES)


def test_simultaneous_whales_get_one_exact_track_each(array_clicks):
    track = dc.multilaterate(array_clicks, HYDROPHONES)
    errors, whales = compute_position_errors(track)
    assert len(track) > 0.97 * array_clicks.sizes["click"] / 5
    assert errors.max() < 0.5
    assert track.groupby(whales).whale.nunique().tolist() == [1, 1, 1]
    assert track.whale.nunique() == 3
    assert track.attrs["multilateration"]["clock_offsets"] == {}


def test_result_is_independent_of_click_order_and_block_size(array_clicks, monkeypatch, tmp_path):
    expected = dc.multilaterate(array_clicks, HYDROPHONES)
    permutation = np.random.default_rng(0).permutation(array_clicks.sizes["click"])
    monkeypatch.setattr(time_blocks, "_BLOCK_SECONDS", 40.0)
    shuffled_clicks = array_clicks.isel(click=permutation)
    actual = dc.multilaterate(shuffled_clicks, HYDROPHONES, work_store=tmp_path)
    pd.testing.assert_frame_equal(actual, expected, atol=0.11)
    next(tmp_path.glob("*-clocks.npy")).unlink()
    resumed = dc.multilaterate(shuffled_clicks, HYDROPHONES, work_store=tmp_path)
    pd.testing.assert_frame_equal(resumed, actual)


@pytest.mark.parametrize(
    "clock_offsets", [{"C": 0.05}, {"B": 7.0, "E": -1.3}], ids=["small", "longer than an interval"]
)
def test_clock_offsets_are_estimated_and_do_not_prevent_labels(clock_offsets):
    clicks = synthesize_array_clicks(TRACK, HYDROPHONES, clock_offsets)
    track = dc.multilaterate(clicks, HYDROPHONES)
    offsets = track.attrs["multilateration"]["clock_offsets"]
    actual = {name: -values[0] for name, values in offsets.items()}
    assert actual == pytest.approx(clock_offsets, abs=0.002)
    assert compute_position_errors(track)[0].max() < 3
    errors = np.abs(dc.label(clicks, track, HYDROPHONES).range - clicks.true_range)
    assert errors.notnull().mean() > 0.85
    assert errors.max() < 15


def test_clock_offset_in_the_table_is_applied():
    clicks = synthesize_array_clicks(TRACK, HYDROPHONES, {"A": 3600.0})
    track = dc.multilaterate(clicks, HYDROPHONES.assign(clock_offset_s=[-3600, 0, 0, 0, 0]))
    assert (track.hydrophone_count == 5).mean() > 0.9
    assert track.attrs["multilateration"]["clock_offsets"] == {}


def test_constant_speed_that_is_wrong_is_corrected(array_clicks):
    track = dc.multilaterate(array_clicks, HYDROPHONES, sound_speed=1515)
    assert compute_position_errors(track)[0].median() < 8  # about 20 m without the correction


@pytest.mark.parametrize(
    ("hydrophones", "phrase"),
    [
        (HYDROPHONES[:2], "only two hydrophones, which leaves a mirror ambiguity"),
        (HYDROPHONES[:3].assign(x=-700, y=[-1500, 0, 1500]), "such as a mirror image"),
    ],
    ids=["two", "in a line"],
)
def test_ambiguous_geometry_gives_no_fix(run_cli, hydrophones, phrase):
    dc.save_clicks(synthesize_array_clicks(TRACK, hydrophones), "c.zarr")
    hydrophones.to_csv("h.csv", index=False)
    result = run_cli("multilaterate", "c.zarr", "--hydrophones", "h.csv", "-o", "t.csv")
    assert result.exit_status == 0
    assert phrase in result.stdout
    assert pd.read_csv("t.csv").empty


def test_three_hydrophones_without_echoes_give_no_fix():
    clicks = synthesize_array_clicks(TRACK, HYDROPHONES[:3], has_echoes=False)
    assert dc.multilaterate(clicks, HYDROPHONES).empty


def test_periodic_and_unrelated_clicks_give_no_fix(array_clicks):
    rng = np.random.default_rng(0)
    hydrophone_indices = pd.factorize(array_clicks.hydrophone.values)[0]
    ranks = pd.Series(hydrophone_indices).groupby(hydrophone_indices).cumcount().to_numpy()
    for seconds in ranks + 0.2 * hydrophone_indices, rng.uniform(0, 60, len(ranks)):
        clicks = array_clicks.assign_coords(time=("click", (1e9 * seconds).astype("M8[ns]")))
        assert dc.multilaterate(clicks, HYDROPHONES).empty


def test_geographic_table_gives_a_geographic_track(array_clicks):
    longitudes, latitudes, _ = Geod(ellps="WGS84").fwd(
        np.full(5, 179.995),
        np.full(5, -41.0),
        np.degrees(np.arctan2(HYDROPHONES.x, HYDROPHONES.y)).to_numpy(),
        np.hypot(HYDROPHONES.x, HYDROPHONES.y).to_numpy(),
    )
    hydrophones = HYDROPHONES.drop(columns=["x", "y"]).assign(lat=latitudes, lon=longitudes)
    track = dc.multilaterate(array_clicks, hydrophones)
    assert "x" not in track
    labels = dc.label(array_clicks, track, hydrophones).range.dropna("click")
    assert len(labels) > 0.9 * array_clicks.sizes["click"]
    assert (
        np.abs(dc.label(array_clicks, track, hydrophones).range - array_clicks.true_range).max() < 2
    )
    assert len(dc.figures.plot_array_tracks(track).axes) == 2


def test_any_track_labels_simultaneous_whales_by_arrival_times(array_clicks):
    labelled = dc.label(array_clicks, TRACK.assign(x=TRACK.x + 20), HYDROPHONES)
    is_labelled = labelled.range.notnull().values
    assert is_labelled.mean() > 0.95
    assert_array_equal(labelled.whale[is_labelled], array_clicks.true_whale[is_labelled])


def test_untracked_whale_among_tracked_ones_gets_no_labels(array_clicks):
    labelled = dc.label(array_clicks, TRACK[TRACK.whale != "far"], HYDROPHONES)
    is_untracked = array_clicks.true_whale.values == "far"
    assert labelled.range[is_untracked].isnull().all()
    assert labelled.range[~is_untracked].notnull().mean() > 0.95


def test_generated_names_do_not_count_as_other_whales():
    track = create_straight_track(300, 700, 480)
    clicks = synthesize_array_clicks(track, HYDROPHONES[:3])
    clicks = clicks.isel(click=get_click_seconds(clicks) % 220 < 40)
    labelled = dc.label(clicks, dc.multilaterate(clicks, HYDROPHONES), HYDROPHONES)
    assert set(labelled.whale.values) - {""} == {"W1", "W2", "W3"}
    assert set(labelled.label_source.values) - {""} == {"multilateration"}
    plan = CrossValidationPlan.from_clicks(labelled, dc.TrainingSettings())
    assert "a whale may be in both sets" in plan.describe_grouping()


def test_picked_names_replace_generated_ones(array_clicks):
    clicks = array_clicks.assign(picked_whale=array_clicks.true_whale)
    labelled = dc.label(clicks, dc.multilaterate(clicks, HYDROPHONES), HYDROPHONES)
    assert (labelled.whale == clicks.true_whale).mean() > 0.95
    assert np.abs(labelled.range - clicks.true_range).max() < 2


@pytest.mark.parametrize(
    "changes",
    [{"hydrophone": list("BACDE")}, {"x": 3.28 * HYDROPHONES.x, "y": 3.28 * HYDROPHONES.y}],
    ids=["swapped names", "feet"],
)
def test_wrong_table_gives_no_wrong_track(array_clicks, changes):
    with pytest.raises(dc.InputError, match="contradict the positions"):
        dc.multilaterate(array_clicks, HYDROPHONES.assign(**changes))


def test_whale_below_the_water_depth_at_the_array_is_located():
    hydrophones = HYDROPHONES.assign(depth=500, water_depth=510)
    clicks = synthesize_array_clicks(create_straight_track(1500, 700, 30), hydrophones)
    assert dc.multilaterate(clicks, hydrophones).depth.median() == pytest.approx(700, abs=1)


def test_clock_that_is_doubtful_or_beyond_the_limit_is_named():
    track = TRACK[TRACK.whale == "near"]
    clicks = synthesize_array_clicks(track, HYDROPHONES[:4], {"B": 0.05})
    summary = dc.multilaterate(clicks, HYDROPHONES).attrs["multilateration"]
    assert "B" in summary["clock_offsets"] | summary["unverified_clocks"]
    clicks = synthesize_array_clicks(track, HYDROPHONES, {"B": 25})
    summary = dc.multilaterate(clicks, HYDROPHONES).attrs["multilateration"]
    assert summary["unmatched_hydrophones"] == ["B"]


def test_duplicate_clicks_count_once(array_clicks):
    doubled = array_clicks.isel(click=np.repeat(np.arange(array_clicks.sizes["click"]), 2))
    expected = dc.multilaterate(array_clicks, HYDROPHONES)
    pd.testing.assert_frame_equal(dc.multilaterate(doubled, HYDROPHONES), expected)


def test_invalid_input_is_rejected(array_clicks):
    with pytest.raises(dc.InputError, match="for one hydrophone, use multipath"):
        dc.multilaterate(array_clicks.isel(click=slice(20)), HYDROPHONES)
    with pytest.raises(dc.InputError, match="no times"):
        dc.multilaterate(array_clicks.drop_vars("time"), HYDROPHONES)
    with pytest.raises(dc.InputError, match="does not list the hydrophone 'E'"):
        dc.multilaterate(array_clicks, HYDROPHONES[:4])


def test_track_from_audio_goes_straight_into_label(run_cli, clicks, survey_directory):
    dc.save_clicks(clicks, "c.zarr")
    site = ["--hydrophones", survey_directory / "hydrophones.csv"]
    site += ["--sound-speed", survey_directory / "profile.csv"]
    assert run_cli("multilaterate", "c.zarr", *site, "-o", "t.csv").exit_status == 0
    assert Path("t.png").read_bytes().startswith(PNG_SIGNATURE)
    result = run_cli("label", "c.zarr", "--track", "t.csv", *site)
    assert (result.exit_status, result.stderr) == (0, "")
    ranges = dc.open_clicks("c.zarr").range.values
    is_labelled = np.isfinite(ranges)
    assert is_labelled.mean() > 0.7
    assert_allclose(ranges[is_labelled], clicks.range[is_labelled], atol=60)
