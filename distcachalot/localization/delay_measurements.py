"""Delays that the clicks show by themselves: of their echoes, and between two hydrophones."""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.schema import get_click_values
from distcachalot.core.times import to_seconds

_BLOCK_CLICK_COUNT = 7
_MAX_BLOCK_SECONDS = 20.0
_ECHO_TOLERANCE_SECONDS = 0.02
_MIN_CONSISTENT_ECHO_COUNT = 6
_INTERVAL_TOLERANCE_SECONDS = 0.005  # the Doppler shift, and the errors of two onsets
_MIN_MEAN_INTERVAL_SECONDS = 0.2  # shorter intervals would match by chance
_MAX_ARRIVAL_DELAY_SECONDS = 20.0
_PARTNER_COUNT = 2


class Arrivals(NamedTuple):
    """One row per click."""

    times: np.ndarray  # s
    hydrophone_indices: np.ndarray
    whale_indices: np.ndarray  # equal for all clicks whose picks name no whale
    echo_delays: np.ndarray  # s, or NaN

    @classmethod
    def from_clicks(
        cls, clicks: xr.Dataset, hydrophones: HydrophoneArray, time_origin: np.datetime64
    ) -> Self:
        """The times count from `time_origin`, and include the clock offsets of `hydrophones`."""
        indices = hydrophones.find_indices(clicks)
        return cls(
            to_seconds(clicks.time.values, time_origin)
            + hydrophones.compute_pending_offsets(clicks),
            indices,
            pd.factorize(get_click_values(clicks, "picked_whale", ""))[0],
            get_click_values(clicks, "echo_delay", np.nan).astype(float),
        )

    def select_rows(self, rows: np.ndarray) -> "Arrivals":
        return Arrivals(*(values[rows] for values in self))

    def compute_train_order(self) -> np.ndarray:
        return np.lexsort([self.times, self.whale_indices, self.hydrophone_indices])


@dataclass(frozen=True)
class DelayMeasurements:
    """One row per block of consecutive clicks."""

    times: np.ndarray  # s, of the arrival at `hydrophones`
    hydrophones: np.ndarray  # indices
    partners: np.ndarray  # where the delayed arrival is; for an echo, the same hydrophone
    delays: np.ndarray  # s

    @property
    def is_echo(self) -> np.ndarray:
        return self.hydrophones == self.partners

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def measure_delays(arrivals: Arrivals, hydrophone_positions: np.ndarray) -> DelayMeasurements:
    """Return the measurements in order of time.

    `hydrophone_positions` only select which hydrophones are compared.
    """
    times, hydrophone_indices, _, echo_delays = arrivals
    order = arrivals.compute_train_order()
    hydrophone_count = len(hydrophone_positions)
    bounds = np.searchsorted(hydrophone_indices[order], np.arange(1, hydrophone_count))
    rows_by_hydrophone = np.split(order, bounds)
    blocks = [_create_blocks(times[rows]) for rows in rows_by_hydrophone]
    trees = [KDTree(_compute_interval_features(block_times)) for block_times in blocks]
    active_indices = np.flatnonzero([len(block_times) for block_times in blocks])
    parts = []
    for index, rows in enumerate(rows_by_hydrophone):
        parts.append((index, index, *_measure_echo_delays(times[rows], echo_delays[rows])))
        others = active_indices[active_indices != index]
        distances = np.linalg.norm(
            hydrophone_positions[others] - hydrophone_positions[index], axis=1
        )
        for partner in others[np.argsort(distances)[:_PARTNER_COUNT]]:
            matches = _match_blocks(
                blocks[index][::_BLOCK_CLICK_COUNT], blocks[partner], trees[partner]
            )
            parts.append((index, partner, *matches))
    hydrophones, partners, part_times, part_delays = zip(*parts, strict=True)
    counts = list(map(len, part_times))
    measurements = DelayMeasurements(
        np.concatenate(part_times),
        np.repeat(hydrophones, counts),
        np.repeat(partners, counts),
        np.concatenate(part_delays),
    )
    return measurements.select_rows(np.argsort(measurements.times, kind="stable"))


def _create_blocks(times: np.ndarray) -> np.ndarray:
    """Return the times of each run of consecutive clicks in one train, as rows."""
    if len(times) < _BLOCK_CLICK_COUNT:
        return np.empty((0, _BLOCK_CLICK_COUNT))
    blocks = sliding_window_view(times, _BLOCK_CLICK_COUNT)
    min_duration = _MIN_MEAN_INTERVAL_SECONDS * (_BLOCK_CLICK_COUNT - 1)
    durations = blocks[:, -1] - blocks[:, 0]
    return blocks[(durations > min_duration) & (durations < _MAX_BLOCK_SECONDS)]


def _compute_interval_features(blocks: np.ndarray) -> np.ndarray:
    """Return features that differ by at most 1 between two receptions of one block."""
    return np.column_stack(
        [blocks[:, 0] / _MAX_ARRIVAL_DELAY_SECONDS, np.diff(blocks) / _INTERVAL_TOLERANCE_SECONDS]
    )


def _match_blocks(
    blocks: np.ndarray, partner_blocks: np.ndarray, partner_tree: KDTree
) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and delay of each block whose intervals match one partner block alone."""
    # A second block within twice the tolerance means that the train is too regular to match.
    distances, matches = partner_tree.query(
        _compute_interval_features(blocks), k=2, p=np.inf, distance_upper_bound=2
    )
    is_unique = (distances[:, 0] <= 1) & np.isinf(distances[:, 1])
    delays = partner_blocks[matches[is_unique, 0]] - blocks[is_unique]
    return blocks[is_unique].mean(axis=1), delays.mean(axis=1)


def _measure_echo_delays(times: np.ndarray, delays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the time and median delay of each block whose clicks have the same echo."""
    echo_rows = np.flatnonzero(np.isfinite(delays))
    block_count = len(echo_rows) // _BLOCK_CLICK_COUNT
    rows = echo_rows[: block_count * _BLOCK_CLICK_COUNT].reshape(-1, _BLOCK_CLICK_COUNT)
    medians = np.sort(delays[rows])[:, _BLOCK_CLICK_COUNT // 2]
    is_consistent = np.abs(delays[rows] - medians[:, None]) < _ECHO_TOLERANCE_SECONDS
    is_valid = is_consistent.sum(axis=1) >= _MIN_CONSISTENT_ECHO_COUNT
    is_valid &= np.ptp(times[rows], axis=1) < _MAX_BLOCK_SECONDS
    return times[rows[is_valid]].mean(axis=1), medians[is_valid]
