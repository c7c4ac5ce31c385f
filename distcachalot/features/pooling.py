"""ℓμ pooling of codes over the regions of a temporal pyramid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.core.click_format import ClickFormat
from distcachalot.errors import InputError
from distcachalot.features.patches import PatchGrid
from distcachalot.settings.pyramid import PULSE_PYRAMID, parse_pyramid

# From the onset: the first pulse, the gap after it, the second pulse of any whale, and the tail.
_PULSE_EDGES_SECONDS = np.array([-0.001, 0.0005, 0.003, 0.008, 0.027])
_MAX_REGION_COUNT = 1024
_MAX_FINITE_EXPONENT = 1e9  # a larger μ is treated as infinite, which gives max pooling
# Lower limits that keep logarithms finite, and powers in the normal range of float32.
_MIN_RATIO = 1e-30
_MIN_LOG_POWER = -80


@dataclass(frozen=True)
class Pyramid:
    """The pooling regions of a click, and their weights."""

    spans: np.ndarray  # (region, 2): start and stop patch indices
    weights: np.ndarray  # (region,)

    @classmethod
    def from_specification(cls, pyramid: str, grid: PatchGrid, click_format: ClickFormat) -> Self:
        """Parse the setting `pyramid`. A patch belongs to every region that contains its center."""
        if pyramid.lower() == PULSE_PYRAMID and click_format.onset_sample is not None:
            offsets = _PULSE_EDGES_SECONDS * click_format.sample_rate
            edges = np.searchsorted(grid.center_samples, click_format.onset_sample + offsets)
            if np.diff(edges).all():  # otherwise the clicks are too short
                spans = np.array([edges[[0, -1]], *pairwise(edges)])
                return cls(spans, np.ones(len(spans), np.float32))
        sample_spans: list[tuple[int, int]] = []
        weights: list[float] = []
        for level in parse_pyramid(pyramid):
            region_count = math.floor((1 - level.width) / level.step + 1)
            region_length = math.floor(level.width * grid.click_length)
            region_stride = math.floor(level.step * grid.click_length)
            total_region_count = len(sample_spans) + region_count
            if min(region_length, region_stride) < 1 or total_region_count > _MAX_REGION_COUNT:
                raise InputError(
                    f"`pyramid` must have at most {_MAX_REGION_COUNT} regions, with widths and "
                    f"steps of at least 1 of the {grid.click_length} samples of a click; "
                    f"got {pyramid!r}."
                )
            starts = range(0, region_count * region_stride, region_stride)
            sample_spans += [(start, start + region_length) for start in starts]
            weights += [float(level.weight)] * region_count
        spans = np.searchsorted(grid.center_samples, sample_spans)
        return cls(spans, np.array(weights, np.float32))

    def concatenate_regions(self, pooled_codes: np.ndarray) -> np.ndarray:
        """Weight `pooled_codes` (click, region, atom), and reshape to (click, region × atom)."""
        click_count, region_count, atom_count = pooled_codes.shape
        weighted_codes = pooled_codes * self.weights[:, None]
        return weighted_codes.reshape(click_count, region_count * atom_count)


def pool_codes(
    codes: csr_array, patches_per_click: int, spans: np.ndarray, exponents: Sequence[float]
) -> np.ndarray:
    """Compute (Σ|α|^μ)^(1/μ) over the patches of every span, for every μ in `exponents`.

    `codes` has shape (click × patch, atom), and the result (exponent, click, region, atom).
    """
    row_count, atom_count = codes.shape
    first_rows = np.arange(0, row_count, patches_per_click)
    row_spans = first_rows[:, None, None] + spans
    entry_spans = codes.indptr[row_spans].reshape(-1, 2).astype(np.uint64)
    entry_count = int((entry_spans[:, 1] - entry_spans[:, 0]).sum())
    atom_indices = codes.indices.astype(np.uint32)
    # Powers of ratios to the peak cannot overflow.
    peaks = np.zeros((len(entry_spans), atom_count), np.float32)
    ratios = np.empty(entry_count, np.float32)
    _compute_peak_ratios(entry_spans, atom_indices, codes.data, peaks, ratios)
    log_ratios = np.log(ratios.clip(min=_MIN_RATIO))
    pooled_codes = np.zeros((len(exponents), *peaks.shape), np.float32)
    for output, exponent in zip(pooled_codes, exponents, strict=True):
        if exponent > _MAX_FINITE_EXPONENT:
            output[:] = peaks
        else:
            powers = np.exp((log_ratios * np.float32(exponent)).clip(min=_MIN_LOG_POWER))
            _accumulate_powers(entry_spans, atom_indices, powers, output)
            output[:] = peaks * np.exp(np.log(output.clip(min=1)) / np.float32(exponent))
    return pooled_codes.reshape(len(exponents), len(first_rows), len(spans), atom_count)


@compile_kernel
def _compute_peak_ratios(
    entry_spans: np.ndarray,
    atom_indices: np.ndarray,
    coefficients: np.ndarray,
    peaks: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Write the maximum |α| to `peaks` (region, atom), and |α| / peak to `ratios`, by region."""
    ratio_index = np.uint64(0)
    for region in range(len(entry_spans)):
        for entry in range(entry_spans[region, 0], entry_spans[region, 1]):
            peak = peaks[region, atom_indices[entry]]
            peaks[region, atom_indices[entry]] = max(peak, abs(coefficients[entry]))
        for entry in range(entry_spans[region, 0], entry_spans[region, 1]):
            peak = peaks[region, atom_indices[entry]]
            magnitude = abs(coefficients[entry])
            ratios[ratio_index] = magnitude / peak if magnitude < peak else np.float32(1)
            ratio_index += np.uint64(1)


@compile_kernel
def _accumulate_powers(
    entry_spans: np.ndarray, atom_indices: np.ndarray, powers: np.ndarray, sums: np.ndarray
) -> None:
    power_index = np.uint64(0)
    for region in range(len(entry_spans)):
        for entry in range(entry_spans[region, 0], entry_spans[region, 1]):
            sums[region, atom_indices[entry]] += powers[power_index]
            power_index += np.uint64(1)
