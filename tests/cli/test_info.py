"""The `info` command's table of recordings."""

from pathlib import Path

import numpy as np

from tests.helpers import SAMPLE_RATE_HZ
from tests.io.audio_files import pack_harp_chunk, pack_wav


def test_file_with_several_segments_counts_once(run_cli):
    segments = [(start, SAMPLE_RATE_HZ) for start in (0, 900, 1800)]
    samples = np.zeros((3 * SAMPLE_RATE_HZ, 1), np.int16)
    Path("A_240601_120000.x.wav").write_bytes(pack_wav(samples, leader=pack_harp_chunk(segments)))
    header, row = run_cli("info", ".").stdout.splitlines()[-2:]
    assert header.endswith("Files Rate (Hz)")
    assert row.split()[-2:] == ["1", str(SAMPLE_RATE_HZ)]
