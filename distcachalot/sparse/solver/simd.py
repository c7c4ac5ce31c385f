"""SIMD vector widths and the memory layout that the solver's kernels require.

The inner loops have a few dozen iterations, which an auto-vectorized loop would spend in its
prologue. The kernels therefore use the explicit vectors of `_compat.numba_intrinsics`. Those check
no bounds, so arrays come from `allocate_aligned_zeros`, with rows padded to whole vectors.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from distcachalot._compat.numba_vectors import get_cpu_features

HAS_AVX512 = "+avx512bw" in get_cpu_features()
FLOAT32_LANE_COUNT = 16 if HAS_AVX512 else 8  # in one register
FLOAT64_LANE_COUNT = FLOAT32_LANE_COUNT // 2
# Four or eight registers, whose independent sums hide the latency of a multiply-add.
WIDE_LANE_COUNT = 64
# Four vectors of this width occupy half of the registers.
PANEL_LANE_COUNT = 64 if HAS_AVX512 else 16

_CACHE_LINE_BYTES = 64


def round_up_to_multiple(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Allocate zeros that start on a cache line, so that no register load crosses a line."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def compute_tag_mask(index_count: int) -> int:
    """Return the mask of the low bits that can store any index below `index_count`."""
    return (1 << (index_count - 1).bit_length()) - 1
