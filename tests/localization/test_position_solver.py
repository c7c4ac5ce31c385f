import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import least_squares

from distcachalot.localization.position_solver import Observations, PositionSolver

RECEIVERS = np.array(
    [[0, 0, 1500], [1800, 200, 1520], [-300, 1700, 1480], [-1400, -900, 1510], [900, -1500, 1490.0]]
)
TIMING_STD_SECONDS = 0.001


def compute_direct_times(sources, receivers):
    return np.linalg.norm(sources - receivers, axis=-1) / 1500


def compute_surface_times(sources, receivers):
    return compute_direct_times(sources, receivers * [1, 1, -1])


def predict_measurements(parameters, receivers=RECEIVERS):
    direct = compute_direct_times(parameters[..., None, :3], receivers)
    delays = compute_surface_times(parameters[..., None, :3], receivers) - direct
    return np.concatenate([parameters[..., 3:] + direct, delays], axis=-1)


def solve_positions(measurements, receivers=RECEIVERS):
    times, delays = np.split(np.atleast_2d(measurements), 2, axis=1)
    observations = Observations(
        np.tile(receivers, (len(times), 1, 1)), times, delays, 0 * delays[:, :1]
    )
    solver = PositionSolver(
        compute_direct_times, compute_surface_times, (0.0, 1500.0), TIMING_STD_SECONDS, 0.0
    )
    return solver.solve_positions(observations)


@pytest.mark.parametrize("error_seconds", [-0.3, 0.3, 1.0])
def test_one_outlier_does_not_move_the_position(error_seconds):
    # Local optima occur for a few percent of the sources, so this needs many of them.
    rng = np.random.default_rng(0)
    parameters = rng.uniform([-3000, -3000, 100, -2], [3000, 3000, 1400, 2], (500, 4))
    is_outlier = np.arange(10) == rng.integers(10, size=(500, 1))
    solutions = solve_positions(predict_measurements(parameters) + error_seconds * is_outlier)
    assert_allclose(solutions.parameters[:, :3], parameters[:, :3], atol=5)
    assert_array_equal(~solutions.fit.is_inlier, is_outlier)


def test_position_matches_scipy():
    parameters = np.array([700, -400, 800, 0.0])
    noise = np.random.default_rng(0).normal(0, TIMING_STD_SECONDS, 10)
    measurements = predict_measurements(parameters) + noise
    expected = least_squares(
        lambda values: (predict_measurements(values) - measurements) / TIMING_STD_SECONDS,
        parameters,
        loss="cauchy",
        f_scale=2,
        x_scale=[1, 1, 1, 1e-3],
    )
    assert_allclose(solve_positions(measurements).parameters[0], expected.x, atol=0.05)


def test_standard_errors_match_the_scatter():
    parameters = np.tile([2500, 900, 600, 0.0], (400, 1))
    noise = np.random.default_rng(0).normal(0, TIMING_STD_SECONDS, (400, 10))
    solutions = solve_positions(predict_measurements(parameters) + noise)
    scatter = solutions.parameters[:, :3].std(axis=0)
    assert_allclose(np.median(solutions.stds, axis=0), scatter, rtol=0.2)


def test_receivers_in_a_line_give_the_mirror_image_as_alternative():
    receivers = np.array([[-1500, 0, 1500], [0, 0, 1500], [1700, 0, 1500.0]])
    solutions = solve_positions(
        predict_measurements(np.array([400, 900, 700, 0.0]), receivers), receivers
    )
    assert solutions.margins[0] < 0.01
    actual = sorted([solutions.parameters[0, 1], solutions.alternatives[0, 1]])
    assert_allclose(actual, [-900, 900], atol=1)
