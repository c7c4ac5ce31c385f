"""Fit the PCA and the dictionary to shuffled patches, in memory or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Protocol, Self, TypeVar

import numpy as np

from distcachalot.features.patches import PatchGrid, sample_patch_indices
from distcachalot.features.pca import PCA_SAMPLE_SIZE, Projection
from distcachalot.settings import DictionarySettings, PatchSettings
from distcachalot.sparse.learning import BlockSubmitter, MinibatchSchedule, run_learning_steps
from distcachalot.sparse.statistics import SufficientStatistics, compute_sufficient_statistics
from distcachalot.sparse.update import LearningState, create_initial_state

Result = TypeVar("Result")


@dataclass(frozen=True)
class PatchSample:
    """The patches that learning uses, as indices into all patches of all clicks."""

    population_size: int
    size: int
    seed: int | None  # None keeps the stored order

    @classmethod
    def from_settings(cls, click_count: int, grid: PatchGrid, settings: PatchSettings) -> Self:
        population_size = click_count * grid.patch_count
        return cls(population_size, min(settings.patches, population_size), settings.seed)

    def compute_indices(self, start: int, stop: int) -> np.ndarray:
        """Return the entries from `start` to `stop`, or to the end of the sample."""
        stop = min(stop, self.size)
        if self.seed is None:
            return np.arange(start, stop)
        return sample_patch_indices(self.population_size, start, stop, self.seed)


class PatchSource(Protocol):
    """Shuffled patches, with methods that compute on them where they are stored."""

    @property
    def patch_count(self) -> int: ...

    def apply_to_first_rows(
        self, row_count: int, function: Callable[[np.ndarray], Result]
    ) -> Result:
        """Return `function` of the first `row_count` patches."""

    def create_submitter(
        self, schedule: MinibatchSchedule, projection: Projection, penalty: float
    ) -> BlockSubmitter:
        """Return a function that starts to code blocks of the projected patches."""


def fit_dictionary(
    source: PatchSource, settings: DictionarySettings, checkpoint: LearningState | None = None
) -> tuple[Projection, Iterator[LearningState]]:
    """Return the PCA, and an iterator over the initial state and the state after each step."""
    fit_projection = partial(_fit_projection, settings=settings)
    projection, initial_patches = source.apply_to_first_rows(PCA_SAMPLE_SIZE, fit_projection)
    schedule = MinibatchSchedule.from_settings(source.patch_count, settings)
    submit_blocks = source.create_submitter(schedule, projection, settings.penalty)
    state = checkpoint or create_initial_state(initial_patches, settings.atoms, settings.seed)
    return projection, chain([state], run_learning_steps(state, schedule, submit_blocks))


@dataclass(frozen=True)
class InMemoryPatches:
    """A `PatchSource` whose blocks are coded by `executor`."""

    patches: np.ndarray
    executor: Executor

    @property
    def patch_count(self) -> int:
        return len(self.patches)

    def apply_to_first_rows(
        self, row_count: int, function: Callable[[np.ndarray], Result]
    ) -> Result:
        return function(self.patches[:row_count])

    def create_submitter(
        self, schedule: MinibatchSchedule, projection: Projection, penalty: float
    ) -> BlockSubmitter:
        projected_patches = projection(self.patches)  # once, instead of in every pass
        return create_local_submitter(
            projected_patches.__getitem__, schedule, penalty, self.executor
        )


def create_local_submitter(
    read_rows: Callable[[slice], np.ndarray],
    schedule: MinibatchSchedule,
    penalty: float,
    executor: Executor,
) -> BlockSubmitter:
    """Return a submitter that codes the patches from `read_rows` without projection."""

    def code_block(atoms: np.ndarray, block_index: int) -> SufficientStatistics:
        patches = read_rows(schedule.get_block_rows(block_index))
        return compute_sufficient_statistics(atoms, patches, penalty)

    def submit_blocks(atoms: np.ndarray, block_indices: Sequence[int]) -> list[Future]:
        return [executor.submit(code_block, atoms, index) for index in block_indices]

    return submit_blocks


def _fit_projection(
    patches: np.ndarray, settings: DictionarySettings
) -> tuple[Projection, np.ndarray]:
    """Return the PCA, and the projected patches from which the atoms start."""
    projection = Projection.from_patches(patches, settings)
    initial_patches = projection(patches[patches.any(axis=1)][: settings.atoms])
    # One process compiles the kernels before the others need them.
    atoms = create_initial_state(initial_patches, settings.atoms, settings.seed).atoms
    compute_sufficient_statistics(atoms, initial_patches[:1], settings.penalty)
    return projection, initial_patches
