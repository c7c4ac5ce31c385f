import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

import distcachalot as dc
from distcachalot.settings import CodingSettings
from distcachalot.sparse.coders import create_coder
from distcachalot.sparse.statistics import compute_sufficient_statistics
from distcachalot.sparse.update import create_initial_state, update_in_batch
from tests.oracles import (
    compute_kkt_violation,
    compute_lasso_objectives,
    compute_sklearn_codes,
    normalize_rows,
)


@pytest.fixture(params=[6, 30], ids=["undercomplete", "overcomplete"])
def coding_problem(request):
    rng = np.random.default_rng(0)
    patches = normalize_rows(rng.standard_normal((20, 12)))
    atoms = normalize_rows(rng.standard_normal((request.param, 12)))
    return patches.astype(np.float32), atoms.astype(np.float32)


def compute_codes(patches, atoms, **settings):
    return create_coder(atoms, CodingSettings(**settings))(patches).toarray()


def compute_constrained_minimum(patch, atoms, l1_bound):
    """Minimize ½‖z − αD‖² subject to ‖α‖₁ ≤ `l1_bound`, with non-negative codes on ±D."""
    signed_atoms = np.vstack([atoms, -atoms]).astype(float)
    result = minimize(
        lambda code: ((patch - code @ signed_atoms) ** 2).sum() / 2,
        np.zeros(len(signed_atoms)),
        bounds=[(0, None)] * len(signed_atoms),
        constraints={"type": "ineq", "fun": lambda code: l1_bound - code.sum()},
        tol=1e-12,
    )
    return result.fun


def test_least_squares_coder_returns_minimum_norm_solution(coding_problem):
    patches, atoms = coding_problem
    expected = np.linalg.lstsq(atoms.T, patches.T)[0].T
    assert_allclose(compute_codes(patches, atoms, coder="least_squares"), expected, atol=1e-5)


def test_ridge_coder_matches_scikit_learn(coding_problem):
    patches, atoms = coding_problem
    expected = Ridge(0.3, fit_intercept=False).fit(atoms.T, patches.T).coef_
    codes = compute_codes(patches, atoms, coder="ridge", ridge_penalty=0.3)
    assert_allclose(codes, expected, atol=1e-5)


def test_lars_coder_matches_lasso(coding_problem):
    patches, atoms = coding_problem
    expected = compute_sklearn_codes(patches, atoms, 0.1)
    assert_allclose(compute_codes(patches, atoms, coder="lars", penalty=0.1), expected, atol=1e-4)


@pytest.mark.parametrize("l1_bound", [0.3, 1.0, 20.0])
def test_constrained_coder_matches_scipy_minimize(coding_problem, l1_bound):
    patches, atoms = coding_problem
    codes = compute_codes(patches, atoms, coder="constrained", l1_bound=l1_bound)
    assert np.abs(codes).sum(axis=1).max() <= l1_bound * (1 + 1e-4)
    objectives = compute_lasso_objectives(patches, atoms, codes, 0)
    expected = [compute_constrained_minimum(patch, atoms, l1_bound) for patch in patches[:5]]
    assert objectives[:5] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("coder", ["lasso", "lars", "least_squares", "ridge", "constrained"])
def test_zero_patch_has_zero_code(coding_problem, coder):
    _, atoms = coding_problem
    assert not compute_codes(np.zeros((2, 12), np.float32), atoms, coder=coder).any()


def test_batch_update_matches_least_squares_dictionary():
    rng = np.random.default_rng(0)
    patches = normalize_rows(rng.standard_normal((3000, 10))).astype(np.float32)
    state = create_initial_state(patches, 20, seed=0)
    codes = compute_sklearn_codes(patches, state.atoms, 0.2)
    expected = normalize_rows(np.linalg.lstsq(codes, patches)[0])
    statistics = compute_sufficient_statistics(state.atoms, patches, 0.2)
    assert_allclose(update_in_batch(state, statistics).atoms, expected, atol=1e-3)


def test_batch_learning_decreases_objective_monotonically():
    patches = normalize_rows(np.random.default_rng(0).standard_normal((9000, 10)))
    learner = dc.DictionaryLearner(24, learner="batch", passes=5).fit(patches)
    assert (np.diff(learner.objective_) < 0).all()


@pytest.mark.parametrize("penalty", [0.02, 0.2])
def test_lars_coder_is_optimal_with_tied_correlations(penalty):
    rng = np.random.default_rng(3)
    distinct_atoms = normalize_rows(rng.choice([-1.0, 1.0], (24, 8)))
    atoms = np.vstack([np.eye(8), distinct_atoms, distinct_atoms[:4]]).astype(np.float32)
    patches = rng.integers(-1, 2, (80, 8)).astype(np.float32) / 2
    codes = compute_codes(patches, atoms, coder="lars", penalty=penalty)
    assert compute_kkt_violation(patches, atoms, codes, penalty) < 1e-4


@pytest.mark.parametrize(("atom_count", "passes"), [(24, 5), (24, 1), (150, 2)])
def test_batch_learner_uses_every_atom_on_repeated_patches(atom_count, passes):
    distinct_patches = normalize_rows(np.random.default_rng(1).standard_normal((200, 12)))
    repeated_patches = np.repeat(distinct_patches[:2], 3000, axis=0)
    patches = np.vstack([repeated_patches, np.zeros((300, 12)), distinct_patches])
    codes = dc.DictionaryLearner(atom_count, learner="batch", passes=passes).fit_transform(patches)
    assert abs(codes).sum(axis=0).all()
