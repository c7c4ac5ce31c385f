import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from distcachalot.core.track import Track
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.propagation.travel_times import TravelTimeTable

FIX_TIMES_SECONDS = np.arange(0.0, 101)
NORTHWARD_TRACK = Track(
    FIX_TIMES_SECONDS,
    np.column_stack([0 * FIX_TIMES_SECONDS, 2 * FIX_TIMES_SECONDS, 0 * FIX_TIMES_SECONDS + 500]),
)


def compute_click_labels(arrival_time, hydrophone_position, track=NORTHWARD_TRACK):
    receivers = np.array([hydrophone_position], float)
    time_table = TravelTimeTable(SoundSpeedProfile.from_constant(1500), receivers[:, 2])
    emission_times = time_table.compute_emission_times(np.array([arrival_time]), receivers, track)
    labels = track.compute_labels(emission_times, receivers)
    return {name: values.item() for name, values in labels.items()}


@given(st.floats(-8000, 8000), st.floats(-8000, 8000))
def test_range_is_evaluated_at_emission_time(x, y):
    def compute_range(time):
        return np.linalg.norm([x, y - 2 * time, 1000])

    emission_time = brentq(lambda time: time + compute_range(time) / 1500 - 50, 0, 50)
    labels = compute_click_labels(50, [x, y, 1500])
    assert labels["range"] == pytest.approx(compute_range(emission_time), abs=1e-3)


@pytest.mark.parametrize(
    ("x", "y", "azimuth", "bearing"),
    [(0, 1100, 0, 180), (1000, 100, 90, 270), (-1000, 100, 90, 90), (0, -900, 180, 0)],
)
def test_angles_match_geometry_in_cardinal_directions(x, y, azimuth, bearing):
    labels = compute_click_labels(50 + 1000 * 2**0.5 / 1500, [x, y, 1500])
    assert labels["azimuth"] == pytest.approx(azimuth, abs=0.01)
    assert labels["horizontal_range"] == pytest.approx(1000, abs=0.01)
    assert (labels["bearing"] + 1) % 360 == pytest.approx(bearing + 1, abs=0.01)
    expected_cosine = np.cos(np.radians(azimuth)) / 2**0.5
    assert np.cos(np.radians(labels["off_axis"])) == pytest.approx(expected_cosine, abs=1e-4)


def test_steep_descent_has_range_but_no_azimuth():
    positions = np.column_stack(
        [0 * FIX_TIMES_SECONDS, 0.1 * FIX_TIMES_SECONDS, 2 * FIX_TIMES_SECONDS]
    )
    labels = compute_click_labels(50, [900, 0, 1500], Track(FIX_TIMES_SECONDS, positions))
    assert np.isfinite(labels["range"])
    assert np.isnan(labels["azimuth"])


@pytest.mark.parametrize("arrival_time", [-5, 50, 110])
def test_range_is_nan_outside_track_and_in_gap(arrival_time):
    has_fix = (FIX_TIMES_SECONDS < 10) | (FIX_TIMES_SECONDS > 90)
    track = Track(FIX_TIMES_SECONDS[has_fix], NORTHWARD_TRACK.positions[has_fix])
    assert np.isnan(compute_click_labels(arrival_time, [0, 0, 1500], track)["range"])
