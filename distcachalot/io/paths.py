"""Local paths and fsspec URLs behind one type."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR
from typing import Any
from uuid import uuid4

from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.file_access import read_file_status, retry_io

Location = str | os.PathLike[str] | UPath


def as_path(location: Location) -> UPath:
    """Return an absolute path, because workers can have another working directory."""
    if location == "":
        raise InputError("A path must not be empty.")
    try:
        path = UPath(location)
        if is_local(path):
            return UPath(Path(path.path).expanduser().absolute())
        path.fs.invalidate_cache()
        path.exists()
    except Exception as error:  # each service has its own errors for addresses and credentials
        lacks_extra = isinstance(error, ImportError) and str(location).startswith("s3:")
        detail = "Install the s3 extra: distcachalot[s3]." if lacks_extra else error
        raise InputError(f"Cannot access {location}. {detail}") from None
    return path


def resolve_existing_path(location: Location) -> UPath:
    path = as_path(location)
    if not path.exists():
        raise InputError(f"{location} does not exist.")
    return path


def read_file(location: Location, max_bytes: int) -> bytes:
    """Return the content of an input file, with retries after I/O errors."""
    path = as_path(location)
    status = read_file_status(path)
    if status is None:
        raise InputError(f"{location} does not exist.")
    if S_ISDIR(status.st_mode) or status.st_size > max_bytes:
        raise InputError(f"{location} must be a file of at most {max_bytes / 1e6:,.0f} MB.")
    return retry_io(path, path.read_bytes)


def as_list(sources: Location | Sequence[Location]) -> list[Location]:
    if isinstance(sources, Sequence) and not isinstance(sources, str):
        return list(sources)
    return [sources]


def select_locations(*sources: object) -> list[Location]:
    """Return those of `sources` that are paths, and not data frames, numbers or None."""
    return [source for source in sources if isinstance(source, str | os.PathLike | UPath)]


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def get_hidden_sibling(path: UPath, suffix: str) -> UPath:
    """Return `.NAME.suffix` next to `path`, or next to its target if it is a symbolic link."""
    target = path.resolve() if is_local(path) else path
    return target.parent / f".{target.name}.{suffix}"


def check_removable(path: UPath) -> None:
    """Raise `InputError` for a URL that fsspec would expand as a pattern when removing it."""
    if not is_local(path) and set("*?[") & set(path.path):
        raise InputError(f"The URL of an output must not contain *, ? or [; got {path}.")


def remove_path(path: UPath) -> None:
    check_removable(path)
    path.fs.invalidate_cache()
    if path.exists():
        path.fs.rm(path.path, recursive=True)


def move_path(source: UPath, destination: UPath) -> None:
    """Move a file, or a directory to a `destination` that does not exist."""
    if is_local(source):
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source.path, destination.path)
        return
    # An object store has no directories, so each object is copied.
    source.fs.invalidate_cache()
    keys = source.fs.find(source.path)
    source.fs.copy(keys, [destination.path + key.removeprefix(source.path) for key in keys])
    remove_path(source)


def write_atomically(path: UPath, content: Any) -> None:
    """Write bytes or a buffer so that the file is complete or unchanged, as in an object store."""
    if not is_local(path):
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def create_temporary_directory(parent: Location | None = None) -> Iterator[UPath]:
    """Yield a new directory in `parent`. Other hosts cannot access the default parent."""
    directory = as_path(parent or tempfile.gettempdir()) / f"distcachalot-{uuid4().hex}"
    directory.mkdir(mode=0o700, parents=True)
    try:
        yield directory
    finally:
        remove_path(directory)
