"""Estimate the memory that training needs, before any work is done."""

from distcachalot._compat.dask_graphs import get_current_client
from distcachalot.core.click_format import ClickFormat
from distcachalot.errors import InputError
from distcachalot.execution.graph import TaskGraph
from distcachalot.execution.resources import read_memory_limit_bytes
from distcachalot.features.patches import PatchGrid
from distcachalot.features.pca import PCA_SAMPLE_SIZE
from distcachalot.features.pooling import Pyramid
from distcachalot.regression.design import ROW_BLOCK_SIZE, is_gram_preferred
from distcachalot.settings import PoolingSettings

_IDLE_PROCESS_BYTES = 4e8  # with the libraries loaded


def check_memory(settings: PoolingSettings, labelled_count: int, click_format: ClickFormat) -> None:
    """Raise `InputError` if regression or dictionary learning would exceed a worker's memory."""
    grid = PatchGrid.from_settings(click_format.click_length, settings)
    pyramid = Pyramid.from_specification(settings.pyramid, grid, click_format)
    feature_count = len(pyramid.spans) * settings.atoms
    regression_bytes = _estimate_regression_bytes(labelled_count, feature_count)
    learning_bytes = _estimate_learning_bytes(settings)
    if regression_bytes >= learning_bytes:
        step = f"Regression on {feature_count:,} features of {labelled_count:,} clicks"
    else:
        step = f"Learning {settings.atoms:,} atoms of {settings.patch_length} samples"
    required_bytes = _IDLE_PROCESS_BYTES + max(regression_bytes, learning_bytes)
    available_bytes = _get_worker_memory_bytes()
    if required_bytes > available_bytes:
        raise InputError(
            f"{step} needs about {required_bytes / 1e9:,.1f} GB in one worker, which has "
            f"{available_bytes / 1e9:,.1f} GB. Reduce `atoms` or the regions of `pyramid`, or use "
            "fewer workers with more memory each."
        )


def _estimate_regression_bytes(row_count: int, feature_count: int) -> int:
    system_size = row_count if is_gram_preferred(row_count, feature_count) else feature_count
    return 9 * system_size**2 + 16 * min(ROW_BLOCK_SIZE, row_count) * feature_count


def _estimate_learning_bytes(settings: PoolingSettings) -> int:
    bytes_per_atom_pair = 12 if settings.learner == "online" else 36
    return bytes_per_atom_pair * settings.atoms**2 + 20 * PCA_SAMPLE_SIZE * settings.patch_length


def _get_worker_memory_bytes() -> float:
    # A task reads the limit of a worker's host, and so waits for the workers of a job queue.
    graph = TaskGraph()
    graph.add_output("read-memory-limit", read_memory_limit_bytes)
    limits = graph.compute_outputs()
    if client := get_current_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits += [(worker["memory_limit"] or 0) / worker["nthreads"] for worker in workers]
    return min(filter(None, limits))
