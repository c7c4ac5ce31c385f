"""The dictionary learning loop.

The caller supplies the function that submits work, so threads and clusters run the same steps.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from distcachalot.settings import DictionarySettings
from distcachalot.sparse.statistics import SufficientStatistics, merge_statistics
from distcachalot.sparse.update import (
    LearningState,
    replace_unused_atoms,
    update_in_batch,
    update_online,
)

DEFAULT_BLOCK_SIZE = 4096  # patches per task
# The transfer time of a block's statistics barely depends on the block size, so large minibatches
# use larger blocks.
_LARGE_BLOCK_SIZE = 2 * DEFAULT_BLOCK_SIZE
_LARGE_BATCH_SIZE = 4 * DEFAULT_BLOCK_SIZE

# Limits that determine the default batch size.
_MAX_STEPS_PER_PASS = 48
_MAX_STEP_COUNT = 288  # more steps take longer and do not lower the objective
_MIN_PATCHES_PER_ATOM = 2
_MIN_BATCH_SIZE = 256

_REPLACEMENT_INTERVAL_STEPS = 8  # also the minimum left at the end for new atoms to converge
_FORGETTING_EXPONENT = 60  # at step t, the statistics are scaled by (1 − 1/t) to this power
_AVERAGING_STEP_FRACTION = 0.3  # the final steps, in which the forgetting factor rises toward 1
_MAX_PENDING_BLOCK_COUNT = 256  # of the batch learner

# Takes atoms (k, p) and block indices. Returns futures of `SufficientStatistics` that together
# cover those blocks.
BlockSubmitter = Callable[[np.ndarray, Sequence[int]], Sequence[Any]]


@dataclass(frozen=True)
class MinibatchSchedule:
    """Assignment of blocks of shuffled patches to minibatches, independent of the worker count."""

    patch_count: int
    block_size: int
    blocks_per_step: int
    passes: int
    seed: int
    is_online: bool

    @classmethod
    def from_settings(cls, patch_count: int, settings: DictionarySettings) -> Self:
        is_online = settings.learner == "online"
        batch_size = _select_batch_size(patch_count, settings) if is_online else patch_count
        max_block_size = DEFAULT_BLOCK_SIZE if batch_size < _LARGE_BATCH_SIZE else _LARGE_BLOCK_SIZE
        blocks_per_step = math.ceil(batch_size / max_block_size)
        block_size = math.ceil(batch_size / blocks_per_step)
        return cls(
            patch_count, block_size, blocks_per_step, settings.passes, settings.seed, is_online
        )

    @property
    def block_count(self) -> int:
        return math.ceil(self.patch_count / self.block_size)

    @property
    def step_count(self) -> int:
        return math.ceil(self.passes * self.block_count / self.blocks_per_step)

    def get_block_rows(self, block_index: int) -> slice:
        return slice(block_index * self.block_size, (block_index + 1) * self.block_size)

    def compute_forgetting_factor(self, step: int) -> float:
        """Return the factor in [0, 1) that scales the statistics A and B at `step` (1-based).

        A small factor moves the atoms quickly, and a large one averages out minibatch noise.
        """
        averaging_step_count = max(step - (1 - _AVERAGING_STEP_FRACTION) * self.step_count, 0)
        averaging_factor = averaging_step_count / (averaging_step_count + 2)
        return max((1 - 1 / step) ** _FORGETTING_EXPONENT, averaging_factor)

    def list_minibatches(self) -> list[list[int]]:
        """Return the block indices of every step."""
        rng = np.random.default_rng(self.seed)
        # The initial atoms are patches of block 0, and would overfit it if it came first.
        first_pass = np.arange(self.block_count)[::-1]
        later_passes = [rng.permutation(self.block_count) for _ in range(self.passes - 1)]
        block_indices = np.concatenate([first_pass, *later_passes]).tolist()
        return [
            block_indices[start : start + self.blocks_per_step]
            for start in range(0, len(block_indices), self.blocks_per_step)
        ]


def run_learning_steps(
    state: LearningState, schedule: MinibatchSchedule, submit_blocks: BlockSubmitter
) -> Iterator[LearningState]:
    """Yield the state after every remaining step.

    An online step overwrites `pair_sums` of the preceding state.
    """
    if schedule.is_online:
        return _run_online_steps(state, schedule, submit_blocks)
    return _run_batch_steps(state, schedule, submit_blocks)


def _select_batch_size(patch_count: int, settings: DictionarySettings) -> int:
    steps_per_pass = min(_MAX_STEPS_PER_PASS, _MAX_STEP_COUNT / settings.passes)
    target_batch_size = max(
        patch_count / steps_per_pass, _MIN_PATCHES_PER_ATOM * settings.atoms, _MIN_BATCH_SIZE
    )
    default_batch_size = 2 ** round(math.log2(target_batch_size))
    return min(settings.batch_size or default_batch_size, patch_count)


def _run_batch_steps(
    state: LearningState, schedule: MinibatchSchedule, submit_blocks: BlockSubmitter
) -> Iterator[LearningState]:
    for step in range(state.step + 1, schedule.step_count + 1):
        atoms, statistics = _code_with_used_atoms(state.atoms, schedule, submit_blocks)
        state = update_in_batch(replace(state, atoms=atoms), statistics)
        if step == schedule.step_count:  # the last update can also leave an atom unused
            atoms, statistics = _code_with_used_atoms(state.atoms, schedule, submit_blocks)
            state = replace(state, atoms=atoms, pair_sums=statistics.build_dense_pair_sums())
        yield state


def _code_with_used_atoms(
    atoms: np.ndarray, schedule: MinibatchSchedule, submit_blocks: BlockSubmitter
) -> tuple[np.ndarray, SufficientStatistics]:
    """Replace atoms until all are used or no patch is unmatched. Return them and their statistics.

    A new atom is used by the patch that it equals, so each atom is replaced at most once.
    """
    statistics = _code_all_blocks(atoms, schedule, submit_blocks)
    for _ in range(len(atoms)):
        new_atoms = replace_unused_atoms(atoms, statistics)
        if np.array_equal(new_atoms, atoms):
            break
        atoms = new_atoms
        statistics = _code_all_blocks(atoms, schedule, submit_blocks)
    return atoms, statistics


def _code_all_blocks(
    atoms: np.ndarray, schedule: MinibatchSchedule, submit_blocks: BlockSubmitter
) -> SufficientStatistics:
    block_indices = range(schedule.block_count)
    statistics: list[SufficientStatistics] = []
    for start in range(0, schedule.block_count, _MAX_PENDING_BLOCK_COUNT):
        futures = submit_blocks(atoms, block_indices[start : start + _MAX_PENDING_BLOCK_COUNT])
        statistics = [merge_statistics(statistics + [future.result() for future in futures])]
    return statistics[0]


def _run_online_steps(
    state: LearningState, schedule: MinibatchSchedule, submit_blocks: BlockSubmitter
) -> Iterator[LearningState]:
    """Code every minibatch with atoms one step old, so that workers never wait for the update."""
    minibatches = [*schedule.list_minibatches(), []]
    last_replacement_step = schedule.step_count - _REPLACEMENT_INTERVAL_STEPS
    futures = submit_blocks(state.previous_atoms, minibatches[state.step])
    for step in range(state.step + 1, schedule.step_count + 1):
        next_futures = submit_blocks(state.atoms, minibatches[step])
        state = update_online(
            state,
            [future.result() for future in futures],
            schedule.compute_forgetting_factor(step),
            replace_atoms=step % _REPLACEMENT_INTERVAL_STEPS == 0 and step <= last_replacement_step,
        )
        futures = next_futures
        yield state
