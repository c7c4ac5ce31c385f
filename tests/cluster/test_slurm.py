"""Clusters of jobs on a real SLURM installation with one node."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from distributed import Client
from numpy.testing import assert_allclose

import distcachalot as dc
from distcachalot.execution.graph import TaskGraph
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster
from tests.cluster.processes import (
    COMMAND_TIMEOUT_SECONDS,
    SCRIPT_DIRECTORY,
    find_free_port,
    wait_until,
)
from tests.helpers import SMALL_SETTINGS, format_flags

pytestmark = pytest.mark.slow

SPECIAL_NAME = """a b;$(touch x)'"#%j*é"""  # creates 'x' if a shell evaluates it
WORKER_TIMEOUT_SECONDS = 60  # ends a test that would otherwise wait without limit


def capture_stdout(*arguments, **options):
    return subprocess.run(arguments, capture_output=True, text=True, **options).stdout.strip()


def is_slurm_queue_empty():
    return not capture_stdout("squeue", "-h")


def write_slurm_config(state_directory):
    """Write the slurm.conf of a single node on loopback, and return its path."""
    hostname = socket.gethostname().split(".")[0]
    options = {
        "ClusterName": "whales",
        "SlurmctldHost": f"{hostname}(127.0.0.1)",
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={state_directory}/munge",
        "SlurmctldPort": find_free_port(),
        "SlurmdPort": find_free_port(),
        "SlurmctldPidFile": state_directory / "Slurmctld.pid",
        "SlurmdPidFile": state_directory / "Slurmd.pid",
        "StateSaveLocation": state_directory,
        "SlurmdSpoolDir": state_directory,
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{hostname} NodeAddr=127.0.0.1 CPUs=3 RealMemory=16000",
        "PartitionName": "all Nodes=ALL Default=YES MaxTime=1-0",
    }
    path = state_directory / "slurm.conf"
    path.write_text("".join(f"{name}={value}\n" for name, value in options.items()))
    return path


@pytest.fixture
def slurm_daemons(process_manager, tmp_path_factory, monkeypatch):
    if not shutil.which("slurmctld") or os.geteuid() != 0:
        pytest.skip("requires the SLURM daemons, and root privileges to start them")
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("SLURM listens on the address of the host name, which is not loopback")
    state_directory = tmp_path_factory.mktemp("slurm")
    monkeypatch.setenv("SLURM_CONF", str(write_slurm_config(state_directory)))

    subprocess.run(["mungekey", "--create", f"--keyfile={state_directory}/key"], check=True)
    munge_socket = state_directory / "munge"
    file_flags = [f"--{name}-file={state_directory}/{name}" for name in ("key", "pid", "seed")]
    munge_daemon = process_manager.start_process(
        "munged", "--foreground", "--force", f"--socket={munge_socket}", *file_flags
    )
    munge_daemon.wait_until(munge_socket.exists)

    process_manager.start_process("slurmctld", "-D", "-c")
    node_daemon = process_manager.start_process("slurmd", "-D")
    node_daemon.wait_until(lambda: capture_stdout("sinfo", "-h", "-o", "%t") == "idle")
    yield
    capture_stdout("scancel", "--partition=all")
    wait_until(is_slurm_queue_empty)


def test_train_runs_as_slurm_jobs(slurm_daemons, click_store, model, tmp_path):
    config = yaml.safe_load((SCRIPT_DIRECTORY / "slurm.yaml").read_text())
    config["jobqueue"]["slurm"] |= {
        "scheduler-options": {"host": "127.0.0.1"},
        "worker-extra-args": ["--host", "127.0.0.1"],
    }
    (tmp_path / "slurm.yaml").write_text(yaml.safe_dump(config))
    output_directory = tmp_path / "run; $(touch x)"  # creates 'x' if a shell evaluates the path
    flags = format_flags(SMALL_SETTINGS | {"workers": 2})
    arguments = ["train", click_store, "-o", output_directory, *flags]
    capture_stdout("sbatch", SCRIPT_DIRECTORY / "job.sbatch", *arguments, cwd=tmp_path)
    wait_until(is_slurm_queue_empty, COMMAND_TIMEOUT_SECONDS)

    assert "beats the baseline" in next(tmp_path.glob("distcachalot-*.log")).read_text()
    assert_allclose(dc.open_model(output_directory).armse, model.armse, rtol=1e-3)
    worker_logs = [path.read_text() for path in (tmp_path / "slurm-logs").glob("*.err")]
    assert len(worker_logs) == 2
    for worker_log in worker_logs:
        assert re.search(r"Registered to:\s+tls://127\.0\.0\.1", worker_log)
    assert not any(tmp_path.glob(".tls-*"))
    assert not (tmp_path / "x").exists()


def connect_to_slurm(**options):
    """Return the context of a cluster with one job, configured in the working directory."""
    options = {
        "scheduler_options": {"host": "127.0.0.1"},
        "worker_extra_args": ["--host", "127.0.0.1"],
    } | options
    path = Path("slurm.yaml")
    config_text = yaml.safe_dump({"jobqueue": {"slurm": options}})
    path.write_text(re.sub(r"walltime: '(.*)'", r"walltime: \1", config_text))
    return connect_to_cluster(
        ClusterSettings(
            cluster="slurm", cluster_config=path, workers=1, wait=WORKER_TIMEOUT_SECONDS
        )
    )


def read_worker_job_id():
    graph = TaskGraph()
    graph.add_output("read-job-id", os.getenv, "SLURM_JOB_ID")
    return graph.compute_outputs()[0]


def test_special_characters_stay_text(slurm_daemons, tmp_path, monkeypatch):
    working_directory = tmp_path / SPECIAL_NAME
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    (working_directory / "environment").symlink_to(sys.prefix)
    python_path = working_directory / "environment" / Path(sys.executable).relative_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(python_path))
    names = dict.fromkeys(["name", "log_directory"], SPECIAL_NAME)
    with connect_to_slurm(walltime="12:00:00", local_directory=f"local {SPECIAL_NAME}", **names):
        job_id = read_worker_job_id()
        assert capture_stdout("squeue", "-h", "-o", "%l|%j") == f"12:00:00|{SPECIAL_NAME}"
    assert "Registered to" in Path(SPECIAL_NAME, f"{SPECIAL_NAME}-{job_id}.err").read_text()
    assert Path(f"local {SPECIAL_NAME}").is_dir()
    assert not any(tmp_path.rglob("x"))


def test_jobs_that_cannot_start_are_reported(slurm_daemons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unreachable = {"host": "127.0.0.1", "contact_address": f"tls://127.0.0.1:{find_free_port()}"}
    for options, expected_cause in [
        ({"scheduler_options": unreachable, "death_timeout": 1}, "timed out while connecting"),
        ({"python": "/missing/python"}, "FAILED.*/missing/python: No such file"),
        ({"walltime": "48:00:00"}, "pending for the reason 'Partition"),
        ({"queue": "missing"}, "rejected.*partition"),
    ]:
        with pytest.raises(dc.InputError, match=expected_cause), connect_to_slurm(**options):
            read_worker_job_id()


def test_queued_job_is_awaited_and_ended_job_is_replaced(slurm_daemons, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with connect_to_slurm(cores=2, job_extra_directives=["--begin=now+2"]):
        first_job_id = read_worker_job_id()
        capture_stdout("scancel", first_job_id)
        wait_until(lambda: not Client.current().nthreads())
        assert read_worker_job_id() != first_job_id
