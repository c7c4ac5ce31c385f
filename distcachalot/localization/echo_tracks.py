"""Track echoes along click trains, as arrivals whose delay changes slowly from click to click."""

from dataclasses import dataclass

import numpy as np

from distcachalot._compat.numba_kernels import compile_kernel
from distcachalot.detection.echograms import BIN_COUNT, BIN_SECONDS
from distcachalot.localization.onsets import OnsetTimeline

_MAX_ECHO_COUNT = 6  # at any one click
_START_COST = 14.0  # the minimum log-likelihood gain of a track
# Costs per click, so that the best track through noise has a negative sum.
_CLICK_COST = 0.3
_MASKED_CLICK_COST = 0.1
_JITTER_BINS = 1.3
_DRIFT_BINS_PER_SECOND = 0.0014 / BIN_SECONDS
_MAX_STEP_STDS = 2.5


@dataclass(frozen=True)
class EchoTrack:
    """One echo over consecutive clicks of a train."""

    start: int  # index of the first click within the train
    delays: np.ndarray  # s
    evidence: np.ndarray  # log-likelihood ratio at each click; 0 where another arrival masks it
    rises_db: np.ndarray  # of the level at its onset

    @property
    def clicks(self) -> slice:
        return slice(self.start, self.start + len(self.delays))


def find_echo_tracks(timeline: OnsetTimeline, trains: list[np.ndarray]) -> list[list[EchoTrack]]:
    """Return the echo tracks of each of `trains`, which are arrays of click indices.

    Each pass finds every train's best remaining track and masks it in `timeline`, so that later
    passes cannot reuse its arrivals.
    """
    tracks: list[list[EchoTrack]] = [[] for _ in trains]
    active_indices = list(range(len(trains)))
    for _ in range(_MAX_ECHO_COUNT):
        evidence = timeline.compute_weak_echo_evidence()
        extended_indices = []
        for train_index in active_indices:
            click_bins = timeline.click_bins[trains[train_index]]
            if new_tracks := _find_best_tracks(timeline, evidence, click_bins):
                tracks[train_index] += new_tracks
                extended_indices.append(train_index)
        active_indices = extended_indices
        if not active_indices:
            break
    return tracks


def _find_best_tracks(
    timeline: OnsetTimeline, evidence: np.ndarray, click_bins: np.ndarray
) -> list[EchoTrack]:
    """Return the best sequence of disjoint tracks along one train, and mask them in `timeline`."""
    click_count = len(click_bins)
    intervals = np.diff(click_bins, prepend=click_bins[0]) * BIN_SECONDS
    step_stds = np.hypot(_JITTER_BINS, _DRIFT_BINS_PER_SECOND * intervals)
    scores = evidence[click_bins]
    scores -= np.where(scores == 0, np.float32(_MASKED_CLICK_COST), np.float32(_CLICK_COST))

    incoming_scores = np.empty(BIN_COUNT, np.float32)
    prefix_scores = np.empty(click_count, np.float32)
    delay_bins = np.empty(click_count, np.int64)
    is_track_start = np.zeros(click_count, bool)
    _run_viterbi(
        scores, step_stds, _START_COST, incoming_scores, prefix_scores, delay_bins, is_track_start
    )

    tracks = []
    for clicks in np.split(np.arange(click_count), np.flatnonzero(is_track_start))[1:]:
        clicks = clicks[delay_bins[clicks] >= 0]
        onset_bins = click_bins[clicks] + delay_bins[clicks]
        track = EchoTrack(
            start=int(clicks[0]),
            delays=delay_bins[clicks] * BIN_SECONDS,
            evidence=evidence[click_bins[clicks], delay_bins[clicks]],
            rises_db=np.nan_to_num(timeline.rises_db[onset_bins]),
        )
        tracks.append(track)
        timeline.mask_arrivals(onset_bins)
    return tracks


@compile_kernel
def _run_viterbi(
    scores: np.ndarray,
    step_stds: np.ndarray,
    start_cost: float,
    incoming_scores: np.ndarray,
    prefix_scores: np.ndarray,
    delay_bins: np.ndarray,
    is_track_start: np.ndarray,
) -> None:
    """Find the delay bin of each click that maximizes the total evidence minus the costs.

    Parameters
    ----------
    scores : (click, bin)
        The evidence. It is overwritten with the best total that ends in each bin.
    step_stds : (click,)
        Standard deviation of the change in delay since the previous click, in bins.
    incoming_scores : (bin,)
        Work array.
    prefix_scores : (click,)
        Work array for the best total over the earlier clicks alone.
    delay_bins, is_track_start : (click,)
        Outputs. The bin is −1 for no echo. `is_track_start` must be initialized to False.
    """
    click_count, bin_count = scores.shape
    best_score = np.float32(0)
    for click in range(click_count):
        prefix_scores[click] = best_score
        incoming_scores[:] = best_score - np.float32(start_cost)
        max_step = int(_MAX_STEP_STDS * step_stds[click]) if click else -1
        for step in range(-max_step, max_step + 1):
            cost = np.float32(0.5 * (step / step_stds[click]) ** 2)
            targets = incoming_scores[max(step, 0) :]
            sources = scores[click - 1, max(-step, 0) :]
            for index in range(bin_count - abs(step)):
                candidate = sources[index] - cost
                targets[index] = candidate if candidate > targets[index] else targets[index]
        row = scores[click]
        for index in range(bin_count):
            row[index] += incoming_scores[index]
        for index in range(bin_count):
            if row[index] > best_score:
                best_score = row[index]

    # Backtrack from the last click.
    delay_bin = -1
    for click in range(click_count - 1, -1, -1):
        if delay_bin < 0 and best_score > prefix_scores[click]:
            delay_bin = 0
            while scores[click, delay_bin] < best_score:
                delay_bin += 1
        delay_bins[click] = delay_bin
        best_score = prefix_scores[click]
        if delay_bin >= 0:
            previous_bin = -1
            previous_score = best_score - start_cost
            max_step = int(_MAX_STEP_STDS * step_stds[click]) if click else -1
            first_source = max(delay_bin - max_step, 0)
            for source in range(first_source, min(delay_bin + max_step + 1, bin_count)):
                step_cost = 0.5 * ((delay_bin - source) / step_stds[click]) ** 2
                score = scores[click - 1, source] - step_cost
                if score > previous_score:
                    previous_bin = source
                    previous_score = score
            delay_bin = previous_bin
            is_track_start[click] = previous_bin < 0
