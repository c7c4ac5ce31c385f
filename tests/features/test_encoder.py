import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.decomposition import PCA

import distcachalot as dc
from distcachalot.core.click_format import ClickFormat
from distcachalot.features.patches import PatchGrid, extract_sampled_patches, sample_patch_indices
from distcachalot.features.pca import Projection
from distcachalot.features.pooling import Pyramid
from distcachalot.settings import PAPER_PATCH_SETTINGS, DictionarySettings, PatchSettings
from tests.oracles import compute_reference_features, compute_sklearn_codes

PAPER_PATCHES_PER_CLICK = 937


@pytest.fixture(scope="module")
def noise_waveforms():
    """Colored noise of shape (30, 203), with a segment of zeros."""
    increments = np.random.default_rng(0).standard_normal((30, 203))
    random_walks = increments.cumsum(axis=1).astype(np.float32)
    random_walks[:, 60:110] = 0
    return np.diff(random_walks, axis=1, prepend=0) + 0.2 * random_walks


@pytest.mark.parametrize("mu", [0.5, 1, 3, 20, np.inf])
@pytest.mark.parametrize(
    ("pyramid", "levels"),
    [
        ("lambda1", [(1, 1, 1)]),
        ("lambda2", [(1, 1, 1), ("1/3", "1/3", 1)]),
        ("1/2,1/4,2; 0.05,0.3,0.5", [("1/2", "1/4", 2), ("1/20", "3/10", "1/2")]),
    ],
)
def test_features_match_reference_implementation(noise_waveforms, mu, pyramid, levels):
    settings = {"patch_length": 25, "patches_per_click": 70, "penalty": 0.2, "mu": mu}
    encoder = dc.ClickEncoder(
        20, n_components=17, passes=1, pyramid=pyramid, patch_weights="equal", **settings
    )
    features = encoder.fit(noise_waveforms).transform(noise_waveforms[:3])
    projection = encoder.encoder_.projection
    fitted_arrays = (projection.mean, projection.axes, encoder.components_)
    for waveform, actual in zip(noise_waveforms[:3], features, strict=True):
        expected = compute_reference_features(waveform, *fitted_arrays, levels=levels, **settings)
        assert_allclose(actual, expected, atol=1e-4, rtol=1e-3 if mu < 1 else 1e-5)


def test_default_features_match_reference_implementation(clicks):
    waveforms = clicks.waveform[:40].values
    encoder = dc.ClickEncoder(12, n_patches=4000, patches_per_click=400, onset_sample=700)
    actual = encoder.fit(waveforms).transform(waveforms[:1]).reshape(5, 12)

    fitted = encoder.encoder_
    mirrored = np.r_[waveforms[0, 8:0:-1], waveforms[0]]
    patches = sliding_window_view(lfilter(fitted.noise_filter, 1, mirrored)[8:], 32)[::5]
    norms = np.linalg.norm(patches, axis=1, keepdims=True)
    projected = (patches / norms - fitted.projection.mean) @ fitted.projection.axes.T
    codes = compute_sklearn_codes(projected, fitted.atoms, 0.1) * norms / np.linalg.norm(norms)
    center_ms = (5 * np.arange(len(patches)) + 16 - 700) / 48
    regions_ms = [(-1, 27), (-1, 0.5), (0.5, 3), (3, 8), (8, 27)]
    expected = [
        np.linalg.norm(codes[(start <= center_ms) & (center_ms < stop)], axis=0)
        for start, stop in regions_ms
    ]
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("onset_sample", "click_length"), [(None, 2000), (0, 128), (1990, 2000)])
def test_pulse_pyramid_without_room_for_the_pulses_is_lambda2(onset_sample, click_length):
    grid = PatchGrid.from_settings(click_length, PatchSettings())
    click_format = ClickFormat(48000, onset_sample, click_length)
    actual, expected = (
        Pyramid.from_specification(name, grid, click_format).spans for name in ("pulses", "lambda2")
    )
    assert_array_equal(actual, expected)


def test_weighted_patches_are_drawn_in_proportion_to_amplitude():
    waveforms = np.tile(np.repeat(np.float32([1, -3]), 500), (300, 1))
    grid = PatchGrid(click_length=1000, patch_length=1, stride=1, is_weighted=True)
    indices = sample_patch_indices(300 * 1000, 0, 4000, seed=0)
    patches = extract_sampled_patches(waveforms, grid, indices, (1.0,))
    assert (patches < 0).mean() == pytest.approx(0.75, abs=0.02)


def test_large_mu_approximates_max_pooling(noise_waveforms):
    def compute_features(mu):
        return dc.ClickEncoder(20, patch_length=25, passes=1, mu=mu).fit_transform(noise_waveforms)

    assert_allclose(compute_features(1e5), compute_features(np.inf), rtol=1e-4)


def test_features_are_gain_invariant_and_zero_for_zero_waveforms(noise_waveforms):
    encoder = dc.ClickEncoder(20, patch_length=25, passes=1, whiten=True).fit(noise_waveforms)
    expected = encoder.transform(noise_waveforms)
    for gain in (1e-25, 1e25):
        assert_allclose(encoder.transform(noise_waveforms * gain), expected, atol=1e-3)
    assert not encoder.transform(0 * noise_waveforms).any()


@pytest.mark.parametrize(
    ("pyramid", "region_count"), [("lambda1", 1), ("lambda2", 4), ("1/2,1/4,1", 3)]
)
def test_patch_and_region_counts_match_paper(pyramid, region_count):
    grid = PatchGrid.from_settings(2000, PatchSettings(**PAPER_PATCH_SETTINGS))
    assert grid.patch_count == PAPER_PATCHES_PER_CLICK
    assert (
        len(Pyramid.from_specification(pyramid, grid, ClickFormat(48000, 700, 2000)).spans)
        == region_count
    )


@pytest.mark.parametrize("invalid_sample", [np.nan, np.inf])
def test_extract_patches_rejects_non_finite_samples(noise_waveforms, invalid_sample):
    waveforms = noise_waveforms.copy()
    waveforms[4, 10] = invalid_sample
    with pytest.raises(dc.InputError, match="index 4 of a batch of 30 clicks has NaN or infinite"):
        PatchGrid.from_settings(203, PatchSettings()).extract_patches(waveforms)


@pytest.mark.parametrize("whiten", [False, True])
def test_projection_matches_scikit_learn(noise_waveforms, whiten):
    settings = DictionarySettings(patch_length=16, components=5, whiten=whiten)
    patches = PatchGrid.from_settings(203, settings).extract_patches(noise_waveforms)
    patches = patches[patches.any(axis=1)]
    expected = PCA(5, whiten=whiten).fit_transform(patches.astype(float))
    if whiten:
        expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    projection = Projection.from_patches(patches, settings)
    assert_allclose(np.abs(projection(patches)), np.abs(expected), atol=1e-4)


@given(st.integers(1, 5000), st.integers(0, 100), st.floats(0, 1))
def test_sampled_indices_are_slices_of_one_permutation(patch_count, seed, start_fraction):
    permutation = sample_patch_indices(patch_count, 0, patch_count, seed)
    assert_array_equal(np.sort(permutation), np.arange(patch_count))
    start = int(start_fraction * patch_count)
    suffix = sample_patch_indices(patch_count, start, patch_count, seed)
    assert_array_equal(suffix, permutation[start:])


@given(st.integers(100, 100_000), st.integers(0, 100))
def test_minibatch_covers_clicks_and_windows_uniformly(click_count, seed):
    patch_indices = sample_patch_indices(click_count * PAPER_PATCHES_PER_CLICK, 8192, 16384, seed)
    click_indices, window_indices = np.divmod(patch_indices, PAPER_PATCHES_PER_CLICK)
    click_deciles = click_indices * 10 // click_count
    window_deciles = window_indices * 10 // PAPER_PATCHES_PER_CLICK
    for deciles in (click_deciles, window_deciles):
        assert_allclose(np.bincount(deciles), len(patch_indices) // 10, rtol=0.15)
