"""The trained model: prediction, and conversion to and from its stored dataset."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.blas import limit_blas_threads
from distcachalot.core.click_format import ClickFormat
from distcachalot.core.estimates import MODEL_FLAGS, NO_IMPULSE_FLAG, TargetEstimates
from distcachalot.core.hydrophones import Mooring
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.core.targets import TARGETS
from distcachalot.core.training_site import TrainingSite
from distcachalot.errors import InputError
from distcachalot.features.cues import WaveformCues, compute_click_cues, select_feature_groups
from distcachalot.features.encoder import Encoder, encode_waveforms
from distcachalot.features.pca import Projection
from distcachalot.features.whitening import get_noise_filter
from distcachalot.provenance import Provenance
from distcachalot.regression.intervals import ErrorScale, IntervalFactors
from distcachalot.regression.novelty import NoveltyDetector
from distcachalot.regression.problem import Regressor

# The stored variable of each field. These names are part of the file format.
_REGRESSOR_VARIABLES = {"weights": "weights", "intercept": "intercept", "link_span": "link_span"}
_NOVELTY_VARIABLES = {"mean": "novelty_mean", "whitener": "novelty_whitener"}
_MIN_BANDWIDTH_FRACTION = 0.9  # so that audio at 44.1 kHz is accepted for a model at 48 kHz
_FAINT_SNR_QUANTILE = 0.005  # of the training clicks
# The waveform holds the seabed echo, so a regression partly learns the geometry of its site.
_SITE_RELATIVE_STD = 0.1
_SITE_SQUARED_HEIGHT_STD = 1e6  # m²
_SITE_ANGLE_STD_DEGREES = 10.0
# More noise looks like a longer range. A change of gain does not, but cannot be told from it.
_NOISE_RELATIVE_STD_PER_DB = 0.03
_MAX_NOISE_RELATIVE_STD = 0.2
_EXTRAPOLATION_MARGIN_FRACTION = 0.5  # of the way from an estimate to a bound of its interval


@dataclass(frozen=True)
class WaveformPredictor:
    """Encoder, regressors and novelty detector that are applied to each chunk of waveforms."""

    encoder: Encoder
    click_format: ClickFormat
    enabled_cues: tuple[str, ...]
    regressors: dict[str, Regressor]
    novelty_detector: NoveltyDetector

    @property
    def record_dtype(self) -> np.dtype:
        return np.dtype(
            [
                ("estimates", [(target, "f4") for target in self.regressors]),
                ("novelty_score", "f4"),
            ]
        )

    def compute_records(self, waveforms: np.ndarray) -> np.ndarray:
        """Return one record of `record_dtype` for each row of `waveforms`."""
        codes = encode_waveforms(waveforms, self.encoder)
        cues = WaveformCues.from_matrix(compute_click_cues(waveforms, self.click_format))
        features = np.hstack(select_feature_groups(codes, cues, self.enabled_cues))
        records = np.empty(len(waveforms), self.record_dtype)
        with limit_blas_threads():
            for target, regressor in self.regressors.items():
                components = regressor.predict_components(features)
                records["estimates"][target] = TARGETS[target].from_components(components)
            records["novelty_score"] = self.novelty_detector.compute_scores(cues.shape_features)
        return records


class Prediction(NamedTuple):
    estimates: dict[str, TargetEstimates]
    flag_masks: dict[str, np.ndarray]


@dataclass(frozen=True)
class TrainedModel:
    provenance: Provenance
    encoder: Encoder
    regressors: dict[str, Regressor]
    novelty_detector: NoveltyDetector
    error_scales: dict[str, ErrorScale]
    interval_factors: dict[str, IntervalFactors]
    label_spans: dict[str, np.ndarray]  # the least and the greatest training label
    site: TrainingSite
    grouping: str  # what was held out to calibrate the intervals
    training_snr: np.ndarray | None  # dB, per labelled click
    bandwidth: float | None  # Hz, the median of the training clicks

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        schema.MODEL.check_dataset(dataset)
        provenance = Provenance.from_dataset(dataset)
        slices = {str(target): dataset.sel(target=target) for target in dataset.target.values}
        return cls(
            provenance,
            build_encoder(dataset, provenance),
            {
                target: Regressor(**_read_fields(target_slice, _REGRESSOR_VARIABLES))
                for target, target_slice in slices.items()
            },
            NoveltyDetector(**_read_fields(dataset, _NOVELTY_VARIABLES)),
            {target: ErrorScale(*slices[target].error_scale.values) for target in slices},
            {target: IntervalFactors(*slices[target].interval.values) for target in slices},
            {target: slices[target].label_span.values for target in slices},
            TrainingSite.from_attrs(dataset.attrs),
            dataset.attrs["grouping"],
            dataset.snr.values if "snr" in dataset else None,
            dataset.attrs.get("bandwidth"),
        )

    def to_dataset(self) -> xr.Dataset:
        arrays: dict[str, Any] = {
            "target": list(self.regressors),
            "atoms": self.encoder.atoms,
            "pca_mean": self.encoder.projection.mean,
            "pca_axes": self.encoder.projection.axes,
            "interval": np.array([self.interval_factors[target] for target in self.regressors]),
            "error_scale": np.array([self.error_scales[target] for target in self.regressors]),
            "label_span": np.array([self.label_spans[target] for target in self.regressors]),
        }
        for field, name in _REGRESSOR_VARIABLES.items():
            # A circular target has two components. The others repeat theirs, to share the array.
            values = [getattr(regressor, field) for regressor in self.regressors.values()]
            arrays[name] = np.array([components[..., [0, -1]] for components in values])
        for field, name in _NOVELTY_VARIABLES.items():
            arrays[name] = getattr(self.novelty_detector, field)
        if self.training_snr is not None:
            arrays["snr"] = self.training_snr
        attrs = self.provenance.to_attrs() | self.site.to_attrs() | {"grouping": self.grouping}
        attrs["noise_filter"] = list(self.encoder.noise_filter)
        if self.bandwidth is not None:
            attrs["bandwidth"] = self.bandwidth
        return schema.MODEL.build_dataset(attrs, **arrays)

    def predict(
        self,
        clicks: xr.Dataset,
        map_predictor: Callable[[WaveformPredictor], np.ndarray] | None = None,
        moorings: Mapping[str, Mooring] = {},
    ) -> Prediction:
        """Estimate each target from the waveform of each of `clicks`, in the model's format.

        `map_predictor` returns the predictor's records for all clicks. By default they are
        computed in this thread. The intervals allow for another site, except at `moorings` that
        resemble those of the training clicks.
        """
        predictor = WaveformPredictor(
            self.encoder,
            self.provenance.click_format,
            self.provenance.settings.cues,
            self.regressors,
            self.novelty_detector,
        )
        if map_predictor:
            records = map_predictor(predictor)
        else:
            records = predictor.compute_records(clicks.waveform.values.astype(np.float32))
        similar_names = [name for name in moorings if self.site.has_similar_mooring(moorings[name])]
        is_training_site = pd.Series(clicks.hydrophone.values).isin(similar_names).to_numpy()
        # Imported clicks may be from any sensor and medium, so nothing is assumed of their site.
        is_unknown_site = ~is_training_site & (self.provenance.detection is not None)
        noise_differences = self.site.compute_noise_differences(clicks)
        estimates = {
            target: self._build_estimates(
                target,
                records["estimates"][target].astype(float),
                is_unknown_site,
                noise_differences,
            )
            for target in self.regressors
        }
        is_clipped = schema.get_click_values(clicks, "clipped", False).astype(bool)
        is_faint = schema.get_click_values(clicks, "snr", np.nan) < self._compute_faint_snr()
        is_unusual = records["novelty_score"] > 1
        masks = is_clipped, is_faint, is_unusual, self.find_extrapolations(estimates)
        flag_masks = dict(zip(MODEL_FLAGS, masks, strict=True))
        flag_masks[NO_IMPULSE_FLAG] = find_picks_without_impulse(clicks)
        return Prediction(estimates, flag_masks)

    def find_extrapolations(self, estimates: Mapping[str, TargetEstimates]) -> np.ndarray:
        """Return whether each click may well be outside the ranges of the training clicks."""
        lengths = [target for target in self.regressors if TARGETS[target].is_length]
        values, _, high, _ = estimates[(lengths or list(self.regressors))[0]]
        if not lengths:
            return np.zeros(len(values), bool)
        min_label, max_label = self.label_spans[lengths[0]]
        upper_values = values + _EXTRAPOLATION_MARGIN_FRACTION * (high - values)
        return (values < min_label) | (upper_values > max_label)

    def check_bandwidth(self, file: str, bandwidth: float) -> None:
        """Raise `InputError` if `file`, with `bandwidth` in Hz, lacks much of the model's band."""
        min_bandwidth = _MIN_BANDWIDTH_FRACTION * (self.bandwidth or 0)
        if bandwidth < min_bandwidth:
            raise InputError(
                f"The bandwidth of {file} is {bandwidth / 1000:g} kHz; the model requires at least "
                f"{min_bandwidth / 1000:g} kHz. Train on clicks that were detected with "
                f"`sample_rate={2 * bandwidth:g}`."
            )

    def _build_estimates(
        self,
        target: str,
        values: np.ndarray,
        is_unknown_site: np.ndarray,
        noise_differences_db: np.ndarray,
    ) -> TargetEstimates:
        """Return `values` with their intervals, widened for another site and noise level."""
        spec, factors = TARGETS[target], self.interval_factors[target]
        scales = self.error_scales[target].compute_scales(values)
        site_errors = np.where(is_unknown_site, _compute_site_errors(target, values), 0)
        if spec.is_length:
            fractions = np.minimum(
                _NOISE_RELATIVE_STD_PER_DB * noise_differences_db, _MAX_NOISE_RELATIVE_STD
            )
            site_errors = np.hypot(site_errors, fractions * values)
        estimates = factors.build_estimates(spec, values, np.hypot(scales, site_errors))
        return estimates._replace(bias=np.hypot(factors.bias * scales, site_errors))

    def _compute_faint_snr(self) -> float:
        if self.training_snr is None or np.isnan(self.training_snr).all():
            return -np.inf
        return np.nanquantile(self.training_snr, _FAINT_SNR_QUANTILE)


def build_encoder(dictionary: xr.Dataset, provenance: Provenance) -> Encoder:
    """Create the encoder of a dictionary or model dataset, with the settings of `provenance`."""
    schema.DICTIONARY.check_dataset(dictionary)
    settings = provenance.settings
    projection = Projection(dictionary.pca_mean.values, dictionary.pca_axes.values, settings.whiten)
    noise_filter = get_noise_filter(dictionary.attrs)
    return Encoder(
        settings, provenance.click_format, noise_filter, projection, dictionary.atoms.values
    )


def _compute_site_errors(target: str, values: np.ndarray) -> np.ndarray:
    """Return the standard error that a mooring unlike the training ones adds to `values`."""
    if not TARGETS[target].is_length:
        return np.full(len(values), _SITE_ANGLE_STD_DEGREES * (target == "azimuth"))
    errors = _SITE_RELATIVE_STD * values
    if target == "horizontal_range":  # it depends on the height of the whale above the hydrophone
        height_errors = _SITE_SQUARED_HEIGHT_STD / (values + np.sqrt(_SITE_SQUARED_HEIGHT_STD))
        return np.hypot(errors, height_errors)
    return errors


def _read_fields(dataset: xr.Dataset, variable_names: dict[str, str]) -> dict[str, np.ndarray]:
    return {field: dataset[name].values for field, name in variable_names.items()}
