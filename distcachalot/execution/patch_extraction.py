"""Extract a sample of patches from chunks of clicks, into memory or into a store."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import TaskRef

from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.execution.click_chunks import chunk_waveforms
from distcachalot.execution.graph import ArrayBlocks, TaskGraph, fetch_array
from distcachalot.execution.progress import track_progress
from distcachalot.features.dictionary_fitting import PatchSample
from distcachalot.features.patches import PatchGrid, extract_sampled_patches
from distcachalot.features.whitening import IDENTITY_FILTER, fit_noise_filter, select_noise_clicks
from distcachalot.io.stores import Store
from distcachalot.provenance import Provenance
from distcachalot.settings import PatchSettings
from distcachalot.sparse.learning import DEFAULT_BLOCK_SIZE

_ROW_BLOCK_SAMPLE_COUNT = 2**24  # assembled by one task
_MAX_ROW_BLOCKS_PER_GRAPH = 8
_MAX_TASKS_PER_GRAPH = 4000

_PatchArrays = dict[str, np.ndarray]  # by variable name


class _ChunkPatches(NamedTuple):
    """The patches that one chunk of clicks contributes to one row block."""

    rows: np.ndarray  # within the row block
    click_indices: np.ndarray
    patches: np.ndarray


class PatchExtractor:
    """Extracts a shuffled sample of patches or, without `shuffle`, all of them in order."""

    def __init__(self, clicks: xr.Dataset, provenance: Provenance, shuffle: bool = True) -> None:
        self._clicks = clicks
        self._grid = PatchGrid.from_settings(clicks.sizes["sample"], provenance.settings)
        sample = PatchSample.from_settings(clicks.sizes["click"], self._grid, provenance.settings)
        total = sample.population_size
        self.sample = sample if shuffle else PatchSample(total, total, seed=None)
        noise_filter = _fit_noise_filter(clicks, provenance.settings)
        self._extract_patches = partial(
            extract_sampled_patches,
            grid=self._grid if shuffle else replace(self._grid, is_weighted=False),
            noise_filter=noise_filter,
        )
        self._attrs = provenance.to_attrs(PatchSettings)
        self._attrs |= {"shuffled": shuffle, "noise_filter": list(noise_filter)}
        chunk_count = _ROW_BLOCK_SAMPLE_COUNT // self._grid.patch_length // DEFAULT_BLOCK_SIZE
        self._row_block_size = max(chunk_count, 1) * DEFAULT_BLOCK_SIZE

    def load_patches(self) -> xr.Dataset:
        starts = list(range(0, self.sample.size, self._row_block_size))
        blocks = self._compute_row_blocks(starts, store=None)
        arrays = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        return self._build_dataset(**arrays)

    def write_patches(self, output: StoreOutput) -> None:
        """Write the row blocks of which an interrupted run left a chunk missing."""
        size, chunk_size = self.sample.size, DEFAULT_BLOCK_SIZE
        template = self._build_dataset(
            patches=da.empty((size, self._grid.patch_length), dtype="f4", chunks=(chunk_size, -1)),
            click=da.empty(size, dtype="i8", chunks=chunk_size),
            hydrophone=da.empty(size, dtype=object, chunks=chunk_size),
        )
        with output.open_writer(template) as store:
            written_chunks = store.list_written_chunks(map(str, template.variables))
            missing_starts = {
                row - row % self._row_block_size
                for row in range(0, size, chunk_size)
                if row // chunk_size not in written_chunks
            }
            self._compute_row_blocks(sorted(missing_starts), store)

    def _compute_row_blocks(self, starts: list[int], store: Store | None) -> list[_PatchArrays]:
        waveforms = ArrayBlocks(chunk_waveforms(self._clicks))
        batch_size = min(max(_MAX_TASKS_PER_GRAPH // len(waveforms), 1), _MAX_ROW_BLOCKS_PER_GRAPH)
        written_count = max(self.sample.size - len(starts) * self._row_block_size, 0)
        results = []
        with track_progress(
            "Storing patches", self.sample.size, "patches", written_count
        ) as progress:
            for batch_start in range(0, len(starts), batch_size):
                graph = TaskGraph(waveforms)
                hydrophones = graph.add_value("hydrophones", self._clicks.hydrophone.values)
                for start in starts[batch_start : batch_start + batch_size]:
                    parts = self._add_extraction_tasks(graph, waveforms, start)
                    graph.add_output(
                        "shuffle-patches", _assemble_row_block, parts, hydrophones, store, start
                    )
                results += graph.compute_outputs(progress, batch_size * self._row_block_size)
        return results

    def _add_extraction_tasks(
        self, graph: TaskGraph, waveforms: ArrayBlocks, start: int
    ) -> list[TaskRef]:
        """Add one task for each chunk of clicks that contributes to the row block at `start`."""
        patch_indices = self.sample.compute_indices(start, start + self._row_block_size)
        patches_per_chunk = schema.CLICKS_PER_CHUNK * self._grid.patch_count
        chunk_indices, indices_in_chunk = np.divmod(patch_indices, patches_per_chunk)
        order = np.argsort(chunk_indices, kind="stable").astype(np.int32)
        used_chunks, group_starts = np.unique(chunk_indices[order], return_index=True)
        return [
            graph.add_task(
                "extract-patches",
                _extract_chunk_patches,
                waveforms[chunk_index],
                self._extract_patches,
                self._grid.patch_count,
                chunk_index,
                indices_in_chunk[rows].astype(np.int32),
                rows,
            )
            for chunk_index, rows in zip(
                used_chunks.tolist(), np.split(order, group_starts[1:]), strict=True
            )
        ]

    def _build_dataset(self, hydrophone: Any, **arrays: Any) -> xr.Dataset:
        names = xr.Variable("patch", hydrophone, {"long_name": "hydrophone of the patch's click"})
        return schema.PATCHES.build_dataset(self._attrs, hydrophone=names, **arrays)


def _fit_noise_filter(clicks: xr.Dataset, settings: PatchSettings) -> tuple[float, ...]:
    if settings.prefilter == "none":
        return IDENTITY_FILTER
    waveforms = chunk_waveforms(clicks)[select_noise_clicks(clicks.sizes["click"])]
    return fit_noise_filter(fetch_array(waveforms))


def _extract_chunk_patches(
    waveforms: np.ndarray,
    extract_patches: Callable[..., np.ndarray],
    patch_count: int,
    chunk_index: int,
    patch_indices: np.ndarray,
    rows: np.ndarray,
) -> _ChunkPatches:
    first_click = chunk_index * schema.CLICKS_PER_CHUNK
    click_indices = first_click + patch_indices.astype(int) // patch_count
    patches = extract_patches(waveforms, patch_indices=patch_indices)
    return _ChunkPatches(rows, click_indices, patches)


def _assemble_row_block(
    parts: list[_ChunkPatches], hydrophones: np.ndarray, store: Store | None, start: int
) -> _PatchArrays:
    """Return the row block, or write it to `store` and return no arrays."""
    row_count = sum(len(part.rows) for part in parts)
    click_indices = np.empty(row_count, np.int64)
    patches = np.empty((row_count, parts[0].patches.shape[1]), np.float32)
    for part in parts:
        click_indices[part.rows] = part.click_indices
        patches[part.rows] = part.patches
    arrays: _PatchArrays = {
        "patches": patches,
        "click": click_indices,
        "hydrophone": hydrophones[click_indices],
    }
    if store is None:
        return arrays
    store.write_rows(start, arrays)
    return {}
