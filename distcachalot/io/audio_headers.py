"""The format, length and segments of an audio file, checked against its content."""

import zlib
from stat import S_IFMT, S_IFREG
from typing import NamedTuple, Self

import soundfile
from upath import UPath

from distcachalot.errors import AudioReadError
from distcachalot.io.audio_chunks import ChunkedFile, SampleData
from distcachalot.io.audio_decoding import ByteRange, decode_file, decode_frames, decode_range
from distcachalot.io.byte_reader import ByteReader, measure_id3_tag, open_byte_reader
from distcachalot.io.file_access import is_missing_file_error, retry_io, to_os_error
from distcachalot.io.flac_frames import FLAC_SIGNATURE, FlacFile
from distcachalot.io.harp_segments import (
    MAX_HARP_CHUNK_BYTES,
    SampleGeometry,
    TimedSegment,
    parse_harp_chunk,
)
from distcachalot.io.paths import is_local

_MAX_DURATION_SECONDS = 10**9  # libsndfile reports more if the length is unknown
_CHECKSUM_PREFIX_BYTES = 256
_SAMPLE_SIZES_BYTES = {  # of the uncompressed subtypes
    **dict.fromkeys(["PCM_S8", "PCM_U8", "ULAW", "ALAW"], 1),
    **{"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8},
}


class RawLayout(NamedTuple):
    """The location and encoding of uncompressed samples."""

    offset: int
    frame_size_bytes: int
    subtype: str
    endian: str
    is_header_valid: bool  # whether libsndfile finds the same frames by itself


class AudioHeader(NamedTuple):
    """The metadata of an audio file."""

    sample_rate: int  # Hz
    frame_count: int  # samples per channel
    channel_count: int
    size_bytes: int = 0
    modification_time: float = 0.0  # s since the Unix epoch
    fault_cause: str = ""  # why some of the audio is missing or cannot be searched
    raw_layout: RawLayout | None = None
    flac_offset: int | None = None  # of the signature


class AudioMetadata(NamedTuple):
    header: AudioHeader
    segments: tuple[TimedSegment, ...] = ()  # none unless the file gives its own times
    prefix_checksum: int | None = None  # of the first bytes of uncompressed samples


class _DecoderFormat(NamedTuple):
    """What libsndfile reads from a header."""

    header: AudioHeader
    subtype: str
    endian: str

    @classmethod
    def from_sound_file(cls, sound_file: soundfile.SoundFile) -> Self:
        header = AudioHeader(sound_file.samplerate, sound_file.frames, sound_file.channels)
        return cls(header, sound_file.subtype, sound_file.endian)

    @property
    def frame_size_bytes(self) -> int:
        """The bytes per uncompressed frame, or 0 for a compressed subtype."""
        return _SAMPLE_SIZES_BYTES.get(self.subtype, 0) * self.header.channel_count


def read_metadata(path: UPath) -> AudioMetadata:
    """Read the header and the segments of the audio file at `path`.

    Raises
    ------
    AudioReadError
        If the file is missing, not permitted, empty, or not a valid audio file.
    OSError
        If an I/O error persists.
    """

    def attempt_read() -> AudioMetadata:
        try:
            return _read_file_metadata(path)
        except PermissionError as error:
            cause = f"it cannot be opened ({to_os_error(error, path).strerror})"
            raise AudioReadError(path, cause) from None
        except OSError as error:
            if not is_missing_file_error(error):
                raise
        if is_local(path) and path.is_symlink():
            cause = f"it is a symbolic link to {path.readlink()}, which does not exist"
            raise AudioReadError(path, cause)
        raise AudioReadError(path, "it does not exist")

    return retry_io(path, attempt_read)


def _read_file_metadata(path: UPath) -> AudioMetadata:
    status = path.stat()
    if S_IFMT(status.st_mode) not in (S_IFREG, 0):  # 0 if the file system reports no type
        raise AudioReadError(path, "it is not a regular file")
    if not status.st_size:
        raise AudioReadError(path, "it is empty")
    with open_byte_reader(path) as reader:
        start_offset = measure_id3_tag(reader, 0)
        signature = reader.read_bytes(start_offset, 4)
        if signature == FLAC_SIGNATURE:
            metadata = _read_flac_metadata(reader, start_offset)
        elif ChunkedFile.has_signature(signature):
            metadata = _read_chunked_metadata(reader, start_offset)
        else:
            metadata = AudioMetadata(decode_file(reader, _DecoderFormat.from_sound_file).header)
        header = metadata.header
        if layout := header.raw_layout:
            prefix = reader.read_bytes(layout.offset, _CHECKSUM_PREFIX_BYTES)
            metadata = metadata._replace(prefix_checksum=zlib.crc32(prefix))
    if not header.frame_count:
        raise AudioReadError(path, "it has a header but no samples")
    if header.frame_count > _MAX_DURATION_SECONDS * header.sample_rate:
        raise AudioReadError(path, "its header gives no valid length")
    header = header._replace(size_bytes=status.st_size, modification_time=status.st_mtime)
    return metadata._replace(header=header)


def _read_chunked_metadata(reader: ByteReader, start_offset: int) -> AudioMetadata:
    data = ChunkedFile(reader, start_offset).find_sample_data()
    if data is None:
        header = decode_file(reader, _DecoderFormat.from_sound_file).header
        cause = "its chunks are malformed, so its length cannot be checked"
        return AudioMetadata(header._replace(fault_cause=cause))
    decoder_format = _read_decoder_format(reader, data)
    header = decoder_format.header
    if frame_size_bytes := decoder_format.frame_size_bytes:
        frame_count = data.size_bytes // frame_size_bytes
        is_file_endian = decoder_format.endian == "FILE"
        endian = data.byte_order.upper() if is_file_endian else decoder_format.endian
        is_header_valid = data.is_declared_size and frame_count == header.frame_count
        layout = RawLayout(
            data.offset, frame_size_bytes, decoder_format.subtype, endian, is_header_valid
        )
        header = header._replace(frame_count=frame_count, raw_layout=layout)
    if data.is_truncated:
        header = _mark_truncated(header)
    elif data.has_more_audio or not (data.is_declared_size or frame_size_bytes):
        cause = (
            f"its header describes only its first {_format_duration(header)}, which were searched"
        )
        header = header._replace(fault_cause=cause)
    if data.harp_chunk is None or not frame_size_bytes:
        return AudioMetadata(header)
    _, offset, size_bytes = data.harp_chunk
    return _add_harp_segments(reader, header, offset, size_bytes, data.offset, frame_size_bytes)


def _read_decoder_format(reader: ByteReader, data: SampleData) -> _DecoderFormat:
    try:
        return decode_file(reader, _DecoderFormat.from_sound_file)
    except AudioReadError:
        # After a wrong size, libsndfile parses the samples as chunks, and can reject them.
        return decode_range(reader, ByteRange(0, data.offset), _DecoderFormat.from_sound_file)


def _read_flac_metadata(reader: ByteReader, start_offset: int) -> AudioMetadata:
    flac_file = FlacFile(reader, start_offset)
    last_frame = flac_file.find_last_frame()
    last_length = last_frame.stop_sample - last_frame.first_sample

    def check_last_frame(sound_file: soundfile.SoundFile) -> tuple[_DecoderFormat, bool]:
        try:
            is_complete = len(decode_frames(sound_file, last_length)) == last_length
        except soundfile.LibsndfileError:
            is_complete = False
        return _DecoderFormat.from_sound_file(sound_file), is_complete

    byte_range = ByteRange(last_frame.offset, reader.size_bytes, flac_file.stream_header)
    decoder_format, is_complete = decode_range(reader, byte_range, check_last_frame)
    frame_count = max(last_frame.stop_sample if is_complete else last_frame.first_sample, 0)
    header = decoder_format.header._replace(frame_count=frame_count, flac_offset=start_offset)
    if not is_complete or frame_count < flac_file.declared_sample_count:
        header = _mark_truncated(header)
    # `flac --keep-foreign-metadata` stores each chunk of an x.wav file, up to the samples.
    harp_range, data_offset = None, 0
    for offset, size_bytes in flac_file.riff_ranges:
        identifier = reader.read_bytes(offset, 4)
        data_offset += size_bytes
        if identifier == b"harp":
            harp_range = offset + 8, size_bytes - 8
        elif identifier == b"data" and harp_range:
            frame_size_bytes = decoder_format.frame_size_bytes
            return _add_harp_segments(reader, header, *harp_range, data_offset, frame_size_bytes)
    return AudioMetadata(header)


def _add_harp_segments(
    reader: ByteReader,
    header: AudioHeader,
    chunk_offset: int,
    chunk_size_bytes: int,
    data_offset: int,
    frame_size_bytes: int,
) -> AudioMetadata:
    content = reader.read_bytes(chunk_offset, min(chunk_size_bytes, MAX_HARP_CHUNK_BYTES))
    geometry = SampleGeometry(
        data_offset, frame_size_bytes, header.frame_count, header.channel_count, header.sample_rate
    )
    table = parse_harp_chunk(content, geometry)
    if header.frame_count and not table.segments:
        raise AudioReadError(reader.path, "its HARP header gives no valid segment")
    header = header._replace(sample_rate=table.sample_rate)
    timed_count = sum(segment.stop_frame - segment.first_frame for segment in table.segments)
    if timed_count < header.frame_count:
        untimed_seconds = (header.frame_count - timed_count) / header.sample_rate
        cause = f"its HARP header gives no valid time for {untimed_seconds:.3g} s of its audio"
        header = header._replace(fault_cause=cause)
    elif table.is_truncated:
        header = _mark_truncated(header)
    return AudioMetadata(header, tuple(table.segments))


def _mark_truncated(header: AudioHeader) -> AudioHeader:
    cause = f"it is truncated: only its first {_format_duration(header)} exist, and were searched"
    return header._replace(fault_cause=cause)


def _format_duration(header: AudioHeader) -> str:
    return f"{header.frame_count / header.sample_rate:.1f} s"
