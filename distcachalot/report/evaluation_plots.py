"""The figure and the table of an evaluation."""

import pandas as pd
from matplotlib.figure import Figure

from distcachalot.core.targets import TARGETS
from distcachalot.errors import InputError
from distcachalot.regression.evaluation import ALL_CLICKS
from distcachalot.report import style
from distcachalot.report.formatting import format_bias, format_label, format_quantity
from distcachalot.report.style import GRAY, PALETTE, LineStyle, apply_style, create_panels

_METHOD_LINE_STYLES = {"waveform": ":", "waveform, tracked": "--", "waveform and echoes": "-"}
_NOMINAL_COVERAGE = 0.9


@apply_style
def plot_evaluation(table: pd.DataFrame) -> Figure:
    """Draw the RMSE, the bias and the coverage against the true range.

    Parameters
    ----------
    table : pandas.DataFrame
        Result of `evaluate`.

    Returns
    -------
    matplotlib.figure.Figure
        One row of panels per target, with a color for each model and a line style for each method.

    Raises
    ------
    InputError
        If the clicks had no labels of range.
    """
    bins = table.dropna(subset="range_from_m")
    if bins.empty:
        raise InputError("`table` has no bins of range, because the clicks had no such labels.")
    targets = [target for target in TARGETS if target in set(bins.target)]
    colors = {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(bins.model.unique())}
    figure, panels = create_panels(len(targets), 3, 0.8 + 1.45 * len(targets), sharex=True)
    for (rmse_axes, bias_axes, coverage_axes), target in zip(panels, targets, strict=True):
        bias_axes.axhline(0, color=GRAY, lw=0.6)
        coverage_axes.axhline(100 * _NOMINAL_COVERAGE, color=GRAY, lw=0.6)
        for (model, method), rows in bins[bins.target == target].groupby(["model", "method"]):
            line_style = {
                "color": colors[model],
                "ls": _METHOD_LINE_STYLES[str(method)],
                "marker": ".",
            }
            centers = (rows.range_from_m + rows.range_to_m) / 2
            rmse_axes.plot(centers, rows.rmse, **line_style)
            bias_axes.plot(centers, rows.bias, **line_style)
            coverage_axes.plot(centers, 100 * rows.coverage, **line_style)
        rmse_axes.set(
            title=TARGETS[target].title, ylabel=format_label(target, "RMSE"), ylim=(0, None)
        )
        bias_axes.set_ylabel(format_label(target, "Bias"))
        coverage_axes.set(ylabel="Coverage (%)", ylim=(0, 105))
    for axes in panels[-1]:
        axes.set_xlabel(format_label("range", "True range"))
    styles: dict[str, LineStyle] = {
        name: {"color": color, "lw": 4} for name, color in colors.items()
    }
    for method in bins.method.unique():
        styles[method.capitalize()] = {"color": "black", "ls": _METHOD_LINE_STYLES[method]}
    style.add_legend(figure, styles, max_column_count=2)
    return figure


def summarize_evaluation(table: pd.DataFrame, subset: str = ALL_CLICKS) -> pd.DataFrame:
    """Format the rows of `table` whose subset starts with `subset`, by target."""
    rows = []
    for target in TARGETS:
        selected = table[(table.target == target) & table.subset.str.startswith(subset)]
        for row in selected.to_dict("records"):
            cells = {
                "Target": TARGETS[target].title,
                "Model": row["model"],
                "Method": row["method"],
            }
            if pd.notna(row["range_from_m"]):
                cells["True range (m)"] = f"{row['range_from_m']:,g} to {row['range_to_m']:,g}"
            elif subset != ALL_CLICKS:
                cells["Basis"] = row["subset"].removeprefix(subset).strip()
            cells |= {
                "Clicks": f"{row['click_count']:,}",
                "RMSE": format_quantity(row["rmse"], target),
                "Median error": format_quantity(row["median_error"], target),
                "Bias": format_bias(row["bias"], target),
                "Coverage": f"{row['coverage']:.0%}",
                "Flagged": f"{row['flagged']:.0%}",
            }
            rows.append(cells)
    return pd.DataFrame(rows).set_index("Target") if rows else pd.DataFrame()
