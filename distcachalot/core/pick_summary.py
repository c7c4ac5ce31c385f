"""The counts of picks that a dataset keeps in its attribute 'picks', and their description."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
import xarray as xr

from distcachalot.core.schema import get_click_values
from distcachalot.errors import format_names

_MAX_DESCRIBED_OFFSET_COUNT = 10
PICK_TOLERANCE_SECONDS = 0.015  # picks mark onsets, peaks or the edge of a selection


class Omission(IntEnum):
    """Why a pick gives no click. The value substitutes for an index, so it is negative."""

    OUTSIDE_AUDIO = -1
    UNKNOWN_HYDROPHONE = -2
    UNKNOWN_CHANNEL = -3
    UNKNOWN_FILE = -4
    UNREADABLE_AUDIO = -5
    AT_EDGE = -6
    DUPLICATE = -7


_OMISSION_DESCRIPTIONS = {
    Omission.OUTSIDE_AUDIO: "outside the readable audio",
    Omission.UNKNOWN_HYDROPHONE: "on an unknown hydrophone",
    Omission.UNKNOWN_CHANNEL: "on an unknown channel",
    Omission.UNKNOWN_FILE: "in an unknown file",
    Omission.UNREADABLE_AUDIO: "in unreadable audio",
    Omission.AT_EDGE: "at an edge of the audio",
    Omission.DUPLICATE: "duplicating another pick",
}


@dataclass(frozen=True)
class SharedOffset:
    """Picks without an impulse that all have one at the same distance in time."""

    seconds: float  # the impulse's time minus the pick's
    pick_count: int
    hydrophones: list[str]
    file_count: int
    first_file: str

    def describe_offset(self) -> str:
        files = self.first_file
        if self.file_count > 1:
            files = f"{self.file_count:,} files, such as {files}"
        return (
            f"{self.pick_count:,} picks share an offset: their impulses are "
            f"{abs(self.seconds):.3f} s {'later' if self.seconds > 0 else 'earlier'}, on "
            f"{format_names(self.hydrophones)} in {files}. Correct the times of these picks."
        )


@dataclass(frozen=True)
class PickSummary:
    """`read` equals `matched` plus the sum of `omitted`."""

    read: int
    matched: int  # each gives one click
    with_impulse: int
    omitted: dict[str, int]  # by the lower-case name of the `Omission`
    unknown_names: dict[str, list[str]]  # examples, with the keys of `omitted`
    offsets: list[SharedOffset]
    retimed: int  # moved, because PAMGuard merged contiguous files
    retimed_seconds: list[float]  # the least and the greatest of those moves, if there are any

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        offsets = [SharedOffset(**offset) for offset in record["offsets"]]
        return replace(cls(**record), offsets=offsets)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def describe_counts(self) -> str:
        return (
            f"Picks: {self.read:,} read, {self.matched:,} matched to audio, "
            f"{self.with_impulse:,} with an impulse."
        )

    def list_warnings(self) -> list[str]:
        warnings = []
        if self.omitted:
            causes = describe_omissions(self.omitted, self.unknown_names)
            warnings.append(f"{_format_subject(self.read - self.matched)} omitted: {causes}.")
        if self.retimed:
            moves = dict.fromkeys(f"{seconds:+.3f}" for seconds in self.retimed_seconds)
            warnings.append(
                f"{_format_subject(self.retimed)} moved by an offset of {' to '.join(moves)} s, "
                "because PAMGuard merged contiguous files."
            )
        if count := self.matched - self.with_impulse:
            warnings.append(
                f"{_format_subject(count)} cut with no impulse within "
                f"{1000 * PICK_TOLERANCE_SECONDS:g} ms. Such picks are not trained on, and their "
                "estimates have the flag 'no_impulse'. Check their clock and time zone or, for "
                "faint clicks, detect with a lower `threshold_db` or `low_hz`."
            )
        for offset in self.offsets[:_MAX_DESCRIBED_OFFSET_COUNT]:
            warnings.append(offset.describe_offset())
        if count := len(self.offsets[_MAX_DESCRIBED_OFFSET_COUNT:]):
            warnings.append(f"{count:,} more groups of picks each share another offset.")
        return warnings


def log_pick_warnings(attrs: Mapping[str, Any]) -> None:
    """Log what is wrong with the picks, if `attrs` count any."""
    if "picks" in attrs:
        for warning in PickSummary.from_json(attrs["picks"]).list_warnings():
            logging.getLogger("distcachalot").warning(warning)


def select_pick_attrs(dataset: xr.Dataset) -> dict[str, Any]:
    """Return the attribute 'picks' alone, or nothing for clicks that were not picked."""
    return {name: value for name, value in dataset.attrs.items() if name == "picks"}


def describe_omissions(counts: dict[str, int], unknown_names: dict[str, list[str]]) -> str:
    """Describe the `omitted` and `unknown_names` of a `PickSummary`."""
    return ", ".join(
        f"{count:,} {_OMISSION_DESCRIPTIONS[Omission[cause.upper()]]}"
        + (f" ({format_names(unknown_names[cause])})" if cause in unknown_names else "")
        for cause, count in counts.items()
    )


def find_picks_without_impulse(clicks: xr.Dataset) -> np.ndarray:
    """Return a mask of the clicks that were cut at a pick, where no impulse was found."""
    return ~get_click_values(clicks, "has_impulse", True).astype(bool)


def _format_subject(pick_count: int) -> str:
    return "1 pick was" if pick_count == 1 else f"{pick_count:,} picks were"
