"""The variables of each kind of dataset. One table drives validation, attributes and storage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from distcachalot.core.variables import EFFORT_VARIABLES, LABEL_VARIABLES, VARIABLES
from distcachalot.errors import InputError

CLICKS_PER_CHUNK = 128
_COORDINATES = ("hydrophone", "time", "click")


@dataclass(frozen=True)
class DatasetSchema:
    kind: str
    required_variables: tuple[str, ...]
    producer: str  # the functions or commands that create this kind

    def build_dataset(self, attrs: dict[str, Any], **values: Any) -> xr.Dataset:
        return set_indexes(xr.Dataset(build_variables(**values), attrs=attrs | {"kind": self.kind}))

    def check_dataset(self, dataset: xr.Dataset) -> None:
        """Raise `InputError` if a required variable is missing or has other dimensions."""
        for name in self.required_variables:
            if not isinstance(dataset, xr.Dataset) or name not in dataset.variables:
                raise InputError(
                    f"Expected a dataset of kind {self.kind!r} with the variable {name!r}, as "
                    f"returned by {self.producer}."
                )
            actual_dims, expected_dims = dataset[name].dims, tuple(VARIABLES[name].dims.split())
            if actual_dims != expected_dims:
                raise InputError(
                    f"Variable {name!r} must have dimensions {expected_dims}; got {actual_dims}."
                )


CLICKS = DatasetSchema("clicks", ("waveform", "hydrophone"), "detect or import")
PATCHES = DatasetSchema("patches", ("patches",), "sample_patches")
CHECKPOINT = DatasetSchema("checkpoint", ("atoms", "pair_sums"), "learn_dictionary")
DICTIONARY = DatasetSchema("dictionary", ("atoms", "pca_mean", "pca_axes"), "learn_dictionary")
FEATURES = DatasetSchema("features", ("features", "cues", "spectrum", "hydrophone"), "encode")
VALIDATION = DatasetSchema("validation", ("armse",), "cross_validate")
MODEL = DatasetSchema("model", ("atoms", "weights"), "train")
SWEEP = DatasetSchema("sweep", (), "sweep")
ESTIMATES = DatasetSchema("estimates", ("hydrophone",), "locate")


def build_variables(**values: Any) -> dict[str, xr.Variable]:
    """Wrap arrays as variables with the dimensions, units and description in `VARIABLES`."""
    variables = {}
    for name, data in values.items():
        if isinstance(data, xr.Variable):
            variables[name] = data
            continue
        if isinstance(data, list) or data.dtype.kind in "UT":
            data = np.array(data, object)
        spec = VARIABLES[name]
        attrs = {"long_name": spec.description} | ({"units": spec.units} if spec.units else {})
        variables[name] = xr.Variable(spec.dims.split(), data, attrs)
    return variables


def set_indexes(dataset: xr.Dataset) -> xr.Dataset:
    """Index by hydrophone, unless that is lazy: an index would load it for millions of patches."""
    dataset = dataset.set_coords([name for name in _COORDINATES if name in dataset.data_vars])
    needs_index = "hydrophone" in dataset.coords and "hydrophone" not in dataset.xindexes
    if needs_index and not dataset.hydrophone.chunks:
        return dataset.set_xindex("hydrophone")
    return dataset


def get_click_variables(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the variables in `VARIABLES` that have one value per click."""
    return {
        str(name): variable.to_base_variable()
        for name, variable in dataset.variables.items()
        if variable.dims == ("click",) and name in VARIABLES
    }


def get_click_values(dataset: xr.Dataset, name: str, default: Any) -> np.ndarray:
    """Return the per-click variable `name`, or `default` for each click if it is absent."""
    if name in dataset.variables:
        return dataset[name].values
    return np.full(dataset.sizes["click"], default)


def load_click_metadata(clicks: xr.Dataset) -> xr.Dataset:
    """Load the per-click variables that estimates inherit, which exclude the labels."""
    variables = get_click_variables(clicks)
    return xr.Dataset(variables).drop_vars(LABEL_VARIABLES, errors="ignore").compute()


def get_search_variables(clicks: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the variables that record the effort and the faulty files."""
    names = (*EFFORT_VARIABLES, "faulty_file", "fault_cause")
    return {name: clicks[name].variable for name in names if name in clicks}


def get_file_faults(dataset: xr.Dataset) -> dict[str, str]:
    """Return the cause for each audio file that could not be searched completely."""
    if "faulty_file" not in dataset:
        return {}
    return dict(zip(dataset.faulty_file.values, dataset.fault_cause.values, strict=True))


def check_not_empty(clicks: xr.Dataset) -> None:
    if not clicks.sizes["click"]:
        raise InputError(f"There are no clicks in {get_source_name(clicks)}.")


def get_source_name(dataset: xr.Dataset) -> str:
    """Return the path of `dataset`, or a placeholder, for use in messages."""
    return dataset.encoding.get("source", "the dataset")
