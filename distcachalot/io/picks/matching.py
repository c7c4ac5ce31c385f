"""The positions of picks in the recordings, and alternatives where a file leaves them open."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from distcachalot.core.pick_summary import Omission

UNAMBIGUOUS = -1
_POSITION_TOLERANCE_SECONDS = 0.001


@dataclass(frozen=True)
class PickMatches:
    """The recording of each pick, and the pick's offset from the start of that recording."""

    recording_indices: np.ndarray  # or an `Omission`
    offsets_seconds: np.ndarray

    @classmethod
    def from_omission(cls, omission: Omission, pick_count: int) -> Self:
        return cls(np.full(pick_count, omission, int), np.zeros(pick_count))

    def select_rows(self, rows: np.ndarray) -> "PickMatches":
        return PickMatches(self.recording_indices[rows], self.offsets_seconds[rows])

    def set_rows(self, rows: np.ndarray, matches: "PickMatches") -> None:
        self.recording_indices[rows] = matches.recording_indices
        self.offsets_seconds[rows] = matches.offsets_seconds

    def find_differences(self, other: "PickMatches") -> np.ndarray:
        """Return a mask of the picks that `other` puts elsewhere."""
        distances = np.abs(self.offsets_seconds - other.offsets_seconds)
        is_moved = (self.recording_indices >= 0) & (distances > _POSITION_TOLERANCE_SECONDS)
        return is_moved | (self.recording_indices != other.recording_indices)


class Ambiguity(NamedTuple):
    """How the impulses in the audio select one of several candidate positions for some picks."""

    error_message: str  # raised unless one candidate wins; if empty, the first is the default
    min_impulse_count: int = 1  # that the winner needs


class PickGroup(NamedTuple):
    """Picks of which each has the same number of candidate positions."""

    attributes: pd.DataFrame  # from `build_attributes`
    candidates: Sequence[PickMatches]
    ambiguity: Ambiguity = Ambiguity("")
    shifts_seconds: Sequence[np.ndarray] = ()  # per candidate, from PAMGuard's times

    def to_frame(self, group_index: int) -> pd.DataFrame:
        """Return the picks with the columns of `Picks.table`."""
        first = self.candidates[0]
        is_ambiguous = np.any([first.find_differences(other) for other in self.candidates], axis=0)
        frames = []
        for index, matches in enumerate(self.candidates):
            frame = self.attributes.assign(
                recording=matches.recording_indices,
                second=np.where(matches.recording_indices < 0, 0, matches.offsets_seconds),
                ambiguity=np.where(is_ambiguous, group_index, UNAMBIGUOUS),
                candidate=index,
                shift=self.shifts_seconds[index] if self.shifts_seconds else 0.0,
            )
            frames.append(frame[is_ambiguous] if index else frame)
        return pd.concat(frames)


def build_attributes(
    identifiers: Iterable[object],
    durations_seconds: np.ndarray | float = 0.0,
    whales: np.ndarray | str = "",
    target_names: np.ndarray | str = "",
) -> pd.DataFrame:
    """Return the columns of `Picks.table` that do not depend on a pick's position."""
    return pd.DataFrame(
        {
            "pick": [str(identifier) for identifier in identifiers],
            "duration": durations_seconds,
            "whale": whales,
            "target_name": target_names,
        }
    )


def count_omissions(table: pd.DataFrame) -> tuple[dict[str, int], dict[str, list[str]]]:
    """Return `omitted` and `unknown_names` of `PickSummary`, for rows of `Picks.table`."""
    counts, unknown_names = {}, {}
    for omission in Omission:
        names = table.target_name[table.recording == omission]
        cause = omission.name.lower()
        if len(names):
            counts[cause] = len(names)
            if cause.startswith("unknown"):
                unknown_names[cause] = names.drop_duplicates().head().tolist()
    return counts, unknown_names
