"""scikit-learn estimators. They run the code of the stages on threads instead of a cluster."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.click_format import ClickFormat
from distcachalot.features.dictionary_fitting import (
    InMemoryPatches,
    PatchSample,
    create_local_submitter,
    fit_dictionary,
)
from distcachalot.features.encoder import Encoder, encode_waveforms
from distcachalot.features.patches import PatchGrid, extract_sampled_patches
from distcachalot.features.pca import PCA_SAMPLE_SIZE
from distcachalot.features.pooling import Pyramid
from distcachalot.features.whitening import IDENTITY_FILTER, fit_noise_filter, select_noise_clicks
from distcachalot.settings import PoolingSettings
from distcachalot.sparse.lasso import lasso
from distcachalot.sparse.learning import MinibatchSchedule, run_learning_steps
from distcachalot.sparse.update import LearningState, create_initial_state

_DEFAULTS = PoolingSettings()
SETTING_NAMES = {"n_atoms": "atoms", "n_components": "components", "n_patches": "patches"}


class _SparseTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    random_state: Any
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _build_settings(self) -> PoolingSettings:
        values = {SETTING_NAMES.get(name, name): value for name, value in self.get_params().items()}
        for name in "n_jobs", "sample_rate", "onset_sample":
            values.pop(name, None)
        seed = values.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return PoolingSettings(**values, seed=seed)

    @contextmanager
    def _open_thread_pool(self) -> Iterator[ThreadPoolExecutor]:
        with limit_blas_threads(), ThreadPoolExecutor(effective_n_jobs(self.n_jobs)) as executor:
            yield executor

    def _store_final_state(self, states: Iterable[LearningState]) -> None:
        (state,) = deque(states, maxlen=1)
        self.components_ = state.atoms
        self.objective_ = np.array(state.objectives)


class DictionaryLearner(_SparseTransformer):
    """Learn a dictionary from patches, which are used as given.

    The unit-norm atoms D minimize the mean of ½‖z − αD‖² + penalty·‖α‖₁ over the patches z.

    Parameters
    ----------
    n_atoms : int, default 512
        Number of atoms in the dictionary (k).
    penalty : float, default 0.2
        ℓ1 penalty of the Lasso (λ). A larger value gives sparser codes.
    passes : int, default 6
        Number of passes over the sampled patches.
    batch_size : int or None, default None
        Number of patches in a minibatch. By default it follows from patches, atoms and passes.
    learner : {'online', 'batch'}, default 'online'
        Update the dictionary after each minibatch, or in closed form after each pass.
    random_state : int, numpy.random.RandomState or None, default 0
        Seed of patch sampling and dictionary learning.
    n_jobs : int or None, default None
        Number of threads, or -1 for one per core. The result does not depend on it.

    Attributes
    ----------
    components_ : numpy.ndarray of shape (n_atoms, n_features)
        The atoms.
    objective_ : numpy.ndarray of shape (n_steps,)
        Mean objective of each minibatch.

    Examples
    --------
    >>> patches = np.random.default_rng(0).standard_normal((500, 16))
    >>> DictionaryLearner(n_atoms=8).fit(patches).transform(patches).shape
    (500, 8)
    """

    def __init__(
        self,
        n_atoms: int = 512,
        *,
        penalty: float = 0.2,
        passes: int = _DEFAULTS.passes,
        batch_size: int | None = _DEFAULTS.batch_size,
        learner: str = _DEFAULTS.learner,
        random_state: Any = _DEFAULTS.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.penalty = penalty
        self.passes = passes
        self.batch_size = batch_size
        self.learner = learner
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the atoms.

        Parameters
        ----------
        X : array-like of shape (n_patches, n_features)
            Patches.
        y : object, optional
            Ignored.

        Returns
        -------
        DictionaryLearner
            This estimator.
        """
        settings = self._build_settings()
        patches = validate_data(self, X, dtype=[np.float32, np.float64], order="C")
        order = np.random.default_rng(settings.seed).permutation(len(patches))

        def read_shuffled_rows(rows: slice) -> np.ndarray:
            return patches.take(order[rows], axis=0)

        schedule = MinibatchSchedule.from_settings(len(patches), settings)
        initial_patches = read_shuffled_rows(slice(PCA_SAMPLE_SIZE))
        state = create_initial_state(initial_patches, settings.atoms, settings.seed)
        with self._open_thread_pool() as executor:
            submit_blocks = create_local_submitter(
                read_shuffled_rows, schedule, settings.penalty, executor
            )
            self._store_final_state(run_learning_steps(state, schedule, submit_blocks))
        self._n_features_out = settings.atoms
        return self

    def transform(self, X: ArrayLike) -> csr_array:
        """Compute Lasso codes on the learned atoms.

        Parameters
        ----------
        X : array-like of shape (n_patches, n_features)
            Patches.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_patches, n_atoms)
            Codes, in float32.
        """
        check_is_fitted(self)
        return lasso(validate_data(self, X, reset=False), self.components_, self.penalty)


class ClickEncoder(_SparseTransformer):
    """Encode clicks as pooled sparse codes, on a dictionary learned from their patches.

    Parameters
    ----------
    n_atoms : int, default 96
        Number of atoms in the dictionary (k).
    patch_length : int, default 32
        Number of samples in a patch (p).
    patches_per_click : int, default 2000
        Requested number of patches per click (L), which sets their stride.
    prefilter : {'whiten', 'none'}, default 'whiten'
        Filter that is applied before patches are cut. whiten flattens the spectrum of the noise, if
        the clicks have at least 1024 samples.
    patch_weights : {'amplitude', 'equal'}, default 'amplitude'
        Weight of a patch within its click, in sampling and in pooling. Clicks of under 1024 samples
        hold little noise, and always have equal weights.
    n_components : int or None, default None
        Number of principal components kept (p'). By default all.
    whiten : bool, default False
        Scale the principal components to equal variance.
    penalty : float, default 0.1
        ℓ1 penalty of the Lasso (λ). A larger value gives sparser codes.
    n_patches : int, default 400000
        Maximum number of patches sampled for dictionary learning (M).
    passes : int, default 6
        Number of passes over the sampled patches.
    batch_size : int or None, default None
        Number of patches in a minibatch. By default it follows from patches, atoms and passes.
    learner : {'online', 'batch'}, default 'online'
        Update the dictionary after each minibatch, or in closed form after each pass.
    coder : {'lasso', 'lars', 'least_squares', 'ridge', 'constrained'}, default 'lasso'
        Algorithm that codes the patches. lars solves the same problem as lasso, far more slowly.
    ridge_penalty : float, default 0.2
        ℓ2 penalty of the ridge coder (β).
    l1_bound : float, default 1.0
        Bound of the constrained coder on the ℓ1 norm of a code (t).
    mu : float, default 2.0
        Pooling exponent (μ), from 0.25: 1 gives the sum, and inf the maximum.
    pyramid : str, default 'pulses'
        Pooling regions: pulses follow the pulses from the onset, or are those of lambda2 if the
        onset is unknown. lambda1 is the whole click, and lambda2 adds its thirds. Rows of
        width,step,weight define others, as in "1,1,1;1/2,1/4,1".
    sample_rate : float, default 48000
        Sample rate of the waveforms, in Hz.
    onset_sample : int or None, default None
        Index of each click's onset, which the pyramid pulses requires. `detect` uses 700.
    random_state : int, numpy.random.RandomState or None, default 0
        Seed of patch sampling and dictionary learning.
    n_jobs : int or None, default None
        Number of threads, or -1 for one per core. The result does not depend on it.

    Attributes
    ----------
    components_ : numpy.ndarray of shape (n_atoms, n_components)
        The atoms, in the space of the principal components.
    objective_ : numpy.ndarray of shape (n_steps,)
        Mean Lasso objective of each minibatch.

    Examples
    --------
    >>> waveforms = np.random.default_rng(0).standard_normal((20, 200))
    >>> ClickEncoder(n_atoms=8, patch_length=16).fit_transform(waveforms).shape
    (20, 32)
    """

    def __init__(
        self,
        n_atoms: int = _DEFAULTS.atoms,
        *,
        patch_length: int = _DEFAULTS.patch_length,
        patches_per_click: int = _DEFAULTS.patches_per_click,
        prefilter: str = _DEFAULTS.prefilter,
        patch_weights: str = _DEFAULTS.patch_weights,
        n_components: int | None = _DEFAULTS.components,
        whiten: bool = _DEFAULTS.whiten,
        penalty: float = _DEFAULTS.penalty,
        n_patches: int = _DEFAULTS.patches,
        passes: int = _DEFAULTS.passes,
        batch_size: int | None = _DEFAULTS.batch_size,
        learner: str = _DEFAULTS.learner,
        coder: str = _DEFAULTS.coder,
        ridge_penalty: float = _DEFAULTS.ridge_penalty,
        l1_bound: float = _DEFAULTS.l1_bound,
        mu: float = _DEFAULTS.mu,
        pyramid: str = _DEFAULTS.pyramid,
        sample_rate: float = 48000,
        onset_sample: int | None = None,
        random_state: Any = _DEFAULTS.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.n_atoms = n_atoms
        self.patch_length = patch_length
        self.patches_per_click = patches_per_click
        self.prefilter = prefilter
        self.patch_weights = patch_weights
        self.n_components = n_components
        self.whiten = whiten
        self.penalty = penalty
        self.n_patches = n_patches
        self.passes = passes
        self.batch_size = batch_size
        self.learner = learner
        self.coder = coder
        self.ridge_penalty = ridge_penalty
        self.l1_bound = l1_bound
        self.mu = mu
        self.pyramid = pyramid
        self.sample_rate = sample_rate
        self.onset_sample = onset_sample
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit the noise filter, sample patches, fit the PCA and learn the atoms.

        Parameters
        ----------
        X : array-like of shape (n_clicks, n_samples)
            Waveforms.
        y : object, optional
            Ignored.

        Returns
        -------
        ClickEncoder
            This estimator.
        """
        settings = self._build_settings()
        waveforms = validate_data(self, X, dtype=np.float32, order="C")
        grid = PatchGrid.from_settings(waveforms.shape[1], settings)
        click_format = ClickFormat(self.sample_rate, self.onset_sample, waveforms.shape[1])
        Pyramid.from_specification(settings.pyramid, grid, click_format)  # fail before learning
        noise_filter: tuple[float, ...] = IDENTITY_FILTER
        if settings.prefilter == "whiten":
            noise_filter = fit_noise_filter(waveforms[select_noise_clicks(len(waveforms))])
        sample = PatchSample.from_settings(len(waveforms), grid, settings)
        patch_indices = sample.compute_indices(0, sample.size)
        patches = extract_sampled_patches(waveforms, grid, patch_indices, noise_filter)
        with self._open_thread_pool() as executor:
            projection, states = fit_dictionary(InMemoryPatches(patches, executor), settings)
            del patches  # learning reads their projection
            self._store_final_state(states)
        self.encoder_ = Encoder(settings, click_format, noise_filter, projection, self.components_)
        self._n_features_out = self.encoder_.feature_count
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Code each click's patches, and pool the codes.

        Parameters
        ----------
        X : array-like of shape (n_clicks, n_samples)
            Waveforms.

        Returns
        -------
        numpy.ndarray of shape (n_clicks, n_regions * n_atoms)
            Pooled codes, concatenated by pyramid region.
        """
        check_is_fitted(self)
        waveforms = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        batches = np.array_split(waveforms, effective_n_jobs(self.n_jobs))
        encode_batch = partial(encode_waveforms, encoder=self.encoder_)
        with self._open_thread_pool() as executor:
            return np.concatenate(list(executor.map(encode_batch, batches)))
