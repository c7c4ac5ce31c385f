"""The input of a command that locates: a store of clicks, or audio in which to detect them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from upath import UPath

from distcachalot.caching.fingerprints import compute_stored_clicks_fingerprint
from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.io.paths import Location, get_hidden_sibling, remove_path, resolve_existing_path
from distcachalot.io.recordings import Deployment
from distcachalot.io.stores import Store
from distcachalot.settings import ClusterSettings, DetectionSettings, SourceSettings
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.recordings import is_small_deployment, list_recordings

if TYPE_CHECKING:
    from distcachalot.execution.detection_run import DetectionRun

_MAX_SMALL_JOB_CLICK_COUNT = 10_000


@dataclass(frozen=True)
class StoreSource:
    clicks: xr.Dataset
    fingerprint: str
    input_paths: list[Location]

    @property
    def hydrophone_names(self) -> np.ndarray:
        return np.unique(self.clicks.hydrophone.values)

    @property
    def is_small_job(self) -> bool:
        return self.clicks.sizes["click"] < _MAX_SMALL_JOB_CLICK_COUNT

    def load_clicks(self, work_directory: UPath) -> xr.Dataset:
        return self.clicks


@dataclass(frozen=True)
class AudioSource:
    run: "DetectionRun"
    unused_variables: Sequence[str]  # a small job does not compute them

    @property
    def fingerprint(self) -> str:
        return self.run.fingerprint

    @property
    def input_paths(self) -> list[Location]:
        return self.run.input_paths

    @property
    def hydrophone_names(self) -> np.ndarray:
        return self.run.hydrophones.names

    @property
    def is_small_job(self) -> bool:
        return is_small_deployment(self.run.deployment)

    def load_clicks(self, work_directory: UPath) -> xr.Dataset:
        if self.is_small_job:
            return self.run.detect_clicks().drop_vars(self.unused_variables).compute()
        return self.run.update_store(work_directory / "clicks.zarr", overwrite=True)


def open_click_source(
    sources: Sequence[str], source_settings: SourceSettings, unused_variables: Sequence[str] = ()
) -> StoreSource | AudioSource:
    """Open a store, or prepare to detect clicks with the default settings."""
    if has_store(sources):
        return open_store_source(sources, source_settings)
    deployment = list_recordings(sources, source_settings)
    return open_audio_source(deployment, source_settings, DetectionSettings(), unused_variables)


def has_store(sources: Sequence[str]) -> bool:
    paths = [resolve_existing_path(source) for source in sources]
    return any(Store(path).has_metadata_file() for path in paths)


def open_store_source(sources: Sequence[str], source_settings: SourceSettings) -> StoreSource:
    """Of `source_settings`, only `hydrophones` may be set."""
    if len(sources) > 1:
        raise InputError(f"A store of clicks must be the only source; got {len(sources)} sources.")
    for name in source_settings.model_dump(exclude_defaults=True):
        if name != "hydrophones":
            raise InputError(f"`{name}` applies to audio, but {sources[0]} is a store of clicks.")
    store = Store.from_location(sources[0])
    clicks = store.open_dataset(schema.CLICKS)
    fingerprint = compute_stored_clicks_fingerprint(store, clicks)
    return StoreSource(clicks, fingerprint, [store.path])


def open_audio_source(
    deployment: Deployment,
    source_settings: SourceSettings,
    settings: DetectionSettings,
    unused_variables: Sequence[str] = (),
    unsuitable_files: dict[str, str] | None = None,
) -> AudioSource:
    from distcachalot.execution.detection_run import DetectionRun  # SciPy's filters import slowly

    run = DetectionRun.from_inputs(
        deployment, settings, source_settings.picks, source_settings.hydrophones, unsuitable_files
    )
    return AudioSource(run, unused_variables)


@contextmanager
def open_clicks_on_cluster(
    source: StoreSource | AudioSource, output_path: UPath, cluster_settings: ClusterSettings
) -> Iterator[tuple[xr.Dataset, UPath | None]]:
    """Yield the clicks and, unless the job is small, a cache directory that success removes."""
    work_directory = get_hidden_sibling(output_path, "work")
    with connect_to_cluster(cluster_settings, source.is_small_job):
        cache_directory = None if source.is_small_job else work_directory / "estimates"
        yield source.load_clicks(work_directory), cache_directory
    remove_path(work_directory)
