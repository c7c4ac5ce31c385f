"""Find the arrivals of one click on several hydrophones, from the pattern of its train's intervals.

The time difference of a whale's clicks between two hydrophones changes slowly. That of any other
pairing jumps with each interval, so only true pairs lie on a line with their neighbors. This needs
no trains, and so holds where several whales interleave.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.localization.delay_measurements import Arrivals
from distcachalot.propagation.profile import MIN_SOUND_SPEED_METRES_PER_SECOND

NO_CLICK = -1
_PARTNER_COUNT = 5  # nearest hydrophones
_MAX_BASELINE_METRES = 30_000.0
MAX_ARRIVAL_COUNT = 10  # of one emission; the latest are omitted

_WINDOW_SECONDS = 8.0  # on each side of a click
# Denser clicks match by chance, and the time grows with the cube of their rate.
_MAX_CLICKS_PER_SECOND = 10
_MAX_NEIGHBOR_COUNT = 256
_MAX_DRIFT = 0.0035  # of a time difference, for a whale at 2.6 m/s between the hydrophones
_ONSET_TOLERANCE_SECONDS = 0.001
_CURVATURE_TOLERANCE_PER_SECOND = 5e-5  # for turns
_MIN_SLOPE_BASE_SECONDS = 1.5
# A score must exceed this by its mean for unrelated clicks, plus three standard deviations.
_MIN_SCORE = 2.3
_CHANCE_WIDTH_SECONDS = 0.003  # the mean weighted width of the tolerance
_MAX_SECOND_SCORE_RATIO = 0.8  # a train as regular as an echo sounder's matches at every lag


@dataclass(frozen=True)
class Emissions:
    """Arrays with shape (emission, arrival), in order of arrival and padded at the end."""

    clicks: np.ndarray  # indices, or NO_CLICK
    hydrophones: np.ndarray  # indices; the padding repeats the first
    times: np.ndarray  # s, or NaN
    echo_delays: np.ndarray  # s, or NaN

    def __len__(self) -> int:
        return len(self.clicks)

    @property
    def arrival_counts(self) -> np.ndarray:
        return np.isfinite(self.times).sum(axis=1)

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def match_emissions(
    arrivals: Arrivals, positions: np.ndarray, max_clock_offset: float
) -> Emissions:
    """Group all `arrivals` into emissions, with at most one click of each hydrophone.

    `positions` has shape (hydrophone, 3). A click that matches no other is an emission of its own.
    """
    times, hydrophones, _, echo_delays = arrivals
    order = np.argsort(times, kind="stable")
    rows = {
        index: _select_matchable_clicks(order[hydrophones[order] == index], times)
        for index in np.unique(hydrophones).tolist()
    }
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    pairs = {
        (min(index, partner), max(index, partner))
        for index in rows
        for partner in sorted(rows, key=distances[index].__getitem__)[: _PARTNER_COUNT + 1]
        if partner != index and distances[index, partner] <= _MAX_BASELINE_METRES
    }
    links = [np.empty((0, 3))]
    for first, second in sorted(pairs):
        max_lag = distances[first, second] / MIN_SOUND_SPEED_METRES_PER_SECOND + max_clock_offset
        indices, partners, scores = _match_pair(times[rows[first]], times[rows[second]], max_lag)
        links.append(np.column_stack([rows[first][indices], rows[second][partners], scores]))
    clicks = _tabulate_groups(_join_links(np.concatenate(links), hydrophones), order)
    is_click = clicks != NO_CLICK
    return Emissions(
        clicks,
        hydrophones[np.where(is_click, clicks, clicks[:, :1])],
        np.where(is_click, times[clicks], np.nan),
        np.where(is_click, echo_delays[clicks], np.nan),
    )


def _select_matchable_clicks(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Omit duplicates from one hydrophone's ordered `rows`, and clicks that are too dense."""
    rows = rows[np.diff(times[rows], prepend=-np.inf) > 0]
    bounds = np.searchsorted(times[rows], times[rows, None] + [-_WINDOW_SECONDS, _WINDOW_SECONDS])
    return rows[np.diff(bounds).ravel() <= _MAX_CLICKS_PER_SECOND * 2 * _WINDOW_SECONDS]


def _match_pair(
    times: np.ndarray, partner_times: np.ndarray, max_lag: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices and scores of the clicks that have one clearly best partner."""
    lag_bounds = np.searchsorted(partner_times, times[:, None] + [-max_lag, max_lag])
    window_bounds = np.searchsorted(times, times[:, None] + [-_WINDOW_SECONDS, _WINDOW_SECONDS])
    partners = np.zeros(len(times), np.int64)
    scores = np.zeros((len(times), 2))
    neighbors = np.empty((_MAX_NEIGHBOR_COUNT, 2))
    cursors = np.empty(len(times), np.int64)
    _score_partners(
        times, partner_times, lag_bounds, window_bounds, cursors, neighbors, partners, scores
    )
    best_scores, second_scores = scores.T
    partner_bounds = np.searchsorted(
        partner_times, times[:, None] + [-max_lag - _WINDOW_SECONDS, max_lag + _WINDOW_SECONDS]
    )
    partner_rates = np.diff(partner_bounds).ravel() / (2 * (max_lag + _WINDOW_SECONDS))
    chance_scores = np.diff(window_bounds).ravel() * partner_rates * _CHANCE_WIDTH_SECONDS
    min_scores = _MIN_SCORE + chance_scores + 3 * np.sqrt(chance_scores)
    is_match = (best_scores >= min_scores) & (second_scores < _MAX_SECOND_SCORE_RATIO * best_scores)
    return np.flatnonzero(is_match), partners[is_match], best_scores[is_match]


def _join_links(links: np.ndarray, hydrophones: np.ndarray) -> np.ndarray:
    """Return a group ID for each click, after joining the rows of (click, click, score) in order.

    A link is skipped if its two groups have a hydrophone in common.
    """
    group_ids = list(range(len(hydrophones)))
    groups = [{hydrophone: click} for click, hydrophone in enumerate(hydrophones.tolist())]
    for first, second in links[np.argsort(-links[:, 2], kind="stable"), :2].astype(int).tolist():
        kept_id, merged_id = group_ids[first], group_ids[second]
        if groups[kept_id].keys().isdisjoint(groups[merged_id]):
            groups[kept_id] |= groups[merged_id]
            for click in groups[merged_id].values():
                group_ids[click] = kept_id
    return np.array(group_ids, int)


def _tabulate_groups(group_ids: np.ndarray, time_order: np.ndarray) -> np.ndarray:
    by_group = pd.Series(time_order).groupby(group_ids[time_order], sort=False)
    emission_indices, ranks = by_group.ngroup().to_numpy(), by_group.cumcount().to_numpy()
    is_kept = ranks < MAX_ARRIVAL_COUNT
    clicks = np.full((by_group.ngroups, ranks[is_kept].max(initial=0) + 1), NO_CLICK)
    clicks[emission_indices[is_kept], ranks[is_kept]] = time_order[is_kept]
    return clicks


@compile_kernel
def _score_partners(
    times: np.ndarray,
    partner_times: np.ndarray,
    lag_bounds: np.ndarray,
    window_bounds: np.ndarray,
    cursors: np.ndarray,
    neighbors: np.ndarray,
    partners: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each click's best partner to `partners`, and the two highest scores to `scores`.

    A score counts the neighboring pairs on the best line through the pair's time difference.
    `cursors` (click,) and `neighbors` (neighbor, 2) are work arrays.
    """
    for click in range(len(times)):
        start, stop = window_bounds[click, 0], window_bounds[click, 1]
        for other in range(start, stop):
            cursors[other] = lag_bounds[other, 0]
        for partner in range(lag_bounds[click, 0], lag_bounds[click, 1]):
            lag = partner_times[partner] - times[click]
            neighbor_count = 0
            for other in range(start, stop):
                offset = times[other] - times[click]
                expected = times[other] + lag
                margin = _ONSET_TOLERANCE_SECONDS + _MAX_DRIFT * abs(offset)
                cursor = cursors[other]
                while cursor < len(partner_times) and partner_times[cursor] < expected - margin:
                    cursor += 1
                cursors[other] = cursor
                is_near = cursor < len(partner_times) and partner_times[cursor] < expected + margin
                if is_near and other != click and neighbor_count < len(neighbors):
                    neighbors[neighbor_count, 0] = offset
                    neighbors[neighbor_count, 1] = partner_times[cursor] - expected
                    neighbor_count += 1

            score = 0.0
            for base in range(neighbor_count if neighbor_count > _MIN_SCORE else 0):
                if abs(neighbors[base, 0]) < _MIN_SLOPE_BASE_SECONDS:
                    continue
                slope = neighbors[base, 1] / neighbors[base, 0]
                line_score = 0.0
                for index in range(neighbor_count):
                    offset = neighbors[index, 0]
                    tolerance = (
                        _ONSET_TOLERANCE_SECONDS + _CURVATURE_TOLERANCE_PER_SECOND * offset**2
                    )
                    line_score += max(
                        1 - ((neighbors[index, 1] - slope * offset) / tolerance) ** 2, 0
                    )
                score = max(score, line_score)
            scores[click, 1] = max(scores[click, 1], min(score, scores[click, 0]))
            if score > scores[click, 0]:
                scores[click, 0] = score
                partners[click] = partner
