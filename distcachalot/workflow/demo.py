"""The `demo` command: from simulated recordings to tracks, a model and ranges."""

from typing import Any

import numpy as np
import xarray as xr
from upath import UPath

from distcachalot import figures
from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.core.array_summary import ArraySummary
from distcachalot.core.targets import TARGETS
from distcachalot.io.estimates import estimates_table
from distcachalot.io.stores import Store
from distcachalot.io.table_writing import encode_table
from distcachalot.report.formatting import format_quantity
from distcachalot.report.style import render_figure
from distcachalot.report.summary import format_scores
from distcachalot.settings import ClusterSettings, SurveySettings, TrainingSettings
from distcachalot.stages.detect import detect
from distcachalot.stages.label import label
from distcachalot.stages.locate import locate
from distcachalot.stages.multilaterate import multilaterate
from distcachalot.stages.simulate import simulate
from distcachalot.stages.track import track
from distcachalot.stages.train import train
from distcachalot.workflow.cluster import connect_to_cluster
from distcachalot.workflow.messages import format_flag_summary
from distcachalot.workflow.train import get_model_report_output, write_model_report

_TRAINING_SURVEY = SurveySettings(whales=18, minutes=7.5, group_size=2)
_TEST_SURVEY = SurveySettings(whales=1, minutes=2, seed=1)
_TRAINING_SETTINGS = TrainingSettings(patches=200_000)
_FILE_NAMES = ["estimates.csv", "tracked.csv", "track.csv", "track.png", "tracked.png"]
_TRACKS_CAPTION = "A simulated whale that is not in the training data, on each hydrophone alone."


def run_demo(output_directory: str, cluster_settings: ClusterSettings, overwrite: bool) -> None:
    with lock_output(output_directory) as path:
        files = FileOutput.from_command(path, "demo", _FILE_NAMES)
        report = get_model_report_output(path / "run")
        check_overwrite(files, overwrite)
        check_overwrite(report, overwrite)
        with connect_to_cluster(cluster_settings):
            clicks, site = _simulate_clicks(path / "survey", _TRAINING_SURVEY, overwrite)
            array_track = multilaterate(clicks, **site)
            clicks = label(clicks, array_track, **site)
            Store(path / "survey" / "clicks.zarr").replace_labels(clicks)
            model = train(clicks, _TRAINING_SETTINGS, run=path / "run", overwrite=overwrite)
            test_clicks, site = _simulate_clicks(path / "new-whale", _TEST_SURVEY, overwrite)
            waveform_estimates = locate(model, test_clicks)
            estimates = locate(model, test_clicks, **site)
        # The simulator's own track serves only to score the result.
        truth = label(test_clicks, path / "new-whale" / "track.csv", **site)
        Store(path / "new-whale" / "clicks.zarr").replace_labels(truth)
        tracked_estimates = track(estimates)
        figure = figures.tracks(tracked_estimates, waveform_estimates, truth)
        tables = estimates_table(estimates), estimates_table(tracked_estimates), array_track
        images = figures.plot_array_tracks(array_track), figure
        files.write_files([*map(encode_table, tables), *map(render_figure, images)])
        write_model_report(report, model, clicks, (figure, _TRACKS_CAPTION))
    print(
        "All of these figures are from simulated whales. Only audio and a site's tables are used."
    )
    print("\n1. The array tracks the whales.")
    print(ArraySummary.from_json(array_track.attrs["multilateration"]).describe_fixes()[0])
    labelled_count = clicks.attrs["labelling"]["labelled"]
    print(f"\n2. Those tracks label {labelled_count:,} clicks, which train a model.")
    print(format_scores(model))
    print(f"\n3. Each hydrophone alone ranges a new whale: {format_flag_summary(estimates)}")
    for target in (name for name, spec in TARGETS.items() if spec.is_plotted):
        line = f"{TARGETS[target].title}: RMSE {_format_rmse(tracked_estimates, truth, target)}"
        if target in waveform_estimates:
            line += f", and {_format_rmse(waveform_estimates, truth, target)} from single waveforms"
        print(f"{line}.")
    print(f"\nOpen {output_directory}/run/report.html, and the map in {output_directory}/track.png")


def _simulate_clicks(
    directory: UPath, settings: SurveySettings, overwrite: bool
) -> tuple[xr.Dataset, dict[str, Any]]:
    """Return the detected clicks, and the keywords that describe their site."""
    simulate(directory, settings, overwrite=overwrite)
    store_path, hydrophones = directory / "clicks.zarr", directory / "hydrophones.csv"
    clicks = detect(directory, hydrophones=hydrophones, store=store_path, overwrite=overwrite)
    return clicks, {"hydrophones": hydrophones, "sound_speed": directory / "profile.csv"}


def _format_rmse(estimates: xr.Dataset, labelled_clicks: xr.Dataset, target: str) -> str:
    errors = TARGETS[target].compute_errors(
        estimates[target].values, labelled_clicks[target].values
    )
    return format_quantity(np.sqrt(np.nanmean(errors**2)), target)
