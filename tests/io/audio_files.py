"""Builders of audio files with given headers, and readers of what is found in them."""

import io
import struct

import numpy as np
import pandas as pd
import soundfile

import distcachalot as dc
from tests.helpers import SAMPLE_RATE_HZ, write_audio

NOON = pd.Timestamp("2024-06-01 12:00")


def draw_samples(frame_count, channel_count=1, seed=0):
    return np.random.default_rng(seed).integers(-20_000, 20_000, (frame_count, channel_count), "i2")


def encode_audio(samples, audio_format="WAV", subtype="PCM_16", **options):
    stream = io.BytesIO()
    soundfile.write(stream, samples, SAMPLE_RATE_HZ, subtype, format=audio_format, **options)
    return bytearray(stream.getvalue())


def pack_chunk(identifier, content, declared_size=None):
    size = len(content) if declared_size is None else declared_size
    return identifier + struct.pack("<I", size) + content + bytes(len(content) % 2)


def pack_wav(samples, declared_size=None, leader=b"", trailer=b"", sample_rate=SAMPLE_RATE_HZ):
    """Return 16-bit `samples` between other chunks. The RIFF size follows `declared_size`."""
    frame_size = 2 * samples.shape[1]
    fields = 1, samples.shape[1], sample_rate, frame_size * sample_rate, frame_size, 16
    header = b"WAVE" + pack_chunk(b"fmt ", struct.pack("<HHIIHH", *fields)) + leader
    body = header + pack_chunk(b"data", samples.astype("<i2").tobytes(), declared_size) + trailer
    riff_size = len(body) if declared_size is None else len(header) + 8 + declared_size
    return b"RIFF" + struct.pack("<I", riff_size % 2**32) + body


def pack_harp_chunk(segments, channel_count=1, version=1, sample_rate=SAMPLE_RATE_HZ):
    """Return the chunk for (seconds after `NOON`, frame count) pairs. None is an unused entry."""
    per_channel = bytes(4 * channel_count if version == 2 else 0)
    content = bytes([version]).ljust(36, b" ") + struct.pack("<H18x", len(segments)) + per_channel
    byte_offset = 52 + len(content) + len(segments) * (32 + len(per_channel))
    for segment in segments:
        entry = b""
        if segment:
            time = NOON + pd.Timedelta(milliseconds=round(1000 * segment[0]))
            byte_count = 2 * channel_count * segment[1]
            entry = bytes([time.year - 2000, *time.timetuple()[1:6]]) + struct.pack(
                "<HIIII", time.microsecond // 1000, byte_offset, byte_count, 0, sample_rate
            )
            byte_offset += byte_count
        content += entry.ljust(32, b"\0") + per_channel
    return pack_chunk(b"harp", content)


def write_excerpts(directory, audio, spans, sample_rate=SAMPLE_RATE_HZ, hydrophone="H1"):
    """Write each (start, stop) span of `audio`, in seconds, with a name in whole seconds."""
    return [
        write_audio(
            directory / f"{hydrophone}_{NOON + pd.Timedelta(seconds=start):%Y%m%d_%H%M%S}.wav",
            audio[round(start * sample_rate) : round(stop * sample_rate)],
            sample_rate,
        )
        for start, stop in np.round(spans, 6)
    ]


def read_all_samples(deployment):
    """Return the samples of all segments, in order, scaled to the range of 16 bits."""
    segments = deployment.build_segments()
    return 2**15 * np.concatenate([item.read_samples(0, item.stop_sample) for item in segments])


def list_segment_spans(sources, **options):
    """Return the start and end of each contiguous segment, in seconds after `NOON`."""
    return [
        tuple(
            round((time - NOON.value) / 1e9, 6)
            for time in (segment.recordings[0].start, segment.recordings[-1].end)
        )
        for segment in dc.find_recordings(sources, **options).build_segments()
    ]


def sum_effort_seconds(clicks):
    return (clicks.searched_end - clicks.searched_start).values.sum() / np.timedelta64(1, "s")
