"""The choice of what to hold out: groups, whales, encounters, or else blocks of clicks.

The folds depend on names and times only, and not on how the clicks are divided into stores.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from distcachalot.core.names import UNKNOWN_ID, encode_names
from distcachalot.regression.encounters import (
    find_encounters,
    has_simultaneous_folds,
    split_at_silences,
)
from distcachalot.regression.linkage import count_clicks_by_id, has_id_in_several_folds, merge_ids
from distcachalot.regression.splits import (
    GROUPING_DESCRIPTIONS,
    MAX_CELL_COUNT,
    MAX_TRAVEL_SECONDS,
    MIN_CELL_COUNT,
    MIN_CLICK_COUNT,
    Folds,
    Split,
    create_leave_one_out_folds,
)

# The longer silence is tried first, because the shorter also separates the dives of one whale.
_ENCOUNTER_SILENCES_SECONDS = (3600.0, 600.0)
_MAX_ENCOUNTER_FRACTION = 0.9  # of the clicks, so that a few stray ones do not replace time blocks
_MIN_TESTED_FRACTION = 1 / 3
_MIN_TIME_BLOCK_SECONDS = 30.0


@dataclass(frozen=True)
class ClickOrigins:
    """Where and when each click is from. An unknown name is `UNKNOWN_ID`, and a time NaN."""

    whale_ids: np.ndarray
    group_ids: np.ndarray
    hydrophone_ids: np.ndarray
    bout_ids: np.ndarray
    seconds: np.ndarray

    @classmethod
    def from_columns(cls, click_count: int, **columns: np.ndarray) -> Self:
        """Take any of the columns `whale`, `group`, `hydrophone`, `bout` and `seconds`."""
        whale_ids, group_ids, hydrophone_ids, bout_ids = (
            encode_names(columns.get(name, np.full(click_count, "")))
            for name in ("whale", "group", "hydrophone", "bout")
        )
        # A generated name does not tell that whale from those of other bouts.
        whale_ids = np.where(bout_ids == UNKNOWN_ID, whale_ids, UNKNOWN_ID)
        seconds = columns.get("seconds", np.full(click_count, np.nan))
        return cls(whale_ids, group_ids, hydrophone_ids, bout_ids, seconds)

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))


def create_grouped_folds(origins: ClickOrigins) -> Folds:
    """Create the strictest folds that the clicks support. Some clicks may be in no test set."""
    every_label = np.zeros(len(origins.seconds))
    for folds in _propose_folds(origins):
        if folds.has_enough_labels(every_label):
            return folds
    return _create_order_folds(origins, np.arange(len(every_label)))


def describe_folds(folds: Folds, origins: ClickOrigins) -> str:
    """Return sentences on what `folds` hold out, and on what the scores therefore show."""
    sentences = [GROUPING_DESCRIPTIONS[folds.grouping]]
    fold_ids = folds.get_test_fold_ids()
    is_tested = fold_ids != UNKNOWN_ID
    if folds.grouping == "group":
        if has_id_in_several_folds(fold_ids, origins.whale_ids):
            sentences.append("Some whales are in both sets, so it does not hold for other whales.")
        if has_simultaneous_folds(fold_ids, origins.group_ids, origins.seconds):
            sentences.append("Both sets have clicks from the same time, so it may be optimistic.")
    if not is_tested.all():
        sentences.append(
            f"{np.count_nonzero(~is_tested):,} of {len(fold_ids):,} labelled clicks could be "
            "related to those of several folds, so only the final model uses them."
        )
    return " ".join(sentences)


def _propose_folds(origins: ClickOrigins) -> Iterator[Folds]:
    """Yield the possible folds, from the most to the least preferred."""
    seconds, group_ids = origins.seconds, origins.group_ids
    has_groups = len(count_clicks_by_id(group_ids)) > 1  # a single group cannot be held out
    unit_ids = merge_ids(origins.whale_ids, group_ids) if has_groups else origins.whale_ids
    named_ids = find_encounters(unit_ids, seconds)
    if np.mean(named_ids != UNKNOWN_ID) < _MIN_TESTED_FRACTION:
        yield from _propose_encounter_folds(unit_ids, seconds)
    yield from _propose_unit_folds("group" if has_groups else "whale", named_ids, seconds)
    if has_groups:  # they are kept whole, even if whales or times then have to be divided
        for ids in (find_encounters(group_ids, seconds), group_ids):
            yield from _propose_unit_folds("group", ids, seconds)
            yield from _propose_two_group_folds(ids, origins)
    yield from _propose_encounter_folds(unit_ids, seconds)
    yield from _propose_encounter_folds(np.full(len(seconds), UNKNOWN_ID), seconds)
    if (origins.bout_ids != UNKNOWN_ID).any():
        bout_ids = find_encounters(merge_ids(unit_ids, origins.bout_ids), seconds)
        yield from _propose_unit_folds("bout", bout_ids, seconds)
    is_timed = ~np.isnan(seconds)
    if is_timed.mean() >= _MIN_TESTED_FRACTION:
        yield from _propose_time_folds(seconds)
    else:
        yield _create_order_folds(origins, np.flatnonzero(~is_timed))


def _propose_unit_folds(grouping: str, ids: np.ndarray, seconds: np.ndarray) -> Iterator[Folds]:
    from sklearn.model_selection import GroupKFold  # takes a second to import

    cell_count = min(len(count_clicks_by_id(ids)), MAX_CELL_COUNT)
    if cell_count < MIN_CELL_COUNT:
        return
    rows = np.flatnonzero(ids != UNKNOWN_ID)
    # Units of equal size are assigned in order of time, which does not depend on their names.
    start_seconds = pd.Series(seconds[rows]).groupby(ids[rows]).min()
    ranks = start_seconds.rank(method="first", na_option="bottom")[ids[rows]].to_numpy()
    cells = np.full(len(ids), cell_count)
    for cell, (_, test_indices) in enumerate(GroupKFold(cell_count).split(rows, groups=ranks)):
        cells[rows[test_indices]] = cell
    yield create_leave_one_out_folds(grouping, cells, cell_count)


def _propose_encounter_folds(unit_ids: np.ndarray, seconds: np.ndarray) -> Iterator[Folds]:
    for silence_seconds in _ENCOUNTER_SILENCES_SECONDS:
        ids = merge_ids(unit_ids, split_at_silences(seconds, silence_seconds))
        ids[np.isnan(seconds)] = UNKNOWN_ID
        counts = count_clicks_by_id(ids)
        has_enough_clicks = counts.sum() >= _MIN_TESTED_FRACTION * len(ids)
        if has_enough_clicks and counts.max() <= _MAX_ENCOUNTER_FRACTION * counts.sum():
            yield from _propose_unit_folds("encounter", ids, seconds)


def _propose_two_group_folds(ids: np.ndarray, origins: ClickOrigins) -> Iterator[Folds]:
    """Hold out each of two groups. C is selected on folds within the other one."""
    counts = count_clicks_by_id(ids)
    if len(counts) != 2 or counts.min() < MIN_CLICK_COUNT / 2:
        return
    ungrouped = replace(origins, group_ids=np.full(len(ids), UNKNOWN_ID))
    cells, cell_count, halves = np.full(len(ids), UNKNOWN_ID), 0, []
    for group_id in np.unique(ids[ids != UNKNOWN_ID]):
        group_folds = create_grouped_folds(ungrouped.select_rows(ids == group_id))
        cells[ids == group_id] = group_folds.cells + cell_count
        halves.append(group_folds.final_split.offset_cells(cell_count))
        cell_count = int(cells.max()) + 1
    cells[ids == UNKNOWN_ID] = cell_count
    splits = tuple(replace(train, test=test.train) for train, test in (halves[::-1], halves))
    inner_splits = tuple(replace(split, inner=()) for split in splits)
    yield Folds("group", cells, splits, Split(tuple(np.unique(cells).tolist()), (), inner_splits))


def _propose_time_folds(seconds: np.ndarray) -> Iterator[Folds]:
    """Hold out blocks of equal click count, which span all hydrophones and have gaps between."""
    known_seconds = seconds[~np.isnan(seconds)]
    full_block_count = np.ptp(known_seconds) // _MIN_TIME_BLOCK_SECONDS
    max_block_count = int(np.clip(full_block_count, MIN_CELL_COUNT, MAX_CELL_COUNT))
    for block_count in range(max_block_count, MIN_CELL_COUNT - 1, -1):
        edges = np.quantile(known_seconds, np.linspace(0, 1, block_count + 1))
        gap_seconds = min(MAX_TRAVEL_SECONDS, np.diff(edges).min() / 2)
        if gap_seconds < MAX_TRAVEL_SECONDS and block_count > MIN_CELL_COUNT:
            continue  # fewer blocks may leave room for the full gap
        interior_edges = edges[1:-1]
        is_in_block = np.abs(seconds[:, None] - interior_edges).min(axis=1) >= gap_seconds / 2
        cells = np.where(is_in_block, np.searchsorted(interior_edges, seconds), block_count)
        if len(np.unique(cells[is_in_block])) == block_count:
            yield create_leave_one_out_folds("time", cells, block_count)


def _create_order_folds(origins: ClickOrigins, rows: np.ndarray) -> Folds:
    """Hold out the same tenth of each hydrophone's `rows`, which is likely from the same time."""
    by_hydrophone = pd.Series(rows).groupby(origins.hydrophone_ids[rows])
    fractions = (by_hydrophone.cumcount() + 0.5) / by_hydrophone.transform("size")
    order = np.lexsort((origins.hydrophone_ids[rows], fractions))
    cells = np.full(len(origins.seconds), MAX_CELL_COUNT)
    cells[rows[order]] = np.arange(len(rows)) * MAX_CELL_COUNT // len(rows)
    return create_leave_one_out_folds("order", cells, MAX_CELL_COUNT)
