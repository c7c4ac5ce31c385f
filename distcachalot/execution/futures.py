"""Submit a graph to a Dask client and wait for it, reporting cluster failures as `InputError`."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

import dask

from distcachalot._compat.dask_graphs import cull_graph
from distcachalot.errors import InputError
from distcachalot.execution.progress import logger
from distcachalot.settings import DEFAULT_WORKER_TIMEOUT_SECONDS

WORKER_TIMEOUT_KEY = "distcachalot.worker-timeout"  # in Dask's configuration, in seconds
_POLL_INTERVAL_SECONDS = 0.3
_WAITING_MESSAGE_DELAY_SECONDS = 3.0


def submit_graph(client: Any, graph: dict, keys: list) -> list[Any]:
    with _translate_cluster_errors():
        return client.get(cull_graph(graph, keys), keys, sync=False)


def gather_futures(futures: Sequence[Any], report_progress: Callable[[int], None]) -> list[Any]:
    """Return the results, and periodically pass the number of finished futures to the callback."""
    from distributed import wait

    client = futures[0].client
    monitor = _WorkerMonitor(client)
    last_poll_at = time.monotonic()
    with _translate_cluster_errors(futures):
        for future in futures:
            while not future.done():
                with suppress(TimeoutError):
                    wait([future], timeout=_POLL_INTERVAL_SECONDS)
                if time.monotonic() - last_poll_at >= _POLL_INTERVAL_SECONDS:
                    last_poll_at = time.monotonic()
                    report_progress(sum(submitted_future.done() for submitted_future in futures))
                    monitor.check_workers()
            if future.status != "finished":
                future.result()  # raises the task's error
        report_progress(len(futures))
        return client.gather(futures)


class _BatchedFuture(NamedTuple):
    gather_batch: Callable[[], list[Any]]
    batch_index: int

    def result(self) -> Any:
        return self.gather_batch()[self.batch_index]


def batch_futures(futures: Sequence[Any]) -> list[Any]:
    """Wrap `futures` so that the first call to `result` fetches all of them in one round trip."""
    gather_batch = cache(lambda: gather_futures(futures, lambda _: None))
    return [_BatchedFuture(gather_batch, index) for index in range(len(futures))]


class _WorkerMonitor:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._timeout = dask.config.get(WORKER_TIMEOUT_KEY, DEFAULT_WORKER_TIMEOUT_SECONDS)
        self._last_worker_seen_at = time.monotonic()
        self._is_message_logged = False

    def check_workers(self) -> None:
        """Raise `InputError` if the cluster has no workers, and none can start or it timed out."""
        idle_seconds = time.monotonic() - self._last_worker_seen_at
        if self._client.nthreads():
            self._last_worker_seen_at = time.monotonic()
            self._is_message_logged = False
        elif job_failure := getattr(self._client.cluster, "job_failure", None):
            raise InputError(f"No worker can start. {job_failure}")
        elif idle_seconds > self._timeout:
            raise InputError(
                f"The cluster at {self._client.scheduler.address} has had no workers for "
                f"{self._timeout:g} s. Start some, or increase `{WORKER_TIMEOUT_KEY}`."
            )
        elif not self._is_message_logged and idle_seconds > _WAITING_MESSAGE_DELAY_SECONDS:
            logger.info("Waiting for workers.")
            self._is_message_logged = True


@contextmanager
def _translate_cluster_errors(futures: Sequence[Any] = ()) -> Iterator[None]:
    from distributed import KilledWorker
    from distributed.client import ClosedClientError

    try:
        yield
    except KilledWorker as error:
        raise InputError(
            f"Several workers died in the task {error.task}, most likely for lack of memory. "
            "Increase the memory per worker, and repeat the command."
        ) from error
    except (CancelledError, ClosedClientError, OSError) as error:
        if isinstance(error, OSError):
            is_task_error = any(future.status == "error" for future in futures)
            is_client_error = error.errno and not isinstance(error, ConnectionError | TimeoutError)
            if is_task_error or is_client_error:
                raise
        raise InputError(
            "The connection to the cluster was lost. Repeat the command to resume."
        ) from error
