"""Lasso solver for small dictionaries, whose Gram matrix fits in cache.

The correlations of the atoms with the residual are computed from rows of the Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from distcachalot._compat.numba_intrinsics import (
    broadcast_scalar,
    compute_tagged_excess,
    extract_tag,
    load_vector,
    reduce_maximum,
    select_maximum,
    store_vector,
)
from distcachalot._compat.numba_kernels import compile_inline, compile_kernel
from distcachalot.core.blas import limit_blas_threads
from distcachalot.sparse.solver.active_set import (
    ActiveSets,
    activate_atom,
    allocate_active_sets,
    compute_tolerance,
    subtract_active_rows,
    write_code,
)
from distcachalot.sparse.solver.products import (
    copy_and_compute_norm,
    correlate_all_atoms,
    pack_panels,
)
from distcachalot.sparse.solver.simd import (
    PANEL_LANE_COUNT,
    WIDE_LANE_COUNT,
    allocate_aligned_zeros,
    compute_tag_mask,
)

ATOM_COUNT_MULTIPLE = max(PANEL_LANE_COUNT, WIDE_LANE_COUNT)
_TILE_PATCH_COUNT = 16  # patches that share one pass over the atoms
_ACTIVE_ATOMS_PER_EXTRA_ATTEMPT = 3


class GramWorkspace(NamedTuple):
    """The packed dictionary, and scratch arrays for one tile of patches."""

    panels: np.ndarray  # from `pack_panels`
    gram: np.ndarray  # (k, k)
    tag_mask: int
    patches: np.ndarray  # (tile, p)
    patch_norms: np.ndarray  # (tile,)
    zero_offsets: np.ndarray  # (tile,)
    patch_correlations: np.ndarray  # (tile, k)
    # The maximum excess over λ for every atom index modulo WIDE_LANE_COUNT, tagged with the index.
    candidates: np.ndarray


def create_workspace(
    atoms: np.ndarray, patch_length: int, capacity: int
) -> tuple[GramWorkspace, ActiveSets]:
    """Create the first two arguments of `solve_lasso`, for codes of at most `capacity` nonzeros.

    `atoms` (k, p) have at most unit norm. They are zero-padded, so that k is a multiple of
    ATOM_COUNT_MULTIPLE.
    """
    atom_count = len(atoms)
    gram = allocate_aligned_zeros((atom_count, atom_count))
    with limit_blas_threads():
        np.matmul(atoms, atoms.T, out=gram)
    workspace = GramWorkspace(
        panels=pack_panels(atoms[:, :patch_length]),
        gram=gram,
        tag_mask=compute_tag_mask(atom_count),
        patches=allocate_aligned_zeros((_TILE_PATCH_COUNT, patch_length)),
        patch_norms=np.zeros(_TILE_PATCH_COUNT),
        zero_offsets=np.zeros(_TILE_PATCH_COUNT, np.float32),
        patch_correlations=allocate_aligned_zeros((_TILE_PATCH_COUNT, atom_count)),
        candidates=allocate_aligned_zeros((WIDE_LANE_COUNT,)),
    )
    return workspace, allocate_active_sets(1, capacity)


@compile_kernel
def solve_lasso(
    workspace: GramWorkspace,
    active_sets: ActiveSets,
    patches: np.ndarray,
    penalty: float,
    nonzero_counts: np.ndarray,
    atom_indices: np.ndarray,
    coefficients: np.ndarray,
) -> int:
    """Minimize ½‖z − αD‖² + penalty·‖α‖₁ over α (k,), for every row z of `patches` (m, p).

    Write the code of patch i to the first ``nonzero_counts[i]`` entries of row i of `atom_indices`
    and `coefficients` (m, capacity). Return the index of the first non-finite patch, or −1.
    """
    for start in range(0, len(patches), _TILE_PATCH_COUNT):
        row_count = min(_TILE_PATCH_COUNT, len(patches) - start)
        for row in range(row_count):
            patch_norm = copy_and_compute_norm(patches[start + row], workspace.patches[row])
            workspace.patch_norms[row] = patch_norm
            if not np.isfinite(workspace.patch_norms[row]):
                return start + row
        correlate_all_atoms(
            workspace.patches,
            workspace.panels,
            workspace.zero_offsets,
            workspace.patch_correlations,
        )
        for row in range(row_count):
            size = _solve_patch(workspace, active_sets, row, penalty)
            nonzero_counts[start + row] = size
            write_code(active_sets, 0, size, atom_indices[start + row], coefficients[start + row])
    return -1


@compile_inline
def _solve_patch(
    workspace: GramWorkspace, active_sets: ActiveSets, row: int, penalty: float
) -> int:
    """Solve for row `row` of the tile in slot 0, and return the size of the active set."""
    size = step_count = 0
    while True:
        _select_candidates(workspace, active_sets, row, size, penalty)
        # The cost of a selection grows with `size`, so a large active set tries several candidates.
        for attempt in range(1 + size // _ACTIVE_ATOMS_PER_EXTRA_ATTEMPT):
            excess = reduce_maximum(load_vector(workspace.candidates, 0, WIDE_LANE_COUNT))
            atom_index = extract_tag(excess, workspace.tag_mask)
            tolerance = compute_tolerance(active_sets, workspace.patch_norms[row], step_count)
            if excess > tolerance:
                correlation = _correlate_residual(workspace, active_sets, row, size, atom_index)
            else:
                correlation = 0.0
            if abs(correlation) > penalty + tolerance:
                squared_norm = workspace.gram[atom_index, atom_index]
                size = activate_atom(
                    active_sets, 0, size, atom_index, correlation, squared_norm, penalty
                )
                step_count += 1
            elif attempt == 0:
                return size
            workspace.candidates[atom_index % np.uint32(WIDE_LANE_COUNT)] = 0


@compile_inline
def _select_candidates(
    workspace: GramWorkspace, active_sets: ActiveSets, row: int, size: int, penalty: float
) -> None:
    # Recomputed from the patch correlations, so that rounding error does not accumulate over steps.
    max_excess = broadcast_scalar(np.float32(0), WIDE_LANE_COUNT)
    for column in range(0, len(workspace.gram), WIDE_LANE_COUNT):
        correlations = load_vector(workspace.patch_correlations, (row, column), WIDE_LANE_COUNT)
        correlations = subtract_active_rows(
            active_sets, 0, size, correlations, workspace.gram, column
        )
        excess = compute_tagged_excess(correlations, penalty, column, workspace.tag_mask)
        max_excess = select_maximum(max_excess, excess)
    store_vector(workspace.candidates, 0, max_excess)


@compile_inline
def _correlate_residual(
    workspace: GramWorkspace, active_sets: ActiveSets, row: int, size: int, atom_index: int
) -> float:
    """Return an atom's correlation with the residual, and fill `active.gram_column` for it."""
    correlation = np.float64(workspace.patch_correlations[row, atom_index])
    for i in range(size):
        # Indexed by the active atom's row, which is in cache.
        gram_entry = workspace.gram[active_sets.atom_indices[0, i], atom_index]
        active_sets.gram_column[i] = gram_entry
        correlation -= gram_entry * active_sets.coefficients[0, i]
    return correlation
