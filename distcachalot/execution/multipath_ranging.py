"""Multipath ranging as tasks, each on some ten-minute blocks of one hydrophone's clicks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.caching.fingerprints import (
    compute_digest,
    compute_fingerprint,
    compute_multipath_fingerprint,
)
from distcachalot.core import schema
from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.click_format import ClickFormat
from distcachalot.core.estimates import TargetEstimates
from distcachalot.core.hydrophones import Mooring
from distcachalot.core.schema import check_not_empty
from distcachalot.core.time_blocks import find_block_edges
from distcachalot.core.times import to_seconds
from distcachalot.errors import InputError
from distcachalot.execution.click_chunks import (
    chunk_by_click,
    chunk_waveforms,
    compute_array_digest,
    compute_waveform_digest,
)
from distcachalot.execution.graph import ArrayBlocks, TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.localization.click_trains import compute_pulse_signatures
from distcachalot.localization.delay_matching import DelayMatcher
from distcachalot.localization.fusion import FUSED_DTYPE, fuse_estimates
from distcachalot.localization.multipath import (
    ESTIMATE_DTYPE,
    create_empty_estimates,
    estimate_positions,
)
from distcachalot.propagation.delay_model import compute_delay_model
from distcachalot.propagation.site import Site
from distcachalot.regression.intervals import NORMAL_QUANTILE
from distcachalot.settings import ECHO_CUES

_MIN_TASK_CLICK_COUNT = 400


@dataclass(frozen=True)
class ModelEvidence:
    """What a model contributes to the estimates."""

    records: np.ndarray  # of `WAVEFORM_EVIDENCE_DTYPE`, by click
    training_depths: tuple[float, ...]
    cues: tuple[str, ...]

    def select_clicks(self, indices: np.ndarray) -> Self:
        return replace(self, records=self.records[indices])


class _Block(NamedTuple):
    span: slice  # of the task's clicks, including the margins
    core: slice  # of the span, without the margins


class _Task(NamedTuple):
    hydrophone: str
    click_indices: np.ndarray  # in order of time, including the margins
    click_seconds: np.ndarray
    blocks: list[_Block]

    @property
    def output_indices(self) -> np.ndarray:
        return np.concatenate([self.click_indices[span][core] for span, core in self.blocks])


def check_echograms(clicks: xr.Dataset) -> None:
    """Raise `InputError` unless `clicks` came from a detector that stores echograms."""
    schema.CLICKS.check_dataset(clicks)
    if "echogram" not in clicks:
        is_detected = "detection" in clicks.attrs
        cause = "was written in format version 1" if is_detected else "holds imported clicks"
        raise InputError(
            f"{schema.get_source_name(clicks)} has no echograms, because it {cause}. "
            "Run detect on the recordings again."
        )
    if "time" not in clicks.variables:
        raise InputError(f"The clicks in {schema.get_source_name(clicks)} have no times.")
    check_not_empty(clicks)


def compute_multipath_records(
    clicks: xr.Dataset,
    has_onset: np.ndarray,
    site: Site,
    cache: ArrayCache | None,
    model_evidence: ModelEvidence | None = None,
) -> np.ndarray:
    """Return the estimate record of each click. Tasks that are in `cache` are reused.

    With `model_evidence`, the records have `FUSED_DTYPE`, and otherwise `ESTIMATE_DTYPE`.
    """
    fingerprint, cached_keys = "", set()
    if cache:
        clicks_digest = _compute_clicks_digest(clicks, has_onset)
        fingerprint = compute_multipath_fingerprint(clicks_digest, site)
        if model_evidence:
            fingerprint = compute_fingerprint("locate", fingerprint, *vars(model_evidence).values())
        cached_keys = cache.list_keys()
    echograms = ArrayBlocks(chunk_by_click(clicks, "echogram"))
    waveforms = ArrayBlocks(chunk_waveforms(clicks))
    graph = TaskGraph(echograms, waveforms)
    cues = model_evidence.cues if model_evidence else ECHO_CUES
    matchers = {
        name: graph.add_task("trace-rays", _create_matcher, site, mooring, cues)
        for name, mooring in site.hydrophones.moorings.items()
    }
    click_format = ClickFormat.from_dataset(clicks)
    signatures = [
        graph.add_task(
            "pulse-signatures",
            compute_pulse_signatures,
            waveforms[chunk_index],
            click_format.sample_rate,
            click_format.onset_sample,
        )
        for chunk_index in range(len(waveforms))
    ]
    dtype = FUSED_DTYPE if model_evidence else ESTIMATE_DTYPE
    records, pending_indices = create_empty_estimates(len(has_onset), dtype), []
    selected_indices = np.flatnonzero(has_onset & clicks.time.notnull().values)
    for task_index, task in enumerate(_plan_tasks(clicks, selected_indices)):
        key = f"{fingerprint}-{task_index}"
        if cache and key in cached_keys:
            records[task.output_indices] = cache[key]
            continue
        chunk_indices = np.unique(task.click_indices // schema.CLICKS_PER_CHUNK).tolist()
        graph.add_output(
            "multipath",
            _estimate_blocks,
            task,
            [echograms[index] for index in chunk_indices],
            [signatures[index] for index in chunk_indices],
            matchers[task.hydrophone],
            model_evidence and model_evidence.select_clicks(task.click_indices),
            cache,
            key,
        )
        pending_indices.append(task.output_indices)
    total = len(selected_indices)
    completed = total - sum(map(len, pending_indices))
    with track_progress("Ranging", total, "clicks", completed) as progress:
        for indices, result in zip(pending_indices, graph.compute_outputs(progress), strict=True):
            records[indices] = result
    return records


def _compute_clicks_digest(clicks: xr.Dataset, has_onset: np.ndarray) -> str:
    return compute_digest(
        compute_waveform_digest(clicks),
        compute_array_digest(chunk_by_click(clicks, "echogram"), schema.get_source_name(clicks)),
        ClickFormat.from_dataset(clicks).to_attrs(),
        clicks.time,
        clicks.hydrophone,
        has_onset,
    )


def _plan_tasks(clicks: xr.Dataset, selected_indices: np.ndarray) -> Iterator[_Task]:
    all_seconds = to_seconds(clicks.time.values)
    order = selected_indices[np.argsort(all_seconds[selected_indices], kind="stable")]
    for name, rows in pd.Series(order).groupby(clicks.hydrophone.values[order]).indices.items():
        indices, click_seconds = order[rows], all_seconds[order[rows]]
        block_edges = find_block_edges(click_seconds)
        task_ids = block_edges[:, 1] // _MIN_TASK_CLICK_COUNT
        for task_edges in np.split(block_edges, np.flatnonzero(np.diff(task_ids)) + 1):
            first, last = int(task_edges[0, 0]), int(task_edges[-1, -1])
            blocks = [
                _Block(
                    slice(start - first, stop - first), slice(core_start - start, core_stop - start)
                )
                for start, core_start, core_stop, stop in task_edges.tolist()
            ]
            yield _Task(name, indices[first:last], click_seconds[first:last], blocks)


def _create_matcher(site: Site, mooring: Mooring, cues: tuple[str, ...]) -> DelayMatcher:
    if "seabed" not in cues:
        mooring = replace(mooring, water_depth=None)
    model = compute_delay_model(site.profile, mooring, site.settings.seabed_slope)
    return DelayMatcher(model if "echo" in cues else model.ignore_surface_delay())


def _estimate_blocks(
    task: _Task,
    echogram_chunks: list[np.ndarray],
    signature_chunks: list[np.ndarray],
    matcher: DelayMatcher,
    model_evidence: ModelEvidence | None,
    cache: ArrayCache | None,
    key: str,
) -> np.ndarray:
    """Return the records of `task.output_indices`.

    A train that began in the margin links to its last click there, in `train_start`.
    """
    chunk_indices, chunk_rows = np.divmod(task.click_indices, schema.CLICKS_PER_CHUNK)
    _, chunk_ranks = np.unique(chunk_indices, return_inverse=True)
    rows = chunk_ranks * schema.CLICKS_PER_CHUNK + chunk_rows
    echograms = np.concatenate(echogram_chunks)[rows]
    signatures = np.concatenate(signature_chunks)[rows]
    block_records = []
    for span, core in task.blocks:
        arguments = task.click_seconds[span], echograms[span], signatures[span], matcher
        with limit_blas_threads():
            if model_evidence:
                evidence = model_evidence.records[span]
                records = fuse_estimates(*arguments, evidence, model_evidence.training_depths)
            else:
                records = estimate_positions(*arguments)
        links = np.arange(len(records))
        np.maximum.at(links, records["train_start"][: core.start], np.arange(core.start))
        records["train_start"] = task.click_indices[span][links[records["train_start"]]]
        block_records.append(records[core])
    result = np.concatenate(block_records)
    if cache:
        cache[key] = result
    return result


def number_trains(links: np.ndarray) -> np.ndarray:
    """Number the trains from 1. Each click links to an earlier one of its train, or to itself."""
    while (links[links] != links).any():
        links = links[links]
    return pd.factorize(links)[0] + 1


def convert_to_estimates(rows: np.ndarray) -> TargetEstimates:
    """Convert rows of an estimate and its bounds. Nearly all of its error is common to a train."""
    values, low, high = rows.T.astype(float)
    return TargetEstimates(values, low, high, (high - low) / (2 * NORMAL_QUANTILE))
