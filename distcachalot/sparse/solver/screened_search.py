"""Lasso solver for large dictionaries, whose Gram matrix does not fit in cache.

Every iteration scores all atoms against the residual in 8-bit integers, selects the most correlated
as candidates, and activates those that violate |dᵀr| ≤ λ in full precision. The error of a score is
bounded, and a patch is finished only when every atom within that bound of λ has been checked in
full precision. The result is therefore exact.
"""

from typing import NamedTuple

import numpy as np

from distcachalot._compat.numba_intrinsics import load_vector, store_vector
from distcachalot._compat.numba_kernels import compile_inline, compile_kernel
from distcachalot.sparse.solver.active_set import (
    ActiveSets,
    activate_atom,
    allocate_active_sets,
    compute_tolerance,
    subtract_active_rows,
    write_code,
)
from distcachalot.sparse.solver.products import copy_and_compute_norm, correlate_indexed_atoms
from distcachalot.sparse.solver.screen import (
    MAX_CANDIDATE_COUNT,
    Screen,
    create_screen,
    exclude_atom,
    score_atoms,
    select_candidates,
)
from distcachalot.sparse.solver.simd import (
    FLOAT32_LANE_COUNT,
    PANEL_LANE_COUNT,
    WIDE_LANE_COUNT,
    allocate_aligned_zeros,
)

# A panel of the screen has two atoms per lane.
ATOM_COUNT_MULTIPLE = max(2 * PANEL_LANE_COUNT, WIDE_LANE_COUNT)
# Patches in progress, which share one pass over the atoms. More would cause cache evictions.
_SLOT_COUNT = FLOAT32_LANE_COUNT // 2
_NO_PATCH = -1
_PADDED_CANDIDATE_COUNT = MAX_CANDIDATE_COUNT + 8  # unrolled loops overrun the last candidate


class ScreenedWorkspace(NamedTuple):
    """The dictionary, and the state of the patch in every slot."""

    atoms: np.ndarray  # (k, p)
    squared_atom_norms: np.ndarray  # (k,)
    screen: Screen
    # One entry per slot.
    patch_indices: np.ndarray
    active_set_sizes: np.ndarray
    step_counts: np.ndarray
    patch_norms: np.ndarray
    patches: np.ndarray  # (slot, p)
    residuals: np.ndarray  # (slot, p)
    # Scratch arrays with one entry per candidate.
    candidates: np.ndarray  # atom indices
    correlations: np.ndarray


def create_workspace(
    atoms: np.ndarray, patch_length: int, capacity: int
) -> tuple[ScreenedWorkspace, ActiveSets]:
    """Create the first two arguments of `solve_lasso`, for codes of at most `capacity` nonzeros.

    `atoms` (k, p) have at most unit norm. They are zero-padded, so that k is a multiple of
    ATOM_COUNT_MULTIPLE and p is a multiple of WIDE_LANE_COUNT.
    """
    padded_length = atoms.shape[1]
    workspace = ScreenedWorkspace(
        atoms=atoms,
        squared_atom_norms=np.einsum("kp,kp->k", atoms, atoms),
        screen=create_screen(atoms, patch_length, _SLOT_COUNT),
        patch_indices=np.zeros(_SLOT_COUNT, np.int64),
        active_set_sizes=np.zeros(_SLOT_COUNT, np.int64),
        step_counts=np.zeros(_SLOT_COUNT, np.int64),
        patch_norms=np.zeros(_SLOT_COUNT),
        patches=allocate_aligned_zeros((_SLOT_COUNT, padded_length)),
        residuals=allocate_aligned_zeros((_SLOT_COUNT, padded_length)),
        candidates=allocate_aligned_zeros((_PADDED_CANDIDATE_COUNT,), np.uint32),
        correlations=allocate_aligned_zeros((_PADDED_CANDIDATE_COUNT,)),
    )
    return workspace, allocate_active_sets(_SLOT_COUNT, capacity)


@compile_kernel
def solve_lasso(
    workspace: ScreenedWorkspace,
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
    for slot in range(_SLOT_COUNT):
        workspace.patch_indices[slot] = _NO_PATCH
    next_index = finished_count = 0
    while finished_count < len(patches):
        for slot in range(_SLOT_COUNT):
            if workspace.patch_indices[slot] == _NO_PATCH and next_index < len(patches):
                _initialize_slot(workspace, active_sets, slot, patches[next_index], next_index)
                if not np.isfinite(workspace.patch_norms[slot]):
                    return next_index
                next_index += 1
        score_atoms(workspace.screen, workspace.residuals)
        for slot in range(_SLOT_COUNT):
            patch_index = workspace.patch_indices[slot]
            if patch_index != _NO_PATCH and not _improve_code(
                workspace, active_sets, slot, penalty
            ):
                nonzero_counts[patch_index] = workspace.active_set_sizes[slot]
                size = workspace.active_set_sizes[slot]
                write_code(
                    active_sets, slot, size, atom_indices[patch_index], coefficients[patch_index]
                )
                workspace.patch_indices[slot] = _NO_PATCH
                finished_count += 1
    return -1


@compile_inline
def _initialize_slot(
    workspace: ScreenedWorkspace,
    active_sets: ActiveSets,
    slot: int,
    patch: np.ndarray,
    patch_index: int,
) -> None:
    workspace.patch_indices[slot] = patch_index
    workspace.active_set_sizes[slot] = 0
    workspace.step_counts[slot] = 0
    workspace.patch_norms[slot] = copy_and_compute_norm(patch, workspace.patches[slot])
    _update_residual(workspace, active_sets, slot)


@compile_inline
def _update_residual(workspace: ScreenedWorkspace, active_sets: ActiveSets, slot: int) -> None:
    for column in range(0, workspace.atoms.shape[1], WIDE_LANE_COUNT):
        patch = load_vector(workspace.patches, (slot, column), WIDE_LANE_COUNT)
        size = workspace.active_set_sizes[slot]
        residual = subtract_active_rows(active_sets, slot, size, patch, workspace.atoms, column)
        store_vector(workspace.residuals, (slot, column), residual)


@compile_inline
def _improve_code(
    workspace: ScreenedWorkspace, active_sets: ActiveSets, slot: int, penalty: float
) -> bool:
    """Activate atoms, given the scores of the current residual. Return False at the optimum."""
    for i in range(workspace.active_set_sizes[slot]):
        exclude_atom(workspace.screen, slot, active_sets.atom_indices[slot, i])
    initial_step_count = workspace.step_counts[slot]
    while workspace.step_counts[slot] == initial_step_count:
        candidate_count = select_candidates(workspace.screen, slot, penalty, workspace.candidates)
        if candidate_count == 0:
            return False
        _activate_violators(workspace, active_sets, slot, candidate_count, penalty)
    return True


@compile_inline
def _activate_violators(
    workspace: ScreenedWorkspace,
    active_sets: ActiveSets,
    slot: int,
    candidate_count: int,
    penalty: float,
) -> None:
    """Activate the candidate with the largest violation of |dᵀr| ≤ λ, until none violates it.

    The violators are swapped to the front of `workspace.candidates`. Only that prefix is checked
    again, until it contains no violator.
    """
    candidates = workspace.candidates
    atoms = workspace.atoms
    prefix_length = candidate_count
    while True:
        residual = workspace.residuals[slot]
        correlate_indexed_atoms(residual, atoms, candidates, prefix_length, workspace.correlations)
        patch_norm = workspace.patch_norms[slot]
        tolerance = compute_tolerance(active_sets, patch_norm, workspace.step_counts[slot])
        threshold = np.float32(penalty + tolerance)
        max_index = violator_count = 0
        max_magnitude = max_correlation = np.float32(0)
        for i in range(prefix_length):
            correlation = workspace.correlations[i]
            if abs(correlation) > max_magnitude:
                max_index = violator_count
                max_magnitude = abs(correlation)
                max_correlation = correlation
            swap_index = np.uint64(violator_count)
            candidates[i], candidates[swap_index] = candidates[swap_index], candidates[i]
            violator_count += abs(correlation) > threshold
        if not max_magnitude > threshold:
            if prefix_length == candidate_count:
                return
            prefix_length = candidate_count
            continue
        atom_index = candidates[max_index]
        prefix_length = violator_count - 1
        candidate_count -= 1
        candidates[max_index] = candidates[prefix_length]
        candidates[prefix_length] = candidates[candidate_count]
        size = workspace.active_set_sizes[slot]
        correlate_indexed_atoms(
            atoms[atom_index], atoms, active_sets.atom_indices[slot], size, active_sets.gram_column
        )
        squared_norm = workspace.squared_atom_norms[atom_index]
        workspace.active_set_sizes[slot] = activate_atom(
            active_sets, slot, size, atom_index, max_correlation, squared_norm, penalty
        )
        workspace.step_counts[slot] += 1
        _update_residual(workspace, active_sets, slot)
