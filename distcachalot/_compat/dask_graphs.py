"""Dask's low-level graph interface, dask-ml's task keys, and `distributed` without importing it."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from distcachalot._compat.versions import guard_private_api

with guard_private_api("dask"):
    from dask.optimization import cull
    from dask.task_spec import Task


def cull_graph(graph: dict, keys: Sequence) -> dict:
    """Return the tasks of `graph` that `keys` depend on."""
    with guard_private_api("dask"):
        return cull(graph, list(keys))[0]


def fuse_dependencies(graph: dict, key: Any) -> Any:
    """Return one task that computes `key` together with all of its dependencies."""
    with guard_private_api("dask"):
        return Task.fuse(*cull_graph(graph, [key]).values())


def get_fold_index(search_key: tuple) -> int:
    """Return the fold that a scoring task of dask-ml's `GridSearchCV` belongs to."""
    with guard_private_api("dask-ml"):
        return int(search_key[-1])


def get_current_client() -> Any:
    """Return the current client or None. If `distributed` is not imported, there is none."""
    with suppress(ValueError), guard_private_api("distributed"):
        if distributed := sys.modules.get("distributed"):
            return distributed.Client.current(allow_global=True)
    return None


def open_dashboard_span(name: str) -> AbstractContextManager:
    distributed = sys.modules.get("distributed")
    return distributed.span(name) if distributed else nullcontext()
