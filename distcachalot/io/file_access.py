"""File system calls that retry after an I/O error, and never report it as a missing file."""

import errno
import os
import time
from collections import deque
from collections.abc import Callable, Collection
from enum import IntEnum, auto
from functools import partial
from pathlib import Path
from stat import S_ISDIR
from typing import Any, TypeVar

from upath import UPath

from distcachalot.errors import InputError

_Result = TypeVar("_Result")

_RETRY_DELAYS_SECONDS = (0.1, 0.3, 0.9)
_MISSING_FILE_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_MISSING_FILE_HTTP_STATUSES = (401, 403, 404, 410)
# At the root of a disk, these cannot be listed or hold deleted files.
_SYSTEM_DIRECTORY_NAMES = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


class _EntryKind(IntEnum):
    FILE = auto()
    DIRECTORY = auto()
    DIRECTORY_LINK = auto()
    BROKEN_LINK = auto()


def retry_io(path: UPath, operation: Callable[[], _Result]) -> _Result:
    """Call `operation`, which accesses `path`, and call it again after each failure.

    Raises
    ------
    OSError
        If the last attempt fails. It has `errno`, `strerror` and `filename`, whichever exception
        the file system raised. `InputError` and `MemoryError` propagate without a retry.
    """
    delays = list(_RETRY_DELAYS_SECONDS)
    while True:
        try:
            return operation()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # botocore, aiohttp and fsspec have other exception types
            os_error = to_os_error(error, path)
        if not delays:
            # Raised outside the handler: a worker may be unable to pickle the original exception.
            raise os_error
        time.sleep(delays.pop(0))
        path.fs.invalidate_cache(path.path)


def to_os_error(error: Exception, path: UPath) -> OSError:
    """Return `error` as an `OSError` with `errno`, `strerror` and `filename`."""
    # A ConnectionError from a task would be mistaken for a lost connection to the cluster.
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return OSError(error.errno, error.strerror, str(path))
    # fsspec raises these two types without an errno.
    if isinstance(error, FileNotFoundError) and is_missing_file_error(error):
        return OSError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    error_code = errno.EACCES if isinstance(error, PermissionError) else errno.EIO
    cause = error.__cause__ or error
    description = f"{os.strerror(error_code)} ({type(cause).__name__}: {cause})"
    return OSError(error_code, description, str(path))


def is_missing_file_error(error: OSError) -> bool:
    # fsspec's HTTP file system raises FileNotFoundError from any failure of a request.
    cause = error.__cause__
    if isinstance(cause, TimeoutError) or type(cause).__module__.startswith("aiohttp"):
        return getattr(cause, "status", None) in _MISSING_FILE_HTTP_STATUSES
    return isinstance(error, FileNotFoundError) or error.errno in _MISSING_FILE_ERRNOS


def read_file_status(path: UPath) -> Any:
    """Return the result of ``path.stat()``, or None if `path` does not exist.

    Use this instead of ``exists()``, ``is_file()`` and ``is_dir()``, which return False after an
    I/O error on fsspec file systems.
    """

    def stat_path() -> Any:
        try:
            return path.stat()
        except OSError as error:
            if is_missing_file_error(error):
                return None
            raise

    return retry_io(path, stat_path)


def list_files(directory: UPath, suffixes: Collection[str]) -> list[UPath]:
    """List the files under `directory` with one of the lower-case `suffixes`, recursively.

    Symbolic links are followed, and each directory is listed once. A link that cannot be followed
    is returned whatever its suffix, since it may lead to a directory on a disk that is not mounted.
    Hidden files are excluded, because macOS writes one beside each file on a memory card.

    Raises
    ------
    OSError
        If a directory cannot be listed.
    """
    real_root = _resolve_links(directory)
    # A link to a parent is a loop, and would also add files from outside `directory`.
    visited_paths = set(map(str, real_root.parents))
    pending_directories, pending_links = [directory], deque[UPath]()
    paths = []
    while pending_directories or pending_links:
        # Links come last, so that a directory that is reached twice keeps its own name.
        parent = pending_directories.pop() if pending_directories else pending_links.popleft()
        if (real_path := str(_resolve_links(parent))) in visited_paths:
            continue
        visited_paths.add(real_path)
        for name, kind in sorted(retry_io(parent, partial(_list_directory, parent))):
            if name.startswith(".") or name in _SYSTEM_DIRECTORY_NAMES:
                continue
            if kind is _EntryKind.DIRECTORY:
                pending_directories.append(parent / name)
            elif kind is _EntryKind.DIRECTORY_LINK:
                pending_links.append(parent / name)
            elif kind is _EntryKind.BROKEN_LINK or name.lower().endswith(tuple(suffixes)):
                paths.append(parent / name)
    return sorted(paths, key=lambda path: str(path).split("/"))


def _resolve_links(path: UPath) -> UPath:
    return path.resolve() if isinstance(path, Path) else path


def _list_directory(directory: UPath) -> list[tuple[str, _EntryKind]]:
    if isinstance(directory, Path):  # local
        with os.scandir(directory.path) as entries:
            return [(entry.name, _get_local_kind(entry)) for entry in entries]
    kinds = {"directory": _EntryKind.DIRECTORY, "link": _EntryKind.BROKEN_LINK}
    return [
        (entry["name"].rstrip("/").rpartition("/")[2], kinds.get(entry["type"], _EntryKind.FILE))
        for entry in directory.fs.ls(directory.path, detail=True)
        if entry["name"].strip("/") != directory.path.strip("/")  # S3 lists a directory's marker
    ]


def _get_local_kind(entry: os.DirEntry) -> _EntryKind:
    if not entry.is_symlink():
        return _EntryKind.DIRECTORY if entry.is_dir() else _EntryKind.FILE
    try:
        return _EntryKind.DIRECTORY_LINK if S_ISDIR(entry.stat().st_mode) else _EntryKind.FILE
    except OSError as error:
        if isinstance(error, PermissionError) or is_missing_file_error(error):
            return _EntryKind.BROKEN_LINK
        raise
