"""The byte range of the samples in a WAV, RF64, W64 or AIFF file.

A recorder writes the size fields when it closes a file. After a power loss they are stale or zero,
and above 4 GiB they wrap. So a size is accepted only if nothing but metadata follows it.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Literal, NamedTuple

from distcachalot.io.byte_reader import ByteReader, measure_id3_tag

_WRAP_BYTES = 2**32
# Programs that cannot seek in their output declare these sizes.
_PLACEHOLDER_SIZES_BYTES = (0x7FFFF000, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1)
_MAX_CHUNK_COUNT = 10_000
_TRAILER_SEARCH_BYTES = 2**18
_PADDING_PREFIX_BYTES = 64  # audio differs within these, so no block is fetched
_PADDING_BLOCK_BYTES = 2**20
_CHUNK_ID_REGEX = re.compile(rb"[ -~]{4}")
# These are metadata even if their own size is wrong.
_METADATA_IDS = (b"LIST", b"id3 ", b"ID3 ", b"guan", b"wamd", b"iXML", b"bext", b"cue ", b"APET")
_AUDIO_IDS = (b"RIFF", b"RF64", b"FORM", b"data", b"SSND")


class _ContainerFormat(NamedTuple):
    byte_order: Literal["little", "big"]
    data_id: bytes = b"data"
    id_bytes: int = 4
    size_field_bytes: int = 4
    alignment_bytes: int = 2
    size_includes_header: bool = False


_FORMATS = {
    b"RIFF": _ContainerFormat("little"),
    b"RF64": _ContainerFormat("little"),
    b"RIFX": _ContainerFormat("big"),
    b"FORM": _ContainerFormat("big", b"SSND"),
    b"riff": _ContainerFormat("little", b"data", 16, 8, 8, size_includes_header=True),
}


class Chunk(NamedTuple):
    identifier: bytes  # the first four bytes, in W64
    offset: int  # of the content
    size_bytes: int  # of the content, as declared

    @property
    def end_offset(self) -> int:
        return self.offset + self.size_bytes


class SampleData(NamedTuple):
    """The bytes of a file that are samples."""

    offset: int
    size_bytes: int
    byte_order: str
    is_declared_size: bool
    is_truncated: bool
    has_more_audio: bool  # in a later chunk, as in files that were concatenated
    harp_chunk: Chunk | None


class ChunkedFile:
    """A file that consists of chunks, each with an identifier and a size."""

    def __init__(self, reader: ByteReader, start_offset: int) -> None:
        self._reader = reader
        self._format = _FORMATS[reader.read_bytes(start_offset, 4)]
        self._header_bytes = self._format.id_bytes + self._format.size_field_bytes
        self._first_chunk_offset = start_offset + self._header_bytes + self._format.id_bytes
        self._declared_end_offset = self._read_chunk(start_offset).end_offset

    @staticmethod
    def has_signature(signature: bytes) -> bool:
        return signature in _FORMATS

    def find_sample_data(self) -> SampleData | None:
        """Return None if the chunks do not lead to a data chunk."""
        chunks = {}
        for chunk in self._walk_chunks(self._first_chunk_offset):
            chunks[chunk.identifier] = chunk
            if chunk.identifier == self._format.data_id:
                break
        else:
            return None
        if b"ds64" in chunks and chunk.size_bytes in (0, _WRAP_BYTES - 1):
            chunk = chunk._replace(size_bytes=self._read_integer(chunks[b"ds64"].offset + 8, 8))
        is_placeholder = chunk.size_bytes in _PLACEHOLDER_SIZES_BYTES
        if chunk.identifier == b"SSND":  # it starts with the offset of the samples and a block size
            skipped_bytes = 8 + self._read_integer(chunk.offset, 4)
            size_bytes = max(chunk.size_bytes - skipped_bytes, 0)
            chunk = Chunk(chunk.identifier, chunk.offset + skipped_bytes, size_bytes)
        is_truncated = chunk.end_offset > self._reader.size_bytes and not is_placeholder
        actual_chunk = chunk._replace(size_bytes=max(self._find_end(chunk) - chunk.offset, 0))
        trailer = self._walk_chunks(self._find_next_offset(actual_chunk))
        return SampleData(
            actual_chunk.offset,
            actual_chunk.size_bytes,
            self._format.byte_order,
            is_declared_size=actual_chunk == chunk,
            is_truncated=is_truncated,
            has_more_audio=any(following.identifier in _AUDIO_IDS for following in trailer),
            harp_chunk=chunks.get(b"harp"),
        )

    def _find_end(self, data_chunk: Chunk) -> int:
        """Return the offset after the last sample."""
        available_bytes = self._reader.size_bytes - data_chunk.offset
        for size_bytes in reversed(range(data_chunk.size_bytes, available_bytes + 1, _WRAP_BYTES)):
            candidate = data_chunk._replace(size_bytes=size_bytes)
            if self._is_last_audio(candidate):
                return candidate.end_offset
        return self._search_trailer(data_chunk.offset)

    def _is_last_audio(self, data_chunk: Chunk) -> bool:
        """Return whether only metadata or padding follows `data_chunk`."""
        end_offset = self._find_next_offset(data_chunk)
        for chunk in self._walk_chunks(end_offset):
            end_offset = self._find_next_offset(chunk)
            is_container_end = self._declared_end_offset in (chunk.end_offset, end_offset)
            if chunk.identifier in _METADATA_IDS or is_container_end:
                return True
            if chunk.end_offset > self._reader.size_bytes:
                return False
        if end_offset >= self._reader.size_bytes:
            return True
        return data_chunk.size_bytes > 0 and self._is_padding(end_offset)

    def _is_padding(self, start_offset: int) -> bool:
        """Return whether the rest of the file is one repeated byte, as in a preallocated file."""
        prefix = self._reader.read_bytes(start_offset, _PADDING_PREFIX_BYTES)
        offsets = range(start_offset, self._reader.size_bytes, _PADDING_BLOCK_BYTES)
        blocks = (self._reader.read_bytes(offset, _PADDING_BLOCK_BYTES) for offset in offsets)
        return all(block == prefix[:1] * len(block) for block in chain([prefix], blocks))

    def _search_trailer(self, min_offset: int) -> int:
        """Return the offset of the chunks that end exactly with the file, or else its size."""
        file_bytes = self._reader.size_bytes
        tail_offset = max(file_bytes - _TRAILER_SEARCH_BYTES, min_offset)
        tail = self._reader.read_bytes(tail_offset, _TRAILER_SEARCH_BYTES)
        # The most significant byte of a size that fits in the tail is zero.
        zero_index = self._header_bytes - 1 if self._format.byte_order == "little" else 4
        regex = rb"(?s)[A-Za-z_](?=[ -~]{3}.{%d}\0|D3|AG)" % (zero_index - 4)
        for match in re.finditer(regex, tail):
            for chunk in self._walk_chunks(tail_offset + match.start()):
                if file_bytes in (chunk.end_offset, self._align_end(chunk)):
                    return tail_offset + match.start()
        return file_bytes

    def _walk_chunks(self, offset: int) -> Iterator[Chunk]:
        """Yield the consecutive chunks from `offset`, up to the first invalid header."""
        for _ in range(_MAX_CHUNK_COUNT):
            if tag_bytes := measure_id3_tag(self._reader, offset):
                chunk = Chunk(b"ID3", offset, tag_bytes)
            elif self._has_chunk_header(offset):
                chunk = self._read_chunk(offset)
            else:
                return
            yield chunk
            offset = self._find_next_offset(chunk)

    def _has_chunk_header(self, offset: int) -> bool:
        header = self._reader.read_bytes(offset, self._header_bytes)
        if len(header) < self._header_bytes:
            return False
        is_guid = self._format.id_bytes > 4
        return any(header[:4]) if is_guid else bool(_CHUNK_ID_REGEX.match(header))

    def _read_chunk(self, offset: int) -> Chunk:
        identifier = self._reader.read_bytes(offset, 4)
        size = self._read_integer(offset + self._format.id_bytes, self._format.size_field_bytes)
        if self._format.size_includes_header and size not in _PLACEHOLDER_SIZES_BYTES:
            size = max(size - self._header_bytes, 0)
        return Chunk(identifier, offset + self._header_bytes, size)

    def _find_next_offset(self, chunk: Chunk) -> int:
        """Return the offset of the next chunk. Some programs omit the padding before it."""
        aligned_offset = self._align_end(chunk)
        if aligned_offset == chunk.end_offset:
            return aligned_offset
        first_byte = self._reader.read_bytes(chunk.end_offset, 1)
        is_unpadded = first_byte.isalpha() and self._has_chunk_header(chunk.end_offset)
        return chunk.end_offset if is_unpadded else aligned_offset

    def _align_end(self, chunk: Chunk) -> int:
        return chunk.end_offset + -chunk.size_bytes % self._format.alignment_bytes

    def _read_integer(self, offset: int, byte_count: int) -> int:
        return int.from_bytes(self._reader.read_bytes(offset, byte_count), self._format.byte_order)
