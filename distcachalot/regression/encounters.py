"""Encounters: the clicks that belong together because of their times.

A unit is a whale or a group. All arrays have one value per click, and an unknown time is NaN.
"""

import numpy as np
import pandas as pd

from distcachalot.core.names import UNKNOWN_ID
from distcachalot.regression.linkage import count_clicks_by_id, has_id_in_several_folds, merge_ids
from distcachalot.regression.splits import MAX_CELL_COUNT, MAX_TRAVEL_SECONDS, MIN_CELL_COUNT

_MAX_BOUT_PAUSE_SECONDS = 30.0
_MAX_ENCOUNTER_FRACTION = 2 / 3  # of the clicks; a larger encounter leaves little to train on
_PREFERRED_MAX_OMITTED_FRACTION = 1 / 4
_MAX_OMITTED_FRACTION = 1 / 2


def split_at_silences(seconds: np.ndarray, min_silence_seconds: float) -> np.ndarray:
    """Return an ID for each period between silences on all hydrophones."""
    sorted_seconds = np.sort(seconds)
    starts = sorted_seconds[1:][np.diff(sorted_seconds) >= min_silence_seconds]
    return np.where(np.isnan(seconds), UNKNOWN_ID, np.searchsorted(starts, seconds, "right"))


def find_encounters(unit_ids: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return an ID for each set of units that click at the same time.

    A click of no unit joins the units that click at its time, if any. If a chain of overlapping
    units holds most clicks, it is cut, and the units that span a cut get `UNKNOWN_ID`.
    """
    encounter_ids = merge_ids(unit_ids, _find_active_periods(unit_ids, seconds))
    if _is_balanced(encounter_ids) or len(count_clicks_by_id(unit_ids)) <= MIN_CELL_COUNT:
        return encounter_ids
    known_count = np.count_nonzero(unit_ids != UNKNOWN_ID)
    cuts_by_omitted_fraction = {}
    for part_count in range(MAX_CELL_COUNT, MIN_CELL_COUNT - 1, -1):
        cut_ids = _cut_chains(unit_ids, seconds, known_count / part_count)
        if not _is_balanced(cut_ids):
            continue
        omitted_fraction = 1 - np.count_nonzero(cut_ids != UNKNOWN_ID) / known_count
        if omitted_fraction <= _PREFERRED_MAX_OMITTED_FRACTION:
            return cut_ids
        if omitted_fraction <= _MAX_OMITTED_FRACTION:
            cuts_by_omitted_fraction[omitted_fraction] = cut_ids
    return (
        cuts_by_omitted_fraction[min(cuts_by_omitted_fraction)]
        if cuts_by_omitted_fraction
        else encounter_ids
    )


def has_simultaneous_folds(fold_ids: np.ndarray, unit_ids: np.ndarray, seconds: np.ndarray) -> bool:
    """Return whether units in different folds click at the same time."""
    is_tested = fold_ids != UNKNOWN_ID
    period_ids = _find_active_periods(unit_ids[is_tested], seconds[is_tested])
    return has_id_in_several_folds(fold_ids[is_tested], period_ids)


def _is_balanced(encounter_ids: np.ndarray) -> bool:
    counts = count_clicks_by_id(encounter_ids)
    return len(counts) >= MIN_CELL_COUNT and counts.max() <= _MAX_ENCOUNTER_FRACTION * counts.sum()


def _tabulate_timed_clicks(unit_ids: np.ndarray, seconds: np.ndarray) -> pd.DataFrame:
    clicks = pd.DataFrame({"unit": unit_ids, "time": seconds})
    return clicks[(unit_ids != UNKNOWN_ID) & ~np.isnan(seconds)]


def _find_active_periods(unit_ids: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Return an ID for each period that is covered by overlapping bouts of clicking."""
    clicks = _tabulate_timed_clicks(unit_ids, seconds).sort_values(["unit", "time"])
    if clicks.empty:
        return np.full(len(seconds), UNKNOWN_ID)
    is_continuation = clicks.groupby("unit").time.diff() <= _MAX_BOUT_PAUSE_SECONDS
    bouts = clicks.groupby((~is_continuation).cumsum()).agg(
        unit=("unit", "first"), start=("time", "min"), end=("time", "max")
    )
    # A short bout is widened to overlap its own arrivals on other hydrophones. The unit's span is
    # not, because a whale may start seconds after another one stops.
    margins = np.where(bouts.end - bouts.start < MAX_TRAVEL_SECONDS, MAX_TRAVEL_SECONDS, 0)
    by_unit = bouts.groupby("unit")
    starts = np.maximum(bouts.start - margins, by_unit.start.transform("min")).to_numpy()
    ends = np.minimum(bouts.end + margins, by_unit.end.transform("max")).to_numpy()
    order = np.argsort(starts)
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    period_ids = np.cumsum(np.r_[False, starts[1:] > ends[:-1]])
    bout_indices = np.searchsorted(starts, seconds, "right") - 1
    is_active = (bout_indices >= 0) & (seconds <= ends[bout_indices])
    return np.where(is_active, period_ids[bout_indices], UNKNOWN_ID)


def _cut_chains(unit_ids: np.ndarray, seconds: np.ndarray, part_size: float) -> np.ndarray:
    """Cut the time axis whenever units with `part_size` clicks have ended. Return encounter IDs.

    A unit that spans a cut is omitted whole: it may be a whale that has other names on both sides.
    Clicks of no unit are omitted too, since they may be that unit's.
    """
    spans = _tabulate_timed_clicks(unit_ids, seconds).groupby("unit").time
    remaining = spans.agg(start="min", end="max", size="size").sort_values("end")
    omitted_units: list[int] = []
    while True:
        cumulative_sizes = remaining["size"].cumsum()
        cut_seconds = remaining.end[cumulative_sizes >= part_size].min()
        later = remaining[remaining.end > cut_seconds]
        remaining = later[later.start > cut_seconds]
        if remaining.empty:
            break
        omitted_units.extend(later.index[later.start <= cut_seconds])
    is_kept = (unit_ids != UNKNOWN_ID) & ~np.isin(unit_ids, omitted_units)
    kept_ids = np.where(is_kept, unit_ids, UNKNOWN_ID)
    return merge_ids(kept_ids, _find_active_periods(kept_ids, np.where(is_kept, seconds, np.nan)))
