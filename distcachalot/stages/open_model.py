"""Open a trained model."""

import xarray as xr

from distcachalot.caching.run_directory import RunDirectory
from distcachalot.core import schema
from distcachalot.errors import InputError
from distcachalot.io.paths import Location, resolve_existing_path
from distcachalot.io.stores import Store


def open_model(path: Location) -> xr.Dataset:
    """Open a trained model.

    Parameters
    ----------
    path : str or path-like
        Run directory from `train`, or the ``model.zarr`` in it.

    Returns
    -------
    xarray.Dataset
        The model, with its scores and held-out estimates.

    Raises
    ------
    InputError
        If the model is missing, incomplete, damaged or of a later format version.
    """
    run = RunDirectory(resolve_existing_path(path))
    if not run.is_training_run():
        return Store(run.path).open_dataset(schema.MODEL)
    if not run.has_store(schema.MODEL):
        raise InputError(f"{path} holds no model yet. Repeat the train command to finish it.")
    return Store(run.get_store_path(schema.MODEL)).open_dataset(schema.MODEL)
