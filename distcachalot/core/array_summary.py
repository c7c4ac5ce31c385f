"""What multilateration found besides its fixes, as JSON values and as sentences."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from distcachalot.errors import format_names

_MIN_DRIFT_SECONDS = 0.02


class ClockOffset(NamedTuple):
    """Seconds to add to a hydrophone's clock, over the blocks of time that measured it."""

    median: float
    minimum: float
    maximum: float


@dataclass(frozen=True)
class ArraySummary:
    """The counts are of emitted clicks, except the first two, which are of detections."""

    click_count: int
    matched_count: int
    fix_count: int
    track_count: int
    mirrored_count: int  # received on two hydrophones only
    ambiguous_count: int
    imprecise_count: int
    inconsistent_count: int
    contradicted_count: int
    clock_offsets: dict[str, ClockOffset]
    unverified_clocks: dict[str, float | None]  # the smallest offset that would be found, in s
    unmatched_hydrophones: list[str]
    # For the map, as x and y in metres.
    hydrophone_positions: dict[str, list[float]]
    ambiguous_positions: list[list[float]]  # a sample, with both solutions of each click
    geographic_origin: list[float] | None  # the latitude and longitude of x = y = 0

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        offsets = {name: ClockOffset(*values) for name, values in record["clock_offsets"].items()}
        return replace(cls(**record), clock_offsets=offsets)

    def to_json(self) -> dict[str, Any]:
        offsets = {name: list(offset) for name, offset in self.clock_offsets.items()}
        return asdict(self) | {"clock_offsets": offsets}

    def describe_fixes(self) -> list[str]:
        tracks = "1 track" if self.track_count == 1 else f"{self.track_count:,} tracks"
        lines = [
            f"{self.matched_count:,} of {self.click_count:,} clicks match a click on another "
            f"hydrophone. They give {self.fix_count:,} fixes in {tracks}."
        ]
        causes = {
            "reached only two hydrophones, which leaves a mirror ambiguity about the line through "
            "them": self.mirrored_count,
            "are ambiguous: a second position, such as a mirror image, fits as well": (
                self.ambiguous_count
            ),
            "have too few arrivals and surface echoes for a precise position": self.imprecise_count,
            "fit no position, or no whale's track": self.inconsistent_count,
            "are from times at which many arrivals contradict the hydrophones' positions": (
                self.contradicted_count
            ),
        }
        lines += [
            f"No fix for emitted clicks that {cause}: {count:,}."
            for cause, count in causes.items()
            if count
        ]
        if self.unmatched_hydrophones:
            lines.append(
                f"Most clicks on {format_names(self.unmatched_hydrophones)} match no other. Check "
                "that the recordings overlap in time, and that no clock is off by more than the "
                "maximum clock offset."
            )
        if not self.fix_count and self.mirrored_count:
            lines.append(
                "A fix needs three hydrophones that are not in a line. multipath needs one."
            )
        return lines

    def describe_clocks(self) -> list[str]:
        lines = []
        for name, (median, minimum, maximum) in self.clock_offsets.items():
            drift = f" It varies from {minimum:+.3f} to {maximum:+.3f} s."
            lines.append(
                f"The clock of {name!r} is offset: {median:+.3f} s was added to its times."
                + drift * (maximum - minimum > _MIN_DRIFT_SECONDS)
            )
        if self.clock_offsets:
            lines.append(
                "An error in a hydrophone's position can look like an offset of its clock."
            )
        if self.unverified_clocks and self.fix_count:
            limits = [limit for limit in self.unverified_clocks.values() if limit]
            is_bounded = len(limits) == len(self.unverified_clocks)
            extent = f"to better than {1000 * max(limits):.0f} ms" if is_bounded else "at all"
            lines.append(
                f"The clocks of {format_names(self.unverified_clocks)} could not be checked "
                f"{extent}, and are assumed to be synchronized. An offset of 10 ms moves a fix by "
                "15 m or more, which its standard errors omit."
            )
        return lines
