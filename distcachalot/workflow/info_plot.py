"""The figure of `info --plot`, which shows the detections next to an excerpt of the audio."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from upath import UPath

from distcachalot import figures
from distcachalot.caching.overwrite import OutputState, OutputStatus, check_overwrite
from distcachalot.core.times import to_seconds
from distcachalot.detection.impulses import apply_band_pass
from distcachalot.errors import AudioReadError, InputError
from distcachalot.io.audio import ContiguousSegment, Recording, read_header
from distcachalot.io.paths import as_path, write_atomically
from distcachalot.io.recordings import Deployment
from distcachalot.provenance import Provenance
from distcachalot.report.click_plots import EXCERPT_PRE_ROLL_SECONDS, AudioExcerpt
from distcachalot.report.style import FIGURE_CREATOR, render_figure
from distcachalot.settings import SourceSettings
from distcachalot.stages.detect import detect

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
_EXCERPT_SECONDS = 12
_ENVELOPE_RATE_HZ = 200
_ENVELOPE_FLOOR_FRACTION = 1e-4  # of its maximum


@dataclass(frozen=True)
class _FigureOutput:
    """A figure that is identified by `FIGURE_CREATOR` in its metadata, and then replaced."""

    path: UPath

    @property
    def paths(self) -> tuple[UPath]:
        return (self.path,)

    def get_status(self, is_strict: bool) -> OutputStatus:
        if self.path.exists() and FIGURE_CREATOR.encode() not in self.path.read_bytes():
            reason = f"{self.path} exists, and was not drawn by distcachalot."
            return OutputStatus(OutputState.DIFFERENT, reason)
        return OutputStatus(OutputState.MISSING)


def plot_detections(
    source: xr.Dataset | Deployment, source_settings: SourceSettings, plot: str, overwrite: bool
) -> None:
    path = as_path(plot)
    if path.suffix not in _FIGURE_SUFFIXES:
        raise InputError(f"`plot` must end in one of {', '.join(_FIGURE_SUFFIXES)}; got {plot}.")
    check_overwrite(_FigureOutput(path), overwrite)
    if isinstance(source, Deployment):
        source = detect(
            source, picks=source_settings.picks, hydrophones=source_settings.hydrophones
        )
    figure = figures.detections(source, _read_excerpt(source))
    write_atomically(path, render_figure(figure, path.suffix))


def _read_excerpt(clicks: xr.Dataset) -> AudioExcerpt | None:
    """Return the envelope of the audio from just before one click, if its file is readable."""
    settings = Provenance.from_dataset(clicks).detection
    if settings is None:
        return None
    click = clicks.isel(click=clicks.sizes["click"] // 4)
    path, hydrophone = as_path(click.file.item()), click.hydrophone.item()
    try:
        header = read_header(path)
        start = int(click.position) - round(EXCERPT_PRE_ROLL_SECONDS * header.sample_rate)
        segment = ContiguousSegment(
            (Recording(path, hydrophone, int(click.channel), 0, header),), (0,)
        )
        audio = segment.read_samples(start, _EXCERPT_SECONDS * header.sample_rate)
    except AudioReadError:
        return None
    amplitudes = np.abs(
        apply_band_pass(np.nan_to_num(audio - np.nanmean(audio)), header.sample_rate, settings)
    )
    frame_starts = np.arange(0, len(amplitudes), max(header.sample_rate // _ENVELOPE_RATE_HZ, 1))
    envelope = np.maximum.reduceat(amplitudes, frame_starts)
    levels_db = 20 * np.log10(envelope.clip(min=envelope.max() * _ENVELOPE_FLOOR_FRACTION))
    delays = to_seconds(clicks.time.values, click.time.values)
    is_shown = (delays >= 0) & (delays < _EXCERPT_SECONDS - EXCERPT_PRE_ROLL_SECONDS)
    click_indices = np.flatnonzero(is_shown & (clicks.hydrophone.values == hydrophone))
    seconds = (start + frame_starts) / header.sample_rate
    return AudioExcerpt(f"{hydrophone}: {path.name}", seconds, levels_db, click_indices)
