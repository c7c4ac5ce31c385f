"""The figure of a parameter sweep."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from distcachalot.core.targets import TARGETS
from distcachalot.report import style
from distcachalot.report.formatting import PREDICTOR_TITLES, format_label
from distcachalot.report.style import PALETTE, LineStyle, apply_style, create_panels

_SETTING_LABELS = {"mu": "Pooling exponent μ", "atoms": "Atoms k", "penalty": "Penalty λ"}
_PYRAMID_LABELS = {"lambda1": "Λ1", "lambda2": "Λ2"}
_BASELINE_LINE_STYLES = {"spectrum": "--", "mean": ":"}
_MARKERS = "osD^v"


@apply_style
def sweep_curves(table: pd.DataFrame) -> Figure:
    """Draw the ARMSE of one experiment against the setting that has the most distinct values.

    Parameters
    ----------
    table : pandas.DataFrame
        The rows of one experiment in the result of `sweep`.

    Returns
    -------
    matplotlib.figure.Figure
        One column of panels per target, with grouped folds above the random split. Each
        combination of the other swept settings has one curve.
    """
    table = table[table.hydrophone == "all"]
    value_counts = {name: table[name].nunique() for name in get_swept_settings(table)}
    x_setting = max(value_counts, key=lambda name: value_counts[name])
    curve_settings = [name for name in value_counts if name != x_setting and value_counts[name] > 1]
    x_values = list(table[x_setting].unique())
    targets = list(table.target.unique())
    figure, panels = create_panels(2, len(targets), 4.4, sharex=True, sharey="col")
    styles_by_label: dict[str, LineStyle] = {}
    for (split, target), rows in table.groupby(["split", "target"], sort=False):
        axes = panels[int(split == "random"), targets.index(target)]
        styles_by_label |= _draw_model_curves(axes, rows, x_setting, x_values, curve_settings)
        styles_by_label |= _draw_baseline_curves(axes, rows, x_setting)
        axes.set(title=f"{TARGETS[target].title}, {split}", ylabel=format_label(target, "ARMSE"))
        axes.set_xticks(range(len(x_values)), [_format_tick(value) for value in x_values])
        axes.xaxis.set_minor_locator(NullLocator())
    for axes in panels[-1]:
        axes.set_xlabel(_SETTING_LABELS.get(x_setting, x_setting))
    style.add_legend(figure, styles_by_label)
    return figure


def get_swept_settings(table: pd.DataFrame) -> list[str]:
    """Return the names of a sweep table's columns between 'experiment' and 'target'."""
    return list(table.columns[1 : table.columns.get_loc("target")])


def _draw_model_curves(
    axes: Axes, rows: pd.DataFrame, x_setting: str, x_values: list, curve_settings: list[str]
) -> dict[str, LineStyle]:
    """Draw one curve per combination of `curve_settings`, and return the legend entries."""
    model_rows = rows[rows.predictor == "model"]
    if curve_settings:
        curves = [
            (_format_curve_label(curve_settings, values), curve)
            for values, curve in model_rows.groupby(curve_settings, sort=False)
        ]
    else:
        curves = [("Sparse codes", model_rows)]
    styles_by_label: dict[str, LineStyle] = {}
    for index, (label, curve) in enumerate(curves):
        styles_by_label[label] = {
            "color": PALETTE[index % len(PALETTE)],
            "marker": _MARKERS[index % len(_MARKERS)],
        }
        axes.plot(curve[x_setting].map(x_values.index), curve.armse, **styles_by_label[label])
    return styles_by_label


def _draw_baseline_curves(axes: Axes, rows: pd.DataFrame, x_setting: str) -> dict[str, LineStyle]:
    """Draw each baseline, averaged over the other settings, and return the legend entries."""
    styles_by_label: dict[str, LineStyle] = {}
    for predictor, line_style in _BASELINE_LINE_STYLES.items():
        label = PREDICTOR_TITLES[predictor]
        styles_by_label[label] = {"color": style.GRAY, "ls": line_style}
        armse = rows[rows.predictor == predictor].groupby(x_setting, sort=False).armse.mean()
        axes.plot(armse.to_numpy(), **styles_by_label[label])
    return styles_by_label


def _format_curve_label(settings: list[str], values: tuple) -> str:
    return ", ".join(
        _PYRAMID_LABELS.get(value, f"{setting} = {value}")
        for setting, value in zip(settings, values, strict=True)
    )


def _format_tick(value: Any) -> str:
    if value == np.inf:
        return "∞"
    return f"{value:g}" if isinstance(value, float) else str(value)
