"""Score a grid of settings."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from distcachalot.caching.fingerprints import compute_digest
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import open_run_directory
from distcachalot.core import schema
from distcachalot.execution.click_chunks import compute_waveform_digest
from distcachalot.execution.concatenation import combine_surveys
from distcachalot.execution.sweep_run import SweepRun
from distcachalot.execution.training_run import check_trainable
from distcachalot.io.paths import Location
from distcachalot.settings import TrainingSettings
from distcachalot.settings.grids import PAPER_EXPERIMENTS, Grid, expand_grid
from distcachalot.stages.scores_table import scores_table


def sweep(
    clicks: xr.Dataset | Sequence[xr.Dataset],
    grids: Grid | Sequence[Grid] = PAPER_EXPERIMENTS,
    settings: TrainingSettings | None = None,
    *,
    run: Location | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> pd.DataFrame:
    """Cross-validate every combination of the values in each grid.

    Parameters
    ----------
    clicks : xarray.Dataset or sequence of xarray.Dataset
        Labelled clicks. Several datasets count as one, as in `train`.
    grids : mapping or sequence of mappings, optional
        Values by setting, such as ``{"mu": [1, 3]}``. Each grid is one experiment. By default the
        paper's two experiments.
    settings : TrainingSettings, optional
        Settings to use instead of the defaults, where the grids do not vary them.
    run : str or path-like, optional
        Directory in which each point is stored, so that a repeated call resumes. A cluster of
        several hosts requires one that all can access.
    overwrite : bool, default False
        Replace another sweep in `run`. The points that both have are reused.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    pandas.DataFrame
        Columns experiment, each varied setting, and those of `scores_table`.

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
        If a point cannot be trained, or if `run` holds another sweep.
    """
    settings = TrainingSettings.from_overrides(settings, **overrides)
    clicks = combine_surveys(clicks)
    grids = [grids] if isinstance(grids, Mapping) else list(grids)
    experiments = [expand_grid(grid, settings) for grid in grids]
    points = list(dict.fromkeys(point for experiment in experiments for point in experiment))
    for point in points:
        check_trainable(clicks, point)
    grid_texts = [{name: list(map(str, values)) for name, values in grid.items()} for grid in grids]
    record = schema.SWEEP.build_dataset({"grids": grid_texts, "settings": settings.to_json()})
    with open_run_directory(run) as directory:
        sweep_run = SweepRun(clicks, compute_waveform_digest(clicks), points, directory)
        fingerprint = compute_digest(sweep_run.fingerprint, record.attrs)
        record_output = directory.get_store_output(schema.SWEEP, fingerprint)
        if not check_overwrite(record_output, overwrite):
            record_output.write_dataset(record)
        sweep_run.update_scores(overwrite)
        tables = {point: scores_table(sweep_run.open_scores(point)) for point in points}
    varied_names = list(dict.fromkeys(name for grid in grids for name in grid))
    point_tables = []
    for index, experiment in enumerate(experiments):
        for point in experiment:
            table = _add_baselines(tables[point], tables[sweep_run.get_baseline_point(point)])
            key_columns = {"experiment": index + 1}
            key_columns |= {name: _format_setting(getattr(point, name)) for name in varied_names}
            point_tables.append(table.assign(**key_columns)[[*key_columns, *table.columns]])
    return pd.concat(point_tables, ignore_index=True)


def _add_baselines(scores: pd.DataFrame, baseline_scores: pd.DataFrame) -> pd.DataFrame:
    is_baseline = ~baseline_scores.predictor.str.match("model|codes")
    return pd.concat([scores[scores.predictor == "model"], baseline_scores[is_baseline]])


def _format_setting(value: Any) -> Any:
    if isinstance(value, tuple):
        return " ".join(map(str, value)) or "none"
    return "default" if value is None else value
