"""Per-click arrays in the chunks of a store: hashing, mapping and resumable writing."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import xarray as xr

from distcachalot.caching.fingerprints import compute_digest
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core.schema import CLICKS_PER_CHUNK, check_not_empty, get_source_name
from distcachalot.core.waveforms import check_finite_waveforms
from distcachalot.execution.graph import ArrayBlocks, TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.io.stores import Store


def chunk_by_click(dataset: xr.Dataset, name: str) -> da.Array:
    """Return the matrix `name`, which has one row per click, in the chunks of a store."""
    variable = dataset[name].variable
    return variable.chunk({"click": CLICKS_PER_CHUNK, variable.dims[1]: -1}).data


def chunk_waveforms(clicks: xr.Dataset) -> da.Array:
    return chunk_by_click(clicks, "waveform").astype(np.float32)


def compute_waveform_digest(clicks: xr.Dataset) -> str:
    """Hash the samples, since attributes can be stale. This detects NaN and missing chunks."""
    check_not_empty(clicks)
    return compute_array_digest(chunk_waveforms(clicks), get_source_name(clicks))


def compute_array_digest(array: da.Array, source_name: str) -> str:
    """Hash a matrix from `chunk_by_click`, and raise `InputError` if a row is not finite."""
    blocks = ArrayBlocks(array)
    graph = TaskGraph(blocks)
    for index in range(len(blocks)):
        first_row = index * CLICKS_PER_CHUNK
        graph.add_output("check-clicks", _hash_chunk, blocks[index], source_name, first_row)
    return compute_digest(graph.compute_outputs())


def map_waveforms(
    name: str, clicks: xr.Dataset, column_count: int, function: Callable, *arguments: Any
) -> da.Array:
    """Lazily apply `function(waveforms, *arguments)`, which returns one float32 row per click."""
    waveforms = chunk_waveforms(clicks)
    shared_arguments = [  # one key each, instead of a copy in every task
        dask.delayed(argument, traverse=False, name=f"{name}-argument-{uuid4().hex}")
        for argument in arguments
    ]
    return da.map_blocks(
        function,
        waveforms,
        *shared_arguments,
        name=f"{name}-{uuid4().hex}",
        chunks=(waveforms.chunks[0], (column_count,)),
        meta=np.empty((0, 0), np.float32),
    )


def write_lazy_dataset(dataset: xr.Dataset, output: StoreOutput, stage_name: str) -> None:
    """Compute and write the missing chunks. All lazy variables must be chunked alike by click."""
    blocks_by_name = {
        str(name): ArrayBlocks(variable.data)
        for name, variable in dataset.variables.items()
        if variable.chunks
    }
    names = tuple(blocks_by_name)
    row_counts = blocks_by_name[names[0]].row_counts
    with output.open_writer(dataset) as store:
        written_chunks = store.list_written_chunks(names)
        graph = TaskGraph(*blocks_by_name.values())
        for index in sorted(set(range(len(row_counts))) - written_chunks):
            chunks = [blocks[index] for blocks in blocks_by_name.values()]
            task_name = f"write-{output.schema.kind}"
            graph.add_output(task_name, _write_chunks, store, index * row_counts[0], names, chunks)
        written_count = sum(row_counts[index] for index in written_chunks)
        with track_progress(stage_name, sum(row_counts), "clicks", written_count) as progress:
            graph.compute_outputs(progress)


def _write_chunks(
    store: Store, first_row: int, names: tuple[str, ...], chunks: list[np.ndarray]
) -> None:
    store.write_rows(first_row, dict(zip(names, chunks, strict=True)))


def _hash_chunk(rows: np.ndarray, source_name: str, first_row: int) -> str:
    check_finite_waveforms(rows, source_name, first_row)
    return compute_digest(rows)
