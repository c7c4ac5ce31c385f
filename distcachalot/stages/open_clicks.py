"""Open a store of clicks."""

import xarray as xr

from distcachalot.core import schema
from distcachalot.io.paths import Location
from distcachalot.io.stores import Store


def open_clicks(path: Location) -> xr.Dataset:
    """Open a store of clicks.

    Parameters
    ----------
    path : str or path-like
        Store from `detect` or `save_clicks`.

    Returns
    -------
    xarray.Dataset
        Clicks, indexed by ``hydrophone``. Per-click values are loaded, and waveforms are lazy.

    Raises
    ------
    InputError
        If the store is missing, incomplete, damaged, of another kind or of a later format version.
    """
    return Store.from_location(path).open_dataset(schema.CLICKS)
