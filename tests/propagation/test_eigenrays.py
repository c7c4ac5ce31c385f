import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from distcachalot.propagation.eigenrays import ALL_PATHS, trace_eigenrays
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.propagation.seawater import compute_absorption
from distcachalot.propagation.travel_times import TravelTimeTable

WATER_DEPTH_METRES = 2000.0
RANGES_METRES = np.array([0.0, 30, 700, 3000, 9000])
BELLHOP_COLUMNS = [
    "range",
    "amplitude",
    "phase",
    "time",
    "imaginary_time",
    "departure_angle",
    "arrival_angle",
    "surface_count",
    "seabed_count",
]


def create_node_profile(speeds_by_depth):
    depths, speeds = np.array(sorted(speeds_by_depth.items()), float).T
    return SoundSpeedProfile(depths, speeds)


DEPTH_STRATEGY = st.floats(0, WATER_DEPTH_METRES)
# Multiples of 5 m/s give uniform layers and tied maxima as well as ducts.
SPEED_STRATEGY = st.integers(295, 308).map(lambda multiple: 5 * multiple)
NODE_STRATEGY = st.dictionaries(st.integers(0, 2500), SPEED_STRATEGY, min_size=1, max_size=9)
PROFILE_STRATEGY = NODE_STRATEGY.map(create_node_profile)


def trace_travel_times(
    profile, source_depth, receiver_depth, ranges=RANGES_METRES, water_depth=WATER_DEPTH_METRES
):
    rays = trace_eigenrays(profile, receiver_depth, water_depth, np.array([source_depth]), ranges)
    return dict(zip(ALL_PATHS, rays.travel_times[:, 0], strict=True))


def compute_image_distances(path, source_depth, receiver_depth):
    image_depth = source_depth
    for reflection in path.replace("D", ""):
        image_depth = -image_depth if reflection == "S" else 2 * WATER_DEPTH_METRES - image_depth
    return np.hypot(RANGES_METRES, image_depth - receiver_depth)


def compute_arc_times(gradient, source_depth, receiver_depth, ranges):
    """Return the travel times along the circular rays of a profile with constant `gradient`."""
    squared_distances = ranges**2 + (source_depth - receiver_depth) ** 2
    speed_product = (1500 + gradient * source_depth) * (1500 + gradient * receiver_depth)
    return np.arccosh(1 + gradient**2 * squared_distances / (2 * speed_product)) / abs(gradient)


def create_gradient_profile(gradient):
    depths = np.array([0, 333, WATER_DEPTH_METRES])
    return SoundSpeedProfile(depths, 1500 + gradient * depths)


@given(DEPTH_STRATEGY, DEPTH_STRATEGY)
def test_constant_speed_matches_image_sources(source_depth, receiver_depth):
    profile = SoundSpeedProfile.from_constant(1490)
    for path, times in trace_travel_times(profile, source_depth, receiver_depth).items():
        expected = compute_image_distances(path, source_depth, receiver_depth) / 1490
        assert_allclose(times, expected, atol=2e-6)


@pytest.mark.parametrize("gradient", [0.016, -0.03])
@given(st.floats(400, 1600), st.floats(400, 1600))
def test_constant_gradient_matches_circular_arcs(gradient, source_depth, receiver_depth):
    times = trace_travel_times(create_gradient_profile(gradient), source_depth, receiver_depth)
    expected = compute_arc_times(gradient, source_depth, receiver_depth, RANGES_METRES)
    assert_allclose(times["D"], expected, atol=1e-5)

    total_range = RANGES_METRES[3]

    def compute_reflected_time(reflection_range):
        upward_time = compute_arc_times(gradient, source_depth, 0, reflection_range)
        remaining_range = total_range - reflection_range
        return upward_time + compute_arc_times(gradient, 0, receiver_depth, remaining_range)

    minimum = minimize_scalar(compute_reflected_time, bounds=(0, total_range))
    assert times["S"][3] == pytest.approx(minimum.fun, abs=1e-5)


def test_shadow_zone_begins_at_surface_grazing_ray():
    radius = 1500 / 0.03
    shadow_range = sum(np.sqrt(radius**2 - (radius - depth) ** 2) for depth in (50, 200))
    ranges = np.array([shadow_range - 1, shadow_range + 1])
    times = trace_travel_times(create_gradient_profile(-0.03), 50, 200, ranges)
    assert np.isfinite(times["D"]).tolist() == np.isfinite(times["S"]).tolist() == [True, False]
    assert np.isfinite(times["B"]).all()


@given(PROFILE_STRATEGY, DEPTH_STRATEGY, DEPTH_STRATEGY)
def test_travel_times_are_reciprocal(profile, first_depth, second_depth):
    forward_times = trace_travel_times(profile, first_depth, second_depth)
    backward_times = trace_travel_times(profile, second_depth, first_depth)
    for path in ALL_PATHS:
        assert_allclose(forward_times[path], backward_times[path[::-1]], atol=1e-5)


@given(PROFILE_STRATEGY, DEPTH_STRATEGY, DEPTH_STRATEGY)
def test_travel_times_are_within_physical_bounds(profile, source_depth, receiver_depth):
    speeds = profile.interpolate_speeds(profile.compute_layer_boundaries(WATER_DEPTH_METRES))
    for path, times in trace_travel_times(profile, source_depth, receiver_depth).items():
        distances = compute_image_distances(path, source_depth, receiver_depth)
        assert np.isfinite(times[0])
        assert not (times < distances / speeds.max() - 1e-5).any()
        assert not (times > 1.05 * distances / speeds.min() + 1e-5).any()


def test_seabed_derivatives_match_image_sources_of_sloping_plane():
    slope = 0.002
    depth_change = 3
    source = np.array([3000.0, 700])  # range and depth
    receiver = np.array([0.0, 900])
    profile = SoundSpeedProfile.from_constant(1500)
    rays = trace_eigenrays(profile, receiver[1], WATER_DEPTH_METRES, source[1:], source[:1])
    corrections = slope * rays.slope_derivatives + depth_change * rays.depth_derivatives
    corrected_times = rays.travel_times + corrections

    normal = np.array([-slope, 1]) / np.hypot(slope, 1)
    for path, time in zip(ALL_PATHS, corrected_times, strict=True):
        image = source
        for reflection in path.replace("D", ""):
            height = (image - [0, WATER_DEPTH_METRES + depth_change]) @ normal
            image = image * [1, -1] if reflection == "S" else image - 2 * height * normal
        assert time.item() == pytest.approx(np.linalg.norm(image - receiver) / 1500, abs=1e-4)


def test_direct_time_table_matches_circular_arcs():
    rng = np.random.default_rng(0)
    sources = rng.uniform([-4000, -4000, 200], [4000, 4000, 1500], (200, 3))
    receivers = np.column_stack([np.zeros((200, 2)), rng.choice([500.0, 1500], 200)])
    table = TravelTimeTable(create_gradient_profile(0.016), receivers[:, 2])
    ranges = np.hypot(sources[:, 0], sources[:, 1])
    expected = compute_arc_times(0.016, sources[:, 2], receivers[:, 2], ranges)
    assert_allclose(table.compute_travel_times(sources, receivers), expected, atol=5e-5)


def read_bellhop_profile(path):
    nodes = [line.split()[:2] for line in path.read_text().splitlines()[5:32]]
    depths, speeds = np.array(nodes, float).T
    return SoundSpeedProfile(depths, speeds)


def read_bellhop_arrivals(path):
    lines = iter(path.read_text().splitlines()[4:])
    ranges = np.array(next(lines).split()[1:], float)
    next(lines)
    rows = []
    for horizontal_range in ranges:
        arrival_count = int(next(lines))
        rows += [[horizontal_range, *next(lines).split()] for _ in range(arrival_count)]
    return pd.DataFrame(rows, columns=BELLHOP_COLUMNS, dtype=float)


def get_path_name(arrival):
    reflections = "SBSB" if arrival.departure_angle < 0 else "BSBS"
    return reflections[: int(arrival.surface_count + arrival.seabed_count)] or "D"


def test_travel_times_match_bellhop(real_data_directory):
    profile = read_bellhop_profile(real_data_directory / "bellhop" / "MunkB_Arr.env")
    arrivals = read_bellhop_arrivals(real_data_directory / "bellhop" / "MunkB_Arr.arr")
    arrivals = arrivals.query("surface_count + seabed_count <= 4")
    arrivals["path"] = [get_path_name(arrival) for arrival in arrivals.itertuples()]
    # Source and receiver have the same depth, so an eigenray departs and arrives at the same angle.
    # Near the ray that grazes the seabed, Bellhop also lists the edges of beams that miss the
    # receiver.
    angle_differences = arrivals.departure_angle.abs() - arrivals.arrival_angle.abs()
    eigenrays = arrivals[angle_differences.abs() < 0.2]
    times = [
        trace_travel_times(profile, 4700, 4700, np.array([row.range]), 5000)[row.path][0]
        for row in eigenrays.itertuples()
    ]
    assert len(eigenrays) > 0.9 * len(arrivals)
    assert set(eigenrays.path) == set(ALL_PATHS)
    assert_allclose(times, eigenrays.time, atol=5e-4, rtol=0)


@pytest.mark.parametrize(("frequency", "db_per_km"), [(1000, 0.06), (10_000, 1.0), (20_000, 3.3)])
def test_absorption_matches_published_values(frequency, db_per_km):
    absorption = compute_absorption(np.array(frequency), depth=0, temperature=10)
    assert 1000 * absorption == pytest.approx(db_per_km, rel=0.1)
