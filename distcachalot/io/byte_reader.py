"""Byte ranges of a local or remote file."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from upath import UPath

from distcachalot.io.paths import is_local

_MIN_FETCH_BYTES = 2**15  # one request covers a usual header, or a few FLAC frames


class ByteReader:
    """Reads byte ranges, and buffers the last. A failed or short read raises an exception."""

    def __init__(self, path: UPath, stream: IO[bytes]) -> None:
        self.path = path
        self.stream = stream
        stream.seek(0, os.SEEK_END)
        self.size_bytes = stream.tell()
        self._buffer = b""
        self._buffer_offset = 0

    def read_bytes(self, offset: int, byte_count: int) -> bytes:
        """Return `byte_count` bytes from `offset`, or fewer at the end of the file."""
        stop = min(offset + byte_count, self.size_bytes)
        if stop <= offset:
            return b""
        if not self._is_buffered(offset, stop):
            self.prefetch_bytes(offset, max(byte_count, _MIN_FETCH_BYTES))
        return self._buffer[offset - self._buffer_offset : stop - self._buffer_offset]

    def prefetch_bytes(self, offset: int, byte_count: int) -> None:
        """Buffer a range with one request, because libsndfile reads it in small parts."""
        stop = min(offset + byte_count, self.size_bytes)
        if stop <= offset or self._is_buffered(offset, stop):
            return
        self.stream.seek(offset)
        content = self.stream.read(stop - offset)
        if len(content) < stop - offset:
            raise OSError(
                errno.EIO, f"Read {len(content)} of {stop - offset} bytes at offset {offset}"
            )
        self._buffer, self._buffer_offset = content, offset

    def _is_buffered(self, start: int, stop: int) -> bool:
        return self._buffer_offset <= start and stop <= self._buffer_offset + len(self._buffer)


@contextmanager
def open_byte_reader(path: UPath) -> Iterator[ByteReader]:
    # Locally, libsndfile shares the descriptor's offset. Remotely, s3fs would read 50 MB ahead.
    stream = path.open("rb", buffering=0) if is_local(path) else path.open("rb", cache_type="none")
    with stream:
        yield ByteReader(path, stream)


def measure_id3_tag(reader: ByteReader, offset: int) -> int:
    """Return the size in bytes of the ID3 tag at `offset`, or 0. Taggers add one to any format."""
    header = reader.read_bytes(offset, 10)
    if header.startswith(b"TAG") and offset + 128 == reader.size_bytes:
        return 128
    if len(header) < 10 or header[:4] not in (b"ID3\2", b"ID3\3", b"ID3\4"):
        return 0
    return 10 + sum((byte & 0x7F) << 7 * index for index, byte in enumerate(header[:5:-1]))
