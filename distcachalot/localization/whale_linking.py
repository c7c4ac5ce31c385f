"""Join fixes into one track per whale."""

import numpy as np
import pandas as pd

from distcachalot.core.track import Track
from distcachalot.localization.track_cleaning import split_at_jumps

NO_WHALE = -1
_MAX_PAUSE_SECONDS = 150.0
_MIN_INTERVAL_SECONDS = 0.1  # closer clicks are from two whales
_MAX_SPEED_METRES_PER_SECOND = 2.5
_GATE_STDS = 3.0
_MIN_GATE_METRES = 15.0
_MIN_FIX_COUNT = 5  # fewer are probably false matches


def link_fixes(times: np.ndarray, positions: np.ndarray, stds: np.ndarray) -> np.ndarray:
    """Return each fix's whale index, in order of first appearance, or `NO_WHALE`.

    `times` must be increasing. A fix joins the track that explains it best, of those from whose
    last fix it can be reached.
    """
    track_ids = np.empty(len(times), int)
    errors = np.linalg.norm(stds, axis=1)
    last_fixes, fix_counts = np.empty((2, 0), int)
    for fix in range(len(times)):
        is_open = times[fix] - times[last_fixes] <= _MAX_PAUSE_SECONDS
        last_fixes, fix_counts = last_fixes[is_open], fix_counts[is_open]
        elapsed = times[fix] - times[last_fixes]
        distances = np.linalg.norm(positions[last_fixes] - positions[fix], axis=1)
        gates = _MIN_GATE_METRES + _MAX_SPEED_METRES_PER_SECOND * elapsed
        gates += _GATE_STDS * np.hypot(errors[fix], errors[last_fixes]) / np.sqrt(3)
        # The negative log density of a normal distribution in three dimensions, to a constant.
        costs = 2 * (distances / gates) ** 2 + 3 * np.log(gates) + 3 * (fix_counts < _MIN_FIX_COUNT)
        costs[(distances > gates) | (elapsed < _MIN_INTERVAL_SECONDS)] = np.inf
        if np.isfinite(costs).any():
            index = costs.argmin()
            track_ids[fix] = track_ids[last_fixes[index]]
            last_fixes[index] = fix
            fix_counts[index] += 1
        else:
            track_ids[fix] = fix
            last_fixes, fix_counts = np.append(last_fixes, fix), np.append(fix_counts, 1)
    is_kept = np.bincount(track_ids)[track_ids] >= _MIN_FIX_COUNT
    whale_indices = np.full(len(times), NO_WHALE)
    whale_indices[is_kept] = np.unique(track_ids[is_kept], return_inverse=True)[1]
    return whale_indices


def find_outliers(
    times: np.ndarray, positions: np.ndarray, whale_indices: np.ndarray
) -> np.ndarray:
    """Return whether each fix is on no track, or is one that `label` would leave out of its own."""
    is_outlier = np.ones(len(times), bool)
    for whale_index, rows in pd.Series(whale_indices).groupby(whale_indices).indices.items():
        previous_count = 0
        while whale_index != NO_WHALE and len(rows) != previous_count:
            previous_count = len(rows)
            pieces = split_at_jumps(Track(times[rows], positions[rows]))
            rows = rows[np.isin(times[rows], [time for piece in pieces for time in piece.times])]
        is_outlier[rows] = whale_index == NO_WHALE
    return is_outlier
