"""Flag rates, and a model from simulation applied to a real whale."""

from functools import partial
from pathlib import Path

import pandas as pd
import soundfile
import xarray as xr

import distcachalot as dc
from benchmarks import data
from benchmarks.impulses import write_impulse_recordings
from benchmarks.measure import time_call
from benchmarks.model_surveys import prepare_survey
from benchmarks.models import train_model
from benchmarks.multipath import read_real_hydrophones
from benchmarks.tables import print_header, print_row
from distcachalot.core.estimates import MODEL_FLAGS

_MIN_TRACKED_CLICK_COUNT = 100_000


def measure_flag_rates() -> None:
    """Print the flag rates by sound type, the tracking time, and the effect of a lower gain."""
    model = train_model()
    print_header("Simulated sound", "Detections", "Flagged", *MODEL_FLAGS, "Flagged, of unclipped")
    whale_clicks = dc.open_clicks(prepare_survey("test") / "clicks.zarr")
    impulse_clicks = {name: dc.detect(path) for name, path in write_impulse_recordings().items()}
    whale_estimates, locate_seconds = time_call(partial(dc.locate, model, whale_clicks))
    _print_flag_rates("Sperm whales", whale_estimates)
    for name, clicks in impulse_clicks.items():
        _print_flag_rates(name, dc.locate(model, clicks))
    _measure_tracking_time(whale_estimates, locate_seconds)
    _measure_gain_sensitivity(model)


def _print_flag_rates(sound_name: str, estimates: xr.Dataset) -> None:
    flags = pd.Series(estimates["flags"].values)
    is_flagged = flags != ""
    masks = [
        is_flagged,
        *map(flags.str.contains, MODEL_FLAGS),
        is_flagged[~estimates.clipped.values],
    ]
    print_row(sound_name, len(flags), *(f"{mask.mean():.1%}" for mask in masks))


def _measure_tracking_time(estimates: xr.Dataset, locate_seconds: float) -> None:
    copy_count = _MIN_TRACKED_CLICK_COUNT // estimates.sizes["click"] + 1
    estimates = data.drop_recording_metadata(estimates)
    copies = [data.shift_times(estimates, 2 * hours) for hours in range(copy_count)]
    repeated_estimates = xr.concat(copies, "click")
    _, track_seconds = time_call(lambda: dc.track(repeated_estimates))
    print(
        f"\n{repeated_estimates.sizes['click']:,} estimates: "
        f"locate {locate_seconds * copy_count:.0f} s (extrapolated), track {track_seconds:.0f} s."
    )


def _measure_gain_sensitivity(model: xr.Dataset) -> None:
    original_path = min(prepare_survey("test").glob("audio/H2*"))
    attenuated_path = data.reset_directory("attenuated") / "attenuated.wav"
    audio, _ = soundfile.read(original_path)
    soundfile.write(attenuated_path, audio / 4, data.SAMPLE_RATE_HZ)
    print(
        "Attenuation by 12 dB and requantization to 16 bits change the mean range "
        f"from {_estimate_mean_range(model, original_path):.0f} m "
        f"to {_estimate_mean_range(model, attenuated_path):.0f} m."
    )


def _estimate_mean_range(model: xr.Dataset, audio_path: Path) -> float:
    return float(dc.locate(model, dc.detect(audio_path)).range.mean())


def measure_real_accuracy() -> None:
    """Print the median estimates for a real whale, from a model trained on simulated clicks."""
    directory, profile_path = data.get_real_paths()
    hydrophones = read_real_hydrophones(directory)
    clicks = dc.label(dc.detect(directory), directory / "track.csv", hydrophones)
    sites = {
        "None": {},
        "Depths": {"hydrophones": hydrophones},
        "Depths and profile": {"hydrophones": hydrophones, "sound_speed": profile_path},
    }
    print_header(
        "Site given",
        "Hydrophone",
        "Reference range (m)",
        "Estimate (m)",
        "90% interval (m)",
        "Reference azimuth (°)",
        "Estimate (°)",
        "90% interval (°)",
        "Flagged",
    )
    for description, site in sites.items():
        table = dc.estimates_table(dc.track(dc.locate(train_model(), clicks, **site)))
        table = table.assign(range=clicks.range.values, azimuth=clicks.azimuth.values)
        for hydrophone, rows in table.groupby("hydrophone"):
            medians = rows.median(numeric_only=True)
            print_row(
                description,
                hydrophone,
                medians["range"],
                medians.range_m,
                f"{medians.range_low_m:,.0f} to {medians.range_high_m:,.0f}",
                medians.azimuth,
                medians.azimuth_deg,
                f"{medians.azimuth_low_deg:.0f} to {medians.azimuth_high_deg:.0f}",
                f"{(rows['flags'] != '').mean():.0%}",
            )
