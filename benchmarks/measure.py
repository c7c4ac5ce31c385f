"""Time and peak memory of functions and child processes."""

import math
import re
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

_MIN_POLL_INTERVAL_SECONDS = 0.02
_MAX_POLL_INTERVAL_SECONDS = 0.5
_STAGE_SUMMARY_PATTERN = re.compile(r"^[\d:]{8} ([^:]+): .* in ([\d.]+) s\.$", re.MULTILINE)

_SCRIPT_IMPORTS = """
import distcachalot as dc
from benchmarks import data
"""
_CLUSTER_SCRIPT = """
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.display import display_progress

with display_progress(), connect_to_cluster(ClusterSettings(workers={worker_count})):
{body}
"""


class ProcessMeasurement(NamedTuple):
    wall_seconds: float
    peak_memory_gb: float  # resident set size of the largest process in the tree
    stage_seconds: dict[str, float]  # total logged duration by stage name
    output: str


def measure_cpu_seconds(*functions: Callable[[], Any], repeat_count: int = 3) -> list[float]:
    """Return the minimum CPU time of each function on one thread.

    The calls are interleaved, so that background load affects all functions equally.
    """
    min_seconds = [math.inf] * len(functions)
    with threadpool_limits(1):
        for _ in range(repeat_count):
            for index, function in enumerate(functions):
                started_at = time.process_time()
                function()
                min_seconds[index] = min(min_seconds[index], time.process_time() - started_at)
    return min_seconds


def time_call(function: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `function` and its wall time in seconds."""
    started_at = time.perf_counter()
    result = function()
    return result, time.perf_counter() - started_at


def read_peak_memory_gb(process_id: int) -> float:
    """Return the peak resident set size of a process, or 0 if it is a zombie."""
    status = Path(f"/proc/{process_id}/status").read_text()
    match = re.search(r"VmHWM:\s+(\d+)", status)
    return int(match[1]) * 1024 / 1e9 if match else 0.0


def parse_stage_durations(log: str) -> list[tuple[str, float]]:
    """Return the name and the seconds of each completed stage in `log`, in order."""
    return [(name, float(seconds)) for name, seconds in _STAGE_SUMMARY_PATTERN.findall(log)]


def measure_process(*arguments: object) -> ProcessMeasurement:
    """Run a child process, and raise `subprocess.SubprocessError` with its output if it fails."""
    started_at = time.perf_counter()
    peak_memory_gb = 0.0
    with tempfile.TemporaryFile("w+") as log_file:
        child = psutil.Popen(list(map(str, arguments)), stdout=log_file, stderr=log_file)
        while child.poll() is None:
            with suppress(psutil.Error, OSError):
                for process in (child, *child.children(recursive=True)):
                    peak_memory_gb = max(peak_memory_gb, read_peak_memory_gb(process.pid))
            poll_seconds = _MIN_POLL_INTERVAL_SECONDS + (time.perf_counter() - started_at) / 30
            with suppress(psutil.TimeoutExpired):
                child.wait(min(poll_seconds, _MAX_POLL_INTERVAL_SECONDS))
        wall_seconds = time.perf_counter() - started_at
        log_file.seek(0)
        output = log_file.read()
    if child.wait():
        raise subprocess.SubprocessError(output)
    stage_seconds: dict[str, float] = defaultdict(float)
    for name, seconds in parse_stage_durations(output):
        stage_seconds[name] += seconds
    return ProcessMeasurement(wall_seconds, peak_memory_gb, dict(stage_seconds), output)


def measure_command(*arguments: object) -> ProcessMeasurement:
    """Run the distcachalot command line with `arguments`."""
    return measure_process(sys.executable, "-m", "distcachalot", *arguments)


def measure_script(
    code: str, *, worker_count: int | None = None, command_prefix: Iterable[str] = ()
) -> ProcessMeasurement:
    """Run `code` in a new interpreter that has imported `dc` and `data`.

    If `worker_count` is given, the code runs on a local cluster of that size and logs its stages.
    """
    if worker_count is not None:
        code = _CLUSTER_SCRIPT.format(worker_count=worker_count, body=textwrap.indent(code, "    "))
    return measure_process(*command_prefix, sys.executable, "-c", _SCRIPT_IMPORTS + code)
