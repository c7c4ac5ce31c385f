"""Screening of atoms by their correlation with a residual, in 8-bit integers with an error bound.

An atom d and a residual r are scaled and quantized to d̃ and r̃. The atom's score is d̃·r̃, and

    |d̃·r̃ − d·r| ≤ ‖d̃ − d‖‖r̃‖ + ‖d‖‖r̃ − r‖,

which is about 4% of ‖d‖‖r‖ at p = 128.
"""

from typing import NamedTuple

import numpy as np

from distcachalot._compat.numba_intrinsics import (
    broadcast_scalar,
    compute_tagged_magnitude,
    load_vector,
    reduce_maximum,
    select_maximum,
    store_vector,
)
from distcachalot._compat.numba_kernels import compile_inline
from distcachalot.sparse.solver.products import correlate_all_atoms, pack_panels
from distcachalot.sparse.solver.simd import allocate_aligned_zeros, compute_tag_mask

MAX_CANDIDATE_COUNT = 32
MAX_ATOM_COUNT = MAX_CANDIDATE_COUNT * 2**15  # the tag of an int16 score has at most 15 bits
_MAX_INT8 = 127  # the quantized value of an atom entry of 1
_MAX_INT16 = 2**15 - 1
_ZERO_POINT = 128  # makes the bytes of the atoms unsigned, as `accumulate_product` requires
_EXCLUDED_SCORE = -(2**15)  # the only int16 whose absolute value is negative
_INT16_DUPLICATION_FACTOR = 0x10001  # copies 16 bits into both halves of an int32 lane


class Screen(NamedTuple):
    """The quantized atoms, and the quantized residual and scores of every slot."""

    panels: np.ndarray  # a lane has two bytes of one atom, and the same two of the next atom
    max_atom_error: float  # the maximum of ‖d̃ − d‖
    max_residual_norm: float  # after scaling, so that the scores fit in int16
    tag_mask: int
    # One entry per slot.
    quantized_residuals: np.ndarray  # (slot, p / 2): a lane has two bytes of r̃, duplicated
    offsets: np.ndarray  # cancel the zero point
    score_scales: np.ndarray  # the score of a correlation of 1
    error_bounds: np.ndarray  # of a score
    scores: np.ndarray  # (slot, k)
    score_pairs: np.ndarray  # int32 view of `scores`
    # Scratch arrays.
    residual_bytes: np.ndarray  # (p,)
    residual_byte_pairs: np.ndarray  # uint16 view of `residual_bytes`
    max_scores: np.ndarray  # (MAX_CANDIDATE_COUNT,)


def create_screen(atoms: np.ndarray, patch_length: int, slot_count: int) -> Screen:
    """Quantize zero-padded `atoms` (k, p) of at most unit norm."""
    atom_count, padded_length = atoms.shape
    scaled_atoms = atoms * _MAX_INT8
    quantized_atoms = np.rint(scaled_atoms)
    atom_bytes = (quantized_atoms + _ZERO_POINT).astype(np.uint8)
    byte_pairs = atom_bytes.view(np.uint16)[:, : (patch_length + 1) // 2]
    atom_pairs = np.ascontiguousarray(byte_pairs.T).view(np.int32).T
    atom_errors = np.subtract(scaled_atoms, quantized_atoms, out=scaled_atoms)
    max_atom_error = float(np.einsum("kp,kp->k", atom_errors, atom_errors).max()) ** 0.5
    max_quantized_norm = _MAX_INT16 / (_MAX_INT8 + max_atom_error + 1)
    # Rounding adds at most √p / 2 to a norm, and at most doubles it.
    max_residual_norm = max(max_quantized_norm - patch_length**0.5 / 2, max_quantized_norm / 2)
    scores = allocate_aligned_zeros((slot_count, atom_count), np.int16)
    residual_bytes = allocate_aligned_zeros((padded_length,), np.int8)
    return Screen(
        panels=pack_panels(atom_pairs),
        max_atom_error=max_atom_error,
        max_residual_norm=max_residual_norm,
        tag_mask=compute_tag_mask(atom_count // MAX_CANDIDATE_COUNT),
        quantized_residuals=allocate_aligned_zeros((slot_count, padded_length // 2), np.int32),
        offsets=np.zeros(slot_count, np.int32),
        score_scales=np.zeros(slot_count),
        error_bounds=np.zeros(slot_count),
        scores=scores,
        score_pairs=scores.view(np.int32),
        residual_bytes=residual_bytes,
        residual_byte_pairs=residual_bytes.view(np.uint16),
        max_scores=allocate_aligned_zeros((MAX_CANDIDATE_COUNT,), np.int16),
    )


@compile_inline
def score_atoms(screen: Screen, residuals: np.ndarray) -> None:
    """Compute `screen.scores` (slot, k) for `residuals` (slot, p)."""
    for slot in range(len(residuals)):
        _quantize_residual(screen, slot, residuals[slot])
    correlate_all_atoms(
        screen.quantized_residuals, screen.panels, screen.offsets, screen.score_pairs
    )


@compile_inline
def exclude_atom(screen: Screen, slot: int, atom_index: int) -> None:
    """Exclude an atom from `select_candidates` until the next call of `score_atoms`."""
    screen.scores[slot, atom_index] = _EXCLUDED_SCORE


@compile_inline
def select_candidates(screen: Screen, slot: int, penalty: float, candidates: np.ndarray) -> int:
    """Write the indices of atoms that may exceed `penalty` to `candidates`, and return the count.

    For every atom index modulo MAX_CANDIDATE_COUNT, only the atom with the largest absolute score
    is considered. The selected atoms are excluded from later calls.
    """
    max_scores = broadcast_scalar(np.int16(_EXCLUDED_SCORE), MAX_CANDIDATE_COUNT)
    for row in range(screen.scores.shape[1] // MAX_CANDIDATE_COUNT):
        scores = load_vector(screen.scores, (slot, row * MAX_CANDIDATE_COUNT), MAX_CANDIDATE_COUNT)
        magnitudes = compute_tagged_magnitude(scores, row, screen.tag_mask)
        max_scores = select_maximum(max_scores, magnitudes)
    store_vector(screen.max_scores, 0, max_scores)
    threshold = penalty * screen.score_scales[slot] - screen.error_bounds[slot] - screen.tag_mask
    min_score = int(min(max(threshold, 0), -_EXCLUDED_SCORE))
    if reduce_maximum(max_scores) < min_score:
        return 0
    candidate_count = 0
    for i in range(MAX_CANDIDATE_COUNT):
        atom_index = (screen.max_scores[i] & screen.tag_mask) * MAX_CANDIDATE_COUNT + i
        candidates[np.uint64(candidate_count)] = atom_index
        candidate_count += screen.max_scores[i] >= min_score
    for i in range(candidate_count):
        exclude_atom(screen, slot, candidates[i])
    return candidate_count


@compile_inline
def _quantize_residual(screen: Screen, slot: int, residual: np.ndarray) -> None:
    # Nonzero initial values keep the gain finite for a zero residual.
    squared_norm = np.float32(1e-30)
    max_pair_sum = np.float32(1e-15)
    for i in range(len(residual)):
        squared_norm += residual[i] * residual[i]
    for i in range(len(residual) // 2):
        max_pair_sum = max(max_pair_sum, abs(residual[2 * i]) + abs(residual[2 * i + 1]))
    norm_gain_limit = screen.max_residual_norm / np.sqrt(squared_norm)
    pair_gain_limit = _MAX_INT8 / max_pair_sum  # so that no pair of products saturates
    gain = np.float32(min(norm_gain_limit, pair_gain_limit))
    entry_sum = quantized_squared_norm = squared_error = np.float32(0)
    for i in range(len(residual)):
        entry = np.rint(residual[i] * gain)
        screen.residual_bytes[i] = np.int32(entry)
        entry_sum += entry
        quantized_squared_norm += entry * entry
        squared_error += (entry - residual[i] * gain) ** 2
    for i in range(len(residual) // 2):
        lane = screen.residual_byte_pairs[i] * _INT16_DUPLICATION_FACTOR
        screen.quantized_residuals[slot, i] = lane
    screen.offsets[slot] = (-_ZERO_POINT * int(entry_sum) & 0xFFFF) * _INT16_DUPLICATION_FACTOR
    screen.score_scales[slot] = gain * _MAX_INT8
    atom_term = screen.max_atom_error * np.sqrt(quantized_squared_norm)
    residual_term = _MAX_INT8 * np.sqrt(squared_error)
    screen.error_bounds[slot] = atom_term + residual_term + 1  # the 1 covers float32 rounding
