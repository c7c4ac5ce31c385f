"""The figure of tracked click trains."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distcachalot.core.targets import TARGETS
from distcachalot.core.times import to_seconds
from distcachalot.report import style
from distcachalot.report.style import BLUE, GRAY, LineStyle, apply_style, create_panels

_MAX_PANEL_CLICK_COUNT = 5000


class _PanelClicks(NamedTuple):
    """The clicks that are drawn for one hydrophone, sorted by train and then by time."""

    rows: np.ndarray
    train_boundaries: np.ndarray  # indices into `rows` at which the train changes

    def to_line(self, values: np.ndarray) -> np.ndarray:
        """Select `rows` of the per-click `values`, with NaN between trains to break the line."""
        return np.insert(values[self.rows], self.train_boundaries, np.nan)


@apply_style
def tracks(
    tracked: xr.Dataset, estimates: xr.Dataset | None = None, truth: xr.Dataset | None = None
) -> Figure:
    """Draw the track of each click train over time, with its 90% interval.

    Parameters
    ----------
    tracked : xarray.Dataset
        Result of `track`.
    estimates : xarray.Dataset, optional
        Single-click estimates with the same rows as `tracked`. They are drawn as dots.
    truth : xarray.Dataset, optional
        Labelled clicks with the same rows as `tracked`. The labels are drawn as dashed lines.

    Returns
    -------
    matplotlib.figure.Figure
        One row of panels for each of the 8 hydrophones with the most clicks, and one column for
        each of range, azimuth and depth in `tracked`. If it has none, its first target is drawn.
    """
    targets = _select_targets(tracked)
    click_counts = tracked.hydrophone.to_pandas().value_counts()
    hydrophones = click_counts.index[: style.MAX_HYDROPHONE_COUNT].sort_values()
    height_inches = 1.0 + 1.05 * len(hydrophones)
    figure, panels = create_panels(len(hydrophones), len(targets), height_inches, sharex=True)
    start_time = tracked.time.values.min()
    minutes = to_seconds(tracked.time.values, start_time) / 60
    for row, hydrophone in zip(panels, hydrophones, strict=True):
        panel_clicks = _select_panel_clicks(tracked, hydrophone, minutes)
        for axes, target in zip(row, targets, strict=True):
            _draw_panel(axes, target, panel_clicks, minutes, tracked, estimates, truth)
            axes.set_title(hydrophone)
    panels[-1, len(targets) // 2].set_xlabel(style.format_time_label("Minutes", start_time))
    styles_by_label: dict[str, LineStyle] = {
        "Track": {"color": BLUE},
        **style.INTERVAL_LEGEND_ENTRY,
    }
    if estimates is not None:
        styles_by_label["Single clicks"] = {"color": GRAY, "marker": "o", "ls": ""}
    if truth is not None:
        styles_by_label["Truth"] = {"color": "black", "ls": "--"}
    style.add_legend(figure, styles_by_label)
    return figure


def _select_targets(tracked: xr.Dataset) -> list[str]:
    tracked_targets = [target for target in TARGETS if target in tracked]
    plotted_targets = [target for target in tracked_targets if TARGETS[target].is_plotted]
    return plotted_targets or tracked_targets[:1]


def _select_panel_clicks(tracked: xr.Dataset, hydrophone: str, minutes: np.ndarray) -> _PanelClicks:
    train_ids = tracked.click_train.values
    rows = np.flatnonzero(tracked.hydrophone.values == hydrophone)
    rows = rows[np.lexsort([minutes[rows], train_ids[rows]])]
    rows = rows[:: 1 + len(rows) // _MAX_PANEL_CLICK_COUNT]
    return _PanelClicks(rows, train_boundaries=np.flatnonzero(np.diff(train_ids[rows])) + 1)


def _draw_panel(
    axes: Axes,
    target: str,
    panel_clicks: _PanelClicks,
    minutes: np.ndarray,
    tracked: xr.Dataset,
    estimates: xr.Dataset | None,
    truth: xr.Dataset | None,
) -> None:
    x = panel_clicks.to_line(minutes)
    track_values = panel_clicks.to_line(tracked[target].values)
    low = panel_clicks.to_line(tracked[f"{target}_low"].values)
    high = panel_clicks.to_line(tracked[f"{target}_high"].values)
    axes.fill_between(x, low, high, where=low <= high, color=style.INTERVAL_COLOR, lw=0)
    if estimates is not None and target in estimates:
        click_minutes = minutes[panel_clicks.rows]
        click_values = estimates[target].values[panel_clicks.rows]
        axes.plot(click_minutes, click_values, ".", color=GRAY, ms=2.5, mew=0, rasterized=True)
    if truth is not None and target in truth:
        axes.plot(x, panel_clicks.to_line(truth[target].values), color="black", lw=0.9, ls="--")
    axes.plot(x, track_values, color=BLUE)
    if np.isnan(track_values).all():
        axes.set_yticks([])
        axes.text(0.5, 0.5, "No estimates", ha="center", transform=axes.transAxes)
    style.set_target_axis(axes, target)
