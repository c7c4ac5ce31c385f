"""Ridge regression, ½‖z − Xw − b‖² + ½·penalty·‖w‖², by Cholesky factorization.

The dual form factors the Gram matrix XXᵀ, and the primal form the covariance matrix XᵀX.
"""

from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, byref, c_int, c_void_p

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import get_lapack_funcs

from distcachalot.regression.design import DesignMatrix

# The arguments of LAPACK's potrf are uplo, n, a, lda and info.
_POTRF_PROTOTYPE = CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_void_p, c_void_p)


class RidgeSystem:
    """The normal equations of the training set `rows`.

    Responses have shape (penalty, row, component), and weights (penalty, feature, component).
    Solutions are weights in the primal form, and have the shape of responses in the dual form.
    """

    def __init__(self, design: DesignMatrix, rows: np.ndarray, moment_keys: list[str]) -> None:
        self.design = design
        self.rows = rows
        if design.is_dual:
            self._matrix = design.compute_centered_gram(rows)
        else:
            self._matrix = design.compute_covariance(moment_keys, len(rows))
        self._potrs = get_lapack_funcs("potrs", [self._matrix])

    @property
    def factor_bytes(self) -> int:
        return self._matrix.nbytes

    def compute_cholesky_factor(self, penalty: float) -> np.ndarray | None:
        """Factor the penalized matrix. Return None if `penalty` is below the rounding error."""
        matrix = self._matrix.copy(order="F")
        matrix[np.diag_indices_from(matrix)] += penalty
        is_positive_definite = _factorize_matrix_in_place(matrix)
        return matrix if is_positive_definite else None

    def compute_right_hand_sides(self, responses: np.ndarray) -> np.ndarray:
        centered_responses = _center_columns(responses)
        if self.design.is_dual:
            return centered_responses
        return _multiply_stack(
            self.design.compute_transposed_product, centered_responses, self.rows
        )

    def solve_system(self, factor: np.ndarray | None, right_hand_side: np.ndarray) -> np.ndarray:
        """Return the solution for one penalty, which is NaN if `factor` is None."""
        if factor is None:
            return np.full(right_hand_side.shape, np.nan)
        solution, _ = self._potrs(factor, right_hand_side.astype(factor.dtype))
        return solution.astype(float)

    def solve_batch(
        self, factors: Sequence[np.ndarray | None], responses: np.ndarray
    ) -> np.ndarray:
        """Return the solutions for `responses`, given one of `factors` per penalty."""
        right_hand_sides = self.compute_right_hand_sides(responses)
        solutions = [
            self.solve_system(factor, right_hand_side)
            for factor, right_hand_side in zip(factors, right_hand_sides, strict=True)
        ]
        return np.array(solutions)

    def compute_weights(self, solutions: np.ndarray) -> np.ndarray:
        if not self.design.is_dual:
            return solutions
        return _multiply_stack(
            self.design.compute_transposed_product, _center_columns(solutions), self.rows
        )

    def compute_fitted_values(
        self, solutions: np.ndarray, penalties: np.ndarray, responses: np.ndarray
    ) -> np.ndarray:
        """Return Xw + b on the training rows."""
        if self.design.is_dual:
            return responses - penalties[:, None, None] * _center_columns(solutions)
        products = self.compute_products(solutions, self.rows)
        return products + (responses - products).mean(axis=1, keepdims=True)

    def compute_products(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return X[rows] @ `weights`, with shape (penalty, row, component)."""
        return _multiply_stack(self.design.compute_product, weights, rows)


def solve_ridge_path(
    system: RidgeSystem, penalties: np.ndarray, responses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `responses`, with shape (row, component), at each of `penalties`.

    Return the solutions of `system`, and the mean fitted values with shape (penalty, component).
    """
    right_hand_side = system.compute_right_hand_sides(responses[None])[0]
    solutions = [
        system.solve_system(system.compute_cholesky_factor(penalty), right_hand_side)
        for penalty in penalties
    ]
    return np.array(solutions), np.tile(responses.mean(axis=0), (len(penalties), 1))


def _center_columns(matrices: np.ndarray) -> np.ndarray:
    return matrices - matrices.mean(axis=1, keepdims=True)


def _multiply_stack(
    compute_product: Callable[[np.ndarray, np.ndarray], np.ndarray],
    matrices: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Apply `compute_product` to the `matrices` of all penalties in one pass over X."""
    products = compute_product(np.hstack(list(matrices)), rows)
    return np.stack(np.hsplit(products, len(matrices)))


def _factorize_matrix_in_place(matrix: np.ndarray) -> bool:
    """Overwrite the Fortran-ordered `matrix` with its upper Cholesky factor.

    Return whether it is positive definite. LAPACK is called through ctypes, because SciPy's
    wrappers hold the GIL and would serialize the folds that run on threads.
    """
    routine_name = "spotrf" if matrix.dtype == np.float32 else "dpotrf"
    address = get_cython_function_address("scipy.linalg.cython_lapack", routine_name)
    potrf = _POTRF_PROTOTYPE(address)
    size = c_int(len(matrix))
    status = c_int()
    potrf(b"U", byref(size), matrix.ctypes.data, byref(size), byref(status))
    return status.value == 0
