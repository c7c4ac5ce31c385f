"""Nearest neighbors and Gaussian kernels along one axis."""

import numpy as np


def find_nearest_indices(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    """Return the index of the entry of `sorted_values` that is nearest to each of `values`."""
    return np.rint(np.interp(values, sorted_values, np.arange(len(sorted_values)))).astype(int)


def compute_gaussian_weights(standardized_offsets: np.ndarray) -> np.ndarray:
    """Return Gaussian weights whose maximum in each row is 1, so that no row underflows."""
    exponents = -0.5 * standardized_offsets**2
    return np.exp(exponents - exponents.max(axis=1, keepdims=True))
