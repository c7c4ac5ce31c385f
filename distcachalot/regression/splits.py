"""Splits of the clicks into training and test sets.

The clicks are partitioned into a few cells. Every set is a union of cells, so the splits can share
sums that are computed once per cell.
"""

from dataclasses import dataclass

import numpy as np

MIN_CLICK_COUNT = 30
_MIN_TRAIN_LABEL_COUNT = 3
MIN_CELL_COUNT = 3
MAX_CELL_COUNT = 10
_INNER_SPLIT_COUNT = 3
MAX_TRAVEL_SECONDS = 10.0  # longer than one click takes to reach every hydrophone
_RANDOM_SPLIT_COUNT = 10
_RANDOM_TEST_CELL_COUNT = 3
_RANDOM_VALIDATION_CELL_COUNT = 2

_NO_GENERALIZATION_WARNING = (
    "The scores and the 90% intervals hold for the training whale or whales only, "
    "not for other whales."
)
# The validity of the scores and intervals, by `Folds.grouping`.
GROUPING_DESCRIPTIONS = {
    "whale": "Each score is from held-out whales, which were not in the training set.",
    "group": "Each score is from held-out groups of clicks, which were not in the training set.",
    "encounter": (
        "Each score is from held-out encounters, which are at least 10 minutes from any labelled "
        "click in the training set. The scores and the 90% intervals hold for other whales only "
        "if no whale is in several encounters."
    ),
    "bout": (
        "Each score is from held-out encounters, each a whole bout of clicking with all other "
        "clicks of its time. Some are less than 10 minutes apart, so a whale may be in both sets, "
        "and the scores may be optimistic for other whales."
    ),
    "time": (
        "With fewer than three whales or encounters that can be separated, blocks of time were "
        f"held out of the training set. {_NO_GENERALIZATION_WARNING}"
    ),
    "order": (
        "With too few whales, groups or times to split by, blocks of consecutive clicks were held "
        f"out of the training set. {_NO_GENERALIZATION_WARNING}"
    ),
}

Cells = tuple[int, ...]


@dataclass(frozen=True)
class Split:
    """The cells of a training set and of its test set."""

    train: Cells
    test: Cells
    inner: tuple["Split", ...] = ()  # splits of `train`, on which C is selected

    def offset_cells(self, offset: int) -> "Split":
        """Return the split with `offset` added to each cell index."""
        return Split(
            tuple(cell + offset for cell in self.train),
            tuple(cell + offset for cell in self.test),
            tuple(split.offset_cells(offset) for split in self.inner),
        )


@dataclass(frozen=True)
class Folds:
    """A partition of the clicks into cells, and the splits of those cells."""

    grouping: str  # "random", or a key of GROUPING_DESCRIPTIONS
    cells: np.ndarray  # (click,): the cell index
    splits: tuple[Split, ...]
    final_split: Split  # trains the final model

    def get_rows(self, cells: Cells) -> np.ndarray:
        """Return the indices of the clicks in `cells`, in ascending order."""
        return np.flatnonzero(np.isin(self.cells, cells))

    def get_test_rows(self) -> list[np.ndarray]:
        """Return the indices of the clicks in each split's test set."""
        return [self.get_rows(split.test) for split in self.splits]

    def get_test_fold_ids(self) -> np.ndarray:
        """Return the index of the last split that tests each click, or −1 if none does."""
        fold_ids = np.full(len(self.cells), -1)
        for fold_id, rows in enumerate(self.get_test_rows()):
            fold_ids[rows] = fold_id
        return fold_ids

    def has_enough_labels(self, labels: np.ndarray) -> bool:
        """Return whether every inner training set has enough finite `labels` (click,) for a fit."""
        label_counts = np.bincount(self.cells, np.isfinite(labels))
        return all(
            label_counts[list(inner.train)].sum() >= _MIN_TRAIN_LABEL_COUNT
            for split in self.splits
            for inner in split.inner
        )


def create_random_folds(click_count: int, seed: int) -> Folds:
    """Create the paper's ten random 70/30 splits."""
    rng = np.random.default_rng(seed)
    cells = rng.permutation(click_count) % MAX_CELL_COUNT
    splits = []
    for _ in range(_RANDOM_SPLIT_COUNT):
        shuffled_cells = tuple(rng.permutation(MAX_CELL_COUNT).tolist())
        train_cells = shuffled_cells[_RANDOM_TEST_CELL_COUNT:]
        test_cells = shuffled_cells[:_RANDOM_TEST_CELL_COUNT]
        inner_split = Split(
            train=train_cells[_RANDOM_VALIDATION_CELL_COUNT:],
            test=train_cells[:_RANDOM_VALIDATION_CELL_COUNT],
        )
        splits.append(Split(train_cells, test_cells, (inner_split,)))
    final_split = Split(train=tuple(range(MAX_CELL_COUNT)), test=())
    return Folds("random", cells, tuple(splits), final_split)


def create_leave_one_out_folds(grouping: str, cells: np.ndarray, split_count: int) -> Folds:
    """Hold out each of the first `split_count` cells in turn. Only the final model uses another."""
    tested_cells = tuple(range(split_count))
    splits = []
    for cell in tested_cells:
        train_cells = tested_cells[:cell] + tested_cells[cell + 1 :]
        splits.append(Split(train_cells, (cell,), _create_inner_splits(train_cells)))
    all_cells = tuple(np.unique(cells).tolist())
    final_split = Split(train=all_cells, test=(), inner=_create_inner_splits(tested_cells))
    return Folds(grouping, cells, tuple(splits), final_split)


def _create_inner_splits(cells: Cells) -> tuple[Split, ...]:
    splits = []
    for test_cells in np.array_split(cells, min(_INNER_SPLIT_COUNT, len(cells))):
        train_cells = tuple(cell for cell in cells if cell not in test_cells)
        splits.append(Split(train_cells, tuple(test_cells.tolist())))
    return tuple(splits)
