"""Logistic regression on labels y in [0, 1]: cross-entropy(y, σ(Xw + b)) + ½·penalty·‖w‖².

The optimum is the ridge fit to a working response z. Nonlinear conjugate gradients find z, with the
ridge system as the preconditioner, so one Cholesky factor serves all iterations and all targets.
"""

import numpy as np
from scipy.special import expit, logit

from distcachalot.regression.ridge import RidgeSystem

_TYPICAL_CURVATURE = 0.2  # of σ′, which is at most ¼
_LOGIT_TOLERANCE = 1e-4  # on the root mean square of the next step
_MAX_ITERATION_COUNT = 300
_MAX_MOMENTUM = 10
_NEWTON_ITERATION_COUNT = 3
_MAX_STEP_DECREASE_RATIO = 4
_MAX_STEP_INCREASE_RATIO = 3
_MAX_BATCH_FACTOR_BYTES = 2**29  # the penalties of one batch share their passes over X
_MIN_DENOMINATOR = 1e-300


def solve_logistic_path(
    system: RidgeSystem, penalties: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `labels`, with shape (row, component), at each of `penalties`.

    Return the solutions of `system`, and the mean fitted logits with shape (penalty, component).
    """
    if system.design.is_dual:
        batch_size = 1
    else:
        batch_size = max(_MAX_BATCH_FACTOR_BYTES // system.factor_bytes, 1)
    solutions = []
    mean_logits = []
    for start in range(0, len(penalties), batch_size):
        ridge_penalties = penalties[start : start + batch_size] / _TYPICAL_CURVATURE
        batch_solutions, batch_mean_logits = _minimize_loss(system, ridge_penalties, labels)
        solutions.append(batch_solutions)
        mean_logits.append(batch_mean_logits)
    return np.concatenate(solutions), np.concatenate(mean_logits)


def _minimize_loss(
    system: RidgeSystem, penalties: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one batch of `penalties`. The iterates have shape (penalty, row, component)."""
    factors = [system.compute_cholesky_factor(penalty) for penalty in penalties]
    initial_logits = logit(labels.mean(axis=0).clip(1e-9, 1 - 1e-9))
    responses = np.tile(initial_logits, (len(penalties), len(labels), 1))
    logits = responses.copy()
    response_direction = np.zeros_like(responses)
    logit_direction = np.zeros_like(responses)
    previous_residuals = np.zeros_like(responses)
    previous_squared_norms = np.array(np.inf)
    active_indices = np.arange(len(penalties))
    for _ in range(_MAX_ITERATION_COUNT):
        # A ridge fit has penalty·w = Xᵀ(z − logits), so the penalty's gradient term is z − logits.
        residuals = logits - responses + (labels - expit(logits)) / _TYPICAL_CURVATURE
        active_factors = [factors[index] for index in active_indices]
        solutions = system.solve_batch(active_factors, residuals[active_indices])
        preconditioned = np.zeros_like(residuals)
        preconditioned[active_indices] = system.compute_fitted_values(
            solutions, penalties[active_indices], residuals[active_indices]
        )
        squared_steps = _compute_dot_products(preconditioned, preconditioned)
        is_active = squared_steps > _LOGIT_TOLERANCE**2 * len(labels)
        active_indices = np.flatnonzero(is_active.any(axis=(1, 2)))
        if len(active_indices) == 0:
            break

        # The Polak–Ribière update.
        squared_norms = _compute_dot_products(residuals, preconditioned).clip(min=_MIN_DENOMINATOR)
        cross_terms = _compute_dot_products(previous_residuals, preconditioned)
        momentum = ((squared_norms - cross_terms) / previous_squared_norms).clip(0, _MAX_MOMENTUM)
        response_direction = residuals + momentum * response_direction
        logit_direction = preconditioned + momentum * logit_direction

        steps = _find_step_sizes(responses, logits, response_direction, logit_direction, labels)
        steps = np.where(is_active, steps, 0)
        responses = responses + steps * response_direction
        logits = logits + steps * logit_direction
        previous_residuals = residuals
        previous_squared_norms = squared_norms
    return system.solve_batch(factors, responses), responses.mean(axis=1)


def _find_step_sizes(
    responses: np.ndarray,
    logits: np.ndarray,
    response_direction: np.ndarray,
    logit_direction: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    """Run a Newton line search, in which each iteration changes the step by a bounded ratio."""
    penalty_slope = _compute_dot_products(responses - logits, logit_direction)
    penalty_curvature = _compute_dot_products(response_direction - logit_direction, logit_direction)
    penalty_curvature = penalty_curvature.clip(min=0)
    steps = np.ones_like(penalty_slope)
    for _ in range(_NEWTON_ITERATION_COUNT):
        predictions = expit(logits + steps * logit_direction)
        loss_slope = _compute_dot_products(predictions - labels, logit_direction)
        loss_curvature = _compute_dot_products(predictions * (1 - predictions), logit_direction**2)
        slope = penalty_slope + steps * penalty_curvature + loss_slope / _TYPICAL_CURVATURE
        curvature = penalty_curvature + loss_curvature / _TYPICAL_CURVATURE
        newton_steps = steps - slope / curvature.clip(min=_MIN_DENOMINATOR)
        steps = newton_steps.clip(
            steps / _MAX_STEP_DECREASE_RATIO, steps * _MAX_STEP_INCREASE_RATIO
        )
    return steps


def _compute_dot_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the dot products over the rows, with shape (penalty, 1, component)."""
    return np.einsum("prc,prc->pc", left, right)[:, None]
