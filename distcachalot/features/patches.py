"""Patches: short windows of a click, scaled to unit norm."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.core.waveforms import check_finite_waveforms
from distcachalot.errors import InputError
from distcachalot.features.whitening import MIN_NOISY_CLICK_LENGTH, apply_noise_filter
from distcachalot.settings import PatchSettings

_CLICK_BATCH_SIZE = 128
_MIN_AMPLITUDE = 1e-12  # so that a silent click is sampled uniformly


@dataclass(frozen=True)
class PatchGrid:
    """The positions of the patches in a click. The lengths are in samples.

    Over several clicks, index i is patch ``i % patch_count`` of click ``i // patch_count``.
    """

    click_length: int
    patch_length: int
    stride: int
    is_weighted: bool = False  # by amplitude, so that patches of noise count little

    @classmethod
    def from_settings(cls, click_length: int, settings: PatchSettings) -> Self:
        if settings.patch_length > click_length:
            raise InputError(
                f"`patch_length` must not be longer than the clicks, which have {click_length} "
                f"samples; got {settings.patch_length}."
            )
        stride = math.ceil(click_length / settings.patches_per_click)
        is_weighted = (
            settings.patch_weights == "amplitude" and click_length >= MIN_NOISY_CLICK_LENGTH
        )
        return cls(click_length, settings.patch_length, stride, is_weighted)

    @property
    def patch_count(self) -> int:
        """The number of patches per click."""
        return (self.click_length - self.patch_length) // self.stride + 1

    @property
    def center_samples(self) -> np.ndarray:
        return np.arange(self.patch_count) * self.stride + self.patch_length // 2

    def compute_amplitudes(self, waveforms: np.ndarray) -> np.ndarray:
        """Return the norms (click, patch) of the patches, with a unit sum of squares by click."""
        energies = np.cumsum(np.pad(waveforms, ((0, 0), (1, 0))).astype(float) ** 2, axis=1)
        starts = np.arange(self.patch_count) * self.stride
        energies = (energies[:, starts + self.patch_length] - energies[:, starts]).clip(min=0)
        totals = energies.sum(axis=1, keepdims=True)
        return np.sqrt(energies / np.where(totals > 0, totals, 1))

    def extract_patches(
        self,
        waveforms: np.ndarray,
        patch_indices: np.ndarray | None = None,
        mean: np.ndarray | float = 0,
    ) -> np.ndarray:
        """Extract patches (patch, patch_length) from `waveforms` (click, sample).

        `patch_indices` defaults to all patches. `mean` is subtracted after the scaling to unit
        norm, except that an all-zero patch stays zero.
        """
        if waveforms.shape[1] != self.click_length:
            raise InputError(
                f"The clicks have {waveforms.shape[1]} samples; expected {self.click_length}."
            )
        waveforms = np.require(waveforms, np.float32, ["C", "W"])
        check_finite_waveforms(waveforms, f"a batch of {len(waveforms)} clicks")
        if patch_indices is None:
            patch_indices = np.arange(len(waveforms) * self.patch_count)
        click_indices, window_indices = np.divmod(patch_indices, self.patch_count)
        starts = click_indices * self.click_length + window_indices * self.stride
        mean_patch = np.full(self.patch_length, mean, np.float32)
        patches = np.empty((len(starts), self.patch_length), np.float32)
        _copy_normalized_patches(waveforms.ravel(), starts.astype(np.uint64), mean_patch, patches)
        return patches


def extract_sampled_patches(
    waveforms: np.ndarray,
    grid: PatchGrid,
    patch_indices: np.ndarray,
    noise_filter: tuple[float, ...],
) -> np.ndarray:
    """Filter `waveforms`, and extract the patches for the uniformly sampled `patch_indices`.

    If `grid.is_weighted`, each index moves within its click, through the inverse of the cumulative
    amplitude. A patch is then drawn in proportion to its amplitude.
    """
    check_finite_waveforms(waveforms, f"a batch of {len(waveforms)} clicks")
    patches = np.empty((len(patch_indices), grid.patch_length), np.float32)
    batch_indices, indices_in_batch = np.divmod(patch_indices, _CLICK_BATCH_SIZE * grid.patch_count)
    for rows in pd.Series(batch_indices).groupby(batch_indices).indices.values():
        batch = waveforms[batch_indices[rows[0]] * _CLICK_BATCH_SIZE :][:_CLICK_BATCH_SIZE]
        batch = apply_noise_filter(batch, noise_filter)
        indices = indices_in_batch[rows]
        if grid.is_weighted:
            cumulative = np.cumsum(grid.compute_amplitudes(batch) + _MIN_AMPLITUDE, axis=1)
            cumulative = cumulative / cumulative[:, -1:] + np.arange(len(batch))[:, None]
            indices = np.searchsorted(cumulative.ravel(), (indices + 0.5) / grid.patch_count)
        patches[rows] = grid.extract_patches(batch, indices)
    return patches


def sample_patch_indices(patch_count: int, start: int, stop: int, seed: int) -> np.ndarray:
    """Return entries `start` to `stop` of a seeded permutation of ``range(patch_count)``.

    The earlier entries are not computed. The permutation has a random offset and a stride of about
    `patch_count` divided by the golden ratio. Every entry is therefore uniformly distributed, and
    every slice covers the clicks and the positions within a click evenly.
    """
    rng = np.random.default_rng(seed)
    stride = int(patch_count * (math.sqrt(5) - 1) / 2)
    while math.gcd(stride, patch_count) != 1:
        stride += 1
    first_index = (int(rng.integers(patch_count)) + start * stride) % patch_count
    return (first_index + np.arange(stop - start) * stride) % patch_count


@compile_kernel
def _copy_normalized_patches(
    samples: np.ndarray, starts: np.ndarray, mean: np.ndarray, patches: np.ndarray
) -> None:
    patch_length = np.uint64(patches.shape[1])
    for patch_index in range(len(patches)):
        start = starts[patch_index]
        squared_norm = 0.0  # float64, so that the squares neither underflow nor overflow
        for i in range(patch_length):
            squared_norm += np.float64(samples[start + i]) * np.float64(samples[start + i])
        gain = 1 / np.sqrt(squared_norm) if squared_norm > 0 else 0.0
        mean_weight = np.float32(squared_norm > 0)
        for i in range(patch_length):
            patches[patch_index, i] = np.float32(gain * samples[start + i]) - mean_weight * mean[i]
