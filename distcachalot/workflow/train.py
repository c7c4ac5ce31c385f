"""The `train` command."""

from collections.abc import Sequence

import xarray as xr
from matplotlib.figure import Figure
from upath import UPath

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import RunDirectory
from distcachalot.execution.concatenation import combine_surveys, concatenate_surveys
from distcachalot.io.table_writing import encode_table
from distcachalot.regression.validation_plan import select_targets
from distcachalot.report.page import model_report
from distcachalot.report.summary import format_scores
from distcachalot.settings import ClusterSettings, TrainingSettings
from distcachalot.stages.open_clicks import open_clicks
from distcachalot.stages.scores_table import scores_table
from distcachalot.stages.train import train
from distcachalot.workflow.cluster import connect_to_cluster


def run_train(
    stores: Sequence[str],
    output: str,
    settings: TrainingSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> None:
    surveys = [open_clicks(store) for store in stores]
    select_targets(concatenate_surveys(surveys), settings.targets)  # fail before a cluster starts
    with lock_output(output) as path:
        report_output = get_model_report_output(path)
        check_overwrite(report_output, overwrite)
        with connect_to_cluster(cluster_settings):
            clicks = combine_surveys(surveys)
            model = train(clicks, settings, run=path, overwrite=overwrite)
        write_model_report(report_output, model, clicks)
    print(format_scores(model))
    print(f"\nModel, scores.csv and report.html: {output}")


def get_model_report_output(run_path: UPath) -> FileOutput:
    directory = RunDirectory.from_output(run_path).path
    return FileOutput.from_command(directory, "train", ["scores.csv", "report.html"])


def write_model_report(
    output: FileOutput,
    model: xr.Dataset,
    clicks: xr.Dataset,
    captioned_tracks: tuple[Figure, str] | None = None,
) -> None:
    report = model_report(model, clicks, captioned_tracks)
    output.write_files([encode_table(scores_table(model)), report.encode()])
