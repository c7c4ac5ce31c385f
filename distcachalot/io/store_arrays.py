"""Zarr arrays whose chunks all exist and carry a checksum.

Zarr reads a missing chunk as its fill value, so reading goes through a wrapper that checks both.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

import dask.array as da
import google_crc32c
import numpy as np
import xarray as xr
import zarr
from upath import UPath
from zarr.abc.store import Store as ZarrStore
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from distcachalot._compat.zarr_layout import CHUNK_KEY_ENCODING, ZARR_FORMAT, is_chunk_key
from distcachalot.errors import DamagedStoreError
from distcachalot.io.paths import is_local
from distcachalot.io.store_metadata import to_json_value

_EAGER_CHUNK_BYTES = 2**22  # for variables that are written from memory
_CHECKSUM_BYTES = 4
_VERIFICATION_BATCH_SIZE = 8  # chunks
_TIME_ATTRS = {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"}


def open_zarr_store(path: UPath, read_only: bool = False) -> ZarrStore:
    if is_local(path):
        return LocalStore(path.path, read_only=read_only)
    return FsspecStore.from_url(str(path), dict(path.storage_options), read_only=read_only)


def has_valid_checksum(chunk: bytes) -> bool:
    checksum = google_crc32c.value(chunk[:-_CHECKSUM_BYTES])
    return chunk[-_CHECKSUM_BYTES:] == checksum.to_bytes(_CHECKSUM_BYTES, "little")


class CheckedStore(WrapperStore):
    """A read-only store that raises `DamagedStoreError` for a missing or corrupt chunk."""

    def __init__(self, path: UPath) -> None:
        super().__init__(open_zarr_store(path, read_only=True))
        self._path = path

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        buffer = await super().get(key, prototype, byte_range)
        if not is_chunk_key(key):
            return buffer
        if buffer is None:
            raise DamagedStoreError(self._path, f"its chunk {key} is missing")
        if not has_valid_checksum(buffer.to_bytes()):
            raise DamagedStoreError(self._path, f"its chunk {key} is corrupt")
        return buffer


def create_array(group: zarr.Group, name: str, variable: xr.Variable) -> None:
    """Create an array that is chunked along its first axis, and fill it unless it is lazy."""
    dtype_kind = variable.dtype.kind
    attributes = to_json_value(variable.attrs)
    if variable.chunks:
        chunk_row_count = variable.chunks[0][0]
        attributes["chunked"] = True
    else:
        row_bytes = max(variable.nbytes // max(len(variable), 1), 1)
        chunk_row_count = min(len(variable), _EAGER_CHUNK_BYTES // row_bytes)
    dtype: Any = str if dtype_kind in "OUT" else variable.dtype
    if dtype_kind == "M":
        dtype = np.int64
        attributes |= _TIME_ATTRS
    compressors = [ZstdCodec()] if dtype_kind in "OUTu" else []  # float noise does not compress
    array = group.create_array(
        name,
        shape=variable.shape,
        chunks=tuple(max(length, 1) for length in (chunk_row_count, *variable.shape[1:])),
        dtype=dtype,
        fill_value=np.nan if dtype_kind == "f" else None,
        compressors=[*compressors, Crc32cCodec()],
        chunk_key_encoding=CHUNK_KEY_ENCODING,
        dimension_names=[str(dim) for dim in variable.dims],
        attributes=attributes,
        config={"write_empty_chunks": True},
        overwrite=True,
    )
    if not variable.chunks and variable.size:
        values = variable.values
        array[...] = values.astype("M8[ns]").view(np.int64) if dtype_kind == "M" else values


def read_variable(store_path: UPath, name: str, variable: xr.Variable) -> xr.Variable:
    """Load per-click values and small arrays, and wrap those that were lazy as Dask arrays."""
    attrs = dict(variable.attrs)
    if attrs.pop("chunked", False) and variable.dims != ("click",):
        # A unique token, or Dask would reuse results from a replaced store at the same path.
        reader = _ArrayReader(store_path, name, variable.shape, variable.dtype, uuid4().hex)
        values = da.from_array(
            reader,
            variable.encoding["chunks"],
            name=f"read-{name}-{reader.token}",
            meta=np.empty((0,) * variable.ndim, variable.dtype),
            inline_array=True,
            fancy=False,
        )
    else:
        values = variable.values.astype(object) if variable.dtype.kind in "UT" else variable.values
    return xr.Variable(variable.dims, values, attrs)


def verify_chunks(store_path: UPath, name: str) -> None:
    """Read the whole array `name`, and raise `DamagedStoreError` for a missing or corrupt chunk."""
    array = zarr.open_array(CheckedStore(store_path), path=name, mode="r", zarr_format=ZARR_FORMAT)
    for first_chunk in range(0, array.nchunks, _VERIFICATION_BATCH_SIZE):
        array.get_block_selection(slice(first_chunk, first_chunk + _VERIFICATION_BATCH_SIZE))


@dataclass(frozen=True)
class _ArrayReader:
    """A reference to a stored array. Unlike a Zarr array, it is cheap to send with every task."""

    store_path: UPath
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    token: str

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> Any:
        return _open_array(self)[index]


@lru_cache(32)
def _open_array(reader: _ArrayReader) -> zarr.Array:
    store = CheckedStore(reader.store_path)
    return zarr.open_array(store, path=reader.name, mode="r", zarr_format=ZARR_FORMAT)
