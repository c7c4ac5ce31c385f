"""Simulated echoes compared with those of a real whale on the same track."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from scipy.ndimage import uniform_filter1d

import distcachalot as dc
from benchmarks import data
from benchmarks.multipath import read_real_hydrophones
from benchmarks.tables import print_header, print_row
from distcachalot.detection.echograms import BIN_SECONDS, decode_levels
from distcachalot.report.style import create_panels

_WHALE_COUNT = 9
_ECHO_PATHS = ["S", "BS"]
_PLOTTED_BIN_COUNT = 1500
_SMOOTHING_BIN_COUNT = 3
_PRE_ARRIVAL_BIN_COUNT = 10
_POST_ARRIVAL_BIN_COUNT = 40


def compare_echograms() -> None:
    """Print the level and duration of each arrival in the median echogram, and plot echograms."""
    real_directory, profile_path = data.get_real_paths()
    hydrophones = read_real_hydrophones(real_directory)
    track = pd.read_csv(real_directory / "track.csv")
    all_real_clicks = dc.detect(real_directory).compute()
    headings = [f"{path} ({unit})" for path in ("Direct", *_ECHO_PATHS) for unit in ("dB", "ms")]
    print_header("Hydrophone", "Data", *headings)
    figure, panels = create_panels(2, len(hydrophones), 4.5, sharex=True)
    for column, hydrophone in enumerate(hydrophones.itertuples()):
        name = hydrophone.hydrophone
        real_clicks = all_real_clicks.sel(hydrophone=name)
        real_arrivals = _measure_arrivals(real_clicks, hydrophones, profile_path)
        print_row(name, "real", *(f"{value:.0f}" for value in real_arrivals))
        _plot_echograms(panels[0, column], real_clicks, f"{name}, real")

        simulated_arrivals = []
        for seed in range(_WHALE_COUNT):
            directory = _simulate_track(track, hydrophone, profile_path, seed)
            clicks = dc.detect(directory).compute()
            simulated_hydrophones = pd.read_csv(directory / "hydrophones.csv")
            arrivals = _measure_arrivals(clicks, simulated_hydrophones, profile_path)
            simulated_arrivals.append(arrivals)
        median_arrivals = np.median(simulated_arrivals, axis=0)
        print_row(name, "simulated", *(f"{value:.0f}" for value in median_arrivals))
        _plot_echograms(panels[1, column], clicks, f"{name}, simulated")
    figure.savefig(data.WORK_DIRECTORY / "echograms.png", dpi=150)


def _simulate_track(track: pd.DataFrame, hydrophone: Any, profile_path: Path, seed: int) -> Path:
    """Simulate `track` at `hydrophone`, a row of the hydrophone table, and return the directory."""
    directory = data.reset_directory("replay")
    dc.simulate(
        directory,
        track=track.assign(x=track.x - hydrophone.x, y=track.y - hydrophone.y),
        sound_speed=profile_path,
        hydrophones=1,
        water_depth=hydrophone.water_depth,
        seed=seed,
    )
    return directory


def _measure_arrivals(
    clicks: xr.Dataset, hydrophones: pd.DataFrame, profile_path: Path
) -> list[float]:
    """Return each arrival's peak in dB above the noise, and its energy over peak power in ms."""
    estimates = dc.locate_by_multipath(clicks, hydrophones, sound_speed=profile_path)
    echo_delays = estimates.predicted_delay.sel(path=_ECHO_PATHS).median("click").values
    powers = 10 ** (decode_levels(clicks.echogram.values) / 10)  # relative to the noise
    median_powers = uniform_filter1d(np.nanmedian(powers, axis=0), _SMOOTHING_BIN_COUNT)
    measurements = []
    for arrival_bin in (np.r_[0, echo_delays] / BIN_SECONDS).astype(int):
        start = max(arrival_bin - _PRE_ARRIVAL_BIN_COUNT, 0)
        arrival_powers = median_powers[start : arrival_bin + _POST_ARRIVAL_BIN_COUNT]
        signal_powers = arrival_powers - 1
        peak_db = 10 * np.log10(arrival_powers.max())
        duration_ms = 1000 * BIN_SECONDS * signal_powers.sum() / signal_powers.max()
        measurements += [peak_db, duration_ms]
    return measurements


def _plot_echograms(axes: Axes, clicks: xr.Dataset, title: str) -> None:
    levels = np.nan_to_num(decode_levels(clicks.echogram.values[:, :_PLOTTED_BIN_COUNT]))
    image = uniform_filter1d(levels, _SMOOTHING_BIN_COUNT)
    extent = (0, _PLOTTED_BIN_COUNT * BIN_SECONDS, len(image), 0)
    axes.imshow(image, vmin=0, vmax=10, aspect="auto", extent=extent)
    axes.set(title=title, xlabel="Delay (s)", ylabel="Click")
