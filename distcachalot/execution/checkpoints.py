"""Checkpoints of dictionary learning."""

import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from upath import UPath

from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.errors import DamagedStoreError
from distcachalot.io.paths import remove_path
from distcachalot.io.store_metadata import StoreState
from distcachalot.io.stores import Store
from distcachalot.sparse.update import LearningState

_MAX_TIME_FRACTION = 0.02  # of the run, spent on saving
_MIN_INTERVAL_SECONDS = 2.0


class Checkpoints:
    """Two stores that are written alternately, so that one is always complete."""

    def __init__(self, paths: Sequence[UPath], fingerprint: str) -> None:
        self._paths = list(paths)  # the next one to write is first
        self._fingerprint = fingerprint
        self._next_save_at = time.monotonic() + _MIN_INTERVAL_SECONDS

    def load_latest_state(self) -> LearningState | None:
        self._paths.sort(key=self._read_step)
        if not self._read_step(self._paths[-1]):
            return None
        with suppress(DamagedStoreError):  # learning then starts again
            checkpoint = Store(self._paths[-1]).open_dataset(schema.CHECKPOINT)
            return LearningState(
                atoms=checkpoint.atoms.values,
                previous_atoms=checkpoint.previous_atoms.values,
                pair_sums=checkpoint.pair_sums.values,
                patch_sums=checkpoint.patch_sums.values,
                replaced_indices=checkpoint.renewed.values,
                objectives=tuple(checkpoint.objective.values.tolist()),
            )
        return None

    def save_if_due(self, state: LearningState) -> None:
        started_at = time.monotonic()
        if started_at < self._next_save_at:
            return
        checkpoint = schema.CHECKPOINT.build_dataset(
            {"step": state.step},
            atoms=state.atoms,
            previous_atoms=state.previous_atoms,
            pair_sums=state.pair_sums,
            patch_sums=state.patch_sums,
            renewed=state.replaced_indices,
            objective=np.array(state.objectives),
        )
        remove_path(self._paths[0])
        StoreOutput(self._paths[0], schema.CHECKPOINT, self._fingerprint).write_dataset(checkpoint)
        self._paths.reverse()
        save_seconds = time.monotonic() - started_at
        interval = max(_MIN_INTERVAL_SECONDS, save_seconds / _MAX_TIME_FRACTION)
        self._next_save_at = time.monotonic() + interval

    def remove_stores(self) -> None:
        for path in self._paths:
            remove_path(path)

    def _read_step(self, path: UPath) -> int:
        """Return 0 unless `path` is a complete checkpoint with this fingerprint."""
        metadata = Store(path).read_metadata()
        if metadata is None or metadata.state is not StoreState.COMPLETE:
            return 0
        return metadata.dataset_attrs["step"] if metadata.fingerprint == self._fingerprint else 0
