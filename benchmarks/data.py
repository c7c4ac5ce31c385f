"""Benchmark inputs, cached in benchmarks/work. Seeds of 1000 and above are not used for tuning."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import distcachalot as dc
from distcachalot.features.pca import PCA_SAMPLE_SIZE, Projection
from distcachalot.io.stores import Store
from distcachalot.settings import PAPER_PATCH_SETTINGS

WORK_DIRECTORY = Path(__file__).parent / "work"
SAMPLE_RATE_HZ = 48000
# The comparisons with SPAMS, and the figures of speed and memory, are for the paper's features.
PAPER_FEATURES: dict[str, Any] = {
    **PAPER_PATCH_SETTINGS,
    "penalty": 0.2,
    "mu": 3.0,
    "pyramid": "lambda2",
}

# Set from the options of the command.
REAL_DIRECTORY: Path | None = None
PROFILE_PATH: Path | None = None
DIVES_PATH: Path | None = None
SHOTS_DIRECTORY: Path | None = None
HEADS_PATH: Path | None = None
RELEASE_PATH: Path | None = None


def require_path(path: Path | None, option: str) -> Path:
    if not path:
        raise SystemExit(f"This benchmark requires {option}.")
    return path


def get_real_paths() -> tuple[Path, Path]:
    """Return the directory of the real recordings and the path of their sound-speed profile."""
    return require_path(REAL_DIRECTORY, "--real"), require_path(PROFILE_PATH, "--profile")


def prepare_survey(name: str, **settings: Any) -> Path:
    """Return the directory of a cached simulated survey, with labelled clicks in clicks.zarr."""
    directory = WORK_DIRECTORY / name
    store = Store.from_location(directory / "clicks.zarr")
    metadata = store.read_metadata()
    if not (metadata and "labelling" in metadata.dataset_attrs):
        dc.simulate(directory, **settings)
        clicks = dc.detect(directory, store=store.path)
        clicks = dc.label(clicks, directory / "track.csv", directory / "hydrophones.csv")
        store.replace_labels(clicks)
    return directory


def prepare_kernel_survey() -> Path:
    """Return the survey for benchmarks that time only the kernels."""
    return prepare_survey("patch-source", whales=30, minutes=22.7, seed=1000)


def prepare_training_store() -> Path:
    """Return a store with about 6,100 clicks on 5 hydrophones, as in the paper."""
    return prepare_survey("autec-like-train", whales=30, minutes=23.8, seed=1000) / "clicks.zarr"


def prepare_test_survey() -> Path:
    """Return a survey of whales that are not in the training survey."""
    return prepare_survey("autec-like-testing", whales=40, minutes=24, seed=2000)


def open_kernel_clicks() -> xr.Dataset:
    return dc.open_clicks(prepare_kernel_survey() / "clicks.zarr")


def open_training_clicks() -> xr.Dataset:
    return dc.open_clicks(prepare_training_store())


def open_test_clicks() -> xr.Dataset:
    return dc.open_clicks(prepare_test_survey() / "clicks.zarr")


def drop_recording_metadata(dataset: xr.Dataset) -> xr.Dataset:
    """Drop the dimensions and the index that prevent concatenation along 'click'."""
    return dataset.drop_dims(["stretch", "fault"]).drop_indexes("hydrophone")


def shift_times(dataset: xr.Dataset, hours: int) -> xr.Dataset:
    return dataset.assign_coords(time=dataset.time + np.timedelta64(hours, "h"))


def sample_projected_patches(clicks: xr.Dataset, patch_count: int, **settings: Any) -> np.ndarray:
    """Sample shuffled patches, and project them on their principal components."""
    settings = PAPER_FEATURES | settings
    patches = dc.sample_patches(clicks, patches=patch_count, **settings).patches.values
    projection = Projection.from_patches(patches[:PCA_SAMPLE_SIZE], dc.TrainingSettings(**settings))
    return projection(patches)


def reset_directory(name: str) -> Path:
    """Return the subdirectory `name` of `WORK_DIRECTORY`, after deleting its contents."""
    directory = WORK_DIRECTORY / name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory
