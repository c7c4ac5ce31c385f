"""Variables in NumPy .npz files and MATLAB .mat files (v5, and v7.3, which is HDF5)."""

from typing import IO, Any

import numpy as np
from upath import UPath

from distcachalot.errors import InputError

_HDF5_MAT_MAJOR_VERSION = 2  # as scipy.io.matlab.matfile_version reports v7.3


def load_arrays(path: UPath, source_name: str) -> dict[str, Any]:
    """Load all variables in `path`, by name. A field of a MATLAB struct is named 'struct.field'.

    Pickled objects are never loaded. `source_name` identifies the file in error messages.
    """
    suffix = path.suffix.lower()
    with path.open("rb") as stream:
        if suffix not in (".npz", ".mat"):
            raise InputError(f"{source_name} must have the suffix '.npz' or '.mat'.")
        try:
            if suffix == ".npz":
                return dict(np.load(stream, allow_pickle=False))
            return _flatten_structs(_load_mat_file(stream))
        except Exception as error:  # each parser raises different types for a damaged file
            message = f"{source_name} is damaged, or is not a {suffix} file of plain arrays."
            if "allow_pickle" in str(error) and "object" in str(error).lower():
                message += " Save text with dtype str, not object."
            raise InputError(message) from None


def _load_mat_file(stream: IO[bytes]) -> dict[str, Any]:
    import h5py
    import scipy.io

    major_version, _ = scipy.io.matlab.matfile_version(stream)
    if major_version < _HDF5_MAT_MAJOR_VERSION:
        # MATLAB stores whole doubles as integers, which would be scaled as samples.
        return scipy.io.loadmat(stream, simplify_cells=True, mat_dtype=True)
    with h5py.File(stream) as hdf5_file:
        return _read_hdf5_node(hdf5_file, hdf5_file)


def _read_hdf5_node(hdf5_file: Any, node: Any) -> Any:
    """Read a group as a dict and a dataset as an array. A MATLAB object gives None.

    MATLAB v7.3 stores arrays transposed, text as 16-bit codes, and cells as references.
    """
    if hasattr(node, "keys"):
        return {
            name: _read_hdf5_node(hdf5_file, child)
            for name, child in node.items()
            if not name.startswith("#")
        }
    values = node[()].T
    if values.dtype == object:
        cells = [_read_hdf5_node(hdf5_file, hdf5_file[reference]) for reference in values.ravel()]
        return np.array([np.squeeze(cell) for cell in cells])
    if node.attrs.get("MATLAB_class") == b"char":
        if node.attrs.get("MATLAB_empty"):
            return np.array([""])
        return np.array(["".join(map(chr, row)) for row in values])
    return None if "MATLAB_object_decode" in node.attrs else values


def _flatten_structs(variables: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat_variables: dict[str, Any] = {}
    for name, value in variables.items():
        qualified_name = prefix + name
        if qualified_name.startswith("__") or value is None:  # file metadata, or a MATLAB object
            continue
        if isinstance(value, dict):
            flat_variables |= _flatten_structs(value, f"{qualified_name}.")
        else:
            flat_variables[qualified_name] = value
    return flat_variables
