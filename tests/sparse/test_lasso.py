import doctest
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import distcachalot as dc
from tests.oracles import (
    compute_kkt_violation,
    compute_lasso_objectives,
    compute_sklearn_codes,
    normalize_rows,
)

PROBLEM_KINDS = [
    "gaussian",
    "duplicate_atoms",
    "tied_correlations",
    "coherent_atoms",
    "heavy_tailed",
    "low_pass",
    "unequal_norms",
]


def generate_problem(seed, atom_count, patch_length, kind="gaussian"):
    """Return 11 patches and the atoms. Patch 0 is zero, and patch 1 is parallel to an atom."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((atom_count, patch_length))
    patches = rng.standard_normal((11, patch_length))
    if kind == "duplicate_atoms":
        atom_indices = rng.integers(max(atom_count // 3, 1), size=atom_count)
        atoms = atoms[atom_indices] * rng.choice([-1, 1], (atom_count, 1))
    elif kind == "tied_correlations":
        atoms = np.sign(atoms)
        patches = np.sign(patches)
    elif kind == "coherent_atoms":
        atoms = atoms[0] + 10 ** rng.uniform(-6, -1) * atoms
    elif kind == "heavy_tailed":
        atoms = atoms**7
        patches = patches**7
    elif kind == "low_pass":
        atoms = atoms.cumsum(axis=1).cumsum(axis=1)
        patches = patches.cumsum(axis=1)
    atoms = normalize_rows(atoms).astype(np.float32)
    patches = normalize_rows(patches).astype(np.float32)
    patches[0] = 0
    patches[1] = atoms[-1]
    if kind == "unequal_norms":
        atoms *= rng.choice([0, 0.01, 0.5, 1, 3], (atom_count, 1)).astype(np.float32)
    return patches, atoms


@pytest.mark.parametrize("kind", PROBLEM_KINDS)
@given(
    seed=st.integers(0, 10_000),
    atom_count=st.sampled_from([1, 2, 7, 63, 65, 200, 513, 777, 1500, 1537, 2000]),
    patch_length=st.sampled_from([1, 2, 3, 17, 33, 64, 129]),
    penalty=st.sampled_from([0.001, 0.01, 0.05, 0.2, 0.5, 0.999, 1.0, 1.5]),
)
def test_codes_are_optimal(kind, seed, atom_count, patch_length, penalty):
    patches, atoms = generate_problem(seed, atom_count, patch_length, kind)
    codes = dc.lasso(patches, atoms, penalty).toarray()
    assert compute_kkt_violation(patches, atoms, codes, penalty) < 1e-4
    assert not codes[0].any()


@pytest.mark.parametrize(
    ("atom_count", "patch_length", "penalty"),
    [(50, 128, 0.02), (300, 50, 0.1), (1100, 128, 0.2), (1600, 32, 0.2)],
)
def test_objective_matches_scikit_learn(atom_count, patch_length, penalty):
    patches, atoms = generate_problem(0, atom_count, patch_length)
    codes = dc.lasso(patches, atoms, penalty).toarray()
    reference_codes = compute_sklearn_codes(patches, atoms, penalty)
    actual = compute_lasso_objectives(patches, atoms, codes, penalty)
    expected = compute_lasso_objectives(patches, atoms, reference_codes, penalty)
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("atom_count", [40, 1600])
@pytest.mark.parametrize(
    ("patch_scale", "atom_scale"),
    [(1e-6, 1), (3e4, 1), (1, 1e-5), (1e3, 1e4), (1e-18, 1), (1e-25, 1)],
)
def test_codes_are_scale_equivariant(atom_count, patch_scale, atom_scale):
    patches, atoms = generate_problem(1, atom_count, 32)
    scaled_penalty = 0.1 * patch_scale * atom_scale
    scaled_codes = dc.lasso(patches * patch_scale, atoms * atom_scale, scaled_penalty).toarray()
    expected = dc.lasso(patches, atoms, 0.1).toarray()
    assert_allclose(scaled_codes * atom_scale / patch_scale, expected, atol=1e-4)


@pytest.mark.parametrize("patch_length", [16, 128, 1000])
def test_screen_selects_violator_whose_quantized_score_is_zero(patch_length):
    # All entries of atom 1234 but the first are quantized to zero, and the patch is nonzero only
    # in those entries.
    patch = np.append(0, np.ones(patch_length - 1))
    atoms = np.zeros((1600, patch_length))
    atoms[:, 0] = 1
    atoms[1234] = normalize_rows([np.append(127, 0.49 * patch[1:])])[0]
    correlation = atoms[1234] @ patch
    codes = dc.lasso([patch], atoms, 0.99 * correlation)
    assert codes.indices.tolist() == [1234]
    assert codes.data[0] == pytest.approx(0.01 * correlation, rel=1e-2)


def test_max_atom_count_is_supported_and_enforced():
    atoms = np.zeros((2**20 + 1, 2), np.float32)
    atoms[-2] = 0.6, 0.8
    assert dc.lasso([[0.6, 0.8]], atoms[:-1]).indices.tolist() == [2**20 - 1]
    with pytest.raises(dc.InputError, match="at most 1,048,576 atoms; got 1,048,577"):
        dc.lasso([[0.6, 0.8]], atoms)


@pytest.mark.parametrize("atom_count", [10, 40, 1600])
def test_zero_penalty_gives_least_squares_solution(atom_count):
    patches, atoms = generate_problem(2, atom_count, 20)
    codes = dc.lasso(patches, atoms, 0).toarray()
    assert compute_kkt_violation(patches, atoms, codes, 0) < 1e-4


def test_codes_are_optimal_for_float16_atoms():
    patches, atoms = generate_problem(5, 90, 31, "unequal_norms")
    atoms = atoms.astype(np.float16)
    codes = dc.lasso(patches, atoms).toarray()
    assert compute_kkt_violation(patches, atoms.astype(float), codes, 0.2) < 2e-5


def test_codes_are_independent_of_input_layout_and_dtype():
    patches, atoms = generate_problem(3, 90, 31)
    patches = np.tile(patches, (250, 1))  # several batches
    codes = dc.lasso(patches, atoms)
    assert isinstance(codes, csr_array)
    assert codes.has_canonical_format
    reversed_codes = dc.lasso(np.asfortranarray(patches, float)[::-1], atoms.tolist())
    assert_allclose(reversed_codes.toarray()[::-1], codes.toarray(), atol=1e-5)
    assert dc.lasso(patches[:0], atoms).shape == (0, 90)


@pytest.mark.parametrize("atom_count", [8, 1600])
def test_error_messages_name_invalid_parameter(atom_count):
    patches, atoms = generate_problem(4, atom_count, 16)
    with pytest.raises(dc.InputError, match=r"`patches` must have 16 columns.*; got 15"):
        dc.lasso(patches[:, 1:], atoms)
    with pytest.raises(dc.InputError, match=r"`penalty` must be .*; got -1"):
        dc.lasso(patches, atoms, -1)
    with pytest.raises(dc.InputError, match=r"norm in `dictionary` must be .*; got 1e\+45"):
        dc.lasso(patches, atoms.astype(float) * 1e45)
    with pytest.raises(dc.InputError, match="`dictionary` must not be empty"):
        dc.lasso(patches, atoms[:0])
    patches[9, 3] = np.nan
    with pytest.raises(dc.InputError, match="Row 9 of `patches` has NaN"):
        dc.lasso(patches, atoms)
    atoms[5, 3] = np.inf
    with pytest.raises(dc.InputError, match="Row 5 of `dictionary` has NaN or infinite"):
        dc.lasso(patches[:9], atoms)


def test_docstring_examples_match_output():
    (examples,) = doctest.DocTestFinder().find(dc.lasso, globs={})
    results = doctest.DocTestRunner(verbose=False).run(examples)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "cpu_features", ["", "+avx512bw,-avx512f"], ids=["generic", "avx512_layout"]
)
def test_codes_are_optimal_for_other_cpu_features(tmp_path, cpu_features):
    numba_environment = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": cpu_features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_codes_are_optimal"]
    assert subprocess.run(command, env=os.environ | numba_environment).returncode == 0
