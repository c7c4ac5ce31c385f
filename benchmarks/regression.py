"""The cost of cross-validation and of sweeps, and the paper's two experiments."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module

import dask
import dask.array as da
import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import distcachalot as dc
from benchmarks import data
from benchmarks.measure import measure_command, measure_cpu_seconds, time_call
from benchmarks.tables import print_header, print_row
from distcachalot.caching.array_cache import ArrayCache
from distcachalot.execution.regression import build_design_matrix, run_search_by_fold
from distcachalot.features.encoder import compute_pooled_codes
from distcachalot.io.paths import as_path
from distcachalot.regression.grouped_folds import ClickOrigins, create_grouped_folds
from distcachalot.regression.problem import RegressionProblem
from distcachalot.regression.search import compute_squared_errors
from distcachalot.regression.splits import Folds

_RIDGE_CLICK_COUNT = 6000
_POOLING_EXPONENTS = [1, 2, 3, 4, 6, 10, 20, np.inf]


def compare_ridge_searches() -> None:
    """Time the search for C against scikit-learn's, with 2 cores, 10 folds and the default grid."""
    clicks = data.open_training_clicks()
    clicks = clicks.isel(click=np.flatnonzero(clicks.range.notnull())[:_RIDGE_CLICK_COUNT])
    settings = data.PAPER_FEATURES | {"patches_per_click": 100}
    encoder = dc.ClickEncoder(2048, n_patches=50_000, passes=2, n_jobs=2, **settings)
    features = encoder.fit_transform(clicks.waveform.values)
    labels = clicks.range.values
    c_grid = dc.TrainingSettings().c_grid
    folds = create_grouped_folds(ClickOrigins.from_columns(len(labels), whale=clicks.whale.values))
    import_module("dask_ml.model_selection")  # excludes the import from the measured time

    with dask.config.set(num_workers=2):  # with one BLAS thread per worker
        search_result, seconds = time_call(partial(_search_c_grid, features, labels, folds, c_grid))
    squared_error_sums, penalty_scale = search_result

    splits = [(folds.get_rows(split.train), folds.get_rows(split.test)) for split in folds.splits]
    sklearn_search = GridSearchCV(
        Ridge(),
        {"alpha": [penalty_scale / c_value for c_value in c_grid]},
        cv=splits,
        scoring=make_scorer(_compute_clipped_mse, greater_is_better=False),
        refit=False,
    )
    with threadpool_limits(2):
        _, sklearn_seconds = time_call(partial(sklearn_search.fit, features, labels))

    test_counts = np.array([len(test_rows) for _, test_rows in splits])
    mse_values = (squared_error_sums / test_counts[:, None]).mean(axis=0)
    sklearn_mse_values = -sklearn_search.cv_results_["mean_test_score"]
    max_difference = np.abs(mse_values / sklearn_mse_values - 1).max()
    print_header(
        "Clicks × features",
        "scikit-learn (s)",
        "distcachalot (s)",
        "Speedup",
        "Maximum relative difference in MSE",
    )
    shape = f"{features.shape[0]:,} × {features.shape[1]:,}"
    print_row(shape, sklearn_seconds, seconds, sklearn_seconds / seconds, f"{max_difference:.0e}")


def _search_c_grid(
    features: np.ndarray, labels: np.ndarray, folds: Folds, c_grid: Sequence[float]
) -> tuple[np.ndarray, float]:
    """Return the sums of squared errors, with shape (split, C), and the ridge penalty at C = 1."""
    cache = ArrayCache(as_path(data.reset_directory("ridge")))
    design = build_design_matrix([da.from_array(features, (1024, -1))], cache)
    problem = RegressionProblem(design, {"range": labels}, folds, "ridge")
    error_sums = compute_squared_errors(
        problem, folds.splits, c_grid, partial(run_search_by_fold, None)
    )
    return error_sums[:, 0], design.scale / design.gains[0] ** 2


def _compute_clipped_mse(labels: np.ndarray, estimates: np.ndarray) -> float:
    """Return the mean squared error after clipping negative ranges to 0, as distcachalot does."""
    return np.mean((estimates.clip(min=0) - labels) ** 2)


def measure_validation_cost() -> None:
    """Print the time of cross-validation, relative to that of learning and encoding."""
    run_directory = data.reset_directory("paper")
    print_header("Regressor", "Learning and encoding (s)", "Cross-validation (s)", "Ratio")
    store_path = data.prepare_training_store()
    arguments = ["train", store_path, "-o", run_directory, "--preset", "paper", "--overwrite"]
    ridge_run = measure_command(*arguments, "--regressor", "ridge")
    logistic_run = measure_command(*arguments)  # reuses the features
    stage_seconds = ridge_run.stage_seconds
    feature_seconds = stage_seconds["Learning atoms"] + stage_seconds["Encoding clicks"]
    for name, measurement in {"ridge": ridge_run, "logistic": logistic_run}.items():
        validation_seconds = measurement.stage_seconds["Cross-validating"]
        print_row(name, feature_seconds, validation_seconds, validation_seconds / feature_seconds)


def measure_pooling_cost() -> None:
    """Print the CPU time of encoding with one pooling exponent and with `_POOLING_EXPONENTS`."""
    waveforms = data.open_kernel_clicks().waveform[::50].values
    print_header("Atoms", "One value of μ (CPU s)", "8 values of μ, Λ1 and Λ2 (CPU s)", "Ratio")
    for atom_count in (128, 512, 2048):
        estimator = dc.ClickEncoder(atom_count, n_patches=50_000, passes=2, **data.PAPER_FEATURES)
        encoder = estimator.fit(waveforms).encoder_
        spans = encoder.pyramid.spans  # Λ1 is the first region of Λ2
        single_seconds, sweep_seconds = measure_cpu_seconds(
            partial(compute_pooled_codes, waveforms, encoder, spans, [3]),
            partial(compute_pooled_codes, waveforms, encoder, spans, _POOLING_EXPONENTS),
        )
        print_row(atom_count, single_seconds, sweep_seconds, sweep_seconds / single_seconds)


def run_paper_experiments() -> None:
    """Run the default sweep, which writes its figures to benchmarks/work/experiments."""
    store_path = data.prepare_training_store()
    output_directory = data.WORK_DIRECTORY / "experiments"
    measurement = measure_command(
        "sweep", store_path, "-o", output_directory, "--targets", "range", "azimuth"
    )
    print(measurement.output[measurement.output.index("ARMSE with grouped folds") :])
    print(measurement.stage_seconds)
    print(f"Peak memory per process: {measurement.peak_memory_gb:.2f} GB")
