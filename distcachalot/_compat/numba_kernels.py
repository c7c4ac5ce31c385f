"""Decorators that compile Numba kernels: serial, without the GIL, and cached on disk."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from distcachalot._compat.numba_cache import enable_disk_cache
from distcachalot._compat.versions import guard_private_api

_COMPAT_DIRECTORY = Path(__file__).parent
_PACKAGE_DIRECTORY = _COMPAT_DIRECTORY.parent
_DIGEST_CHARACTER_COUNT = 10

_COMMON_OPTIONS: dict[str, Any] = {
    "nogil": True,
    # Without "nnan" and "ninf", because kernels detect non-finite samples.
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    # Kernels allocate nothing, and reference counting would dominate the time of the short ones.
    "_nrt": False,
}
_INLINE_OPTIONS: dict[str, Any] = {
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

with guard_private_api("numba"):
    from numba.core.cpu import CPUTargetOptions

    # Numba rejects an unknown option only at the first call of a kernel, outside any guard.
    for _option_name in _COMMON_OPTIONS | _INLINE_OPTIONS:
        getattr(CPUTargetOptions, _option_name)


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls.

    It may inline functions from its top-level subpackage and from ``_compat/numba_*.py``. An edit
    to any of those files invalidates the cached machine code.
    """
    subpackage = Path(inspect.getfile(function)).relative_to(_PACKAGE_DIRECTORY).parts[0]
    digest = _compute_source_digest(subpackage)
    with guard_private_api("numba"):
        # Numba checks only the file that defines the kernel, but names the cache files after
        # `__qualname__`. A digest in that name extends the check to the inlined functions.
        function.__qualname__ += f"_{digest}"
        kernel = numba.njit(**_COMMON_OPTIONS)(function)
    enable_disk_cache(kernel)
    return kernel


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that is inlined into the kernels that call it."""
    with guard_private_api("numba"):
        return numba.njit(**_COMMON_OPTIONS, **_INLINE_OPTIONS)(function)


@cache
def _compute_source_digest(subpackage: str) -> str:
    source_paths = [
        *sorted(_COMPAT_DIRECTORY.glob("numba_*.py")),
        *sorted((_PACKAGE_DIRECTORY / subpackage).rglob("*.py")),
    ]
    source_bytes = b"".join(path.read_bytes() for path in source_paths)
    return hashlib.sha256(source_bytes).hexdigest()[:_DIGEST_CHARACTER_COUNT]
