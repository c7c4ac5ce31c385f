"""The figure for visual inspection of multipath fixes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import percentile_filter, uniform_filter1d

from distcachalot.core.times import to_seconds
from distcachalot.detection.echograms import BIN_COUNT, BIN_SECONDS, decode_levels
from distcachalot.errors import InputError
from distcachalot.report import style
from distcachalot.report.style import BLUE, VERMILION, LineStyle, apply_style

_MAX_TRAIN_COUNT = 12
_DEFAULT_TRAIN_COUNT = 4
_DEFAULT_MAX_DELAY_SECONDS = 3.0  # for a train without a fix
_TIME_MARGIN_SECONDS = 0.5
_MAX_CLICK_GAP_SECONDS = 1.5
_IMAGE_COLUMN_COUNT = 400
_SMOOTHING_BIN_COUNT = 7
# A low percentile over consecutive clicks keeps the echoes and removes other clicks, whose delays
# vary.
_FILTER_CLICK_COUNT = 11
_FILTER_PERCENTILE = 25
_MAX_MARKER_COUNT = 14
_PLOTTED_PATHS = ("S", "B", "BS", "SB", "SBS", "BSB")
_ARRIVAL_STYLE: LineStyle = {"color": VERMILION, "marker": "o", "mfc": "none", "ls": ""}


@apply_style
def plot_echograms(estimates: xr.Dataset, clicks: xr.Dataset, trains: Sequence[int] = ()) -> Figure:
    """Draw each train's echogram with the predicted arrivals, and its range and depth over time.

    Parameters
    ----------
    estimates : xarray.Dataset
        Result of `locate_by_multipath`.
    clicks : xarray.Dataset
        The clicks that were passed to `locate_by_multipath`.
    trains : sequence of int, optional
        Up to 12 values of ``multipath_train``. The default is the 4 trains with the most fixes,
        from as many hydrophones as possible.

    Returns
    -------
    matplotlib.figure.Figure
        Three panels per train: the echogram, the range and the depth.

    Raises
    ------
    InputError
        If `estimates` was not computed from `clicks`, or if `trains` has more than 12 values or a
        value that is not in ``multipath_train``.
    """
    _check_datasets(estimates, clicks)
    train_ids = estimates.multipath_train.values
    _check_trains(trains, train_ids)
    trains = list(trains) or _select_default_trains(estimates)
    figure = Figure((style.FIGURE_WIDTH_INCHES, 0.4 + 2.6 * len(trains)), layout="constrained")
    grid = figure.add_gridspec(2 * len(trains), 2, width_ratios=[1.7, 1])
    for index, train_id in enumerate(trains):
        rows = np.flatnonzero(train_ids == train_id)
        rows = rows[np.argsort(estimates.time.values[rows], kind="stable")]
        fixes = estimates.isel(click=rows)
        start_time = fixes.time.values[0]
        seconds = to_seconds(fixes.time.values, start_time)
        echogram_axes = figure.add_subplot(grid[2 * index : 2 * index + 2, 0])
        _draw_echogram(echogram_axes, fixes, seconds, clicks.echogram[rows].values)
        echogram_axes.set_title(
            f"{fixes.hydrophone.values[0]}, train {train_id}: "
            f"{int(fixes.range.count()):,} of {len(rows):,} clicks have a fix"
        )
        echogram_axes.set_xlabel(style.format_time_label("Seconds", start_time))
        for grid_row, target in enumerate(("range", "depth"), start=2 * index):
            axes = figure.add_subplot(grid[grid_row, 1], sharex=echogram_axes)
            _draw_estimates(axes, fixes, seconds, target)
    styles_by_label: dict[str, LineStyle] = {
        "Predicted arrival (S: surface, B: seabed)": _ARRIVAL_STYLE,
        "Estimate": {"color": BLUE, "marker": ".", "ls": ""},
        **style.INTERVAL_LEGEND_ENTRY,
    }
    style.add_legend(figure, styles_by_label)
    return figure


def _check_datasets(estimates: xr.Dataset, clicks: xr.Dataset) -> None:
    if "predicted_delay" not in estimates:
        raise InputError(
            "`estimates` has no variable 'predicted_delay'; expected the result of "
            "locate_by_multipath."
        )
    if "echogram" not in clicks:
        raise InputError(
            "`clicks` has no variable 'echogram'; expected the input of locate_by_multipath."
        )
    if not np.array_equal(estimates.time, clicks.time):
        raise InputError(
            "The variable 'time' differs between `estimates` and `clicks`; expected the result "
            "and the input of locate_by_multipath, with the same rows."
        )


def _check_trains(trains: Sequence[int], train_ids: np.ndarray) -> None:
    if len(trains) > _MAX_TRAIN_COUNT:
        raise InputError(
            f"`trains` must have at most {_MAX_TRAIN_COUNT} values; got {len(trains)}."
        )
    if invalid_ids := set(trains) - set(train_ids.tolist()):
        raise InputError(
            f"Invalid `trains`: there is no train {min(invalid_ids)}. Expected values of "
            f"'multipath_train', whose maximum is {train_ids.max()}."
        )


def _select_default_trains(estimates: xr.Dataset) -> list[int]:
    """Return the train with the most fixes on each hydrophone, then further trains with a fix."""
    clicks = pd.DataFrame(
        {"hydrophone": estimates.hydrophone.values, "range": estimates.range.values}
    )
    trains = clicks.groupby(estimates.multipath_train.values).agg(
        hydrophone=("hydrophone", "first"),
        fix_count=("range", "count"),
        click_count=("range", "size"),
    )
    trains = trains.sort_values(["fix_count", "click_count"], ascending=False)
    ranks = trains.groupby("hydrophone").cumcount()
    is_informative = (ranks == 0) | (trains.fix_count > 0)
    return sorted(ranks[is_informative].sort_values(kind="stable").index[:_DEFAULT_TRAIN_COUNT])


def _draw_echogram(
    axes: Axes, fixes: xr.Dataset, seconds: np.ndarray, encoded_levels: np.ndarray
) -> None:
    predicted_delays = fixes.predicted_delay.sel(path=list(_PLOTTED_PATHS)).values
    has_fix = np.isfinite(predicted_delays).any()
    max_delay = 1.1 * np.nanmax(predicted_delays) if has_fix else _DEFAULT_MAX_DELAY_SECONDS
    bin_count = min(int(max_delay / BIN_SECONDS), BIN_COUNT)
    delay_limit = bin_count * BIN_SECONDS
    time_limits = (seconds[0] - _TIME_MARGIN_SECONDS, seconds[-1] + _TIME_MARGIN_SECONDS)
    column_seconds = np.linspace(*time_limits, _IMAGE_COLUMN_COUNT)
    levels_db = _compute_image_levels(encoded_levels[:, :bin_count], seconds, column_seconds)
    extent = (*time_limits, 0, delay_limit)
    image = axes.imshow(
        levels_db.T, cmap="Greys", vmin=-0.2, vmax=2.5, aspect="auto", origin="lower", extent=extent
    )
    axes.figure.colorbar(image, ax=axes, label="dB above noise", extend="max", aspect=30, pad=0.07)
    for path, delays in zip(_PLOTTED_PATHS, predicted_delays.T, strict=True):
        is_visible = delays < delay_limit
        if is_visible.any():
            _draw_arrivals(axes, path, seconds[is_visible], delays[is_visible])
    axes.set(ylabel="Delay (s)", xlim=time_limits, ylim=(0, delay_limit))


def _compute_image_levels(
    encoded_levels: np.ndarray, click_seconds: np.ndarray, column_seconds: np.ndarray
) -> np.ndarray:
    """Filter the (click, delay) echograms, and resample them to (column, delay) in dB.

    Each column has the levels of the nearest click, or NaN if it lies in a gap between clicks.
    """
    levels_db = uniform_filter1d(np.nan_to_num(decode_levels(encoded_levels)), _SMOOTHING_BIN_COUNT)
    levels_db = percentile_filter(
        levels_db, _FILTER_PERCENTILE, size=(_FILTER_CLICK_COUNT, 1), mode="mirror"
    )
    fractional_rows = np.interp(column_seconds, click_seconds, np.arange(len(click_seconds)))
    nearest_rows = np.rint(fractional_rows).astype(int)
    is_in_gap = np.abs(click_seconds[nearest_rows] - column_seconds) > _MAX_CLICK_GAP_SECONDS
    return np.where(is_in_gap[:, None], np.nan, levels_db[nearest_rows])


def _draw_arrivals(axes: Axes, path: str, seconds: np.ndarray, delays: np.ndarray) -> None:
    rows = np.unique(np.linspace(0, len(delays) - 1, _MAX_MARKER_COUNT).astype(int))
    axes.plot(seconds[rows], delays[rows], mew=0.7, ms=5, **_ARRIVAL_STYLE)
    transform = axes.get_yaxis_transform()
    axes.text(1.01, delays[-1], path, color=VERMILION, va="center", transform=transform)


def _draw_estimates(axes: Axes, fixes: xr.Dataset, seconds: np.ndarray, target: str) -> None:
    if fixes[target].count():
        low = fixes[f"{target}_low"].values
        high = fixes[f"{target}_high"].values
        axes.fill_between(seconds, low, high, color=style.INTERVAL_COLOR, lw=0)
        axes.plot(seconds, fixes[target].values, ".", color=BLUE, ms=2.5)
    else:
        axes.text(0.5, 0.5, "No fix", ha="center", va="center", transform=axes.transAxes)
        axes.set_yticks([])
    style.set_target_axis(axes, target)
