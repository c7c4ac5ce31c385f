"""Tell which of several tracked whales emitted each click, by its arrival times and echoes."""

from collections.abc import Sequence

import numpy as np

from distcachalot.core.time_blocks import find_block_edges
from distcachalot.core.track import Track
from distcachalot.localization.array_calibration import Calibration, calibrate_array
from distcachalot.localization.arrival_matching import NO_CLICK, Emissions, match_emissions
from distcachalot.localization.delay_measurements import Arrivals
from distcachalot.localization.position_solver import Linearization
from distcachalot.settings import MultilaterationSettings

UNDECIDED = -1
REJECTED = -2  # the click is from none of the tracks

_MAX_TRAVEL_SECONDS = 30.0  # with a clock offset
_TYPICAL_TRAVEL_SECONDS = 1.0  # to the nearest hydrophone
_MAX_EXTRAPOLATION_SECONDS = 5.0
_ACCURATE_POSITION_STD_METRES = 10.0
_POSITION_STD_METRES = 40.0
_MIN_COST_MARGIN = 2.5
_MIN_AGREEING_FRACTION = 0.6
_MIN_CONCLUSIVE_ARRIVAL_COUNT = 3


def assign_whales(
    arrivals: Arrivals, is_ambiguous: np.ndarray, tracks: Sequence[Track], initial: Calibration
) -> np.ndarray:
    """Return each click's track index, `REJECTED` or `UNDECIDED`.

    Only the blocks of time in which a click `is_ambiguous` are examined.
    """
    assignments = np.full(len(is_ambiguous), UNDECIDED)
    order = np.argsort(arrivals.times, kind="stable")
    spans = np.array([track.times[[0, -1]] for track in tracks])
    for start, core_start, core_stop, stop in find_block_edges(arrivals.times[order]):
        if not is_ambiguous[order[core_start:core_stop]].any():
            continue
        block = arrivals.select_rows(order[start:stop])
        max_clock_offset = MultilaterationSettings().max_clock_offset
        emissions = match_emissions(block, initial.positions, max_clock_offset)
        is_nearby = spans[:, 0] < block.times[-1] + _MAX_TRAVEL_SECONDS
        is_nearby &= spans[:, 1] > block.times[0] - _MAX_TRAVEL_SECONDS
        choices = _choose_tracks(
            emissions, tracks, np.flatnonzero(is_nearby), calibrate_array(emissions, initial)
        )
        clicks = start + emissions.clicks
        is_core = (emissions.clicks != NO_CLICK) & (clicks >= core_start) & (clicks < core_stop)
        assignments[order[clicks[is_core]]] = choices[np.nonzero(is_core)[0]]
    return assignments


def _choose_tracks(
    emissions: Emissions, tracks: Sequence[Track], indices: np.ndarray, calibration: Calibration
) -> np.ndarray:
    observations = calibration.create_observations(emissions)
    times = emissions.times[:, 0] + observations.times[:, 0] - _TYPICAL_TRAVEL_SECONDS
    arrival_counts = emissions.arrival_counts
    # The first arrival time only gives the emission time.
    measurement_counts = arrival_counts - 1 + np.isfinite(emissions.echo_delays).sum(axis=1)
    is_conclusive = arrival_counts >= _MIN_CONCLUSIVE_ARRIVAL_COUNT
    position_stds = np.where(is_conclusive, _POSITION_STD_METRES, _ACCURATE_POSITION_STD_METRES)
    # An extra column, so that a single track has a second cost.
    costs = np.full((len(emissions), len(indices) + 1), np.inf)
    is_agreeing = np.zeros(costs.shape, bool)
    for column, index in enumerate(indices):
        starts, ends = tracks[index].find_segment_bounds(times + _MAX_EXTRAPOLATION_SECONDS)
        rows = np.flatnonzero(np.abs(times.clip(starts, ends) - times) < _MAX_EXTRAPOLATION_SECONDS)
        positions = tracks[index].interpolate_positions(times.clip(starts, ends)[rows])
        selected = observations.select_rows(rows)
        parameters = calibration.solver.add_emission_times(selected, positions)
        fit = calibration.solver.linearize_model(selected, parameters)
        costs[rows, column] = _widen_stds(fit, _ACCURATE_POSITION_STD_METRES).compute_costs()
        inlier_counts = _widen_stds(fit, position_stds[rows, None]).is_inlier.sum(axis=1) - 1
        min_counts = np.maximum(_MIN_AGREEING_FRACTION * measurement_counts[rows], 1)
        is_agreeing[rows, column] = inlier_counts >= min_counts

    best_columns = costs.argmin(axis=1)
    best_costs, second_costs = np.sort(costs, axis=1)[:, :2].T
    is_unambiguous = is_agreeing[np.arange(len(costs)), best_columns]
    is_unambiguous &= arrival_counts > 1  # a single echo can be that of another whale
    is_unambiguous &= second_costs >= best_costs + _MIN_COST_MARGIN
    is_rejected = is_conclusive & ~is_agreeing.any(axis=1)
    choices = np.append(indices, UNDECIDED)[best_columns]
    return np.select([is_unambiguous, is_rejected], [choices, REJECTED], UNDECIDED)


def _widen_stds(fit: Linearization, position_std: np.ndarray | float) -> Linearization:
    seconds_per_metre = np.linalg.norm(fit.jacobians[..., :3], axis=2)
    return fit._replace(stds=np.hypot(fit.stds, position_std * seconds_per_metre))
