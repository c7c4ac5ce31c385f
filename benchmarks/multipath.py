"""Multipath ranging: accuracy on real dives and on a real whale, speed, memory and storage."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import distcachalot as dc
from benchmarks import data
from benchmarks.dive_surveys import SCENARIOS, match_true_clicks, simulate_scenario
from benchmarks.measure import measure_command
from benchmarks.models import prepare_model_path
from benchmarks.tables import format_percentages, print_header, print_row
from distcachalot.localization.multipath import QUANTITIES

_HYDROPHONE_HEIGHT_METRES = 5  # on the AUTEC range
_CONSTANT_SOUND_SPEED_METRES_PER_SECOND = 1500
_STARTUP_CLICK_COUNT = 100
_REPEAT_COUNT = 3


def measure_simulated_accuracy() -> None:
    """Print the range and depth errors and the interval coverage for each scenario.

    The fix rate is relative to all true clicks, including undetected ones. A false detection with
    a fix has an infinite error.
    """
    print_header(
        "Simulated site",
        "Whales",
        "Clicks",
        "Fix rate",
        "Median range error",
        "Within 10%",
        "Median depth error (m)",
        "Interval half-width",
        "Coverage",
    )
    for scenario, settings in SCENARIOS.items():
        directories = list(simulate_scenario(scenario))
        _print_accuracy(scenario, directories, has_profile=True)
        if not settings:
            _print_accuracy(f"{scenario}, no profile", directories, has_profile=False)


def _print_accuracy(description: str, directories: list[Path], has_profile: bool) -> None:
    results = [_locate_survey_clicks(directory, has_profile) for directory in directories]
    true_clicks = pd.concat([survey_clicks for survey_clicks, _ in results])
    fixes = pd.concat([survey_fixes for _, survey_fixes in results])
    relative_errors = (fixes.range_m / fixes["range"] - 1).abs().fillna(np.inf)
    depth_errors = (fixes.depth_m - fixes.depth).abs()
    relative_half_widths = (fixes.range_high_m - fixes.range_low_m) / fixes.range_m / 2
    coverages = [
        fixes[name].between(fixes[f"{name}_low_m"], fixes[f"{name}_high_m"]).mean()
        for name in QUANTITIES
    ]
    print_row(
        description,
        true_clicks.whale.nunique(),
        f"{len(true_clicks):,}",
        f"{fixes.whale.count() / len(true_clicks):.1%}",
        f"{relative_errors.median():.1%}",
        f"{(relative_errors <= 0.1).mean():.1%}",
        f"{depth_errors.median():.0f}",
        f"{relative_half_widths.median():.1%}",
        format_percentages(coverages),
    )


def _locate_survey_clicks(directory: Path, has_profile: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the true clicks, and the fixes joined with their true values."""
    clicks = dc.detect(directory, store=directory / "clicks.zarr", overwrite=True)
    profile_path = directory / "profile.csv"
    sound_speed = profile_path if has_profile else _CONSTANT_SOUND_SPEED_METRES_PER_SECOND
    hydrophones_path = directory / "hydrophones.csv"
    estimates = dc.locate_by_multipath(clicks, hydrophones_path, sound_speed=sound_speed)
    return match_true_clicks(dc.estimates_table(estimates).dropna(subset="range_m"), directory)


def read_real_hydrophones(directory: Path) -> pd.DataFrame:
    """Read hydrophones.csv of the AUTEC recordings, and add the column 'water_depth'."""
    hydrophones = pd.read_csv(directory / "hydrophones.csv")
    return hydrophones.assign(water_depth=hydrophones.depth + _HYDROPHONE_HEIGHT_METRES)


def measure_real_accuracy() -> None:
    """Print the median range and depth per hydrophone, with and without the sound-speed profile."""
    real_directory, profile_path = data.get_real_paths()
    hydrophones = read_real_hydrophones(real_directory)
    clicks = dc.detect(real_directory).compute()
    print_header(
        "Hydrophone",
        "Sound speed",
        "Clicks with a fix",
        "Range (m)",
        "90% interval (m)",
        "Depth (m)",
        "90% interval (m)",
    )
    sound_speeds: dict[str, Path | float] = {
        "Profile": profile_path,
        f"{_CONSTANT_SOUND_SPEED_METRES_PER_SECOND} m/s": _CONSTANT_SOUND_SPEED_METRES_PER_SECOND,
    }
    for description, sound_speed in sound_speeds.items():
        estimates = dc.locate_by_multipath(clicks, hydrophones, sound_speed=sound_speed)
        for hydrophone, rows in dc.estimates_table(estimates).groupby("hydrophone"):
            medians = rows.median(numeric_only=True)
            print_row(
                hydrophone,
                description,
                f"{rows.range_m.count()} of {len(rows)}",
                medians.range_m,
                f"{medians.range_low_m:,.0f} to {medians.range_high_m:,.0f}",
                medians.depth_m,
                f"{medians.depth_low_m:,.0f} to {medians.depth_high_m:,.0f}",
            )


def measure_speed() -> None:
    """Time `multipath` and `locate` on the same stores, with 2 workers.

    Their start-up time, measured on `_STARTUP_CLICK_COUNT` clicks, is subtracted.
    """
    survey_directory = data.prepare_survey(
        "multipath-hour", whales=3, minutes=60, hydrophones=1, seed=7000
    )
    survey_store_path = survey_directory / "clicks.zarr"
    hour_clicks = data.drop_recording_metadata(dc.detect(survey_directory, store=survey_store_path))
    directory = data.reset_directory("multipath-speed")
    model_path = str(prepare_model_path())
    print_header(
        "Hours",
        "Clicks",
        "multipath (s)",
        "locate (s)",
        "Ratio",
        "multipath per click (ms)",
        "multipath peak memory (GB)",
    )
    store_path = directory / "start-up.zarr"
    dc.save_clicks(hour_clicks.isel(click=slice(_STARTUP_CLICK_COUNT)), store_path)
    startup_seconds, _ = _measure_commands(store_path, survey_directory, model_path)
    for hour_count in (1, 3, 10):
        copies = [data.shift_times(hour_clicks, hours) for hours in range(hour_count)]
        clicks = xr.concat(copies, "click")
        store_path = directory / f"{hour_count}.zarr"
        dc.save_clicks(clicks, store_path)
        wall_seconds, peak_memory_gb = _measure_commands(store_path, survey_directory, model_path)
        multipath_seconds, locate_seconds = wall_seconds - startup_seconds
        click_count = clicks.sizes["click"]
        print_row(
            hour_count,
            f"{click_count:,}",
            multipath_seconds,
            locate_seconds,
            multipath_seconds / locate_seconds,
            1000 * multipath_seconds / click_count,
            peak_memory_gb,
        )
    print(
        f"\nSubtracted start-up time: multipath {startup_seconds[0]:.1f} s, "
        f"locate {startup_seconds[1]:.1f} s."
    )
    _print_echogram_overhead(hour_clicks, survey_store_path)


def _measure_commands(
    store_path: Path, survey_directory: Path, model_path: str
) -> tuple[np.ndarray, float]:
    """Return the minimum seconds of `multipath` and of `locate`, and the peak GB of `multipath`."""
    hydrophone_flags = ["--hydrophones", survey_directory / "hydrophones.csv"]
    site_flags = [*hydrophone_flags, "--sound-speed", survey_directory / "profile.csv"]
    wall_seconds = []
    for repeat_index in range(_REPEAT_COUNT):
        output_prefix = f"{store_path.with_suffix('')}-{repeat_index}"
        multipath_flags = [*site_flags, "-o", f"{output_prefix}-multipath.csv", "--workers", 2]
        locate_flags = ["-o", f"{output_prefix}-locate.csv", "--workers", 2]
        multipath_run = measure_command("multipath", store_path, *multipath_flags)
        locate_run = measure_command("locate", model_path, store_path, *locate_flags)
        wall_seconds.append([multipath_run.wall_seconds, locate_run.wall_seconds])
    return np.min(wall_seconds, axis=0), multipath_run.peak_memory_gb


def _print_echogram_overhead(clicks: xr.Dataset, store_path: Path) -> None:
    stored_echogram_bytes = _sum_file_sizes(store_path / "echogram")
    stored_overhead = stored_echogram_bytes / (_sum_file_sizes(store_path) - stored_echogram_bytes)
    uncompressed_overhead = clicks.echogram.nbytes / (clicks.nbytes - clicks.echogram.nbytes)
    print(
        f"Echograms add {stored_overhead:.1%} to the store, and "
        f"{uncompressed_overhead:.1%} before compression."
    )


def _sum_file_sizes(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
