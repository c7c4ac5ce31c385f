"""The `sweep` command."""

from collections.abc import Sequence

from distcachalot import figures
from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.locks import lock_output
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import RunDirectory
from distcachalot.execution.concatenation import combine_surveys, concatenate_surveys
from distcachalot.io.table_writing import encode_table
from distcachalot.regression.validation_plan import CrossValidationPlan, select_targets
from distcachalot.report.formatting import METRIC_TITLES
from distcachalot.report.page import render_sweep_report
from distcachalot.report.style import render_figure
from distcachalot.settings import ClusterSettings, TrainingSettings
from distcachalot.settings.grids import PAPER_EXPERIMENTS, Grid, expand_grid
from distcachalot.stages.open_clicks import open_clicks
from distcachalot.stages.sweep import sweep
from distcachalot.workflow.cluster import connect_to_cluster

_FIGURE_SUFFIXES = (".png", ".pdf")


def run_sweep(
    stores: Sequence[str],
    output: str,
    grid: Grid,
    settings: TrainingSettings,
    cluster_settings: ClusterSettings,
    overwrite: bool,
) -> None:
    """An empty `grid` selects the paper's experiments."""
    surveys = [open_clicks(store) for store in stores]
    grids = [grid] if grid else PAPER_EXPERIMENTS
    # The labels and the grids are checked before a cluster starts.
    select_targets(concatenate_surveys(surveys), settings.targets)
    for experiment_grid in grids:
        expand_grid(experiment_grid, settings)
    figure_names = [
        f"experiment-{index + 1}{suffix}"
        for index in range(len(grids))
        for suffix in _FIGURE_SUFFIXES
    ]
    with lock_output(output) as path:
        names = ["sweep.csv", "report.html", *figure_names]
        report_output = FileOutput.from_command(RunDirectory.from_output(path).path, "sweep", names)
        check_overwrite(report_output, overwrite)
        with connect_to_cluster(cluster_settings):
            clicks = combine_surveys(surveys)
            grouping_note = CrossValidationPlan.from_clicks(clicks, settings).describe_grouping()
            table = sweep(clicks, grids, settings, run=path, overwrite=overwrite)
        report = render_sweep_report(table, clicks, settings.to_json(), grouping_note)
        rendered_figures = [
            render_figure(figures.sweep_curves(rows), suffix)
            for _, rows in table.groupby("experiment")
            for suffix in _FIGURE_SUFFIXES
        ]
        report_output.write_files([encode_table(table), report.encode(), *rendered_figures])
    overall_scores = table.query(
        "hydrophone == 'all' and split == 'grouped' and predictor == 'model'"
    )
    key_columns = list(table.columns[: table.columns.get_loc("target")])
    for metric, title in METRIC_TITLES.items():
        scores = overall_scores.pivot_table(metric, key_columns, "target", sort=False)
        print(f"{title} with grouped folds\n{scores.round(3).to_string()}\n")
    print(grouping_note)
    print(f"\nsweep.csv, figures and report.html: {output}")
