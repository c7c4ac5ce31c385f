"""A disk cache of machine code that hosts with different CPUs can share."""

import hashlib
from contextlib import suppress
from typing import Any

import numba

from distcachalot._compat.versions import guard_private_api

with guard_private_api("numba"):
    from numba.core.caching import FunctionCache, IndexDataCacheFile

_DIGEST_CHARACTER_COUNT = 16


def enable_disk_cache(kernel: Any) -> None:
    """Cache the machine code of `kernel`. Without a writable directory, each process compiles."""
    with guard_private_api("numba"), suppress(RuntimeError):
        kernel._cache = _KernelCache(kernel.py_func)


class _KernelCache(FunctionCache):
    """A cache with separate files for each key: the signature, the CPU model and its features.

    Numba lists all keys of a function in one index, and numbers their data files without a lock.
    Concurrent writers take the same number, and one of them then loads the other's machine code.
    The CPU features in the key also determine the vector widths of `sparse.solver.simd`.
    """

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Read at import, so that it describes the loaded source even if the file changes later.
        self._source_stamp = self._impl.locator.get_source_stamp()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._select_cache_file(signature, target_context.codegen())
        with suppress(OSError):  # such as another user's unreadable file
            return super().load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        self._select_cache_file(signature, compile_result.codegen)
        with suppress(OSError):  # such as a full quota
            super().save_overload(signature, compile_result)

    def _select_cache_file(self, signature: Any, code_generator: Any) -> None:
        """Switch to the index of one key. Numba's compiler lock serializes the callers."""
        with guard_private_api("numba"):
            index_key = self._index_key(signature, code_generator)
            key = (numba.__version__, self._source_stamp, index_key)
            digest = hashlib.sha256(repr(key).encode()).hexdigest()[:_DIGEST_CHARACTER_COUNT]
            name = f"{self._impl.filename_base}-{digest}"
            self._cache_file = IndexDataCacheFile(self.cache_path, name, self._source_stamp)
