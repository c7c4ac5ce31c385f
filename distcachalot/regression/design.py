"""The design matrix X, cached in row blocks, and the products shared by all folds and all C."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import get_blas_funcs

ROW_BLOCK_SIZE = 1024
_MAX_FLOAT64_SYSTEM_SIZE = 600  # larger systems are solved in float32, for speed and memory
# A fold uses only a submatrix of XXᵀ, so XXᵀ is preferred even if it is slightly larger than XᵀX.
_MAX_GRAM_SIZE_RATIO = 1.5
_MAX_OVERSIZED_GRAM_ROW_COUNT = 16384


def is_gram_preferred(row_count: int, feature_count: int) -> bool:
    """Return whether to solve with the Gram matrix XXᵀ instead of the covariance matrix XᵀX."""
    if row_count <= feature_count:
        return True
    return row_count <= min(_MAX_GRAM_SIZE_RATIO * feature_count, _MAX_OVERSIZED_GRAM_ROW_COUNT)


class ArrayMapping(Protocol):
    """Storage for arrays by key, such as a dict or a cache on disk."""

    def __getitem__(self, key: str, /) -> np.ndarray: ...

    def __setitem__(self, key: str, values: np.ndarray, /) -> None: ...


@dataclass(frozen=True)
class DesignMatrix:
    """X = (features − offset) · gains, with shape (row_count, feature_count).

    Every `rows` argument holds row indices in ascending order.
    """

    cache: ArrayMapping
    row_count: int
    feature_count: int
    offset: np.ndarray  # (feature,): prevents cancellation in sums of products
    gains: np.ndarray  # (feature,)
    scale: float = 1.0  # the mean squared norm of a centered row

    @property
    def row_block_count(self) -> int:
        return math.ceil(self.row_count / ROW_BLOCK_SIZE)

    @property
    def is_dual(self) -> bool:
        return is_gram_preferred(self.row_count, self.feature_count)

    @property
    def solver_dtype(self) -> type[np.floating]:
        system_size = self.row_count if self.is_dual else self.feature_count
        return np.float64 if system_size <= _MAX_FLOAT64_SYSTEM_SIZE else np.float32

    def store_row_block(self, block_index: int, features: np.ndarray) -> tuple[np.ndarray, float]:
        """Store `features` as a row block of X. Return its column sums and its sum of squares."""
        block = ((features - self.offset) * self.gains).astype(np.float32, copy=False)
        self.cache[f"rows-{block_index}"] = block
        squared_norms = np.einsum("ij,ij->i", block, block)
        return block.sum(axis=0, dtype=float), squared_norms.sum(dtype=float)

    def store_gram_band(self, block_index: int) -> None:
        """Store the rows of the lower triangle of XXᵀ that belong to one row block."""
        block = self._load_row_block(block_index).astype(self.solver_dtype, copy=False)
        self.cache[f"gram-{block_index}"] = np.hstack(
            [block @ self._load_row_block(index).T for index in range(block_index + 1)]
        )

    def store_moments(self, key: str, rows: np.ndarray) -> None:
        """Store the upper triangle of XᵀX and the column sums of X, over `rows`, under `key`."""
        moments = np.zeros((self.feature_count, self.feature_count), self.solver_dtype, order="F")
        column_sums = np.zeros(self.feature_count)
        syrk = get_blas_funcs("syrk", [moments])
        for block_index, _, block_rows in self._iterate_row_blocks(rows):
            block = self._load_row_block(block_index)[block_rows]
            block = block.astype(self.solver_dtype, copy=False)
            moments = syrk(1, block.T, 1, moments, overwrite_c=True)
            column_sums += block.sum(axis=0, dtype=float)
        self.cache[f"moments-{key}"] = moments
        self.cache[f"sum-{key}"] = column_sums

    def compute_centered_gram(self, rows: np.ndarray) -> np.ndarray:
        """Return the upper triangle of the Gram matrix of X[rows] after centering its columns."""
        row_count = len(rows)
        gram = np.zeros((row_count, row_count), self.solver_dtype)
        for block_index, row_slice, block_rows in self._iterate_row_blocks(rows):
            band = self.cache[f"gram-{block_index}"]
            columns = rows[: row_slice.stop]
            gram[row_slice, : row_slice.stop] = band[block_rows].take(columns, axis=1)
        symv, syr2 = get_blas_funcs(["symv", "syr2"], [gram])
        ones = np.ones(row_count, gram.dtype)
        row_means = symv(1 / row_count, gram.T, ones)
        # Centering gives the constant vector the eigenvalue 0. No right-hand side has a component
        # along it, so that eigenvalue is raised to `scale`.
        shift = (row_means.mean() + self.scale / row_count) / 2
        return syr2(-1, row_means - shift, ones, a=gram.T, overwrite_a=True)

    def compute_covariance(self, moment_keys: list[str], row_count: int) -> np.ndarray:
        """Return the upper triangle of the centered XᵀX over the rows of `moment_keys`."""
        moments = np.array(self.cache[f"moments-{moment_keys[0]}"], order="F")
        for key in moment_keys[1:]:
            moments += self.cache[f"moments-{key}"]
        column_sums = sum(self.cache[f"sum-{key}"] for key in moment_keys)
        syr = get_blas_funcs("syr", [moments])
        return syr(-1 / row_count, column_sums, a=moments, overwrite_a=True)

    def compute_product(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return X[rows] @ `weights`."""
        weights = weights.astype(np.float32)
        block_products = [
            (self._load_row_block(block_index) @ weights)[block_rows]
            for block_index, _, block_rows in self._iterate_row_blocks(rows)
        ]
        return np.concatenate(block_products, dtype=float)

    def compute_transposed_product(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return X[rows]ᵀ @ `values`."""
        column_count = values.shape[1]
        product = np.zeros((column_count, self.feature_count))
        for block_index, row_slice, block_rows in self._iterate_row_blocks(rows):
            block = self._load_row_block(block_index)
            padded_values = np.zeros((column_count, len(block)), np.float32)
            padded_values[:, block_rows] = values[row_slice].T
            product += padded_values @ block
        return product.T

    def _load_row_block(self, block_index: int) -> np.ndarray:
        return self.cache[f"rows-{block_index}"]

    def _iterate_row_blocks(self, rows: np.ndarray) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Yield (block index, slice of `rows`, indices within the block) for each block in use."""
        edges = np.searchsorted(rows, np.arange(self.row_block_count + 1) * ROW_BLOCK_SIZE)
        for block_index in np.flatnonzero(np.diff(edges)).tolist():
            row_slice = slice(edges[block_index], edges[block_index + 1])
            yield block_index, row_slice, rows[row_slice] - block_index * ROW_BLOCK_SIZE
