"""The figure of the tracks from an array."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distcachalot.core.array_summary import ArraySummary
from distcachalot.core.times import to_seconds
from distcachalot.errors import InputError
from distcachalot.io.coordinates import GEOGRAPHIC_COLUMNS, METRIC_COLUMNS, project_coordinates
from distcachalot.report import style
from distcachalot.report.style import GRAY, PALETTE, LineStyle, apply_style, create_panels

_MAX_DRAWN_FIX_COUNT = 20_000
_MAX_NAMED_HYDROPHONE_COUNT = 30
_WHALE_COLORS = np.array([color for color in PALETTE if color != "#000000"])
_HYDROPHONE_STYLE: LineStyle = {"color": "black", "marker": "^", "ms": 5, "ls": ""}
_AMBIGUOUS_STYLE: LineStyle = {"color": GRAY, "marker": "x", "ms": 3, "mew": 0.5, "ls": ""}


@apply_style
def plot_array_tracks(track: pd.DataFrame) -> Figure:
    """Draw a map of the whales and the hydrophones, beside the whales' depths over time.

    Parameters
    ----------
    track : pandas.DataFrame
        Result of `multilaterate`.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels, colored by whale. Crosses mark both solutions of clicks that are ambiguous.

    Raises
    ------
    InputError
        If `track` is not from `multilaterate`.
    """
    if "multilateration" not in track.attrs:
        raise InputError("`track` must be a result of multilaterate, with its attributes.")
    summary = ArraySummary.from_json(track.attrs["multilateration"])
    track = track.iloc[:: 1 + len(track) // _MAX_DRAWN_FIX_COUNT]
    whale_indices, whales = pd.factorize(track.whale)
    colors = _WHALE_COLORS[whale_indices % len(_WHALE_COLORS)]
    figure, panels = create_panels(1, 2, 3.6)
    map_axes, depth_axes = panels[0]
    _draw_map(map_axes, track, colors, summary)
    _draw_depths(depth_axes, track, colors)
    styles_by_label = {"Hydrophone": _HYDROPHONE_STYLE}
    if summary.ambiguous_positions:
        styles_by_label["Ambiguous, no fix"] = _AMBIGUOUS_STYLE
    if len(whales) <= len(_WHALE_COLORS):
        for whale, color in zip(whales, _WHALE_COLORS, strict=False):
            styles_by_label[whale] = {"color": color, "marker": "o", "ls": ""}
    style.add_legend(figure, styles_by_label)
    return figure


def _draw_map(axes: Axes, track: pd.DataFrame, colors: np.ndarray, summary: ArraySummary) -> None:
    suffix = ""
    if summary.geographic_origin:
        degrees = track[list(GEOGRAPHIC_COLUMNS)].to_numpy()
        positions = project_coordinates(degrees, np.array(summary.geographic_origin))
        suffix = " of {:.4f}°, {:.4f}°".format(*summary.geographic_origin)
    else:
        positions = track[list(METRIC_COLUMNS)].to_numpy()
    axes.plot(*np.reshape(summary.ambiguous_positions, (-1, 2)).T / 1000, **_AMBIGUOUS_STYLE)
    x, y = positions.T / 1000
    axes.scatter(x, y, 3, colors, linewidths=0, rasterized=True)
    hydrophones = np.array(list(summary.hydrophone_positions.values())) / 1000
    axes.plot(*hydrophones.T, **_HYDROPHONE_STYLE)
    if len(hydrophones) <= _MAX_NAMED_HYDROPHONE_COUNT:
        for name, position in zip(summary.hydrophone_positions, hydrophones, strict=True):
            axes.annotate(name, position, (4, 3), textcoords="offset points")
    axes.set(
        title="Map", xlabel=f"East{suffix} (km)", ylabel="North (km)", xmargin=0.1, ymargin=0.1
    )
    axes.set_aspect("equal", "datalim")


def _draw_depths(axes: Axes, track: pd.DataFrame, colors: np.ndarray) -> None:
    axes.set_title("Depth profiles")
    if track.empty:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "No fixes", ha="center", transform=axes.transAxes)
        return
    times = track.time.to_numpy()
    minutes = to_seconds(times, times.min()) / 60
    axes.scatter(minutes, track.depth, 3, colors, linewidths=0, rasterized=True)
    axes.set(xlabel=style.format_time_label("Minutes", times.min()), ylim=(0, None))
    style.set_target_axis(axes, "depth")
