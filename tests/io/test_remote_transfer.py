"""The bytes that are fetched from an object store, which reads far ahead by default."""

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile
from numpy.testing import assert_array_equal
from upath import UPath
from upath.registry import register_implementation

import distcachalot as dc
from tests.helpers import write_audio
from tests.io.audio_files import draw_samples

PROTOCOL = "bytecounting"


class CountingFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        content = LocalFileSystem().cat_file(self.path, start, end)
        self.fs.request_sizes.append(len(content))
        return content


class CountingFileSystem(fsspec.AbstractFileSystem):
    """Local files with the read-ahead of s3fs."""

    protocol = PROTOCOL
    root_marker = "/"
    request_sizes = None

    def info(self, path, **options):
        return LocalFileSystem().info(self._strip_protocol(path))

    def _open(self, path, mode="rb", block_size=None, **options):
        return CountingFile(self, path, mode, block_size or 50 * 2**20, **options)


class CountingPath(UPath):
    pass


fsspec.register_implementation(PROTOCOL, CountingFileSystem, clobber=True)
register_implementation(PROTOCOL, CountingPath, clobber=True)


@pytest.mark.parametrize(
    ("suffix", "subtype", "sample_size_bytes"), [("wav", "PCM_24", 3), ("flac", "PCM_16", 2)]
)
def test_header_and_block_fetch_about_their_size(
    tmp_path, monkeypatch, suffix, subtype, sample_size_bytes
):
    samples = draw_samples(2_000_000)
    path = write_audio(tmp_path / f"a.{suffix}", samples, subtype=subtype)
    request_sizes = []
    monkeypatch.setattr(CountingFileSystem, "request_sizes", request_sizes)
    (segment,) = dc.find_recordings(f"{PROTOCOL}://{path}").build_segments()
    assert sum(request_sizes) < 100_000
    request_sizes.clear()
    assert_array_equal(
        2**15 * segment.read_samples(700_000, 500_000), samples[700_000:1_200_000, 0]
    )
    assert sum(request_sizes) < 1.15 * 500_000 * sample_size_bytes
    assert len(request_sizes) <= 6
