"""Apply a model's waveform predictor to chunks of clicks."""

import numpy as np
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.caching.fingerprints import compute_locate_fingerprint
from distcachalot.execution.click_chunks import chunk_waveforms, compute_waveform_digest
from distcachalot.execution.graph import ArrayBlocks, TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.model import WaveformPredictor


def predict_from_waveforms(
    predictor: WaveformPredictor, clicks: xr.Dataset, model: xr.Dataset, cache: ArrayCache | None
) -> np.ndarray:
    """Return the predictor's records for `clicks`. Chunks that are in `cache` are reused."""
    waveforms = ArrayBlocks(chunk_waveforms(clicks))
    fingerprint, cached_keys = "", set()
    if cache and clicks.sizes["click"]:
        fingerprint = compute_locate_fingerprint(compute_waveform_digest(clicks), model)
        cached_keys = cache.list_keys()
    keys = [f"{fingerprint}-{index}" for index in range(len(waveforms))]
    records = {key: cache[key] for key in keys if cache and key in cached_keys}
    graph = TaskGraph(waveforms)
    predictor_task = graph.add_value("predictor", predictor)
    missing_keys = []
    for index, key in enumerate(keys):
        if key not in records:
            graph.add_output("locate", _predict_chunk, predictor_task, waveforms[index], cache, key)
            missing_keys.append(key)
    cached_count = sum(map(len, records.values()))
    with track_progress("Locating", clicks.sizes["click"], "clicks", cached_count) as progress:
        records.update(zip(missing_keys, graph.compute_outputs(progress), strict=True))
    return np.concatenate([records[key] for key in keys])


def _predict_chunk(
    predictor: WaveformPredictor, waveforms: np.ndarray, cache: ArrayCache | None, key: str
) -> np.ndarray:
    records = predictor.compute_records(waveforms)
    if cache:
        cache[key] = records
    return records
