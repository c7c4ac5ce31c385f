from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import MiniBatchDictionaryLearning

import distcachalot as dc
from distcachalot.settings import DictionarySettings
from distcachalot.sparse.learning import MinibatchSchedule, run_learning_steps
from distcachalot.sparse.statistics import compute_sufficient_statistics
from distcachalot.sparse.update import create_initial_state, update_online
from tests.oracles import compute_lasso_objectives, normalize_rows


@pytest.fixture(scope="module")
def synthetic_problem():
    """12,000 noisy patches that combine 3 of 40 atoms, and those atoms."""
    rng = np.random.default_rng(0)
    atoms = normalize_rows(rng.standard_normal((40, 24)))
    coefficients = rng.standard_normal((12_000, 3, 1))
    atom_indices = rng.integers(40, size=(12_000, 3))
    noise = 0.01 * rng.standard_normal((12_000, 24))
    patches = (coefficients * atoms[atom_indices]).sum(axis=1) + noise
    return normalize_rows(patches).astype(np.float32), atoms


def compute_mean_objective(patches, atoms):
    codes = dc.lasso(patches, atoms).toarray()
    return compute_lasso_objectives(patches, atoms, codes, 0.2).mean()


def test_statistics_match_dense_products(synthetic_problem):
    all_patches, true_atoms = synthetic_problem
    patches = all_patches[:500]
    atoms = true_atoms.astype(np.float32)
    codes = dc.lasso(patches, atoms).toarray()
    statistics = compute_sufficient_statistics(atoms, patches, 0.2)
    pair_sums = np.zeros((40, 40), np.float32)
    statistics.pair_sums.add_to_dense(pair_sums)
    assert_allclose(pair_sums, np.triu(codes.T @ codes), atol=1e-4)
    assert_allclose(statistics.patch_sums, codes.T @ patches, atol=1e-4)
    expected_objective = compute_mean_objective(patches, atoms)
    assert statistics.objective_sum / 500 == pytest.approx(expected_objective, abs=1e-6)


def test_online_update_matches_one_coordinate_descent_pass(synthetic_problem):
    patches, _ = synthetic_problem
    state = create_initial_state(patches, 150, seed=0)
    codes = dc.lasso(patches, state.atoms).toarray().astype(float)
    expected = state.atoms.astype(float)
    for atom_index in range(150):
        expected[atom_index] = 0
        expected[atom_index] = codes[:, atom_index] @ (patches - codes @ expected)
        expected[atom_index] /= np.linalg.norm(expected[atom_index])
    blocks = [
        compute_sufficient_statistics(state.atoms, block_patches, 0.2)
        for block_patches in np.split(patches, 2)
    ]
    assert_allclose(update_online(state, blocks, forgetting_factor=0).atoms, expected, atol=1e-4)


def test_learner_recovers_true_atoms(synthetic_problem):
    patches, true_atoms = synthetic_problem
    learned_atoms = dc.DictionaryLearner(48).fit(patches).components_
    assert np.abs(true_atoms @ learned_atoms.T).max(axis=1).min() > 0.98
    assert_allclose(np.linalg.norm(learned_atoms, axis=1), 1, atol=1e-5)


def test_held_out_objective_does_not_exceed_scikit_learn(synthetic_problem):
    patches, _ = synthetic_problem
    training_patches, held_out_patches = np.split(patches, [10_000])
    reference_learner = MiniBatchDictionaryLearning(48, alpha=0.2, max_iter=1, random_state=0)
    reference_learner.fit(training_patches.astype(float))
    learner = dc.DictionaryLearner(48).fit(training_patches)
    objective = compute_mean_objective(held_out_patches, learner.components_)
    reference_objective = compute_mean_objective(held_out_patches, reference_learner.components_)
    assert objective < reference_objective + 5e-4


def test_unused_and_duplicate_atoms_are_replaced(synthetic_problem):
    patches, true_atoms = synthetic_problem
    patches = np.pad(patches, [(0, 0), (0, 1)])
    atoms = np.pad(true_atoms, [(0, 0), (0, 1)]).astype(np.float32)
    atoms[5] = np.eye(25)[24]  # orthogonal to all patches
    atoms[7] = -atoms[6]
    initial_state = replace(create_initial_state(patches, 40, seed=0), atoms=atoms)
    statistics = compute_sufficient_statistics(atoms, patches, 0.2)
    state = update_online(initial_state, [statistics], forgetting_factor=0, replace_atoms=True)
    assert set(state.replaced_indices) in ({5, 6}, {5, 7})
    assert np.abs(np.triu(state.atoms @ state.atoms.T, 1)).max() < 0.995
    assert state.atoms[5, 24] == 0


def test_resumed_learning_matches_uninterrupted_learning(synthetic_problem):
    patches, _ = synthetic_problem
    schedule = MinibatchSchedule(12_000, 500, 2, passes=2, seed=0, is_online=True)
    initial_state = create_initial_state(patches, 60, seed=0)

    def compute_block_statistics(atoms, block_index):
        block_patches = patches[schedule.get_block_rows(block_index)]
        return compute_sufficient_statistics(atoms, block_patches, 0.2)

    def submit_blocks(atoms, block_indices):
        return [executor.submit(compute_block_statistics, atoms, index) for index in block_indices]

    with ThreadPoolExecutor(2) as executor:
        steps = run_learning_steps(initial_state, schedule, submit_blocks)
        states = [deepcopy(state) for state in steps]
        resumed_states = list(run_learning_steps(states[7], schedule, submit_blocks))
    assert_array_equal(resumed_states[-1].atoms, states[-1].atoms)


@given(
    patch_count=st.integers(1, 10**6),
    atom_count=st.integers(1, 4096),
    passes=st.integers(1, 4),
    batch_size=st.none() | st.integers(200, 10**6),
)
def test_schedule_uses_every_patch_once_per_pass(patch_count, atom_count, passes, batch_size):
    settings = DictionarySettings(atoms=atom_count, passes=passes, batch_size=batch_size)
    schedule = MinibatchSchedule.from_settings(patch_count, settings)
    minibatches = schedule.list_minibatches()
    use_counts = np.zeros(patch_count, int)
    for block_indices in minibatches:
        for block_index in block_indices:
            use_counts[schedule.get_block_rows(block_index)] += 1
    assert (use_counts == passes).all()
    assert len(minibatches) == schedule.step_count


def test_final_averaging_decreases_held_out_objective(clicks, monkeypatch):
    patches = dc.sample_patches(clicks, patches=60_000).patches.values
    training_patches, held_out_patches = np.split(patches, [50_000])

    def compute_held_out_objective():
        atoms = dc.DictionaryLearner(128, passes=3).fit(training_patches).components_
        return compute_sufficient_statistics(atoms, held_out_patches, 0.2).objective_sum

    objective_with_averaging = compute_held_out_objective()
    monkeypatch.setattr("distcachalot.sparse.learning._AVERAGING_STEP_FRACTION", 0)
    assert objective_with_averaging < compute_held_out_objective()
