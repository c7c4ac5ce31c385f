"""Encode clicks as pooled sparse codes."""

from typing import Any

import xarray as xr

from distcachalot.core import schema
from distcachalot.execution.encoding import build_feature_arrays, build_signature_array
from distcachalot.model import build_encoder
from distcachalot.provenance import Provenance
from distcachalot.settings import DictionarySettings, TrainingSettings


def encode(
    clicks: xr.Dataset,
    dictionary: xr.Dataset,
    settings: TrainingSettings | None = None,
    **overrides: Any,
) -> xr.Dataset:
    """Lazily compute one feature vector for each click.

    Parameters
    ----------
    clicks : xarray.Dataset
        Clicks with the sample rate, click length and onset of those that `dictionary` is from.
    dictionary : xarray.Dataset
        Result of `learn_dictionary`, or a model.
    settings : TrainingSettings, optional
        Values that are set in it replace those that `dictionary` carries.
    **overrides
        Settings by name, which take precedence over `settings`.

    Returns
    -------
    xarray.Dataset
        ``features(click, feature)``, ``cues``, ``spectrum``, the ``signature`` by which
        `cross_validate` recognizes duplicates, and the labels and other per-click variables of
        `clicks`.

    Other Parameters
    ----------------
    seed : int, default 0
        Seed of patch sampling, dictionary learning and the random split.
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
    cues, regressor, c_grid, targets : optional
        Passed on to later stages. See `train`.

    Raises
    ------
    InputError
        If the click format or a setting contradicts `dictionary`.
    """
    schema.CLICKS.check_dataset(clicks)
    schema.DICTIONARY.check_dataset(dictionary)
    provenance = Provenance.from_dataset(dictionary)
    provenance = provenance.resolve_settings(DictionarySettings, settings, overrides)
    provenance.click_format.check_compatible(clicks, schema.get_source_name(dictionary))
    return schema.FEATURES.build_dataset(
        Provenance.from_clicks(clicks, provenance.settings).to_attrs(),
        **build_feature_arrays(clicks, build_encoder(dictionary, provenance)),
        signature=build_signature_array(clicks),
        **schema.get_click_variables(clicks),
    )
