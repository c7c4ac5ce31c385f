"""Baseline estimates, which do not use the shape of the waveform."""

import numpy as np

from distcachalot.core.targets import TARGETS

_LEVEL_POLYNOMIAL_DEGREE = 2  # range is strongly nonlinear in level
_LEVEL_LIMIT_QUANTILES = (0.001, 0.999)
_LEVEL_SCALE_DB = 10


def compute_baseline_estimates(
    target: str,
    labels: np.ndarray,
    hydrophone_indices: np.ndarray,
    levels: np.ndarray,
    train_rows: np.ndarray,
    test_rows: np.ndarray,
) -> dict[str, np.ndarray]:
    """Fit each baseline on the labelled `train_rows`, and estimate `target` for `test_rows`.

    `labels`, `hydrophone_indices` and the received `levels` (dB) have shape (click,). The baselines
    are "mean" (of the training set), "hydrophone_mean" and "level" (a quadratic in the level).
    """
    spec = TARGETS[target]
    train_rows = train_rows[np.isfinite(labels[train_rows])]
    components = spec.to_components(labels[train_rows])
    hydrophone_means = _compute_hydrophone_means(
        components, hydrophone_indices[train_rows], hydrophone_indices.max() + 1
    )
    level_terms = _compute_level_terms(levels, train_rows)
    level_coefficients = np.linalg.lstsq(level_terms[train_rows], components, rcond=1e-8)[0]
    predictions = {
        "mean": np.tile(components.mean(axis=0), (len(test_rows), 1)),
        "hydrophone_mean": hydrophone_means[hydrophone_indices[test_rows]],
        "level": level_terms[test_rows] @ level_coefficients,
    }
    return {name: spec.from_components(values) for name, values in predictions.items()}


def _compute_hydrophone_means(
    components: np.ndarray, hydrophone_indices: np.ndarray, hydrophone_count: int
) -> np.ndarray:
    """Return means of shape (hydrophone, component), or the overall mean where there is no data."""
    counts = np.bincount(hydrophone_indices, minlength=hydrophone_count)[:, None]
    sums = np.column_stack(
        [np.bincount(hydrophone_indices, column, hydrophone_count) for column in components.T]
    )
    return np.where(counts > 0, sums / counts.clip(min=1), components.mean(axis=0))


def _compute_level_terms(levels: np.ndarray, train_rows: np.ndarray) -> np.ndarray:
    """Return the powers of `levels`, clipped to the training range to prevent extrapolation."""
    train_levels = levels[train_rows]
    min_level, max_level = np.quantile(train_levels, _LEVEL_LIMIT_QUANTILES)
    centered_levels = levels.clip(min_level, max_level) - train_levels.mean()
    return np.vander(centered_levels.astype(float) / _LEVEL_SCALE_DB, _LEVEL_POLYNOMIAL_DEGREE + 1)
