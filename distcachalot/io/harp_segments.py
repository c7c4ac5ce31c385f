"""The segments of a HARP x.wav file, whose 'harp' chunk gives the start time of each."""

import struct
from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

MAX_HARP_CHUNK_BYTES = 2**23  # 65,535 entries of 24 channels

_HEADER_BYTES = 56
_ENTRY_COUNT_OFFSET = 36
_ENTRY_BYTES = 32
# Year from 2000, month, day, hour, minute, second, millisecond, byte offset, byte count and rate.
_ENTRY_STRUCT = struct.Struct("<6BHII4xI")
_VERSION_BYTES = (0, 1, 2, *b"012")  # some programs write the version as a character
_MAX_YEAR = 2099
_TICK_NANOSECONDS = 10**6
_MAX_OVERLAP_NANOSECONDS = 10**9


class TimedSegment(NamedTuple):
    """Consecutive frames of a file that were recorded without a gap."""

    start: int  # ns since the Unix epoch
    first_frame: int
    stop_frame: int

    def get_end(self, sample_rate: int) -> int:
        return self.start + (self.stop_frame - self.first_frame) * 10**9 // sample_rate


class SampleGeometry(NamedTuple):
    """What the other chunks of the file give."""

    data_offset: int
    frame_size_bytes: int
    frame_count: int
    channel_count: int
    sample_rate: int  # nominal


class HarpTable(NamedTuple):
    sample_rate: int
    segments: list[TimedSegment]  # in order of time. Audio without a valid entry is in none
    is_truncated: bool  # whether an entry extends past the end of the audio


class _Entry(NamedTuple):
    segment: TimedSegment
    sample_rate: int


def parse_harp_chunk(content: bytes, geometry: SampleGeometry) -> HarpTable:
    """Return the segments of the valid entries. Those that follow without a gap are merged."""
    entries = _parse_entries(content, geometry)
    # The rate in the 'fmt ' chunk can be nominal, so it only breaks a tie.
    rate_counts = Counter([geometry.sample_rate, *(entry.sample_rate for entry in 2 * entries)])
    sample_rate = rate_counts.most_common(1)[0][0]
    candidates = [entry.segment for entry in entries if entry.sample_rate == sample_rate]
    is_truncated = any(segment.stop_frame > geometry.frame_count for segment in candidates)
    segments: list[TimedSegment] = []
    for index, segment in enumerate(candidates):
        later_segments = candidates[index + 1 : index + 3]
        if len(later_segments) == 2 and all(
            later.start < segment.start for later in later_segments
        ):
            continue  # a corrupt time in the future would otherwise invalidate all later entries
        next_frames = [s.first_frame for s in later_segments if s.first_frame > segment.first_frame]
        stop_frame = min(segment.stop_frame, geometry.frame_count, *next_frames)
        if stop_frame > segment.first_frame:
            _append_segment(segments, segment._replace(stop_frame=stop_frame), sample_rate)
    return HarpTable(sample_rate, segments, is_truncated)


def _append_segment(segments: list[TimedSegment], segment: TimedSegment, sample_rate: int) -> None:
    """Append or merge `segment`, unless it contradicts the last of `segments`."""
    if not segments:
        segments.append(segment)
        return
    previous = segments[-1]
    gap = segment.start - previous.get_end(sample_rate)
    if segment.first_frame == previous.stop_frame and abs(gap) < _TICK_NANOSECONDS:
        segments[-1] = previous._replace(stop_frame=segment.stop_frame)
    elif (
        segment.first_frame >= previous.stop_frame
        and segment.start > previous.start
        and gap >= -_MAX_OVERLAP_NANOSECONDS
    ):
        segments.append(segment)


def _parse_entries(content: bytes, geometry: SampleGeometry) -> list[_Entry]:
    if len(content) < _HEADER_BYTES or content[0] not in _VERSION_BYTES:
        return []
    # Version 2 adds a float per channel to the header and to each entry.
    extra_bytes = 4 * geometry.channel_count if content[0] in (2, ord("2")) else 0
    (entry_count,) = struct.unpack_from("<H", content, _ENTRY_COUNT_OFFSET)
    stop_offset = len(content) - _ENTRY_STRUCT.size + 1
    offsets = range(_HEADER_BYTES + extra_bytes, stop_offset, _ENTRY_BYTES + extra_bytes)
    entries = (_parse_entry(content, offset, geometry) for offset in offsets[:entry_count])
    return [entry for entry in entries if entry]


def _parse_entry(content: bytes, offset: int, geometry: SampleGeometry) -> _Entry | None:
    """Return None for an unused or corrupt entry."""
    fields = _ENTRY_STRUCT.unpack_from(content, offset)
    year, month, day, hour, minute, second, millisecond, byte_offset, byte_count, rate = fields
    first_frame, misalignment = divmod(
        byte_offset - geometry.data_offset, geometry.frame_size_bytes
    )
    frame_count = byte_count // geometry.frame_size_bytes
    try:
        time = datetime(2000 + year, month, day, hour, minute, second, 1000 * millisecond)
    except ValueError:
        return None
    if time.year > _MAX_YEAR or first_frame < 0 or misalignment or not frame_count:
        return None
    start = (time - datetime(1970, 1, 1)) // timedelta(microseconds=1) * 1000
    segment = TimedSegment(start, first_frame, first_frame + frame_count)
    return _Entry(segment, rate or geometry.sample_rate)
