"""Memory and time as functions of the input size and the worker count."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr

import distcachalot as dc
from benchmarks import data
from benchmarks.measure import measure_command, measure_script, parse_stage_durations
from benchmarks.tables import print_header, print_row
from distcachalot.io.store_metadata import StoreState
from distcachalot.io.stores import Store

_COPY_COUNT = 10
_NOISE_SAMPLE_COUNT = 500  # before the onset
_ADDED_NOISE_RATIO = 0.3

_WARMUP_SCRIPT = """
patches = dc.sample_patches(data.open_training_clicks(), patches=9000, **data.PAPER_FEATURES)
dc.learn_dictionary(patches, atoms=1600, passes=4)
"""
_LEARNING_SCRIPT = """
clicks = dc.open_clicks({store_path!r})
directory = data.reset_directory("scale")
store = directory / "patches.zarr"
patches = dc.sample_patches(clicks, patches={patch_count}, store=store, **data.PAPER_FEATURES)
dictionary = dc.learn_dictionary(patches, atoms={atom_count}, passes={pass_count})
"""
# Continues _LEARNING_SCRIPT.
_ENCODING_SCRIPT = """
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core.schema import FEATURES
from distcachalot.execution.click_chunks import write_lazy_dataset
from distcachalot.io.paths import as_path

features = dc.encode(clicks.isel(click=slice({click_count})), dictionary)
output = StoreOutput(as_path(directory / "features.zarr"), FEATURES, "benchmark")
write_lazy_dataset(features, output, "Encoding clicks")
"""
_REGRESSION_SCRIPT = """
import dask.array as da
import numpy as np

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.io.paths import as_path
from distcachalot.regression.grouped_folds import ClickOrigins, create_grouped_folds
from distcachalot.execution.regression import RegressionRunner, build_design_matrix

row_count = 40_000
features = da.random.default_rng(0).random((row_count, 16384), np.float32, chunks=(128, -1))
design = build_design_matrix([features], ArrayCache(as_path(data.reset_directory("scale"))))
folds = create_grouped_folds(ClickOrigins.from_columns(row_count, whale=np.arange(row_count) % 3))
labels = {"range": np.arange(row_count, dtype=float)}
runner = RegressionRunner(design, [labels], folds, "ridge", None)
runner.fit_splits([folds.final_split], [{"range": 1.0}])
"""


def prepare_large_store() -> Path:
    """Return a cached store of copies of the training clicks, with new noise and whale names."""
    store_path = data.WORK_DIRECTORY / "many.zarr"
    metadata = Store.from_location(store_path).read_metadata()
    if metadata and metadata.state is StoreState.COMPLETE:
        return store_path
    clicks = data.drop_recording_metadata(data.open_training_clicks()).load()
    noise_std = clicks.waveform[:, :_NOISE_SAMPLE_COUNT].std("sample").values[:, None]
    rng = np.random.default_rng(0)
    copies = []
    for index in range(_COPY_COUNT):
        noise = rng.standard_normal(clicks.waveform.shape, np.float32) * noise_std
        waveforms = clicks.waveform + _ADDED_NOISE_RATIO * noise
        noisy_clicks = clicks.assign(waveform=waveforms, whale=clicks.whale + f"-{index}")
        copies.append(data.shift_times(noisy_clicks, hours=index))
    dc.save_clicks(xr.concat(copies, "click"), store_path)
    return store_path


def measure_peak_memory() -> None:
    """Print the peak memory of large jobs. Learning reaches its peak within one pass."""
    print_header("Job on 2 workers", "Peak memory per process (GB)", "Stage times (s)")
    many_atoms_script = _LEARNING_SCRIPT.format(
        store_path=str(data.prepare_training_store()),
        patch_count=10**6,
        atom_count=4096,
        pass_count=1,
    )
    many_atoms_script += _ENCODING_SCRIPT.format(click_count=6000)
    many_patches_script = _LEARNING_SCRIPT.format(
        store_path=str(prepare_large_store()), patch_count=10**7, atom_count=512, pass_count=1
    )
    scripts = {
        "4096 atoms on 1,000,000 patches, then encoding 6,000 clicks": many_atoms_script,
        "512 atoms on 10,000,000 patches": many_patches_script,
        "Ridge regression on 40,000 clicks × 16,384 features": _REGRESSION_SCRIPT,
    }
    for description, script in scripts.items():
        measurement = measure_script(script, worker_count=2)
        seconds = measurement.stage_seconds or measurement.wall_seconds
        print_row(description, measurement.peak_memory_gb, seconds)
    data.reset_directory("scale")


def measure_parallel_speedup() -> None:
    """Print the speedup of learning and encoding from one core to two."""
    serial_seconds = _measure_warm_stages(worker_count=1, command_prefix=("taskset", "-c", "0"))
    parallel_seconds = _measure_warm_stages(worker_count=2)
    print_header(
        "Stage, 2048 atoms",
        "1 worker and the client on 1 core (s)",
        "2 workers on 2 cores (s)",
        "Speedup",
    )
    for stage_name in ("Learning atoms", "Encoding clicks"):
        speedup = serial_seconds[stage_name] / parallel_seconds[stage_name]
        print_row(stage_name, serial_seconds[stage_name], parallel_seconds[stage_name], speedup)


def _measure_warm_stages(worker_count: int, command_prefix: Iterable[str] = ()) -> dict[str, float]:
    """Return the seconds of the last occurrence of each stage, which excludes the warm-up."""
    learning_script = _LEARNING_SCRIPT.format(
        store_path=str(data.prepare_training_store()),
        patch_count=400_000,
        atom_count=2048,
        pass_count=4,
    )
    script = _WARMUP_SCRIPT + learning_script + _ENCODING_SCRIPT.format(click_count=1536)
    measurement = measure_script(script, worker_count=worker_count, command_prefix=command_prefix)
    return dict(parse_stage_durations(measurement.output))


def measure_click_count_scaling() -> None:
    """Print the time and the peak memory of `train` on the training clicks and on their copies."""
    print_header("Clicks", "train (s)", "Peak memory per process (GB)", "Stage times (s)")
    for store_path in (data.prepare_training_store(), prepare_large_store()):
        measurement = measure_command("train", store_path, "-o", data.reset_directory("scale"))
        print_row(
            dc.open_clicks(store_path).sizes["click"],
            measurement.wall_seconds,
            measurement.peak_memory_gb,
            measurement.stage_seconds,
        )
    data.reset_directory("scale")
