"""Figures of a model's accuracy on held-out clicks."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distcachalot.core.targets import TARGETS
from distcachalot.core.times import to_seconds
from distcachalot.io.migrations import migrate_scores
from distcachalot.report import style
from distcachalot.report.formatting import PREDICTOR_TITLES, format_label, format_number
from distcachalot.report.held_out import compute_held_out_errors, compute_held_out_interval
from distcachalot.report.style import BLUE, GRAY, LineStyle, apply_style, create_panels

_MIN_AXIS_SPAN = 1e-9  # Matplotlib warns if both limits are equal
_AXIS_LIMIT_QUANTILE = 0.995  # excludes outlying estimates
_ERROR_BIN_COUNT = 8
_MAX_TICK_COUNT = 16
_MAX_UNROTATED_CHARACTER_COUNT = 24  # summed over the tick labels
_MAX_PANEL_CLICK_COUNT = 4000


@apply_style
def scores(model: xr.Dataset) -> Figure:
    """Draw the ARMSE and the pooled RMSE of the model, of its ablations and of the baselines.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`, or the result of `cross_validate`.

    Returns
    -------
    matplotlib.figure.Figure
        One panel per target. Each predictor has a bar for the ARMSE and a diamond for the pooled
        RMSE with grouped folds, and a tick for the ARMSE with the random split.
    """
    model = migrate_scores(model)
    predictors = model.predictor.values
    titles = [PREDICTOR_TITLES[predictor] for predictor in predictors]
    colors = [_get_predictor_color(predictor) for predictor in predictors]
    tick_style: LineStyle = {"color": "black", "marker": "|", "ms": 8, "ls": ""}
    pooled_style: LineStyle = {"color": style.VERMILION, "marker": "D", "ms": 3, "ls": ""}
    height_inches = 1.0 + 0.22 * len(predictors)
    figure, panels = create_panels(1, model.sizes["target"], height_inches, sharey=True)
    for axes, target in zip(panels[0], model.target.values, strict=True):
        overall = model.sel(target=target).isel(scored_hydrophone=-1)
        grouped_armse, random_armse = overall.armse.values.T
        pooled_rmse = overall.pooled_rmse.sel(split="grouped").values
        axes.barh(titles, grouped_armse, height=0.7, color=colors)
        axes.plot(random_armse, range(len(predictors)), **tick_style)
        axes.plot(pooled_rmse, range(len(predictors)), **pooled_style)
        for index, label_x in enumerate(np.fmax.reduce([grouped_armse, random_armse, pooled_rmse])):
            values = grouped_armse[index], pooled_rmse[index]
            label = " / ".join(filter(None, map(format_number, values)))
            axes.annotate(label, (label_x, index), (4, 0), textcoords="offset points", va="center")
        axes.set(
            title=TARGETS[target].title,
            xlabel=format_label(target, "ARMSE / pooled RMSE"),
            ylim=(len(predictors) - 0.5, -0.5),
            xmargin=0.45,
        )
    bar_style = {"color": GRAY, "lw": 6}
    styles_by_label = {
        "ARMSE": bar_style,
        "Pooled RMSE": pooled_style,
        "Random-split ARMSE": tick_style,
    }
    style.add_legend(figure, styles_by_label)
    return figure


@apply_style
def estimates_against_truth(model: xr.Dataset) -> Figure:
    """Draw each click's held-out estimate against its label.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`. Each held-out estimate is from a fit that excluded the
        click's fold.

    Returns
    -------
    matplotlib.figure.Figure
        One scatter plot per target, colored by hydrophone.
    """
    figure, panels = create_panels(1, model.sizes["target"], 2.8)
    hydrophones, hydrophone_indices = np.unique(model.hydrophone.values, return_inverse=True)
    for axes, target in zip(panels[0], model.target.values, strict=True):
        labels = model.truth.sel(target=target).values
        estimates = model.held_out.sel(target=target).values
        style.scatter_by_hydrophone(axes, labels, estimates, hydrophone_indices)
        max_value = max(np.nanmax(labels), np.nanquantile(estimates, _AXIS_LIMIT_QUANTILE))
        limits = (0, 1.05 * max_value + _MIN_AXIS_SPAN)
        axes.plot(limits, limits, color="black", lw=0.6)
        axes.set(
            title=TARGETS[target].title,
            xlabel=format_label(target, "True"),
            ylabel=format_label(target, "Estimated"),
            xlim=limits,
            ylim=limits,
            aspect="equal",
        )
    style.add_hydrophone_legend(figure, hydrophones.tolist())
    return figure


@apply_style
def error_breakdown(model: xr.Dataset) -> Figure:
    """Draw the held-out RMSE and bias by true range, by hydrophone and by signal-to-noise ratio.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`. If range is not a target, the first target replaces it.

    Returns
    -------
    matplotlib.figure.Figure
        One row of panels per target. The column for SNR is omitted if the clicks have no ``snr``.
    """
    covariates = _get_covariates(model)
    target_count = model.sizes["target"]
    figure, panels = create_panels(
        target_count, len(covariates), 0.7 + 1.5 * target_count, sharey="row", sharex="col"
    )
    for row, target in zip(panels, model.target.values, strict=True):
        errors = compute_held_out_errors(model, target)
        for axes, covariate in zip(row, covariates.values(), strict=True):
            _draw_binned_errors(axes, covariate, errors)
        row[0].set_ylabel(format_label(target))
    for axes, label in zip(panels[-1], covariates, strict=True):
        axes.set_xlabel(label)
    styles_by_label = {
        "RMSE": {"color": BLUE, "marker": "o"},
        "Bias": {"color": style.VERMILION, "marker": "s"},
    }
    style.add_legend(figure, styles_by_label)
    return figure


@apply_style
def estimates_over_time(model: xr.Dataset) -> Figure:
    """Draw the first target's labels, held-out estimates and 90% intervals over time.

    Parameters
    ----------
    model : xarray.Dataset
        Model from `train` or `open_model`. If any click has no time, the x axis is the click index.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each of the first 8 hydrophones. Intervals of a bearing are omitted.
    """
    target = str(model.target.values[0])
    hydrophones = np.unique(model.hydrophone.values)[: style.MAX_HYDROPHONE_COUNT]
    height_inches = 0.9 + 0.95 * len(hydrophones)
    figure, panels = create_panels(len(hydrophones), 1, height_inches, sharex=True, sharey=True)
    figure.set_figwidth(style.FIGURE_WIDTH_INCHES)
    if "time" in model.variables and model.time.notnull().all():
        start_time = model.time.values.min()
        x = to_seconds(model.time.values, start_time) / 60
        x_label = style.format_time_label("Minutes", start_time, "%Y-%m-%d %H:%M")
    else:
        x = np.arange(model.sizes["click"])
        x_label = "Click"
    labels = model.truth.sel(target=target).values
    estimates = model.held_out.sel(target=target).values
    low, high = compute_held_out_interval(model, target)
    for axes, hydrophone in zip(panels[:, 0], hydrophones, strict=True):
        rows = np.flatnonzero(model.hydrophone.values == hydrophone)
        rows = rows[:: 1 + len(rows) // _MAX_PANEL_CLICK_COUNT]
        if not TARGETS[target].is_circular:
            axes.vlines(
                x[rows], low[rows], high[rows], color=style.INTERVAL_COLOR, lw=0.8, rasterized=True
            )
        axes.plot(x[rows], estimates[rows], ".", color=BLUE, ms=2, mew=0, rasterized=True)
        axes.plot(x[rows], labels[rows], ".", color="black", ms=1.5, mew=0, rasterized=True)
        axes.set(title=hydrophone, ylim=(0, 1.3 * np.nanmax(labels) + _MIN_AXIS_SPAN), xmargin=0.01)
    panels[-1, 0].set_xlabel(x_label)
    figure.supylabel(format_label(target), fontsize=8)
    styles_by_label: dict[str, LineStyle] = {
        "Truth": {"color": "black", "marker": "o", "ls": ""},
        "Estimate": {"color": BLUE, "marker": "o", "ls": ""},
        **style.INTERVAL_LEGEND_ENTRY,
    }
    style.add_legend(figure, styles_by_label)
    return figure


def _get_predictor_color(predictor: str) -> str:
    if predictor == "model":
        return BLUE
    is_ablation = predictor.startswith(("codes", "shape"))
    return style.SKY_BLUE if is_ablation else GRAY


def _get_covariates(model: xr.Dataset) -> dict[str, np.ndarray]:
    """Return the per-click values by which errors are binned, keyed by axis label."""
    specs = [TARGETS[target] for target in model.target.values]
    plotted_lengths = [spec for spec in specs if spec.is_length and spec.is_plotted]
    binning_spec = (plotted_lengths or specs)[0]
    truth_label = format_label(binning_spec.name, f"True {binning_spec.title.lower()}")
    covariates = {
        truth_label: model.truth.sel(target=binning_spec.name).values,
        "Hydrophone": model.hydrophone.values,
    }
    if "snr" in model and model.snr.notnull().any():
        covariates["SNR (dB)"] = model.snr.values
    return covariates


def _draw_binned_errors(axes: Axes, covariate: np.ndarray, errors: np.ndarray) -> None:
    """Draw RMSE and bias per category of `covariate`, or per quantile bin if it is numeric."""
    frame = pd.DataFrame({"covariate": covariate, "error": errors, "squared_error": errors**2})
    frame = frame.dropna()
    if covariate.dtype.kind in "OUT":
        means = frame.groupby("covariate").mean()
        x = np.arange(len(means))
        line_style = ""
        _set_category_ticks(axes, means.index)
    else:
        quantiles = frame.covariate.rank(method="dense", pct=True)
        means = frame.groupby(np.ceil(_ERROR_BIN_COUNT * quantiles)).mean()
        x = means.covariate.to_numpy()
        line_style = "-"
    axes.axhline(0, color=GRAY, lw=0.6)
    axes.plot(x, np.sqrt(means.squared_error), marker="o", ls=line_style)
    axes.plot(x, means.error, marker="s", ls=line_style)


def _set_category_ticks(axes: Axes, categories: pd.Index) -> None:
    stride = 1 + len(categories) // _MAX_TICK_COUNT
    character_count = sum(map(len, categories))
    rotation = 45 if character_count > _MAX_UNROTATED_CHARACTER_COUNT else 0
    axes.set_xticks(range(0, len(categories), stride), categories[::stride], rotation=rotation)
