"""Dask preload module for the workers of a local cluster."""

import gc
import signal
from typing import Any

from distcachalot.workflow import GC_THRESHOLD_ALLOCATION_COUNT


def dask_setup(worker: Any) -> None:
    """Ignore SIGINT and set the garbage collection threshold. Dask calls this in each worker."""
    # Ctrl-C signals the whole process group. Only the client handles it, and closes the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(GC_THRESHOLD_ALLOCATION_COUNT)
