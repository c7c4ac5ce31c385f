"""The memory and CPUs that this process may use, in a container or a SLURM job too.

Dask reads the limits of only some control groups. SLURM and systemd set theirs on an ancestor of
the process's group, so every group up to the root is read here.
"""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from dask.system import CPU_COUNT

_CGROUP_ROOT_DIRECTORY = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_MEMORY_LIMIT_FILE_NAMES = ("memory.limit_in_bytes", "memory.max", "memory.high")
_CPU_QUOTA_FILE_NAMES = ("cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.max")


def read_memory_limit_bytes() -> int:
    from distributed.system import memory_limit

    limits = [
        limit
        for directory in _list_cgroup_directories("memory")
        for limit in _read_positive_integers(directory, _MEMORY_LIMIT_FILE_NAMES)
    ]
    return min([memory_limit(), *limits])


@cache
def read_cpu_count() -> int:
    cpu_counts = [CPU_COUNT]
    for directory in _list_cgroup_directories("cpu"):
        match _read_positive_integers(directory, _CPU_QUOTA_FILE_NAMES):
            case [quota_microseconds, period_microseconds]:
                cpu_counts.append(math.ceil(quota_microseconds / period_microseconds))
    return min(cpu_counts)


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the process's groups of `controller` and their ancestors, in cgroup v1 and v2."""
    directories = []
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP_PATH.read_text("utf-8", "surrogateescape").splitlines():
            _, controllers, group_name = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            mount_directory = _CGROUP_ROOT_DIRECTORY / (controller if controllers else "")
            group = PurePosixPath(group_name.lstrip("/"))
            directories += [mount_directory / ancestor for ancestor in (group, *group.parents)]
    return directories


def _read_positive_integers(directory: Path, file_names: tuple[str, ...]) -> list[int]:
    """Return the numbers in the files that exist, without 'max' and -1, which mean no limit."""
    fields: list[bytes] = []
    for file_name in file_names:
        with suppress(OSError):
            fields += (directory / file_name).read_bytes().split()
    return [int(field) for field in fields if field.isdigit() and int(field)]
