import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from distcachalot.core.click_format import ClickFormat
from distcachalot.features.cues import (
    CUE_COUNT,
    WaveformCues,
    compute_click_cues,
    select_feature_groups,
)
from distcachalot.features.spectrum import compute_pulse_spectra

CLICK_FORMAT = ClickFormat(sample_rate=48000, onset_sample=700, click_length=2000)


def test_pulse_spectrum_uses_strongest_pulse():
    phases = 2 * np.pi * np.arange(128) / 128
    waveforms = np.zeros((1, 2000))
    waveforms[0, 300:428] = np.cos(10 * phases)
    waveforms[0, 900:1028] = 2 * np.cos(40 * phases)
    assert compute_pulse_spectra(waveforms).argmax() == 40


def test_cues_are_invariant_to_gain(clicks):
    waveforms = clicks.waveform[:20].values
    expected = compute_click_cues(waveforms, CLICK_FORMAT)
    assert_allclose(compute_click_cues(waveforms / 4, CLICK_FORMAT), expected, atol=1e-3)


def test_zero_waveform_has_finite_features():
    waveforms = np.zeros((1, 2000), np.float32)
    assert np.isfinite(compute_click_cues(waveforms, CLICK_FORMAT)).all()
    assert np.isfinite(compute_pulse_spectra(waveforms)).all()


def test_dask_matrix_is_split_lazily_in_stored_column_order():
    cues = WaveformCues.from_matrix(da.arange(CUE_COUNT)[None])
    expected_columns = {
        "band_energies": range(176),
        "pulse_levels": range(176, 208),
        "shape_features": range(208),
    }
    for name, columns in expected_columns.items():
        group = getattr(cues, name)
        assert isinstance(group, da.Array)
        assert_array_equal(group.compute(), [columns])


@pytest.mark.parametrize(
    ("enabled_cues", "expected_column_counts"),
    [(("echo", "seabed"), [5]), (("shape",), [5, 176, 32])],
    ids=["shape-disabled", "shape-enabled"],
)
def test_feature_groups_include_shape_only_if_enabled(enabled_cues, expected_column_counts):
    cues = WaveformCues.from_matrix(np.zeros((1, CUE_COUNT)))
    groups = select_feature_groups(np.zeros((1, 5)), cues, enabled_cues)
    assert [group.shape[1] for group in groups] == expected_column_counts
