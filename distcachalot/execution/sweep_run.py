"""Cross-validate many settings. Each dictionary is learned once, and codes the clicks once."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from distcachalot.caching.fingerprints import TrainingFingerprints, compute_digest
from distcachalot.caching.overwrite import check_overwrite
from distcachalot.caching.run_directory import RunDirectory
from distcachalot.caching.store_output import StoreOutput
from distcachalot.core import schema
from distcachalot.execution.click_chunks import map_waveforms, write_lazy_dataset
from distcachalot.execution.cross_validation import run_cross_validation
from distcachalot.execution.encoding import build_cue_arrays
from distcachalot.execution.progress import logger
from distcachalot.execution.training_data import TrainingData
from distcachalot.execution.training_run import TrainingRun
from distcachalot.features.encoder import Encoder, compute_pooled_codes
from distcachalot.features.pooling import Pyramid
from distcachalot.io.paths import remove_path
from distcachalot.model import build_encoder
from distcachalot.provenance import Provenance
from distcachalot.settings import CodingSettings, PoolingSettings, TrainingSettings

# The baselines use neither the codes nor the cues.
_BASELINE_SETTING_NAMES = sorted(
    TrainingSettings.model_fields.keys() - {*PoolingSettings.model_fields, "cues"} | {"seed"}
)


class SweepRun:
    """The stored scores of `points`. Points with the same baselines compute those once."""

    def __init__(
        self,
        clicks: xr.Dataset,
        waveform_digest: str,
        points: Sequence[TrainingSettings],
        directory: RunDirectory,
    ) -> None:
        self._clicks = clicks
        self._directory = directory
        self._runs: dict[TrainingSettings, TrainingRun] = {}
        self._baseline_points: dict[tuple, TrainingSettings] = {}
        for point in points:
            provenance = Provenance.from_clicks(clicks, point)
            fingerprints = TrainingFingerprints.from_clicks(clicks, waveform_digest, provenance)
            self._runs[point] = TrainingRun(clicks, provenance, fingerprints, directory)
            self._baseline_points.setdefault(_get_baseline_key(point), point)

    @property
    def fingerprint(self) -> str:
        return compute_digest([run.fingerprints.model for run in self._runs.values()])

    def update_scores(self, overwrite: bool) -> None:
        points_by_codes = defaultdict(list)
        for point in self._runs:
            points_by_codes[compute_digest(point.to_json(CodingSettings))].append(point)
        for points in points_by_codes.values():
            self._score_points(points, overwrite)

    def open_scores(self, point: TrainingSettings) -> xr.Dataset:
        return self._get_scores_output(point).open_dataset()

    def get_baseline_point(self, point: TrainingSettings) -> TrainingSettings:
        """Return the point whose scores include the baselines of `point`."""
        return self._baseline_points[_get_baseline_key(point)]

    def _get_scores_output(self, point: TrainingSettings) -> StoreOutput:
        has_baselines = self.get_baseline_point(point) == point
        fingerprint = compute_digest(self._runs[point].fingerprints.model, has_baselines)
        return self._directory.get_sweep_output(schema.VALIDATION, fingerprint)

    def _score_points(self, points: list[TrainingSettings], overwrite: bool) -> None:
        """Score those of `points`, which share their codes, that are not up to date."""
        missing_points = [
            point
            for point in points
            if not check_overwrite(self._get_scores_output(point), overwrite)
        ]
        if not missing_points:
            return
        first_run = self._runs[points[0]]
        encoder = build_encoder(self._update_dictionary(first_run, overwrite), first_run.provenance)
        mus = sorted({point.mu for point in points})
        pyramids = {
            point: Pyramid.from_specification(point.pyramid, encoder.grid, encoder.click_format)
            for point in points
        }
        all_spans = np.concatenate([pyramid.spans for pyramid in pyramids.values()])
        spans = np.unique(all_spans, axis=0).tolist()
        pooled = self._update_pooled_codes(points, encoder, mus, spans)
        for point in missing_points:
            self._log_point(point)
            features = _select_features(pooled, mus.index(point.mu), spans, pyramids[point])
            data = TrainingData.from_features(features, self._clicks, self._runs[point].provenance)
            has_baselines = self.get_baseline_point(point) == point
            with self._directory.create_work_directory() as work_directory:
                validation = run_cross_validation(data, work_directory, has_baselines)
            self._get_scores_output(point).write_dataset(validation[["armse", "pooled_rmse"]])
        remove_path(self._directory.pooled_codes_path)

    def _update_dictionary(self, run: TrainingRun, overwrite: bool) -> xr.Dataset:
        patches = self._directory.get_sweep_output(schema.PATCHES, run.fingerprints.patches)
        dictionary = self._directory.get_sweep_output(
            schema.DICTIONARY, run.fingerprints.dictionary
        )
        if not check_overwrite(dictionary, overwrite):
            if not check_overwrite(patches, overwrite):
                run.write_patches(patches)
            run.write_dictionary(dictionary, patches.open_dataset())
        return dictionary.open_dataset()

    def _update_pooled_codes(
        self,
        points: list[TrainingSettings],
        encoder: Encoder,
        mus: list[float],
        spans: list[list[int]],
    ) -> xr.Dataset:
        """Code the clicks once, and store them pooled for each of `mus` and `spans`."""
        fingerprint = compute_digest([self._runs[point].fingerprints.features for point in points])
        output = StoreOutput(self._directory.pooled_codes_path, schema.FEATURES, fingerprint)
        if not check_overwrite(output, overwrite=True):  # it is an intermediate result
            shape = (len(mus), len(spans), len(encoder.atoms))
            pooled = map_waveforms(
                "encode", self._clicks, math.prod(shape), _pool_chunk, encoder, np.array(spans), mus
            )
            dataset = schema.FEATURES.build_dataset(
                {}, pooled=pooled.reshape(-1, *shape), **build_cue_arrays(self._clicks)
            )
            write_lazy_dataset(dataset, output, "Encoding clicks")
        return output.open_dataset()

    def _log_point(self, point: TrainingSettings) -> None:
        points = list(self._runs)
        varied_values = [
            f"{name} = {getattr(point, name)}"
            for name in TrainingSettings.model_fields
            if len({getattr(other_point, name) for other_point in points}) > 1
        ]
        description = ", ".join(varied_values) or "the given settings"
        logger.info(f"Point {points.index(point) + 1} of {len(points)}: {description}.")


def _get_baseline_key(point: TrainingSettings) -> tuple:
    return tuple(getattr(point, name) for name in _BASELINE_SETTING_NAMES)


def _pool_chunk(
    waveforms: np.ndarray, encoder: Encoder, spans: np.ndarray, mus: list[float]
) -> np.ndarray:
    pooled = compute_pooled_codes(waveforms, encoder, spans, mus)
    return pooled.transpose(1, 0, 2, 3).reshape(len(waveforms), -1)


def _select_features(
    stored: xr.Dataset, mu_index: int, spans: list[list[int]], pyramid: Pyramid
) -> xr.Dataset:
    """Return the features of one exponent and pyramid from the `stored` pooled codes."""
    span_indices = [spans.index(span) for span in pyramid.spans.tolist()]
    pooled = stored.pooled.data[:, mu_index][:, span_indices].rechunk({1: -1})
    chunks = (pooled.chunks[0], (len(span_indices) * stored.sizes["atom"],))
    features = pooled.map_blocks(
        pyramid.concatenate_regions, chunks=chunks, drop_axis=2, dtype=np.float32
    )
    return stored[["cues", "spectrum"]].assign(schema.build_variables(features=features))
