"""Direct clicks and their surface echoes, from the impulses of one contiguous segment."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from distcachalot.detection.echo_classification import classify_impulses


@dataclass(frozen=True)
class DetectedClicks:
    """One row per click."""

    onsets: np.ndarray  # samples from the start of the segment
    echo_delays: np.ndarray  # s, or NaN without a surface echo
    echo_strengths: np.ndarray  # dB re the click, or NaN
    has_impulse: np.ndarray  # false for a pick with no impulse nearby
    pick_indices: np.ndarray  # rows of the table of picks, or −1

    def select_rows(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def measure_impulse_echoes(impulses: np.ndarray, rate: int) -> tuple[DetectedClicks, np.ndarray]:
    """Return every impulse as a candidate click, and a mask of those that are direct clicks."""
    candidate_indices = np.flatnonzero(~impulses["is_in_buzz"])
    candidates = impulses[candidate_indices]
    is_direct = np.zeros(len(impulses), bool)
    is_direct[candidate_indices], candidate_echoes = classify_impulses(
        candidates["onset"] / rate, candidates["peak"], candidates["spread"]
    )
    echo_indices = np.full(len(impulses), -1)
    echo_indices[candidate_indices] = np.append(candidate_indices, -1)[candidate_echoes]
    echoes, has_echo = impulses[echo_indices], echo_indices >= 0
    delays = (echoes["onset"] - impulses["onset"]) / rate
    strengths = 20 * np.log10(echoes["peak"] / impulses["peak"])
    clicks = DetectedClicks(
        onsets=impulses["onset"],
        echo_delays=np.where(has_echo, delays, np.nan),
        echo_strengths=np.where(has_echo, strengths.astype(float), np.nan),
        has_impulse=np.ones(len(impulses), bool),
        pick_indices=np.full(len(impulses), -1),
    )
    return clicks, is_direct


def find_direct_clicks(impulses: np.ndarray, rate: int) -> DetectedClicks:
    clicks, is_direct = measure_impulse_echoes(impulses, rate)
    return clicks.select_rows(is_direct)
