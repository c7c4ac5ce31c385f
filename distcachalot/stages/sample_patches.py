"""Sample patches for dictionary learning."""

from typing import Any

import xarray as xr

from distcachalot.caching.fingerprints import compute_patches_fingerprint
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.execution.click_chunks import compute_waveform_digest
from distcachalot.execution.patch_extraction import PatchExtractor
from distcachalot.io.paths import Location, as_path
from distcachalot.provenance import Provenance
from distcachalot.settings import TrainingSettings


def sample_patches(
    clicks: xr.Dataset,
    settings: TrainingSettings | None = None,
    *,
    store: Location | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> xr.Dataset:
    """Sample patches uniformly from all clicks, in shuffled order.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with ``waveform(click, sample)``.
    settings : TrainingSettings, optional
        Settings to use instead of the defaults.
    store : str or path-like, optional
        Zarr store to write. A repeated call resumes. Without it, the patches are in memory.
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
    patch_length : int, default 32
        Number of samples in a patch (p).
    patches_per_click : int, default 2000
        Requested number of patches per click (L), which sets their stride.
    prefilter : {'whiten', 'none'}, default 'whiten'
        Filter that is applied before patches are cut. whiten flattens the spectrum of the noise, if
        the clicks have at least 1024 samples.
    patch_weights : {'amplitude', 'equal'}, default 'amplitude'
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
        If `patch_length` exceeds the click length, or if `store` holds other data.
    """
    settings = TrainingSettings.from_overrides(settings, **overrides)
    schema.CLICKS.check_dataset(clicks)
    provenance = Provenance.from_clicks(clicks, settings)
    fingerprint = compute_patches_fingerprint(clicks, compute_waveform_digest(clicks), provenance)
    extractor = PatchExtractor(clicks, provenance)
    if store:
        output = StoreOutput(as_path(store), schema.PATCHES, fingerprint)
        if not check_overwrite(output, overwrite):
            extractor.write_patches(output)
        patches = output.open_dataset()
    else:
        patches = extractor.load_patches()
    return patches.assign_attrs(provenance.to_attrs())
