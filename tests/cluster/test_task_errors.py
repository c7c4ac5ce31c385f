"""An `OSError` in a task is reported with its own cause."""

import errno
from functools import partial

import pytest

from distcachalot.cli.messages import format_error
from distcachalot.execution.graph import TaskGraph
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster

ERRORS_AND_MESSAGES = [
    (PermissionError("Access Denied"), "PermissionError (Access Denied)."),
    (PermissionError(), "PermissionError."),
    (PermissionError(errno.EACCES, "Permission denied", "a.wav"), "a.wav: Permission denied."),
    (ConnectionResetError(errno.ECONNRESET, "Reset by the server"), "Reset by the server."),
    (TimeoutError("No response"), "TimeoutError (No response)."),
    (OSError(errno.EMFILE, "Too many open files"), "Too many open files."),
    (OSError("Unable to open file"), "Unable to open file."),
    (OSError(errno.EFBIG, "File too large"), "The output cannot be written: File too large."),
]


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_os_error_in_task_keeps_its_cause(workers):
    def raise_error(error):
        raise error

    with connect_to_cluster(ClusterSettings(workers=workers), is_small_job=True):
        for error, expected_message in ERRORS_AND_MESSAGES:
            graph = TaskGraph()
            graph.add_output("dependent", str, graph.add_task("fail", partial(raise_error, error)))
            with pytest.raises(type(error)) as error_info:
                graph.compute_outputs()
            assert format_error(error_info.value) == expected_message
