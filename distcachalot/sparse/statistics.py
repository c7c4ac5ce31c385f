"""Sufficient statistics of dictionary learning: A = Σαᵀα and B = Σαᵀz over patches z, codes α."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array, csr_array

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.sparse.lasso import LassoCoder

_REPLACEMENT_PATCH_COUNT = 32  # per block
_SEGMENT_ENTRY_COUNT = 256  # the indices of a segment differ only in their lowest byte


class CompressedSparseVector(NamedTuple):
    """The nonzeros of a flat array, in five bytes per entry.

    Their transfer is the main cost of dictionary learning on a cluster.
    """

    segment_starts: np.ndarray  # the first entry of every segment
    offsets: np.ndarray  # uint8 indices within the segment
    values: np.ndarray

    @classmethod
    def from_sorted_indices(cls, indices: np.ndarray, values: np.ndarray, size: int) -> Self:
        """Create a vector of length `size`, with `values` at the ascending `indices`."""
        boundaries = np.arange(
            0, size + _SEGMENT_ENTRY_COUNT, _SEGMENT_ENTRY_COUNT, dtype=np.uint32
        )
        segment_starts = np.searchsorted(indices, boundaries)
        return cls(segment_starts.astype(np.uint32), indices.astype(np.uint8), values)

    def add_to_dense(self, totals: np.ndarray) -> None:
        """Add the vector in place to the flattened, C-contiguous array `totals`."""
        _add_entries(totals.reshape(-1), *self)


@dataclass(frozen=True)
class SufficientStatistics:
    """Sums over one or more blocks of patches."""

    patch_count: int
    objective_sum: float
    pair_sums: CompressedSparseVector  # upper triangle of A (k, k); 64 MB if dense at k = 4096
    patch_sums: np.ndarray  # B (k, p)
    # A few of the patches, which replace redundant atoms in the online and in the batch learner.
    replacement_patches: np.ndarray
    unmatched_patches: np.ndarray

    def build_dense_pair_sums(self) -> np.ndarray:
        pair_sums = np.zeros((len(self.patch_sums),) * 2, np.float32)
        self.pair_sums.add_to_dense(pair_sums)
        return pair_sums


def compute_sufficient_statistics(
    atoms: np.ndarray, patches: np.ndarray, penalty: float
) -> SufficientStatistics:
    """Solve the Lasso for `patches` (m, p) on `atoms` (k, p), and sum the statistics."""
    patches = np.require(patches, np.float32, ["C", "W"])
    codes = LassoCoder(atoms, penalty)(patches)
    pair_sums = _compute_pair_sums(codes)
    patch_sums = np.zeros(atoms.shape, np.float32)
    _accumulate_patch_sums(_to_kernel_arrays(codes), patches, patch_sums)
    # At the optimum, ½‖z − αD‖² + λ‖α‖₁ = ½(‖z‖² − αDzᵀ + λ‖α‖₁).
    squared_norms = np.einsum("mp,mp->m", patches, patches)
    energy = squared_norms.sum(dtype=float)
    cross_term = np.einsum("kp,kp->k", patch_sums, atoms).sum(dtype=float)
    penalty_term = penalty * np.abs(codes.data).sum(dtype=float)
    return SufficientStatistics(
        patch_count=len(patches),
        objective_sum=(energy - (cross_term - penalty_term)) / 2,
        pair_sums=pair_sums,
        patch_sums=patch_sums,
        replacement_patches=patches[:_REPLACEMENT_PATCH_COUNT].copy(),
        unmatched_patches=patches[_select_unmatched_rows(codes, np.sqrt(squared_norms), penalty)],
    )


def merge_statistics(blocks: Sequence[SufficientStatistics]) -> SufficientStatistics:
    """Add the statistics of several blocks, in the given order."""
    atom_count = len(blocks[0].patch_sums)
    pair_sums = np.zeros(atom_count**2, np.float32)
    for block in blocks:
        block.pair_sums.add_to_dense(pair_sums)
    indices = np.flatnonzero(pair_sums != 0)  # several times as fast on booleans as on floats
    values = pair_sums[indices]
    return SufficientStatistics(
        patch_count=sum(block.patch_count for block in blocks),
        objective_sum=sum(block.objective_sum for block in blocks),
        pair_sums=CompressedSparseVector.from_sorted_indices(indices, values, atom_count**2),
        patch_sums=np.sum([block.patch_sums for block in blocks], axis=0),
        replacement_patches=np.concatenate([block.replacement_patches for block in blocks]),
        unmatched_patches=np.concatenate([block.unmatched_patches for block in blocks]),
    )


def _select_unmatched_rows(codes: csr_array, norms: np.ndarray, penalty: float) -> np.ndarray:
    """Return the indices of a few distinct patches that no single atom matches, the worst first.

    The mismatch ‖z‖ − max|α| is λ if an atom is parallel to z, and less if no atom could code z.
    """
    mismatches = norms.copy()
    _subtract_row_maxima(_to_kernel_arrays(codes), mismatches)
    # Sorting only the values is several times as fast as sorting their indices.
    largest_mismatches = np.unique(mismatches)[-_REPLACEMENT_PATCH_COUNT:]
    rows = np.flatnonzero((mismatches >= largest_mismatches[:1]) & (mismatches > penalty))
    return rows[np.unique(mismatches[rows], return_index=True)[1][::-1]]


def _compute_pair_sums(codes: csr_array) -> CompressedSparseVector:
    """Compute the upper triangle of A (k, k) from `codes` (m, k)."""
    atom_count = codes.shape[1]
    nonzero_counts = np.diff(codes.indptr).astype(np.int64)
    triangle_size = atom_count * (atom_count + 1) // 2
    product_count = int(nonzero_counts @ (nonzero_counts + 1)) // 2
    capacity = min(triangle_size, product_count) + 1  # the kernel writes one entry past the last
    indices = np.empty(capacity, np.uint32)
    values = np.empty(capacity, np.float32)
    csr_arrays = _to_kernel_arrays(codes)
    csc_arrays = _to_kernel_arrays(codes.tocsc())
    row_sums = np.zeros(atom_count, np.float32)
    entry_count = _write_pair_sums(csr_arrays, csc_arrays, row_sums, indices, values)
    return CompressedSparseVector.from_sorted_indices(
        indices[:entry_count], values[:entry_count], atom_count**2
    )


def _to_kernel_arrays(codes: csr_array | csc_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return codes.indptr.view(np.uint32), codes.indices.view(np.uint32), codes.data


@compile_kernel
def _add_entries(
    totals: np.ndarray, segment_starts: np.ndarray, offsets: np.ndarray, values: np.ndarray
) -> None:
    for segment in range(len(segment_starts) - 1):
        for entry in range(segment_starts[segment], segment_starts[segment + 1]):
            totals[segment * _SEGMENT_ENTRY_COUNT + offsets[entry]] += values[entry]


@compile_kernel
def _subtract_row_maxima(csr_arrays: tuple, values: np.ndarray) -> None:
    row_starts, _, coefficients = csr_arrays
    for row in range(len(values)):
        max_magnitude = np.float32(0)
        for entry in range(row_starts[row], row_starts[row + 1]):
            max_magnitude = max(max_magnitude, abs(coefficients[entry]))
        values[row] -= max_magnitude


@compile_kernel
def _write_pair_sums(
    csr_arrays: tuple,
    csc_arrays: tuple,
    row_sums: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> int:
    """Write the flat `indices` and `values` of A's upper triangle, and return the entry count.

    One row of A at a time is accumulated in the scratch array `row_sums` (k,).
    """
    row_starts, atom_indices, row_coefficients = csr_arrays
    column_starts, patch_indices, column_coefficients = csc_arrays
    entry_count = np.uint64(0)
    for atom_index in range(len(row_sums)):
        for column_entry in range(column_starts[atom_index], column_starts[atom_index + 1]):
            patch_index = patch_indices[column_entry]
            weight = column_coefficients[column_entry]
            for row_entry in range(row_starts[patch_index], row_starts[patch_index + 1]):
                row_sums[atom_indices[row_entry]] += weight * row_coefficients[row_entry]
        for column in range(np.uint64(atom_index), np.uint64(len(row_sums))):
            flat_index = atom_index * len(row_sums) + column
            value = row_sums[column]
            indices[entry_count] = flat_index
            values[entry_count] = value
            entry_count += np.uint64(row_sums[column] != 0)
        for column in range(len(row_sums)):
            row_sums[column] = 0
    return int(entry_count)


@compile_kernel
def _accumulate_patch_sums(csr_arrays: tuple, patches: np.ndarray, patch_sums: np.ndarray) -> None:
    row_starts, atom_indices, coefficients = csr_arrays
    for patch_index in range(len(patches)):
        for entry in range(row_starts[patch_index], row_starts[patch_index + 1]):
            atom_index = atom_indices[entry]
            coefficient = coefficients[entry]
            for i in range(patches.shape[1]):
                patch_sums[atom_index, i] += coefficient * patches[patch_index, i]
