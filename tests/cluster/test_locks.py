"""Output locks on file systems where `flock` is missing, or applies to one host only."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

import distcachalot as dc
from distcachalot.caching import locks

SHORT_LEASE_SECONDS = 1.0
OWNER_SCRIPT = """
import errno, fcntl, signal, socket, sys, time
from unittest.mock import Mock

output, host_name, lease_seconds = sys.argv[1:]
fcntl.flock = Mock(side_effect=OSError(errno.ENOSYS, "Function not implemented"))
if host_name:
    socket.gethostname = lambda: host_name
from distcachalot.caching import locks

locks._LEASE_DURATION_SECONDS = float(lease_seconds)
locks._LEASE_RENEWAL_INTERVAL_SECONDS = 0.05
signal.signal(signal.SIGTERM, signal.default_int_handler)
with locks.lock_output(output):
    print("locked", flush=True)
    while True:
        time.sleep(0.01)
"""


def mock_flock(monkeypatch, error_code):
    """Make `flock` fail with `error_code`. With None it succeeds, as for a lock on another host."""

    def apply_lock(*_):
        if error_code:
            raise OSError(error_code, os.strerror(error_code))

    monkeypatch.setattr(fcntl, "flock", apply_lock)


@contextmanager
def start_owner(monkeypatch, output, host_name="", lease_seconds=SHORT_LEASE_SECONDS):
    """Yield a process without `flock` that has locked `output`."""
    monkeypatch.setattr(locks, "_LEASE_DURATION_SECONDS", lease_seconds, raising=False)
    monkeypatch.setattr(locks, "_LEASE_RENEWAL_INTERVAL_SECONDS", 0.05, raising=False)
    command = [sys.executable, "-c", OWNER_SCRIPT, output, host_name, str(lease_seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as owner:
        try:
            assert owner.stdout.readline() == b"locked\n"
            yield owner
        finally:
            owner.kill()


def assert_locked(output):
    with pytest.raises(dc.InputError, match="Another run is writing"), locks.lock_output(output):
        pass


@pytest.mark.parametrize("error_code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, None])
def test_live_runs_exclude_each_other(tmp_path, monkeypatch, error_code):
    mock_flock(monkeypatch, error_code)
    monkeypatch.setattr(locks, "_LEASE_RENEWAL_INTERVAL_SECONDS", 0.05, raising=False)
    with locks.lock_output(tmp_path / "run"):
        assert_locked(tmp_path / "run")
        assert_locked(tmp_path / "run")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("host_name", "lease_seconds"),
    [("", 3600.0), pytest.param("other-node", SHORT_LEASE_SECONDS, marks=pytest.mark.slow)],
)
def test_lock_of_killed_run_is_taken_over(tmp_path, monkeypatch, host_name, lease_seconds):
    mock_flock(monkeypatch, errno.ENOSYS)
    with start_owner(monkeypatch, tmp_path / "run", host_name, lease_seconds):
        assert_locked(tmp_path / "run")
    with locks.lock_output(tmp_path / "run"):
        assert_locked(tmp_path / "run")
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_suspended_run_stops_after_takeover(tmp_path, monkeypatch):
    with start_owner(monkeypatch, tmp_path / "run", "other-node") as owner:
        owner.send_signal(signal.SIGSTOP)
        with locks.lock_output(tmp_path / "run"):
            owner.send_signal(signal.SIGCONT)
            assert b"Another run took over" in owner.communicate(timeout=60)[1]
            assert_locked(tmp_path / "run")
