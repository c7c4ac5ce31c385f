"""Store every patch of every click."""

from typing import Any

import psutil
import xarray as xr
from upath import UPath

from distcachalot.caching.fingerprints import compute_digest, compute_patches_fingerprint
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.execution.click_chunks import compute_waveform_digest
from distcachalot.execution.patch_extraction import PatchExtractor
from distcachalot.execution.progress import logger
from distcachalot.io.paths import Location, as_path, is_local
from distcachalot.provenance import Provenance
from distcachalot.settings import PAPER_PATCH_SETTINGS, TrainingSettings


def all_patches(
    clicks: xr.Dataset,
    settings: TrainingSettings | None = None,
    *,
    store: Location,
    overwrite: bool = False,
    **overrides: Any,
) -> xr.Dataset:
    """Store every patch of every click, in order.

    The defaults are those of the preset "paper", whose patches are about 60 times as large as the
    clicks.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with ``waveform(click, sample)``.
    settings : TrainingSettings, optional
        Settings to use instead of the defaults. `patches`, `patch_weights` and `seed` have no
        effect.
    store : str or path-like
        Zarr store to write. A repeated call resumes.
    overwrite : bool, default False
        Replace a `store` that was computed from other clicks or settings.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``patches(patch, sample)`` with unit norm, and the ``click`` and ``hydrophone`` of each.

    Other Parameters
    ----------------
    patch_length : int, default 128
        Number of samples in a patch (p).
    patches_per_click : int, default 1000
        Requested number of patches per click (L), which sets their stride.
    prefilter : {'whiten', 'none'}, default 'none'
        Filter that is applied before patches are cut. whiten flattens the spectrum of the noise, if
        the clicks have at least 1024 samples.
    patch_weights : {'amplitude', 'equal'}, default 'equal'
        Weight of a patch within its click, in sampling and in pooling. Clicks of under 1024 samples
        hold little noise, and always have equal weights.
    patches : int, default 400000
        Maximum number of patches sampled for dictionary learning (M).
    seed : int, default 0
        Seed of patch sampling, dictionary learning and the random split.
    components, whiten, atoms, penalty, passes, batch_size, learner, coder : optional
        Passed on to later stages. See `train`.
    ridge_penalty, l1_bound, mu, pyramid, cues, regressor, c_grid, targets : optional
        Passed on to later stages. See `train`.

    Raises
    ------
    InputError
        If the disk has too little free space, or if `store` holds other data.
    """
    given_values = settings.model_dump(exclude_unset=True) if settings else {}
    settings = TrainingSettings(**PAPER_PATCH_SETTINGS | given_values | overrides)
    schema.CLICKS.check_dataset(clicks)
    provenance = Provenance.from_clicks(clicks, settings)
    extractor = PatchExtractor(clicks, provenance, shuffle=False)
    patch_count = extractor.sample.size
    byte_count = patch_count * (4 * settings.patch_length + 8)
    logger.info(f"{patch_count:,} patches will take {byte_count / 1e9:,.3g} GB in {store}.")
    fingerprint = compute_patches_fingerprint(clicks, compute_waveform_digest(clicks), provenance)
    output = StoreOutput(as_path(store), schema.PATCHES, compute_digest("all", fingerprint))
    if not check_overwrite(output, overwrite):
        if is_local(output.path) and not output.is_resumable():
            _check_free_space(output.path, byte_count)
        extractor.write_patches(output)
    return output.open_dataset().assign_attrs(provenance.to_attrs())


def _check_free_space(path: UPath, byte_count: int) -> None:
    existing_parent = next(parent for parent in path.parents if parent.exists())
    free_bytes = psutil.disk_usage(existing_parent.path).free
    if byte_count > free_bytes:
        raise InputError(
            f"The patches need {byte_count / 1e9:,.1f} GB, but the disk of {path} has "
            f"{free_bytes / 1e9:,.1f} GB free."
        )
