"""Task graphs that run on the current Dask client or, without one, on local threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.callbacks import Callback
from dask.local import get_sync
from dask.task_spec import DataNode, List, Task, TaskRef

from distcachalot._compat.dask_graphs import cull_graph, fuse_dependencies, get_current_client
from distcachalot.execution.futures import batch_futures, gather_futures, submit_graph
from distcachalot.execution.progress import ProgressEvent
from distcachalot.execution.resources import read_cpu_count


class ArrayBlocks:
    """The chunks of an array along its first axis, for use in many graphs."""

    def __init__(self, array: da.Array) -> None:
        (array,) = dask.optimize(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)))
        self.graph = dict(array.__dask_graph__())
        self.row_counts: tuple[int, ...] = array.chunks[0]
        self._name = array.name
        self._trailing_indices = (0,) * (array.ndim - 1)

    def __len__(self) -> int:
        return len(self.row_counts)

    def __getitem__(self, index: int) -> TaskRef:
        return TaskRef((self._name, index, *self._trailing_indices))

    def fuse_block(self, index: int) -> Any:
        """Return the block as an argument that its consumer computes, which saves scheduling."""
        return fuse_dependencies(self.graph, self[index].key)


class TaskGraph:
    """Tasks that are submitted together. Nothing is scattered, so lost results are recomputed."""

    def __init__(self, *inputs: ArrayBlocks) -> None:
        self._graph = {key: task for blocks in inputs for key, task in blocks.graph.items()}
        self._output_keys: list[Any] = []
        self._token = uuid4().hex

    def add_value(self, name: str, value: Any) -> TaskRef:
        """Add a value that is sent once, regardless of how many tasks use it."""
        key = f"{name}-{self._token}"
        self._graph[key] = DataNode(key, value)
        return TaskRef(key)

    def add_task(self, name: str, function: Callable, *arguments: Any) -> TaskRef:
        """Add a task whose result stays on the workers. Lists of `TaskRef` become their results."""
        key = (f"{name}-{self._token}", len(self._graph))
        self._graph[key] = Task(key, function, *map(_wrap_reference_list, arguments))
        return TaskRef(key)

    def add_output(self, name: str, function: Callable, *arguments: Any) -> None:
        """Add a task whose result is returned."""
        self.mark_output(self.add_task(name, function, *arguments))

    def mark_output(self, task: TaskRef) -> None:
        self._output_keys.append(task.key)

    def submit_outputs(self) -> list[Any]:
        """Start the tasks, and return an object with a `result` method for each output."""
        if not self._output_keys:
            return []
        if client := get_current_client():
            return batch_futures(submit_graph(client, self._graph, self._output_keys))
        return [
            _get_thread_pool().submit(get_sync, cull_graph(self._graph, [key]), key)
            for key in self._output_keys
        ]

    def compute_outputs(
        self, progress: ProgressEvent | None = None, increment: float | None = None
    ) -> list[Any]:
        """Return the outputs' results, advancing `progress` by `increment` or else to its total."""
        keys = self._output_keys
        if not keys:
            return []
        initial_progress = progress.completed if progress else 0

        def report_progress(finished_count: int) -> None:
            if progress:
                progress_increment = (
                    progress.total - initial_progress if increment is None else increment
                )
                progress.set_completed(
                    initial_progress + progress_increment * finished_count / len(keys)
                )

        if client := get_current_client():
            return gather_futures(submit_graph(client, self._graph, keys), report_progress)
        pending_keys = set(keys)

        def record_finished_task(key: Any, *_: Any) -> None:
            pending_keys.discard(key)
            report_progress(len(keys) - len(pending_keys))

        thread_count = dask.config.get("num_workers", None) or read_cpu_count()
        with Callback(posttask=record_finished_task):
            graph = cull_graph(self._graph, keys)
            return list(dask.threaded.get(graph, keys, num_workers=thread_count))


def fetch_array(array: da.Array) -> np.ndarray:
    """Compute `array`, with this package's handling of cluster errors."""
    blocks = ArrayBlocks(array)
    graph = TaskGraph(blocks)
    for index in range(len(blocks)):
        graph.add_output("fetch", np.ascontiguousarray, blocks[index])
    return np.concatenate(graph.compute_outputs())


def _wrap_reference_list(argument: Any) -> Any:
    is_reference_list = isinstance(argument, list) and argument and isinstance(argument[0], TaskRef)
    return List(*argument) if is_reference_list else argument


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(read_cpu_count())
