"""Inference for a random walk on a two-dimensional grid."""

from collections.abc import Sequence

import numpy as np

_MIN_TRANSITION_PROBABILITY = 1e-8
_BOUND_PROBABILITIES = (0.05, 0.95)


def run_forward_backward(
    likelihoods: np.ndarray,
    prior: np.ndarray,
    transitions: Sequence[tuple[np.ndarray, np.ndarray]],
    jump_probability: float,
) -> np.ndarray:
    """Return the probability of each cell at each step, in the shape of `likelihoods`.

    Parameters
    ----------
    likelihoods : numpy.ndarray
        Shape (step, row, column).
    prior : numpy.ndarray
        Weights (row, column) of the first state, and of the state after a jump.
    transitions : sequence
        The symmetric transition matrices of the rows and of the columns, between each two steps.
    """
    prior = _normalize_weights(prior)
    posterior = np.empty_like(likelihoods)
    posterior[0] = _normalize_weights(prior * likelihoods[0])
    for index, (row_transition, column_transition) in enumerate(transitions):
        predicted = row_transition @ posterior[index] @ column_transition + jump_probability * prior
        posterior[index + 1] = _normalize_weights(predicted * likelihoods[index + 1])

    backward_message = np.ones_like(likelihoods[0])
    for index in reversed(range(len(transitions))):
        row_transition, column_transition = transitions[index]
        weights = _normalize_weights(backward_message * likelihoods[index + 1])
        diffused = row_transition @ weights @ column_transition
        backward_message = diffused + jump_probability * (prior * weights).sum()
        posterior[index] = _normalize_weights(posterior[index] * backward_message)
    return posterior


def compute_diffusion_matrix(cell_centers: np.ndarray, movement_std: float) -> np.ndarray:
    """Return the symmetric transition matrix of diffusion between adjacent cells.

    Diffusion gives the correct variance even where a cell is wider than `movement_std`.
    """
    rates = 0.5 * (movement_std / np.diff(cell_centers)) ** 2
    rate_matrix = np.diag(rates, 1) + np.diag(rates, -1)
    eigenvalues, eigenvectors = np.linalg.eigh(rate_matrix - np.diag(rate_matrix.sum(axis=1)))
    matrix = (eigenvectors * np.exp(eigenvalues)) @ eigenvectors.T
    return np.where(matrix > _MIN_TRANSITION_PROBABILITY, matrix, 0).astype(np.float32)


def compute_mean_and_bounds(probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return rows of the mean and the 5% and 95% quantiles of `values`, at each step.

    `probabilities` has shape (step, row, column). `values` has that shape, or (row, column).
    """
    probabilities = probabilities.reshape(len(probabilities), -1)
    values = values.reshape(-1, probabilities.shape[1])
    order = np.argsort(values, axis=1)
    cumulative = np.cumsum(np.take_along_axis(probabilities, order, axis=1), axis=1)
    ranks = np.column_stack([(cumulative < level).sum(axis=1) for level in _BOUND_PROBABILITIES])
    lows, highs = np.take_along_axis(np.take_along_axis(values, order, axis=1), ranks, axis=1).T
    means = (probabilities * values).sum(axis=1)
    return np.column_stack([means, np.minimum(lows, means), np.maximum(highs, means)])


def _normalize_weights(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
