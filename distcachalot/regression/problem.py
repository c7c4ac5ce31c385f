"""A regression problem: the design matrix, the folds, and targets labelled on the same clicks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np
from scipy.special import expit

from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.targets import TARGETS
from distcachalot.errors import InputError
from distcachalot.regression.design import DesignMatrix
from distcachalot.regression.logistic import solve_logistic_path
from distcachalot.regression.ridge import RidgeSystem, solve_ridge_path
from distcachalot.regression.splits import Cells, Folds, Split

_MAX_C = 1e7  # the features are float32, so a larger C only amplifies their rounding errors
_RETRY_PENALTY_RATIO = 10


class Regressor(NamedTuple):
    """A linear model from features to the components of one target.

    `link_span` has the values to which the logistic link maps 0 and 1. It is NaN for ridge
    regression, which has no link.
    """

    weights: np.ndarray  # (feature, component)
    intercept: np.ndarray  # (component,)
    link_span: np.ndarray  # (2, component)

    def predict_components(self, features: np.ndarray) -> np.ndarray:
        """Map `features` (click, feature) to components with shape (click, component)."""
        return _apply_inverse_link(features @ self.weights + self.intercept, self.link_span)


class FitResult(NamedTuple):
    """The fit of one target on one split."""

    regressor: Regressor | None  # None if the split has a test set
    estimates: np.ndarray  # for the test rows


class RegularizationPath(NamedTuple):
    """The fits of one target on one training set, for each value of C."""

    regressors: list[Regressor]
    estimates: np.ndarray  # (C, row), for all rows of the design matrix


@dataclass(frozen=True)
class RegressionProblem:
    """The input of one search for C and of the fits that follow it."""

    design: DesignMatrix
    labels: dict[str, np.ndarray]  # (row,) by target; all targets are NaN in the same rows
    folds: Folds
    regressor: str  # "ridge" or "logistic"
    # dask-ml's task keys omit the scorer, so each search needs a unique parameter.
    name: str = field(default_factory=lambda: uuid4().hex)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # the search clones its estimator for each fit

    def __dask_tokenize__(self) -> str:
        return self.name

    def store_moments(self, cell: int) -> None:
        """Store the moments of the labelled rows in `cell`, for the covariance matrices."""
        with limit_blas_threads():
            self.design.store_moments(self._get_moment_key(cell), self._get_labelled_rows((cell,)))

    def fit_paths(
        self, train_cells: Cells, c_grid: Sequence[float]
    ) -> dict[str, RegularizationPath]:
        """Fit each target on `train_cells`, at each C in `c_grid`."""
        train_rows = self._get_labelled_rows(train_cells)
        components = {
            target: TARGETS[target].to_components(labels[train_rows])
            for target, labels in self.labels.items()
        }
        responses, link_span = self._scale_responses(np.hstack(list(components.values())))
        moment_keys = [self._get_moment_key(cell) for cell in train_cells]
        with limit_blas_threads():
            system = RidgeSystem(self.design, train_rows, moment_keys)
            solutions, fitted_means = self._solve_path(system, c_grid, responses)
            weights = system.compute_weights(solutions)
            products = system.compute_products(weights, np.arange(self.design.row_count))
        intercepts = fitted_means - products[:, train_rows].mean(axis=1)
        predictions = _apply_inverse_link(products + intercepts[:, None], link_span)
        # A regressor takes raw features, so it absorbs the design matrix's offset and gains.
        weights *= self.design.gains[:, None]
        intercepts -= self.design.offset @ weights

        paths = {}
        first_column = 0
        for target, target_components in components.items():
            columns = slice(first_column, first_column + target_components.shape[1])
            regressors = [
                Regressor(c_weights[:, columns], c_intercept[columns], link_span[:, columns])
                for c_weights, c_intercept in zip(weights, intercepts, strict=True)
            ]
            estimates = TARGETS[target].from_components(predictions[..., columns])
            paths[target] = RegularizationPath(regressors, estimates)
            first_column = columns.stop
        return paths

    def fit_split(self, split: Split, c_by_target: dict[str, float]) -> dict[str, FitResult]:
        """Fit each target on the training set of `split`, with its C from `c_by_target`."""
        c_grid = sorted({c_by_target[target] for target in self.labels})
        test_rows = self.folds.get_rows(split.test)
        results = {}
        for target, path in self.fit_paths(split.train, c_grid).items():
            c_index = c_grid.index(c_by_target[target])
            regressor = None if split.test else path.regressors[c_index]
            results[target] = FitResult(regressor, path.estimates[c_index, test_rows])
        return results

    def _solve_path(
        self, system: RidgeSystem, c_grid: Sequence[float], responses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve at each C. One whose penalty is lost in rounding is reduced until it is not."""
        solve_path = solve_logistic_path if self.regressor == "logistic" else solve_ridge_path
        penalties = self.design.scale / np.minimum(c_grid, _MAX_C)
        solutions, fitted_means = solve_path(system, penalties, responses)
        while (has_failed := np.isnan(solutions).any(axis=(1, 2))).any():
            if penalties[has_failed].max() >= self.design.scale:
                raise InputError(
                    "The regression is numerically unstable even at C = 1. Use smaller values in "
                    "`c_grid`."
                )
            penalties[has_failed] *= _RETRY_PENALTY_RATIO
            solutions[has_failed], fitted_means[has_failed] = solve_path(
                system, penalties[has_failed], responses
            )
        return solutions, fitted_means

    def _get_moment_key(self, cell: int) -> str:
        return f"{self.name}-{cell}"

    def _get_labelled_rows(self, cells: Cells) -> np.ndarray:
        rows = self.folds.get_rows(cells)
        first_labels = next(iter(self.labels.values()))
        return rows[np.isfinite(first_labels[rows])]

    def _scale_responses(self, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `responses` (row, component), in [0, 1] if logistic, and their link span."""
        if self.regressor != "logistic":
            return responses, np.full((2, responses.shape[1]), np.nan)
        low, high = responses.min(axis=0), responses.max(axis=0)
        scaled_responses = np.divide(
            responses - low, high - low, out=np.full_like(responses, 0.5), where=high > low
        )
        return scaled_responses, np.array([low, high])


def _apply_inverse_link(linear_predictions: np.ndarray, link_span: np.ndarray) -> np.ndarray:
    if np.isnan(link_span).all():
        return linear_predictions
    low, high = link_span
    return low + (high - low) * expit(linear_predictions)
