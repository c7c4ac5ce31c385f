"""Join a model's prediction with the echoes that the site's geometry explains."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core.estimates import (
    CONFLICT_FLAG,
    NO_IMPULSE_FLAG,
    OUT_OF_RANGE_FLAG,
    TargetEstimates,
)
from distcachalot.execution.multipath_ranging import (
    ModelEvidence,
    compute_multipath_records,
    convert_to_estimates,
    number_trains,
)
from distcachalot.localization.fusion import BASES
from distcachalot.localization.multipath import QUANTITIES
from distcachalot.localization.orientation import ANGLES
from distcachalot.localization.range_prior import WAVEFORM_EVIDENCE_DTYPE
from distcachalot.model import Prediction, TrainedModel
from distcachalot.propagation.site import Site
from distcachalot.regression.intervals import NORMAL_QUANTILE

_UNUSUAL_ERROR_FACTOR = 3.0  # the errors were calibrated on clicks that are not unusual
_MIN_EXTRAPOLATED_FRACTION = 0.5  # of the clicks of a train
_MIN_CONFLICT_STDS = 2.0  # of one waveform, since the clicks of a train share its bias


class FusedPrediction(NamedTuple):
    prediction: Prediction
    variables: dict[str, np.ndarray]  # `basis` and `multipath_train`


def fuse_prediction(
    prediction: Prediction,
    model: TrainedModel,
    clicks: xr.Dataset,
    site: Site,
    cache: ArrayCache | None,
) -> FusedPrediction:
    """Replace the lengths and angles of `prediction`, and add those that geometry alone gives."""
    has_onset = ~prediction.flag_masks[NO_IMPULSE_FLAG]
    evidence = ModelEvidence(
        _collect_evidence(prediction), model.site.whale_depths, model.provenance.settings.cues
    )
    records = compute_multipath_records(clicks, has_onset, site, cache, evidence)
    estimates = dict(prediction.estimates)
    for name in (*QUANTITIES, *ANGLES):
        fused = convert_to_estimates(records[name])
        if name in estimates:  # a click with no onset or time keeps its waveform's estimate
            fused = TargetEstimates(*np.where(np.isnan(fused.values), estimates[name], fused))
        estimates[name] = fused

    train_ids = number_trains(records["train_start"])
    fractions = pd.Series(evidence.records["is_extrapolated"]).groupby(train_ids).transform("mean")
    is_out_of_range = fractions.to_numpy() > _MIN_EXTRAPOLATED_FRACTION
    is_out_of_range |= model.find_extrapolations(estimates)
    has_fix = records["basis"] == BASES.index("multipath")
    flag_masks = prediction.flag_masks | {
        OUT_OF_RANGE_FLAG: is_out_of_range & ~has_fix,
        CONFLICT_FLAG: _find_conflicts(records, evidence.records, train_ids, has_fix),
    }
    return FusedPrediction(
        Prediction(estimates, flag_masks),
        {"basis": np.array(BASES, object)[records["basis"]], "multipath_train": train_ids},
    )


def _find_conflicts(
    records: np.ndarray, evidence: np.ndarray, train_ids: np.ndarray, has_fix: np.ndarray
) -> np.ndarray:
    """Return a mask of the fixes in trains whose waveforms give another range."""
    name = "range" if np.isfinite(evidence["range"]["value"]).any() else "horizontal_range"
    residuals = (records[name][:, 0] - evidence[name]["value"]) / evidence[name]["std"]
    # A regression saturates, so it does not contradict a fix beyond its training ranges.
    residuals[evidence["is_extrapolated"] & (residuals > 0)] = 0
    medians = pd.Series(residuals).where(has_fix).groupby(train_ids).transform("median")
    return has_fix & (medians.abs().to_numpy() > _MIN_CONFLICT_STDS)


def _collect_evidence(prediction: Prediction) -> np.ndarray:
    masks = prediction.flag_masks
    factors = np.where(masks["unusual"] | masks["clipped"], _UNUSUAL_ERROR_FACTOR, 1)
    evidence = np.zeros(len(factors), WAVEFORM_EVIDENCE_DTYPE)
    evidence["is_extrapolated"] = masks[OUT_OF_RANGE_FLAG]
    for name in ("range", "horizontal_range", *ANGLES):
        missing = TargetEstimates(*np.full((4, len(factors)), np.nan))
        values, low, high, bias = prediction.estimates.get(name, missing)
        evidence[name]["value"] = values
        evidence[name]["std"] = factors * np.maximum(high - values, values - low) / NORMAL_QUANTILE
        evidence[name]["bias"] = factors * bias
    return evidence
