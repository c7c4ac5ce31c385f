import os

import pytest

from distcachalot.workflow.certificates import write_certificates
from tests.cluster.processes import SCRIPT_DIRECTORY, ProcessManager, find_free_port, is_listening


class ExternalCluster:
    """A scheduler and workers that are started by the scripts in cluster/."""

    def __init__(self, process_manager, tls_directory):
        self._process_manager = process_manager
        self.tls_directory = tls_directory
        write_certificates(tls_directory)
        port = find_free_port()
        environment = os.environ | {"DASHBOARD_PORT": str(find_free_port())}
        self.scheduler = process_manager.start_process(
            SCRIPT_DIRECTORY / "scheduler.sh", tls_directory, "127.0.0.1", port, env=environment
        )
        self.scheduler.wait_until(lambda: is_listening(port))
        self.address = f"tls://127.0.0.1:{port}"
        self.flags = ["--scheduler", self.address, "--tls", tls_directory]

    def start_worker(self, tls_directory=None):
        tls_directory = tls_directory or self.tls_directory
        return self._process_manager.start_process(
            SCRIPT_DIRECTORY / "worker.sh", tls_directory, self.address, 1, "--host", "127.0.0.1"
        )


@pytest.fixture
def process_manager(tmp_path_factory):
    manager = ProcessManager(tmp_path_factory.mktemp("logs"))
    yield manager
    manager.kill_processes()


@pytest.fixture
def external_cluster(process_manager, tmp_path):
    return ExternalCluster(process_manager, tmp_path / "tls")
