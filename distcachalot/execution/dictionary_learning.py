"""Distributed dictionary learning: workers code blocks of patches, and the client updates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distcachalot.core import schema
from distcachalot.execution.checkpoints import Checkpoints
from distcachalot.execution.graph import ArrayBlocks, TaskGraph
from distcachalot.execution.progress import LearningSnapshot, track_progress
from distcachalot.features.dictionary_fitting import Result, fit_dictionary
from distcachalot.features.pca import Projection
from distcachalot.features.whitening import get_noise_filter
from distcachalot.provenance import Provenance
from distcachalot.settings import DictionarySettings
from distcachalot.sparse.learning import BlockSubmitter, MinibatchSchedule
from distcachalot.sparse.statistics import (
    SufficientStatistics,
    compute_sufficient_statistics,
    merge_statistics,
)

_FAN_IN = 8  # statistics that one task, or the client, sums


def learn_from_patches(
    patches: xr.Dataset, provenance: Provenance, checkpoints: Checkpoints | None = None
) -> xr.Dataset:
    """Return the dictionary dataset, resuming from and saving to `checkpoints` if given."""
    settings, source = provenance.settings, _ChunkedPatches(patches.patches.variable)
    schedule = MinibatchSchedule.from_settings(source.patch_count, settings)
    checkpoint = checkpoints.load_latest_state() if checkpoints else None
    projection, states = fit_dictionary(source, settings, checkpoint)
    total = source.patch_count * settings.passes
    patches_per_step = total / schedule.step_count
    completed = checkpoint.step * patches_per_step if checkpoint else 0
    with track_progress("Learning atoms", total, "patches", completed) as progress:
        for state in states:
            progress.learning = LearningSnapshot(state.objectives, state.atoms, projection.axes)
            progress.set_completed(state.step * patches_per_step)
            if checkpoints and state.step:
                checkpoints.save_if_due(state)
    attrs = provenance.to_attrs(DictionarySettings) | {
        "noise_filter": list(get_noise_filter(patches.attrs)),
        "n_patches": source.patch_count,
        "minibatch": schedule.block_size * schedule.blocks_per_step,
    }
    return schema.DICTIONARY.build_dataset(
        attrs,
        atoms=state.atoms,
        pca_mean=projection.mean,
        pca_axes=projection.axes,
        usage=state.usage,
        objective=np.array(state.objectives),
    )


@dataclass(frozen=True)
class _ChunkedPatches:
    """A `PatchSource` that computes in tasks, so that the patches never reach the client."""

    patches: xr.Variable

    @property
    def patch_count(self) -> int:
        return len(self.patches)

    def apply_to_first_rows(
        self, row_count: int, function: Callable[[np.ndarray], Result]
    ) -> Result:
        first_rows = ArrayBlocks(self.patches[:row_count].chunk(-1).data)
        graph = TaskGraph(first_rows)
        graph.add_output("fit-pca", function, first_rows[0])
        return graph.compute_outputs()[0]

    def create_submitter(
        self, schedule: MinibatchSchedule, projection: Projection, penalty: float
    ) -> BlockSubmitter:
        blocks = ArrayBlocks(self.patches.chunk({"patch": schedule.block_size}).data)

        def submit_blocks(atoms: np.ndarray, block_indices: Sequence[int]) -> list[Any]:
            graph = TaskGraph()
            coder: Any = _BlockCoder(atoms, projection, penalty)
            # A few tasks get their own copies, or all would run on the worker that has the value.
            if len(block_indices) > _FAN_IN:
                coder = graph.add_value("atoms", coder)
            tasks = [
                graph.add_task(
                    "code-patches", _BlockCoder.code_block, coder, blocks.fuse_block(index)
                )
                for index in block_indices
            ]
            while len(tasks) > _FAN_IN:
                tasks = [
                    graph.add_task(
                        "sum-statistics", merge_statistics, tasks[start : start + _FAN_IN]
                    )
                    for start in range(0, len(tasks), _FAN_IN)
                ]
            for task in tasks:
                graph.mark_output(task)
            return graph.submit_outputs()

        return submit_blocks


@dataclass(frozen=True)
class _BlockCoder:
    atoms: np.ndarray
    projection: Projection
    penalty: float

    def code_block(self, patches: np.ndarray) -> SufficientStatistics:
        return compute_sufficient_statistics(self.atoms, self.projection(patches), self.penalty)
