"""Learn the PCA and the dictionary."""

from typing import Any

import xarray as xr

from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.execution.dictionary_learning import learn_from_patches
from distcachalot.provenance import Provenance
from distcachalot.settings import PatchSettings, TrainingSettings


def learn_dictionary(
    patches: xr.Dataset, settings: TrainingSettings | None = None, **overrides: Any
) -> xr.Dataset:
    """Fit the PCA, and learn the atoms in the space of its components.

    Parameters
    ----------
    patches : xarray.Dataset
        Patches from `sample_patches`.
    settings : TrainingSettings, optional
        Values that are set in it replace those that `patches` carries.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``atoms``, ``pca_mean``, ``pca_axes``, each atom's ``usage`` and each minibatch's
        ``objective``.

    Other Parameters
    ----------------
    seed : int, default 0
        Seed of patch sampling, dictionary learning and the random split.
    components : int or None, default None
        Number of principal components kept (p'). By default all.
    whiten : bool, default False
        Scale the principal components to equal variance.
    atoms : int, default 96
        Number of atoms in the dictionary (k).
    penalty : float, default 0.1
        ℓ1 penalty of the Lasso (λ). A larger value gives sparser codes.
    passes : int, default 6
        Number of passes over the sampled patches.
    batch_size : int or None, default None
        Number of patches in a minibatch. By default it follows from patches, atoms and passes.
    learner : {'online', 'batch'}, default 'online'
        Update the dictionary after each minibatch, or in closed form after each pass.
    coder, ridge_penalty, l1_bound, mu, pyramid, cues, regressor, c_grid, targets : optional
        Passed on to later stages. See `train`.

    Raises
    ------
    InputError
        If the patches are not shuffled, or if a setting contradicts them.
    """
    schema.PATCHES.check_dataset(patches)
    if not patches.attrs.get("shuffled"):
        raise InputError("`patches` must be shuffled, as they are by sample_patches.")
    provenance = Provenance.from_dataset(patches).resolve_settings(
        PatchSettings, settings, overrides
    )
    return learn_from_patches(patches, provenance).assign_attrs(provenance.to_attrs())
