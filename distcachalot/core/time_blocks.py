"""Blocks of time with margins, so that memory does not grow with the deployment."""

import numpy as np

# Blocks start at multiples of this, so that a result does not depend on distant clicks.
_BLOCK_SECONDS = 600.0
_MARGIN_SECONDS = 60.0


def find_block_edges(sorted_seconds: np.ndarray) -> np.ndarray:
    """Return a row of indices for each block with clicks: start, core start, core stop and stop."""
    block_starts = np.unique(sorted_seconds // _BLOCK_SECONDS) * _BLOCK_SECONDS
    offsets = [-_MARGIN_SECONDS, 0, _BLOCK_SECONDS, _BLOCK_SECONDS + _MARGIN_SECONDS]
    return np.searchsorted(sorted_seconds, block_starts[:, None] + offsets)
