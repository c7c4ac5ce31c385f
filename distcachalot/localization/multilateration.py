"""The position of each click that several hydrophones received, unless it is ambiguous."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.localization.array_calibration import Calibration, calibrate_array
from distcachalot.localization.arrival_matching import MAX_ARRIVAL_COUNT, Emissions, match_emissions
from distcachalot.localization.delay_measurements import Arrivals
from distcachalot.localization.position_solver import PositionSolver, Solutions
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.propagation.travel_times import TravelTimeTable
from distcachalot.settings import MultilaterationSettings


class Outcome(IntEnum):
    FIXED = 0
    MIRRORED = 1  # by the line through the only two hydrophones
    AMBIGUOUS = 2  # another position fits as well
    IMPRECISE = 3
    INCONSISTENT = 4
    CONTRADICTED = 5  # in a block whose arrival times contradict the positions of the hydrophones


EMISSION_DTYPE = np.dtype(
    [
        ("first_arrival", "f8"),  # s
        ("time", "f8"),  # s, of the emission
        ("position", "f8", 3),
        ("std", "f4", 3),
        ("alternative", "f8", 3),
        ("has_two_positions", bool),  # whether the measurements leave just those two
        ("residual", "f4"),  # s: the root mean square over the inliers
        ("hydrophones", "i4", MAX_ARRIVAL_COUNT),  # indices, padded with −1
        ("arrival_count", "i2"),
        ("outlier_count", "i2"),  # among the arrival times
        ("outcome", "i1"),
    ]
)

_MAX_SOURCE_DEPTH_METRES = 3000.0
_TIMING_STD_SECONDS = 0.0025  # of an onset, and of a hydrophone's position
# The relative errors of a travel time: what each path has by itself, and what all share.
_PROFILE_STDS = (0.001, 0.002)
_CONSTANT_SPEED_STDS = (0.003, 0.015)
_MIN_COST_MARGIN = 4.0
_MAX_STD_METRES = 150.0
_MIN_INLIER_FRACTION = 0.6
_MAX_OUTLIER_FRACTION = 0.12  # of the arrival times in a block
_SEABED_MARGIN_METRES = 350.0  # the water depth is known only at the hydrophones
_MIN_CALIBRATION_FIX_COUNT = 5  # with fewer, the offsets may be from chance matches
_BATCH_SIZE = 512  # emissions


def create_calibration(hydrophones: HydrophoneArray, profile: SoundSpeedProfile) -> Calibration:
    """Trace the rays of an array whose clocks are assumed to be synchronized."""
    water_depth = np.nan_to_num(hydrophones.water_depths.max(), nan=np.inf)
    path_std, slowness_std = _CONSTANT_SPEED_STDS if profile.is_constant else _PROFILE_STDS
    solver = PositionSolver(
        TravelTimeTable(profile, hydrophones.depths).compute_travel_times,
        TravelTimeTable(profile, hydrophones.depths, "S").compute_travel_times,
        (0.0, min(float(water_depth) + _SEABED_MARGIN_METRES, _MAX_SOURCE_DEPTH_METRES)),
        _TIMING_STD_SECONDS,
        path_std,
    )
    return Calibration.from_solver(solver, hydrophones.positions, slowness_std)


def locate_emissions(
    arrivals: Arrivals, initial: Calibration, settings: MultilaterationSettings
) -> tuple[np.ndarray, Calibration]:
    """Return an `EMISSION_DTYPE` record for each click that was matched across hydrophones."""
    emissions = match_emissions(arrivals, initial.positions, settings.max_clock_offset)
    emissions = emissions.select_rows(emissions.arrival_counts >= 2)
    calibration = calibrate_array(emissions, initial)
    records = np.empty(len(emissions), EMISSION_DTYPE)
    for start in range(0, len(emissions), _BATCH_SIZE):
        rows = np.arange(start, min(start + _BATCH_SIZE, len(emissions)))
        batch = emissions.select_rows(rows)
        observations = calibration.create_observations(batch)
        solutions = calibration.solver.solve_positions(observations)
        records[rows] = _create_records(batch, solutions)
        # Uncertain clock offsets must not excuse the residuals of wrong positions.
        exact_clocks = replace(observations, clock_stds=np.zeros_like(observations.times))
        fit = calibration.solver.linearize_model(exact_clocks, solutions.parameters)
        inlier_counts = fit.is_inlier[:, : batch.times.shape[1]].sum(axis=1)
        records["outlier_count"][rows] = records["arrival_count"][rows] - inlier_counts
    # A wrong table still gives small residuals on a subset of the hydrophones.
    is_checkable = records["arrival_count"] > 2
    checkable = records[is_checkable]
    if checkable["outlier_count"].sum() > _MAX_OUTLIER_FRACTION * checkable["arrival_count"].sum():
        records["outcome"][is_checkable] = Outcome.CONTRADICTED
    is_supported = (records["outcome"] == Outcome.FIXED).sum() >= _MIN_CALIBRATION_FIX_COUNT
    return records, calibration if is_supported else initial


def _create_records(emissions: Emissions, solutions: Solutions) -> np.ndarray:
    fit = solutions.fit
    inlier_counts = fit.is_inlier.sum(axis=1)
    measurement_counts = np.isfinite(fit.residuals).sum(axis=1)
    arrival_counts = emissions.arrival_counts
    # Four measurements fit any errors, so they count only if none is an echo, which may be false.
    is_overdetermined = (inlier_counts > 4) | (
        (inlier_counts == 4) & (arrival_counts == 4) & (measurement_counts == 4)
    )
    is_consistent = inlier_counts >= _MIN_INLIER_FRACTION * measurement_counts
    is_ambiguous = solutions.margins < _MIN_COST_MARGIN
    is_determined = solutions.stds.max(axis=1) <= _MAX_STD_METRES

    records = np.empty(len(emissions), EMISSION_DTYPE)
    records["first_arrival"] = emissions.times[:, 0]
    records["time"] = emissions.times[:, 0] + solutions.parameters[:, 3]
    records["position"] = solutions.parameters[:, :3]
    records["std"] = solutions.stds
    records["alternative"] = solutions.alternatives
    records["has_two_positions"] = is_ambiguous & (inlier_counts >= 4)
    squared_sums = np.where(fit.is_inlier, fit.residuals**2, 0).sum(axis=1)
    records["residual"] = np.sqrt(squared_sums / inlier_counts.clip(min=1))
    records["hydrophones"] = -1
    is_arrival = np.isfinite(emissions.times)
    records["hydrophones"][:, : is_arrival.shape[1]] = np.where(
        is_arrival, emissions.hydrophones, -1
    )
    records["arrival_count"] = arrival_counts
    records["outcome"] = np.select(
        [arrival_counts == 2, ~is_consistent, is_ambiguous, ~(is_determined & is_overdetermined)],
        [Outcome.MIRRORED, Outcome.INCONSISTENT, Outcome.AMBIGUOUS, Outcome.IMPRECISE],
        Outcome.FIXED,
    )
    return records
