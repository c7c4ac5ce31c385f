"""Match picks to the impulses that the detector found near them, and count the others."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from distcachalot.core.pick_summary import (
    PICK_TOLERANCE_SECONDS,
    Omission,
    PickSummary,
    SharedOffset,
)
from distcachalot.detection.direct_clicks import DetectedClicks, measure_impulse_echoes
from distcachalot.detection.extraction import ExtractionWindow
from distcachalot.detection.pick_offsets import MAX_OFFSET_SECONDS, find_shared_offsets
from distcachalot.errors import InputError
from distcachalot.io.audio import ContiguousSegment, Recording
from distcachalot.io.picks import Picks
from distcachalot.io.picks.matching import UNAMBIGUOUS, Ambiguity, count_omissions
from distcachalot.settings import DetectionSettings

_CONTEXT_SECONDS = 10.0  # searched around a pick, because neighboring clicks identify its echo
_DIRECT_CLICK_BONUS = 100  # on the log peak, so that any direct click outranks any echo
_WINNING_RATIO = 2  # of a candidate's picks with an impulse to those of any other
_MIN_GAINED_IMPULSE_COUNT = 2  # for a candidate to replace the default
_NO_INDEX = -1
_NO_CLICK = {
    "segment": _NO_INDEX,
    "onset": 0,  # samples from the start of the segment
    "impulse": _NO_INDEX,  # index in the concatenation of all segments' onsets
    "echo_delay": np.nan,
    "echo_strength": np.nan,
    "is_within_audio": False,
    "window_start": np.nan,  # s, on an axis on which the segments follow each other
    "window_stop": np.nan,
}


class PickMatcher:
    """`picks` were matched to `recordings`, some of which may be absent from the segments."""

    def __init__(self, picks: Picks, recordings: Sequence[Recording]) -> None:
        self.picks = picks
        self._recordings = recordings
        self._seconds = picks.table["second"].to_numpy()
        self._durations = picks.table["duration"].to_numpy()
        self._rows_by_recording = {
            recordings[index]: rows
            for index, rows in picks.table.groupby("recording").indices.items()
            if index >= 0
        }

    def has_picks_near(self, segment: ContiguousSegment, start: int, stop: int) -> bool:
        """Return whether the samples from `start` to `stop` must be searched."""
        margin = int(_CONTEXT_SECONDS * segment.sample_rate)
        rows, samples = self._locate_picks(segment.select_span(start - margin, stop + margin))
        end_samples = samples + self._durations[rows] * segment.sample_rate
        return bool(((end_samples > start - margin) & (samples < stop + margin)).any())

    def match_impulses(
        self,
        segments: Sequence[ContiguousSegment],
        impulses: Sequence[np.ndarray],
        settings: DetectionSettings,
    ) -> tuple[list[DetectedClicks], np.ndarray, PickSummary]:
        """Move each pick to the strongest impulse within the tolerance, if there is one.

        Return the clicks of each segment, the whale of each row of the picks, and the counts.
        """
        table, onset_seconds = self._find_impulses(segments, impulses, settings)
        table = _select_candidates(table, self.picks.ambiguities)
        is_located = table.recording >= 0
        table.loc[is_located & ~table.is_within_audio, "recording"] = Omission.AT_EDGE.value
        table.loc[is_located & (table.segment < 0), "recording"] = Omission.UNREADABLE_AUDIO.value
        clicks = table[table.recording >= 0].sort_values(["segment", "onset", "window_start"])
        whales = np.full(len(self.picks.table), "", object)
        whales[clicks.index] = _merge_whales(clicks)
        is_duplicate = clicks.duplicated(["segment", "onset"])
        table.loc[clicks.index[is_duplicate], "recording"] = Omission.DUPLICATE.value
        clicks = clicks[~is_duplicate]

        shifts_seconds = clicks["shift"][clicks["shift"] != 0]
        summary = PickSummary(
            len(table),
            len(clicks),
            int((clicks.impulse >= 0).sum()),
            *count_omissions(table),
            self._find_offsets(clicks, onset_seconds),
            len(shifts_seconds),
            shifts_seconds.agg(["min", "max"]).dropna().tolist(),
        )
        all_clicks = DetectedClicks(
            onsets=clicks.onset.to_numpy(),
            echo_delays=clicks.echo_delay.to_numpy(),
            echo_strengths=clicks.echo_strength.to_numpy(),
            has_impulse=clicks.impulse.to_numpy() >= 0,
            pick_indices=clicks.index.to_numpy(),
        )
        first_rows = np.searchsorted(clicks.segment, np.arange(1, len(segments)))
        row_groups = np.split(np.arange(len(clicks)), first_rows)
        return list(map(all_clicks.select_rows, row_groups)), whales, summary

    def _find_impulses(
        self,
        segments: Sequence[ContiguousSegment],
        impulses: Sequence[np.ndarray],
        settings: DetectionSettings,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the picks with the columns of `_NO_CLICK`, and the impulses' times."""
        columns = {name: np.full(len(self._seconds), value) for name, value in _NO_CLICK.items()}
        onset_seconds, impulse_count, origin_seconds = [np.empty(0)], 0, 0.0
        for index, (segment, segment_impulses) in enumerate(zip(segments, impulses, strict=True)):
            rows, samples = self._locate_picks(segment)
            if not len(rows):
                continue
            rate = segment.sample_rate
            starts = samples - PICK_TOLERANCE_SECONDS * rate
            stops = samples + (self._durations[rows] + PICK_TOLERANCE_SECONDS) * rate
            stops = stops.clip(max=segment.stop_sample + PICK_TOLERANCE_SECONDS * rate)
            candidates, matches = _find_strongest_impulses(segment_impulses, rate, starts, stops)
            # Index −1 selects the appended value.
            onsets = np.where(matches >= 0, np.append(candidates.onsets, 0)[matches], samples)
            window = ExtractionWindow.from_settings(rate, settings)
            for name, values in {
                "segment": index,
                "onset": onsets,
                "impulse": np.where(matches >= 0, impulse_count + matches, _NO_INDEX),
                "echo_delay": np.append(candidates.echo_delays, np.nan)[matches],
                "echo_strength": np.append(candidates.echo_strengths, np.nan)[matches],
                "is_within_audio": window.is_within_audio(onsets, segment.stop_sample),
                "window_start": origin_seconds + starts / rate,
                "window_stop": origin_seconds + stops / rate,
            }.items():
                columns[name][rows] = values
            onset_seconds.append(origin_seconds + candidates.onsets / rate)
            impulse_count += len(candidates.onsets)
            origin_seconds += segment.stop_sample / rate + 2 * MAX_OFFSET_SECONDS
        return self.picks.table.assign(**columns), np.concatenate(onset_seconds)

    def _locate_picks(self, segment: ContiguousSegment) -> tuple[np.ndarray, np.ndarray]:
        """Return the table rows of the picks in `segment`, and their samples within it."""
        no_rows = np.empty(0, int)
        row_groups = [
            self._rows_by_recording.get(recording, no_rows) for recording in segment.recordings
        ]
        rows = np.concatenate(row_groups)
        first_samples = np.repeat(segment.first_samples, list(map(len, row_groups)))
        offsets = np.rint(self._seconds[rows] * segment.sample_rate).astype(np.int64)
        return rows, first_samples + offsets

    def _find_offsets(self, clicks: pd.DataFrame, onset_seconds: np.ndarray) -> list[SharedOffset]:
        misses = clicks[clicks.impulse < 0]
        recordings = [self._recordings[index] for index in misses.recording.tolist()]
        hydrophones = np.array([recording.hydrophone for recording in recordings], object)
        paths = np.array([str(recording.path) for recording in recordings], object)
        offsets = find_shared_offsets(
            misses[["window_start", "window_stop"]].to_numpy(),
            np.delete(onset_seconds, clicks.impulse[clicks.impulse >= 0]),
            [np.zeros(len(misses)), hydrophones, misses.recording.to_numpy()],
        )
        return [
            SharedOffset(
                round(seconds, 3),
                len(rows),
                sorted(set(hydrophones[rows])),
                len(set(paths[rows])),
                recordings[rows[0]].path.name,
            )
            for seconds, rows in sorted(offsets, key=lambda offset: -len(offset[1]))
        ]


def _find_strongest_impulses(
    impulses: np.ndarray, sample_rate: int, starts: np.ndarray, stops: np.ndarray
) -> tuple[DetectedClicks, np.ndarray]:
    """Return the sharp impulses, and the index of the best in each window of samples, or −1."""
    candidates, is_direct = measure_impulse_echoes(impulses, sample_rate)
    is_sharp = np.isfinite(impulses["spread"])
    candidates = candidates.select_rows(is_sharp)
    scores = (np.log(impulses["peak"]) + _DIRECT_CLICK_BONUS * is_direct)[is_sharp]
    first_indices, stop_indices = np.searchsorted(candidates.onsets, [starts, stops])
    matches = np.where(stop_indices > first_indices, first_indices, _NO_INDEX)
    for row in np.flatnonzero(stop_indices > first_indices + 1):
        matches[row] += scores[first_indices[row] : stop_indices[row]].argmax()
    return candidates, matches


def _select_candidates(table: pd.DataFrame, ambiguities: Sequence[Ambiguity]) -> pd.DataFrame:
    """Return one row per pick: that of the candidate whose positions have the impulses."""
    is_selected = (table.ambiguity == UNAMBIGUOUS).to_numpy(copy=True)
    for index, rows in table[~is_selected].groupby("ambiguity"):
        has_impulse = np.array([group.impulse >= 0 for _, group in rows.groupby("candidate")])
        winner = _find_winner(has_impulse, ambiguities[index])
        is_selected[rows.index[rows.candidate == winner]] = True
    return table[is_selected].copy()


def _find_winner(has_impulse: np.ndarray, ambiguity: Ambiguity) -> int:
    """Return the index of a candidate. `has_impulse` has the shape (candidate, pick)."""
    counts = has_impulse.sum(axis=1)
    best = int(counts.argmax())
    if not ambiguity.error_message:
        gained_count = (has_impulse[best] & ~has_impulse[0]).sum()
        lost_count = (has_impulse[0] & ~has_impulse[best]).sum()
        min_count = max(_MIN_GAINED_IMPULSE_COUNT, _WINNING_RATIO * lost_count + 1)
        return best if gained_count >= min_count else 0
    min_count = max(
        ambiguity.min_impulse_count,
        has_impulse.shape[1] / 2,
        _WINNING_RATIO * np.delete(counts, best).max() + 1,
    )
    if counts[best] < min_count:
        raise InputError(ambiguity.error_message)
    return best


def _merge_whales(clicks: pd.DataFrame) -> np.ndarray:
    """Give all picks of an onset the whale that they name, or none if they disagree."""
    names = clicks.whale.mask(clicks.whale == "").groupby([clicks.segment, clicks.onset])
    whales = names.transform("first").where(names.transform("nunique") == 1, "")
    return whales.to_numpy(object)
