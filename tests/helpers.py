"""Command runners and generators of test data."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import soundfile
import xarray as xr

import distcachalot as dc
from distcachalot.core.times import to_seconds

SAMPLE_RATE_HZ = 48000
SMALL_SETTINGS = {
    "atoms": 32,
    "patches": 8000,
    "passes": 2,
    "patches_per_click": 200,
    "c_grid": (0.1, 10.0),
}
CLI_COMMAND = [sys.executable, "-m", "distcachalot"]
PNG_SIGNATURE = b"\x89PNG"

_COMMAND_TIMEOUT_SECONDS = 400
_CLICK_FREQUENCY_HZ = 7000
_CLICK_DECAY_SECONDS = 0.0003
_ECHO_DECAY_SECONDS = 0.02


class CommandResult(NamedTuple):
    """The exit status, stdout and stderr of a command."""

    exit_status: int
    stdout: str
    stderr: str

    def assert_input_error(self, *phrases):
        """Assert that the status is 2, and that stderr has `phrases` and ends in one error line."""
        assert self.exit_status == 2, self
        lines = self.stderr.splitlines()
        error_indices = [index for index, line in enumerate(lines) if line.startswith("Error: ")]
        assert error_indices == [len(lines) - 1], (
            f"Expected only the last line of stderr to start with 'Error: ':\n{self.stderr}"
        )
        assert self.stderr.count("Error:") == 1, f"Expected one 'Error:' in stderr:\n{self.stderr}"
        for phrase in phrases:
            assert phrase in self.stderr, f"Expected {phrase!r} in stderr:\n{self.stderr}"


def run_command(*arguments, **subprocess_options):
    """Run the command line in a subprocess, and assert that it prints no traceback."""
    process = subprocess.run(
        [*CLI_COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=_COMMAND_TIMEOUT_SECONDS,
        **subprocess_options,
    )
    assert "Traceback" not in process.stderr, f"Expected no traceback in stderr:\n{process.stderr}"
    return CommandResult(process.returncode, process.stdout, process.stderr)


def format_flags(settings):
    """Return the command-line arguments for the mapping `settings`."""
    arguments = []
    for name, values in settings.items():
        arguments.append(f"--{name.replace('_', '-')}")
        arguments.extend(str(value) for value in np.ravel(values))
    return arguments


def synthesize_click_audio(onsets, duration_seconds, sample_rate=SAMPLE_RATE_HZ, seed=0):
    """Return white noise with a 4 ms click at each of `onsets`, which are in seconds."""
    sample_count = round(duration_seconds * sample_rate)
    audio = 0.001 * np.random.default_rng(seed).standard_normal(sample_count)
    times = np.arange(sample_rate // 250) / sample_rate
    carrier = np.sin(2 * np.pi * _CLICK_FREQUENCY_HZ * times)
    click = 0.3 * carrier * np.exp(-times / _CLICK_DECAY_SECONDS)
    for onset in onsets:
        start = round(onset * sample_rate)
        audio[start : start + len(click)] += click
    return audio


def synthesize_multipath_audio(onsets, echoes, duration_seconds, sample_rate=SAMPLE_RATE_HZ):
    """Return clicks in noise, with a diffuse echo for each (delay in s, amplitude) in `echoes`."""
    audio = synthesize_click_audio(onsets, duration_seconds, sample_rate)
    rng = np.random.default_rng(1)
    envelope = np.exp(-np.arange(sample_rate // 10) / (_ECHO_DECAY_SECONDS * sample_rate))
    for onset in onsets:
        for delay, amplitude in echoes:
            echo = envelope * rng.standard_normal(len(envelope))
            start = round((onset + delay) * sample_rate)
            segment = audio[start : start + len(echo)]
            segment += amplitude * echo[: len(segment)]
    return audio


def draw_click_times(duration_seconds, seed=0):
    """Return random times in seconds, about 1.1 s apart, before `duration_seconds` − 1."""
    intervals = np.random.default_rng(seed).normal(1.1, 0.04, duration_seconds)
    times = np.cumsum(intervals)
    return times[times < duration_seconds - 1]


def write_audio(path, audio, sample_rate=SAMPLE_RATE_HZ, subtype="PCM_16"):
    """Write `audio` to `path`, creating its parent directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, audio, sample_rate, subtype)
    return path


def get_click_seconds(clicks, time_origin="1970-01-01"):
    """Return the times of `clicks` in seconds from `time_origin`."""
    return to_seconds(clicks.time.values, np.datetime64(time_origin))


def forbid_compute():
    """Return a context manager in which any Dask computation raises `AssertionError`."""

    def raise_on_compute(*_args, **_kwargs):
        raise AssertionError("Expected a lazy result, but a Dask graph was computed.")

    return dask.config.set(scheduler=raise_on_compute)


def import_arrays(directory, **arrays):
    """Write `arrays` to an .npz file in `directory`, and import that file as clicks."""
    path = directory / "cut.npz"
    np.savez(path, **{"sample_rate": SAMPLE_RATE_HZ} | arrays)
    return dc.import_clicks(path)


def create_straight_track(x, depth, duration_seconds, whale="W1"):
    """Return a track that runs north at 1.5 m/s, `x` metres east of the first hydrophone."""
    times = np.arange(duration_seconds + 1.0)
    return pd.DataFrame({"time": times, "x": x, "y": 1.5 * times, "depth": depth, "whale": whale})


def synthesize_array_clicks(track, hydrophones, clock_offsets=None, has_echoes=True, seed=0):
    """Return clicks with the exact arrival times and surface echoes of straight rays at 1500 m/s.

    Their variable `true_whale` names the source. `clock_offsets` are added by hydrophone.
    """
    rng = np.random.default_rng(seed)
    parts = []
    for whale, fixes in track.groupby("whale"):
        intervals = rng.uniform(0.7, 1.3) * rng.lognormal(0, 0.04, 2 * int(np.ptp(fixes.time)))
        times = fixes.time.min() + np.cumsum(intervals)
        times = times[times < fixes.time.max()]
        x, y, depths = (np.interp(times, fixes.time, fixes[axis]) for axis in ("x", "y", "depth"))
        for row in hydrophones.itertuples():
            distances = np.hypot(x - row.x, y - row.y)
            direct = np.hypot(distances, depths - row.depth) / 1500
            surface = np.hypot(distances, depths + row.depth) / 1500
            offset = (clock_offsets or {}).get(row.hydrophone, 0)
            columns = {"seconds": times + direct + offset, "true_range": 1500 * direct}
            columns["echo_delay"] = surface - direct if has_echoes else np.nan
            parts.append(pd.DataFrame(columns).assign(hydrophone=row.hydrophone, true_whale=whale))
    table = pd.concat(parts)
    table["time"] = (1e9 * table.pop("seconds")).to_numpy().astype("M8[ns]")
    variables = {name: ("click", column.to_numpy()) for name, column in table.items()}
    variables["waveform"] = (("click", "sample"), np.ones((len(table), 4), np.float32))
    clicks = xr.Dataset(variables, attrs={"sample_rate": SAMPLE_RATE_HZ, "kind": "clicks"})
    return clicks.set_coords(["hydrophone", "time"])


def detect_and_label(directory, **detect_options):
    """Detect the clicks in `directory`, and label them from its track.csv and hydrophones.csv."""
    clicks = dc.detect(directory, **detect_options)
    return dc.label(clicks, directory / "track.csv", directory / "hydrophones.csv")


def locate_in_survey(clicks, directory, **options):
    """Locate `clicks` by multipath, with hydrophones.csv and profile.csv from `directory`."""
    return dc.locate_by_multipath(
        clicks, directory / "hydrophones.csv", sound_speed=directory / "profile.csv", **options
    )


def read_directory_tree(directory):
    """Return the content of every file under `directory`, by relative path."""
    paths = sorted(path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
