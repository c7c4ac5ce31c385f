"""Locks that keep two commands from writing one output.

A command holds two. The kernel lock (`flock`) also covers a suspended process, but network file
systems may lack it, or apply it to one host only. The lease is a file that its owner renews, so it
works on every file system, and expires if the owner is killed.
"""

import _thread
import errno
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
from upath import UPath

from distcachalot.errors import InputError
from distcachalot.io.paths import Location, as_path, get_hidden_sibling, is_local

_FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
_LEASE_DURATION_SECONDS = 30.0
_LEASE_RENEWAL_INTERVAL_SECONDS = 1.0

_logger = logging.getLogger("distcachalot")


@contextmanager
def lock_output(output: Location) -> Iterator[UPath]:
    """Yield the path of `output` while holding its locks. Object stores have no locks.

    The locks of a killed process are taken over at once on its host, and on another host after the
    duration of the lease.
    """
    path = as_path(output)
    if not is_local(path):
        yield path
        return
    lock_path = Path(get_hidden_sibling(path, "lock").path)
    if path.is_dir() and not os.access(lock_path.parent, os.W_OK):  # such as a home directory
        lock_path = Path(path.path, ".distcachalot.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(_hold_kernel_lock(lock_path))
            stack.enter_context(_hold_lease(lock_path.with_suffix(".lease"), output))
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing {output}. Wait for it, or choose another output."
            ) from None
        yield path


@contextmanager
def _hold_kernel_lock(lock_path: Path) -> Iterator[None]:
    lock = filelock.FileLock(lock_path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
            raise
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()


@contextmanager
def _hold_lease(lease_path: Path, output: Location) -> Iterator[None]:
    """Hold the lease. Raise `InputError` if it expires, and another run takes it, in the block."""
    losses: list[filelock.LeaseCompromise] = []

    def interrupt_on_takeover(compromise: filelock.LeaseCompromise) -> None:
        if compromise.reason == "owner-changed":
            losses.append(compromise)
            _thread.interrupt_main(signal.SIGTERM)  # a background job ignores SIGINT

    lease = filelock.SoftFileLease(
        lease_path,
        lease_duration=_LEASE_DURATION_SECONDS,
        heartbeat_interval=_LEASE_RENEWAL_INTERVAL_SECONDS,
        on_compromise=interrupt_on_takeover,
    )
    renewal_times: set[int] = set()

    def is_owner_alive() -> bool:
        with suppress(FileNotFoundError):
            renewal_times.add(lease_path.stat().st_mtime_ns)
        return len(renewal_times) > 1

    if lease_path.exists():
        _logger.info(
            f"Checking whether another run is writing {output}. "
            f"This takes up to {_LEASE_DURATION_SECONDS:g} s."
        )
    with lease.acquire(timeout=2 * _LEASE_DURATION_SECONDS, cancel_check=is_owner_alive):
        try:
            yield
        except KeyboardInterrupt:
            if not losses:
                raise
            raise InputError(
                f"Another run took over {output} while this one was suspended."
            ) from None
