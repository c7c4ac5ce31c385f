"""Fit the model on all labelled clicks, with the hyperparameters that cross-validation selected."""

import numpy as np

from distcachalot.core.training_site import TrainingSite
from distcachalot.execution.cross_validation import GroupedValidation
from distcachalot.execution.graph import fetch_array
from distcachalot.execution.training_data import TrainingData
from distcachalot.features.encoder import Encoder
from distcachalot.model import TrainedModel
from distcachalot.regression.novelty import NoveltyDetector

_MAX_NOVELTY_CLICK_COUNT = 8000


def fit_final_model(
    data: TrainingData, validation: GroupedValidation, encoder: Encoder
) -> TrainedModel:
    folds, metadata = data.plan.grouped_folds, data.metadata
    (fits,) = validation.runner.fit_splits([folds.final_split], [validation.final_c_values])
    regressors = {target: fits[target].regressor for target in data.plan.labels}
    has_bandwidth = "bandwidth" in metadata and bool(metadata.bandwidth.notnull().any())
    return TrainedModel(
        provenance=data.provenance,
        encoder=encoder,
        regressors=regressors,  # type: ignore[arg-type]  # never None for the final split
        novelty_detector=_fit_novelty_detector(data),
        error_scales=validation.held_out.error_scales,
        interval_factors=validation.held_out.interval_factors,
        grouping=folds.grouping,
        training_snr=metadata.snr.values if "snr" in metadata else None,
        label_spans={
            target: np.nanquantile(labels, [0, 1]) for target, labels in data.plan.labels.items()
        },
        site=TrainingSite.from_clicks(metadata),
        bandwidth=float(metadata.bandwidth.median()) if has_bandwidth else None,
    )


def _fit_novelty_detector(data: TrainingData) -> NoveltyDetector:
    cells = data.plan.grouped_folds.cells
    rows = np.unique(np.linspace(0, len(cells) - 1, _MAX_NOVELTY_CLICK_COUNT).astype(int))
    shape_features = fetch_array(data.waveform_cues.shape_features[rows]).astype(float)
    return NoveltyDetector.from_shapes(shape_features, cells[rows])
