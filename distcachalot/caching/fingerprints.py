"""Fingerprints: digests of everything that a stored result depends on.

Each covers its algorithm's version, the previous stage's fingerprint, and its own settings.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.hydrophones import HydrophoneArray
from distcachalot.core.variables import LABEL_VARIABLES
from distcachalot.io.paths import is_local
from distcachalot.io.store_metadata import to_json_value
from distcachalot.io.stores import Store
from distcachalot.provenance import Provenance
from distcachalot.settings import (
    DetectionSettings,
    DictionarySettings,
    MultilaterationSettings,
    PatchSettings,
    PoolingSettings,
    TrackingSettings,
)

if TYPE_CHECKING:  # importing these would load Numba for commands that do not need it
    from distcachalot.io.audio import ContiguousSegment
    from distcachalot.io.recordings import Deployment
    from distcachalot.propagation.profile import SoundSpeedProfile
    from distcachalot.propagation.site import Site
    from distcachalot.simulation.survey import Survey

# Increment a version when a change alters that stage's results. Later stages follow by chaining.
ALGORITHM_VERSIONS = {
    "simulate": 2,
    "detect": 3,
    "save_clicks": 1,
    "patches": 2,
    "dictionary": 2,
    "features": 3,
    "model": 3,
    "locate": 4,
    "multipath": 1,
    "multilaterate": 2,
    "track": 3,
    "evaluate": 2,
}
_ORIGIN_SEPARATOR = "@"


def compute_digest(*parts: Any) -> str:
    """Hash arrays, variables and JSON values."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, xr.Variable | xr.DataArray):
            part = part.values
        if isinstance(part, np.ndarray) and part.dtype.kind not in "OUT":
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            value = part.tolist() if isinstance(part, np.ndarray) else to_json_value(part)
            digest.update(json.dumps(value, sort_keys=True).encode() + b"\n")
    return digest.hexdigest()[:32]


def compute_dataset_digest(dataset: xr.Dataset) -> str:
    """Hash the attributes and the named variables of a dataset that fits in memory."""
    names = sorted(map(str, dataset.variables))
    return compute_digest(dataset.attrs, names, *(dataset.variables[name] for name in names))


def compute_fingerprint(stage: str, *inputs: Any) -> str:
    """Hash `inputs` with the version of `stage`, which is a key of `ALGORITHM_VERSIONS`."""
    return compute_digest(stage, ALGORITHM_VERSIONS[stage], *inputs)


def is_same_content(stored_fingerprint: str, fingerprint: str, is_strict: bool) -> bool:
    """Compare two fingerprints. Their origins count only if `is_strict`.

    The origin covers the paths of the input files and when they were last written. Moving or
    copying a project thus keeps its results, whereas `overwrite=True` recomputes them.
    """
    if is_strict:
        return stored_fingerprint == fingerprint
    return _split_fingerprint(stored_fingerprint)[0] == _split_fingerprint(fingerprint)[0]


def compute_survey_fingerprint(survey: "Survey") -> str:
    tracks = [whale.track for whale in survey.whales]
    return compute_fingerprint(
        "simulate",
        survey.settings.to_json(),
        survey.site.reported_profile.to_json(),
        [whale.name for whale in survey.whales],
        # Rounded, because simulated dives differ in their last digits between processors.
        *(np.column_stack([track.times, track.positions]).round(6) for track in tracks),
    )


def compute_detection_fingerprint(
    deployment: "Deployment",
    settings: DetectionSettings,
    hydrophones: HydrophoneArray,
    picks: pd.DataFrame | None,
) -> str:
    """Audio files are identified by name, size and modification time."""
    fault_paths = sorted(deployment.faults)
    content = compute_fingerprint(
        "detect",
        deployment.get_identity(),
        [(path.rpartition("/")[2], deployment.faults[path]) for path in fault_paths],
        settings.to_json(),
        hydrophones.sensitivities,
        hydrophones.clock_offsets,
        None if picks is None else picks.to_csv(),
    )
    origin = [
        (str(recording.path), recording.path.stat().st_ctime if is_local(recording.path) else 0)
        for recording in deployment.recordings
    ]
    return content + _ORIGIN_SEPARATOR + compute_digest(origin, fault_paths)


def compute_search_fingerprint(
    blocks: Iterable[tuple["ContiguousSegment", int, int]], settings: DetectionSettings
) -> str:
    """Identify the impulses in `blocks`, each a segment with its start and stop sample."""
    identities = [
        (
            [(str(recording.path), *recording[1:]) for recording in segment.recordings],
            segment.first_samples,
            start,
            stop,
        )
        for segment, start, stop in blocks
    ]
    return compute_fingerprint("detect", identities, settings.to_json())


def compute_clicks_fingerprint(metadata: xr.Dataset, array_digests: Sequence[str]) -> str:
    """Identify clicks from their small variables and the digests of their large ones."""
    return compute_fingerprint("save_clicks", compute_dataset_digest(metadata), array_digests)


def compute_stored_clicks_fingerprint(store: Store, clicks: xr.Dataset) -> str:
    """Identify a store's `clicks` as an input. Labels do not count, since estimates ignore them."""
    metadata = schema.load_click_metadata(clicks).drop_vars(
        ["file", "sensitivity"], errors="ignore"
    )
    content, origin = _split_fingerprint(store.require_metadata().fingerprint)
    content = compute_digest(content, compute_dataset_digest(metadata))
    return content + _ORIGIN_SEPARATOR + compute_digest(origin, store.read_edit_time())


def compute_patches_fingerprint(
    clicks: xr.Dataset, waveform_digest: str, provenance: Provenance
) -> str:
    attrs = provenance.to_attrs(PatchSettings)
    return compute_fingerprint("patches", waveform_digest, clicks.hydrophone, attrs)


@dataclass(frozen=True)
class TrainingFingerprints:
    patches: str
    dictionary: str
    features: str
    model: str

    @classmethod
    def from_clicks(cls, clicks: xr.Dataset, waveform_digest: str, provenance: Provenance) -> Self:
        settings = provenance.settings
        patches = compute_patches_fingerprint(clicks, waveform_digest, provenance)
        dictionary = compute_fingerprint(
            "dictionary", patches, settings.to_json(DictionarySettings)
        )
        features = compute_fingerprint("features", dictionary, settings.to_json(PoolingSettings))
        # The model does not store the file names, so moving the audio does not change it.
        metadata = xr.Dataset(schema.get_click_variables(clicks)).drop_vars("file", errors="ignore")
        model = compute_fingerprint(
            "model", features, settings.to_json(), compute_dataset_digest(metadata)
        )
        return cls(patches, dictionary, features, model)


def compute_locate_fingerprint(
    clicks_fingerprint: str, model: xr.Dataset, site: "Site | None" = None
) -> str:
    # `locate` encodes the clicks and matches their echoes, so it depends on those algorithms.
    versions = ALGORITHM_VERSIONS["features"], ALGORITHM_VERSIONS["multipath"]
    inputs = versions, compute_dataset_digest(model), site and site.to_json()
    return _chain_to_clicks("locate", clicks_fingerprint, *inputs)


def compute_multipath_fingerprint(clicks_fingerprint: str, site: "Site") -> str:
    return _chain_to_clicks("multipath", clicks_fingerprint, *site.to_json())


def compute_multilateration_fingerprint(
    clicks_fingerprint: str,
    hydrophones: HydrophoneArray,
    profile: "SoundSpeedProfile",
    settings: MultilaterationSettings,
    geographic_origin: np.ndarray | None = None,
) -> str:
    array = hydrophones.positions, hydrophones.water_depths, hydrophones.clock_offsets
    inputs = *array, geographic_origin, profile.to_json(), settings.to_json()
    return _chain_to_clicks("multilaterate", clicks_fingerprint, *inputs)


def compute_evaluation_fingerprint(locate_fingerprints: dict[str, str], clicks: xr.Dataset) -> str:
    """`locate_fingerprints` are by name of model, and all for `clicks`."""
    contents, origins = zip(*map(_split_fingerprint, locate_fingerprints.values()), strict=True)
    labels = {name: clicks[name].variable for name in LABEL_VARIABLES if name in clicks}
    inputs = list(locate_fingerprints), contents, compute_dataset_digest(xr.Dataset(labels))
    content = compute_fingerprint("evaluate", ALGORITHM_VERSIONS["track"], *inputs)
    return content + _ORIGIN_SEPARATOR + origins[0]


def compute_track_fingerprint(
    estimates: xr.Dataset, extra_columns: pd.DataFrame, settings: TrackingSettings
) -> str:
    return compute_fingerprint(
        "track", compute_dataset_digest(estimates), extra_columns.to_csv(), settings.to_json()
    )


def _chain_to_clicks(stage: str, clicks_fingerprint: str, *inputs: Any) -> str:
    content, origin = _split_fingerprint(clicks_fingerprint)
    return compute_fingerprint(stage, content, *inputs) + _ORIGIN_SEPARATOR + origin


def _split_fingerprint(fingerprint: str) -> tuple[str, str]:
    content, _, origin = fingerprint.partition(_ORIGIN_SEPARATOR)
    return content, origin
