"""Dictionary learning compared with SPAMS, in isolation and in the paper's feature pipeline."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import spams
from threadpoolctl import threadpool_limits

import distcachalot as dc
from benchmarks import data
from benchmarks.coding import compute_objective
from benchmarks.measure import measure_command, measure_cpu_seconds, measure_process, time_call
from benchmarks.tables import print_header, print_row

_TRAINING_PATCH_COUNT = 400_000
_TEST_PATCH_COUNT = 50_000
_PAPER_PASS_COUNT = 15
_SPAMS_BATCH_SIZE = 512
_STAGE_NAMES = ("Storing patches", "Learning atoms", "Encoding clicks")


def compare_learners_at_512_atoms() -> None:
    _compare_learners(512)


def compare_learners_at_2048_atoms() -> None:
    _compare_learners(2048)


def _compare_learners(atom_count: int) -> None:
    """Print the CPU time to reach the objective of SPAMS, on patches from held-out whales."""
    clicks = data.open_kernel_clicks()
    projection = (
        dc.ClickEncoder(1, passes=1, **data.PAPER_FEATURES)
        .fit(clicks.waveform.values)
        .encoder_.projection
    )
    patches = projection(
        dc.sample_patches(
            clicks, patches=_TRAINING_PATCH_COUNT, **data.PAPER_FEATURES
        ).patches.values
    )
    test_patches = projection(_sample_test_patches())
    dc.DictionaryLearner(atom_count, passes=1).fit(patches[:9000])  # loads the compiled kernels
    print_header("Learner", "Atoms", "Passes", "Held-out objective", "CPU time (s)", "Speedup")

    spams_atoms, spams_seconds = _learn_atoms_with_spams(patches, atom_count)
    spams_objective = _compute_lasso_objective(test_patches, spams_atoms)
    print_row("SPAMS", atom_count, _PAPER_PASS_COUNT, f"{spams_objective:.5f}", spams_seconds, "")
    for pass_count in (1, 2, 3, 4, 5, 6, 8, 11, 15):
        learner = dc.DictionaryLearner(atom_count, passes=pass_count)
        (seconds,) = measure_cpu_seconds(partial(learner.fit, patches), repeat_count=1)
        codes = learner.transform(test_patches)
        objective = compute_objective(test_patches, learner.components_, codes)
        is_reached = objective <= spams_objective
        speedup = spams_seconds / seconds if is_reached else "not reached"
        print_row("distcachalot", atom_count, pass_count, f"{objective:.5f}", seconds, speedup)
        if is_reached:
            return


def _learn_atoms_with_spams(patches: np.ndarray, atom_count: int) -> tuple[np.ndarray, float]:
    """Return the atoms, with shape (atom, component), and the CPU seconds on one thread."""
    with threadpool_limits(1):
        started_at = time.process_time()
        dictionary = spams.trainDL(
            patches.T,
            K=atom_count,
            lambda1=0.2,
            mode=2,
            batchsize=_SPAMS_BATCH_SIZE,
            iter=_PAPER_PASS_COUNT * _TRAINING_PATCH_COUNT // _SPAMS_BATCH_SIZE,
            numThreads=1,
            verbose=False,
        )
        return dictionary.T, time.process_time() - started_at


def compare_feature_pipelines() -> None:
    """Print the wall time from clicks to features, for `train` and for spams_job.py."""
    directory = data.reset_directory("job")
    train_seconds, _ = _measure_feature_stages(directory)
    waveforms_path = directory / "clicks.npy"
    spams_output_path = directory / "spams.npz"
    np.save(waveforms_path, data.open_training_clicks().waveform.values)
    script_path = Path(__file__).with_name("spams_job.py")
    measurement = measure_process(sys.executable, script_path, waveforms_path, spams_output_path)
    print_header("SPAMS script, 2 threads (s)", "train, 2 workers (s)", "Speedup over SPAMS")
    print_row(measurement.wall_seconds, train_seconds, measurement.wall_seconds / train_seconds)

    test_patches = _sample_test_patches()
    model = dc.open_model(directory)
    spams_output = np.load(spams_output_path)
    dictionaries = {
        "distcachalot": (model.pca_mean.values, model.atoms.values @ model.pca_axes.values),
        "SPAMS": (spams_output["mean"], spams_output["atoms"]),
    }
    for name, (patch_mean, atoms) in dictionaries.items():
        objective = _compute_lasso_objective(test_patches - patch_mean, atoms)
        print(f"Held-out objective, {name}: {objective:.5f}")


def measure_dask_overhead() -> None:
    """Time `train` alternately with `ClickEncoder`, which runs the kernels without Dask or Zarr."""
    waveforms = data.open_training_clicks().waveform.values
    print_header(
        "Kernels (s)",
        *(f"{name} (s)" for name in _STAGE_NAMES),
        "Dask and Zarr overhead",
        "Command (s)",
        "Overhead with start-up",
    )
    for _ in range(3):
        command_seconds, stage_seconds = _measure_feature_stages(data.reset_directory("job"))
        encoder = dc.ClickEncoder(2048, passes=_PAPER_PASS_COUNT, n_jobs=2, **data.PAPER_FEATURES)
        kernel_seconds = time_call(partial(encoder.fit_transform, waveforms))[1]
        print_row(
            kernel_seconds,
            *stage_seconds,
            f"{sum(stage_seconds) / kernel_seconds - 1:.1%}",
            command_seconds,
            f"{command_seconds / kernel_seconds - 1:.1%}",
        )


def _measure_feature_stages(run_directory: Path) -> tuple[float, list[float]]:
    """Return the seconds until `train` completes its features, and those of `_STAGE_NAMES`.

    No command stops after encoding, so the end is the modification time of the features' metadata.
    """
    store_path = data.prepare_training_store()
    minimal_regression_flags = ["--regressor", "ridge", "--c-grid", 1, "--targets", "range"]
    flags = ["--preset", "paper", *minimal_regression_flags, "--workers", 2]
    started_at = time.time()
    measurement = measure_command("train", store_path, "-o", run_directory, *flags)
    completed_at = (run_directory / "features.zarr" / "zarr.json").stat().st_mtime
    return completed_at - started_at, [measurement.stage_seconds[name] for name in _STAGE_NAMES]


def _sample_test_patches() -> np.ndarray:
    return dc.sample_patches(
        data.open_test_clicks(), patches=_TEST_PATCH_COUNT, **data.PAPER_FEATURES
    ).patches.values


def _compute_lasso_objective(patches: np.ndarray, atoms: np.ndarray) -> float:
    return compute_objective(patches, atoms, dc.lasso(patches, atoms))
