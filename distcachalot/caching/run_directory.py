"""The layout of the directory that `train` and `sweep` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from upath import UPath

from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.core.schema import DatasetSchema
from distcachalot.errors import InputError
from distcachalot.io.paths import Location, as_path, create_temporary_directory, remove_path
from distcachalot.io.stores import Store

_SWEEP_SUBDIRECTORIES = {
    schema.PATCHES: "patches",
    schema.DICTIONARY: "dictionaries",
    schema.VALIDATION: "points",
}


@dataclass(frozen=True)
class RunDirectory:
    path: UPath

    @classmethod
    def from_output(cls, location: Location) -> Self:
        """Raise `InputError` if `location` cannot hold a run."""
        path = as_path(location)
        if path.is_file() or Store(path).read_metadata():
            raise InputError(f"`run` must be a directory; got the file or store {path}.")
        return cls(path)

    @property
    def checkpoint_paths(self) -> list[UPath]:
        return [self.path / f".checkpoint-{slot}.zarr" for slot in "ab"]

    @property
    def pooled_codes_path(self) -> UPath:
        return self.path / ".pooled.zarr"

    def get_store_path(self, store_schema: DatasetSchema) -> UPath:
        return self.path / f"{store_schema.kind}.zarr"

    def has_store(self, store_schema: DatasetSchema) -> bool:
        return self.get_store_path(store_schema).exists()

    def is_training_run(self) -> bool:
        """Return whether `train` has started here. It writes the patches first."""
        return self.has_store(schema.MODEL) or self.has_store(schema.PATCHES)

    def get_store_output(self, store_schema: DatasetSchema, fingerprint: str) -> StoreOutput:
        """Return the run's one store of that kind."""
        return StoreOutput(self.get_store_path(store_schema), store_schema, fingerprint)

    def get_sweep_output(self, store_schema: DatasetSchema, fingerprint: str) -> StoreOutput:
        """Return one of a sweep's stores of that kind, which are named by their fingerprints."""
        path = self.path / _SWEEP_SUBDIRECTORIES[store_schema] / f"{fingerprint}.zarr"
        return StoreOutput(path, store_schema, fingerprint)

    @contextmanager
    def create_work_directory(self) -> Iterator[UPath]:
        """Yield an empty directory that all hosts can access, and remove it afterwards."""
        directory = self.path / ".distcachalot-work"
        remove_path(directory)  # left by a killed run
        try:
            yield directory
        finally:
            remove_path(directory)


@contextmanager
def open_run_directory(location: Location | None) -> Iterator[RunDirectory]:
    """Yield the run at `location`, or else a temporary one."""
    if location:
        yield RunDirectory.from_output(location)
    else:
        with create_temporary_directory() as path:
            yield RunDirectory(path)
