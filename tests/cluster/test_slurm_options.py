"""The configuration of SLURM jobs, and the scripts that it gives."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import dask
import pytest

import distcachalot as dc
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster


@pytest.fixture
def build_job_script(tmp_path, monkeypatch):
    """Return a function from lines of YAML options to the script that a mock of sbatch gets."""
    monkeypatch.chdir(tmp_path)
    for name, command in {"sbatch": 'cp "$1" job.sh; echo 1', "scancel": "", "squeue": ""}.items():
        Path(name).write_text(f"#!/bin/sh\n{command}\n")
        Path(name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("distcachalot.report.dashboard.mount_page", lambda *_: None)

    def build_script(*option_lines):
        lines = ["scheduler-options: {host: 127.0.0.1, dashboard: no}", *option_lines]
        Path("slurm.yaml").write_text("\n    ".join(["jobqueue:\n  slurm:", *lines]))
        settings = ClusterSettings(cluster="slurm", cluster_config="slurm.yaml", workers=1)
        with connect_to_cluster(settings):
            return Path("job.sh").read_text()

    return build_script


def read_directives(script):
    lines = [line for line in script.splitlines() if line.startswith("#SBATCH")]
    return {" ".join(shlex.split(line)[1:]) for line in lines}


@pytest.mark.parametrize(
    ("walltime", "lifetime"),
    [("12:00:00", "36690s"), ("30:00", "1500s"), ("010", "480s"), ("1-2", "79530s")],
)
def test_unquoted_walltime_keeps_its_meaning(build_job_script, walltime, lifetime):
    script = build_job_script(f"walltime: {walltime}")
    assert f"-t {walltime}" in read_directives(script)
    assert f"--lifetime {lifetime}" in script


def test_yaml_scalars_stay_text(build_job_script):
    script = build_job_script(
        "account: 0123",
        "queue: no",
        "name: 1.10",
        "log-directory: 2024-06-01",
        "walltime: UNLIMITED",
        "job-script-prologue: module load python",
    )
    assert {"-A 0123", "-p no", "-J 1.10"} <= read_directives(script)
    assert Path("2024-06-01").is_dir()
    assert "--lifetime" not in script
    assert "\nmodule load python\n" in script


def test_unquoted_walltime_in_dask_configuration(build_job_script, tmp_path, monkeypatch):
    (tmp_path / "dask").mkdir()
    (tmp_path / "dask" / "jobqueue.yaml").write_text("jobqueue: {slurm: {walltime: 2:00:00}}")
    monkeypatch.setattr(dask.config, "paths", [str(tmp_path / "dask")])
    loaded_walltime = dask.config.collect(dask.config.paths)["jobqueue"]["slurm"]["walltime"]
    import dask_jobqueue  # noqa: F401  # adds its defaults, which must outlast the block

    with dask.config.set({"jobqueue.slurm.walltime": loaded_walltime}):
        assert "-t 2:00:00" in read_directives(build_job_script())


def test_shell_expands_only_variables_in_worker_arguments(build_job_script, monkeypatch):
    python_path = Path("my python").absolute()
    python_path.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python_path.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python_path))
    monkeypatch.setenv("SCRATCH", "/fast disk")
    build_job_script(
        "local-directory: $SCRATCH/a b;`touch x`",
        "worker-extra-args: [--resources GPU=1, --pid-file, $(touch x) *]",
    )
    arguments = subprocess.check_output(["bash", "job.sh"], text=True).splitlines()
    assert {"/fast disk/a b;`touch x`", "--resources", "GPU=1", "$(touch x) *"} <= set(arguments)
    assert not Path("x").exists()


@pytest.mark.parametrize(
    ("option_line", "expected_message"),
    [
        ("walltime: 12h", "slurm.yaml: 'walltime' must be .* got '12h'"),
        ("memory: 4000", "slurm.yaml: 'memory' .* have a unit"),
        ("cores: two", "slurm.yaml: 'cores' must be a valid integer"),
        ("waltime: 10", "slurm.yaml: Unknown .* Did you mean 'walltime'"),
        ('queue: "a\\nb"', "slurm.yaml: .* one line"),
        ("queue: [", "slurm.yaml is not valid YAML"),
        ("log-directory: a\\b", "backslashes"),
    ],
)
def test_invalid_option_is_rejected(build_job_script, option_line, expected_message):
    with pytest.raises(dc.InputError, match=expected_message):
        build_job_script(option_line)
