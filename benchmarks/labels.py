"""Labels from noisy tracks, the checks of a track against its clicks, and their cost."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

import distcachalot as dc
from benchmarks import data
from benchmarks.dive_surveys import SCENARIOS, simulate_scenario
from benchmarks.measure import measure_command
from benchmarks.tables import print_header, print_row
from distcachalot.core.track import AXES, Track
from distcachalot.io.table_writing import write_table
from distcachalot.localization.track_cleaning import clean_tracks
from distcachalot.localization.track_smoothing import smooth_track
from distcachalot.simulation.dives import find_clicking_fixes

_TUNING_WHALES = ("W001", "W003", "W005", "W007")
_FIX_INTERVALS_SECONDS = (1, 2, 5, 10, 30)
_NOISE_METRES = 10
_SURVEYS_PER_SCENARIO = 2
_CLICK_INTERVAL_SECONDS = 1.3
_TRACK_ERRORS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "None": lambda track: track,
    "80 m bias": lambda track: track.assign(x=track.x + 60, depth=track.depth + 50),
    "x and y swapped": lambda track: track.assign(x=track.y, y=track.x),
    "Depths in feet": lambda track: track.assign(depth=track.depth / 0.3048),
    "Clock 60 s ahead": lambda track: track.assign(time=track.time + pd.Timedelta("60s")),
    "Origin 700 m off": lambda track: track.assign(x=track.x + 500, y=track.y + 500),
}


def measure_label_errors() -> None:
    """Print the azimuth labels' error with noisy fixes, and the labels that exact fixes lose."""
    print_header(
        "Interval between fixes (s)",
        "Azimuths kept without noise",
        f"Azimuths kept with {_NOISE_METRES} m",
        "Their RMS error (°)",
        "Without smoothing (°)",
    )
    for interval_seconds in _FIX_INTERVALS_SECONDS:
        true, exact, checked_exact, noisy, checked_noisy = np.hstack(
            list(_label_dives(interval_seconds))
        )
        print_row(
            interval_seconds,
            f"{np.isfinite(checked_exact[np.isfinite(exact)]).mean():.1%}",
            f"{np.isfinite(checked_noisy[np.isfinite(true)]).mean():.0%}",
            np.sqrt(np.nanmean((checked_noisy - true) ** 2)),
            np.sqrt(np.nanmean((noisy - true) ** 2)),
        )


def _label_dives(interval_seconds: float) -> Iterator[np.ndarray]:
    """Yield azimuths from each dive, then from its exact and noisy fixes, raw and checked."""
    if not data.DIVES_PATH:
        raise SystemExit("This benchmark requires --dives.")
    rng = np.random.default_rng(7000)
    dives = pd.read_csv(data.DIVES_PATH)
    for _, fixes in dives[~dives.whale.isin(_TUNING_WHALES)].groupby("dive"):
        dive = Track(fixes.time.to_numpy(float), fixes[AXES].to_numpy())
        start, end = dive.times[find_clicking_fixes(dive)][[0, -1]]
        fix_times = np.arange(start, end, interval_seconds)
        click_times = np.arange(start, fix_times[-1], _CLICK_INTERVAL_SECONDS)
        receivers = np.tile([*rng.normal(0, 3000, 2), 1500], (len(click_times), 1))
        azimuths = [dive.compute_labels(click_times, receivers)["azimuth"]]
        for noise_metres in 0, _NOISE_METRES:
            noise = rng.normal(0, noise_metres, (len(fix_times), 3))
            track = Track(fix_times, dive.interpolate_positions(fix_times) + noise)
            azimuths.append(track.compute_labels(click_times, receivers)["azimuth"])
            piece_azimuths = [
                smooth_track(piece).compute_labels(click_times, receivers)["azimuth"]
                for _, piece in clean_tracks({"": track}, None, "dive").tracks
            ]
            azimuths.append(np.fmax.reduce(piece_azimuths))
        yield np.array(azimuths)


def measure_track_checks() -> None:
    """Print how often `label` refuses a track with each error, without a profile."""
    rows = []
    for scenario in SCENARIOS:
        if "group_size" in SCENARIOS[scenario]:
            continue  # clicks of simultaneous whales get no labels
        for directory in islice(simulate_scenario(scenario), _SURVEYS_PER_SCENARIO):
            clicks = dc.detect(directory, store=directory / "clicks.zarr", overwrite=True)
            track = pd.read_csv(directory / "track.csv", parse_dates=["time"])
            track = track[["time", *AXES, "whale"]]
            single_clicks = clicks.isel(click=clicks.hydrophone.values == "H2")
            for error, add_error in _TRACK_ERRORS.items():
                for layout, selected_clicks in ("array", clicks), ("single", single_clicks):
                    try:
                        counts = dc.label(
                            selected_clicks, add_error(track), directory / "hydrophones.csv"
                        ).attrs["labelling"]
                    except dc.InputError:
                        counts = {}
                    rows.append(
                        {"error": error, "layout": layout, "is_refused": not counts} | counts
                    )
    results = pd.DataFrame(rows)
    print_header(
        "Error", "Refused with 3 hydrophones", "Labels removed", "With 1", "Labels removed"
    )
    for error, error_results in results.groupby("error", sort=False):
        cells = []
        for _, group in error_results.groupby("layout"):
            removed_count = group.contradicted.sum()
            removed_fraction = removed_count / max(removed_count + group.labelled.sum(), 1)
            cells += [f"{group.is_refused.sum()} of {len(group)}", f"{removed_fraction:.2%}"]
        print_row(error, *cells)


def measure_track_memory() -> None:
    """Print the time and peak memory of the `label` command for tracks of growing size."""
    directory = data.reset_directory("label")
    dc.simulate(directory, whales=2, minutes=1, hydrophones=2, seed=7000)
    dc.detect(directory, store=directory / "clicks.zarr")
    track = pd.read_csv(directory / "track.csv", parse_dates=["time"])
    print_header("Fixes", "File (MB)", "Time (s)", "Peak memory (MB)")
    for added_count in 0, 400_000, 4_000_000:
        seconds = np.arange(added_count) + 1000.0
        added_fixes = pd.DataFrame(
            {
                "time": track.time.max() + pd.to_timedelta(seconds, "s"),
                "x": 2000 * np.cos(seconds / 1500),
                "y": 2000 * np.sin(seconds / 1500),
                "depth": 700.0,
                "whale": "long",
            }
        )
        path = directory / "long.csv"
        write_table(pd.concat([track, added_fixes.round(dict.fromkeys(AXES, 2))]), path)
        result = measure_command(
            "label",
            directory / "clicks.zarr",
            "--track",
            path,
            "--hydrophones",
            directory / "hydrophones.csv",
        )
        megabytes = path.stat().st_size / 1e6
        print_row(
            f"{len(track) + added_count:,}",
            megabytes,
            result.wall_seconds,
            1000 * result.peak_memory_gb,
        )
    data.reset_directory("label")
