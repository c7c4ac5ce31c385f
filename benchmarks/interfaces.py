"""Start-up time, and time and memory of every command, stage function and estimator."""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import distcachalot as dc
from benchmarks import data
from benchmarks.measure import measure_command, measure_process, read_peak_memory_gb, time_call
from benchmarks.models import prepare_model_path
from benchmarks.tables import print_header, print_row

ResourceUsage = dict[str, tuple[float, float]]  # wall seconds and peak GB, by interface name

_SURVEY_SIZES = {
    "small": {"whales": 4, "minutes": 2, "hydrophones": 2},
    "large": {"whales": 12, "minutes": 20, "hydrophones": 4},
}
_BASELINE_IMPORTS = "import distributed, xarray, sklearn"
_STARTUP_REPEAT_COUNT = 4


def measure_startup_time() -> None:
    """Print the minimum wall time of short commands, relative to importing the dependencies."""
    directory = data.reset_directory("start-up")
    model_path = prepare_model_path()
    source_path = min(data.prepare_test_survey().glob("audio/*"))
    audio, sample_rate = soundfile.read(source_path, frames=30 * data.SAMPLE_RATE_HZ)
    audio_path = directory / "a.wav"
    soundfile.write(audio_path, audio, sample_rate)

    wall_seconds = []
    for repeat_index in range(_STARTUP_REPEAT_COUNT):
        output_path = directory / f"{repeat_index}.csv"
        measurements = [
            measure_process(sys.executable, "-c", _BASELINE_IMPORTS),
            measure_command("--help"),
            measure_command("locate", model_path, audio_path, "-o", output_path),
        ]
        wall_seconds.append([measurement.wall_seconds for measurement in measurements])
    min_seconds = np.min(wall_seconds, axis=0)
    print_header("Warm start", "Wall time (s)", "Ratio to imports")
    names = (_BASELINE_IMPORTS, "--help", "locate on 30 s of audio")
    for name, seconds in zip(names, min_seconds, strict=True):
        print_row(name, seconds, seconds / min_seconds[0])


def measure_interfaces() -> None:
    """Print the wall time and the peak memory of each interface on a small and a large survey.

    Commands include their start-up. Functions share this process, and run without a cluster.
    """
    small_usage = _measure_commands("small") | _measure_functions("small")
    large_usage = _measure_commands("large") | _measure_functions("large")
    print_header("Interface", "Small (s)", "Small (GB)", "Large (s)", "Large (GB)")
    for name in small_usage:
        print_row(name, *small_usage[name], *large_usage[name])


def _measure_commands(size_name: str) -> ResourceUsage:
    directory = data.reset_directory(f"interfaces-{size_name}")
    survey_directory = directory / "survey"
    store_path = directory / "clicks.zarr"
    run_directory = directory / "run"
    waveforms_path = directory / "waveforms.npz"
    estimates_path = directory / "estimates.csv"
    size_flags = [f"--{name}={value}" for name, value in _SURVEY_SIZES[size_name].items()]
    hydrophone_flags = ["--hydrophones", survey_directory / "hydrophones.csv"]
    site_flags = [*hydrophone_flags, "--sound-speed", survey_directory / "profile.csv"]
    command_arguments: dict[str, list[object]] = {
        "simulate": [survey_directory, "--seed", 5000, *size_flags],
        "detect": [survey_directory, "-o", store_path],
        "multilaterate": [store_path, *site_flags, "-o", directory / "array.csv"],
        "label --multipath": [store_path, *site_flags],
        "label": [store_path, "--track", survey_directory / "track.csv", *hydrophone_flags],
        "info": [store_path],
        "import": [waveforms_path, "-o", directory / "imported.zarr"],
        "patches": [store_path, "-o", directory / "patches.zarr", "--patches-per-click", 200],
        "train": [store_path, "-o", run_directory],
        "sweep": [store_path, "-o", directory / "sweep", "--mu", 1, 3, "--atoms", 128],
        "locate": [run_directory, survey_directory, "-o", estimates_path],
        "locate --hydrophones": [
            site_flags[1],
            run_directory,
            survey_directory,
            *site_flags[2:],
            "-o",
            directory / "fused.csv",
        ],
        "evaluate": [
            run_directory,
            "--clicks",
            store_path,
            *site_flags,
            "-o",
            directory / "scores",
        ],
        "multipath": [survey_directory, *site_flags, "-o", directory / "multipath.csv"],
        "track": [estimates_path, "-o", directory / "tracked.csv"],
    }
    usage = {}
    for name, arguments in command_arguments.items():
        if name == "import":
            waveforms = dc.open_clicks(store_path).waveform.values
            np.savez(waveforms_path, waveform=waveforms, sample_rate=data.SAMPLE_RATE_HZ)
        measurement = measure_command(*name.split(), *arguments)
        usage[f"command `{name}`"] = (measurement.wall_seconds, measurement.peak_memory_gb)
    print(f"The {size_name} input has {dc.open_clicks(store_path).sizes['click']:,} clicks.")
    return usage


def _measure_functions(size_name: str) -> ResourceUsage:
    """Measure the Python interfaces on the survey that `_measure_commands` wrote."""
    survey_directory = data.WORK_DIRECTORY / f"interfaces-{size_name}" / "survey"
    track_path = survey_directory / "track.csv"
    hydrophones_path = survey_directory / "hydrophones.csv"
    profile_path = survey_directory / "profile.csv"
    usage = {}

    def measure_call(name: str, function: Callable[[], Any]) -> Any:
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak resident set size
        result, seconds = time_call(function)
        usage[f"`{name}`"] = (seconds, read_peak_memory_gb(os.getpid()))
        return result

    clicks = measure_call("detect", lambda: dc.detect(survey_directory).compute())
    clicks = measure_call("label", partial(dc.label, clicks, track_path, hydrophones_path))
    measure_call(
        "locate_by_multipath",
        partial(dc.locate_by_multipath, clicks, hydrophones_path, sound_speed=profile_path),
    )
    patch_dataset = measure_call("sample_patches", partial(dc.sample_patches, clicks))
    dictionary = measure_call("learn_dictionary", partial(dc.learn_dictionary, patch_dataset))
    features = measure_call("encode", lambda: dc.encode(clicks, dictionary).compute())
    measure_call("cross_validate", partial(dc.cross_validate, features))
    model = measure_call("train", partial(dc.train, clicks))
    estimates = measure_call("locate", partial(dc.locate, model, clicks))
    site = {"hydrophones": hydrophones_path, "sound_speed": profile_path}
    measure_call("locate(hydrophones=)", partial(dc.locate, model, clicks, **site))
    measure_call("evaluate", partial(dc.evaluate, model, clicks, **site))
    measure_call("multilaterate", partial(dc.multilaterate, clicks, **site))
    measure_call("track", partial(dc.track, estimates))

    patches = patch_dataset.patches.values
    learner = dc.DictionaryLearner(n_jobs=2)
    measure_call("DictionaryLearner.fit", partial(learner.fit, patches))
    measure_call("lasso", partial(dc.lasso, patches, learner.components_))
    waveforms = clicks.waveform.values
    encoder = dc.ClickEncoder(onset_sample=700, n_jobs=2)
    measure_call("ClickEncoder.fit", partial(encoder.fit, waveforms))
    measure_call("ClickEncoder.transform", partial(encoder.transform, waveforms))
    return usage
