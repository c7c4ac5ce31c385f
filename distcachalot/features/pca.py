"""Principal component analysis of patches."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distcachalot.core.blas import limit_blas_threads
from distcachalot.errors import InputError
from distcachalot.settings import DictionarySettings

# This many shuffled patches estimate a covariance matrix of typical size to well under 1%.
PCA_SAMPLE_SIZE = 65_536
_MIN_WHITENING_VARIANCE = 1e-8  # prevents the amplification of rounding error


@dataclass(frozen=True)
class Projection:
    """The projection of patches of length p onto p' principal components."""

    mean: np.ndarray  # (p,)
    axes: np.ndarray  # (p', p)
    is_whitened: bool

    @classmethod
    def from_patches(cls, patches: np.ndarray, settings: DictionarySettings) -> Self:
        """Fit the projection to the nonzero rows of `patches` (m, p)."""
        nonzero_patches = patches[patches.any(axis=1)].astype(np.float64)
        if not len(nonzero_patches):
            raise InputError(
                f"The clicks are silent: all {len(patches):,} sampled patches are zero; "
                "expected at least one nonzero patch."
            )
        mean = nonzero_patches.mean(axis=0)
        nonzero_patches -= mean
        with limit_blas_threads():
            covariance = nonzero_patches.T @ nonzero_patches / len(nonzero_patches)
            eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        variances = eigenvalues[::-1][: settings.components]
        axes = eigenvectors.T[::-1][: settings.components]
        # The sign of an eigenvector is arbitrary, and would otherwise differ between machines.
        peak_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
        axes = axes * np.sign(peak_entries)[:, None]
        if settings.whiten:
            axes /= np.sqrt(np.maximum(variances, _MIN_WHITENING_VARIANCE))[:, None]
        return cls(mean.astype(np.float32), axes.astype(np.float32), settings.whiten)

    @property
    def is_rotation(self) -> bool:
        return not self.is_whitened and len(self.axes) == len(self.mean)

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """Center `patches` (m, p), and project them to shape (m, p').

        An all-zero patch stays zero. Whitened patches are scaled to unit norm again, so that the
        scale of the penalty λ is unchanged.
        """
        with limit_blas_threads():
            projected = (patches - self.mean) @ self.axes.T
        candidate_rows = np.flatnonzero(patches[:, 0] == 0)
        zero_rows = candidate_rows[~patches[candidate_rows].any(axis=1)]
        projected[zero_rows] = 0
        if self.is_whitened:
            norms = np.sqrt(np.einsum("mp,mp->m", projected, projected))
            projected /= norms.clip(min=1e-30)[:, None]
        return projected
