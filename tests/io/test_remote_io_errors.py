"""I/O errors on an fsspec file system are retried, and never recorded as faults of a file."""

import errno
import pickle
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile
from numpy.testing import assert_array_equal
from upath import UPath
from upath.registry import register_implementation

import distcachalot as dc
from distcachalot.io import file_access
from tests.helpers import synthesize_click_audio, write_audio

ONSETS_SECONDS = [0.5, 1.71, 2.8, 4.13]
SHORT_READ = "short read"
PROTOCOL = "faultinjection"


class ServiceError(Exception):
    """An exception that is not an OSError, as botocore raises."""


class FailureInjector:
    """Counts the calls of each operation, and fails those at the scheduled indices."""

    def __init__(self):
        self.schedule_failures(None, None, range(0))

    def schedule_failures(self, operation, failure, call_indices=range(sys.maxsize)):
        self.operation = operation
        self.failure = failure
        self.call_indices = call_indices
        self.call_counts = {"info": 0, "open": 0, "read": 0}

    def record_call(self, operation):
        """Raise the scheduled exception, or return whether the call must give a short read."""
        call_index = self.call_counts[operation]
        self.call_counts[operation] += 1
        if operation != self.operation or call_index not in self.call_indices:
            return False
        if self.failure == SHORT_READ:
            return True
        raise self.failure


class FaultInjectionFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        if self.fs.injector.record_call("read"):
            end = (start + end) // 2
        return LocalFileSystem().cat_file(self.path, start, end)


class FaultInjectionFileSystem(fsspec.AbstractFileSystem):
    """Local files behind fsspec's default methods, whose exists() and isfile() hide errors."""

    protocol = PROTOCOL
    root_marker = "/"
    injector = FailureInjector()

    def ls(self, path, detail=True, **options):
        return LocalFileSystem().ls(self._strip_protocol(path), detail=detail)

    def info(self, path, **options):
        self.injector.record_call("info")
        return LocalFileSystem().info(self._strip_protocol(path))

    def _open(self, path, mode="rb", **options):
        self.injector.record_call("open")
        return FaultInjectionFile(self, path, mode, cache_type="none")


class FaultInjectionPath(UPath):
    pass


fsspec.register_implementation(PROTOCOL, FaultInjectionFileSystem, clobber=True)
register_implementation(PROTOCOL, FaultInjectionPath, clobber=True)


@pytest.fixture(autouse=True)
def zero_retry_delays(monkeypatch):
    monkeypatch.setattr(file_access, "_RETRY_DELAYS_SECONDS", (0, 0))


@pytest.fixture
def failure_injector(monkeypatch):
    monkeypatch.setattr(FaultInjectionFileSystem, "injector", FailureInjector())
    return FaultInjectionFileSystem.injector


def write_remote_audio(path):
    write_audio(path, synthesize_click_audio(ONSETS_SECONDS, 5))
    return f"{PROTOCOL}://{path}"


def assert_equal_clicks(clicks, expected_clicks):
    assert clicks.sizes["click"] == len(ONSETS_SECONDS)
    assert not clicks.faulty_file.size
    for name in "hydrophone", "time", "waveform", "echogram":
        assert_array_equal(clicks[name], expected_clicks[name])


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize(
    ("operation", "failure"),
    [
        ("read", ServiceError("timeout")),
        ("read", SHORT_READ),
        ("open", OSError(errno.EIO, "Input/output error")),
        ("info", OSError(errno.EIO, "Input/output error")),
    ],
    ids=["failed read", "short read", "failed open", "failed info"],
)
def test_single_failure_does_not_change_clicks(
    tmp_path, failure_injector, capfd, suffix, operation, failure
):
    url = write_remote_audio(tmp_path / f"a.{suffix}")
    expected_clicks = dc.detect(url).compute()
    call_count = failure_injector.call_counts[operation]
    for call_index in range(0, call_count, max(call_count // 12, 1)):
        failure_injector.schedule_failures(operation, failure, [call_index])
        assert_equal_clicks(dc.detect(url).compute(), expected_clicks)
        assert failure_injector.call_counts[operation] > call_index
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", ["wav", "flac", "rf64", "w64", "aiff"])
def test_failure_of_any_header_read_is_retried(tmp_path, failure_injector, suffix):
    url = write_remote_audio(tmp_path / f"a.{suffix}")
    expected_deployment = dc.find_recordings(url)
    for call_index in range(failure_injector.call_counts["read"]):
        failure_injector.schedule_failures("read", ServiceError("timeout"), [call_index])
        assert dc.find_recordings(url) == expected_deployment


def test_failed_info_call_does_not_hide_recordings_table(tmp_path, failure_injector, monkeypatch):
    write_remote_audio(tmp_path / "a.wav")
    (tmp_path / "recordings.csv").write_text("file,hydrophone\na.wav,H1\n")
    pending_errors = [OSError(errno.EIO, "Input/output error")]
    read_info = FaultInjectionFileSystem.info

    def fail_first_table_info(file_system, path, **options):
        if path.endswith("recordings.csv") and pending_errors:
            raise pending_errors.pop()
        return read_info(file_system, path, **options)

    monkeypatch.setattr(FaultInjectionFileSystem, "info", fail_first_table_info)
    (recording,) = dc.find_recordings(f"{PROTOCOL}://{tmp_path}").recordings
    assert recording.hydrophone == "H1"
    assert not pending_errors


@pytest.mark.parametrize("stage", ["header", "samples"])
@pytest.mark.parametrize(
    ("operation", "failure", "expected_errno"),
    [
        ("read", ServiceError("timeout"), errno.EIO),
        ("read", SHORT_READ, errno.EIO),
        ("read", ConnectionResetError(errno.ECONNRESET, "Connection reset"), errno.EIO),
        ("open", OSError(errno.EBUSY, "Reduce your request rate"), errno.EBUSY),
        ("info", ServiceError("timeout"), errno.EIO),
    ],
    ids=["failed read", "short read", "connection reset", "failed open", "failed info"],
)
def test_persistent_failure_raises_os_error_and_is_not_cached(
    tmp_path, failure_injector, capfd, stage, operation, failure, expected_errno
):
    url = write_remote_audio(tmp_path / "a.wav")
    source = url if stage == "header" else dc.find_recordings(url)
    store = tmp_path / "clicks.zarr"
    failure_injector.schedule_failures(operation, failure)
    with pytest.raises(OSError, match=r"a\.wav") as exception_info:
        dc.detect(source, store=store)
    error = pickle.loads(pickle.dumps(exception_info.value))  # as a worker sends it
    assert (error.errno, error.filename) == (expected_errno, url)
    assert error.strerror
    assert not capfd.readouterr().err
    failure_injector.schedule_failures(None, None)
    assert_equal_clicks(dc.detect(url, store=store), dc.detect(url))


def test_permission_error_is_a_fault_only_for_the_header(tmp_path, failure_injector):
    url = write_remote_audio(tmp_path / "a.wav")
    deployment = dc.find_recordings(url)
    failure_injector.schedule_failures("read", PermissionError("Access Denied"))
    with pytest.raises(dc.InputError, match=r"cannot be opened.*Access Denied"):
        dc.find_recordings(url)
    with pytest.raises(PermissionError, match=r"a\.wav"):
        dc.detect(deployment)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_truncated_remote_file_is_a_fault(tmp_path, failure_injector, suffix):
    write_remote_audio(tmp_path / "complete.wav")
    path = tmp_path / f"truncated.{suffix}"
    url = write_remote_audio(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    clicks = dc.detect(f"{PROTOCOL}://{tmp_path}")
    assert clicks.faulty_file.values.tolist() == [url]
    assert "truncated" in clicks.fault_cause.item()


class StatusRequestHandler(BaseHTTPRequestHandler):
    """Answers a request for /503.wav with the status 503."""

    def do_GET(self):
        self.send_error(int(self.path[1:4]))

    do_HEAD = do_GET


@pytest.fixture
def http_server_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), StatusRequestHandler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "error_type", "message"),
    [(503, OSError, "Input/output error.*503"), (404, dc.InputError, "does not exist")],
)
def test_http_server_error_is_not_a_missing_file(
    tmp_path, http_server_url, status, error_type, message
):
    (tmp_path / "list.csv").write_text(f"file,hydrophone\n{http_server_url}/{status}.wav,H1\n")
    with pytest.raises(error_type, match=message):
        dc.find_recordings(tmp_path / "list.csv")
