"""Products of a few vectors with many atoms, inlined so that their operands stay in cache."""

import numpy as np

from distcachalot._compat.numba_intrinsics import (
    accumulate_product,
    broadcast_scalar,
    create_zero_vector,
    load_vector,
    reduce_sums,
    store_vector,
)
from distcachalot._compat.numba_kernels import compile_inline
from distcachalot.sparse.solver.simd import (
    FLOAT32_LANE_COUNT,
    PANEL_LANE_COUNT,
    allocate_aligned_zeros,
)

_UNROLL_FACTOR = 4
_MIN_SQUARED_NORM = 1e-36  # below this, the squares of float32 samples underflow


def pack_panels(atoms: np.ndarray) -> np.ndarray:
    """Rearrange `atoms` (k, p) into the order in which `correlate_all_atoms` reads them.

    The result has shape (k / PANEL_LANE_COUNT, p, PANEL_LANE_COUNT).
    """
    atom_count, column_count = atoms.shape
    panel_count = atom_count // PANEL_LANE_COUNT
    panels = allocate_aligned_zeros((panel_count, column_count, PANEL_LANE_COUNT), atoms.dtype)
    panels[:] = atoms.reshape(-1, PANEL_LANE_COUNT, column_count).transpose(0, 2, 1)
    return panels


@compile_inline
def correlate_all_atoms(
    vectors: np.ndarray, panels: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` (n, k) to ``vectors @ atoms.T + offsets[:, None]``, in float32 or packed bytes.

    `vectors` has shape (n, p), where n is a multiple of 4. `panels` is ``pack_panels(atoms)``.
    """
    for panel in range(len(panels)):
        for group in range(len(vectors) // _UNROLL_FACTOR):
            # Provably non-negative, so the compiler omits the wraparound of negative indices.
            row = _UNROLL_FACTOR * group
            first_sums, second_sums = (
                broadcast_scalar(offsets[row], PANEL_LANE_COUNT),
                broadcast_scalar(offsets[row + 1], PANEL_LANE_COUNT),
            )
            third_sums, fourth_sums = (
                broadcast_scalar(offsets[row + 2], PANEL_LANE_COUNT),
                broadcast_scalar(offsets[row + 3], PANEL_LANE_COUNT),
            )
            for i in range(panels.shape[1]):
                entries = load_vector(panels, (panel, i, 0), PANEL_LANE_COUNT)
                first_factor = broadcast_scalar(vectors[row, i], PANEL_LANE_COUNT)
                first_sums = accumulate_product(first_factor, entries, first_sums)
                second_factor = broadcast_scalar(vectors[row + 1, i], PANEL_LANE_COUNT)
                second_sums = accumulate_product(second_factor, entries, second_sums)
                third_factor = broadcast_scalar(vectors[row + 2, i], PANEL_LANE_COUNT)
                third_sums = accumulate_product(third_factor, entries, third_sums)
                fourth_factor = broadcast_scalar(vectors[row + 3, i], PANEL_LANE_COUNT)
                fourth_sums = accumulate_product(fourth_factor, entries, fourth_sums)
            store_vector(out, (row, panel * PANEL_LANE_COUNT), first_sums)
            store_vector(out, (row + 1, panel * PANEL_LANE_COUNT), second_sums)
            store_vector(out, (row + 2, panel * PANEL_LANE_COUNT), third_sums)
            store_vector(out, (row + 3, panel * PANEL_LANE_COUNT), fourth_sums)


@compile_inline
def correlate_indexed_atoms(
    vector: np.ndarray, atoms: np.ndarray, indices: np.ndarray, index_count: int, out: np.ndarray
) -> None:
    """Set ``out[i] = atoms[indices[i]] @ vector``, for `atoms` (k, p) and `vector` (p,).

    The index i runs up to `index_count`, rounded up to a multiple of 4.
    """
    for i in range(0, index_count, _UNROLL_FACTOR):
        zeros = create_zero_vector(out, FLOAT32_LANE_COUNT)
        first_sums = second_sums = third_sums = fourth_sums = zeros
        for column in range(0, atoms.shape[1], FLOAT32_LANE_COUNT):
            entries = load_vector(vector, column, FLOAT32_LANE_COUNT)
            first_atom = load_vector(atoms, (indices[i], column), FLOAT32_LANE_COUNT)
            first_sums = accumulate_product(entries, first_atom, first_sums)
            second_atom = load_vector(atoms, (indices[i + 1], column), FLOAT32_LANE_COUNT)
            second_sums = accumulate_product(entries, second_atom, second_sums)
            third_atom = load_vector(atoms, (indices[i + 2], column), FLOAT32_LANE_COUNT)
            third_sums = accumulate_product(entries, third_atom, third_sums)
            fourth_atom = load_vector(atoms, (indices[i + 3], column), FLOAT32_LANE_COUNT)
            fourth_sums = accumulate_product(entries, fourth_atom, fourth_sums)
        store_vector(out, i, reduce_sums((first_sums, second_sums, third_sums, fourth_sums)))


@compile_inline
def copy_and_compute_norm(source: np.ndarray, destination: np.ndarray) -> float:
    """Copy `source` (p,), and return its ℓ2 norm, or its ℓ1 norm if the squares underflow."""
    squared_norm = l1_norm = np.float32(0)
    for i in range(len(source)):
        destination[i] = source[i]
        squared_norm += source[i] * source[i]
        l1_norm += abs(source[i])
    return float(l1_norm if squared_norm < _MIN_SQUARED_NORM else np.sqrt(squared_norm))
