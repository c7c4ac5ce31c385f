"""The time, channels and UID of the clicks in PAMGuard's binary files.

A file is a header and then chunks, each with its length and type. All numbers are big-endian.
"""

import struct
from typing import NamedTuple

import numpy as np
from upath import UPath

from distcachalot.io.byte_reader import ByteReader, open_byte_reader
from distcachalot.io.file_access import retry_io
from distcachalot.io.picks.pamguard_matching import CLICK_DTYPE

BINARY_SUFFIX = ".pgdf"
AUXILIARY_SUFFIXES = (".pgdx", ".pgnf")  # index files and background noise

_SIGNATURE = b"PAMGUARDDATA"
_CLICK_MODULE_TYPES = (b"Click Detector", b"SoundTrap Click Detector")
_CLICK_STREAM_NAME = b"Clicks"
_MODULE_HEADER_TYPE = -3
_FOOTER_TYPES = (-2, -4)
_MIN_CHUNK_TYPE = -6
_CHUNK_HEADER_BYTES = 8
_BLOCK_BYTES = 2**22
_MAX_MILLISECONDS = 9 * 10**12  # int64 nanoseconds overflow at 9.2e12 ms

# From file version 3, flags state which fields follow a click's time.
_NANOSECONDS_FLAG, _CHANNELS_FLAG, _UID_FLAG, _START_SAMPLE_FLAG = 0x2, 0x4, 0x8, 0x10
_FIELD_BYTES_BY_FLAG = {0x20: 4, 0x40: 8, 0x80: 4}  # between the start sample and the delays
_DELAYS_FLAG = 0x100
_TRAILING_FLAGS = 0x3C00  # each adds four bytes after the delays
_MAX_MODULE_VERSION_WITH_CHANNELS = 3  # in the click detector's own part of a chunk


class BinaryFile(NamedTuple):
    clicks: np.ndarray  # of `CLICK_DTYPE`; empty for another module or stream
    fault_cause: str = ""
    has_footer: bool = True


class _InvalidChunkError(Exception):
    pass


class _Cursor:
    """Reads consecutive fields, up to the offset `stop`."""

    def __init__(self, reader: ByteReader, offset: int, stop: int) -> None:
        self.reader, self.offset, self.stop = reader, offset, stop

    def read_fields(self, layout: str) -> tuple:
        start = self.offset
        self.offset += struct.calcsize(f">{layout}")
        if self.offset > self.stop:
            raise _InvalidChunkError
        return struct.unpack(f">{layout}", self.reader.read_bytes(start, self.offset - start))

    def read_number(self, layout: str) -> int:
        return self.read_fields(layout)[0]

    def read_string(self) -> bytes:
        return self.read_fields(f"{self.read_number('H')}s")[0]


def read_binary_file(path: UPath) -> BinaryFile:
    """Read the clicks up to the first invalid chunk. An I/O error raises `OSError` instead."""

    def open_and_parse() -> BinaryFile:
        with open_byte_reader(path) as reader:
            return _parse_file(reader)

    return retry_io(path, open_and_parse)


def _parse_file(reader: ByteReader) -> BinaryFile:
    no_clicks = np.empty(0, CLICK_DTYPE)
    if not reader.size_bytes:
        return BinaryFile(no_clicks, "this PAMGuard file is empty")
    cursor = _Cursor(reader, 0, reader.size_bytes)
    try:
        # The header's own length field is wrong, so its fields are read one by one.
        file_version, signature = cursor.read_fields("8xi12s")
        if signature != _SIGNATURE:
            return BinaryFile(no_clicks, "it is not a PAMGuard binary file")
        cursor.read_string()  # PAMGuard's version
        cursor.read_string()  # its branch
        session_start = _to_nanoseconds(cursor.read_number("q16x"))
        module_type, _, stream_name = (cursor.read_string() for _ in range(3))
        if module_type not in _CLICK_MODULE_TYPES or stream_name != _CLICK_STREAM_NAME:
            return BinaryFile(no_clicks)
        cursor.read_fields(f"{cursor.read_number('I')}x")
    except _InvalidChunkError:
        return BinaryFile(no_clicks, "this PAMGuard file is truncated or corrupt in its header")
    return _parse_chunks(reader, cursor.offset, file_version, session_start)


def _parse_chunks(
    reader: ByteReader, offset: int, file_version: int, session_start: int
) -> BinaryFile:
    rows: list[tuple] = []
    module_version, fault_cause, has_footer, prefetched_stop = None, "", False, 0
    try:
        while offset < reader.size_bytes and not has_footer:
            if offset >= prefetched_stop:
                reader.prefetch_bytes(offset, _BLOCK_BYTES)
                prefetched_stop = offset + _BLOCK_BYTES
            cursor = _Cursor(reader, offset, reader.size_bytes)
            length, chunk_type = cursor.read_fields("ii")
            cursor.stop = offset + length
            has_footer = chunk_type in _FOOTER_TYPES
            is_within_file = length >= _CHUNK_HEADER_BYTES and cursor.stop <= reader.size_bytes
            if not is_within_file or chunk_type < _MIN_CHUNK_TYPE:
                raise _InvalidChunkError
            if chunk_type == _MODULE_HEADER_TYPE:
                module_version = cursor.read_number("i")
            elif chunk_type >= 0:
                if module_version is None:
                    raise _InvalidChunkError
                *fields, uid = _parse_click(cursor, file_version, module_version)
                rows.append((session_start, *fields, uid or len(rows)))
            offset += length
    except _InvalidChunkError:
        fault_cause = (
            f"this PAMGuard file is truncated or corrupt at byte {offset:,}, after {len(rows):,} "
            "clicks"
        )
    return BinaryFile(np.array(rows, CLICK_DTYPE), fault_cause, has_footer or bool(fault_cause))


def _parse_click(cursor: _Cursor, file_version: int, module_version: int) -> tuple[int, ...]:
    """Return the time in ns, the start sample, the channel bitmap and the UID, or 0 for each."""
    time = _to_nanoseconds(cursor.read_number("q"))
    if file_version >= 3:
        flags = cursor.read_number("H")
    else:
        flags = _NANOSECONDS_FLAG | _CHANNELS_FLAG if file_version == 2 else 0
    cursor.offset += 8 * bool(flags & _NANOSECONDS_FLAG)
    channel_bitmap = cursor.read_number("I") if flags & _CHANNELS_FLAG else 0
    uid = cursor.read_number("q") if flags & _UID_FLAG else 0
    start_sample = cursor.read_number("q") if flags & _START_SAMPLE_FLAG else 0
    if not channel_bitmap and module_version <= _MAX_MODULE_VERSION_WITH_CHANNELS:
        cursor.offset += sum(size for flag, size in _FIELD_BYTES_BY_FLAG.items() if flags & flag)
        delay_count = cursor.read_number("H") if flags & _DELAYS_FLAG else 0
        cursor.offset += 4 * (delay_count + (flags & _TRAILING_FLAGS).bit_count())
        start_sample, channel_bitmap = cursor.read_fields("4xqI")  # after the data's length
    return time, start_sample, channel_bitmap, uid


def _to_nanoseconds(milliseconds: int) -> int:
    if not 0 <= milliseconds < _MAX_MILLISECONDS:
        raise _InvalidChunkError
    return milliseconds * 10**6
