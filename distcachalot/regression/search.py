"""Selection of C within each training set, with dask-ml's grid search.

The search receives one sample per cell of clicks, so that it copies no large array. It fits a
pipeline's first step once per fold. That step therefore solves for all values of C together, and
the last step only selects one of them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from distcachalot.core.targets import TARGETS
from distcachalot.regression.problem import RegressionProblem
from distcachalot.regression.splits import Split


class PathErrorTransformer(BaseEstimator):
    """Transformer from cell indices to sums of squared errors, with shape (cell, target, C)."""

    def __init__(self, problem: RegressionProblem, c_grid: tuple[float, ...]) -> None:
        self.problem = problem
        self.c_grid = c_grid

    def fit(self, cells: np.ndarray, y: object = None) -> Self:
        paths = self.problem.fit_paths(tuple(cells.ravel().tolist()), self.c_grid)
        error_sums = []  # (target, C, cell)
        for target, labels in self.problem.labels.items():
            errors = TARGETS[target].compute_errors(paths[target].estimates, labels)
            squared_errors = np.where(np.isnan(labels), 0, errors**2)
            error_sums.append(
                [np.bincount(self.problem.folds.cells, weights) for weights in squared_errors]
            )
        self.squared_errors_ = np.array(error_sums).transpose(2, 0, 1)
        return self

    def transform(self, cells: np.ndarray) -> np.ndarray:
        return self.squared_errors_[cells.ravel()]


class RegularizationSelector(BaseEstimator):
    """Estimator that returns the squared errors of the C at `c_index`."""

    def __init__(self, c_index: int = 0) -> None:
        self.c_index = c_index

    def fit(self, squared_errors: np.ndarray, y: object = None) -> Self:
        self.is_fitted_ = True
        return self

    def predict(self, squared_errors: np.ndarray) -> np.ndarray:
        return squared_errors[..., self.c_index]


def compute_squared_errors(
    problem: RegressionProblem,
    splits: Sequence[Split],
    c_grid: Sequence[float],
    scheduler: Callable,
) -> np.ndarray:
    """Sum the squared errors over each split's test set, giving the shape (split, target, C).

    `scheduler` runs the task graph of the search, and has the signature of Dask's `get`.
    """
    from dask_ml.model_selection import GridSearchCV  # takes seconds to import

    steps = [
        ("path", PathErrorTransformer(problem, tuple(c_grid))),
        ("selector", RegularizationSelector()),
    ]
    scorers = {
        target: partial(_compute_score, target_index)
        for target_index, target in enumerate(problem.labels)
    }
    search = GridSearchCV(
        Pipeline(steps),
        {"selector__c_index": list(range(len(c_grid)))},
        scoring=scorers,
        cv=[(np.array(split.train), np.array(split.test)) for split in splits],
        iid=False,
        refit=False,
        return_train_score=False,
        scheduler=scheduler,
    )
    cells = np.arange(problem.folds.cells.max() + 1)
    results = search.fit(cells[:, None]).cv_results_
    scores = [
        [results[f"split{split_index}_test_{target}"] for target in problem.labels]
        for split_index in range(len(splits))
    ]
    return -np.array(scores)


def select_c(
    problem: RegressionProblem,
    splits: Sequence[Split],
    c_grid: Sequence[float],
    scheduler: Callable,
) -> list[dict[str, float]]:
    """Return, by split and target, the C in `c_grid` with the lowest error on the inner splits."""
    if len(c_grid) == 1:
        return [dict.fromkeys(problem.labels, c_grid[0]) for _ in splits]
    inner_splits = list(dict.fromkeys(inner for split in splits for inner in split.inner))
    squared_errors = compute_squared_errors(problem, inner_splits, c_grid, scheduler)
    errors_by_inner_split = dict(zip(inner_splits, squared_errors, strict=True))
    total_errors = np.array(
        [sum(errors_by_inner_split[inner] for inner in split.inner) for split in splits]
    )
    return [
        {target: c_grid[index] for target, index in zip(problem.labels, c_indices, strict=True)}
        for c_indices in total_errors.argmin(axis=2)
    ]


def _compute_score(
    target_index: int, pipeline: Pipeline, cells: np.ndarray, y: object = None
) -> float:
    return -float(pipeline.predict(cells)[:, target_index].sum())
