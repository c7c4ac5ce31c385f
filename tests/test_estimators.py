import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import distcachalot as dc


@parametrize_with_checks(
    [dc.DictionaryLearner(5, passes=2), dc.ClickEncoder(5, patch_length=1, pyramid="lambda1")]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_dictionary_is_independent_of_thread_count():
    patches = np.random.default_rng(0).standard_normal((20_000, 12)) / 3
    serial_learner = dc.DictionaryLearner(30, passes=2, batch_size=8192, n_jobs=1).fit(patches)
    parallel_learner = dc.DictionaryLearner(30, passes=2, batch_size=8192, n_jobs=2).fit(patches)
    assert_array_equal(serial_learner.components_, parallel_learner.components_)


def test_pipeline_predicts_click_frequency():
    rng = np.random.default_rng(0)
    frequencies = rng.uniform(0.3, 1.5, 150)
    noise = 0.2 * rng.standard_normal((150, 100))
    waveforms = np.sin(frequencies[:, None] * np.arange(100)) + noise
    encoder = dc.ClickEncoder(n_atoms=32, patch_length=16, passes=2, n_jobs=2)
    search = GridSearchCV(make_pipeline(encoder, Ridge()), {"clickencoder__mu": [1, 3]}, cv=3)
    assert search.fit(waveforms, frequencies).best_score_ > 0.95


def test_fit_rejects_invalid_settings_and_zero_waveforms():
    with pytest.raises(dc.InputError, match=r"`patch_length` .* have 20 samples; got 32"):
        dc.ClickEncoder().fit(np.ones((5, 20)))
    with pytest.raises(dc.InputError, match=r"`atoms` must be .*; got 0"):
        dc.DictionaryLearner(0).fit(np.ones((5, 100)))
    with pytest.raises(dc.InputError, match="silent"):
        dc.ClickEncoder().fit(np.zeros((5, 200)))
