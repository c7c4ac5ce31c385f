"""Detect clicks in recordings."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from distcachalot.core.pick_summary import log_pick_warnings
from distcachalot.execution.detection_run import DetectionRun
from distcachalot.io.paths import Location, as_path
from distcachalot.io.recordings import Deployment, find_recordings
from distcachalot.io.tables import TableSource
from distcachalot.settings import DetectionSettings


def detect(
    sources: Deployment | Location | Sequence[Location],
    settings: DetectionSettings | None = None,
    *,
    picks: Location | Sequence[Location] | None = None,
    hydrophones: TableSource | None = None,
    store: Location | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> xr.Dataset:
    """Detect the direct clicks in recordings, and extract their waveforms.

    Parameters
    ----------
    sources : str, path-like, sequence of those, or Deployment
        Audio files, directories, recordings tables, or the result of `find_recordings`.
    settings : DetectionSettings, optional
        Settings to use instead of the defaults.
    picks : str, path-like or sequence of those, optional
        Clicks to extract instead of detecting: a table of hydrophone and time, or Raven, Audacity
        or PAMGuard files.
    hydrophones : str, path-like or pandas.DataFrame, optional
        Table with the columns hydrophone, and optionally sensitivity_db and clock_offset_s.
    store : str or path-like, optional
        Zarr store to write. A repeated call resumes. Without it, waveforms are extracted lazily.
    overwrite : bool, default False
        Replace a `store` that was computed from other inputs or settings, or was relabelled.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``waveform(click, sample)``, ``echogram``, each click's time, source, level and surface
        echo, the segments of audio that were searched, and the faulty files. With `picks`, also
        ``pick`` and ``has_impulse``, and ``attrs["picks"]`` counts the picks that were ``read``,
        ``matched`` to audio, ``with_impulse``, and ``omitted`` for each cause.

    Other Parameters
    ----------------
    threshold_db : float, default 9.0
        Minimum ratio of the energy in one millisecond to the running noise estimate, in dB.
    low_hz : float, default 3000.0
        Lower edge of the detection band, in Hz.
    high_hz : float, default 20000.0
        Upper edge of the detection band, in Hz.
    sample_rate : int, default 48000
        Sample rate of the stored clicks, in Hz. Other audio is resampled.
    click_length : int, default 2000
        Number of samples stored per click.
    onset_sample : int, default 700
        Index of the onset within the stored samples.

    Raises
    ------
    InputError
        If no file can be searched, if `picks` are invalid or ambiguous, if no click is found, or if
        `store` holds other data.
    """
    settings = DetectionSettings.from_overrides(settings, **overrides)
    deployment = sources if isinstance(sources, Deployment) else find_recordings(sources)
    run = DetectionRun.from_inputs(deployment, settings, picks, hydrophones)
    clicks = run.update_store(as_path(store), overwrite) if store else run.detect_clicks()
    log_pick_warnings(clicks.attrs)
    return clicks
