"""The second pass over the audio: lazy waveforms, levels and echograms of the detected clicks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.task_spec import Task

from distcachalot.core.schema import CLICKS_PER_CHUNK
from distcachalot.detection.echograms import BIN_COUNT, compute_echograms
from distcachalot.detection.extraction import NOISE_BIN_COUNT, ExtractionWindow
from distcachalot.io.audio import ContiguousSegment
from distcachalot.settings import DetectionSettings

# These bound the audio that a click's window and echogram read.
_LEAD_SECONDS = 3
_TAIL_SECONDS = 10


class _ReadRequest(NamedTuple):
    segment: ContiguousSegment
    onsets: np.ndarray  # samples from its start


_Chunk = tuple[_ReadRequest, ...]


def build_click_arrays(
    segments: Sequence[ContiguousSegment],
    segment_indices: np.ndarray,
    onsets: np.ndarray,
    settings: DetectionSettings,
) -> dict[str, da.Array]:
    """Return the variables read from the audio, for clicks sorted by segment and onset."""
    chunks = _plan_chunks(segments, segment_indices, onsets)
    record_meta = np.empty(0, _get_record_dtype(settings))
    records = _map_chunks("extract-clicks", _extract_chunk, chunks, settings, record_meta)
    echogram_meta = np.empty((0, BIN_COUNT), np.uint8)
    echograms = _map_chunks("echograms", _compute_chunk_echograms, chunks, settings, echogram_meta)
    return {name: records[name] for name in records.dtype.names} | {"echogram": echograms}


def _plan_chunks(
    segments: Sequence[ContiguousSegment], segment_indices: np.ndarray, onsets: np.ndarray
) -> list[_Chunk]:
    chunks = []
    for start in range(0, len(onsets), CLICKS_PER_CHUNK):
        rows = slice(start, start + CLICKS_PER_CHUNK)
        requests = []
        for segment_index in np.unique(segment_indices[rows]):
            segment = segments[segment_index]
            samples = onsets[rows][segment_indices[rows] == segment_index]
            read_start = samples[0] - _LEAD_SECONDS * segment.sample_rate
            read_stop = samples[-1] + _TAIL_SECONDS * segment.sample_rate
            requests.append(_ReadRequest(segment.select_span(read_start, read_stop), samples))
        chunks.append(tuple(requests))
    return chunks


def _map_chunks(
    name: str,
    function: Callable,
    chunks: list[_Chunk],
    settings: DetectionSettings,
    meta: np.ndarray,
) -> da.Array:
    """Build an array like `meta` with one task per chunk, each of which reads the audio."""
    name = f"{name}-{uuid4().hex}"
    graph = {}
    for index, chunk in enumerate(chunks):
        key = (name, index, *[0] * (meta.ndim - 1))
        graph[key] = Task(key, function, chunk, settings)
    row_counts = tuple(sum(len(request.onsets) for request in chunk) for chunk in chunks)
    return da.Array(graph, name, (row_counts, *((length,) for length in meta.shape[1:])), meta=meta)


def _get_record_dtype(settings: DetectionSettings) -> np.dtype:
    return np.dtype(
        [
            ("waveform", "f4", settings.click_length),
            ("noise_spectrum", "f4", NOISE_BIN_COUNT),
            ("level", "f4"),
            ("snr", "f4"),
            ("clipped", "?"),
        ],
        align=True,
    )


def _extract_chunk(chunk: _Chunk, settings: DetectionSettings) -> np.ndarray:
    records = np.empty(sum(len(request.onsets) for request in chunk), _get_record_dtype(settings))
    first_row = 0
    for segment, onsets in chunk:
        window = ExtractionWindow.from_settings(segment.sample_rate, settings)
        audio = segment.read_windows((onsets - window.onset_index).tolist(), window.length)
        for name, values in window.extract_clicks(audio).items():
            records[name][first_row : first_row + len(onsets)] = values
        first_row += len(onsets)
    return records


def _compute_chunk_echograms(chunk: _Chunk, settings: DetectionSettings) -> np.ndarray:
    return np.concatenate(
        [
            compute_echograms(segment.read_samples, segment.sample_rate, onsets, settings)
            for segment, onsets in chunk
        ]
    )
