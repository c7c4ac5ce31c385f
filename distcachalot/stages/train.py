"""Train a model from labelled clicks."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from distcachalot.caching.fingerprints import TrainingFingerprints
from distcachalot.caching.run_directory import open_run_directory
from distcachalot.execution.click_chunks import compute_waveform_digest
from distcachalot.execution.concatenation import combine_surveys
from distcachalot.execution.training_run import TrainingRun, check_trainable
from distcachalot.io.paths import Location
from distcachalot.provenance import Provenance
from distcachalot.settings import TrainingSettings


def train(
    clicks: xr.Dataset | Sequence[xr.Dataset],
    settings: TrainingSettings | None = None,
    *,
    run: Location | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> xr.Dataset:
    """Learn a dictionary, encode the clicks, cross-validate, and fit the model on all labels.

    Parameters
    ----------
    clicks : xarray.Dataset or sequence of xarray.Dataset
        Labelled clicks. Several datasets count as one: a click that occurs twice counts once, and
        a whale or group of the same name is the same in all of them.
    settings : TrainingSettings, optional
        Settings to use instead of the defaults.
    run : str or path-like, optional
        Directory in which each step is stored, so that a repeated call resumes. A cluster of
        several hosts requires one that all can access.
    overwrite : bool, default False
        Recompute the steps in `run` that are from other clicks or settings, or are damaged.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        The model for `locate`, with the results of `learn_dictionary` and `cross_validate`.

    Other Parameters
    ----------------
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
    patches : int, default 400000
        Maximum number of patches sampled for dictionary learning (M).
    seed : int, default 0
        Seed of patch sampling, dictionary learning and the random split.
    components : int or None, default None
        Number of principal components kept (p'). By default all.
    whiten : bool, default False
        Scale the principal components to equal variance.
    atoms : int, default 96
        Number of atoms in the dictionary (k).
    penalty : float, default 0.1
        ℓ1 penalty of the Lasso (λ). A larger value gives sparser codes.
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
    cues : sequence of {'shape', 'echo', 'seabed'}, default ('shape', 'echo', 'seabed')
        Evidence in addition to the codes. shape adds band energies to the regression. With a
        hydrophone table, echo lets the surface echo count, and seabed the echoes by the seabed.
    regressor : {'ridge', 'logistic'}, default 'ridge'
        Regression from the pooled codes to the targets.
    c_grid : sequence of float, default (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
        Candidate values of C, the inverse of the regularization strength.
    targets : sequence of {'range', 'horizontal_range', 'azimuth', 'off_axis', 'bearing'}
        Quantities to estimate. By default range, horizontal_range, azimuth and off_axis, with
        bearing if there is no azimuth. Azimuth runs from 0° (head-on) to 180° (tail-on) in the
        horizontal plane, off_axis is that angle in three dimensions, and bearing is the direction
        to the whale.

    Raises
    ------
    InputError
        If too few clicks are labelled, if copies of a click have contradictory labels, if a worker
        has too little memory, or if `run` holds other data.
    """
    settings = TrainingSettings.from_overrides(settings, **overrides)
    clicks = combine_surveys(clicks)
    provenance = Provenance.from_clicks(clicks, settings)
    check_trainable(clicks, settings)
    fingerprints = TrainingFingerprints.from_clicks(
        clicks, compute_waveform_digest(clicks), provenance
    )
    with open_run_directory(run) as directory:
        return TrainingRun(clicks, provenance, fingerprints, directory).update_model(overwrite)
