"""An array's clock offsets, and corrections to the sound speed, from the whales' own clicks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from distcachalot.localization.arrival_matching import Emissions
from distcachalot.localization.position_solver import Observations, PositionSolver

_MAX_EMISSION_COUNT = 150
_ITERATION_COUNT = 5
_MIN_ECHO_COUNT = 3  # these fix a position without any clock
_CLOCK_PRIOR_STD_SECONDS = 1.0
_MIN_OFFSET_SECONDS = 0.008  # a smaller one cannot be told from an error in a position
MIN_OFFSET_STDS = 2.0
_INDEPENDENT_CELL_METRES = 500.0  # emissions within one cell share their errors


@dataclass(frozen=True)
class Calibration:
    """Arrays have one row per hydrophone."""

    solver: PositionSolver
    slowness_std: float  # relative, before the calibration
    positions: np.ndarray
    offsets: np.ndarray  # s to add to each clock
    offset_stds: np.ndarray  # s, with which an offset was or could have been found

    @classmethod
    def from_solver(
        cls, solver: PositionSolver, positions: np.ndarray, slowness_std: float
    ) -> Self:
        """Assume synchronized clocks."""
        return cls(
            solver,
            slowness_std,
            positions,
            np.zeros(len(positions)),
            np.full(len(positions), np.inf),
        )

    def create_observations(self, emissions: Emissions) -> Observations:
        """Times count from the uncorrected first arrival of each emission."""
        return Observations(
            self.positions[emissions.hydrophones],
            emissions.times - emissions.times[:, :1] + self.offsets[emissions.hydrophones],
            emissions.echo_delays,
            np.where(self.offsets != 0, self.offset_stds, 0)[emissions.hydrophones],
        )


def calibrate_array(emissions: Emissions, initial: Calibration) -> Calibration:
    """Fit the offsets and the slowness of the direct and the surface path.

    The largest set of clocks that agree is the reference, and keeps the offset 0.
    """
    measurement_counts = np.isfinite([emissions.times, emissions.echo_delays]).sum(axis=(0, 2))
    rows = np.flatnonzero(measurement_counts > 4)  # more than one position and time explain
    if not len(rows):
        return initial
    emissions = emissions.select_rows(rows[:: 1 + len(rows) // _MAX_EMISSION_COUNT])
    is_active = np.isin(np.arange(len(initial.offsets)), emissions.hydrophones)

    starts = [initial, replace(initial, offsets=_estimate_offsets_by_echoes(emissions, initial))]
    fits = [_fit_offsets_and_slowness(emissions, start, is_active) for start in starts]
    _, offsets, covariance, _ = min(fits, key=lambda fit: fit[0])
    variances = np.diag(covariance)
    difference_stds = np.sqrt((variances[:, None] + variances - 2 * covariance).clip(min=0))
    tolerances = np.maximum(_MIN_OFFSET_SECONDS, MIN_OFFSET_STDS * difference_stds)
    is_agreeing = (np.abs(offsets[:, None] - offsets) < tolerances) | ~is_active
    precisions = (is_agreeing & is_active) / tolerances
    reference = np.argmax(is_active * precisions.sum(axis=1))
    is_offset = ~is_agreeing[reference]

    start = replace(initial, offsets=np.where(is_offset, offsets - offsets[reference], 0))
    _, offsets, _, solver = _fit_offsets_and_slowness(emissions, start, is_offset)
    offset_stds = np.where(is_active, difference_stds[reference], np.inf)
    return replace(initial, solver=solver, offsets=offsets, offset_stds=offset_stds)


def _estimate_offsets_by_echoes(emissions: Emissions, initial: Calibration) -> np.ndarray:
    """Return rough offsets, from positions that the echo delays alone determine."""
    offsets = np.zeros(len(initial.offsets))
    emissions = emissions.select_rows(
        np.isfinite(emissions.echo_delays).sum(axis=1) >= _MIN_ECHO_COUNT
    )
    if not len(emissions):
        return offsets
    observations = initial.create_observations(emissions)
    untimed = replace(observations, times=np.full_like(observations.times, np.nan))
    errors = observations.times - initial.solver.solve_positions(untimed).fit.direct_times
    # Each hydrophone in turn is compared with those before it, in descending order of clicks.
    is_known = np.zeros(len(offsets), bool)
    for index in pd.Series(emissions.hydrophones[np.isfinite(errors)]).value_counts().index:
        known_errors = np.where(
            is_known[emissions.hydrophones], errors + offsets[emissions.hydrophones], np.nan
        )
        differences = pd.DataFrame(known_errors).median(axis=1).to_numpy()[:, None] - errors
        differences = differences[(emissions.hydrophones == index) & np.isfinite(differences)]
        offsets[index] = np.median(differences) if len(differences) else 0
        is_known[index] = True
    return offsets


def _fit_offsets_and_slowness(
    emissions: Emissions, start: Calibration, is_free: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, PositionSolver]:
    """Return the cost, the offsets, their covariance, and the solver with the fitted slowness.

    The positions are eliminated from the normal equations by their Schur complement.
    """
    calibration = replace(start, offset_stds=np.zeros(len(is_free)))
    slowness_std = start.slowness_std
    arrival_count = emissions.times.shape[1]
    prior_stds = np.r_[np.full(len(is_free), _CLOCK_PRIOR_STD_SECONDS), slowness_std, slowness_std]
    observations = calibration.create_observations(emissions)
    parameters = calibration.solver.solve_positions(observations).parameters
    cell_count = len(np.unique(parameters[:, :3] // _INDEPENDENT_CELL_METRES, axis=0))
    for _ in range(_ITERATION_COUNT):
        fit = calibration.solver.linearize_model(observations, parameters)
        surface_times = fit.direct_times + np.nan_to_num(emissions.echo_delays)
        jacobians = np.zeros((*fit.residuals.shape, len(prior_stds)))
        jacobians[:, :arrival_count, :-2] = -np.diag(is_free * 1.0)[emissions.hydrophones]
        jacobians[..., -2] = np.hstack([fit.direct_times, -fit.direct_times])
        jacobians[:, arrival_count:, -1] = surface_times

        weights = fit.compute_weights()
        weighted_transposes = (fit.jacobians * weights[..., None]).swapaxes(1, 2)
        absorbed = fit.jacobians @ fit.compute_covariances(weights) @ weighted_transposes
        projected = (jacobians - absorbed @ jacobians).reshape(-1, len(prior_stds))
        weighted = projected.T * weights.ravel() * cell_count / len(emissions)
        covariance = np.linalg.inv(weighted @ projected + np.diag(prior_stds**-2))
        gradient = weighted @ np.nan_to_num(fit.residuals).ravel()
        gradient[-2:] -= np.subtract(calibration.solver.slowness_factors, 1) / slowness_std**2
        step = covariance @ gradient

        solver = calibration.solver.scale_slowness(step[-2:])
        calibration = replace(calibration, solver=solver, offsets=calibration.offsets + step[:-2])
        observations = calibration.create_observations(emissions)
        parameters = solver.refine_positions(observations, parameters)
    cost = solver.linearize_model(observations, parameters).compute_costs().sum()
    return cost, calibration.offsets, covariance[:-2, :-2], solver
