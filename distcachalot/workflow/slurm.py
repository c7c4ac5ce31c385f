"""A cluster of SLURM jobs, which replaces those that end and notices those that cannot start."""

import math
import os
import re
import shlex
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import dask
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import SchedulerPlugin, Status

from distcachalot.errors import InputError
from distcachalot.execution.progress import logger
from distcachalot.workflow.slurm_options import SlurmOptions
from distcachalot.workflow.slurm_script import build_job_arguments, get_log_path

_MIN_POLL_INTERVAL_SECONDS = 1.0
_MAX_POLL_INTERVAL_SECONDS = 30.0  # a controller serves many users
_POLL_INTERVAL_FRACTION = 0.1  # of the cluster's age
_SQUEUE_TIMEOUT_SECONDS = 20.0

_ENDED_STATE_PATTERN = re.compile(
    "BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT|ENDED"
)
# The reasons of pending jobs that waiting does not remove.
_PERMANENT_REASON_PATTERN = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|DependencyNeverSatisfied|MaxMemPerLimit"
    r"|Invalid(Account|QOS)|(Account|QOS)NotAllowed|(Assoc|QOS)Max\w*Per(Job|Node)\w*|QOSMin\w+"
)
_CONNECT_TIMEOUT_LOG_TEXT = "Timed out starting worker"
_ERROR_LINE_PATTERN = re.compile(r"[\w.]*(Error|Exception)\b")


class _JobStatus(NamedTuple):
    state: str = "ENDED"  # SLURM forgets a job some minutes after its end
    partitions: str = ""
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        return bool(_ENDED_STATE_PATTERN.fullmatch(self.state))

    @property
    def is_blocked(self) -> bool:
        # With several partitions, the reason applies to only one of them.
        is_pending = self.state == "PENDING" and "," not in self.partitions
        return is_pending and bool(_PERMANENT_REASON_PATTERN.fullmatch(self.reason))


class _Job(SLURMJob):
    failure: str | None = None  # why it was rejected, or ended before a worker connected

    def __init__(
        self, *arguments: Any, security: Any, interface: str | None, **keywords: Any
    ) -> None:
        # The base class would append the paths of `security` to the command without quotes.
        super().__init__(*arguments, interface=interface and shlex.quote(interface), **keywords)

    async def start(self) -> None:
        """Submit the job. A rejection is recorded, because Dask may submit in a background task."""
        try:
            await super().start()
        except RuntimeError as error:
            sbatch_stderr = " ".join(str(error).rpartition("stderr:")[2].split())
            self.failure = f"SLURM rejected the job: {sbatch_stderr}"
            self.status = Status.running  # Dask asserts this after `start`


class _Cluster(SLURMCluster):
    job_cls = _Job  # type: ignore[assignment]
    job_failure: str | None = None  # while no job can start; `gather_futures` raises it


class _JobSupervisor(SchedulerPlugin):
    """Keeps the jobs of a cluster submitted.

    Dask's adaptive scaling replaces no job with several workers, and waits without limit for a job
    that ended before its worker connected.
    """

    def __init__(self, cluster: _Cluster, options: SlurmOptions) -> None:
        self._cluster = cluster
        self._options = options
        self._connected_job_names: set[str] = set()
        self._is_failure_logged = False

    def add_worker(self, scheduler: Any, worker: str) -> None:
        name = str(scheduler.workers[worker].name)  # the job's, with a suffix if it has several
        self._connected_job_names.add(name.rpartition("-")[0] if self._options.cores > 1 else name)

    async def submit_missing_jobs(self) -> list[str]:
        """Submit the jobs that the cluster lacks, and return the cause of each rejection."""
        await self._cluster
        return [job.failure for job in self._cluster.workers.values() if job.job_id is None]

    def supervise_jobs(self, stop_event: threading.Event) -> None:
        started_at = time.monotonic()
        interval = _MIN_POLL_INTERVAL_SECONDS
        while not stop_event.wait(min(interval, _MAX_POLL_INTERVAL_SECONDS)):
            age_seconds = time.monotonic() - started_at
            interval = max(_POLL_INTERVAL_FRACTION * age_seconds, _MIN_POLL_INTERVAL_SECONDS)
            if len(self._cluster.scheduler.workers) >= len(self._cluster.plan):
                self._cluster.job_failure = None
                continue
            try:
                statuses = _read_job_statuses()
            except (OSError, subprocess.SubprocessError) as error:
                logger.debug(f"The states of the SLURM jobs are unknown: {error}")
            else:
                self._cluster.job_failure = self._cluster.sync(self._update_jobs, statuses)

    async def _update_jobs(self, statuses: dict[str, _JobStatus]) -> str | None:
        """Replace the jobs that ended after a successful start. If no job can start, return why."""
        jobs, failures = self._cluster.workers, []
        for name, job in list(jobs.items()):
            status = statuses.get(job.job_id, _JobStatus())
            if status.has_ended and (name in self._connected_job_names or job.job_id is None):
                del jobs[name]
            elif status.has_ended:
                job.failure = job.failure or self._describe_failure(job.job_id, status)
                failures.append(job.failure)
            elif status.is_blocked:
                failures.append(
                    f"SLURM job {job.job_id} stays pending for the reason '{status.reason}'. "
                    "Check its 'walltime', 'cores', 'memory', 'queue' and 'account'."
                )
        self._connected_job_names &= set(jobs)  # a replacement has the same name
        failures += await self.submit_missing_jobs()
        if failures and len(failures) >= len(jobs):
            return failures[0]
        if failures and not self._is_failure_logged:
            logger.warning(failures[0])
            self._is_failure_logged = True
        return None

    def _describe_failure(self, job_id: str, status: _JobStatus) -> str:
        message = f"SLURM job {job_id} ended as {status.state} before its worker connected."
        log_path = get_log_path(self._options, job_id)
        log_text = ""
        with suppress(OSError):
            log_text = log_path.read_text("utf-8", "replace").strip()
        if not log_text:
            return f"{message} {log_path} is empty or missing. Check that nodes can write to it."
        if _CONNECT_TIMEOUT_LOG_TEXT in log_text:
            return (
                f"{message} It timed out while connecting to {self._cluster.scheduler_address}. "
                f"Check that nodes can reach that address, or set 'interface'. See {log_path}."
            )
        lines = log_text.splitlines()
        error_lines = list(filter(_ERROR_LINE_PATTERN.match, lines))
        return f"{message} Its log {log_path} has: {(error_lines or lines)[-1]}"


@contextmanager
def start_slurm_cluster(
    options: SlurmOptions, worker_count: int, security: Any, dashboard_address: str, log_level: int
) -> Iterator[Any]:
    """Yield a cluster with enough submitted jobs for `worker_count` workers."""
    job_count = math.ceil(worker_count / options.cores)
    # dask-jobqueue would otherwise read these from Dask's configuration, and use them unquoted.
    cleared_names = ("log-directory", "local-directory", "env-extra", "extra", "job-extra")
    with (
        dask.config.set({f"jobqueue.slurm.{name}": None for name in cleared_names}),
        _Cluster(
            protocol="tls://",
            security=security,
            interface=options.interface,
            scheduler_options={"dashboard_address": dashboard_address} | options.scheduler_options,
            silence_logs=log_level,
            **build_job_arguments(options, security),
        ) as cluster,
    ):
        supervisor = _JobSupervisor(cluster, options)
        cluster.scheduler.add_plugin(supervisor)
        cluster.scale(jobs=job_count)
        if rejections := cluster.sync(supervisor.submit_missing_jobs):
            raise InputError(rejections[0])
        logger.info(
            f"Submitted {job_count} SLURM jobs, with {job_count * options.cores} workers in total."
        )
        stop_event = threading.Event()
        thread = threading.Thread(target=supervisor.supervise_jobs, args=[stop_event])
        thread.start()
        try:
            yield cluster
        finally:
            stop_event.set()
            thread.join()


def _read_job_statuses() -> dict[str, _JobStatus]:
    """Return the status of each of the user's jobs, by job identifier."""
    flags = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%P|%r"]
    # Variables such as SQUEUE_PARTITION would filter the list.
    environment = {name: value for name, value in os.environ.items() if "SQUEUE_" not in name}
    output = subprocess.run(
        ["squeue", *flags],
        env=environment,
        capture_output=True,
        check=True,
        errors="replace",
        timeout=_SQUEUE_TIMEOUT_SECONDS,
    ).stdout
    rows = [line.split("|", 3) for line in output.splitlines()]
    return {job_id: _JobStatus(*fields) for job_id, *fields in rows}
