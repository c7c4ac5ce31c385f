"""I/O errors on local files are retried, and never recorded as faults of a file."""

import errno
import io
import os
import sys

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal
from upath import UPath

import distcachalot as dc
from distcachalot.io import file_access
from tests.helpers import synthesize_click_audio, write_audio

ONSETS_SECONDS = [0.5, 1.71, 2.8, 4.13]


class UnreadableFile(io.FileIO):
    """A file whose reads fail, in libsndfile as well, because its descriptor is write-only."""

    def __init__(self, path):
        super().__init__(os.open(path, os.O_WRONLY), "wb")

    def read(self, byte_count=-1):
        raise OSError(errno.EIO, os.strerror(errno.EIO))


@pytest.fixture(autouse=True)
def zero_retry_delays(monkeypatch):
    monkeypatch.setattr(file_access, "_RETRY_DELAYS_SECONDS", (0, 0))


def write_click_audio(path, subtype="PCM_16"):
    return write_audio(path, synthesize_click_audio(ONSETS_SECONDS, 5), subtype=subtype)


def inject_read_errors(monkeypatch, audio_path, failure_count):
    """Make the next `failure_count` streams of `audio_path` unreadable."""
    path_type = type(UPath(audio_path))
    open_path = path_type.open
    remaining_failures = iter(range(failure_count))

    def open_with_errors(path, *arguments, **options):
        if str(path) == str(audio_path) and next(remaining_failures, None) is not None:
            return UnreadableFile(audio_path)
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(path_type, "open", open_with_errors)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("stage", ["header", "samples"])
def test_transient_read_error_does_not_change_clicks(tmp_path, monkeypatch, suffix, stage):
    path = write_click_audio(tmp_path / f"a.{suffix}")
    expected_waveforms = dc.detect(path).waveform.values
    source = path if stage == "header" else dc.find_recordings(path)
    inject_read_errors(monkeypatch, path, failure_count=2)
    clicks = dc.detect(source)
    assert not clicks.faulty_file.size
    assert_array_equal(clicks.waveform, expected_waveforms)


@pytest.mark.parametrize("stage", ["header", "samples"])
def test_persistent_read_error_raises_os_error(tmp_path, monkeypatch, stage):
    path = write_click_audio(tmp_path / "a.wav")
    source = path if stage == "header" else dc.find_recordings(path)
    inject_read_errors(monkeypatch, path, failure_count=sys.maxsize)
    with pytest.raises(OSError, match=r"a\.wav") as exception_info:
        dc.detect(source)
    assert exception_info.value.errno == errno.EIO


def raise_system_error(sound_file, *arguments, **options):
    raise soundfile.LibsndfileError(2)  # SF_ERR_SYSTEM


def read_one_frame(sound_file, frame_count, dtype, **options):
    return np.zeros((1, sound_file.channels), dtype)


@pytest.mark.parametrize("read_frames", [raise_system_error, read_one_frame])
def test_libsndfile_failure_on_unmodified_file_raises_os_error(tmp_path, monkeypatch, read_frames):
    path = write_click_audio(tmp_path / "a.wav")
    monkeypatch.setattr(soundfile.SoundFile, "read", read_frames)
    with pytest.raises(OSError, match=r"a\.wav") as exception_info:
        dc.detect(path)
    assert exception_info.value.errno == errno.EIO


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def change_modification_time(path):
    os.utime(path, (0, 0))


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize(
    ("modify_file", "expected_errno"),
    [
        (os.remove, errno.ENOENT),
        (truncate_file, errno.ESTALE),
        (change_modification_time, errno.ESTALE),
    ],
)
def test_modification_after_header_raises_os_error(tmp_path, suffix, modify_file, expected_errno):
    path = write_click_audio(tmp_path / f"a.{suffix}")
    deployment = dc.find_recordings(path)
    modify_file(path)
    with pytest.raises(OSError, match=path.name) as exception_info:
        dc.detect(deployment)
    assert exception_info.value.errno == expected_errno


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "aiff"])
def test_truncated_uncompressed_file_is_searched_to_its_end(tmp_path, suffix, subtype):
    path = write_click_audio(tmp_path / f"a.{suffix}", subtype)
    truncate_file(path)
    clicks = dc.detect(path)
    assert clicks.sizes["click"] == 2
    assert "truncated: only its first 2.5 s" in clicks.fault_cause.item()
