"""The reports. Each is one HTML file that loads nothing from the network."""

import base64
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, TypeAlias

import jinja2
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from distcachalot.core import schema
from distcachalot.core.click_format import ClickFormat
from distcachalot.core.targets import TARGETS
from distcachalot.io.migrations import migrate_scores
from distcachalot.report import accuracy_plots, click_plots, dictionary_plots, summary, sweep_plots
from distcachalot.report.evaluation_plots import plot_evaluation, summarize_evaluation
from distcachalot.report.formatting import METRIC_TITLES, format_number, format_quantity
from distcachalot.report.style import render_figure
from distcachalot.report.sweep_plots import get_swept_settings
from distcachalot.report.training_clicks import match_training_clicks

_REPORTED_PACKAGES = (
    "distcachalot",
    "dask",
    "dask-ml",
    "xarray",
    "zarr",
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
)
_EMPTY_SETTING_LABELS = {"targets": "default", "cues": "none"}

CaptionedFigure: TypeAlias = tuple[Figure, str]
Block: TypeAlias = str | pd.DataFrame | CaptionedFigure  # a paragraph, a table or a figure


def model_report(
    model: xr.Dataset,
    clicks: xr.Dataset | Sequence[xr.Dataset],
    tracks: CaptionedFigure | None = None,
) -> str:
    """Render the report of a model's scores, training data and dictionary.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`.
    clicks : xarray.Dataset or sequence of xarray.Dataset
        The clicks that `model` was trained on, with the same labels. They may be a copy.
    tracks : tuple of (matplotlib.figure.Figure, str), optional
        A figure, such as one from `figures.tracks`, and its caption. It adds the section "Tracks".

    Returns
    -------
    str
        An HTML document with embedded images.

    Raises
    ------
    InputError
        If `model` was not trained on `clicks`.
    """
    schema.MODEL.check_dataset(model)
    clicks = match_training_clicks(model, clicks)
    model = migrate_scores(model)
    sections: dict[str, list[Block]] = {
        "Scores": _build_scores_section(model),
        "Training data": [
            _describe_training_data(model),
            summary.describe_training_site(model),
            summary.summarize_clicks(clicks),
        ],
        "Held-out estimates": _build_held_out_section(model),
        "Tracks": [tracks] if tracks else [],
        "Clicks and atoms": _build_dictionary_section(model, clicks),
    }
    return _render_page(
        heading="Model report",
        comparisons=summary.format_baseline_comparisons(model),
        validation_note=model.attrs["grouping_note"],
        sections=sections,
        settings=model.attrs["settings"],
    )


def render_sweep_report(
    table: pd.DataFrame, clicks: xr.Dataset, settings: dict[str, Any], grouping_note: str
) -> str:
    """Render the HTML report of `table`, the result of `sweep` on `clicks`.

    `grouping_note` says what was held out. The swept entries of `settings` are omitted.
    """
    swept_settings = get_swept_settings(table)
    sections = {
        f"Experiment {experiment}": _build_experiment_section(rows)
        for experiment, rows in table.groupby("experiment")
    }
    sections["Training data"] = [
        summary.summarize_clicks(clicks),
        (click_plots.aligned_clicks(clicks), "A sample of the clicks."),
    ]
    validation_note = (
        f"{grouping_note} The score of the best grid point is slightly "
        "optimistic, because that point was selected by its score."
    )
    return _render_page(
        heading="Sweep report",
        comparisons=_format_best_point_comparisons(table),
        validation_note=validation_note,
        sections=sections,
        settings={name: value for name, value in settings.items() if name not in swept_settings},
    )


def render_evaluation_report(
    table: pd.DataFrame, models: Mapping[str, xr.Dataset], clicks: xr.Dataset
) -> str:
    """Render the HTML report of `table`, the result of `evaluate` for `models` on `clicks`."""
    range_table, basis_table = (summarize_evaluation(table, name) for name in ("range", "basis"))
    caption = "Bias is estimate minus label. The gray lines mark no bias, and 90% coverage."
    basis_note = (
        "Two echoes fix a position whose basis is multipath. With the basis echo, they only "
        "constrain it."
    )
    sections: dict[str, list[Block]] = {
        "All clicks": [summarize_evaluation(table)],
        "By range": [(plot_evaluation(table), caption), range_table] if len(range_table) else [],
        "By basis": [basis_note, basis_table] if len(basis_table) else [],
        "Test data": [summary.summarize_clicks(clicks)],
        "Models": [f"{name}. {summary.describe_training_site(models[name])}" for name in models],
    }
    main_rows = table[table.target == table.target.iloc[0]].drop_duplicates(["model", "method"])
    comparisons = [
        f"{row['model']}, from the {row['method']}: the RMSE of "
        f"{TARGETS[row['target']].title.lower()} is {format_quantity(row['rmse'], row['target'])}, "
        f"and its 90% intervals cover {row['coverage']:.0%} of the labels."
        for row in main_rows.to_dict("records")
    ]
    notes = [
        *table.attrs["notes"],
        "All labelled clicks count, flagged or not. One whale's clicks share their errors, so a "
        "score from few whales is uncertain.",
    ]
    return _render_page("Evaluation report", comparisons, " ".join(notes), sections, settings={})


def _build_scores_section(model: xr.Dataset) -> list[Block]:
    caption = (
        "The ARMSE is the root mean square error per hydrophone and fold, averaged over folds and "
        "hydrophones. The pooled RMSE is that of all held-out clicks together."
    )
    split_note = (
        "Report both grouped scores. The random split, in brackets, puts near duplicates of each "
        "test click in the training set, so it is optimistic for a predictor that memorizes them."
    )
    blocks: list[Block] = [(accuracy_plots.scores(model), caption), split_note]
    for metric in METRIC_TITLES:
        blocks += [summary.format_score_heading(metric), summary.summarize_scores(model, metric)]
    return blocks


def _describe_training_data(model: xr.Dataset) -> str:
    click_format = ClickFormat.from_dataset(model)
    return (
        f"{model.attrs['n_clicks']:,} clicks of {click_format.click_length:,} samples at "
        f"{click_format.sample_rate / 1000:g} kHz, of which {model.sizes['click']:,} are labelled. "
        f"The dictionary was learned on {model.attrs['n_patches']:,} patches."
    )


def _build_held_out_section(model: xr.Dataset) -> list[Block]:
    scatter_caption = "Each click's estimate, from a model that was trained without its fold."
    breakdown_caption = "RMSE and bias (estimate minus truth), in bins with equal click counts."
    calibration_note = (
        "The 90% intervals were calibrated on these clicks, so this coverage is not an "
        "independent test."
    )
    return [
        (accuracy_plots.estimates_against_truth(model), scatter_caption),
        (accuracy_plots.error_breakdown(model), breakdown_caption),
        (accuracy_plots.estimates_over_time(model), "Held-out estimates over time."),
        calibration_note,
        summary.summarize_intervals(model),
    ]


def _build_dictionary_section(model: xr.Dataset, clicks: xr.Dataset) -> list[Block]:
    clicks_caption = "A sample of the training clicks, each normalized to its peak."
    atoms_caption = "The learned dictionary, mapped from principal components back to waveforms."
    convergence_caption = "The Lasso objective of each minibatch. It should have converged."
    return [
        (click_plots.aligned_clicks(clicks), clicks_caption),
        (dictionary_plots.atoms(model), atoms_caption),
        (dictionary_plots.convergence(model), convergence_caption),
    ]


def _build_experiment_section(rows: pd.DataFrame) -> list[Block]:
    swept_settings = get_swept_settings(rows)
    model_rows = rows[(rows.hydrophone == "all") & (rows.predictor == "model")]
    caption = "ARMSE with grouped folds (top) and with the random split (bottom)."
    blocks: list[Block] = [(sweep_plots.sweep_curves(rows), caption)]
    for metric, title in METRIC_TITLES.items():
        scores = model_rows.pivot_table(metric, swept_settings, ["target", "split"], sort=False)
        scores.columns = pd.Index(
            f"{TARGETS[target].title}, {split}" for target, split in scores.columns
        )
        blocks += [title, scores.map(format_number).reset_index().set_index(swept_settings[0])]
    return blocks


def _format_best_point_comparisons(table: pd.DataFrame) -> list[str]:
    """Compare each target's point with the lowest grouped ARMSE with the baseline."""
    grouped_rows = table[(table.hydrophone == "all") & (table.split == "grouped")]
    comparisons = []
    for target, rows in grouped_rows.groupby("target", sort=False):
        model_rows = rows[rows.predictor == "model"]
        best_row = model_rows.loc[model_rows.armse.idxmin()]
        baselines = rows[rows.predictor.isin(summary.MEAN_BASELINES)]
        comparison = summary.format_baseline_comparison(target, best_row, baselines)
        best_point = ", ".join(f"{name} = {best_row[name]}" for name in get_swept_settings(table))
        comparisons.append(f"{comparison} This is at the best grid point, {best_point}.")
    return comparisons


def _render_page(
    heading: str,
    comparisons: Sequence[str],
    validation_note: str,
    sections: dict[str, list[Block]],
    settings: dict[str, Any],
) -> str:
    loader = jinja2.PackageLoader("distcachalot.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters["to_base64_png"] = _to_base64_png
    package_versions = {package: version(package) for package in _REPORTED_PACKAGES}
    return environment.get_template("page.html").render(
        heading=heading,
        comparisons=comparisons,
        validation_note=validation_note,
        sections=sections,
        settings={name: _format_setting(name, value) for name, value in settings.items()},
        versions={"python": platform.python_version(), **package_versions},
    )


def _to_base64_png(figure: Figure) -> str:
    return base64.b64encode(render_figure(figure)).decode()


def _format_setting(name: str, value: Any) -> str:
    if value is None:
        return "default"
    if isinstance(value, list):
        return " ".join(map(str, value)) or _EMPTY_SETTING_LABELS[name]
    return str(value)
