"""Zarr stores that are marked complete last, and are opened only if complete and undamaged."""

import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr
import zarr
from upath import UPath

from distcachalot._compat import zarr_layout
from distcachalot._compat.zarr_layout import METADATA_FILE_NAME, ZARR_FORMAT
from distcachalot.core import schema
from distcachalot.core.variables import LABEL_VARIABLES
from distcachalot.errors import DamagedStoreError, InputError
from distcachalot.io.migrations import FORMAT_VERSION
from distcachalot.io.paths import (
    Location,
    as_path,
    get_hidden_sibling,
    is_local,
    move_path,
    remove_path,
    resolve_existing_path,
)
from distcachalot.io.store_arrays import (
    CheckedStore,
    create_array,
    has_valid_checksum,
    open_zarr_store,
    read_variable,
    verify_chunks,
)
from distcachalot.io.store_metadata import (
    LabelState,
    StoreMetadata,
    StoreState,
    compute_attribute_checksums,
)

_RELABELLED_VARIABLES = (*LABEL_VARIABLES, "sensitivity")


@dataclass(frozen=True)
class Store:
    path: UPath

    @classmethod
    def from_location(cls, location: Location) -> Self:
        return cls(as_path(location))

    @property
    def staging_store(self) -> Self:
        """The store in which new contents are written while this one stays readable."""
        return type(self)(get_hidden_sibling(self.path, "staging"))

    def read_metadata(self) -> StoreMetadata | None:
        """Return None if `path` is not a distcachalot store."""
        return StoreMetadata.from_attrs(zarr_layout.read_group_attributes(self.path))

    def has_metadata_file(self) -> bool:
        """Return whether `path` is a Zarr store, even a damaged one or another program's."""
        return (self.path / METADATA_FILE_NAME).is_file()

    def read_edit_time(self) -> int:
        """Return when an array was last written after the store's metadata, in ns, or else 0.

        Edits through Zarr keep the chunks' checksums valid. They are found only on local disks.
        """
        if not is_local(self.path):
            return 0
        directory = Path(self.path.path)
        last_time = max((path.stat().st_mtime_ns for path in directory.glob("*/*")), default=0)
        return last_time if last_time > (directory / METADATA_FILE_NAME).stat().st_mtime_ns else 0

    def require_metadata(self) -> StoreMetadata:
        resolve_existing_path(self.path)
        if metadata := self.read_metadata():
            return metadata
        if self.has_metadata_file():
            self._read_json_file(METADATA_FILE_NAME)
        raise InputError(f"{self.path} is not a distcachalot store.")

    def open_dataset(self, expected_schema: schema.DatasetSchema | None = None) -> xr.Dataset:
        """Open the store. Per-click values and small variables are loaded, and the rest is lazy."""
        metadata = self._read_complete_metadata(expected_schema)
        is_relabelling = metadata.label_state is LabelState.REPLACING
        hidden_variables = _RELABELLED_VARIABLES if is_relabelling else ()
        visible_variables = tuple(
            name for name in metadata.variables if name not in hidden_variables
        )
        self._check_metadata(replace(metadata, variables=visible_variables))
        try:
            stored = xr.open_zarr(
                CheckedStore(self.path),
                consolidated=False,
                chunks=None,
                drop_variables=hidden_variables,
                zarr_format=ZARR_FORMAT,
                decode_timedelta=False,
            )
        except DamagedStoreError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedStoreError(self.path, f"its metadata is invalid ({error})") from None
        variables = {
            name: read_variable(self.path, str(name), variable)
            for name, variable in stored.variables.items()
        }
        dataset = schema.set_indexes(xr.Dataset(variables, attrs=metadata.dataset_attrs))
        dataset.encoding["source"] = str(self.path)
        return dataset

    def check_integrity(self) -> None:
        """Read every chunk, and raise `DamagedStoreError` if anything is missing or corrupt."""
        for name, variable in self.open_dataset().variables.items():
            if variable.chunks:
                verify_chunks(self.path, str(name))

    def create_arrays(self, dataset: xr.Dataset, fingerprint: str) -> None:
        """Replace any contents with the arrays of `dataset`, and write those that are not lazy."""
        metadata = StoreMetadata.from_dataset(dataset, fingerprint)
        group = self._clear_arrays(metadata)
        for name, variable in dataset.variables.items():
            create_array(group, str(name), variable)
        self._write_metadata(replace(metadata, state=StoreState.WRITING))

    def list_written_chunks(self, names: Iterable[str]) -> set[int]:
        """Return the indices of the chunks that exist undamaged in all of the variables `names`."""
        valid_indices = [
            {
                index
                for index, path in zarr_layout.list_chunk_paths(self.path / name).items()
                if has_valid_checksum(path.read_bytes())
            }
            for name in names
        ]
        return set.intersection(*valid_indices)

    def write_rows(self, first_row: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Write whole chunks. Concurrent writes to one chunk would lose values."""
        store = open_zarr_store(self.path)
        for name, rows in arrays.items():
            array = zarr.open_array(store, path=name, mode="r+", zarr_format=ZARR_FORMAT)
            array = array.with_config({"write_empty_chunks": True})
            array[first_row : first_row + len(rows)] = rows

    def mark_complete(self) -> None:
        metadata = self.require_metadata()
        checksums = self._compute_checksums(metadata)
        self._write_metadata(replace(metadata, state=StoreState.COMPLETE, checksums=checksums))

    def commit_staging_store(self) -> None:
        """Replace the contents with those of the complete `staging_store`."""
        metadata = self.staging_store.require_metadata()
        self._clear_arrays(replace(metadata, state=StoreState.INITIALIZING))
        self._move_staged_arrays()
        self._write_metadata(metadata)

    def replace_labels(self, labelled_clicks: xr.Dataset) -> None:
        """Store the labels of `labelled_clicks`. The old ones stay until the new are written."""
        metadata = self.require_metadata()
        labels = {name: labelled_clicks[name].variable for name in _RELABELLED_VARIABLES}
        self.staging_store.create_arrays(schema.CLICKS.build_dataset({}, **labels), fingerprint="")
        self._write_metadata(replace(metadata, label_state=LabelState.REPLACING, checksums={}))
        for name in _RELABELLED_VARIABLES:
            remove_path(self.path / name)
        self._move_staged_arrays()
        metadata = replace(
            metadata,
            dataset_attrs=metadata.dataset_attrs
            | {"labelling": labelled_clicks.attrs["labelling"]},
            variables=tuple(sorted({*metadata.variables, *_RELABELLED_VARIABLES})),
            label_state=LabelState.REPLACED,
        )
        self._write_metadata(replace(metadata, checksums=self._compute_checksums(metadata)))

    def _clear_arrays(self, metadata: StoreMetadata) -> zarr.Group:
        """Write `metadata`, and remove all arrays. Other files in the directory stay."""
        group = self._write_metadata(metadata)
        for name in {*metadata.variables, *zarr_layout.list_array_names(self.path)}:
            remove_path(self.path / name)
        return group

    def _move_staged_arrays(self) -> None:
        staging_path = self.staging_store.path
        for name in zarr_layout.list_array_names(staging_path):
            move_path(staging_path / name, self.path / name)
        remove_path(staging_path)

    def _write_metadata(self, metadata: StoreMetadata) -> zarr.Group:
        attributes = metadata.to_attrs()
        self.path.fs.invalidate_cache()
        group = zarr.open_group(
            open_zarr_store(self.path), mode="a", zarr_format=ZARR_FORMAT, attributes=attributes
        )
        group.attrs.put(attributes)
        return group

    def _read_complete_metadata(self, expected: schema.DatasetSchema | None) -> StoreMetadata:
        metadata = self.require_metadata()
        if metadata.format_version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {metadata.format_version}, but this release reads "
                f"versions up to {FORMAT_VERSION}. Upgrade distcachalot."
            )
        if expected and metadata.kind != expected.kind:
            raise InputError(
                f"{self.path} holds {metadata.kind}, not the {expected.kind} that "
                f"{expected.producer} writes."
            )
        if metadata.state is not StoreState.COMPLETE:
            raise InputError(f"{self.path} is incomplete. Repeat the command that wrote it.")
        return metadata

    def _check_metadata(self, metadata: StoreMetadata) -> None:
        checksums = self._compute_checksums(metadata)
        for name, expected_checksum in metadata.checksums.items():
            if checksums.get(name) != expected_checksum:
                subject = "file" if name.endswith(METADATA_FILE_NAME) else "attribute"
                raise DamagedStoreError(self.path, f"its {subject} {name} was modified")

    def _compute_checksums(self, metadata: StoreMetadata) -> dict[str, int]:
        """Return a checksum of each attribute, and of each variable's metadata file."""
        checksums = compute_attribute_checksums(metadata.dataset_attrs)
        for name in metadata.variables:
            key = f"{name}/{METADATA_FILE_NAME}"
            content = json.dumps(self._read_json_file(key), sort_keys=True)
            checksums[key] = zlib.crc32(content.encode())
        return checksums

    def _read_json_file(self, key: str) -> object:
        try:
            return json.loads((self.path / key).read_bytes())
        except FileNotFoundError:
            raise DamagedStoreError(self.path, f"its file {key} is missing") from None
        except ValueError:
            raise DamagedStoreError(self.path, f"its file {key} is not valid JSON") from None
