"""Match measured echo delays to the paths of a delay model, one source position at a time."""

import math
from typing import NamedTuple

import numpy as np

from distcachalot._compat.numba_kernels import compile_inline, compile_kernel
from distcachalot.propagation.delay_model import DelayModel

MIN_DELAY_SECONDS = 0.06  # an earlier echo is masked with the direct arrival

# The log-likelihood that an echo gains by matching each path. Paths with fewer reflections are
# detected more often.
_PATH_GAINS = {
    "S": 7.0,
    "B": 6.5,
    "BS": 6.0,
    "SB": 6.0,
    "SBS": 3.0,
    "BSB": 3.0,
    "BSBS": 2.0,
    "SBSB": 2.0,
}
_CONFIRMATION_GAIN = 5.5  # of any echo after the first two
# The surface reflects more than the seabed, so a dominant echo is probably the surface echo. Its
# gain is interpolated in the level difference between the two strongest echoes.
_DOMINANCE_DB = (2.0, 7.0)
_SURFACE_GAINS = (0.5, 4.0)
# Where the surface echo would be masked, BS and SBS must score the same as S and BS do at another
# position, and higher if the tail of the direct arrival is stronger than every later echo.
_MASKED_SURFACE_GAIN = 4.0
_STRONG_TAIL_GAIN = 11.0
_WEAK_TAIL_DB = 10.0  # only a tail this far below the strongest echo excludes a surface echo in it

_TIMING_STD_SECONDS = 0.003
# By reflection count. Each reflection slows the rise from which an echo is timed. The lag depends
# on the roughness, so it is also the standard deviation of an error.
_ONSET_LAG_SECONDS = {1: 0.0015, 2: 0.005, 3: 0.011, 4: 0.018}
_REFERENCE_STD_SECONDS = 0.006
_GATE_STDS = 3.5
_CELL_OFFSET_STD_CELLS = 0.5  # of a source from the center of its cell
_FREE_POSITION_STD_CELLS = 30.0  # an uninformative prior
_NO_RAY_DELAY_SECONDS = -1e3  # outside every gate

# An assignment has one byte per echo, in which the bit of its path is set.
_BITS_PER_ECHO = 8
_PATH_MASK = 0xFF
_SURFACE_PATH_MASK = 0x01010101010101


class EchoMeasurements(NamedTuple):
    """At most 7 echoes, with the strongest first."""

    delays: np.ndarray  # s
    levels_db: np.ndarray  # above the background
    tail_level_db: float  # the maximum in the masked span after the direct arrival


class PositionFit(NamedTuple):
    """A position in fractional grid indices, with its covariance from all errors of the site."""

    indices: np.ndarray  # depth and range
    covariance: np.ndarray
    paths: np.ndarray  # index of each delay's path in the model, or −1


class DelayMatcher:
    """Scores measured delays against a delay model.

    At each position, each path in turn is assigned the closest unassigned delay. Every match
    updates a Gaussian estimate of the site's errors, so the third echo must agree with what the
    first two imply about the seabed and the profile.
    """

    def __init__(self, model: DelayModel) -> None:
        self.model = model
        path_count, parameter_count = model.sensitivities.shape[2:]
        lags = np.array([_ONSET_LAG_SECONDS[len(path)] for path in model.paths], np.float32)
        delays = np.nan_to_num(model.delays + lags, nan=_NO_RAY_DELAY_SECONDS)
        sensitivities = np.nan_to_num(model.sensitivities)
        variances = np.nan_to_num(model.relief_errors) ** 2 + _TIMING_STD_SECONDS**2 + lags**2

        self._delays = delays.reshape(-1, path_count)
        self._sensitivities = sensitivities.reshape(-1, path_count, parameter_count)
        self._variances = variances.reshape(-1, path_count)
        self._gains = np.array([_PATH_GAINS[path] for path in model.paths], np.float32)
        self._prior_variances = np.ones(parameter_count, np.float32)
        self._prior_variances[:2] = _CELL_OFFSET_STD_CELLS**2
        total_variances = self._sensitivities**2 @ self._prior_variances + self._variances
        self._gates = _GATE_STDS * np.sqrt(total_variances)

    def match_echoes(self, echoes: EchoMeasurements) -> tuple[np.ndarray, np.ndarray]:
        """Score `echoes` at every position.

        Returns
        -------
        scores : numpy.ndarray
            Shape (depth, range): the log-likelihood relative to none of the delays being an echo.
        assignments : numpy.ndarray
            The same shape. Bit 8·i + j is set where delay i is assigned to path j.
        """
        scores = np.empty(self.model.grid.shape, np.float32)
        assignments = np.empty(self.model.grid.shape, np.int64)
        state = np.empty((len(self._gains) + 1, len(self._prior_variances)), np.float32)
        surface_gain, masked_surface_gain = _compute_surface_gains(echoes)
        _match_cells(
            echoes.delays.astype(np.float32),
            surface_gain,
            masked_surface_gain,
            self._delays,
            self._gates,
            self._sensitivities,
            self._variances,
            self._gains,
            self._prior_variances,
            state,
            scores.ravel(),
            assignments.ravel(),
        )
        return scores, assignments

    def fit_position(
        self, delays: np.ndarray, cell: tuple[int, int], assignment: int
    ) -> PositionFit:
        """Solve for the position by linearizing at `cell`, with its `assignment` of the delays."""
        cell_index = cell[0] * self.model.grid.shape[1] + cell[1]
        paths = decode_paths(assignment, len(delays))
        is_matched = paths >= 0
        matched_paths = paths[is_matched]
        residuals = delays[is_matched] - self._delays[cell_index, matched_paths]
        jacobian = self._sensitivities[cell_index, matched_paths].astype(float)
        weighted_transpose = jacobian.T / self._variances[cell_index, matched_paths]
        prior_variances = np.r_[np.full(2, _FREE_POSITION_STD_CELLS**2), self._prior_variances[2:]]
        covariance = np.linalg.inv(weighted_transpose @ jacobian + np.diag(1 / prior_variances))
        offsets = covariance @ weighted_transpose @ residuals
        return PositionFit(cell + offsets[:2], covariance[:2, :2], paths)


def decode_paths(assignment: int, echo_count: int) -> np.ndarray:
    """Return the index of the path of each echo, or −1 if it is unassigned."""
    path_bits = [(assignment >> _BITS_PER_ECHO * echo) & _PATH_MASK for echo in range(echo_count)]
    return np.array([bits.bit_length() - 1 for bits in path_bits], int)


def _compute_surface_gains(echoes: EchoMeasurements) -> tuple[float, float]:
    """Return the gains if the strongest echo is the surface echo, and if that echo is masked."""
    if len(echoes.delays) < 2:
        return _SURFACE_GAINS[1], 0.0
    if echoes.tail_level_db > echoes.levels_db[0]:
        return 0.0, _STRONG_TAIL_GAIN
    levels_db = np.r_[echoes.levels_db[:2], echoes.tail_level_db]
    excess_powers = np.maximum(10 ** (levels_db / 10) - 1, 1e-3)  # without the background
    strongest_db, second_db, tail_db = 10 * np.log10(excess_powers)
    surface_gain = float(np.interp(strongest_db - second_db, _DOMINANCE_DB, _SURFACE_GAINS))
    if tail_db > strongest_db - _WEAK_TAIL_DB:
        return surface_gain, _MASKED_SURFACE_GAIN + surface_gain
    return surface_gain, _MASKED_SURFACE_GAIN


@compile_inline
def _compute_dot_product(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@compile_kernel
def _match_cells(
    measured_delays: np.ndarray,
    surface_gain: float,
    masked_surface_gain: float,
    model_delays: np.ndarray,
    gates: np.ndarray,
    sensitivities: np.ndarray,
    variances: np.ndarray,
    gains: np.ndarray,
    prior_variances: np.ndarray,
    state: np.ndarray,
    scores: np.ndarray,
    assignments: np.ndarray,
) -> None:
    """Run a Kalman filter over the paths of each cell, of which the first is the surface path.

    `state` is a work array whose last row is the mean of the parameters. Each match fills one
    earlier row, whose outer product with itself is subtracted from the prior covariance.
    """
    mean = state[-1]
    for cell in range(len(scores)):
        score = 0.0
        match_count = 0
        assignment = 0
        for path in range(len(gains)):
            is_within_gate = False
            for echo in range(len(measured_delays)):
                difference = measured_delays[echo] - model_delays[cell, path]
                is_within_gate |= abs(difference) < gates[cell, path]
            if not is_within_gate:
                continue

            if not match_count:
                mean[:] = 0
            sensitivity = sensitivities[cell, path]
            cross_covariance = state[match_count]
            for index in range(len(mean)):
                cross_covariance[index] = prior_variances[index] * sensitivity[index]
            for match in range(match_count):
                projection = _compute_dot_product(state[match], sensitivity)
                for index in range(len(mean)):
                    cross_covariance[index] -= projection * state[match, index]
            parameter_variance = max(_compute_dot_product(cross_covariance, sensitivity), 0)
            residual_std = math.sqrt(parameter_variance + variances[cell, path])
            predicted_delay = model_delays[cell, path] + _compute_dot_product(mean, sensitivity)

            best_echo = -1
            best_residual = np.inf
            for echo in range(len(measured_delays)):
                if (assignment >> _BITS_PER_ECHO * echo) & _PATH_MASK:
                    continue
                residual = measured_delays[echo] - predicted_delay
                if abs(residual) < abs(best_residual):
                    best_echo = echo
                    best_residual = residual

            if match_count < 2:
                gain = gains[path] + surface_gain * (path == 0 and best_echo == 0)
            else:
                # Any two echoes fit some position. A further echo tests that position, with a
                # power that depends on the precision of the prediction.
                gain = _CONFIRMATION_GAIN - math.log(max(residual_std / _REFERENCE_STD_SECONDS, 1))
            gain -= 0.5 * (best_residual / residual_std) ** 2
            if gain > 0:
                for index in range(len(mean)):
                    cross_covariance[index] /= residual_std
                    mean[index] += cross_covariance[index] * best_residual / residual_std
                score += gain
                match_count += 1
                assignment |= 1 << (_BITS_PER_ECHO * best_echo + path)

        is_surface_masked = model_delays[cell, 0] < MIN_DELAY_SECONDS
        if match_count >= 2 and is_surface_masked and not assignment & _SURFACE_PATH_MASK:
            score += masked_surface_gain
        scores[cell] = score
        assignments[cell] = assignment
