"""Arrays on disk, through which tasks exchange results that are large or expensive."""

import io
import threading
from dataclasses import dataclass

import numpy as np
from upath import UPath

from distcachalot.io.paths import write_atomically

# np.load parses its header with `ast`, which is not thread-safe in Python 3.11.
_LOAD_LOCK = threading.Lock()


@dataclass(frozen=True)
class ArrayCache:
    """Mapping from keys to `.npy` files in `directory`. Atomic writes let tasks share it."""

    directory: UPath

    def __getitem__(self, key: str) -> np.ndarray:
        with (self.directory / f"{key}.npy").open("rb") as file, _LOAD_LOCK:
            return np.load(file)

    def __setitem__(self, key: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        write_atomically(self.directory / f"{key}.npy", buffer.getbuffer())

    def list_keys(self) -> set[str]:
        self.directory.fs.invalidate_cache()
        return {path.stem for path in self.directory.glob("*.npy")}
