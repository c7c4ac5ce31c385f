"""Learning and encoding times on large clusters, projected from locally measured costs."""

import math
import pickle
from functools import partial
from typing import NamedTuple

import numpy as np
from distributed import Client

import distcachalot as dc
from benchmarks import data
from benchmarks.coding import compute_objective
from benchmarks.measure import measure_cpu_seconds, time_call
from benchmarks.tables import print_header, print_row
from distcachalot.core.schema import CLICKS_PER_CHUNK
from distcachalot.settings import ClusterSettings
from distcachalot.sparse.learning import MinibatchSchedule
from distcachalot.sparse.statistics import compute_sufficient_statistics, merge_statistics
from distcachalot.sparse.update import create_initial_state, update_online
from distcachalot.workflow.cluster import connect_to_cluster

_ATOM_COUNT = 4096
_PATCH_COUNT = 10**7
_CLICK_COUNT = 10**6
_PATCHES_PER_CLICK = 937
_PATCHES_PER_BLOCK = 8192
_PENALTY = 0.2
_BATCH_SIZES = (262_144, 524_288)  # the default, and the size for 64 workers or more
_MERGE_FAN_IN = 8
_ENCODING_TASKS_PER_CHUNK = 5  # reading, codes, cues, spectra and writing
_TEST_PATCH_COUNT = 50_000
_CONVERGENCE_SCALE_DIVISOR = 8
_TRANSFER_PROBE_BYTES = 2**26
_SCHEDULING_PROBE_TASK_COUNT = 1000


class OperationCosts(NamedTuple):
    """Seconds per operation. A block has `_PATCHES_PER_BLOCK` patches."""

    block_coding: float
    block_statistics_transfer: float
    statistics_merge: float  # of `_MERGE_FAN_IN` blocks
    merged_statistics_transfer: float
    dictionary_update: float
    atom_transfer: float
    task_scheduling: float


class ProjectedTime(NamedTuple):
    wall_seconds: float
    coding_seconds: float  # summed over the workers


def project_cluster_scaling() -> None:
    """Print the measured costs, the projected times, and the convergence of large minibatches."""
    patch_count = _PATCH_COUNT // _CONVERGENCE_SCALE_DIVISOR + _TEST_PATCH_COUNT
    patches = data.sample_projected_patches(data.open_training_clicks(), patch_count)
    costs = _measure_costs(patches[:400_000])
    print_header(*(f"{name.replace('_', ' ').capitalize()} (ms)" for name in costs._fields))
    print_row(*(1000 * seconds for seconds in costs))

    schedules = []
    for batch_size in _BATCH_SIZES:
        settings = dc.TrainingSettings(atoms=_ATOM_COUNT, batch_size=batch_size)
        schedules.append(MinibatchSchedule.from_settings(_PATCH_COUNT, settings))
    learning_headings = [f"Learning, batch size {batch_size:,}" for batch_size in _BATCH_SIZES]
    print_header("Workers", *learning_headings, "Encoding")
    for worker_count in (16, 64, 256):
        times = [_project_learning_time(costs, schedule, worker_count) for schedule in schedules]
        times.append(_project_encoding_time(costs, worker_count))
        cells = [_format_projection(projected_time, worker_count) for projected_time in times]
        print_row(worker_count, *cells)
    _measure_convergence(patches[_TEST_PATCH_COUNT:], patches[:_TEST_PATCH_COUNT])


def _format_projection(projected_time: ProjectedTime, worker_count: int) -> str:
    parallel_efficiency = projected_time.coding_seconds / worker_count / projected_time.wall_seconds
    return f"{projected_time.wall_seconds / 60:.1f} min, {parallel_efficiency:.0%}"


def _measure_costs(patches: np.ndarray) -> OperationCosts:
    atoms = dc.DictionaryLearner(_ATOM_COUNT, passes=1, n_jobs=2).fit(patches).components_
    block_count = _MERGE_FAN_IN + 1
    blocks = np.split(patches[: block_count * _PATCHES_PER_BLOCK], block_count)
    statistics = [compute_sufficient_statistics(atoms, block, _PENALTY) for block in blocks[1:]]
    merged_statistics = merge_statistics(statistics)
    initial_state = create_initial_state(patches, _ATOM_COUNT, 0)
    coding_seconds, merge_seconds, update_seconds = measure_cpu_seconds(
        partial(compute_sufficient_statistics, atoms, blocks[0], _PENALTY),
        partial(merge_statistics, statistics),
        partial(update_online, initial_state, [merged_statistics] * _MERGE_FAN_IN, 0.5),
    )
    seconds_per_byte, seconds_per_task = _measure_cluster_costs()
    return OperationCosts(
        block_coding=coding_seconds,
        block_statistics_transfer=len(pickle.dumps(statistics[0])) * seconds_per_byte,
        statistics_merge=merge_seconds,
        merged_statistics_transfer=len(pickle.dumps(merged_statistics)) * seconds_per_byte,
        dictionary_update=update_seconds,
        atom_transfer=len(pickle.dumps(atoms)) * seconds_per_byte,
        task_scheduling=seconds_per_task,
    )


def _measure_cluster_costs() -> tuple[float, float]:
    """Return the seconds to transfer one byte and to schedule one task, on a local cluster."""
    with connect_to_cluster(ClusterSettings(workers=1)):
        client = Client.current()
        future = client.submit(np.ones, _TRANSFER_PROBE_BYTES // np.dtype(float).itemsize)
        fetch_array = partial(client.gather, future, direct=True)
        transfer_seconds = min(time_call(fetch_array)[1] for _ in range(5))
        task_inputs = range(_SCHEDULING_PROBE_TASK_COUNT)
        _, scheduling_seconds = time_call(lambda: client.gather(client.map(abs, task_inputs)))
    return transfer_seconds / _TRANSFER_PROBE_BYTES, scheduling_seconds / len(task_inputs)


def _project_learning_time(
    costs: OperationCosts, schedule: MinibatchSchedule, worker_count: int
) -> ProjectedTime:
    """Project the duration of dictionary learning.

    Two minibatches are in flight, so a step takes the maximum of the parallel work per worker, the
    client's serial work, and half of the critical path from the client back to the client.
    """
    block_count = schedule.blocks_per_step
    merge_count = math.ceil(block_count / _MERGE_FAN_IN)
    block_seconds = costs.atom_transfer + costs.block_coding + costs.block_statistics_transfer
    parallel_seconds = block_count * block_seconds + merge_count * costs.statistics_merge
    serial_seconds = (
        costs.dictionary_update
        + merge_count * costs.merged_statistics_transfer
        + (block_count + merge_count) * costs.task_scheduling
    )
    # The atoms go to the scheduler, to the first worker, and then from worker to worker.
    broadcast_seconds = (2 + math.log2(block_count)) * costs.atom_transfer
    critical_path_seconds = (
        broadcast_seconds
        + costs.block_coding
        + (_MERGE_FAN_IN - 1) * costs.block_statistics_transfer
        + costs.statistics_merge
        + serial_seconds
    )
    step_seconds = max(parallel_seconds / worker_count, serial_seconds, critical_path_seconds / 2)
    return ProjectedTime(
        wall_seconds=schedule.step_count * step_seconds,
        coding_seconds=schedule.step_count * block_count * costs.block_coding,
    )


def _project_encoding_time(costs: OperationCosts, worker_count: int) -> ProjectedTime:
    chunk_count = math.ceil(_CLICK_COUNT / CLICKS_PER_CHUNK)
    patch_seconds = costs.block_coding / _PATCHES_PER_BLOCK
    coding_seconds = patch_seconds * _PATCHES_PER_CLICK * CLICKS_PER_CHUNK
    scheduling_seconds = _ENCODING_TASKS_PER_CHUNK * costs.task_scheduling
    worker_seconds = math.ceil(chunk_count / worker_count) * (coding_seconds + scheduling_seconds)
    return ProjectedTime(
        wall_seconds=max(worker_seconds, chunk_count * scheduling_seconds),
        coding_seconds=chunk_count * coding_seconds,
    )


def _measure_convergence(patches: np.ndarray, test_patches: np.ndarray) -> None:
    """Print the held-out objective for each batch size, on a scaled-down problem.

    Dividing the atom count, patch count and batch size by `_CONVERGENCE_SCALE_DIVISOR` preserves
    the step count and the patches per atom.
    """
    print_header("Equivalent batch size", "Steps", "Held-out objective")
    for batch_size in (65_536, *_BATCH_SIZES):
        learner = dc.DictionaryLearner(
            _ATOM_COUNT // _CONVERGENCE_SCALE_DIVISOR,
            batch_size=batch_size // _CONVERGENCE_SCALE_DIVISOR,
            n_jobs=2,
        )
        codes = learner.fit(patches).transform(test_patches)
        objective = compute_objective(test_patches, learner.components_, codes)
        print_row(f"{batch_size:,}", len(learner.objective_), f"{objective:.5f}")
