"""Output that is redirected to a stream with a legacy encoding."""

import io
import sys

import pytest

from distcachalot.cli import main
from distcachalot.cli.commands import app


def run_with_encoding(monkeypatch, encoding, *arguments):
    """Return the exit status, and stdout and stderr together."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        exit_status = main(list(arguments))
    return exit_status, stream.buffer.getvalue().decode(encoding)


@pytest.mark.parametrize(("encoding", "expected_angle"), [("ascii", "180 deg"), ("cp1252", "180°")])
def test_help_of_every_command_is_readable(monkeypatch, encoding, expected_angle):
    help_texts = {}
    for name in (name for name in app if not name.startswith("-")):
        exit_status, help_texts[name] = run_with_encoding(monkeypatch, encoding, name, "--help")
        assert exit_status == 0
        assert "\\u" not in help_texts[name]
    assert "(lambda)" in help_texts["train"]
    assert expected_angle in help_texts["train"]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_file_name_is_escaped(monkeypatch, tmp_path, encoding):
    exit_status, output = run_with_encoding(monkeypatch, encoding, "info", f"{tmp_path}/鯨.zarr")
    assert exit_status == 2
    assert "\\u9be8.zarr does not exist" in output
