"""Score features on held-out clicks."""

from typing import Any

import xarray as xr

from distcachalot.core import schema
from distcachalot.execution.concatenation import drop_duplicate_features
from distcachalot.execution.cross_validation import run_cross_validation
from distcachalot.execution.training_data import TrainingData
from distcachalot.io.paths import Location, create_temporary_directory
from distcachalot.provenance import Provenance
from distcachalot.settings import PoolingSettings, TrainingSettings


def cross_validate(
    features: xr.Dataset,
    settings: TrainingSettings | None = None,
    *,
    work_in: Location | None = None,
    baselines: bool = True,
    **overrides: Any,
) -> xr.Dataset:
    """Score the regression by nested cross-validation, with grouped folds and random splits.

    Parameters
    ----------
    features : xarray.Dataset
        Result of `encode`, for labelled clicks. A click that occurs twice counts once.
    settings : TrainingSettings, optional
        Values that are set in it replace those that `features` carries.
    work_in : str or path-like, optional
        Directory for temporary files. On a cluster of several hosts, all must be able to access it.
    baselines : bool, default True
        Also score the baselines and the ablations of the cues.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``armse`` and ``pooled_rmse`` by target, predictor, split and scored_hydrophone, the
        ``held_out`` estimates with their ``fold`` and their labels in ``truth``, and the selected
        ``c``. `train` also fits the final model.

    Other Parameters
    ----------------
    seed : int, default 0
        Seed of patch sampling, dictionary learning and the random split.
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
        If too few clicks or groups are labelled, if copies of a click have contradictory labels,
        or if a setting contradicts `features`.
    """
    schema.FEATURES.check_dataset(features)
    provenance = Provenance.from_dataset(features).resolve_settings(
        PoolingSettings, settings, overrides
    )
    features = drop_duplicate_features(features)
    data = TrainingData.from_features(features, features, provenance)
    with create_temporary_directory(work_in) as work_directory:
        return run_cross_validation(data, work_directory, has_comparisons=baselines)
