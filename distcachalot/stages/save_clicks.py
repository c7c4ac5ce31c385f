"""Store clicks."""

import xarray as xr

from distcachalot.caching.fingerprints import compute_clicks_fingerprint
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.core.schema import check_not_empty
from distcachalot.execution.click_chunks import (
    chunk_by_click,
    chunk_waveforms,
    compute_array_digest,
    write_lazy_dataset,
)
from distcachalot.io.paths import Location, as_path


def save_clicks(clicks: xr.Dataset, path: Location, *, overwrite: bool = False) -> xr.Dataset:
    """Store clicks, with any labels.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with ``waveform(click, sample)`` and ``hydrophone``.
    path : str or path-like
        Zarr store to write. A repeated call resumes.
    overwrite : bool, default False
        Replace a store of other clicks.

    Returns
    -------
    xarray.Dataset
        The clicks, read from the store.

    Raises
    ------
    InputError
        If a sample is not finite, if `clicks` are read from `path`, or if `path` holds other data.
    """
    schema.CLICKS.check_dataset(clicks)
    check_not_empty(clicks)
    lazy_arrays = {"waveform": chunk_waveforms(clicks)}
    if "echogram" in clicks:
        lazy_arrays["echogram"] = chunk_by_click(clicks, "echogram")
    variables = {name: array for name, array in clicks.variables.items() if name not in lazy_arrays}
    metadata = xr.Dataset(variables, attrs=clicks.attrs | {"kind": schema.CLICKS.kind}).compute()
    source_name = schema.get_source_name(clicks)
    digests = [compute_array_digest(array, source_name) for array in lazy_arrays.values()]
    output = StoreOutput(
        as_path(path), schema.CLICKS, compute_clicks_fingerprint(metadata, digests)
    )
    inputs = [clicks.encoding["source"]] if "source" in clicks.encoding else []
    if not check_overwrite(output, overwrite, inputs):
        dataset = schema.set_indexes(metadata.assign(schema.build_variables(**lazy_arrays)))
        write_lazy_dataset(dataset, output, "Storing clicks")
    return output.open_dataset()
