"""The paper's coders. A coder maps patches (m, p) to codes (m, k) on a dictionary (k, p)."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, pinv
from scipy.sparse import csr_array

from distcachalot.settings import CodingSettings
from distcachalot.sparse.lasso import LassoCoder

Coder = Callable[[np.ndarray], csr_array]

# Relative to the penalty that gives a zero code. Below it, float32 rounding decides the support.
_MIN_RELATIVE_PENALTY = 1e-4
_BRACKET_EXPANSION_FACTOR = 3
_MAX_RELATIVE_VIOLATION = 1e-6  # of the optimality conditions, relative to the penalty


def create_coder(atoms: np.ndarray, settings: CodingSettings) -> Coder:
    """Create the coder that `settings.coder` names, for `atoms` D (k, p).

    The code α of a patch z is:

    - lasso, lars: the minimizer of ½‖z − αD‖² + penalty·‖α‖₁.
    - least_squares: the minimizer of ‖z − αD‖² that has the smallest ℓ2 norm.
    - ridge: the minimizer of ‖z − αD‖² + ridge_penalty·‖α‖².
    - constrained: the minimizer of ‖z − αD‖² subject to ‖α‖₁ ≤ l1_bound.
    """
    match settings.coder:
        case "lasso":
            return LassoCoder(atoms, settings.penalty)
        case "lars":
            return partial(_encode_with_lars, atoms.astype(float), settings.penalty)
        case "least_squares":
            pseudoinverse = pinv(atoms.astype(float), rtol=1e-6)
            return partial(_encode_with_matrix, pseudoinverse.astype(np.float32))
        case "ridge":
            # Dᵀ(DDᵀ + βI)⁻¹ = (DᵀD + βI)⁻¹Dᵀ, and the second inverse is only p by p.
            regularizer = settings.ridge_penalty * np.eye(atoms.shape[1])
            factor = cho_factor(atoms.T.astype(float) @ atoms + regularizer)
            return partial(_encode_with_matrix, cho_solve(factor, atoms.T).astype(np.float32))
        case "constrained":
            return partial(_encode_with_l1_bound, atoms, LassoCoder(atoms, 1.0), settings.l1_bound)


def _encode_with_matrix(coding_matrix: np.ndarray, patches: np.ndarray) -> csr_array:
    codes = patches @ coding_matrix
    patch_count, atom_count = codes.shape
    atom_indices = np.tile(np.arange(atom_count, dtype=np.int32), patch_count)
    row_starts = np.arange(patch_count + 1, dtype=np.int32) * atom_count
    return csr_array((codes.ravel(), atom_indices, row_starts), codes.shape)


def _encode_with_lars(atoms: np.ndarray, penalty: float, patches: np.ndarray) -> csr_array:
    """Follow the LARS path, and use the Lasso solver for each patch whose path misses the optimum.

    LARS requires that one atom enters or leaves at a time, which tied correlations violate.
    """
    from sklearn.decomposition import sparse_encode
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        codes = sparse_encode(patches.astype(float), atoms, algorithm="lasso_lars", alpha=penalty)
    # The optimal residual's correlation is ±λ with an active atom, and within ±λ with the others.
    correlations = (patches - codes @ atoms) @ atoms.T
    violations = np.abs(correlations - penalty * np.sign(codes)) - penalty * (codes == 0)
    is_optimal = violations.max(axis=1) <= _MAX_RELATIVE_VIOLATION * penalty
    if not is_optimal.all():
        codes[~is_optimal] = LassoCoder(atoms, penalty)(patches[~is_optimal]).toarray()
    return csr_array(codes, dtype=np.float32)


def _encode_with_l1_bound(
    atoms: np.ndarray, unit_penalty_coder: LassoCoder, l1_bound: float, patches: np.ndarray
) -> csr_array:
    """Solve the Lasso for every patch at the penalty that gives ‖α‖₁ = `l1_bound`."""
    from scipy.optimize.elementwise import find_root

    def compute_codes(penalties: np.ndarray, rows: np.ndarray) -> csr_array:
        # The code of z at penalty λ is λ times the code of z / λ at penalty 1.
        codes = unit_penalty_coder(patches[rows] / penalties[:, None])
        codes.data *= np.repeat(penalties, np.diff(codes.indptr))
        return codes

    def compute_norm_excess(penalties: np.ndarray, rows: np.ndarray) -> np.ndarray:
        codes = compute_codes(penalties, rows.astype(int))
        return abs(codes).sum(axis=1, dtype=float) - l1_bound

    all_rows = np.arange(len(patches))
    max_penalties = np.abs(patches @ atoms.T).max(axis=1).astype(float).clip(min=1e-20)
    # Small penalties are slow to solve, so the brackets expand downward only as far as necessary.
    min_penalties = max_penalties / _BRACKET_EXPANSION_FACTOR
    unbracketed_rows = all_rows
    while len(unbracketed_rows):
        penalties = min_penalties[unbracketed_rows]
        is_below_bound = compute_norm_excess(penalties, unbracketed_rows) < 0
        is_expandable = penalties > _MIN_RELATIVE_PENALTY * max_penalties[unbracketed_rows]
        unbracketed_rows = unbracketed_rows[is_below_bound & is_expandable]
        min_penalties[unbracketed_rows] /= _BRACKET_EXPANSION_FACTOR
    roots = find_root(
        compute_norm_excess,
        (min_penalties, max_penalties),
        args=(all_rows,),
        tolerances={"xrtol": 1e-6, "fatol": 1e-5 * l1_bound},
    )
    # Where no root exists, the constraint is inactive.
    return compute_codes(np.where(roots.success, roots.x, min_penalties), all_rows)
