"""Multilateration: labels for three simultaneous whales, speed, and real arrival times."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import distcachalot as dc
from benchmarks import data
from benchmarks.dive_surveys import match_true_clicks
from benchmarks.measure import time_call
from benchmarks.model_surveys import get_site, prepare_survey
from benchmarks.tables import print_header, print_row
from distcachalot.core.array_summary import ArraySummary
from distcachalot.localization.position_solver import Observations, PositionSolver

_CLOCK_OFFSETS_SECONDS = {"H1": 0, "H2": 0.04, "H3": -6.0, "H4": 0, "H5": 1.5}
_SHOT_TIMING_STD_SECONDS = 0.01  # for wind and the paths around buildings


def measure_simulated_accuracy() -> None:
    """Print the errors of the labels from the track. A labelled false detection counts as wrong."""
    print_header(
        "Survey",
        "Given",
        "True clicks labelled",
        "Median range error (m)",
        "Within 100 m",
        "Azimuth RMSE (°)",
        "Whales found",
    )
    for survey, variant in [
        ("three-whales", "Profile"),
        ("three-whales", "No profile"),
        ("three-whales", "Profile, unknown clock offsets"),
        ("test", "Profile"),
    ]:
        directory = prepare_survey(survey)
        clicks, site = dc.open_clicks(directory / "clicks.zarr"), get_site(directory)
        detections = pd.DataFrame({name: clicks[name].values for name in ("hydrophone", "time")})
        if variant == "No profile":
            del site["sound_speed"]
        if "offsets" in variant:
            offsets = pd.to_timedelta(detections.hydrophone.map(_CLOCK_OFFSETS_SECONDS), "s")
            clicks = clicks.assign_coords(time=clicks.time + offsets.to_numpy())
        track = dc.multilaterate(clicks, **site)
        labelled = dc.label(clicks, track, **site)
        detections = detections.assign(label=labelled.range.values, angle=labelled.azimuth.values)
        true_clicks, matches = match_true_clicks(detections.dropna(subset="label"), directory)
        errors = (matches.label - matches["range"]).abs().fillna(np.inf)
        print_row(
            survey,
            variant,
            f"{matches.whale.count() / len(true_clicks):.1%}",
            errors.median(),
            f"{(errors <= 100).mean():.1%}",
            np.sqrt(((matches.angle - matches.azimuth) ** 2).mean()),
            f"{track.whale.nunique()} of {true_clicks.whale.nunique()}",
        )
        for line in ArraySummary.from_json(track.attrs["multilateration"]).describe_clocks():
            print(line)


def measure_speed() -> None:
    """Time the stage on copies of the survey of three whales, which follow one another."""
    directory = prepare_survey("three-whales")
    clicks = data.drop_recording_metadata(dc.open_clicks(directory / "clicks.zarr"))
    run_stage = partial(dc.multilaterate, **get_site(directory))
    run_stage(clicks.isel(click=slice(None, None, 50)))  # loads the kernels
    duration = np.ptp(clicks.time.values) + np.timedelta64(10, "s")
    print_header("Hours", "Clicks", "Seconds", "Per click (ms)")
    for copy_count in 1, 4, 16:
        copies = [
            clicks.assign_coords(time=clicks.time + index * duration) for index in range(copy_count)
        ]
        repeated = xr.concat(copies, "click")
        _, seconds = time_call(partial(run_stage, repeated))
        click_count = repeated.sizes["click"]
        hours = copy_count * duration / np.timedelta64(1, "h")
        print_row(hours, f"{click_count:,}", seconds, 1000 * seconds / click_count)


def compute_shot_errors(directory: Path) -> np.ndarray:
    """Return the horizontal error in metres of each shot, from a fit in two dimensions."""
    shots = pd.read_csv(directory / "shots.csv").set_index("shot")
    errors = []
    for name, arrivals in pd.read_csv(directory / "arrivals.csv").groupby("shot"):
        shot = shots.loc[name]
        sound_speed = 331.3 * np.sqrt(1 + shot.temperature_c / 273.15)

        def compute_times(
            sources: np.ndarray, receivers: np.ndarray, speed: float = sound_speed
        ) -> np.ndarray:
            return np.linalg.norm(sources - receivers, axis=1) / speed

        receivers = arrivals[["x", "y"]].assign(depth=0.0).to_numpy()[None]
        times = arrivals.time.to_numpy()[None]
        solver = PositionSolver(compute_times, compute_times, (0, 0), _SHOT_TIMING_STD_SECONDS, 0)
        solutions = solver.solve_positions(
            Observations(receivers, times, np.nan * times, 0 * times)
        )
        errors.append(np.hypot(*(solutions.parameters[0, :2] - [shot.x, shot.y])))
    return np.array(errors)


def measure_real_accuracy() -> None:
    errors = compute_shot_errors(data.require_path(data.SHOTS_DIRECTORY, "--shots"))
    print_header("Shots", "Median error (m)", "90th percentile (m)")
    print_row(len(errors), *np.quantile(errors, [0.5, 0.9]))
    directory, profile_path = data.get_real_paths()
    track = dc.multilaterate(
        dc.detect(directory), directory / "hydrophones.csv", sound_speed=profile_path
    )
    print("", *ArraySummary.from_json(track.attrs["multilateration"]).describe_fixes(), sep="\n")
