"""Child processes that tests start and terminate. Their servers listen only on loopback."""

import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.helpers import CLI_COMMAND, CommandResult

SCRIPT_DIRECTORY = Path(__file__).parents[2] / "cluster"
COMMAND_TIMEOUT_SECONDS = 400
_DESCENDANT_EXIT_TIMEOUT_SECONDS = 30
_POLL_INTERVAL_SECONDS = 0.02


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s."
        time.sleep(_POLL_INTERVAL_SECONDS)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class ChildProcess:
    """A process that leads a new process group, as in a shell, and writes to `log_path`."""

    def __init__(self, arguments, log_path, **popen_options):
        self._log_path = log_path
        self._tracked_processes = set()
        with log_path.open("w") as log_file:
            self.process = subprocess.Popen(
                list(map(str, arguments)),
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                **popen_options,
            )

    @property
    def output(self):
        return self._log_path.read_text()

    def has_exited(self):
        return self.process.poll() is not None

    def list_process_tree(self):
        """Return the live processes of the tree, including orphans that an earlier call listed."""
        with suppress(psutil.NoSuchProcess):
            if self.process.returncode is None:
                root = psutil.Process(self.process.pid)
                self._tracked_processes |= {root, *root.children(recursive=True)}
        return [process for process in self._tracked_processes if is_alive(process)]

    def wait_until(self, condition):
        """Wait until `condition` is true, and fail if the process exits first."""
        wait_until(lambda: condition() or self.has_exited())
        assert not self.has_exited(), self.output
        self.list_process_tree()  # tracks the descendants before the test can orphan them

    def wait_for_exit(self):
        """Return the `CommandResult`, and fail if a descendant outlives the process."""
        wait_until(
            lambda: not self.list_process_tree() or self.has_exited(), COMMAND_TIMEOUT_SECONDS
        )
        wait_until(lambda: not self.list_process_tree(), _DESCENDANT_EXIT_TIMEOUT_SECONDS)
        return CommandResult(self.process.wait(), "", self.output)

    def kill_process_tree(self):
        for process in self.list_process_tree():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class ProcessManager:
    """The child processes of one test, with one log file per process in `log_directory`."""

    def __init__(self, log_directory):
        self._log_directory = log_directory
        self._children = []

    def start_process(self, *arguments, **popen_options):
        log_path = self._log_directory / f"{len(self._children)}.log"
        child = ChildProcess(arguments, log_path, **popen_options)
        self._children.append(child)
        return child

    def start_command(self, *arguments, **popen_options):
        """Start the distcachalot command line with `arguments`."""
        return self.start_process(*CLI_COMMAND, *arguments, **popen_options)

    def kill_processes(self):
        for child in reversed(self._children):
            child.kill_process_tree()
