"""The `info` command."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from upath import UPath

from distcachalot.caching.run_directory import RunDirectory
from distcachalot.core import schema
from distcachalot.core.click_format import ClickFormat
from distcachalot.core.pick_summary import PickSummary
from distcachalot.core.targets import LABEL_TARGETS
from distcachalot.core.variables import EFFORT_VARIABLES
from distcachalot.errors import InputError
from distcachalot.io.paths import resolve_existing_path
from distcachalot.io.recordings import Deployment, SegmentSpans
from distcachalot.io.stores import Store
from distcachalot.report.summary import describe_training_site, format_scores, summarize_clicks
from distcachalot.settings import SourceSettings
from distcachalot.stages.open_model import open_model
from distcachalot.workflow.messages import format_click_count, format_count, get_exit_status
from distcachalot.workflow.recordings import list_recordings


def run_info(
    location: str, source_settings: SourceSettings, plot: str | None, overwrite: bool
) -> int:
    dataset = _open_stored_dataset(resolve_existing_path(location))
    source = list_recordings([location], source_settings) if dataset is None else dataset
    if isinstance(source, Deployment):
        _print_recordings(source)
    else:
        _print_dataset(source)
    if plot:
        from distcachalot.workflow.info_plot import plot_detections  # it takes 1 s to import

        if dataset is not None and dataset.attrs["kind"] != schema.CLICKS.kind:
            raise InputError(
                f"`plot` requires clicks or recordings, and {location} holds neither. "
                "A run has its report.html."
            )
        plot_detections(source, source_settings, plot, overwrite)
    return get_exit_status(source.faults) if isinstance(source, Deployment) else 0


def _open_stored_dataset(path: UPath) -> xr.Dataset | None:
    """Return None if `path` is neither a store nor a run."""
    if Store(path).read_metadata() or path.suffix == ".zarr":
        return Store(path).open_dataset()
    if (path / "recordings.csv").exists():
        return None
    run = RunDirectory(path)
    if run.has_store(schema.SWEEP):
        return Store(run.get_store_path(schema.SWEEP)).open_dataset()
    return open_model(path) if run.is_training_run() else None


def _print_recordings(deployment: Deployment) -> None:
    print(format_count(len({recording.path for recording in deployment.recordings}), "recording"))
    segments = deployment.build_segments()
    names, starts, ends = SegmentSpans.from_segments(segments)
    table = _build_coverage_table(names, starts, ends)
    files = {(recording.hydrophone, recording.path) for recording in deployment.recordings}
    table["Files"] = pd.Series([hydrophone for hydrophone, _ in files]).value_counts()
    sample_rates = pd.Series([segment.sample_rate for segment in segments]).groupby(names)
    table["Rate (Hz)"] = sample_rates.agg(lambda rates: ", ".join(map(str, sorted(set(rates)))))
    print(table.to_string())
    _print_faults(deployment.faults)


def _print_dataset(dataset: xr.Dataset) -> None:
    kind = dataset.attrs["kind"]
    if kind == schema.CLICKS.kind:
        _print_clicks(dataset)
    elif kind == schema.MODEL.kind:
        click_format = ClickFormat.from_dataset(dataset)
        print(
            f"A model from {dataset.sizes['click']:,} labelled clicks of "
            f"{click_format.click_length:,} samples at {click_format.sample_rate:g} Hz"
        )
        print(f"{describe_training_site(dataset)}\n")
        print(format_scores(dataset))
    else:
        print(f"A store of {kind}")
        for name, size in dataset.sizes.items():
            print(f"{name}: {size:,}")
    for name in "grids", "settings":
        if name in dataset.attrs:
            print(f"\n{name.capitalize()}: {dataset.attrs[name]}")


def _print_clicks(clicks: xr.Dataset) -> None:
    click_format = ClickFormat.from_dataset(clicks)
    print(
        f"{format_click_count(clicks)}: {click_format.click_length:,} samples each, at "
        f"{click_format.sample_rate:g} Hz"
    )
    print(summarize_clicks(clicks).to_string())
    if "picks" in clicks.attrs:
        summary = PickSummary.from_json(clicks.attrs["picks"])
        print(summary.describe_counts(), *summary.list_warnings(), sep="\n")
    if "clipped" in clicks:
        print(f"{int(clicks.clipped.sum()):,} clicks are clipped.")
    if not any(target in clicks for target in LABEL_TARGETS):
        print("There are no labels.")
    if "searched_start" in clicks:
        print("\nAudio searched")
        print(
            _build_coverage_table(*(clicks[name].values for name in EFFORT_VARIABLES)).to_string()
        )
        _print_faults(schema.get_file_faults(clicks))


def _print_faults(faults: dict[str, str]) -> None:
    for file, cause in faults.items():
        print(f"Faulty: {file}: {cause}.")


def _build_coverage_table(
    hydrophones: Sequence[str] | np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> pd.DataFrame:
    rows = {}
    for name, spans in pd.DataFrame({"start": starts, "end": ends}).groupby(np.array(hydrophones)):
        gap_seconds = (spans.start - spans.end.shift()).dt.total_seconds()
        gap_seconds = gap_seconds[gap_seconds > 0]
        rows[name] = {
            "From (UTC)": f"{spans.start.min():%Y-%m-%d %H:%M:%S}",
            "To": f"{spans.end.max():%Y-%m-%d %H:%M:%S}",
            "Audio": _format_duration((spans.end - spans.start).dt.total_seconds().sum()),
            "Gaps": len(gap_seconds),
            "Longest gap": _format_duration(gap_seconds.max()) if len(gap_seconds) else "",
        }
    return pd.DataFrame(rows).T


def _format_duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.3g} s"
