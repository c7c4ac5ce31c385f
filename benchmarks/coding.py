"""Single-threaded Lasso coding, compared with SPAMS, scikit-learn and one BLAS matrix product."""

from functools import partial
from typing import Any

import numpy as np
import spams
import xarray as xr
from scipy.sparse import sparray
from sklearn.decomposition import sparse_encode

import distcachalot as dc
from benchmarks import data
from benchmarks.measure import measure_cpu_seconds
from benchmarks.tables import print_header, print_row

_DEFAULT_PENALTY = 0.2
_TEST_CLICK_COUNT = 20  # 18,740 patches
_TEST_PATCH_COUNT = 10_000
_TRAINING_PATCH_COUNT = 28_000
_OBJECTIVE_PATCH_COUNT = 2000
_MATMUL_BATCH_SIZE = 512  # the output of a batch fits in the CPU cache


def compute_objective(
    patches: np.ndarray, atoms: np.ndarray, codes: sparray, penalty: float = _DEFAULT_PENALTY
) -> float:
    """Return the mean over `patches` of ½‖patch − code · atoms‖² + `penalty` · ‖code‖₁."""
    residuals = patches - codes.astype(float) @ atoms
    total = (residuals**2).sum() / 2 + penalty * abs(codes).sum(dtype=float)
    return float(total) / len(patches)


def compare_lasso_solvers() -> None:
    """Print the CPU time per patch of each solver, and of encoding from waveforms to features."""
    print_header(
        "Clicks",
        "Atoms",
        "SPAMS (µs)",
        "scikit-learn (µs)",
        "lasso (µs)",
        "Speedup over SPAMS",
        "Ratio to matmul",
        "Encoding (µs)",
        "Speedup over SPAMS",
        "Ratio to matmul",
        "Objective − SPAMS objective",
    )
    for source_name, clicks in _load_click_sources().items():
        waveforms = clicks.waveform.values
        for atom_count in (128, 512, 2048, 4096):
            print_row(source_name, atom_count, *_measure_solvers(waveforms, atom_count))


def _measure_solvers(waveforms: np.ndarray, atom_count: int) -> list[float | str]:
    test_indices = np.linspace(0, len(waveforms) - 1, _TEST_CLICK_COUNT).astype(int)
    test_waveforms = waveforms[test_indices]
    estimator = dc.ClickEncoder(atom_count, n_patches=100_000, passes=3, **data.PAPER_FEATURES)
    estimator.fit(np.delete(waveforms, test_indices, axis=0))
    atoms = estimator.components_
    encoder = estimator.encoder_
    patches = encoder.projection(encoder.grid.extract_patches(test_waveforms))
    spams_seconds, lasso_seconds, encoding_seconds, matmul_seconds = measure_cpu_seconds(
        partial(_solve_lasso_with_spams, patches, atoms),
        partial(dc.lasso, patches, atoms),
        partial(estimator.transform, test_waveforms),
        partial(_compute_correlations, patches, atoms),
    )
    # scikit-learn is too slow to code all patches.
    patch_subset = patches[:: atom_count // 16].astype(float)
    (sklearn_seconds,) = measure_cpu_seconds(
        partial(sparse_encode, patch_subset, atoms.astype(float), alpha=_DEFAULT_PENALTY),
        repeat_count=1,
    )
    return [
        1e6 * spams_seconds / len(patches),
        1e6 * sklearn_seconds / len(patch_subset),
        1e6 * lasso_seconds / len(patches),
        spams_seconds / lasso_seconds,
        lasso_seconds / matmul_seconds,
        1e6 * encoding_seconds / len(patches),
        spams_seconds / encoding_seconds,
        encoding_seconds / matmul_seconds,
        f"{_compute_objective_gap(patches, atoms, _DEFAULT_PENALTY):.0e}",
    ]


def compare_lasso_across_settings() -> None:
    """Print the CPU time per patch when one setting, or the format of the input, changes."""
    print_header(
        "Clicks",
        "Change from 512 atoms, λ = 0.2, p' = 128",
        "SPAMS (µs)",
        "lasso (µs)",
        "Speedup over SPAMS",
        "Objective − SPAMS objective",
    )
    cases: dict[str, dict[str, Any]] = {}
    for penalty in (0.05, 0.1, 0.4):
        cases[f"λ = {penalty}"] = {"penalty": penalty}
    for component_count in (32, 50, 256):
        cases[f"p' = {component_count}"] = {
            "components": component_count,
            "patch_length": max(component_count, 128),
        }
    for atom_count in (100, 1000, 3000):
        cases[f"{atom_count} atoms"] = {"atoms": atom_count}
    cases |= {"float64": {}, "strided": {}, "white noise": {}}
    for source_name, clicks in _load_click_sources().items():
        for case_name, overrides in cases.items():
            print_row(source_name, case_name, *_measure_case(clicks, case_name, overrides))


def _measure_case(
    clicks: xr.Dataset, case_name: str, overrides: dict[str, Any]
) -> list[float | str]:
    settings = dc.TrainingSettings(**data.PAPER_FEATURES | {"atoms": 512} | overrides)
    patch_count = _TEST_PATCH_COUNT + _TRAINING_PATCH_COUNT
    all_patches = data.sample_projected_patches(clicks, patch_count, **overrides)
    learner = dc.DictionaryLearner(settings.atoms, penalty=settings.penalty, passes=3)
    atoms = learner.fit(all_patches[_TEST_PATCH_COUNT:]).components_
    patches = all_patches[:_TEST_PATCH_COUNT]
    if case_name == "white noise":
        noise = np.random.default_rng(0).standard_normal(patches.shape, np.float32)
        patches = noise / np.float32(settings.patch_length**0.5)

    # SPAMS always receives contiguous float32, for which it is fastest.
    lasso_input = patches
    if case_name == "float64":
        lasso_input = patches.astype(float)
    elif case_name == "strided":
        lasso_input = patches.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2]
    spams_seconds, lasso_seconds = measure_cpu_seconds(
        partial(_solve_lasso_with_spams, patches, atoms, settings.penalty),
        partial(dc.lasso, lasso_input, atoms, settings.penalty),
    )
    gap = _compute_objective_gap(patches[:_OBJECTIVE_PATCH_COUNT], atoms, settings.penalty)
    return [
        1e6 * spams_seconds / _TEST_PATCH_COUNT,
        1e6 * lasso_seconds / _TEST_PATCH_COUNT,
        spams_seconds / lasso_seconds,
        f"{gap:.0e}",
    ]


def _load_click_sources() -> dict[str, xr.Dataset]:
    sources = {}
    if data.REAL_DIRECTORY:
        sources["real"] = dc.detect(data.REAL_DIRECTORY).compute()
    sources["simulated"] = data.open_kernel_clicks()
    return sources


def _solve_lasso_with_spams(
    patches: np.ndarray, atoms: np.ndarray, penalty: float = _DEFAULT_PENALTY
) -> sparray:
    dictionary = np.asfortranarray(atoms.T)
    return spams.lasso(patches.T, D=dictionary, lambda1=penalty, mode=2, numThreads=1).T


def _compute_objective_gap(patches: np.ndarray, atoms: np.ndarray, penalty: float) -> float:
    """Return the objective of `dc.lasso` minus that of SPAMS."""
    codes = dc.lasso(patches, atoms, penalty)
    spams_codes = _solve_lasso_with_spams(patches, atoms, penalty)
    objective = compute_objective(patches, atoms, codes, penalty)
    return objective - compute_objective(patches, atoms, spams_codes, penalty)


def _compute_correlations(patches: np.ndarray, atoms: np.ndarray) -> None:
    """Compute `patches` @ `atoms`.T in batches, and discard the result."""
    buffer = np.empty((_MATMUL_BATCH_SIZE, len(atoms)), np.float32)
    for start in range(0, len(patches), _MATMUL_BATCH_SIZE):
        batch = patches[start : start + _MATMUL_BATCH_SIZE]
        np.matmul(batch, atoms.T, out=buffer[: len(batch)])
