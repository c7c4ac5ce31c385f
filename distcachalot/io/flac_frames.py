"""The byte offsets of the FLAC frames in a file, from their headers (RFC 9639).

libFLAC's own search can loop indefinitely, and cannot measure a file that declares no length.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterator
from functools import reduce
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from distcachalot.errors import AudioReadError
from distcachalot.io.byte_reader import ByteReader

FLAC_SIGNATURE = b"fLaC"

_STREAM_INFO_BYTES = 34
_SAMPLE_COUNT_BITS = 36
_APPLICATION_BLOCK_TYPE = 2
_MAX_METADATA_BLOCK_COUNT = 10_000
_MAX_FRAME_HEADER_BYTES = 16
_SCAN_BYTES = 2**13
_MAX_SKIPPED_FRAME_COUNT = 2  # decoding these is faster than another probe
_BLOCK_SIZES = {1: 192} | {code: (144 if code < 6 else 1) << code for code in range(2, 16)}
_BLOCK_SIZE_FIELD_BYTES = {6: 1, 7: 2}  # by block size code
_SAMPLE_RATE_FIELD_BYTES = {12: 1, 13: 2, 14: 2}  # by sample rate code
_CRC8_TABLE = [
    reduce(lambda crc, _: (crc << 1) ^ (0x107 if crc & 0x80 else 0), range(8), byte)
    for byte in range(256)
]


class FlacFrame(NamedTuple):
    """A unit of compression. Sample indices count per channel, from the file's first sample."""

    offset: int
    first_sample: int
    stop_sample: int


class FlacFile:
    """The metadata of a FLAC file, and a search of its frames that always terminates."""

    def __init__(self, reader: ByteReader, start_offset: int) -> None:
        self._reader = reader
        stream_info = reader.read_bytes(start_offset + 8, _STREAM_INFO_BYTES)
        properties = int.from_bytes(stream_info[10:18])
        self.declared_sample_count = properties % 2**_SAMPLE_COUNT_BITS  # 0 if unknown
        # libsndfile decodes the frames that follow this header, since it declares no length.
        self.stream_header = (
            FLAC_SIGNATURE
            + bytes([0x80, 0, 0, _STREAM_INFO_BYTES])
            + stream_info[:10]
            + (properties - self.declared_sample_count).to_bytes(8)
            + stream_info[18:]
        )
        self.riff_ranges: list[tuple[int, int]] = []  # offset and size of each kept WAV chunk
        frames_offset = self._skip_metadata(start_offset + len(FLAC_SIGNATURE))
        self._sync_code = reader.read_bytes(frames_offset, 2)
        is_fixed_size = self._sync_code == b"\xff\xf8" and stream_info[:2] == stream_info[2:4]
        self._block_size = int.from_bytes(stream_info[2:4])
        self._samples_per_number = self._block_size if is_fixed_size else 1
        self._sample_origin = 0
        has_sync_code = self._sync_code in (b"\xff\xf8", b"\xff\xf9")
        first_frame = self._parse_frame(frames_offset) if has_sync_code else None
        if first_frame is None:
            is_empty = frames_offset == reader.size_bytes
            cause = "it has a header but no samples" if is_empty else "it is truncated or corrupt"
            raise AudioReadError(reader.path, cause)
        self._sample_origin = first_frame.first_sample  # not 0 in an excerpt of a stream
        first_stop = first_frame.stop_sample - self._sample_origin
        self._known_frames = [FlacFrame(frames_offset, 0, first_stop)]

    def find_last_frame(self) -> FlacFrame:
        """Return the last frame that has a header. Its content may be incomplete."""
        first_frame = self._known_frames[0]
        start_offset, window_bytes = self._reader.size_bytes, _SCAN_BYTES
        while start_offset > first_frame.offset:
            start_offset = max(self._reader.size_bytes - window_bytes, first_frame.offset)
            if pairs := list(self._scan_frame_pairs(start_offset)):
                return pairs[-1][1]
            window_bytes *= 4
        return first_frame

    def find_frame(self, sample: int, sample_count: int) -> FlacFrame:
        """Return a frame at or shortly before `sample`, in a file of `sample_count` samples."""
        get_first_sample = attrgetter("first_sample")
        index = bisect_right(self._known_frames, sample, key=get_first_sample)
        end_of_file = FlacFrame(self._reader.size_bytes, sample_count, sample_count)
        lower, upper = [*self._known_frames[index - 1 : index + 1], end_of_file][:2]
        stop_offset, stop_sample = upper.offset, upper.first_sample
        for probe_index in count():
            is_near = sample - lower.first_sample < _MAX_SKIPPED_FRAME_COUNT * self._block_size
            if is_near or stop_offset - lower.offset < 2:
                break
            target_sample = sample - 1.5 * self._block_size
            fraction = (target_sample - lower.first_sample) / (stop_sample - lower.first_sample)
            if probe_index % 3 == 2:  # bisection bounds the probes where the bit rate varies
                fraction = 0.5
            offset = lower.offset + max(int(fraction * (stop_offset - lower.offset)), 1)
            frame, _ = next(self._scan_frame_pairs(offset), (None, None))
            if frame and frame.offset < stop_offset and lower.first_sample < frame.first_sample:
                insort(self._known_frames, frame, key=get_first_sample)
                if frame.first_sample <= sample:
                    lower = frame
                    continue
                stop_sample = frame.first_sample
            stop_offset = offset
        return lower

    def _skip_metadata(self, offset: int) -> int:
        """Return the offset after the metadata blocks, and fill `riff_ranges`."""
        for _ in range(_MAX_METADATA_BLOCK_COUNT):
            header = self._reader.read_bytes(offset, 8)
            if len(header) < 4:
                break
            size_bytes = int.from_bytes(header[1:4])
            if header[0] & 0x7F == _APPLICATION_BLOCK_TYPE and header[4:] == b"riff":
                self.riff_ranges.append((offset + 8, size_bytes - 4))
            offset += 4 + size_bytes
            if header[0] & 0x80:
                break
        return offset

    def _scan_frame_pairs(self, start_offset: int) -> Iterator[tuple[FlacFrame, FlacFrame]]:
        """Yield pairs of consecutive frames. One header alone can occur by chance in the audio."""
        regex = re.compile(re.escape(self._sync_code))
        candidates = (
            self._parse_frame(offset + match.start())
            for offset in range(start_offset, self._reader.size_bytes, _SCAN_BYTES)
            for match in regex.finditer(self._reader.read_bytes(offset, _SCAN_BYTES + 1))
        )
        frames_by_stop_sample: dict[int, FlacFrame] = {}
        for frame in filter(None, candidates):
            if frame.first_sample in frames_by_stop_sample:
                yield frames_by_stop_sample.pop(frame.first_sample), frame
            frames_by_stop_sample[frame.stop_sample] = frame

    def _parse_frame(self, offset: int) -> FlacFrame | None:
        """Parse the header whose sync code is at `offset`. Return None if it is invalid."""
        header = self._reader.read_bytes(offset, _MAX_FRAME_HEADER_BYTES)
        header = header.ljust(_MAX_FRAME_HEADER_BYTES, b"\xff")
        block_size_code, sample_rate_code = divmod(header[2], 16)
        leading_one_count = 8 - (header[4] ^ 0xFF).bit_length()  # the number is coded like UTF-8
        if not block_size_code or header[3] & 1 or leading_one_count in (1, 8):
            return None
        number_stop = 4 + max(leading_one_count, 1)
        number = header[4] & (0x7F >> leading_one_count)
        for byte in header[5:number_stop]:
            number = number << 6 | byte & 0x3F
        size_stop = number_stop + _BLOCK_SIZE_FIELD_BYTES.get(block_size_code, 0)
        block_size = _BLOCK_SIZES[block_size_code]
        if size_stop > number_stop:
            block_size = int.from_bytes(header[number_stop:size_stop]) + 1
        crc = 0
        for byte in header[: size_stop + _SAMPLE_RATE_FIELD_BYTES.get(sample_rate_code, 0) + 1]:
            crc = _CRC8_TABLE[crc ^ byte]
        first_sample = number * self._samples_per_number - self._sample_origin
        return None if crc else FlacFrame(offset, first_sample, first_sample + block_size)
