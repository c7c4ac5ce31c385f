"""Regression as tasks: build the design matrix, search for C, and fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.local import get_sync

from distcachalot._compat.dask_graphs import cull_graph, get_fold_index
from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core.blas import limit_blas_threads
from distcachalot.errors import InputError
from distcachalot.execution.graph import ArrayBlocks, TaskGraph
from distcachalot.execution.progress import ProgressEvent
from distcachalot.regression.design import ROW_BLOCK_SIZE, DesignMatrix
from distcachalot.regression.problem import FitResult, RegressionProblem
from distcachalot.regression.search import select_c
from distcachalot.regression.splits import Folds, Split

CByTarget = dict[str, float]


def build_design_matrix(
    feature_groups: Sequence[da.Array], cache: ArrayCache, first_weight: float = 1.0
) -> DesignMatrix:
    """Store the features in `cache`, with their Gram matrix if the dual form is the smaller.

    Each of the `feature_groups` is scaled to the same total variance, and the first is then
    multiplied by `first_weight`.
    """
    aligned_groups = [group.rechunk({0: ROW_BLOCK_SIZE}) for group in feature_groups]
    row_blocks = ArrayBlocks(da.concatenate(aligned_groups, axis=1))
    group_widths = tuple(group.shape[1] for group in feature_groups)

    graph = TaskGraph(row_blocks)
    graph.add_output("scale-features", _compute_offset_and_gains, row_blocks[0], group_widths)
    ((offset, gains),) = graph.compute_outputs()
    gains[: group_widths[0]] *= first_weight
    design = DesignMatrix(cache, sum(row_blocks.row_counts), len(offset), offset, gains)

    graph = TaskGraph(row_blocks)
    for index in range(design.row_block_count):
        graph.add_output("store-features", design.store_row_block, index, row_blocks[index])
    row_sums, square_sums = zip(*graph.compute_outputs(), strict=True)
    mean_row = np.sum(row_sums, axis=0) / design.row_count
    mean_square = np.sum(square_sums) / design.row_count
    if not np.isfinite(mean_square):
        raise InputError("The features contain NaN or infinity.")
    design = replace(design, scale=max(float(mean_square - mean_row @ mean_row), 1e-12))

    if design.is_dual:
        graph = TaskGraph()
        for index in reversed(range(design.row_block_count)):  # the largest bands first
            graph.add_output("gram-matrix", _store_gram_band, design, index)
        graph.compute_outputs()
    return design


class RegressionRunner:
    """Fits all targets on one design matrix and one set of folds."""

    def __init__(
        self,
        design: DesignMatrix,
        label_groups: Sequence[dict[str, np.ndarray]],
        folds: Folds,
        regressor: str,
        progress: ProgressEvent | None,
    ) -> None:
        self._problems = [
            RegressionProblem(design, labels, folds, regressor) for labels in label_groups
        ]
        self._progress = progress
        if not design.is_dual:
            graph = TaskGraph()
            for problem in self._problems:
                problem_task = graph.add_value(f"problem-{problem.name}", problem)
                for cell in np.unique(folds.cells).tolist():
                    graph.add_output(
                        "covariance", RegressionProblem.store_moments, problem_task, cell
                    )
            graph.compute_outputs()

    def select_c_values(self, splits: Sequence[Split], c_grid: Sequence[float]) -> list[CByTarget]:
        """Return the C of each target that is best on the inner folds of each split."""
        run_search = partial(run_search_by_fold, self._progress)
        return _merge_problem_results(
            [select_c(problem, splits, c_grid, run_search) for problem in self._problems]
        )

    def fit_splits(
        self, splits: Sequence[Split], c_values: Sequence[CByTarget]
    ) -> list[dict[str, FitResult]]:
        graph = TaskGraph()
        for problem in self._problems:
            problem_task = graph.add_value(f"problem-{problem.name}", problem)
            for split, c_by_target in zip(splits, c_values, strict=True):
                graph.add_output(
                    "fit-regression", RegressionProblem.fit_split, problem_task, split, c_by_target
                )
        results = graph.compute_outputs(self._progress, len(splits) * len(self._problems))
        return _merge_problem_results(
            [results[start : start + len(splits)] for start in range(0, len(results), len(splits))]
        )


def run_search_by_fold(
    progress: ProgressEvent | None, search_graph: dict, keys: list, **_: Any
) -> list:
    """Run dask-ml's graph as one task per fold, because its own tasks are too small to send.

    A failed fit then fails the search. On a client, dask-ml would retry it indefinitely.
    """
    keys_by_fold = defaultdict(list)
    for key in keys:
        keys_by_fold[get_fold_index(key)].append(key)
    graph = TaskGraph()
    search_task = graph.add_value("grid-search", search_graph)
    for fold_keys in keys_by_fold.values():
        graph.add_output("search-c", _compute_keys, search_task, tuple(fold_keys))
    results: dict = {}
    for fold_results in graph.compute_outputs(progress, len(keys_by_fold)):
        results |= fold_results
    return [results[key] for key in keys]


def _merge_problem_results(results_by_problem: list[list[dict]]) -> list[dict]:
    """Return one dictionary for each split, with the targets of all problems."""
    return [
        {target: value for results in split_results for target, value in results.items()}
        for split_results in zip(*results_by_problem, strict=True)
    ]


def _compute_keys(graph: dict, keys: tuple) -> dict:
    results = get_sync(cull_graph(graph, keys), list(keys), callbacks=())
    return dict(zip(keys, results, strict=True))


def _compute_offset_and_gains(
    rows: np.ndarray, group_widths: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    group_starts = np.cumsum([0, *group_widths[:-1]])
    group_stds = np.sqrt(np.add.reduceat(rows.var(axis=0, dtype=float), group_starts))
    gains = np.repeat(1 / np.where(group_stds > 0, group_stds, 1), group_widths)
    return rows.mean(axis=0), gains.astype(np.float32)


def _store_gram_band(design: DesignMatrix, block_index: int) -> None:
    with limit_blas_threads():
        design.store_gram_band(block_index)
