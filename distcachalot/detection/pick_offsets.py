"""The search for a time offset by which many picks miss their impulses."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtrc

MAX_OFFSET_SECONDS = 10.0
_MIN_PICK_COUNT = 3
_MAX_SAMPLED_PICK_COUNT = 500
_MAX_CHANCE_PROBABILITY = 0.01  # that unrelated impulses agree as well on some offset


def find_shared_offsets(
    windows: np.ndarray, onsets: np.ndarray, group_ids: Sequence[np.ndarray]
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each offset in seconds, with the rows of the picks that it explains.

    Parameters
    ----------
    windows : numpy.ndarray
        Shape (pick, 2): the start and stop in seconds of each pick that has no impulse.
    onsets : numpy.ndarray
        The sorted times of the impulses that no pick has.
    group_ids : sequence of numpy.ndarray
        Partitions of the picks, from the coarsest to that by file.
    """
    is_explained = np.zeros(len(windows), bool)
    for ids in group_ids:
        remaining_rows = np.flatnonzero(~is_explained)
        for indices in pd.Series(remaining_rows).groupby(ids[remaining_rows]).indices.values():
            rows = remaining_rows[indices]
            if len(rows) < _MIN_PICK_COUNT:
                continue
            stride = -(-len(rows) // _MAX_SAMPLED_PICK_COUNT)
            offset_seconds = _estimate_offset(windows[rows[::stride]], onsets)
            if offset_seconds is None:
                continue
            starts, stops = np.searchsorted(onsets, windows[rows] + offset_seconds).T
            has_impulse = pd.Series(stops > starts)
            # A few picks of any other file have an impulse there by chance.
            has_impulse &= has_impulse.groupby(group_ids[-1][rows]).transform("mean") >= 0.5
            if has_impulse.sum() >= _MIN_PICK_COUNT:
                is_explained[rows[has_impulse]] = True
                yield offset_seconds, rows[has_impulse]


def _estimate_offset(windows: np.ndarray, onsets: np.ndarray) -> float | None:
    """Return the offset that puts an impulse into most `windows`, unless chance explains it."""
    reaches = windows + np.array([-MAX_OFFSET_SECONDS, MAX_OFFSET_SECONDS])
    first_indices, stop_indices = np.searchsorted(onsets, reaches).T
    counts = stop_indices - first_indices
    if counts.sum() < _MIN_PICK_COUNT:
        return None
    rows = np.repeat(np.arange(len(windows)), counts)
    pair_onsets = onsets[np.arange(len(rows)) + (stop_indices - np.cumsum(counts))[rows]]
    # Each pair of a pick and an impulse votes for an interval of offsets.
    lows, highs = pair_onsets - windows[rows, 1], pair_onsets - windows[rows, 0]
    # A pick votes once, although its window can hold several impulses.
    lows[1:] = np.where(rows[1:] == rows[:-1], np.maximum(lows[1:], highs[:-1]), lows[1:])
    edges = np.concatenate([highs, lows])
    order = np.argsort(edges, kind="stable")
    votes = np.cumsum(np.where(order < len(highs), -1, 1))[:-1]
    vote_count = votes.max()
    probability = min((highs - lows).sum() / (2 * MAX_OFFSET_SECONDS * len(windows)), 1)
    chance_probability = len(rows) * bdtrc(vote_count - 2, len(windows) - 1, probability)
    if 2 * vote_count < len(windows) or not chance_probability < _MAX_CHANCE_PROBABILITY:
        return None
    # A regular train also fits at other multiples of its interval.
    centres = (edges[order][:-1] + edges[order][1:])[votes == vote_count] / 2
    return float(centres[np.abs(centres).argmin()])
