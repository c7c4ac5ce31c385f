"""The length of an audio file comes from its content, whatever its size fields declare."""

import io
import os
import struct
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.io import wavfile

import distcachalot as dc
from tests.io.audio_files import (
    draw_samples,
    encode_audio,
    pack_chunk,
    pack_harp_chunk,
    pack_wav,
    read_all_samples,
)

SAMPLES = draw_samples(10_000)
TRAILERS = {
    "none": b"",
    "LIST": pack_chunk(b"LIST", b"INFO" + pack_chunk(b"ICMT", b"sperm whale\0")),
    "GUANO and vendor": pack_chunk(b"guan", b"GUANO|Version: 1.0\n")
    + pack_chunk(b"Vnd1", b"\7" * 9),
    "unpadded vendor": pack_chunk(b"abcd", b"odd")[:-1] + pack_chunk(b"efgh", b"odd")[:-1],
    "ID3v1": b"TAG" + b"title".ljust(125),
    "ID3v2": b"ID3\3\0\0\0\0\1\2" + b"\1" * 130,
}
VALID_FILES = [
    *(encode_audio(SAMPLES[:5000], name) for name in ("WAV", "RF64", "W64", "AIFF", "FLAC")),
    pack_wav(SAMPLES[:90], leader=pack_harp_chunk([(0, 30), (60, 30), (120, 30)])),
    pack_wav(draw_samples(90, 2), leader=pack_harp_chunk([(0, 40), (60, 50)], 2, version=2)),
]


@pytest.fixture(scope="module")
def find_in_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("headers") / "a.wav"

    def write_and_find(content):
        path.write_bytes(content)
        return dc.find_recordings(path)

    return write_and_find


def assert_complete(deployment, expected_samples=SAMPLES):
    assert not deployment.faults
    assert_array_equal(read_all_samples(deployment), expected_samples.T.ravel())


@pytest.mark.parametrize("trailer", TRAILERS)
def test_samples_are_read_without_trailer_for_any_declared_size(find_in_bytes, trailer):
    for declared_size in None, 0, 1, 4096, 19_998, 2**31 - 1, 2**32 - 1:
        assert_complete(find_in_bytes(pack_wav(SAMPLES, declared_size, trailer=TRAILERS[trailer])))


@pytest.mark.parametrize(
    "suffix", [bytes(3000), TRAILERS["LIST"][:-5], TRAILERS["LIST"] + b"\x80junk" * 9]
)
def test_padding_and_damaged_metadata_are_not_samples(find_in_bytes, suffix):
    assert_complete(find_in_bytes(pack_wav(SAMPLES) + suffix))


def test_samples_after_digital_silence_are_not_padding(find_in_bytes):
    samples = np.concatenate([np.zeros_like(SAMPLES), SAMPLES[:9]])
    assert_complete(find_in_bytes(pack_wav(samples, 100)), samples)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32"])
@pytest.mark.parametrize(
    ("audio_format", "marker", "field_offset", "field_format"),
    [
        ("WAVEX", b"data", 4, "<I"),
        ("RF64", b"ds64", 16, "<Q"),
        ("W64", b"data", 16, "<Q"),
        ("AIFF", b"SSND", 4, ">I"),
    ],
)
def test_stale_size_is_corrected_in_each_container(
    find_in_bytes, audio_format, marker, field_offset, field_format, subtype
):
    samples = draw_samples(4000, 2)
    content = encode_audio(samples, audio_format, subtype)
    for declared_size in 0, 1000:
        struct.pack_into(field_format, content, content.index(marker) + field_offset, declared_size)
        assert_complete(find_in_bytes(content), samples)


@pytest.mark.parametrize("trailer", ["none", "LIST"])
def test_size_that_wrapped_past_4_gib_is_corrected(tmp_path, trailer):
    path = tmp_path / "sparse.wav"
    with path.open("wb") as stream:
        stream.write(pack_wav(SAMPLES[:0], SAMPLES.nbytes))
        stream.seek(2**32, os.SEEK_CUR)
        stream.write(SAMPLES.tobytes() + TRAILERS[trailer])
    (segment,) = dc.find_recordings(path).build_segments()
    assert segment.stop_sample == 2**31 + len(SAMPLES)
    assert_array_equal(2**15 * segment.read_samples(2**31, len(SAMPLES)), SAMPLES[:, 0])


def test_truncation_is_reported_after_long_comment(find_in_bytes):
    comments = pack_chunk(b"LIST", b"INFO" + 20 * pack_chunk(b"ICMT", b"x" * 999 + b"\0"))
    deployment = find_in_bytes(pack_wav(SAMPLES, leader=comments)[:-2001])
    assert "truncated" in "".join(deployment.faults.values())
    assert_array_equal(read_all_samples(deployment), SAMPLES[:-1001, 0])


def test_concatenated_files_are_reported(find_in_bytes):
    deployment = find_in_bytes(2 * pack_wav(SAMPLES))
    assert "describes only its first 0.2 s" in "".join(deployment.faults.values())


@pytest.mark.parametrize("declared_count", [0, 4096])
def test_flac_with_unknown_or_stale_length_is_read(find_in_bytes, declared_count):
    content = encode_audio(SAMPLES, "FLAC")
    struct.pack_into(">I", content, 22, declared_count)
    assert_complete(find_in_bytes(content))


@pytest.mark.parametrize(("removed_bytes", "expected_count"), [(1, 8192), (5000, 4096)])
def test_truncated_flac_is_read_to_last_complete_frame(
    find_in_bytes, removed_bytes, expected_count
):
    deployment = find_in_bytes(encode_audio(SAMPLES, "FLAC")[:-removed_bytes])
    assert "truncated" in "".join(deployment.faults.values())
    assert_array_equal(read_all_samples(deployment), SAMPLES[:expected_count, 0])


def test_flac_is_read_at_any_index_without_libflac_seek(find_in_bytes, monkeypatch):
    """libFLAC's seek can loop indefinitely where the bit rate varies as much as here."""
    samples = np.zeros((1_000_000, 1), np.int16)
    samples[900_000:960_000] = draw_samples(60_000)
    (segment,) = find_in_bytes(encode_audio(samples, "FLAC")).build_segments()
    monkeypatch.delattr(soundfile.SoundFile, "seek")
    starts = [930_000, 0, 899_990, 4096 * 225, 959_000, 500_000, 995_000]
    expected = [samples[start : start + 5000, 0] for start in starts]
    assert_array_equal(2**15 * segment.read_windows(starts, 5000), expected)


@given(
    frame_count=st.integers(1, 9000),
    channel_count=st.integers(1, 3),
    encoding=st.sampled_from(
        [("FLAC", subtype, "FILE") for subtype in ("PCM_S8", "PCM_16", "PCM_24")]
        + [("WAV", subtype, "FILE") for subtype in ("PCM_U8", "PCM_24", "ULAW", "IMA_ADPCM")]
        + [("WAV", "PCM_16", "BIG"), ("AIFF", "PCM_16", "LITTLE"), ("AIFF", "PCM_S8", "FILE")]
        + [(name, "FLOAT", "FILE") for name in ("WAV", "RF64", "W64", "AIFF")]
    ),
)
def test_valid_file_equals_soundfile(find_in_bytes, frame_count, channel_count, encoding):
    audio_format, subtype, endian = encoding
    samples = draw_samples(frame_count, 1 if "ADPCM" in subtype else channel_count) / 2**15
    content = encode_audio(samples, audio_format, subtype, endian=endian)
    expected, _ = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    assert_complete(find_in_bytes(content), 2**15 * expected)


CHUNKS = st.lists(
    st.builds(pack_chunk, st.sampled_from([b"JUNK", b"Vnd1", b"wamd"]), st.binary(max_size=40)),
    max_size=3,
).map(b"".join)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@given(st.integers(1, 200), CHUNKS, CHUNKS, st.floats(0, 1))
def test_stale_wav_equals_scipy_on_valid_wav(find_in_bytes, frame_count, leader, trailer, fraction):
    samples = draw_samples(frame_count, 2)
    _, expected = wavfile.read(io.BytesIO(pack_wav(samples, None, leader, trailer)))
    declared_size = 2 * int(fraction * samples.size)
    assert_complete(find_in_bytes(pack_wav(samples, declared_size, leader, trailer)), expected)


@pytest.mark.parametrize("valid_content", VALID_FILES, ids=range(len(VALID_FILES)))
@given(
    edits=st.dictionaries(
        st.integers(0, 220), st.sampled_from([0, 1, 2, 64, 127, 255]), max_size=5
    ),
    size_bytes=st.none() | st.integers(0, 400),
)
def test_mutated_header_gives_samples_or_input_error(
    find_in_bytes, valid_content, edits, size_bytes
):
    content = bytearray(valid_content)
    for offset, value in edits.items():
        content[offset] = value
    with suppress(dc.InputError):
        for segment in find_in_bytes(content[:size_bytes]).build_segments()[:3]:
            assert np.isfinite(segment.read_samples(segment.stop_sample - 1, 1)).all()
