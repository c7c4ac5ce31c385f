from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import Ridge

import distcachalot as dc
from distcachalot.execution.regression import run_search_by_fold
from distcachalot.regression.design import ROW_BLOCK_SIZE, DesignMatrix
from distcachalot.regression.grouped_folds import ClickOrigins, create_grouped_folds
from distcachalot.regression.problem import RegressionProblem
from distcachalot.regression.search import compute_squared_errors, select_c

FLOAT64_SHAPES = [
    pytest.param((90, 200), id="gram-float64"),
    pytest.param((300, 20), id="covariance-float64"),
]
FLOAT32_SHAPES = [
    pytest.param((1100, 900), id="gram-float32"),
    pytest.param((2300, 650), id="covariance-float32"),
]
DESIGN_SCALE = 50.0
WHALE_COUNT = 4
SCHEDULER = partial(run_search_by_fold, None)


def create_problem(row_count, feature_count, regressor):
    """Return a problem with linear labels, and its features in float64."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((row_count, feature_count))
    features = (features * rng.uniform(0.2, 1, feature_count) + 3).astype(np.float32)
    signal = features[:, :10].sum(axis=1) + 0.3 * rng.standard_normal(row_count)
    labels = {
        "range": 1000 + 10 * signal,
        "azimuth": 90 + 5 * (features[:, 3] + rng.standard_normal(row_count)),
    }
    gains = np.ones(feature_count, np.float32)
    design = DesignMatrix({}, row_count, feature_count, features.mean(axis=0), gains, DESIGN_SCALE)
    for block_index in range(design.row_block_count):
        start = block_index * ROW_BLOCK_SIZE
        design.store_row_block(block_index, features[start : start + ROW_BLOCK_SIZE])
        design.store_gram_band(block_index)
    folds = create_grouped_folds(
        ClickOrigins.from_columns(row_count, whale=np.arange(row_count) % WHALE_COUNT)
    )
    problem = RegressionProblem(design, labels, folds, regressor)
    for cell in range(WHALE_COUNT):
        problem.store_moments(cell)
    return problem, features.astype(float)


def predict_with_scikit_learn(features, labels, train_rows, test_rows, c):
    model = Ridge(DESIGN_SCALE / c).fit(features[train_rows], labels[train_rows])
    return model.predict(features[test_rows])


@pytest.mark.parametrize("shape", FLOAT64_SHAPES + FLOAT32_SHAPES)
def test_ridge_matches_scikit_learn(shape):
    problem, features = create_problem(*shape, "ridge")
    split = problem.folds.splits[0]
    train_rows = problem.folds.get_rows(split.train)
    test_rows = problem.folds.get_rows(split.test)
    c_by_target = {"range": 10.0, "azimuth": 0.1}
    for target, result in problem.fit_split(split, c_by_target).items():
        expected = predict_with_scikit_learn(
            features, problem.labels[target], train_rows, test_rows, c_by_target[target]
        )
        assert_allclose(result.estimates, expected, atol=0.02)


@pytest.mark.parametrize("shape", FLOAT64_SHAPES + FLOAT32_SHAPES)
@pytest.mark.parametrize("c", [0.1, 100.0])
def test_logistic_regression_matches_lbfgs(shape, c):
    problem, features = create_problem(*shape, "logistic")
    labels = problem.labels["range"]
    scaled_labels = (labels - labels.min()) / np.ptp(labels)
    centered_features = features - features.mean(axis=0)
    penalty = DESIGN_SCALE / c

    def compute_loss_and_gradient(parameters):
        intercept, weights = parameters[0], parameters[1:]
        logits = intercept + centered_features @ weights
        residuals = expit(logits) - scaled_labels
        cross_entropy = (np.logaddexp(0, logits) - scaled_labels * logits).sum()
        gradient = np.r_[residuals.sum(), residuals @ centered_features + penalty * weights]
        return cross_entropy + penalty * weights @ weights / 2, gradient

    initial_parameters = np.zeros(shape[1] + 1)
    optimum = minimize(
        compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", tol=1e-13
    ).x
    expected = expit(optimum[0] + centered_features @ optimum[1:])
    results = problem.fit_split(problem.folds.final_split, {"range": c, "azimuth": c})
    estimates = results["range"].regressor.predict_components(features)[:, 0]
    assert_allclose((estimates - labels.min()) / np.ptp(labels), expected, atol=1e-3)


@pytest.mark.parametrize("shape", FLOAT64_SHAPES)
def test_squared_errors_match_scikit_learn(shape):
    problem, features = create_problem(*shape, "ridge")
    c_grid = (0.01, 1.0, 100.0)
    splits = problem.folds.splits
    squared_errors = compute_squared_errors(problem, splits, c_grid, SCHEDULER)
    for split, split_errors in zip(splits, squared_errors, strict=True):
        train_rows = problem.folds.get_rows(split.train)
        test_rows = problem.folds.get_rows(split.test)
        for labels, target_errors in zip(problem.labels.values(), split_errors, strict=True):
            estimates = [
                predict_with_scikit_learn(features, labels, train_rows, test_rows, c)
                for c in c_grid
            ]
            expected = ((np.array(estimates) - labels[test_rows]) ** 2).sum(axis=1)
            assert_allclose(target_errors, expected, rtol=1e-3)


def test_c_selection_ignores_test_labels():
    problem, _ = create_problem(90, 200, "ridge")
    split = problem.folds.splits[0]
    c_grid = tuple(10.0 ** np.arange(-3, 4))
    expected = select_c(problem, [split], c_grid, SCHEDULER)
    for labels in problem.labels.values():
        labels[problem.folds.get_rows(split.test)] = 1e6
    assert select_c(problem, [split], c_grid, SCHEDULER) == expected


def test_c_selection_raises_if_every_factorization_fails():
    problem, _ = create_problem(90, 200, "ridge")
    problem.design.cache["gram-0"] *= -1
    with pytest.raises(dc.InputError, match="unstable"):
        select_c(problem, problem.folds.splits, (1e3, 1e4), SCHEDULER)
