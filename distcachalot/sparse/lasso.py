"""The Lasso: for every patch z, minimize ½‖z − αD‖² + λ‖α‖₁ over the code α."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.errors import InputError
from distcachalot.sparse.solver import gram_search, screened_search
from distcachalot.sparse.solver.screen import MAX_ATOM_COUNT
from distcachalot.sparse.solver.simd import (
    HAS_AVX512,
    WIDE_LANE_COUNT,
    allocate_aligned_zeros,
    round_up_to_multiple,
)

_MAX_GRAM_ATOM_COUNT = 512 if HAS_AVX512 else 1536  # where both solvers are about equally fast
_PATCH_BATCH_SIZE = 1024  # per kernel call
# The range of the largest atom norm for which the codes fit in float32.
_MIN_ATOM_NORM = 1e-30
_MAX_ATOM_NORM = 1e30


def lasso(patches: ArrayLike, dictionary: ArrayLike, penalty: float = 0.2) -> csr_array:
    """Compute the sparse codes of patches on a dictionary.

    The code α of a patch z minimizes ½‖z − αD‖² + penalty·‖α‖₁, where D is the dictionary. Neither
    the patches nor the atoms are normalized.

    Parameters
    ----------
    patches : array_like of shape (m, p)
        One patch per row.
    dictionary : array_like of shape (k, p)
        One atom per row, with at most 1,048,576 atoms.
    penalty : float, default 0.2
        The ℓ1 penalty λ, which must be finite and non-negative. A larger value gives sparser codes.

    Returns
    -------
    scipy.sparse.csr_array of shape (m, k)
        One float32 code per row, with sorted indices. The codes are exact up to float32 rounding.

    Raises
    ------
    InputError
        If an array is not 2-D, real and finite, or its magnitude is out of range for float32; if
        the patches and the atoms differ in length; if `dictionary` is empty or has too many atoms;
        or if `penalty` is negative or not finite.

    See Also
    --------
    DictionaryLearner : Learn a dictionary from patches.

    Examples
    --------
    On an orthonormal dictionary, the Lasso shrinks every coefficient toward zero by `penalty`.

    >>> import numpy as np
    >>> import distcachalot as dc
    >>> patches = [[1.0, 0.1, -0.5], [0.0, 2.0, 0.2]]
    >>> codes = dc.lasso(patches, np.eye(3), penalty=0.25)
    >>> codes.toarray()
    array([[ 0.75,  0.  , -0.25],
           [ 0.  ,  1.75,  0.  ]], dtype=float32)
    >>> codes.nnz
    3
    """
    codes = LassoCoder(dictionary, penalty)(patches)
    codes.sort_indices()
    return codes


class LassoCoder:
    """Lasso solver for repeated calls with one `dictionary` (k, p) and `penalty`.

    It is not thread-safe, because calls share its scratch arrays.
    """

    def __init__(self, dictionary: ArrayLike, penalty: float) -> None:
        dictionary = _to_real_matrix(dictionary, "dictionary")
        _check_dictionary(dictionary)
        if not 0 <= penalty < np.inf:
            raise InputError(f"`penalty` must be finite and non-negative; got {penalty}.")
        self.atom_count, self.patch_length = dictionary.shape
        # The solvers require atoms of at most unit norm. Dividing the atoms and the penalty by one
        # factor gives an equivalent problem.
        self._scale = _compute_dictionary_scale(dictionary)
        self._penalty = penalty / self._scale
        solver = gram_search if self.atom_count <= _MAX_GRAM_ATOM_COUNT else screened_search
        padded_count = round_up_to_multiple(self.atom_count, solver.ATOM_COUNT_MULTIPLE)
        padded_length = round_up_to_multiple(self.patch_length, WIDE_LANE_COUNT)
        atoms = allocate_aligned_zeros((padded_count, padded_length))
        np.divide(
            dictionary,
            self._scale,
            dtype=np.result_type(dictionary, np.float32),
            out=atoms[: self.atom_count, : self.patch_length],
        )
        capacity = min(dictionary.shape)  # an optimum exists with linearly independent atoms
        self._solve_lasso = solver.solve_lasso
        self._workspace = solver.create_workspace(atoms, self.patch_length, capacity)
        self._index_rows = np.empty((_PATCH_BATCH_SIZE, capacity), np.int32)
        self._coefficient_rows = np.empty((_PATCH_BATCH_SIZE, capacity), np.float32)

    def __call__(self, patches: ArrayLike) -> csr_array:
        """Compute the codes (m, k) of `patches` (m, p). The indices within a row are unsorted."""
        patches = _to_real_matrix(patches, "patches")
        if patches.shape[1] != self.patch_length:
            raise InputError(
                f"`patches` must have {self.patch_length} columns, as `dictionary` has; "
                f"got {patches.shape[1]}."
            )
        batch_starts = range(0, max(len(patches), 1), _PATCH_BATCH_SIZE)
        batches = [self._encode_batch(patches, start) for start in batch_starts]
        count_batches, index_batches, coefficient_batches = zip(*batches, strict=True)
        atom_indices = np.concatenate(index_batches)
        coefficients = np.concatenate(coefficient_batches)
        index_dtype = np.int32 if len(atom_indices) < 2**31 else np.int64
        row_starts = np.zeros(len(patches) + 1, index_dtype)
        np.cumsum(np.concatenate(count_batches), out=row_starts[1:])
        shape = (len(patches), self.atom_count)
        return csr_array((coefficients, atom_indices, row_starts), shape=shape)

    def _encode_batch(
        self, patches: np.ndarray, start: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nonzero counts, atom indices and coefficients of the batch at row `start`."""
        batch = np.ascontiguousarray(patches[start : start + _PATCH_BATCH_SIZE], np.float32).view()
        batch.flags.writeable = False  # one kernel signature for writable and read-only input
        nonzero_counts = np.empty(len(batch), np.int32)
        padded_codes = (nonzero_counts, self._index_rows, self._coefficient_rows)
        invalid_index = self._solve_lasso(*self._workspace, batch, self._penalty, *padded_codes)
        if invalid_index >= 0:
            raise InputError(
                f"Row {start + invalid_index} of `patches` has NaN or infinite values, or its "
                "squared norm overflows float32; expected finite values."
            )
        entry_count = nonzero_counts.sum()
        atom_indices = np.empty(entry_count, np.int32)
        coefficients = np.empty(entry_count, np.float32)
        _pack_rows(*padded_codes, 1 / self._scale, atom_indices, coefficients)
        return nonzero_counts, atom_indices, coefficients


def _to_real_matrix(values: ArrayLike, parameter_name: str) -> np.ndarray:
    matrix = np.asarray(values)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
        raise InputError(
            f"`{parameter_name}` must be a 2-D array of real numbers; got dtype {matrix.dtype} "
            f"and shape {matrix.shape}."
        )
    return matrix


def _check_dictionary(dictionary: np.ndarray) -> None:
    if dictionary.size == 0:
        raise InputError(f"`dictionary` must not be empty; got shape {dictionary.shape}.")
    if not np.isfinite(dictionary).all():
        invalid_index = np.isfinite(dictionary).all(axis=1).argmin()
        raise InputError(
            f"Row {invalid_index} of `dictionary` has NaN or infinite values; "
            "expected finite values."
        )
    if len(dictionary) > MAX_ATOM_COUNT:
        raise InputError(
            f"`dictionary` must have at most {MAX_ATOM_COUNT:,} atoms; got {len(dictionary):,}."
        )


def _compute_dictionary_scale(dictionary: np.ndarray) -> float:
    """Return the largest atom norm, or 1 if all atoms are zero."""
    squared_norms = np.einsum("kp,kp->k", dictionary, dictionary, dtype=np.float64)
    scale = float(np.sqrt(squared_norms.max())) or 1.0
    if not _MIN_ATOM_NORM < scale < _MAX_ATOM_NORM:
        raise InputError(
            f"The largest atom norm in `dictionary` must be between {_MIN_ATOM_NORM:g} and "
            f"{_MAX_ATOM_NORM:g}, so that the codes fit in float32; got {scale:.1g}."
        )
    return scale


@compile_kernel
def _pack_rows(
    nonzero_counts: np.ndarray,
    index_rows: np.ndarray,
    coefficient_rows: np.ndarray,
    gain: float,
    atom_indices: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Concatenate the valid entries of the padded rows, and multiply the coefficients by `gain`."""
    entry_index = 0
    for row in range(len(nonzero_counts)):
        for i in range(nonzero_counts[row]):
            atom_index = index_rows[row, i]
            coefficient = gain * coefficient_rows[row, i]
            atom_indices[entry_index] = atom_index
            coefficients[entry_index] = coefficient
            entry_index += 1
