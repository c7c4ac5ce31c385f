"""Multilateration as one task per block of time."""

import numpy as np

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.caching.fingerprints import compute_digest, compute_multilateration_fingerprint
from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.time_blocks import find_block_edges
from distcachalot.execution.graph import TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.localization.array_calibration import Calibration
from distcachalot.localization.delay_measurements import Arrivals
from distcachalot.localization.multilateration import create_calibration, locate_emissions
from distcachalot.propagation.profile import SoundSpeedProfile
from distcachalot.settings import MultilaterationSettings

_BlockResult = tuple[np.ndarray, np.ndarray]


def compute_emission_records(
    arrivals: Arrivals,
    hydrophones: HydrophoneArray,
    profile: SoundSpeedProfile,
    settings: MultilaterationSettings,
    cache: ArrayCache | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `EMISSION_DTYPE` records, and the clocks of each block.

    The clocks have shape (block, offset or its standard error, hydrophone), in seconds. Blocks that
    are in `cache` are reused.
    """
    arrivals = arrivals.select_rows(np.argsort(arrivals.times, kind="stable"))
    fingerprint = compute_multilateration_fingerprint(
        compute_digest(*arrivals), hydrophones, profile, settings
    )
    cached_keys = cache.list_keys() if cache else set()
    graph = TaskGraph()
    calibration = graph.add_task("trace-rays", create_calibration, hydrophones, profile)
    results: dict[int, _BlockResult] = {}
    pending_indices = []
    for index, (start, core_start, core_stop, stop) in enumerate(find_block_edges(arrivals.times)):
        key = f"{fingerprint}-{index}"
        if cache and f"{key}-clocks" in cached_keys:
            results[index] = cache[f"{key}-emissions"], cache[f"{key}-clocks"]
            continue
        # Lists, because Dask would rebuild a tuple without its type.
        block = list(arrivals.select_rows(np.arange(start, stop)))
        core_span = arrivals.times[[core_start, core_stop - 1]]
        graph.add_output(
            "multilaterate", _locate_block, block, core_span, calibration, settings, cache, key
        )
        pending_indices.append(index)
    block_count = len(results) + len(pending_indices)
    with track_progress("Multilaterating", block_count, "blocks", len(results)) as progress:
        results.update(zip(pending_indices, graph.compute_outputs(progress), strict=True))
    emissions, clocks = zip(*(results[index] for index in range(block_count)), strict=True)
    return np.concatenate(emissions), np.array(clocks)


def _locate_block(
    arrays: list[np.ndarray],
    core_span: np.ndarray,
    initial: Calibration,
    settings: MultilaterationSettings,
    cache: ArrayCache | None,
    key: str,
) -> _BlockResult:
    with limit_blas_threads():
        records, calibration = locate_emissions(Arrivals(*arrays), initial, settings)
    first_arrivals = records["first_arrival"]
    records = records[(first_arrivals >= core_span[0]) & (first_arrivals <= core_span[1])]
    clocks = np.array([calibration.offsets, calibration.offset_stds])
    if cache:
        cache[f"{key}-emissions"] = records
        cache[f"{key}-clocks"] = clocks
    return records, clocks
