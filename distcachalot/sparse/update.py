"""One update of the dictionary D (k, p), from the statistics A (k, k) and B (k, p).

The objective is ½·tr(DᵀAD) − tr(DᵀB). The online update is that of Mairal, Bach, Ponce and Sapiro
(2009), for large minibatches. The batch update has a closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.core.blas import limit_blas_threads
from distcachalot.sparse.statistics import SufficientStatistics

_ATOM_BATCH_SIZE = 64  # per BLAS call
_MIN_RELATIVE_USAGE = 1e-3  # of the mean usage; an atom at or below it is replaced
_MAX_ATOM_COSINE = 0.995  # two atoms above it are duplicates
_RELATIVE_DAMPING = 1e-6  # of the mean diagonal of A
_MIN_SQUARED_RESIDUAL_NORM = 1e-60  # an atom at or below it is unused, and is not updated


@dataclass(frozen=True)
class LearningState:
    """The state from which dictionary learning continues or resumes."""

    atoms: np.ndarray  # D (k, p)
    # The next minibatch is coded with these, concurrently with the update that gives `atoms`.
    previous_atoms: np.ndarray
    pair_sums: np.ndarray  # upper triangle of A (k, k)
    patch_sums: np.ndarray  # B (k, p)
    # Indices of the atoms replaced in the last step. The next minibatch is coded without them.
    replaced_indices: np.ndarray
    objectives: tuple[float, ...] = ()  # the mean Lasso objective of every completed minibatch

    @property
    def step(self) -> int:
        """The number of completed steps."""
        return len(self.objectives)

    @property
    def usage(self) -> np.ndarray:
        """The fraction of the squared coefficients per atom, weighted toward recent steps."""
        return self.pair_sums.diagonal() / (self.pair_sums.trace() or 1)


def create_initial_state(patches: np.ndarray, atom_count: int, seed: int) -> LearningState:
    """Initialize the atoms from the first nonzero `patches` (m, p), and any others from noise."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((atom_count, patches.shape[1]), np.float32)
    patch_atoms = _normalize_nonzero_rows(patches)[:atom_count]
    atoms[: len(patch_atoms)] = patch_atoms
    atoms = _normalize_nonzero_rows(atoms)
    return LearningState(
        atoms=atoms,
        previous_atoms=atoms,
        pair_sums=np.zeros((atom_count, atom_count), np.float32),
        patch_sums=np.zeros_like(atoms),
        replaced_indices=np.empty(0, int),
    )


def update_online(
    state: LearningState,
    blocks: Sequence[SufficientStatistics],
    forgetting_factor: float,
    replace_atoms: bool = False,
) -> LearningState:
    """Scale A and B by `forgetting_factor`, add `blocks` in order, and update every atom once.

    If `replace_atoms` is true, unused and duplicate atoms are replaced. `state.pair_sums` is
    overwritten and reused, because a copy would cost as much as the update of the atoms.
    """
    factor = np.float32(forgetting_factor)
    pair_sums = np.multiply(state.pair_sums, factor, out=state.pair_sums)
    patch_sums = state.patch_sums * factor
    for block in blocks:
        block.pair_sums.add_to_dense(pair_sums)
        patch_sums += block.patch_sums
    _clear_statistics(pair_sums, patch_sums, state.replaced_indices)
    replaced_indices = np.empty(0, int)
    with limit_blas_threads():
        atoms = _run_coordinate_descent(state.atoms, pair_sums, patch_sums)
        if replace_atoms:
            replacement_patches = np.concatenate([block.replacement_patches for block in blocks])
            replaced_indices = _replace_redundant_atoms(atoms, pair_sums, replacement_patches)
            _clear_statistics(pair_sums, patch_sums, replaced_indices)
    objective_sum = sum(block.objective_sum for block in blocks)
    patch_count = sum(block.patch_count for block in blocks)
    return LearningState(
        atoms=atoms,
        previous_atoms=state.atoms,
        pair_sums=pair_sums,
        patch_sums=patch_sums,
        replaced_indices=replaced_indices,
        objectives=(*state.objectives, objective_sum / patch_count),
    )


def update_in_batch(state: LearningState, statistics: SufficientStatistics) -> LearningState:
    """Solve AD = B for the `statistics` of all patches, and scale the atoms to unit norm."""
    pair_sums = statistics.build_dense_pair_sums()
    # Damping holds unused and duplicate atoms at their current values.
    damping = _RELATIVE_DAMPING * pair_sums.diagonal().mean() or 1.0
    with limit_blas_threads():
        factor = cho_factor(pair_sums + damping * np.eye(len(pair_sums)), overwrite_a=True)
        solution = cho_solve(factor, statistics.patch_sums + damping * state.atoms)
    atoms = _normalize_nonzero_rows(solution)
    return LearningState(
        atoms=atoms,
        previous_atoms=atoms,
        pair_sums=pair_sums,
        patch_sums=statistics.patch_sums,
        replaced_indices=np.empty(0, int),
        objectives=(*state.objectives, statistics.objective_sum / statistics.patch_count),
    )


def replace_unused_atoms(atoms: np.ndarray, statistics: SufficientStatistics) -> np.ndarray:
    """Return `atoms` with distinct, unmatched patches in place of the unused and duplicate ones."""
    atoms = atoms.copy()
    with limit_blas_threads():
        usage = statistics.build_dense_pair_sums().diagonal()
        atom_indices = _find_redundant_atoms(atoms, usage, min_usage=0).tolist()
        for new_atom in _normalize_nonzero_rows(statistics.unmatched_patches):
            if atom_indices and np.abs(atoms @ new_atom).max() <= _MAX_ATOM_COSINE:
                atoms[atom_indices.pop(0)] = new_atom
    return atoms


def _replace_redundant_atoms(
    atoms: np.ndarray, pair_sums: np.ndarray, replacement_patches: np.ndarray
) -> np.ndarray:
    """Replace almost unused and duplicate `atoms` in place, and return their indices."""
    new_atoms = _normalize_nonzero_rows(replacement_patches)
    usage = pair_sums.diagonal()
    min_usage = _MIN_RELATIVE_USAGE * usage.mean()
    atom_indices = _find_redundant_atoms(atoms, usage, min_usage)[: len(new_atoms)]
    atoms[atom_indices] = new_atoms[: len(atom_indices)]
    return atom_indices


def _normalize_nonzero_rows(matrix: np.ndarray) -> np.ndarray:
    """Return the rows of `matrix` at unit norm in float32. Zero rows are dropped."""
    norms = np.linalg.norm(matrix, axis=1)
    is_nonzero = norms > 0
    return (matrix[is_nonzero] / norms[is_nonzero, None]).astype(np.float32)


def _clear_statistics(
    pair_sums: np.ndarray, patch_sums: np.ndarray, atom_indices: np.ndarray
) -> None:
    pair_sums[atom_indices] = 0
    pair_sums[:, atom_indices] = 0
    patch_sums[atom_indices] = 0


def _find_redundant_atoms(atoms: np.ndarray, usage: np.ndarray, min_usage: float) -> np.ndarray:
    """Return the indices of atoms that have at most `min_usage`, or duplicate one with more usage.

    The indices are in ascending order of `usage`.
    """
    order = np.argsort(usage, kind="stable")
    sorted_atoms = atoms[order]
    is_redundant = usage[order] <= min_usage
    for start in range(0, len(atoms), _ATOM_BATCH_SIZE):
        rows = slice(start, start + _ATOM_BATCH_SIZE)
        cosines = np.abs(sorted_atoms[rows] @ sorted_atoms[start:].T)
        cosines[:, :_ATOM_BATCH_SIZE] = np.triu(cosines[:, :_ATOM_BATCH_SIZE], 1)
        is_redundant[rows] |= cosines.max(axis=1) > _MAX_ATOM_COSINE
    return order[is_redundant]


def _run_coordinate_descent(
    atoms: np.ndarray, pair_sums: np.ndarray, patch_sums: np.ndarray
) -> np.ndarray:
    """Minimize ½·tr(DᵀAD) − tr(DᵀB) over one unit-norm atom at a time, and return the new atoms."""
    atoms = atoms.copy()
    for start in range(0, len(atoms), _ATOM_BATCH_SIZE):
        stop = start + _ATOM_BATCH_SIZE
        rows = slice(start, stop)
        residuals = patch_sums[rows] - pair_sums[:start, rows].T @ atoms[:start]
        residuals -= pair_sums[rows, stop:] @ atoms[stop:]
        # Within the block, the terms of later atoms are subtracted here. The kernel subtracts
        # those of earlier atoms as it updates them.
        gram_block = np.triu(pair_sums[rows, rows], 1)
        residuals -= gram_block @ atoms[rows]
        _update_atom_block(atoms[rows], gram_block, residuals)
    return atoms


@compile_kernel
def _update_atom_block(atoms: np.ndarray, gram_block: np.ndarray, residuals: np.ndarray) -> None:
    """Set `atoms` (n, p) in order to their normalized `residuals` (n, p), and update later rows.

    `gram_block` (n, n) is the strict upper triangle of the block of A.
    """
    for atom_index in range(len(atoms)):
        squared_norm = 0.0
        for i in range(atoms.shape[1]):
            squared_norm += np.float64(residuals[atom_index, i]) ** 2
        if squared_norm > _MIN_SQUARED_RESIDUAL_NORM:
            for i in range(atoms.shape[1]):
                atoms[atom_index, i] = residuals[atom_index, i] / np.sqrt(squared_norm)
        for later_index in range(atom_index + 1, len(atoms)):
            weight = gram_block[atom_index, later_index]
            for i in range(atoms.shape[1]):
                residuals[later_index, i] -= weight * atoms[atom_index, i]
