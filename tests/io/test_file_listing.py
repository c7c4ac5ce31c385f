"""Directories with symbolic links, or with subdirectories that cannot be listed."""

import errno
import os

import pytest

import distcachalot as dc
from distcachalot.io import file_access
from tests.helpers import write_audio
from tests.io.audio_files import draw_samples


@pytest.fixture
def audio_directory(tmp_path):
    write_audio(tmp_path / "audio" / "east" / "20240601_120000.wav", draw_samples(100))
    write_audio(tmp_path / "disk" / "20240601_120000.wav", draw_samples(100, seed=1))
    return tmp_path / "audio"


def list_hydrophones(sources):
    return [recording.hydrophone for recording in dc.find_recordings(sources).recordings]


def test_links_to_directories_and_files_are_followed(audio_directory):
    (audio_directory / "west").symlink_to(audio_directory.parent / "disk")
    linked_path = write_audio(audio_directory.parent / "other.wav", draw_samples(100, seed=2))
    (audio_directory / "north_20240601_120000.wav").symlink_to(linked_path)
    assert list_hydrophones(audio_directory) == ["east", "north", "west"]


def test_file_reached_twice_counts_once_and_loops_end(audio_directory):
    (audio_directory / "alias").symlink_to("east")
    (audio_directory / "east" / "loop").symlink_to(audio_directory)
    (audio_directory / "parent").symlink_to("..")
    for name in "latest.wav", "a_20240601_120000.wav":
        (audio_directory / name).symlink_to("east/20240601_120000.wav")
    assert list_hydrophones([audio_directory, audio_directory / "alias"]) == ["east"]


@pytest.mark.parametrize(("name", "target"), [("west", "unmounted"), ("a.wav", "a.wav")])
def test_dangling_link_is_a_fault(audio_directory, name, target):
    (audio_directory / name).symlink_to(target)
    assert (
        f"symbolic link to {target},"
        in dc.find_recordings(audio_directory).faults[str(audio_directory / name)]
    )


def test_subdirectory_that_cannot_be_listed_raises_os_error(audio_directory, monkeypatch):
    scan_directory = os.scandir

    def scan_or_deny(path):
        if str(path).endswith(("locked", "lost+found")):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scan_directory(path)

    monkeypatch.setattr(file_access, "_RETRY_DELAYS_SECONDS", ())
    monkeypatch.setattr(os, "scandir", scan_or_deny)
    (audio_directory / "lost+found").mkdir()
    assert list_hydrophones(audio_directory) == ["east"]
    (audio_directory / "locked").mkdir()
    with pytest.raises(PermissionError, match="locked"):
        dc.find_recordings(audio_directory)
