"""The files of a Zarr 3 store, read directly because Zarr's interface hides missing chunks.

The layout is fixed by the Zarr format version, which is checked, and not by the library's. Arrays
are unsharded, and their chunk keys have the form `name/c.0.0`.
"""

import json
from typing import Any

from upath import UPath

ZARR_FORMAT: Any = 3
CHUNK_KEY_ENCODING: Any = {"name": "default", "separator": "."}
METADATA_FILE_NAME = "zarr.json"


def read_group_attributes(path: UPath) -> dict[str, Any]:
    """Return the root attributes of the store at `path`, or {} if it has no valid metadata."""
    path.fs.invalidate_cache()
    try:
        metadata = json.loads((path / METADATA_FILE_NAME).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    if not isinstance(metadata, dict) or metadata.get("zarr_format") != ZARR_FORMAT:
        return {}
    return metadata.get("attributes", {})


def list_array_names(path: UPath) -> set[str]:
    path.fs.invalidate_cache()
    return {metadata_path.parent.name for metadata_path in path.glob(f"*/{METADATA_FILE_NAME}")}


def list_chunk_paths(array_path: UPath) -> dict[int, UPath]:
    """Return the file of each stored chunk, by its index along the first axis."""
    array_path.fs.invalidate_cache()
    coordinates = {path: path.name.split(".")[1:] for path in array_path.glob("c.*")}
    return {
        int(parts[0]): path for path, parts in coordinates.items() if all(map(str.isdigit, parts))
    }


def is_chunk_key(key: str) -> bool:
    return "/c." in key
