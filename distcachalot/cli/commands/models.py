"""The commands that train and score models."""

from distcachalot.cli import options
from distcachalot.cli.application import app, format_usage
from distcachalot.settings import (
    ClusterSettings,
    MultipathSettings,
    TrainingSettings,
)
from distcachalot.workflow.configuration import merge_config_sources, split_grid


@app.command(name="train", sort_key=6, usage=format_usage("train CLICKS..."))
def invoke_train(
    *clicks: str,
    output: options.OutputOption,
    preset: options.PresetOption = None,
    config: options.ConfigOption = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    flags: options.TrainingFlags = TrainingSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Train a model on labelled clicks, score it on held-out ones, and write a report.

    The ARMSE averages the root mean square errors of hydrophones and folds. The pooled RMSE is
    that of all held-out clicks.
    "Grouped" holds out groups, whales, encounters or blocks of time. Report this one.
    "Random" holds out single clicks, and is optimistic.

    Args:
        clicks: Labelled stores.
        output: Directory for the model, scores.csv and report.html.
    """
    values = merge_config_sources(preset, config, flags.model_dump(exclude_unset=True))
    settings = TrainingSettings(**values)
    from distcachalot.workflow.train import run_train

    run_train(clicks, output, settings, cluster_settings, overwrite)


@app.command(name="sweep", sort_key=7, usage=format_usage("sweep CLICKS..."))
def invoke_sweep(
    *clicks: str,
    output: options.OutputOption,
    preset: options.PresetOption = None,
    config: options.ConfigOption = None,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    flags: options.GridFlags = None,
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Score every combination of the values given, such as --mu 1 3 inf --atoms 128 512.

    If no setting has several values, it runs the paper's two experiments with the paper's settings.

    Args:
        clicks: Labelled stores.
        output: Directory for sweep.csv, the figures and report.html.
    """
    grid, settings = split_grid(
        preset, config, flags.model_dump(exclude_none=True) if flags else {}
    )
    from distcachalot.workflow.sweep import run_sweep

    run_sweep(clicks, output, grid, settings, cluster_settings, overwrite)


@app.command(name="evaluate", sort_key=8, usage=format_usage("evaluate RUNS... --clicks STORE"))
def invoke_evaluate(
    *runs: str,
    clicks: str,
    output: options.OutputOption,
    hydrophones: str | None = None,
    sound_speed: options.SoundSpeedOption = options.DEFAULT_SOUND_SPEED_TEXT,
    overwrite: options.OverwriteFlag = False,
    verbose: options.VerboseFlag = False,
    multipath_settings: options.MultipathFlags = MultipathSettings(),
    cluster_settings: options.ClusterFlags = ClusterSettings(),
) -> None:
    """Score models on labelled clicks: errors, bias and coverage, overall and by range.

    Args:
        runs: Directories that train wrote.
        clicks: Labelled store that the models were not trained on.
        output: Directory for evaluation.csv and report.html.
        hydrophones: Table with the columns hydrophone, depth and water_depth, to also score the
            estimates that use echoes.
    """
    from distcachalot.workflow.evaluate import run_evaluate

    run_evaluate(
        runs,
        clicks,
        output,
        hydrophones,
        sound_speed,
        multipath_settings,
        cluster_settings,
        overwrite,
    )
