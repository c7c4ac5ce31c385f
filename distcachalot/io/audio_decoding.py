"""Calls to libsndfile that distinguish I/O errors from invalid content.

libsndfile cannot make that distinction. It reports a failed read as the end of the file, an
unknown format or a decoding error, and cffi discards exceptions from its virtual I/O callbacks.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import soundfile
from upath import UPath

from distcachalot.errors import AudioReadError
from distcachalot.io.byte_reader import ByteReader
from distcachalot.io.paths import is_local

_Result = TypeVar("_Result")

_SF_ERR_SYSTEM = 2  # libsndfile's error code for a failed system call


class ByteRange(NamedTuple):
    """A part of a file that libsndfile opens as if it were a whole file."""

    start_offset: int
    stop_offset: int
    prefix: bytes = b""  # a header that precedes it


class _SequentialSoundFile(soundfile.SoundFile):
    """A sound file in which soundfile does not seek after each read, which can hang in FLAC."""

    def seekable(self) -> bool:
        return False


def decode_file(reader: ByteReader, read_file: Callable[[soundfile.SoundFile], _Result]) -> _Result:
    """Return ``read_file(sound_file)`` for the whole file. `read_file` may be called twice."""
    if is_local(reader.path):
        # A file descriptor is faster than callbacks, but does not reveal the cause of a failure.
        with suppress(AudioReadError, OSError):
            reader.stream.seek(0)
            return _decode_source(reader.path, reader.stream.fileno(), read_file)
    return decode_range(reader, ByteRange(0, reader.size_bytes), read_file)


def decode_range(
    reader: ByteReader,
    byte_range: ByteRange,
    read_file: Callable[[soundfile.SoundFile], _Result],
    **raw_format: Any,
) -> _Result:
    """Return ``read_file(sound_file)``. `raw_format` describes samples that have no header.

    `AudioReadError` is raised only if every byte that libsndfile requested was delivered.
    Otherwise the exception of the file system propagates.
    """
    stream = _CheckedStream(reader, byte_range)
    try:
        return _decode_source(reader.path, stream, read_file, **raw_format)
    finally:
        stream.raise_deferred_error()


def decode_frames(sound_file: soundfile.SoundFile, frame_count: int) -> np.ndarray:
    """Decode up to `frame_count` frames, with shape (frame, channel), as int16 or float32."""
    # libsndfile converts 16-bit samples several times slower than NumPy.
    dtype = "int16" if sound_file.subtype == "PCM_16" else "float32"
    return sound_file.read(frame_count, dtype, always_2d=True)


class _CheckedStream:
    """A stream for libsndfile's callbacks that defers the first failed or short read.

    After that read, it behaves as a stream at the end of its file, so that libsndfile returns.
    """

    def __init__(self, reader: ByteReader, byte_range: ByteRange) -> None:
        self._reader = reader
        self._prefix = byte_range.prefix
        self._origin = byte_range.start_offset - len(byte_range.prefix)  # in the file
        self._size_bytes = min(byte_range.stop_offset, reader.size_bytes) - self._origin
        self._offset = 0
        self._error: BaseException | None = None

    def raise_deferred_error(self) -> None:
        if self._error is not None:
            raise self._error

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size_bytes}
        new_offset = origins[whence] + offset
        # A corrupt header can give an offset out of range, which is not an I/O error.
        if 0 <= new_offset < 2**63 and self._error is None:
            self._offset = new_offset
        return self._offset

    def readinto(self, buffer: Any) -> int:
        byte_count = min(len(buffer), self._size_bytes - self._offset)
        if byte_count <= 0:
            return 0
        try:
            content = self._prefix[self._offset : self._offset + byte_count]
            file_offset = self._origin + self._offset + len(content)
            content += self._reader.read_bytes(file_offset, byte_count - len(content))
            buffer[:byte_count] = content
        except BaseException as error:  # cffi would also discard KeyboardInterrupt
            self._error = error
            self._offset = self._size_bytes
            return 0
        self._offset += byte_count
        return byte_count


def _decode_source(
    path: UPath,
    source: int | _CheckedStream,
    read_file: Callable[[soundfile.SoundFile], _Result],
    **raw_format: Any,
) -> _Result:
    try:
        sound_file = _SequentialSoundFile(source, closefd=False, **raw_format)
    except soundfile.LibsndfileError as error:
        raise _convert_libsndfile_error(error, path, "it is not readable as WAV or FLAC") from None
    try:
        with sound_file:
            return read_file(sound_file)
    except soundfile.LibsndfileError as error:
        raise _convert_libsndfile_error(error, path, "it is truncated or corrupt") from None


def _convert_libsndfile_error(
    error: soundfile.LibsndfileError, path: UPath, cause: str
) -> OSError | AudioReadError:
    if error.code == _SF_ERR_SYSTEM:
        return OSError(errno.EIO, os.strerror(errno.EIO))
    return AudioReadError(path, f"{cause} ({error.error_string.rstrip('.')})")
