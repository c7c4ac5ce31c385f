"""Select the multipath fixes that are reliable enough to train on."""

import numpy as np
import pandas as pd

from distcachalot.localization.whale_linking import NO_WHALE, link_fixes

_MAX_RELATIVE_WIDTH = 0.4  # of the interval of the range
_STEP_STD_METRES = 10.0  # between fixes; the site's error is common to both


def find_label_bouts(
    records: np.ndarray, seconds: np.ndarray, hydrophones: np.ndarray
) -> np.ndarray:
    """Return the index of the first click of each click's bout, or `NO_WHALE` for no label.

    A bout is a series of narrow fixes on one hydrophone that one whale could have swum through, so
    it spans the pauses between click trains. `records` have `ESTIMATE_DTYPE`.
    """
    ranges, lows, highs = records["range"].T
    order = np.flatnonzero(highs - lows <= _MAX_RELATIVE_WIDTH * ranges)
    order = order[np.argsort(seconds[order], kind="stable")]
    first_clicks = np.full(len(records), NO_WHALE)
    for indices in pd.Series(order).groupby(hydrophones[order]).indices.values():
        rows = order[indices]
        positions = np.column_stack([ranges[rows], records["depth"][rows, 0]])
        bouts = link_fixes(seconds[rows], positions, np.full_like(positions, _STEP_STD_METRES))
        rows, bouts = rows[bouts != NO_WHALE], bouts[bouts != NO_WHALE]
        first_clicks[rows] = rows[np.unique(bouts, return_index=True)[1]][bouts]
    return first_clicks
