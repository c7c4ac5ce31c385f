"""The style and shared elements of all figures: journal width and a colorblind-safe palette."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeAlias

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from distcachalot.core.targets import TARGETS
from distcachalot.report.formatting import format_label

P = ParamSpec("P")
LineStyle: TypeAlias = dict[str, Any]  # keyword arguments of `Line2D`

BLUE = "#0072B2"
VERMILION = "#D55E00"
SKY_BLUE = "#56B4E9"
GRAY = "#8a8f98"
INTERVAL_COLOR = "#cfe4f2"
PALETTE = [BLUE, VERMILION, "#009E73", "#E69F00", "#CC79A7", SKY_BLUE, "#000000", "#999933"]
INTERVAL_LEGEND_ENTRY = {"90% interval": {"color": INTERVAL_COLOR, "lw": 6}}
FIGURE_CREATOR = "Drawn by distcachalot"  # in the metadata of image files
FIGURE_WIDTH_INCHES = 7.2  # two journal columns
MAX_HYDROPHONE_COUNT = 8  # with separate panels or legend entries
_SINGLE_PANEL_WIDTH_INCHES = 0.65 * FIGURE_WIDTH_INCHES
_DOTS_PER_INCH = 220
_MAX_LEGEND_COLUMN_COUNT = 6
_MAX_SCATTER_POINT_COUNT = 8000
_MAX_LARGE_MARKER_COUNT = 500
_RC_PARAMS: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "text.parse_math": False,  # hydrophone and file names can contain dollar signs
}


def apply_style(draw_figure: Callable[P, Figure]) -> Callable[P, Figure]:
    """Decorate `draw_figure` so that it runs with this package's Matplotlib settings."""

    @wraps(draw_figure)
    def draw_styled_figure(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with matplotlib.rc_context(_RC_PARAMS):
            return draw_figure(*args, **kwargs)

    return draw_styled_figure


def create_panels(
    row_count: int, column_count: int, height_inches: float, **subplot_options: Any
) -> tuple[Figure, np.ndarray]:
    """Create a figure and its axes, which have shape (`row_count`, `column_count`)."""
    is_single_panel = row_count == column_count == 1
    width_inches = _SINGLE_PANEL_WIDTH_INCHES if is_single_panel else FIGURE_WIDTH_INCHES
    figure = Figure((width_inches, height_inches), layout="constrained")
    return figure, figure.subplots(row_count, column_count, squeeze=False, **subplot_options)


def add_legend(
    figure: Figure,
    styles_by_label: Mapping[str, LineStyle],
    max_column_count: int = _MAX_LEGEND_COLUMN_COUNT,
) -> None:
    """Add one legend below all panels."""
    handles = [Line2D([], [], **line_style) for line_style in styles_by_label.values()]
    column_count = min(len(handles), max_column_count)
    figure.legend(handles, list(styles_by_label), loc="outside lower center", ncols=column_count)


def add_hydrophone_legend(figure: Figure, hydrophones: Sequence[str]) -> None:
    """Add the legend of `scatter_by_hydrophone`, unless there is one hydrophone or too many."""
    if 1 < len(hydrophones) <= MAX_HYDROPHONE_COUNT:
        styles_by_label = {
            hydrophone: {"color": color, "marker": "o", "ls": ""}
            for hydrophone, color in zip(hydrophones, PALETTE, strict=False)
        }
        add_legend(figure, styles_by_label)


def scatter_by_hydrophone(
    axes: Axes, x: np.ndarray, y: np.ndarray, hydrophone_indices: np.ndarray
) -> None:
    """Plot a seeded sample of the points in random order, so that no hydrophone hides the rest."""
    indices = np.random.default_rng(0).permutation(len(x))[:_MAX_SCATTER_POINT_COUNT]
    colors = np.array(PALETTE)[hydrophone_indices[indices] % len(PALETTE)]
    marker_area = 3 if len(indices) > _MAX_LARGE_MARKER_COUNT else 8
    axes.scatter(
        x[indices], y[indices], marker_area, colors, alpha=0.6, linewidths=0, rasterized=True
    )


def set_target_axis(axes: Axes, target: str) -> None:
    """Label the y axis with the title and unit of `target`, and set its direction."""
    axes.set_ylabel(format_label(target))
    axes.yaxis.set_inverted(TARGETS[target].is_positive_down)


def format_time_label(
    unit: str, origin: np.datetime64, time_format: str = "%Y-%m-%d %H:%M:%S"
) -> str:
    """Return the label of an axis of elapsed time, as in "Seconds from 2024-06-01 12:00:00 UTC"."""
    return f"{unit} from {pd.Timestamp(origin):{time_format}} UTC"


def render_figure(figure: Figure, suffix: str = ".png") -> bytes:
    """Return the content of an image file of `figure`, in the format that `suffix` names."""
    buffer = io.BytesIO()
    metadata = {"Creator": FIGURE_CREATOR}
    with matplotlib.rc_context(_RC_PARAMS):
        figure.savefig(buffer, format=suffix.lstrip("."), dpi=_DOTS_PER_INCH, metadata=metadata)
    return buffer.getvalue()
