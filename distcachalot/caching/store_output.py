"""A Zarr store as the output of a stage."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import xarray as xr
from upath import UPath

from distcachalot.caching.fingerprints import is_same_content
from distcachalot.caching.overwrite import OutputState, OutputStatus
from distcachalot.core.schema import CLICKS, DatasetSchema
from distcachalot.errors import DamagedStoreError
from distcachalot.io.paths import remove_path
from distcachalot.io.store_metadata import LabelState, StoreMetadata, StoreState
from distcachalot.io.stores import Store


@dataclass(frozen=True)
class StoreOutput:
    """The dataset of kind `schema` with the given `fingerprint`, to be stored at `path`."""

    path: UPath
    schema: DatasetSchema
    fingerprint: str

    @property
    def paths(self) -> tuple[UPath]:
        return (self.path,)

    def get_status(self, is_strict: bool) -> OutputStatus:
        store = Store(self.path)
        metadata = store.read_metadata()
        if metadata is None:
            if store.has_metadata_file():
                reason = f"{self.path} is a store with damaged or foreign metadata, so it is kept."
                return OutputStatus(OutputState.PROTECTED, reason)
            if self.path.is_file() or (self.path.exists() and any(self.path.glob("[!.]*"))):
                reason = f"{self.path} exists, and is not a distcachalot store."
                return OutputStatus(OutputState.PROTECTED, reason)
            return OutputStatus(OutputState.MISSING)
        if metadata.kind != self.schema.kind:
            reason = f"{self.path} holds {metadata.kind}, not {self.schema.kind}."
            return OutputStatus(OutputState.PROTECTED, reason)
        if not is_same_content(metadata.fingerprint, self.fingerprint, is_strict):
            reason = (
                f"{self.path} was computed from other inputs or settings, or by another release."
            )
            return OutputStatus(OutputState.DIFFERENT, reason)
        if metadata.state is not StoreState.COMPLETE:
            return OutputStatus(OutputState.MISSING)
        if is_strict and (_is_edited(store, metadata) or _is_damaged(store)):
            return OutputStatus(OutputState.DIFFERENT, f"{self.path} was edited or is damaged.")
        return OutputStatus(OutputState.CURRENT)

    def open_dataset(self) -> xr.Dataset:
        return Store(self.path).open_dataset(self.schema)

    @contextmanager
    def open_writer(self, dataset: xr.Dataset) -> Iterator[Store]:
        """Yield a store with the arrays of `dataset`, in which the caller fills the lazy ones.

        Chunks from an interrupted run with the same fingerprint are kept. A complete store at
        `path` stays unchanged until the block has succeeded.
        """
        target, destination = Store(self.path), self._get_destination()
        if not self.is_resumable():
            destination.create_arrays(dataset, self.fingerprint)
        yield destination
        destination.mark_complete()
        if destination != target:
            target.commit_staging_store()
        self.remove_staged_data()

    def remove_staged_data(self) -> None:
        """Remove what an abandoned replacement of the store left."""
        remove_path(Store(self.path).staging_store.path)

    def write_dataset(self, dataset: xr.Dataset) -> None:
        """Write a dataset that is in memory."""
        with self.open_writer(dataset):
            pass

    def is_resumable(self) -> bool:
        """Return whether an interrupted run with the same fingerprint left chunks to keep."""
        metadata = self._get_destination().read_metadata()
        return (
            metadata is not None
            and metadata.state is StoreState.WRITING
            and metadata.fingerprint == self.fingerprint
        )

    def _get_destination(self) -> Store:
        target = Store(self.path)
        metadata = target.read_metadata()
        return (
            target.staging_store if metadata and metadata.state is StoreState.COMPLETE else target
        )


def _is_edited(store: Store, metadata: StoreMetadata) -> bool:
    if metadata.kind != CLICKS.kind:  # copying can alter the times, and other kinds are expensive
        return False
    return metadata.label_state is not LabelState.ORIGINAL or store.read_edit_time() > 0


def _is_damaged(store: Store) -> bool:
    try:
        store.check_integrity()
    except DamagedStoreError:
        return True
    return False
