"""A limit on BLAS threads that concurrent threads can enter and exit in any order."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that the controller detects it.
from threadpoolctl import ThreadpoolController


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the block.

    This leaves the cores to the caller's workers, and makes sums independent of the core count.
    """
    # The limit of OpenBLAS applies to the process, and that of MKL to the calling thread.
    with _PROCESS_LIMIT, _get_blas_controller().limit(limits=1):
        yield


class _ProcessLimit:
    """Reference-counted limit, set by the first thread to enter and removed by the last to exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._limiter: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._reference_count == 0 and _is_blas_multithreaded():
                controller = _get_blas_controller()
                self._limiter = _run_in_temporary_thread(lambda: controller.limit(limits=1))
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if self._reference_count == 0 and self._limiter:
                _run_in_temporary_thread(self._limiter.restore_original_limits)
                self._limiter = None


_PROCESS_LIMIT = _ProcessLimit()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _is_blas_multithreaded() -> bool:
    return any(library.num_threads > 1 for library in _get_blas_controller().lib_controllers)


def _run_in_temporary_thread(change_limit: Callable[[], Any]) -> Any:
    """Call `change_limit` in a thread that then exits, and return its result.

    While a thread that changed the limit of OpenBLAS is alive, threadpoolctl ignores changes from
    other threads.
    """
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(change_limit).result()
