"""Matching of PAMGuard's clicks to recordings, by time and channel.

PAMGuard counts a time from the start that a file's name states. With 'Merge contiguous files', it
counts from the start of an earlier file instead, as if there were no gaps. A click's start sample
reveals that file, unless the audio was decimated. Tables have no start samples. So each way of
merging is also a candidate, and the impulses in the audio decide.
"""

from itertools import product

import numpy as np
import pandas as pd

from distcachalot.core.pick_summary import Omission
from distcachalot.errors import InputError
from distcachalot.io.picks.matching import PickGroup, PickMatches, build_attributes
from distcachalot.io.picks.recording_index import RecordingIndex

# Times are in ns since the Unix epoch. A session is the period of one binary file.
_CLICK_FIELDS = ("session_start", "time", "start_sample", "channel_bitmap", "uid")
CLICK_DTYPE = np.dtype([(name, np.int64) for name in _CLICK_FIELDS])
_BITMAP_CHANNEL_COUNT = 32
_NO_CHANNEL = 0
_MIN_MERGED_GAP_SECONDS = -5.0  # beyond these two, PAMGuard restarts its clock
_MAX_MERGED_GAP_SECONDS = 2.0
_TIME_TOLERANCE_SECONDS = 0.002  # times are whole milliseconds


def match_pamguard_clicks(
    clicks: pd.DataFrame, index: RecordingIndex, source_name: str
) -> PickGroup:
    """Return one pick per click and recorded channel, and one for each click without any.

    `clicks` has the fields of `CLICK_DTYPE`, and 'whale'. Bit 0 of a bitmap is channel 1.
    """
    picks = _split_by_channel(clicks, index)
    omissions = np.where(
        picks.channel == _NO_CHANNEL, Omission.UNKNOWN_CHANNEL, Omission.OUTSIDE_AUDIO
    )
    candidates: list[PickMatches] = []
    for hydrophone, recordings in index.recordings_by_hydrophone.items():
        rows = np.flatnonzero(picks.channel.isin(index.channels[recordings]))
        alternatives = _Timeline(index, hydrophone).list_candidates(picks.iloc[rows])
        candidates = candidates or [
            PickMatches(omissions.copy(), np.zeros(len(picks))) for _ in alternatives
        ]
        matched_rows = rows[alternatives[0].recording_indices >= 0]
        if (candidates[0].recording_indices[matched_rows] >= 0).any():
            raise InputError(
                f"The clicks in {source_name} match more than one hydrophone on channel "
                f"{index.channels[recordings[0]]}. Give the files of one recorder at a time."
            )
        for candidate, matches in zip(candidates, alternatives, strict=True):
            is_matched = matches.recording_indices >= 0
            candidate.set_rows(rows[is_matched], matches.select_rows(is_matched))
    distinct_candidates: list[PickMatches] = []
    for candidate in candidates:
        if all(candidate.find_differences(other).any() for other in distinct_candidates):
            distinct_candidates.append(candidate)
    channel_names = picks.channel_bitmap.map(
        {bitmap: _format_channels(bitmap) for bitmap in picks.channel_bitmap.unique().tolist()}
    )
    return PickGroup(
        build_attributes(picks.uid, 0.0, picks.whale.to_numpy(), channel_names.to_numpy()),
        distinct_candidates,
        shifts_seconds=[
            _compute_shifts(picks.time.to_numpy(), matches, index)
            for matches in distinct_candidates
        ],
    )


class _Timeline:
    """The files of one hydrophone. Times are in seconds from the stated start of the first."""

    def __init__(self, index: RecordingIndex, hydrophone: str) -> None:
        self._index, self._hydrophone = index, hydrophone
        self._files = np.array(index.get_file_range(hydrophone))
        self._origin = index.stated_file_starts[self._files[0]]
        self._starts = (index.stated_file_starts[self._files] - self._origin) / 1e9
        self._gaps = np.diff(self._starts) - index.durations_seconds[self._files[:-1]]

    def list_candidates(self, picks: pd.DataFrame) -> list[PickMatches]:
        """The first candidate is the default. Every hydrophone has the same number."""
        times, session_starts = picks.time.to_numpy(), picks.session_start.to_numpy()
        seconds = (times - self._origin) / 1e9
        default = self._index.match_times(times, self._hydrophone, session_starts)
        default.set_rows(*self._match_start_samples(seconds, picks.start_sample.to_numpy()))
        candidates = [default]
        first_session_seconds = ((session_starts - self._origin) / 1e9).min(initial=np.inf)
        first_rows = (0, int(_find_rows(self._starts, first_session_seconds)))
        for first_row, is_cumulative in product(first_rows, (True, False)):
            starts = self._compute_merged_starts(first_row, is_cumulative)
            rows = _find_rows(np.maximum.accumulate(starts), seconds)
            candidates.append(self._index.match_offsets(self._files[rows], seconds - starts[rows]))
        return candidates

    def _match_start_samples(
        self, seconds: np.ndarray, start_samples: np.ndarray
    ) -> tuple[np.ndarray, PickMatches]:
        """Return a mask of the clicks that count samples from a file's start, and their matches."""
        index = self._index
        counted_seconds = start_samples / index.files[self._files[0]].header.sample_rate
        origins = seconds - counted_seconds
        first_rows = _find_rows(self._starts, origins + _TIME_TOLERANCE_SECONDS)
        has_origin = np.abs(origins - self._starts[first_rows]) <= _TIME_TOLERANCE_SECONDS
        elapsed_starts = index.elapsed_seconds[self._files]
        elapsed_seconds = elapsed_starts[first_rows] + seconds - self._starts[first_rows]
        rows = _find_rows(elapsed_starts, elapsed_seconds)
        # After a longer gap, PAMGuard counted the samples of a file that is not given.
        run_ids = np.append(0, np.cumsum(self._gaps > _MAX_MERGED_GAP_SECONDS))
        mask = has_origin & (start_samples > 0) & (run_ids[rows] == run_ids[first_rows])
        matches = index.match_offsets(self._files[rows], elapsed_seconds - elapsed_starts[rows])
        return mask, matches.select_rows(mask)

    def _compute_merged_starts(self, first_row: int, is_cumulative: bool) -> np.ndarray:
        """Return the start of each file on PAMGuard's clock, if it began at `first_row`.

        Depending on its version, PAMGuard limits either each gap or the sum of the gaps.
        """
        lags = [0.0]
        for row, gap in enumerate(self._gaps.tolist(), 1):
            lag = lags[-1] + gap
            limited_gap = lag if is_cumulative else gap
            is_merged = _MIN_MERGED_GAP_SECONDS <= limited_gap <= _MAX_MERGED_GAP_SECONDS
            lags.append(lag if is_merged and row != first_row else 0.0)
        return self._starts - lags


def _find_rows(starts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    return (np.searchsorted(starts, seconds, "right") - 1).clip(min=0)


def _split_by_channel(clicks: pd.DataFrame, index: RecordingIndex) -> pd.DataFrame:
    bitmaps = clicks.channel_bitmap.to_numpy()
    channels = np.unique(index.channels[index.channels <= _BITMAP_CHANNEL_COUNT])
    masks = {channel: (bitmaps >> (channel - 1)) % 2 == 1 for channel in channels}
    masks[_NO_CHANNEL] = ~np.any([np.zeros(len(clicks), bool), *masks.values()], axis=0)
    return pd.concat(clicks[mask].assign(channel=channel) for channel, mask in masks.items())


def _compute_shifts(times: np.ndarray, matches: PickMatches, index: RecordingIndex) -> np.ndarray:
    """Return the seconds from `times` to `matches`, on the clock of the files' names."""
    starts = index.stated_starts[matches.recording_indices.clip(min=0)]
    shifts_seconds = ((starts - times) / 1e9 + matches.offsets_seconds).round(3)
    return np.where(matches.recording_indices < 0, 0, shifts_seconds)


def _format_channels(bitmap: int) -> str:
    channels = [str(bit + 1) for bit in range(_BITMAP_CHANNEL_COUNT) if bitmap >> bit & 1]
    return "+".join(channels) or "none"
