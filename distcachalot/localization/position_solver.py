"""Robust positions of many sources at once, from arrival times and surface-echo delays.

Each source minimizes Σ 2·log(1 + r²/4) over its standardized residuals r, which is a Student t
likelihood, by iteratively reweighted Gauss-Newton steps. Its parameters are x, y, depth and the
emission time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

# Takes rows of sources and of receivers as (x, y, depth), and returns travel times in seconds.
TravelTimeFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

INLIER_STDS = 3.5
_LOSS_SCALE = 4.0
_MAX_SQUARED_RESIDUAL = 8.0**2  # an outlier costs the same, however far it is
# Residuals are divided by these at first, so that a distant start is not taken for outliers.
_ANNEALING_FACTORS = (300, 300, 100, 100, 30, 10, 10, 3, 3, 1, 1, 1)
_REFINEMENT_FACTORS = (3, 1, 1)
_MAX_STEP_METRES = 2000.0
_PRIOR_PRECISIONS = np.array([1e-9, 1e-9, 1e-8, 1e-4])  # for a parameter that nothing determines
_START_COUNT = 6  # on a circle around the receivers
_MIN_DISTINCT_METRES = 100.0
_MIN_DISTINCT_STDS = 4.0


@dataclass(frozen=True)
class Observations:
    """Arrays with shape (source, receiver). A missing measurement is NaN."""

    receivers: np.ndarray  # with a last axis of x, y and depth
    times: np.ndarray  # s, from an origin near the emission
    echo_delays: np.ndarray  # s
    clock_stds: np.ndarray  # s

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def repeat_rows(self, count: int) -> Self:
        return self.select_rows(np.repeat(np.arange(len(self.times)), count))


class Linearization(NamedTuple):
    """Arrays with shape (source, measurement): first the times, and then the echo delays."""

    residuals: np.ndarray  # s: measured minus predicted, or NaN
    stds: np.ndarray  # s
    jacobians: np.ndarray  # with a last axis for the four parameters
    direct_times: np.ndarray  # s, with shape (source, receiver)

    @property
    def is_inlier(self) -> np.ndarray:
        return np.abs(self.residuals) < INLIER_STDS * self.stds

    def compute_costs(self) -> np.ndarray:
        squares = np.minimum(np.nan_to_num(self.residuals / self.stds) ** 2, _MAX_SQUARED_RESIDUAL)
        return _LOSS_SCALE / 2 * np.log1p(squares / _LOSS_SCALE).sum(axis=1)

    def compute_weights(self, annealing_factor: float = 1) -> np.ndarray:
        variances = (annealing_factor * self.stds) ** 2
        weights = annealing_factor**2 / (variances + self.residuals**2 / _LOSS_SCALE)
        return np.nan_to_num(weights)

    def compute_covariances(self, weights: np.ndarray) -> np.ndarray:
        information = (self.jacobians * weights[..., None]).swapaxes(1, 2) @ self.jacobians
        return np.linalg.inv(information + np.diag(_PRIOR_PRECISIONS))


class Solutions(NamedTuple):
    """One row per source."""

    parameters: np.ndarray  # (source, 4)
    fit: Linearization
    stds: np.ndarray  # (source, 3): of the position, in metres
    alternatives: np.ndarray  # (source, 3): the best distinct position, if its margin is finite
    margins: np.ndarray  # of the alternative's cost over the solution's


class _Candidates(NamedTuple):
    """Local optima of each source."""

    parameters: np.ndarray  # (source, candidate, 4)
    costs: np.ndarray  # (source, candidate)

    def get_best_parameters(self) -> np.ndarray:
        return self.parameters[np.arange(len(self.costs)), self.costs.argmin(axis=1)]

    def add_candidates(self, other: Self) -> Self:
        return type(self)(*map(np.hstack, zip(self, other, strict=True)))


@dataclass(frozen=True)
class PositionSolver:
    compute_direct_times: TravelTimeFunction
    compute_surface_times: TravelTimeFunction
    depth_bounds: tuple[float, float]  # equal bounds give a fit in two dimensions
    timing_std: float  # s
    relative_std: float  # of a travel time
    slowness_factors: tuple[float, float] = (1.0, 1.0)  # of the direct and the surface path

    def solve_positions(self, observations: Observations) -> Solutions:
        """Find the best position of each source, and its best competitor, from several starts."""
        candidates = self._fit_from_starts(observations)
        best = candidates.get_best_parameters()
        candidates = candidates.add_candidates(
            self._refit_without_each_receiver(observations, best)
        )
        starts = _mirror_positions(candidates.get_best_parameters(), observations)
        mirrored = self.refine_positions(observations, starts)
        candidates = candidates.add_candidates(
            self._score_candidates(observations, mirrored[:, None])
        )

        best = candidates.get_best_parameters()
        fit = self.linearize_model(observations, best)
        covariances = fit.compute_covariances(np.where(fit.is_inlier, fit.stds**-2, 0))
        stds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2)[:, :3].clip(min=0))
        positions, costs = candidates.parameters[..., :3], candidates.costs
        distances = np.linalg.norm(positions - best[:, None, :3], axis=2)
        min_distances = np.maximum(_MIN_DISTINCT_METRES, _MIN_DISTINCT_STDS * stds.max(axis=1))
        margins = np.where(
            distances > min_distances[:, None], costs - costs.min(axis=1, keepdims=True), np.inf
        )
        alternatives = positions[np.arange(len(best)), margins.argmin(axis=1)]
        return Solutions(best, fit, stds, alternatives, margins.min(axis=1))

    def refine_positions(self, observations: Observations, starts: np.ndarray) -> np.ndarray:
        """Return the parameters (source, 4) at the local optimum near each of `starts`."""
        return self._iterate_steps(observations, starts[:, :3], _REFINEMENT_FACTORS)

    def add_emission_times(self, observations: Observations, positions: np.ndarray) -> np.ndarray:
        """Return parameters (source, 4), with the median of the times that the receivers imply."""
        parameters = np.column_stack([positions, np.zeros(len(positions))])
        times = observations.times - self.linearize_model(observations, parameters).direct_times
        middle_ranks = (np.isfinite(times).sum(axis=1, keepdims=True) - 1) // 2
        parameters[:, 3:] = np.nan_to_num(np.take_along_axis(np.sort(times), middle_ranks, axis=1))
        return parameters

    def linearize_model(self, observations: Observations, parameters: np.ndarray) -> Linearization:
        """The derivatives are those of straight rays, which is enough for convergence."""
        receivers = observations.receivers
        sources = np.broadcast_to(parameters[:, None, :3], receivers.shape)
        paths = []
        for compute_times, factor, images in zip(
            (self.compute_direct_times, self.compute_surface_times),
            self.slowness_factors,
            (receivers, receivers * [1, 1, -1]),
            strict=True,
        ):
            times = compute_times(sources.reshape(-1, 3), receivers.reshape(-1, 3))
            times = factor * times.reshape(receivers.shape[:2])
            offsets = sources - images
            squared_distances = np.einsum("sra,sra->sr", offsets, offsets).clip(min=1e-6)
            paths.append((times, offsets * (times / squared_distances)[..., None]))
        (direct_times, direct_gradients), (surface_times, surface_gradients) = paths

        receiver_count = receivers.shape[1]
        jacobians = np.zeros((len(parameters), 2 * receiver_count, 4))
        jacobians[:, :receiver_count, :3] = direct_gradients
        jacobians[:, :receiver_count, 3] = 1
        jacobians[:, receiver_count:, :3] = surface_gradients - direct_gradients
        if self.depth_bounds[0] == self.depth_bounds[1]:
            jacobians[..., 2] = 0
        residuals = np.hstack(
            [
                observations.times - parameters[:, 3:] - direct_times,
                observations.echo_delays - (surface_times - direct_times),
            ]
        )
        timing_stds = np.hypot(self.timing_std, self.relative_std * direct_times)
        stds = np.hstack(
            [
                np.hypot(timing_stds, observations.clock_stds),
                np.hypot(self.timing_std, self.relative_std * surface_times),
            ]
        )
        return Linearization(residuals, stds, jacobians, direct_times)

    def scale_slowness(self, relative_changes: np.ndarray) -> Self:
        direct_factor, surface_factor = np.multiply(self.slowness_factors, 1 + relative_changes)
        return replace(self, slowness_factors=(direct_factor, surface_factor))

    def _fit_from_starts(self, observations: Observations) -> _Candidates:
        starts = self._create_starts(observations).reshape(-1, 3)
        repeated = observations.repeat_rows(_START_COUNT)
        parameters = self._iterate_steps(repeated, starts, _ANNEALING_FACTORS)
        return self._score_candidates(observations, parameters.reshape(-1, _START_COUNT, 4))

    def _refit_without_each_receiver(
        self, observations: Observations, best: np.ndarray
    ) -> _Candidates:
        """Return one candidate per receiver. Those of a source with no outlier equal `best`.

        A wrong time on a receiver with high leverage attracts every start to the same local
        optimum, where the correct measurements are the outliers.
        """
        receiver_count = observations.times.shape[1]
        fit = self.linearize_model(observations, best)
        rows = np.flatnonzero((np.isfinite(fit.residuals) & ~fit.is_inlier).any(axis=1))
        repeated = observations.select_rows(rows).repeat_rows(receiver_count)
        is_omitted = np.tile(np.eye(receiver_count, dtype=bool), (len(rows), 1))
        subsets = replace(
            repeated,
            times=np.where(is_omitted, np.nan, repeated.times),
            echo_delays=np.where(is_omitted, np.nan, repeated.echo_delays),
        )
        starts = best[rows, :3].repeat(receiver_count, axis=0)
        starts = self._iterate_steps(subsets, starts, _ANNEALING_FACTORS)
        parameters = best[:, None].repeat(receiver_count, axis=1)
        parameters[rows] = self.refine_positions(repeated, starts).reshape(-1, receiver_count, 4)
        return self._score_candidates(observations, parameters)

    def _score_candidates(self, observations: Observations, parameters: np.ndarray) -> _Candidates:
        repeated = observations.repeat_rows(parameters.shape[1])
        costs = self.linearize_model(repeated, parameters.reshape(-1, 4)).compute_costs()
        return _Candidates(parameters, costs.reshape(parameters.shape[:2]))

    def _iterate_steps(
        self, observations: Observations, starts: np.ndarray, annealing_factors: tuple[int, ...]
    ) -> np.ndarray:
        parameters = self.add_emission_times(observations, starts)
        for factor in annealing_factors:
            fit = self.linearize_model(observations, parameters)
            weights = fit.compute_weights(factor)
            gradients = np.einsum(
                "smp,sm->sp", fit.jacobians, weights * np.nan_to_num(fit.residuals)
            )
            steps = np.einsum("spq,sq->sp", fit.compute_covariances(weights), gradients)
            step_lengths = np.linalg.norm(steps[:, :3], axis=1, keepdims=True)
            parameters += steps / np.maximum(step_lengths / _MAX_STEP_METRES, 1)
            parameters[:, 2] = parameters[:, 2].clip(*self.depth_bounds)
        return parameters

    def _create_starts(self, observations: Observations) -> np.ndarray:
        """Return positions (source, start, 3) around the receivers, above and below mid-depth."""
        horizontal = observations.receivers[..., :2]
        centers = horizontal.mean(axis=1, keepdims=True)
        radii = np.linalg.norm(horizontal - centers, axis=2).max(axis=1)[:, None, None]
        angles = 2 * np.pi * (np.arange(_START_COUNT) + 0.3) / _START_COUNT
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        starts = np.empty((len(horizontal), _START_COUNT, 3))
        starts[..., :2] = centers + radii * circle * np.resize([0.5, 1.5], _START_COUNT)[:, None]
        starts[..., 2] = np.interp(
            np.resize([0.25, 0.5, 0.7], _START_COUNT), [0, 1], self.depth_bounds
        )
        return starts


def _mirror_positions(parameters: np.ndarray, observations: Observations) -> np.ndarray:
    """Reflect each position in the vertical plane that fits its receivers best."""
    horizontal = observations.receivers[..., :2]
    centers = horizontal.mean(axis=1)
    offsets = horizontal - centers[:, None]
    normals = np.linalg.eigh(offsets.swapaxes(1, 2) @ offsets)[1][..., 0]
    distances = ((parameters[:, :2] - centers) * normals).sum(axis=1, keepdims=True)
    return np.column_stack([parameters[:, :2] - 2 * distances * normals, parameters[:, 2]])
