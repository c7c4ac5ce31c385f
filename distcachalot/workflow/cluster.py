"""Start a local or SLURM cluster, or connect to a running scheduler."""

import logging
import math
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask
import psutil

from distcachalot.errors import InputError
from distcachalot.execution.futures import WORKER_TIMEOUT_KEY
from distcachalot.execution.progress import logger, observe_progress
from distcachalot.execution.resources import read_cpu_count, read_memory_limit_bytes
from distcachalot.settings import DEFAULT_WORKER_TIMEOUT_SECONDS, ClusterSettings
from distcachalot.workflow import tls_errors
from distcachalot.workflow.certificates import create_security, load_security

_LOOPBACK_HOST = "127.0.0.1"
_DEFAULT_DASHBOARD_PORT = 8787
_CONNECT_TIMEOUT_SECONDS = 10
_MIN_WORKER_MEMORY_BYTES = 1.5e9

_DEFAULT_SLURM_WORKER_COUNT = 8

_SILENT_LOG_LEVEL = logging.CRITICAL + 1
_DASK_LOGGER_NAMES = (
    "distributed",
    "distributed.client",
    "tornado",
    "tornado.application",
    "bokeh",
)
_DASK_CONFIG = {
    # By default freed memory is released at once, so every task page-faults its arrays in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    # At the default intervals, the monitors use several percent of a laptop's CPU time.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.scheduler.allowed-failures": 5,
    # The atoms are embedded in the task graph intentionally.
    "distributed.admin.large-graph-warning-threshold": "1 GB",
}


@contextmanager
def connect_to_cluster(settings: ClusterSettings, is_small_job: bool = False) -> Iterator[None]:
    """Run the block with a current Dask client on the cluster that `settings` specify.

    If `is_small_job` and no cluster is explicitly requested, the block runs without a client, on
    threads, because the job takes less time than starting a cluster. Dask logs to stderr only if
    the "distcachalot" logger is enabled for DEBUG.
    """
    is_cluster_requested = settings.workers or settings.scheduler or settings.cluster != "local"
    if is_small_job and not is_cluster_requested:
        yield
        return
    # This imports distributed, which resets its log levels, so it precedes _set_dask_log_level.
    from distcachalot.report.dashboard import ROUTE, DashboardPublisher

    tls_errors.dask_setup()
    # Errors also reach the client as exceptions, so logging them would report them twice.
    log_level = logging.INFO if logger.isEnabledFor(logging.DEBUG) else _SILENT_LOG_LEVEL
    default_timeout = math.inf if settings.cluster == "slurm" else DEFAULT_WORKER_TIMEOUT_SECONDS
    with (
        dask.config.set(_DASK_CONFIG | {WORKER_TIMEOUT_KEY: settings.wait or default_timeout}),
        _set_dask_log_level(log_level),
        _open_client(settings, log_level) as client,
    ):
        publisher = DashboardPublisher(client)
        dashboard_url = client.dashboard_link
        if publisher.is_mounted:
            dashboard_url = dashboard_url.replace("/status", ROUTE)
        logger.info(f"Dashboard: {dashboard_url}")
        with observe_progress(publisher):
            yield


@contextmanager
def _set_dask_log_level(level: int) -> Iterator[None]:
    """Set the loggers of Dask and its web server to `level`, and restore their levels on exit."""
    with ExitStack() as stack:
        for name in _DASK_LOGGER_NAMES:
            dask_logger = logging.getLogger(name)
            stack.callback(dask_logger.setLevel, dask_logger.level)
            dask_logger.setLevel(level)
        yield


@contextmanager
def _open_client(settings: ClusterSettings, log_level: int) -> Iterator[Any]:
    from distributed import Client

    if settings.scheduler:
        with _connect_to_scheduler(settings.scheduler, settings.tls) as client:
            yield client
        return
    is_local = settings.cluster == "local"
    start_cluster = _start_local_cluster if is_local else _start_slurm_cluster
    with (
        start_cluster(settings, log_level) as cluster,
        Client(cluster, direct_to_workers=is_local) as client,
    ):
        yield client


def _connect_to_scheduler(address: str, tls_directory: Path | None) -> Any:
    from distributed import Client

    has_certificates = tls_directory or dask.config.get("distributed.comm.tls.ca-file", None)
    if address.startswith("tls://") and not has_certificates:
        raise InputError(
            f"The scheduler at {address} requires certificates. Specify their directory with --tls."
        )
    url = f"tls://{address}" if tls_directory and "://" not in address else address
    security = load_security(tls_directory) if tls_directory else None
    try:
        return Client(url, security=security, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot connect to a scheduler at {address}. Check that it is running and, if it uses "
            "TLS, that --tls is the directory of the certificates that it was started with."
        ) from error


@contextmanager
def _start_local_cluster(settings: ClusterSettings, log_level: int) -> Iterator[Any]:
    from distributed import LocalCluster

    memory_limit_bytes = read_memory_limit_bytes()
    available_bytes = min(memory_limit_bytes, psutil.virtual_memory().available)
    max_worker_count = max(int(available_bytes / _MIN_WORKER_MEMORY_BYTES), 1)
    worker_count = settings.workers or min(read_cpu_count(), max_worker_count)
    # Every account on a shared machine can connect to loopback, so a local cluster also needs TLS.
    with (
        create_security(settings.tls) as security,
        LocalCluster(
            security=security,
            protocol="tls://",
            n_workers=worker_count,
            threads_per_worker=1,
            memory_limit=memory_limit_bytes // worker_count,
            host=_LOOPBACK_HOST,
            dashboard_address=_select_dashboard_address(),
            worker_dashboard_address=None,
            silence_logs=log_level,
            preload=[tls_errors.__name__, "distcachalot.workflow.worker"],
        ) as cluster,
    ):
        yield cluster


def _select_dashboard_address() -> str:
    """Return a loopback address with Dask's default port if that is free, or else with port 0.

    Without an explicit host, Dask would listen on every interface.
    """
    with socket.socket() as probe:
        try:
            probe.bind((_LOOPBACK_HOST, _DEFAULT_DASHBOARD_PORT))
        except OSError:
            return f"{_LOOPBACK_HOST}:0"
    return f"{_LOOPBACK_HOST}:{_DEFAULT_DASHBOARD_PORT}"


@contextmanager
def _start_slurm_cluster(settings: ClusterSettings, log_level: int) -> Iterator[Any]:
    if not find_spec("dask_jobqueue"):
        raise InputError(
            "--cluster slurm requires dask-jobqueue. Install the extra 'distcachalot[cluster]'."
        )
    if not shutil.which("sbatch"):
        raise InputError(
            "--cluster slurm requires 'sbatch', which is not on the PATH. "
            "Run the command on a host that can submit SLURM jobs."
        )
    from distcachalot.workflow.slurm import start_slurm_cluster
    from distcachalot.workflow.slurm_options import read_slurm_options

    options = read_slurm_options(settings.cluster_config)
    worker_count = settings.workers or _DEFAULT_SLURM_WORKER_COUNT
    dashboard_address = _select_dashboard_address()
    # Temporary certificates go in the working directory, because compute nodes must read them.
    with (
        create_security(settings.tls, ".") as security,
        start_slurm_cluster(
            options, worker_count, security, dashboard_address, log_level
        ) as cluster,
    ):
        yield cluster
