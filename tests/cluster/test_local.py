import logging
import subprocess
import sys
import tempfile

import pytest
from distributed import Client

from distcachalot.settings import ClusterSettings
from distcachalot.workflow.certificates import load_security, write_certificates
from distcachalot.workflow.cluster import connect_to_cluster
from tests.cluster.processes import COMMAND_TIMEOUT_SECONDS

pytestmark = pytest.mark.slow

LOGGING_SCRIPT = """
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.display import display_progress

with display_progress(verbose={verbose}), connect_to_cluster(ClusterSettings(workers=1)):
    pass
"""


def test_local_cluster_accepts_only_its_certificates(tmp_path, monkeypatch):
    write_certificates(tmp_path / "untrusted")
    untrusted_security = load_security(tmp_path / "untrusted")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with connect_to_cluster(ClusterSettings(workers=1)):
        client = Client.current()
        scheduler_address = client.scheduler.address
        for address in (scheduler_address, *client.nthreads()):
            assert address.startswith("tls://127.0.0.1:")
        (tls_directory,) = tmp_path.glob(".tls-*")
        assert tls_directory.stat().st_mode & 0o077 == 0
        with pytest.raises(OSError, match=r"(?i)connect|certificate"):
            Client(scheduler_address.replace("tls", "tcp"), timeout=1, set_as_default=False)
        with pytest.raises(OSError, match=r"(?i)connect|certificate"):
            Client(scheduler_address, security=untrusted_security, timeout=1, set_as_default=False)
        assert client.submit(abs, -1).result() == 1
    assert not tls_directory.exists()


@pytest.mark.parametrize("verbose", [False, True])
def test_dask_logs_to_stderr_only_if_verbose(verbose):
    # A new process, because Dask binds its log handler to sys.stderr at import.
    result = subprocess.run(
        [sys.executable, "-c", LOGGING_SCRIPT.format(verbose=verbose)],
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, result.stderr
    if verbose:
        assert "distributed.scheduler - INFO" in result.stderr
        assert "distributed.worker - INFO" in result.stderr
    else:
        (log_line,) = result.stderr.splitlines()
        assert "Dashboard:" in log_line


def test_dask_log_level_is_restored_after_error(caplog):
    caplog.set_level(logging.WARNING, "distributed")
    dask_logger = logging.getLogger("distributed")

    def fail_on_cluster():
        with connect_to_cluster(ClusterSettings(workers=1)):
            assert not dask_logger.isEnabledFor(logging.CRITICAL)
            raise RuntimeError("stage failed")

    with pytest.raises(RuntimeError, match="stage failed"):
        fail_on_cluster()
    assert dask_logger.level == logging.WARNING
