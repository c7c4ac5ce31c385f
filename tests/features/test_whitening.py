import numpy as np
from numpy.testing import assert_allclose
from scipy.signal import lfilter, welch

from distcachalot.features.whitening import IDENTITY_FILTER, apply_noise_filter, fit_noise_filter


def create_clicks_in_red_noise():
    rng = np.random.default_rng(0)
    waveforms = lfilter([1], [1, -0.9], rng.standard_normal((100, 2000)))
    waveforms[:, 700:1100] += 300 * np.sin(2.0 * np.arange(400))
    return waveforms.astype(np.float32)


def test_filter_flattens_the_noise_and_ignores_the_click():
    waveforms = create_clicks_in_red_noise()
    noise = apply_noise_filter(waveforms, fit_noise_filter(waveforms))[:, :680]
    spectrum = welch(noise, nperseg=64, detrend=False)[1].mean(axis=0)[1:-1]
    assert spectrum.max() / spectrum.min() < 1.5  # about 200 before the filter


def test_filter_is_causal_and_matches_scipy():
    waveforms = create_clicks_in_red_noise()
    taps = fit_noise_filter(waveforms)
    expected = lfilter(taps, 1, waveforms)
    assert_allclose(apply_noise_filter(waveforms, taps)[:, 8:], expected[:, 8:], atol=1e-3)


def test_filter_is_invariant_to_gain():
    waveforms = create_clicks_in_red_noise()
    assert_allclose(fit_noise_filter(waveforms * 1e-20), fit_noise_filter(waveforms), atol=1e-5)


def test_clicks_without_noise_are_not_filtered():
    waveforms = np.zeros((5, 2000), np.float32)
    waveforms[:, 700:710] = 1
    assert fit_noise_filter(waveforms) == IDENTITY_FILTER
    assert fit_noise_filter(create_clicks_in_red_noise()[:, 650:900]) == IDENTITY_FILTER
