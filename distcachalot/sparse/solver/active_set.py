"""The active-set updates of the Lasso solver.

The objective is ½‖z − αD‖² + λ‖α‖₁, for a patch z (p,), atoms D (k, p) and a code α (k,).

Invariant: the coefficients are the exact optimum over the active atoms, so every active atom has a
correlation of ±λ with the residual. `activate_atom` adds an atom whose correlation exceeds λ and
restores the invariant. Every call decreases the objective, so no active set recurs. This is
Goldfarb and Idnani's method, applied to the dual of the Lasso.
"""

from typing import NamedTuple

import numpy as np

from distcachalot._compat.numba_intrinsics import (
    accumulate_product,
    broadcast_scalar,
    create_zero_vector,
    load_vector,
    store_vector,
)
from distcachalot._compat.numba_kernels import compile_inline
from distcachalot.sparse.solver.simd import (
    FLOAT64_LANE_COUNT,
    WIDE_LANE_COUNT,
    allocate_aligned_zeros,
    round_up_to_multiple,
)

# An atom at a smaller angle to the span of the active atoms is treated as linearly dependent.
_MIN_SQUARED_SINE = 1e-10
# The accepted violation of |dᵀr| ≤ λ, relative to the patch norm: about ten float32 roundings.
_RELATIVE_TOLERANCE = 2e-6
_MAX_FLOAT64_LANE_COUNT = 8


class ActiveSets(NamedTuple):
    """One active set per slot.

    The first `size` entries of a slot's row are valid, and the caller stores `size`. The shapes
    exclude padding.
    """

    atom_indices: np.ndarray  # (slot, capacity)
    signs: np.ndarray  # (slot, capacity)
    coefficients: np.ndarray  # (slot, capacity)
    # (slot, capacity, capacity), in float64 because similar atoms make it ill-conditioned.
    inverse_gram: np.ndarray
    gram_column: np.ndarray  # (capacity,) scratch: products of the entering and the active atoms
    direction: np.ndarray  # (capacity,) scratch
    capacity: int


def allocate_active_sets(slot_count: int, capacity: int) -> ActiveSets:
    # The extra vector lets a store overrun the valid entries, and prevents cache aliasing of rows.
    width = round_up_to_multiple(capacity + 1, _MAX_FLOAT64_LANE_COUNT) + _MAX_FLOAT64_LANE_COUNT
    return ActiveSets(
        atom_indices=allocate_aligned_zeros((slot_count, width), np.uint32),
        signs=allocate_aligned_zeros((slot_count, width), np.float64),
        coefficients=allocate_aligned_zeros((slot_count, width), np.float64),
        inverse_gram=allocate_aligned_zeros((slot_count, capacity + 1, width), np.float64),
        gram_column=allocate_aligned_zeros((width,), np.float32),
        direction=allocate_aligned_zeros((width,), np.float64),
        capacity=capacity,
    )


@compile_inline
def compute_tolerance(active_sets: ActiveSets, patch_norm: float, step_count: int) -> float:
    """Return the accepted excess of a correlation over λ.

    It grows slowly with `step_count`, so that rounding cannot make tied atoms cycle indefinitely.
    """
    step_ratio = step_count / (32 * active_sets.capacity + 256)
    return _RELATIVE_TOLERANCE * patch_norm * (1 + step_ratio * step_ratio)


@compile_inline
def activate_atom(
    active_sets: ActiveSets,
    slot: int,
    size: int,
    atom_index: int,
    correlation: float,
    squared_norm: float,
    penalty: float,
) -> int:
    """Add an atom to the active set, and return the new size.

    `active.gram_column` must contain its products with the active atoms. Its coefficient grows
    while the others move along `active.direction`, which holds their correlations at ±λ. An atom
    whose coefficient reaches zero first is removed, and the step continues. This also admits an
    atom that is in the span of the active atoms.
    """
    sign = 1.0 if correlation > 0 else -1.0
    excess = abs(correlation) - penalty
    magnitude = 0.0
    while True:
        # The distance is from the span of the active atoms.
        squared_distance = squared_norm - _project_onto_span(active_sets, slot, size)
        squared_distance = squared_distance if size < active_sets.capacity else 0.0
        squared_distance = max(squared_distance, _MIN_SQUARED_SINE * squared_norm)
        step, leaving_index = _limit_step(active_sets, slot, size, sign, excess / squared_distance)
        if leaving_index < 0 and size == active_sets.capacity:
            return size  # the excess was rounding error
        for i in range(0, size, FLOAT64_LANE_COUNT):
            signed_step = broadcast_scalar(-sign * step, FLOAT64_LANE_COUNT)
            direction = load_vector(active_sets.direction, i, FLOAT64_LANE_COUNT)
            coefficients = load_vector(active_sets.coefficients, (slot, i), FLOAT64_LANE_COUNT)
            coefficients = accumulate_product(signed_step, direction, coefficients)
            store_vector(active_sets.coefficients, (slot, i), coefficients)
        magnitude += step
        if leaving_index < 0:
            break
        excess -= step * squared_distance
        size = _deactivate_atom(active_sets, slot, size, leaving_index)
    _extend_inverse_gram(active_sets, slot, size, squared_distance)
    coefficient = sign * magnitude
    active_sets.atom_indices[slot, size] = atom_index
    active_sets.signs[slot, size] = sign
    active_sets.coefficients[slot, size] = coefficient
    return size + 1


@compile_inline
def subtract_active_rows(
    active_sets: ActiveSets,
    slot: int,
    size: int,
    vector: np.ndarray,
    matrix: np.ndarray,
    column: int,
) -> np.ndarray:
    """Return ``vector - α @ matrix[:, column : column + WIDE_LANE_COUNT]``, for `matrix` (k, n)."""
    for i in range(size):
        weight = broadcast_scalar(np.float32(-active_sets.coefficients[slot, i]), WIDE_LANE_COUNT)
        entries = load_vector(matrix, (active_sets.atom_indices[slot, i], column), WIDE_LANE_COUNT)
        vector = accumulate_product(weight, entries, vector)
    return vector


@compile_inline
def write_code(
    active_sets: ActiveSets,
    slot: int,
    size: int,
    atom_indices: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Copy the active set to the first `size` entries of `atom_indices` and `coefficients`."""
    for i in range(size):
        atom_index = active_sets.atom_indices[slot, i]
        coefficient = active_sets.coefficients[slot, i]
        atom_indices[i] = atom_index
        coefficients[i] = coefficient


@compile_inline
def _project_onto_span(active_sets: ActiveSets, slot: int, size: int) -> float:
    """Set ``direction = inverse_gram @ gram_column``, and return the projection's squared norm."""
    for column in range(0, size, FLOAT64_LANE_COUNT):
        sums = create_zero_vector(active_sets.direction, FLOAT64_LANE_COUNT)
        for i in range(size):
            weight = broadcast_scalar(np.float64(active_sets.gram_column[i]), FLOAT64_LANE_COUNT)
            entries = load_vector(active_sets.inverse_gram, (slot, i, column), FLOAT64_LANE_COUNT)
            sums = accumulate_product(weight, entries, sums)
        store_vector(active_sets.direction, column, sums)
    squared_norm = 0.0
    for i in range(size):
        squared_norm += active_sets.gram_column[i] * active_sets.direction[i]
    return squared_norm


@compile_inline
def _limit_step(
    active_sets: ActiveSets, slot: int, size: int, sign: float, step: float
) -> tuple[float, int]:
    """Shorten `step` so that no coefficient changes sign.

    Return the step, and the index in the active set of the coefficient that reaches zero, or −1.
    """
    leaving_index = -1
    for i in range(size):
        shrink_rate = sign * active_sets.signs[slot, i] * active_sets.direction[i]
        magnitude = abs(active_sets.coefficients[slot, i])
        if step * shrink_rate > magnitude:
            step = magnitude / shrink_rate
            leaving_index = i
    return step, leaving_index


@compile_inline
def _add_outer_product(active_sets: ActiveSets, slot: int, size: int, factor: float) -> None:
    """Add ``factor * outer(direction, direction)`` to `active.inverse_gram`."""
    for column in range(0, size, FLOAT64_LANE_COUNT):
        direction = load_vector(active_sets.direction, column, FLOAT64_LANE_COUNT)
        for i in range(size):
            weight = broadcast_scalar(factor * active_sets.direction[i], FLOAT64_LANE_COUNT)
            entries = load_vector(active_sets.inverse_gram, (slot, i, column), FLOAT64_LANE_COUNT)
            entries = accumulate_product(weight, direction, entries)
            store_vector(active_sets.inverse_gram, (slot, i, column), entries)


@compile_inline
def _extend_inverse_gram(
    active_sets: ActiveSets, slot: int, size: int, squared_distance: float
) -> None:
    """Append the row and column of the entering atom, by block matrix inversion."""
    factor = 1 / squared_distance
    _add_outer_product(active_sets, slot, size, factor)
    for i in range(size):
        entry = -factor * active_sets.direction[i]
        active_sets.inverse_gram[slot, i, size] = entry
        active_sets.inverse_gram[slot, size, i] = entry
    active_sets.inverse_gram[slot, size, size] = factor


@compile_inline
def _deactivate_atom(active_sets: ActiveSets, slot: int, size: int, leaving_index: int) -> int:
    """Replace the entry at `leaving_index` with the last entry, and return the new size."""
    for column in range(0, size, FLOAT64_LANE_COUNT):
        row = load_vector(
            active_sets.inverse_gram, (slot, leaving_index, column), FLOAT64_LANE_COUNT
        )
        store_vector(active_sets.direction, column, row)
    _add_outer_product(active_sets, slot, size, -1 / active_sets.direction[leaving_index])
    last_index = size - 1
    for column in range(0, size, FLOAT64_LANE_COUNT):
        row = load_vector(active_sets.inverse_gram, (slot, last_index, column), FLOAT64_LANE_COUNT)
        store_vector(active_sets.inverse_gram, (slot, leaving_index, column), row)
    for i in range(last_index):
        active_sets.inverse_gram[slot, i, leaving_index] = active_sets.inverse_gram[
            slot, i, last_index
        ]
    active_sets.atom_indices[slot, leaving_index] = active_sets.atom_indices[slot, last_index]
    active_sets.signs[slot, leaving_index] = active_sets.signs[slot, last_index]
    active_sets.coefficients[slot, leaving_index] = active_sets.coefficients[slot, last_index]
    active_sets.gram_column[leaving_index] = active_sets.gram_column[last_index]
    return last_index
