"""Noise whitening, patch extraction, PCA, sparse coding and pooling in one pass.

Clicks are processed in small batches, so that the codes are never stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.click_format import ClickFormat
from distcachalot.features.patches import PatchGrid
from distcachalot.features.pca import Projection
from distcachalot.features.pooling import Pyramid, pool_codes
from distcachalot.features.whitening import apply_noise_filter
from distcachalot.settings import PoolingSettings
from distcachalot.sparse.coders import create_coder

_PATCH_BATCH_SIZE = 8192  # a batch stays in cache from extraction to coding


@dataclass(frozen=True)
class Encoder:
    """The settings and fitted parameters that map a waveform to its pooled sparse codes."""

    settings: PoolingSettings
    click_format: ClickFormat
    noise_filter: tuple[float, ...]
    projection: Projection
    atoms: np.ndarray  # (atom, component)

    @property
    def grid(self) -> PatchGrid:
        return PatchGrid.from_settings(self.click_format.click_length, self.settings)

    @property
    def pyramid(self) -> Pyramid:
        return Pyramid.from_specification(self.settings.pyramid, self.grid, self.click_format)

    @property
    def feature_count(self) -> int:
        return len(self.pyramid.spans) * len(self.atoms)


def encode_waveforms(waveforms: np.ndarray, encoder: Encoder) -> np.ndarray:
    """Encode `waveforms` (click, sample) as features (click, region × atom)."""
    pyramid = encoder.pyramid
    pooled_codes = compute_pooled_codes(waveforms, encoder, pyramid.spans, [encoder.settings.mu])
    return pyramid.concatenate_regions(pooled_codes[0])


def compute_pooled_codes(
    waveforms: np.ndarray, encoder: Encoder, spans: np.ndarray, exponents: Sequence[float]
) -> np.ndarray:
    """Code `waveforms` (click, sample) once, and pool the codes with all `exponents` μ.

    `spans` (region, 2) has the start and stop patch index of every region. The result has shape
    (exponent, click, region, atom).
    """
    grid = encoder.grid
    projection = encoder.projection
    shape = (len(exponents), len(waveforms), len(spans), len(encoder.atoms))
    pooled_codes = np.empty(shape, np.float32)
    first_patch, stop_patch = spans.min(), spans.max()  # patches in no region are not coded
    coded_count = stop_patch - first_patch
    click_batch_size = max(_PATCH_BATCH_SIZE // max(coded_count, 1), 1)
    with limit_blas_threads():
        # If the PCA is a rotation, invert it on the atoms instead of applying it to every patch.
        atoms = encoder.atoms @ projection.axes if projection.is_rotation else encoder.atoms
        coder = create_coder(atoms, encoder.settings)
        for start in range(0, len(waveforms), click_batch_size):
            rows = slice(start, start + click_batch_size)
            batch = apply_noise_filter(waveforms[rows], encoder.noise_filter)
            first_indices = np.arange(len(batch))[:, None] * grid.patch_count
            patch_indices = (first_indices + np.arange(first_patch, stop_patch)).ravel()
            codes = coder(_prepare_patches(batch, grid, patch_indices, projection))
            if grid.is_weighted:
                amplitudes = grid.compute_amplitudes(batch).ravel()[patch_indices]
                codes.data *= np.repeat(amplitudes.astype(np.float32), np.diff(codes.indptr))
            pooled_codes[:, rows] = pool_codes(codes, coded_count, spans - first_patch, exponents)
    return pooled_codes


def _prepare_patches(
    waveforms: np.ndarray, grid: PatchGrid, patch_indices: np.ndarray, projection: Projection
) -> np.ndarray:
    """Extract and center the patches, and project them unless `projection` is a rotation."""
    if projection.is_rotation:
        return grid.extract_patches(waveforms, patch_indices, projection.mean)
    return projection(grid.extract_patches(waveforms, patch_indices))
