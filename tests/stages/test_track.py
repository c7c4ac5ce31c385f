"""The `track` stage and the distance table."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.core import schema

CLICK_COUNT = 300
CLICK_SECONDS = np.arange(CLICK_COUNT, dtype=float)
RANGE_NOISE_STD_METRES = 200
INTERVAL_HALF_WIDTH_METRES = 330  # covers 90% of that noise


def build_estimates(click_seconds, **variables):
    """Return estimates with `variables` at `click_seconds`, by default on hydrophone A."""
    times = (np.asarray(click_seconds) * 1e9).astype("datetime64[ns]")
    defaults = {"hydrophone": ["A"] * len(times), "time": times}
    return schema.ESTIMATES.build_dataset({}, **defaults | variables)


def build_estimates_with_intervals(click_seconds, ranges, **variables):
    return build_estimates(
        click_seconds,
        range=ranges,
        range_low=ranges - INTERVAL_HALF_WIDTH_METRES,
        range_high=ranges + INTERVAL_HALF_WIDTH_METRES,
        **variables,
    )


def test_tracking_averages_noise_and_ignores_outliers():
    rng = np.random.default_rng(0)
    true_ranges = 2000 + 1.5 * CLICK_SECONDS
    noise = rng.normal(0, RANGE_NOISE_STD_METRES, CLICK_COUNT)
    is_outlier = rng.random(CLICK_COUNT) < 0.05
    noisy_ranges = true_ranges + noise + 3000 * is_outlier
    tracks = dc.track(build_estimates_with_intervals(CLICK_SECONDS, noisy_ranges))
    assert np.sqrt(((tracks.range - true_ranges) ** 2).mean()) < 50
    assert set(tracks.click_train.values) == {1}


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(0, 3), st.floats(0, 9000)), min_size=1, max_size=40),
    st.floats(0.5, 5),
)
def test_range_rate_does_not_exceed_max_speed(interval_range_pairs, max_speed):
    click_intervals, ranges = np.array(interval_range_pairs).T
    estimates = build_estimates(np.cumsum(click_intervals), range=ranges)
    tracks = dc.track(estimates, max_speed=max_speed)
    assert np.isfinite(tracks.range).all()
    for _, click_train in tracks.to_dataframe().groupby("click_train"):
        max_range_changes = max_speed * np.diff(click_train.time) / np.timedelta64(1, "s")
        assert (np.abs(np.diff(click_train.range)) <= max_range_changes + 1e-6).all()


def test_simultaneous_whales_get_separate_trains():
    rng = np.random.default_rng(0)
    click_seconds = np.concatenate([CLICK_SECONDS, 1.13 * CLICK_SECONDS])
    whale_indices = np.repeat([0, 1], CLICK_COUNT)
    ranges = 1500 + 2000 * whale_indices + rng.normal(0, RANGE_NOISE_STD_METRES, 2 * CLICK_COUNT)
    estimates = build_estimates_with_intervals(
        click_seconds,
        ranges,
        level=-8 * whale_indices + rng.normal(0, 2, 2 * CLICK_COUNT),
        echo_delay=0.8 - 0.4 * whale_indices + 0.0002 * click_seconds,
    )
    assert_array_equal(dc.track(estimates).click_train, whale_indices + 1)


def test_time_gap_or_different_hydrophone_starts_new_train():
    click_seconds = [0, 1, 100, 101, 0.5]
    estimates = build_estimates(click_seconds, range=np.full(5, 900.0), hydrophone=list("AAAAB"))
    assert dc.track(estimates).click_train.values.tolist() == [1, 1, 2, 2, 3]


def test_bearing_is_tracked_across_360_degrees():
    true_bearings = 330 + 0.2 * CLICK_SECONDS
    noisy_bearings = (true_bearings + np.random.default_rng(0).normal(0, 8, CLICK_COUNT)) % 360
    tracks = dc.track(build_estimates(CLICK_SECONDS, bearing=noisy_bearings))
    bearing_errors = (tracks.bearing - true_bearings + 180) % 360 - 180
    assert np.abs(bearing_errors).max() < 10


def test_distance_table_includes_hydrophone_without_clicks():
    start_times = np.array([0, 3, 0], "datetime64[h]").astype("datetime64[ns]")
    estimates = build_estimates(
        [1, 2],
        horizontal_range=np.array([700.0, 800]),
        searched_hydrophone=list("AAB"),
        searched_start=start_times,
        searched_end=start_times + np.timedelta64(1, "h"),
    )
    table = dc.distance_table(estimates)
    assert list(table) == ["Region.Label", "Area", "Sample.Label", "Effort", "object", "distance"]
    assert table.Effort.tolist() == [2, 2, 1]
    assert_array_equal(table.distance, [700, 800, np.nan])


def test_distance_table_requires_effort():
    with pytest.raises(dc.InputError, match="effort"):
        dc.distance_table(build_estimates([1], horizontal_range=np.array([700.0])))


@pytest.mark.parametrize("missing_value", [np.nan, np.inf])
@pytest.mark.parametrize("missing_index", [0, 7])
@pytest.mark.parametrize("cue", ["range", "level"])
def test_missing_value_keeps_cue_of_train(cue, missing_index, missing_value):
    # The echoes end after 10 s, and from then on only `cue` separates the whales.
    click_seconds = np.arange(120) / 2
    whale_indices = np.tile([0, 1, 1, 0], 30)
    variables = {"ranges": np.full(120, 1000.0), "level": np.zeros(120)}
    values = variables["ranges" if cue == "range" else "level"]
    values += whale_indices * (2000 if cue == "range" else -15)
    values[missing_index] = missing_value
    echo_delays = np.where(click_seconds < 10, 0.8 - 0.4 * whale_indices, np.nan)
    estimates = build_estimates_with_intervals(click_seconds, echo_delay=echo_delays, **variables)
    tracks = dc.track(estimates)
    assert_array_equal(tracks.click_train, whale_indices + 1)
    assert np.isfinite(np.delete(tracks.range.values, missing_index)).all()


@pytest.mark.parametrize("missing_value", [np.nan, np.inf])
@pytest.mark.parametrize("names", [["range_high"], ["range_low", "range_high"], ["range_bias"]])
def test_missing_interval_barely_changes_track(names, missing_value):
    ranges = np.random.default_rng(0).normal(2000, RANGE_NOISE_STD_METRES, CLICK_COUNT)
    biases = np.full(CLICK_COUNT, 140.0)
    estimates = build_estimates_with_intervals(CLICK_SECONDS, ranges, range_bias=biases)
    expected = dc.track(estimates)
    for name in names:
        estimates[name][100] = missing_value
    tracks = dc.track(estimates)
    for name in "range", "range_low", "range_high":
        assert np.abs(tracks[name].values - expected[name].values).max() < 50


def test_missing_ranges_do_not_shrink_estimated_scatter():
    ranges = np.random.default_rng(0).normal(2000, RANGE_NOISE_STD_METRES, CLICK_COUNT)
    ranges[::2] = np.nan
    tracks = dc.track(build_estimates(CLICK_SECONDS, range=ranges))
    assert (tracks.range_high - tracks.range_low).min() > RANGE_NOISE_STD_METRES
