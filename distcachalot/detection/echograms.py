"""Echograms: the level in the seconds after each click, for finding echoes without the audio."""

from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from distcachalot.settings import DetectionSettings

BIN_SECONDS = 0.002
BIN_COUNT = 3072
# In deeper water, the seabed-surface echo of a whale overhead arrives after the last bin.
MAX_WATER_DEPTH_METRES = 4500

NO_AUDIO_CODE = 0
_NOISE_CODE = 32
_MAX_CODE = 255
_DB_PER_CODE = 0.25

_MAX_ECHO_HZ = 16_000.0  # absorption removes most of a distant echo above this
_MAX_LOW_EDGE_FRACTION = 0.3  # of the sample rate
_MAX_HIGH_EDGE_FRACTION = 0.45
_CELL_FRAME_COUNT = 1000  # noise is estimated per cell, so results do not depend on chunking
_CELL_BATCH_SIZE = 16
_NOISE_QUANTILE = 0.4  # frames up to this quantile of power give the noise spectrum


def decode_levels(codes: np.ndarray) -> np.ndarray:
    """Convert level codes to dB above the noise, with NaN where there was no audio."""
    levels_db = (codes.astype(np.float32) - _NOISE_CODE) * _DB_PER_CODE
    return np.where(codes == NO_AUDIO_CODE, np.float32(np.nan), levels_db)


def compute_echograms(
    read_audio: Callable[[int, int], np.ndarray],
    sample_rate: int,
    onsets: np.ndarray,
    settings: DetectionSettings,
) -> np.ndarray:
    """Compute level codes of shape (click, BIN_COUNT), with the noise whitened.

    Parameters
    ----------
    read_audio : callable
        Takes a start index and a sample count. Returns samples that are NaN outside the recording.
    sample_rate : int
        In Hz.
    onsets : numpy.ndarray
        Increasing sample indices.
    settings : DetectionSettings
        Gives the frequency band.
    """
    hop_length = round(BIN_SECONDS * sample_rate)
    bin_samples = onsets[:, None] + np.arange(BIN_COUNT) * (BIN_SECONDS * sample_rate)
    frame_indices = np.rint(bin_samples / hop_length).astype(np.int64)
    first_cells = frame_indices[:, 0] // _CELL_FRAME_COUNT
    last_cells = frame_indices[:, -1] // _CELL_FRAME_COUNT

    # Consecutive clicks whose echograms share cells form a run, which is encoded once.
    run_starts = np.r_[0, np.flatnonzero(first_cells[1:] > last_cells[:-1]) + 1]
    run_stops = [*run_starts[1:], len(onsets)]
    echograms = np.empty(frame_indices.shape, np.uint8)
    for start, stop in zip(run_starts, run_stops, strict=True):
        first_cell = first_cells[start]
        stop_cell = last_cells[stop - 1] + 1
        cell_codes = []
        for batch_start in range(first_cell, stop_cell, _CELL_BATCH_SIZE):
            cell_count = min(_CELL_BATCH_SIZE, stop_cell - batch_start)
            cells = _read_cells(read_audio, batch_start, cell_count, hop_length)
            cell_codes += [_encode_cell(frames, sample_rate, settings) for frames in cells]
        run_frame_indices = frame_indices[start:stop] - first_cell * _CELL_FRAME_COUNT
        echograms[start:stop] = np.concatenate(cell_codes)[run_frame_indices]
    return echograms


def _read_cells(
    read_audio: Callable[[int, int], np.ndarray], first_cell: int, cell_count: int, hop_length: int
) -> np.ndarray:
    """Return half-overlapping frames with shape (cell, frame, sample)."""
    first_frame = first_cell * _CELL_FRAME_COUNT
    frame_count = cell_count * _CELL_FRAME_COUNT
    audio = read_audio((first_frame - 1) * hop_length, (frame_count + 1) * hop_length)
    frames = sliding_window_view(audio, 2 * hop_length)[::hop_length]
    return frames.reshape(-1, _CELL_FRAME_COUNT, 2 * hop_length)


def _encode_cell(frames: np.ndarray, sample_rate: int, settings: DetectionSettings) -> np.ndarray:
    """Return the level code of each frame: its in-band power, whitened by the noise spectrum."""
    frame_length = frames.shape[1]
    low_hz = min(settings.low_hz, _MAX_LOW_EDGE_FRACTION * sample_rate)
    max_high_hz = _MAX_HIGH_EDGE_FRACTION * sample_rate
    high_hz = min(settings.high_hz, max(_MAX_ECHO_HZ, 2 * low_hz), max_high_hz)
    first_bin = int(low_hz * frame_length / sample_rate)
    stop_bin = max(int(high_hz * frame_length / sample_rate), first_bin + 1)

    taper = np.hanning(frame_length + 1)[:-1].astype(np.float32)
    transforms = scipy.fft.rfft(frames * taper)[:, first_bin:stop_bin]
    spectra = transforms.real**2 + transforms.imag**2
    powers = spectra.sum(axis=1)
    has_audio = powers > 0  # neither NaN nor digital silence
    codes = np.full(len(frames), NO_AUDIO_CODE, np.uint8)
    if not has_audio.any():
        return codes

    spectra = spectra[has_audio]
    powers = powers[has_audio]
    max_noise_power = np.sort(powers)[int(_NOISE_QUANTILE * len(powers))]
    noise_spectrum = spectra[powers <= max_noise_power].mean(axis=0)
    noise_peak = noise_spectrum.max()
    whitening_weights = noise_peak / np.maximum(noise_spectrum, 1e-6 * noise_peak)
    levels_db = 10 * np.log10(np.einsum("fb,b->f", spectra, whitening_weights))
    levels_db -= np.sort(levels_db)[len(levels_db) // 2]
    codes[has_audio] = np.rint(levels_db / _DB_PER_CODE + _NOISE_CODE).clip(1, _MAX_CODE)
    return codes
