import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

import distcachalot as dc
from distcachalot.localization.smoothing import _limit_steps

# Numba names the cache files of a kernel after its `__qualname__`.
CACHE_NAMES_SCRIPT = """
from distcachalot.sparse.lasso import _pack_rows
from distcachalot.sparse.solver.gram_search import solve_lasso
print(_pack_rows.py_func.__qualname__, solve_lasso.py_func.__qualname__)
"""


def test_cache_names_depend_on_subpackage_and_numba_compat_sources(tmp_path):
    package_directory = tmp_path / "distcachalot"
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(dc.__file__).parent, package_directory, ignore=ignore_caches)

    def read_cache_names():
        command = [sys.executable, "-c", CACHE_NAMES_SCRIPT]
        return set(subprocess.check_output(command, cwd=tmp_path, text=True).split())

    def append_comment(relative_path):
        with (package_directory / relative_path).open("a") as file:
            file.write("# modified\n")

    cache_names = read_cache_names()
    append_comment("features/pooling.py")
    assert read_cache_names() == cache_names
    for relative_path in "sparse/update.py", "sparse/solver/simd.py", "_compat/numba_intrinsics.py":
        previous_names = cache_names
        append_comment(relative_path)
        cache_names = read_cache_names()
        assert cache_names.isdisjoint(previous_names), relative_path


# The index is hidden from the writer, as it is while another process has yet to write it.
CONCURRENT_WRITER_SCRIPT = """
import sys
import numpy as np
from numba.core.caching import IndexDataCacheFile
from distcachalot.localization.smoothing import _limit_steps

IndexDataCacheFile._load_index = lambda self: {}
for dtype in sys.argv[1:]:
    _limit_steps(np.zeros(2, dtype), np.ones(2, dtype))
"""
KERNEL_SCRIPT = """
import numpy as np
from distcachalot.localization.smoothing import _limit_steps

values = np.array([0.0, 5.0])
_limit_steps(values, np.ones(2))
print(values[1], sum(_limit_steps.stats.cache_hits.values()))
"""


def run_script(script, *arguments, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, env=environment, text=True).split()


@pytest.mark.slow
def test_concurrent_writers_share_no_file(tmp_path):
    run_script(CONCURRENT_WRITER_SCRIPT, "float64", "float32", NUMBA_CACHE_DIR=tmp_path)
    generic_cpu = {"NUMBA_CACHE_DIR": tmp_path, "NUMBA_CPU_NAME": "generic"}
    run_script(CONCURRENT_WRITER_SCRIPT, "float64", **generic_cpu)
    assert len(list(tmp_path.rglob("*.nbc"))) == 3
    assert run_script(KERNEL_SCRIPT, NUMBA_CACHE_DIR=tmp_path) == ["1.0", "1"]
    assert run_script(KERNEL_SCRIPT, **generic_cpu) == ["1.0", "1"]


@pytest.mark.slow
def test_kernels_run_without_writable_cache_directory(tmp_path, monkeypatch):
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(dc.__file__).parent, tmp_path / "distcachalot", ignore=ignore_caches)
    monkeypatch.chdir(tmp_path)
    # A file in place of a directory also stops root, which ignores permissions.
    blocked_path = tmp_path / "distcachalot" / "localization" / "__pycache__"
    blocked_path.touch()
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked_path)
    assert run_script(KERNEL_SCRIPT, **variables) == ["1.0", "0"]


def test_kernel_runs_if_cache_cannot_be_saved(monkeypatch):
    def raise_quota_error(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(IndexDataCacheFile, "_load_index", raise_quota_error)
    values = np.array([0, 5], np.int16)  # a signature that is not compiled yet
    _limit_steps(values, np.ones(2, np.int16))
    assert values.tolist() == [0, 1]
