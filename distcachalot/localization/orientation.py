"""A whale's azimuth, from the angle off its axis and from the drift of its echoes' delays.

The waveform shows only the angle between the whale's axis and the hydrophone. The drifts give the
rates of depth and range, and so the pitch, which turns that angle into an azimuth. A hidden Markov
model over pitch and azimuth joins both along the train.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from distcachalot.localization.markov_chains import (
    compute_diffusion_matrix,
    compute_mean_and_bounds,
    run_forward_backward,
)

ANGLES = ("azimuth", "off_axis")
STEP_SECONDS = 3.0

_PITCHES_DEGREES = np.arange(-85.0, 86, 10)  # positive downwards
_AZIMUTHS_DEGREES = np.arange(5.0, 180, 10)
# Standard deviations of the change in one step.
_PITCH_STD_DEGREES = 16.0
_AZIMUTH_STD_DEGREES = 18.0
_JUMP_PROBABILITY = 0.005
_PITCH_PRIOR_STD_DEGREES = 35.0
_DESCENT_PITCH_DEGREES = 64.0
_DESCENT_STD_DEGREES = 12.0
_DESCENT_WEIGHT = 0.3
_PITCH_PRIOR_EXPONENT = 0.25  # it is applied at each step, and the steps are not independent

_SPEEDS_METRES_PER_SECOND = np.array([0.8, 1.15, 1.5, 1.9, 2.4])
_SPEED_PROBABILITIES = np.array([0.1, 0.3, 0.35, 0.2, 0.05])
_DRIFT_RELATIVE_STD = 0.15
_BIAS_FACTOR = 2.2  # for each step to count less, since all share the waveform's bias
_MIN_ANGLE_STD_DEGREES = 5.0  # half a cell
_DEGREES_OF_FREEDOM = 5.0


class EchoDrifts(NamedTuple):
    """One row for each echo at each step."""

    steps: np.ndarray  # indices
    drifts: np.ndarray  # rate of change of the delay
    stds: np.ndarray
    gradients: np.ndarray  # (row, 2): of the delay by depth and by horizontal range, in s/m


def estimate_angles(
    step_times: np.ndarray,
    click_steps: np.ndarray,
    evidence: np.ndarray,
    elevations: np.ndarray,
    drifts: EchoDrifts,
) -> dict[str, np.ndarray]:
    """Return, for each of `ANGLES`, rows of the estimate and its 90% bounds at `step_times`.

    Parameters
    ----------
    click_steps, evidence : numpy.ndarray
        The step index and the `WAVEFORM_EVIDENCE_DTYPE` record of each click.
    elevations : numpy.ndarray
        Of the whale above the hydrophone at each step, in radians.
    """
    pitches, azimuths = np.radians(_PITCHES_DEGREES)[:, None], np.radians(_AZIMUTHS_DEGREES)
    approaches = np.cos(pitches) * np.cos(azimuths)
    descents = np.broadcast_to(np.sin(pitches), approaches.shape)
    elevations = elevations[:, None, None]
    cosines = approaches * np.cos(elevations) + descents * np.sin(elevations)
    angles = {
        "azimuth": np.broadcast_to(_AZIMUTHS_DEGREES, cosines.shape),
        "off_axis": np.degrees(np.arccos(cosines.clip(-1, 1))),
    }

    prior = _compute_pitch_prior()[:, None] * np.ones(len(azimuths))
    log_likelihoods = _score_drifts(drifts, descents, approaches, len(step_times))
    log_likelihoods += _PITCH_PRIOR_EXPONENT * np.log(prior)
    # A regression's azimuth is derived from the same cue, so it counts only as a substitute.
    for name in reversed(ANGLES):
        if np.isfinite(evidence[name]["value"]).all():
            log_likelihoods += _score_waveforms(evidence[name], click_steps, angles[name])
            break

    step_counts = np.maximum(np.rint(np.diff(step_times) / STEP_SECONDS), 1).astype(int)
    transitions = [_compute_transitions(step_count) for step_count in step_counts.tolist()]
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=(1, 2), keepdims=True))
    posterior = run_forward_backward(likelihoods, prior, transitions, _JUMP_PROBABILITY)
    half_cell = np.diff(_AZIMUTHS_DEGREES)[0] / 2
    estimates = {}
    for name, values in angles.items():
        means, lows, highs = compute_mean_and_bounds(posterior, values).T
        estimates[name] = np.column_stack([means, lows - half_cell, highs + half_cell]).clip(0, 180)
    return estimates


def _score_drifts(
    drifts: EchoDrifts, descents: np.ndarray, approaches: np.ndarray, step_count: int
) -> np.ndarray:
    """Return log-likelihoods (step, pitch, azimuth), with the unknown speed summed out."""
    depth_gradients, range_gradients = drifts.gradients.T[..., None, None, None]
    unit_drifts = depth_gradients * descents - range_gradients * approaches
    expected_drifts = unit_drifts * _SPEEDS_METRES_PER_SECOND[:, None, None]
    stds = np.hypot(drifts.stds, _DRIFT_RELATIVE_STD * np.linalg.norm(drifts.gradients, axis=1))
    residuals = (drifts.drifts[:, None, None, None] - expected_drifts) / stds[:, None, None, None]
    scores = np.zeros((step_count, *residuals.shape[1:]))
    for step, echo_scores in zip(drifts.steps, _compute_log_densities(residuals), strict=True):
        scores[step] += echo_scores
    return np.log(np.einsum("tspa,s->tpa", np.exp(scores), _SPEED_PROBABILITIES))


def _score_waveforms(
    estimates: np.ndarray, click_steps: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    counts = np.bincount(click_steps)
    means, variances, bias_variances = (
        np.bincount(click_steps, values) / counts
        for values in (estimates["value"], estimates["std"] ** 2, estimates["bias"] ** 2)
    )
    variances = (variances - bias_variances).clip(min=0) / counts + _BIAS_FACTOR**2 * bias_variances
    stds = np.maximum(np.sqrt(variances), _MIN_ANGLE_STD_DEGREES)
    return _compute_log_densities((angles - means[:, None, None]) / stds[:, None, None])


def _compute_log_densities(residuals: np.ndarray) -> np.ndarray:
    """Return the unnormalized logarithm of Student's t density."""
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(residuals**2 / _DEGREES_OF_FREEDOM)


def _compute_pitch_prior() -> np.ndarray:
    foraging = np.exp(-0.5 * (_PITCHES_DEGREES / _PITCH_PRIOR_STD_DEGREES) ** 2)
    descent = np.exp(
        -0.5 * ((_PITCHES_DEGREES - _DESCENT_PITCH_DEGREES) / _DESCENT_STD_DEGREES) ** 2
    )
    return foraging + _DESCENT_WEIGHT * descent


@cache
def _compute_transitions(step_count: int) -> tuple[np.ndarray, np.ndarray]:
    return (
        compute_diffusion_matrix(_PITCHES_DEGREES, np.sqrt(step_count) * _PITCH_STD_DEGREES),
        compute_diffusion_matrix(_AZIMUTHS_DEGREES, np.sqrt(step_count) * _AZIMUTH_STD_DEGREES),
    )
