"""The first pass over the audio, which finds every impulse block by block."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.caching.fingerprints import compute_search_fingerprint
from distcachalot.detection.impulses import (
    IMPULSE_DTYPE,
    find_impulses,
    get_cell_length,
    get_margin_length,
)
from distcachalot.errors import AudioReadError
from distcachalot.execution.graph import TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.io.audio import ContiguousSegment
from distcachalot.io.recordings import Deployment
from distcachalot.settings import DetectionSettings

_BLOCK_SAMPLE_COUNT = 1_500_000
_MIN_BLOCK_CELL_COUNT = 30
_TASK_SAMPLE_COUNT = 24_000_000  # about a third of a second of work
_FILE_OVERHEAD_SAMPLE_COUNT = 100_000  # opening a file costs about as much as searching these
_RECORD_DTYPE = np.dtype([("block", np.int32), ("impulse", IMPULSE_DTYPE)])

# Whether to search a segment from a start sample to a stop sample.
BlockFilter = Callable[[ContiguousSegment, int, int], bool]


class _Block(NamedTuple):
    segment_index: int
    audio: ContiguousSegment  # the recordings that the block and its margins overlap
    start: int
    stop: int

    @property
    def minutes(self) -> float:
        return (self.stop - self.start) / self.audio.sample_rate / 60


_Task = tuple[_Block, ...]


class _TaskResult(NamedTuple):
    records: np.ndarray  # each impulse with the index of its block; incomplete if there are faults
    faults: dict[str, str]  # the cause, by file


def search_impulses(
    deployment: Deployment,
    settings: DetectionSettings,
    cache: ArrayCache | None,
    block_filter: BlockFilter | None,
) -> tuple[Deployment, list[np.ndarray]]:
    """Return the deployment without its faulty files, and the impulses of each of its segments.

    Completed tasks are kept in `cache`, so that an interrupted search resumes.
    """
    records: dict[str, np.ndarray] = {}
    while True:
        segments = deployment.build_segments()
        tasks = {_compute_key(task, settings): task for task in _plan_tasks(segments, block_filter)}
        faults = _run_tasks(tasks, settings, cache, records)
        if not faults:
            break
        deployment = deployment.exclude_files(faults)  # this splits segments, so the tasks change
    segment_impulses = [[np.empty(0, IMPULSE_DTYPE)] for _ in segments]
    for key, task in tasks.items():
        block_starts = np.searchsorted(records[key]["block"], np.arange(1, len(task)))
        block_impulses = np.split(records[key]["impulse"], block_starts)
        for block, impulses in zip(task, block_impulses, strict=True):
            segment_impulses[block.segment_index].append(impulses)
    return deployment, [np.concatenate(parts) for parts in segment_impulses]


def _run_tasks(
    tasks: dict[str, _Task],
    settings: DetectionSettings,
    cache: ArrayCache | None,
    records: dict[str, np.ndarray],
) -> dict[str, str]:
    """Add the results that `records` lacks to it, and return the faults of failed tasks."""
    cached_keys = cache.list_keys() & tasks.keys() if cache else set()
    records |= {key: cache[key] for key in cached_keys - records.keys() if cache}
    missing_keys = [key for key in tasks if key not in records]
    graph = TaskGraph()
    for key in missing_keys:
        graph.add_output("find-impulses", _search_blocks, tasks[key], settings, cache, key)
    minutes = {key: sum(block.minutes for block in task) for key, task in tasks.items()}
    total, completed = sum(minutes.values()), sum(minutes[key] for key in cached_keys)
    with track_progress("Finding clicks", total, "minutes of audio", completed) as progress:
        results = graph.compute_outputs(progress)
    faults: dict[str, str] = {}
    for key, result in zip(missing_keys, results, strict=True):
        faults |= result.faults
        if not result.faults:
            records[key] = result.records
    return faults


def _plan_tasks(
    segments: list[ContiguousSegment], block_filter: BlockFilter | None
) -> Iterator[_Task]:
    blocks: list[_Block] = []
    cost = 0  # in samples
    for segment_index, segment in enumerate(segments):
        cell_length, margin = (
            get_cell_length(segment.sample_rate),
            get_margin_length(segment.sample_rate),
        )
        block_length = max(_BLOCK_SAMPLE_COUNT // cell_length, _MIN_BLOCK_CELL_COUNT) * cell_length
        for start in range(0, segment.stop_sample, block_length):
            stop = min(start + block_length, segment.stop_sample)
            if block_filter and not block_filter(segment, start, stop):
                continue
            audio = segment.select_span(start - margin, stop + margin)
            blocks.append(_Block(segment_index, audio, start, stop))
            cost += stop - start + _FILE_OVERHEAD_SAMPLE_COUNT * len(audio.recordings)
            if cost >= _TASK_SAMPLE_COUNT:
                yield tuple(blocks)
                blocks, cost = [], 0
    if blocks:
        yield tuple(blocks)


def _compute_key(task: _Task, settings: DetectionSettings) -> str:
    spans = [(block.audio, block.start, block.stop) for block in task]
    return compute_search_fingerprint(spans, settings)


def _search_blocks(
    task: _Task, settings: DetectionSettings, cache: ArrayCache | None, key: str
) -> _TaskResult:
    block_records, faults = [np.empty(0, _RECORD_DTYPE)], {}
    for block_index, block in enumerate(task):
        try:
            impulses = _search_block(block, settings)
        except AudioReadError as error:
            faults[str(error.path)] = error.cause
            continue
        records = np.empty(len(impulses), _RECORD_DTYPE)
        records["block"] = block_index
        records["impulse"] = impulses
        block_records.append(records)
    result = _TaskResult(np.concatenate(block_records), faults)
    if cache and not faults:
        cache[key] = result.records
    return result


def _search_block(block: _Block, settings: DetectionSettings) -> np.ndarray:
    margin = get_margin_length(block.audio.sample_rate)
    read_start = max(block.start - margin, 0)
    read_stop = min(block.stop + margin, block.audio.stop_sample)
    samples = block.audio.read_samples(read_start, read_stop - read_start)
    impulses = find_impulses(samples, block.audio.sample_rate, settings)
    impulses["onset"] += read_start
    return impulses[(impulses["onset"] >= block.start) & (impulses["onset"] < block.stop)]
