"""Error metrics."""

import numpy as np


def compute_armse(
    fold_errors: list[np.ndarray], fold_hydrophones: list[np.ndarray], hydrophone_count: int
) -> np.ndarray:
    """Compute each hydrophone's RMSE, averaged over the folds that test it. Ignore NaN errors.

    `fold_hydrophones` has the hydrophone index of each error. The result has shape
    (hydrophone_count + 1,): NaN for an untested hydrophone, and last the mean over the tested ones.
    """
    rmse_sums = np.zeros(hydrophone_count)
    fold_counts = np.zeros(hydrophone_count)
    for errors, hydrophone_indices in zip(fold_errors, fold_hydrophones, strict=True):
        is_finite = np.isfinite(errors)
        scored_indices = hydrophone_indices[is_finite]
        click_counts = np.bincount(scored_indices, minlength=hydrophone_count)
        squared_error_sums = np.bincount(scored_indices, errors[is_finite] ** 2, hydrophone_count)
        rmse_sums += np.sqrt(squared_error_sums / click_counts.clip(min=1))
        fold_counts += click_counts > 0
    is_tested = fold_counts > 0
    hydrophone_armse = rmse_sums / np.where(is_tested, fold_counts, np.nan)
    return np.append(hydrophone_armse, hydrophone_armse[is_tested].mean())


def compute_pooled_rmse(
    errors: np.ndarray, hydrophone_indices: np.ndarray, hydrophone_count: int
) -> np.ndarray:
    """Compute the RMSE in which every finite error has the same weight.

    The result has shape (hydrophone_count + 1,): by hydrophone, and last over all clicks.
    """
    by_hydrophone = compute_armse([errors], [hydrophone_indices], hydrophone_count)[:-1]
    return np.append(by_hydrophone, np.sqrt(np.mean(errors[np.isfinite(errors)] ** 2)))


def compute_error_scale(errors: np.ndarray) -> float:
    """Return the root mean square of the finite `errors`. It is never 0, so it can be a divisor."""
    finite_count = max(np.isfinite(errors).sum(), 1)
    return float(np.sqrt(np.nansum(errors**2) / finite_count)) + 1e-9
