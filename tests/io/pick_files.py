"""Writers of PAMGuard's files and Raven's tables."""

import sqlite3
import struct
from contextlib import closing

import numpy as np
import pandas as pd

from tests.helpers import get_click_seconds, synthesize_click_audio, write_audio

NOON = pd.Timestamp("2024-06-01T12:00")
OLD_TABLE = "Click_Detector_OfflineClicks"
NEW_TABLE = "Click_Detector_OfflineEvents_Children"


def write_recordings(directory, onsets_by_start, duration_seconds=2, hydrophone="A"):
    """Write one file per start, which is in seconds after noon. Return the paths."""
    return [
        write_audio(
            directory / f"{hydrophone}_{NOON + pd.Timedelta(seconds=start):%Y%m%d_%H%M%S}.wav",
            synthesize_click_audio(onsets, duration_seconds, seed=start),
        )
        for start, onsets in onsets_by_start.items()
    ]


def get_seconds_by_pick(clicks):
    """Return each pick's time after noon, rounded to 10 ms."""
    seconds = get_click_seconds(clicks, NOON).round(2).tolist()
    return dict(zip(clicks.pick.values, seconds, strict=True))


def write_lines(path, *rows, separator="\t"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{separator.join(map(str, row))}\n" for row in rows))
    return path


def write_raven_table(path, rows, extra_headings=()):
    """Each of `rows` is a selection number, a begin time, and the cells of `extra_headings`."""
    headings = ["Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)"]
    lines = [
        [number, view, 1, f"{seconds:.4f}", f"{seconds + 0.01:.4f}", 2000, *cells]
        for number, seconds, *cells in rows
        for view in ("Waveform 1", "Spectrogram 1")
    ]
    return write_lines(path, [*headings, *extra_headings], *lines)


def pack_chunk(chunk_type, content):
    return struct.pack(">ii", 8 + len(content), chunk_type) + content


def pack_strings(*strings):
    return b"".join(struct.pack(">h", len(string)) + string.encode() for string in strings)


def pack_binary_file(
    seconds,
    file_version=6,
    module=("Click Detector", "Clicks"),
    channel_bitmap=1,
    start_seconds=0,
    counted_rate=0,
):
    """Return a file with a click at each of `seconds` after noon, and with UIDs from 101.

    The start samples count from `start_seconds`, at `counted_rate` in Hz.
    """
    noon_milliseconds = NOON.value // 10**6
    header = (
        struct.pack(">i12s", file_version, b"PAMGUARDDATA")
        + pack_strings("2.02", "CORE")
        + struct.pack(">q16x", noon_milliseconds + 1000 * start_seconds)
        + pack_strings(module[0], "Sperm whales", module[1])
    )
    module_version = 4 if file_version > 3 else 2
    # As in PAMGuard, the header's length excludes its last field.
    chunks = [pack_chunk(-1, header), bytes(4), pack_chunk(-3, struct.pack(">i4x", module_version))]
    for uid, second in enumerate(seconds, 101):
        sample = round((second - start_seconds) * counted_rate)
        data = struct.pack(">ihihhf4b", 1, 0, 0, 0, 0, 1.0, 0, 127, -90, 0)
        if module_version < 4:
            data = struct.pack(">qi", sample, channel_bitmap) + data
        fields = {
            0: b"",
            2: struct.pack(">8xi", channel_bitmap),
            3: struct.pack(">hq8xh8x", 0x148, uid, 2),
            6: struct.pack(">hiqqi", 0x3D, channel_bitmap, uid, sample, 4),
        }[file_version]
        time = struct.pack(">q", noon_milliseconds + round(1000 * second))
        chunks.append(pack_chunk(1000, time + fields + struct.pack(">i", len(data)) + data))
    return b"".join([*chunks, pack_chunk(-4, bytes(4)), pack_chunk(-2, bytes(56))])


def write_binary_file(path, seconds, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack_binary_file(seconds, **options))
    return path


def build_click_rows(seconds, first_uid=101):
    """Return the rows of a table of PAMGuard's offline clicks."""
    times = NOON + pd.to_timedelta(np.array(seconds, float), unit="s")
    return pd.DataFrame(
        {
            "Id": 1 + np.arange(len(times)),
            "UID": first_uid + np.arange(len(times)),
            "UTC": times.strftime("%Y-%m-%d %H:%M:%S.%f  "),
            "PCTime": "2025-01-01 00:00:00.000",
            "ChannelBitmap": 1,
            "parentUID": 1,
            "LongDataName": "Click Detector, Clicks   ",
        }
    )


def write_database(path, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        for name, rows in tables.items():
            rows.to_sql(name, database, index=False)
    return path
