"""Samples of audio files.

Invalid content raises `AudioReadError`. An I/O error is retried, and then raises `OSError`.
"""

import errno
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import soundfile
from upath import UPath

from distcachalot.errors import AudioReadError
from distcachalot.io.audio_decoding import ByteRange, decode_file, decode_frames, decode_range
from distcachalot.io.audio_headers import AudioHeader, RawLayout
from distcachalot.io.byte_reader import ByteReader, open_byte_reader
from distcachalot.io.file_access import retry_io
from distcachalot.io.flac_frames import FlacFile
from distcachalot.io.paths import is_local

_INT16_SCALE = np.float32(2**-15)
_FLOAT_SUBTYPES = ("FLOAT", "DOUBLE")
_MAX_FLAC_SKIP_FRAME_COUNT = 2**20  # further from a FLAC frame's header, the file is corrupt
# An object store can give milliseconds in a listing, but whole seconds for a single object.
_REMOTE_MTIME_TOLERANCE_SECONDS = 1.0


class ReadRequest(NamedTuple):
    first_frame: int  # index in the file
    channels: int | slice  # 0-based
    output: np.ndarray  # float32, with one row per frame


def read_frames(path: UPath, header: AudioHeader, requests: Sequence[ReadRequest]) -> None:
    """Fill the output of each request with samples of the file at `path`.

    Raises
    ------
    AudioReadError
        If the content of the file is corrupt or not finite.
    OSError
        If an I/O error persists, or the file was removed or modified after `header` was read.
    """

    def attempt_read() -> None:
        try:
            with open_byte_reader(path) as reader:
                _read_requests(reader, header, requests)
        finally:
            # This takes precedence over a decoding error, which a modification can cause.
            _check_file_unmodified(path, header)

    retry_io(path, attempt_read)


def _read_requests(
    reader: ByteReader, header: AudioHeader, requests: Sequence[ReadRequest]
) -> None:
    def seek_and_fill(sound_file: soundfile.SoundFile) -> None:
        for request in requests:
            sound_file.seek(request.first_frame)
            _fill_output(reader.path, header, request, 0, sound_file)

    layout = header.raw_layout
    if header.flac_offset is not None:
        flac_file = FlacFile(reader, header.flac_offset)
        for request in requests:
            _read_flac_request(reader, header, flac_file, request)
    elif layout and not (layout.is_header_valid and is_local(reader.path)):
        for request in requests:
            _read_raw_request(reader, header, layout, request)
    else:
        decode_file(reader, seek_and_fill)


def _read_raw_request(
    reader: ByteReader, header: AudioHeader, layout: RawLayout, request: ReadRequest
) -> None:
    offset = layout.offset + request.first_frame * layout.frame_size_bytes
    byte_count = len(request.output) * layout.frame_size_bytes
    reader.prefetch_bytes(offset, byte_count)
    decode_range(
        reader,
        ByteRange(offset, offset + byte_count),
        partial(_fill_output, reader.path, header, request, 0),
        format="RAW",
        subtype=layout.subtype,
        endian=layout.endian,
        channels=header.channel_count,
        samplerate=1,  # required, but it has no effect on the samples
    )


def _read_flac_request(
    reader: ByteReader, header: AudioHeader, flac_file: FlacFile, request: ReadRequest
) -> None:
    flac_frame = flac_file.find_frame(request.first_frame, header.frame_count)
    skipped_count = request.first_frame - flac_frame.first_sample
    if skipped_count > _MAX_FLAC_SKIP_FRAME_COUNT:
        raise AudioReadError(reader.path, "it is truncated or corrupt")
    frame_count = skipped_count + len(request.output)
    reader.prefetch_bytes(flac_frame.offset, frame_count * header.size_bytes // header.frame_count)
    decode_range(
        reader,
        ByteRange(flac_frame.offset, reader.size_bytes, flac_file.stream_header),
        partial(_fill_output, reader.path, header, request, skipped_count),
    )


def _fill_output(
    path: UPath,
    header: AudioHeader,
    request: ReadRequest,
    skipped_count: int,
    sound_file: soundfile.SoundFile,
) -> None:
    """Decode the frames of `request`, which start `skipped_count` frames ahead in `sound_file`."""
    first_frame, channels, output = request
    frames = decode_frames(sound_file, skipped_count + len(output))[skipped_count:]
    if len(frames) < len(output):
        if header.raw_layout:  # its size shows that the file contains these frames
            raise OSError(
                errno.EIO, f"Read {len(frames)} of {len(output)} frames at frame {first_frame}"
            )
        raise AudioReadError(path, "it is truncated or corrupt")
    samples = frames[:, channels]
    if samples.dtype == np.int16:
        np.multiply(samples, _INT16_SCALE, out=output)
    else:
        output[:] = samples
    if sound_file.subtype in _FLOAT_SUBTYPES and not np.isfinite(samples).all():
        invalid_frame = first_frame + np.nonzero(~np.isfinite(samples))[0][0]
        raise AudioReadError(
            path, f"it has NaN or infinite samples, at {invalid_frame / header.sample_rate:.3f} s"
        )


def _check_file_unmodified(path: UPath, header: AudioHeader) -> None:
    status = path.stat()
    if status.st_size > header.size_bytes:  # a recorder is still appending to it
        return
    tolerance_seconds = 0 if is_local(path) else _REMOTE_MTIME_TOLERANCE_SECONDS
    has_same_mtime = abs(status.st_mtime - header.modification_time) <= tolerance_seconds
    if status.st_size != header.size_bytes or not has_same_mtime:
        raise OSError(errno.ESTALE, "The file was modified after its header was read")
