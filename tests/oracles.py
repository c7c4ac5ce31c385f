"""Slow reference implementations that share no code with the package."""

import math
from fractions import Fraction

import numpy as np
from sklearn.linear_model import Lasso


def normalize_rows(matrix):
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def compute_lasso_objectives(patches, atoms, codes, penalty):
    """Return ½‖z − αD‖² + penalty·‖α‖₁ for every patch."""
    codes = codes.astype(float)
    residuals = patches - codes @ atoms.astype(float)
    return 0.5 * (residuals**2).sum(axis=1) + penalty * np.abs(codes).sum(axis=1)


def compute_kkt_violation(patches, atoms, codes, penalty):
    """Return the largest violation of the Lasso's optimality (Karush-Kuhn-Tucker) conditions."""
    codes = codes.astype(float)
    atoms = atoms.astype(float)
    correlations = (patches - codes @ atoms) @ atoms.T
    inactive_violations = np.abs(correlations) - penalty
    active_violations = np.abs(correlations - penalty * np.sign(codes))
    return np.where(codes == 0, inactive_violations, active_violations).max()


def compute_sklearn_codes(patches, atoms, penalty):
    solver = Lasso(alpha=penalty / atoms.shape[1], fit_intercept=False, tol=1e-10, max_iter=200_000)
    solver.fit(atoms.T.astype(float), patches.T.astype(float))
    return solver.coef_.reshape(len(patches), len(atoms))


def compute_reference_features(
    waveform, mean, axes, atoms, *, patch_length, patches_per_click, penalty, mu, levels
):
    """Compute the features of one click as the paper defines them.

    `levels` has one (width, step, weight) per level of the pyramid.
    """
    click_length = len(waveform)
    stride = math.ceil(click_length / patches_per_click)
    starts = [
        start for start in range(0, click_length, stride) if start + patch_length <= click_length
    ]
    patches = np.zeros((len(starts), len(axes)))
    for row, start in enumerate(starts):
        window = waveform[start : start + patch_length].astype(float)
        if window.any():
            patches[row] = axes @ (window / np.linalg.norm(window) - mean)
    codes = np.abs(compute_sklearn_codes(patches, atoms, penalty))
    centers = np.array(starts) + patch_length // 2
    features = []
    for level in levels:
        width, step, weight = map(Fraction, level)
        for region in range(math.floor((1 - width) / step + 1)):
            region_start = region * math.floor(step * click_length)
            region_stop = region_start + math.floor(width * click_length)
            is_in_region = (region_start <= centers) & (centers < region_stop)
            # The zero row defines the norm of an empty region.
            region_codes = np.vstack([codes[is_in_region], np.zeros(len(atoms))])
            features.append(float(weight) * np.linalg.norm(region_codes, mu, axis=0))
    return np.concatenate(features)
