"""Speed, memory and accuracy of the detector."""

from functools import partial
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import soundfile
from scipy.signal import butter, sosfilt

import distcachalot as dc
from benchmarks import data
from benchmarks.data import SAMPLE_RATE_HZ
from benchmarks.dive_surveys import MATCH_TOLERANCE_SECONDS, SCENARIOS, simulate_scenario
from benchmarks.measure import measure_cpu_seconds, measure_script
from benchmarks.tables import print_header, print_row
from distcachalot.core.times import to_seconds
from distcachalot.detection.extraction import ExtractionWindow
from distcachalot.io.audio import ContiguousSegment

_MIN_SNR_DB = 15
_SHORT_FILE_SECONDS = 2
_DISTINCT_SHORT_FILE_COUNT = 3000
_DETECTION_SCRIPT = """
dc.detect({audio_path!r}, store=data.reset_directory("detect-store") / "clicks.zarr")
"""


def measure_speed() -> None:
    """Print the CPU time for an hour of audio, the peak memory, and the CPU time per short file."""
    directory = data.reset_directory("detect")
    source_paths = sorted(data.prepare_kernel_survey().glob("audio/*"))
    audio = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in source_paths])
    for minutes in (10, 60, 120):
        sample_count = minutes * 60 * SAMPLE_RATE_HZ
        soundfile.write(directory / f"{minutes}.wav", audio[:sample_count], SAMPLE_RATE_HZ)

    with dask.config.set(num_workers=1):
        baseline_seconds, detect_seconds = measure_cpu_seconds(
            partial(_read_and_filter_audio, directory / "60.wav"),
            partial(_detect_clicks, directory / "60.wav"),
        )
    print_header("Read and filter 1 h of audio (CPU s)", "detect (CPU s)", "Ratio")
    print_row(baseline_seconds, detect_seconds, detect_seconds / baseline_seconds)

    print_header("File duration (min)", "Peak memory (GB)")
    for minutes in (10, 120):
        script = _DETECTION_SCRIPT.format(audio_path=str(directory / f"{minutes}.wav"))
        print_row(minutes, measure_script(script).peak_memory_gb)

    print_header(f"Files of {_SHORT_FILE_SECONDS} s", "CPU time (s)", "CPU time per file (ms)")
    for file_count in (500, 5000):
        source = _write_short_files(audio, file_count)
        (seconds,) = measure_cpu_seconds(partial(_detect_clicks, source), repeat_count=1)
        print_row(file_count, seconds, 1000 * seconds / file_count)
    data.reset_directory("detect")
    data.reset_directory("detect-many")


def _read_and_filter_audio(path: Path) -> None:
    highpass_sections = butter(4, 3000, "highpass", fs=SAMPLE_RATE_HZ, output="sos")
    sosfilt(highpass_sections, soundfile.read(path)[0])


def _detect_clicks(source: Path) -> None:
    dc.detect(source, store=data.reset_directory("detect-store") / "clicks.zarr")


def _write_short_files(audio: np.ndarray, file_count: int) -> Path:
    """Write excerpts of `audio` with timestamps one minute apart, and return their directory."""
    directory = data.reset_directory("detect-many")
    sample_count = _SHORT_FILE_SECONDS * SAMPLE_RATE_HZ
    for index, timestamp in enumerate(pd.date_range("2024-06-01", periods=file_count, freq="min")):
        start = index % _DISTINCT_SHORT_FILE_COUNT * sample_count
        path = directory / f"a_{timestamp:%Y%m%d_%H%M%S}.wav"
        soundfile.write(path, audio[start : start + sample_count], SAMPLE_RATE_HZ)
    return directory


def measure_accuracy() -> None:
    """Print the recall of clicks above `_MIN_SNR_DB`, and the precision for direct arrivals.

    The SNR of a click is computed at its true onset, in the same way as in the store. A detected
    buzz click counts as a false positive.
    """
    print_header("Simulated site", f"Clicks above {_MIN_SNR_DB} dB", "Recall", "Precision")
    for scenario in SCENARIOS:
        recall_masks = []
        precision_masks = []
        for directory in simulate_scenario(scenario):
            for segment in dc.find_recordings(directory).build_segments():
                is_detected, is_true_positive = _match_detections(directory, segment)
                recall_masks.append(is_detected)
                precision_masks.append(is_true_positive)
        is_detected = np.concatenate(recall_masks)
        precision = np.concatenate(precision_masks).mean()
        recall = is_detected.mean()
        print_row(scenario, f"{len(is_detected):,}", f"{recall:.1%}", f"{precision:.1%}")


def _match_detections(directory: Path, segment: ContiguousSegment) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each true click above `_MIN_SNR_DB`, and each detection, has a match."""
    hydrophone = segment.recordings[0].hydrophone
    start_time = np.datetime64(segment.recordings[0].start, "ns")
    true_clicks = pd.read_csv(directory / "true_clicks.csv", parse_dates=["time"])
    true_times = true_clicks[true_clicks.hydrophone == hydrophone].time.to_numpy("M8[ns]")
    true_seconds = to_seconds(true_times, start_time)

    window = ExtractionWindow.from_settings(segment.sample_rate, dc.DetectionSettings())
    window_starts = np.rint(true_seconds * segment.sample_rate).astype(int) - window.onset_index
    audio_windows = segment.read_windows(window_starts.tolist(), window.length)
    has_high_snr = window.extract_clicks(audio_windows)["snr"] > _MIN_SNR_DB

    detections = dc.detect(directory, store=directory / "clicks.zarr", overwrite=True)
    detected_seconds = to_seconds(detections.time.sel(hydrophone=hydrophone).values, start_time)
    is_match = np.abs(true_seconds[:, None] - detected_seconds) < MATCH_TOLERANCE_SECONDS
    return is_match.any(axis=1)[has_high_snr], is_match.any(axis=0)
