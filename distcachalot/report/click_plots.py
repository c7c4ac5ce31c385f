"""Figures of click waveforms and detections."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from distcachalot.core.click_format import ClickFormat
from distcachalot.core.times import to_seconds
from distcachalot.report import style
from distcachalot.report.style import apply_style, create_panels

EXCERPT_PRE_ROLL_SECONDS = 1  # from the start of an excerpt to its first click
_SAMPLED_BLOCK_COUNT = 60
_CLICKS_PER_BLOCK = 4
_TRACE_COUNT = 7
_AMPLITUDE_FLOOR = 1e-6  # relative to the peak; keeps the logarithm finite
_MAX_PRE_ONSET_MS = 5
_MAX_CLICK_INTERVAL_SECONDS = 5
_MARKER_OFFSET_DB = 4


class AudioExcerpt(NamedTuple):
    """The envelope of a segment of audio that starts 1 s before a click.

    Attributes
    ----------
    title : str
        Title of the panel.
    seconds : numpy.ndarray
        Time of each frame from the start of the file, with shape (frame,).
    levels_db : numpy.ndarray
        Peak level of each frame in the detection band, with shape (frame,).
    click_indices : numpy.ndarray
        Indices of the clicks in the segment, in order of time.
    """

    title: str
    seconds: np.ndarray
    levels_db: np.ndarray
    click_indices: np.ndarray


@apply_style
def aligned_clicks(clicks: xr.Dataset) -> Figure:
    """Draw a sample of up to 240 clicks, each normalized to its peak.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with ``waveform(click, sample)``. The sample is sorted by ``range``, if present.

    Returns
    -------
    matplotlib.figure.Figure
        Two panels: 7 waveforms, and an image of the amplitudes of all sampled clicks in dB.

    Raises
    ------
    InputError
        If `clicks` has no attribute ``sample_rate``.
    """
    click_format = ClickFormat.from_dataset(clicks)
    rows = _sample_click_indices(clicks.sizes["click"])
    waveforms = clicks.waveform[rows].values
    has_ranges = "range" in clicks and bool(np.isfinite(clicks.range.values[rows]).any())
    if has_ranges:
        waveforms = waveforms[np.argsort(clicks.range.values[rows])]
    waveforms = waveforms / np.abs(waveforms).max(axis=1, keepdims=True).clip(min=1e-30)
    sample_offsets = np.arange(click_format.click_length) - (click_format.onset_sample or 0)
    times_ms = sample_offsets * 1000 / click_format.sample_rate
    x_label = "Time (ms)" if click_format.onset_sample is None else "Time from onset (ms)"
    y_label = "Click, nearest first" if has_ranges else "Click"
    figure, panels = create_panels(1, 2, 3.0, sharex=True)
    trace_axes, image_axes = panels[0]
    _draw_traces(trace_axes, times_ms, waveforms)
    trace_axes.set(title="Waveforms", xlabel=x_label)
    _draw_amplitude_image(image_axes, times_ms, waveforms)
    image_axes.set(title="Amplitude", xlabel=x_label, ylabel=y_label)
    return figure


@apply_style
def detections(clicks: xr.Dataset, excerpt: AudioExcerpt | None = None) -> Figure:
    """Draw each click's peak level, inter-click interval and surface echo delay over time.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks from `detect`, `import_clicks` or `open_clicks`. If they have no ``time``, the x axis
        is the click index.
    excerpt : AudioExcerpt or tuple, optional
        An audio envelope as ``(title, seconds, levels_db, click_indices)``. It is drawn in a final
        panel, with markers for the clicks and their echoes.

    Returns
    -------
    matplotlib.figure.Figure
        One panel for each quantity that `clicks` provides, colored by hydrophone.
    """
    hydrophones, hydrophone_indices = np.unique(clicks.hydrophone.values, return_inverse=True)
    values_by_label = {"Peak (dB re full scale)": clicks.level.values}
    if "time" in clicks.variables:
        start_time = clicks.time.values.min()
        x = to_seconds(clicks.time.values, start_time)
        x_label = style.format_time_label("Seconds", start_time)
        values_by_label["Interval (s)"] = _compute_click_intervals(x, hydrophone_indices)
    else:
        x = np.arange(clicks.sizes["click"])
        x_label = "Click"
    if "echo_delay" in clicks:
        values_by_label["Echo delay (s)"] = clicks.echo_delay.values
    scatter_count = len(values_by_label)
    panel_count = scatter_count + 1 if excerpt else scatter_count
    figure, panels = create_panels(panel_count, 1, 0.7 + 1.5 * panel_count)
    scatter_panels = panels[:scatter_count, 0]
    for axes, (label, values) in zip(scatter_panels, values_by_label.items(), strict=True):
        style.scatter_by_hydrophone(axes, x, values, hydrophone_indices)
        axes.set(ylabel=label, xlim=(x.min() - 1, x.max() + 1))
    scatter_panels[-1].set_xlabel(x_label)
    if excerpt:
        _draw_excerpt(panels[-1, 0], excerpt, x, clicks.echo_delay.values)
    style.add_hydrophone_legend(figure, hydrophones.tolist())
    return figure


def _sample_click_indices(click_count: int) -> np.ndarray:
    """Return evenly spaced blocks of consecutive indices, which touch few chunks of a store."""
    block_starts = np.linspace(0, click_count - 1, _SAMPLED_BLOCK_COUNT).astype(int)
    indices = np.unique(block_starts[:, None] + np.arange(_CLICKS_PER_BLOCK))
    return indices.clip(max=click_count - 1)


def _draw_traces(axes: Axes, times_ms: np.ndarray, waveforms: np.ndarray) -> None:
    rows = np.linspace(0, len(waveforms) - 1, _TRACE_COUNT).astype(int)
    stacked_traces = 0.6 * waveforms[rows].T - np.arange(_TRACE_COUNT)
    axes.plot(times_ms, stacked_traces, color=style.BLUE, lw=0.4)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _draw_amplitude_image(axes: Axes, times_ms: np.ndarray, waveforms: np.ndarray) -> None:
    levels_db = 20 * np.log10(np.abs(waveforms) + _AMPLITUDE_FLOOR)
    extent = (times_ms[0], times_ms[-1], len(waveforms), 0)
    image = axes.imshow(levels_db, cmap="magma", vmin=-50, vmax=0, aspect="auto", extent=extent)
    axes.set_xlim(max(times_ms[0], -_MAX_PRE_ONSET_MS), times_ms[-1])
    axes.figure.colorbar(image, label="dB re peak")


def _compute_click_intervals(seconds: np.ndarray, hydrophone_indices: np.ndarray) -> np.ndarray:
    """Return the seconds since the previous click on the same hydrophone, or NaN after a gap."""
    intervals = pd.Series(seconds).groupby(hydrophone_indices).diff()
    return intervals.where(intervals < _MAX_CLICK_INTERVAL_SECONDS).to_numpy()


def _draw_excerpt(
    axes: Axes, excerpt: AudioExcerpt, click_seconds: np.ndarray, echo_delays: np.ndarray
) -> None:
    title, seconds, levels_db, click_indices = excerpt  # also accepts a plain tuple
    first_onset = seconds[0] + EXCERPT_PRE_ROLL_SECONDS
    onsets = first_onset + click_seconds[click_indices] - click_seconds[click_indices[0]]
    marker_levels = np.full(len(click_indices), levels_db.max() + _MARKER_OFFSET_DB)
    axes.plot(seconds, levels_db, color=style.GRAY, lw=0.4)
    axes.plot(onsets, marker_levels, "v", color="black", label="Click")
    axes.plot(onsets + echo_delays[click_indices], marker_levels, "x", color="black", label="Echo")
    axes.set(
        title=title,
        xlabel="Seconds into the file",
        ylabel="Peak in band (dB)",
        xlim=(seconds[0], seconds[-1]),
    )
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=2)
