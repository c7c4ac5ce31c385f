"""The limits of control groups, in a mock of /sys/fs/cgroup."""

import distributed
import pytest

import distcachalot as dc
from distcachalot.execution import resources
from distcachalot.settings import ClusterSettings
from distcachalot.workflow.cluster import connect_to_cluster

MEMORY_LIMIT_BYTES = 3_200_000_000
# The content of /proc/self/cgroup, and the files of the groups.
CGROUP_LAYOUTS = {
    "v2 container": ("0::/", {"memory.max": MEMORY_LIMIT_BYTES, "cpu.max": "150000 100000"}),
    "v2 SLURM job": (
        "0::/slurm/job_7/step_batch",
        {
            "slurm/job_7/memory.max": MEMORY_LIMIT_BYTES,
            "slurm/job_7/cpu.max": "200000 100000",
            "slurm/job_7/step_batch/memory.max": "max",
            "slurm/job_7/step_batch/cpu.max": "max 100000",
            "slurm/job_8/memory.max": 1000,
        },
    ),
    "v1 container": (
        "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/",
        {
            "memory/memory.limit_in_bytes": MEMORY_LIMIT_BYTES,
            "cpu/cpu.cfs_quota_us": 200000,
            "cpu/cpu.cfs_period_us": 100000,
        },
    ),
    "v1 SLURM job": (
        "4:memory:/job_7/task_0\n3:cpu,cpuacct:/job_7\n2:cpuset:/job_8",
        {
            "memory/job_7/memory.limit_in_bytes": MEMORY_LIMIT_BYTES,
            "memory/job_7/task_0/memory.limit_in_bytes": 2**63 - 4096,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/job_7/cpu.cfs_quota_us": 200000,
            "cpu/job_7/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.fixture
def mock_cgroups(tmp_path, monkeypatch):
    """Return a function that puts the process in control groups, on a host with 64 cores."""
    monkeypatch.setattr(resources, "_CGROUP_ROOT_DIRECTORY", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(resources, "CPU_COUNT", 64)

    def write_files(membership, files):
        for name, content in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        resources.read_cpu_count.cache_clear()

    yield write_files
    resources.read_cpu_count.cache_clear()


@pytest.mark.parametrize("layout", CGROUP_LAYOUTS)
def test_limits_are_read_from_group_and_ancestors(mock_cgroups, layout):
    mock_cgroups(*CGROUP_LAYOUTS[layout])
    assert resources.read_memory_limit_bytes() == MEMORY_LIMIT_BYTES
    assert resources.read_cpu_count() == 2


def test_training_checks_memory_limit(mock_cgroups, clicks):
    mock_cgroups("0::/job", {"job/memory.max": 3 * 10**8})
    with pytest.raises(dc.InputError, match=r"which has 0\.3 GB"):
        dc.train(clicks, atoms=8, patches=500, passes=1)


@pytest.mark.parametrize(("cpu_limit", "worker_count"), [("max 100000", 2), ("50000 100000", 1)])
def test_default_workers_fit_limits(mock_cgroups, monkeypatch, cpu_limit, worker_count):
    mock_cgroups("0::/job", {"job/memory.max": MEMORY_LIMIT_BYTES, "job/cpu.max": cpu_limit})

    def raise_with_arguments(n_workers, memory_limit, **_):
        raise RuntimeError(n_workers, memory_limit)

    monkeypatch.setattr(distributed, "LocalCluster", raise_with_arguments)
    with pytest.raises(RuntimeError) as error_info, connect_to_cluster(ClusterSettings()):
        pass
    assert error_info.value.args == (worker_count, MEMORY_LIMIT_BYTES // worker_count)
