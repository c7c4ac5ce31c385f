"""The root attributes of a store: the dataset's own, and those that describe the store."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

import numpy as np
import xarray as xr

from distcachalot import __version__
from distcachalot.io.migrations import FORMAT_VERSION, migrate_store_attributes

STORE_ATTRIBUTES = (
    "checksums",
    "complete",
    "coordinates",
    "fingerprint",
    "format_version",
    "made_by",
    "relabelling",
    "variables",
)


class StoreState(Enum):
    """The values are those of the attribute `complete`."""

    INITIALIZING = None  # arrays are being created, removed or moved
    WRITING = False  # all arrays exist, and writing can resume at the missing chunks
    COMPLETE = True


class LabelState(Enum):
    """The values are those of the attribute `relabelling`."""

    ORIGINAL = None
    REPLACING = True
    REPLACED = False


@dataclass(frozen=True)
class StoreMetadata:
    dataset_attrs: dict[str, Any]
    fingerprint: str
    variables: tuple[str, ...]
    coordinates: str  # names, separated by spaces, for `xarray.open_zarr`
    state: StoreState = StoreState.INITIALIZING
    label_state: LabelState = LabelState.ORIGINAL
    checksums: dict[str, int] = field(default_factory=dict)  # by attribute or metadata file
    format_version: int = FORMAT_VERSION

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, fingerprint: str) -> Self:
        coordinates = [str(name) for name in dataset.coords if name not in dataset.dims]
        return cls(
            _drop_store_attributes(to_json_value(dataset.attrs)),
            fingerprint,
            tuple(sorted(map(str, dataset.variables))),
            " ".join(coordinates),
        )

    @classmethod
    def from_attrs(cls, attributes: dict[str, Any]) -> Self | None:
        """Parse the attributes of any format version, or return None for another program's."""
        if not {"format_version", "fingerprint", "kind"} <= attributes.keys():
            return None
        attributes = migrate_store_attributes(attributes)
        return cls(
            _drop_store_attributes(attributes),
            attributes["fingerprint"],
            tuple(attributes.get("variables", ())),
            attributes.get("coordinates", ""),
            StoreState(attributes.get("complete")),
            LabelState(attributes.get("relabelling")),
            attributes.get("checksums", {}),
            attributes["format_version"],
        )

    @property
    def kind(self) -> str:
        return self.dataset_attrs["kind"]

    def to_attrs(self) -> dict[str, Any]:
        attributes = self.dataset_attrs | {
            "format_version": FORMAT_VERSION,
            "made_by": f"distcachalot {__version__}",
            "fingerprint": self.fingerprint,
            "complete": self.state.value,
            "coordinates": self.coordinates,
            "variables": list(self.variables),
            "checksums": self.checksums,
        }
        if self.label_state is not LabelState.ORIGINAL:
            attributes["relabelling"] = self.label_state.value
        return attributes


def to_json_value(value: Any) -> Any:
    """Convert NumPy values to numbers and lists, and other objects to text, at any depth."""

    def convert_object(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)

    return json.loads(json.dumps(value, default=convert_object))


def compute_attribute_checksums(attrs: Mapping[str, Any], prefix: str = "") -> dict[str, int]:
    """Return a checksum for each value, under a dotted name such as `settings.mu`."""
    checksums: dict[str, int] = {}
    for name, value in attrs.items():
        if isinstance(value, dict):
            checksums |= compute_attribute_checksums(value, f"{prefix}{name}.")
        else:
            checksums[prefix + name] = zlib.crc32(json.dumps(value).encode())
    return checksums


def _drop_store_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in STORE_ATTRIBUTES}
