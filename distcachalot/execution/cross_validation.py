"""Nested cross-validation of the model, its ablations and the baselines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import dask.array as da
import numpy as np
import xarray as xr
from upath import UPath

from distcachalot.caching.array_cache import ArrayCache
from distcachalot.core import schema
from distcachalot.core.training_site import TrainingSite
from distcachalot.execution.progress import ProgressEvent, Score, track_progress
from distcachalot.execution.regression import CByTarget, RegressionRunner, build_design_matrix
from distcachalot.execution.training_data import TrainingData
from distcachalot.features.cues import compute_code_weight, select_feature_groups
from distcachalot.io.paths import remove_path
from distcachalot.regression.baselines import compute_baseline_estimates
from distcachalot.regression.design import DesignMatrix
from distcachalot.regression.held_out import Estimates, HeldOutEstimates
from distcachalot.regression.problem import FitResult
from distcachalot.regression.splits import Folds
from distcachalot.regression.validation_plan import Scores

_PREDICTOR_ORDER = ("model", "codes", "shape", "spectrum", "level", "hydrophone_mean", "mean")
_STORED_CLICK_VARIABLES = ("hydrophone", "time", "whale", "snr")


@dataclass(frozen=True)
class GroupedValidation:
    """The results of grouped cross-validation that the final fit uses."""

    runner: RegressionRunner  # valid until `CrossValidator.score_comparisons` is called
    final_c_values: CByTarget  # selected on all labelled clicks
    held_out: HeldOutEstimates


class CrossValidator:
    """Call `score_model`, then optionally `score_comparisons`, then `build_dataset`."""

    def __init__(self, data: TrainingData, progress: ProgressEvent, work_directory: UPath) -> None:
        self._data = data
        self._plan = data.plan
        self._settings = data.provenance.settings
        self._progress = progress
        self._work_directory = work_directory
        self._scores: dict[tuple[str, str, str], Scores] = {}  # by target, predictor and split

    def score_model(self) -> GroupedValidation:
        data, c_grid = self._data, self._settings.c_grid
        feature_groups = select_feature_groups(data.codes, data.waveform_cues, self._settings.cues)
        code_weight = compute_code_weight(data.codes.shape[1], self._settings.cues)
        design = build_design_matrix(
            feature_groups, ArrayCache(self._work_directory / "model"), code_weight
        )

        folds = self._plan.grouped_folds
        runner = self._create_runner(design, folds)
        # One search serves both, because their inner folds partly coincide.
        *c_values, final_c_values = runner.select_c_values(
            [*folds.splits, folds.final_split], c_grid
        )
        estimates = self._extract_estimates(runner.fit_splits(folds.splits, c_values))
        self._record_scores("model", "grouped", estimates)
        held_out = HeldOutEstimates.from_splits(self._plan, estimates)

        self._score_design("model", "random", design)
        return GroupedValidation(runner, final_c_values, held_out)

    def score_comparisons(self) -> None:
        """Score the ablations and the baselines."""
        remove_path(self._work_directory / "model")  # only one large design matrix at a time
        if "shape" in self._settings.cues:
            ablations = {
                "codes": [self._data.codes],
                "shape": self._data.waveform_cues.feature_groups,
            }
            for name, feature_groups in ablations.items():
                self._score_design(name, "grouped", self._build_design(name, feature_groups))
        spectrum_design = self._build_design("spectrum", [self._data.spectra])
        for split_name, folds in self._plan.folds_by_split.items():
            self._score_simple_baselines(split_name, folds)
            self._score_design("spectrum", split_name, spectrum_design)

    def build_dataset(self, validation: GroupedValidation) -> xr.Dataset:
        targets, splits = list(self._plan.labels), list(self._plan.folds_by_split)
        predictors = sorted(
            {predictor for _, predictor, _ in self._scores}, key=_PREDICTOR_ORDER.index
        )
        hydrophones = [
            f"{name} (hydrophone)" if name == "all" else name
            for name in self._plan.hydrophone_names
        ]
        shape = (len(targets), len(predictors), len(splits), len(hydrophones) + 1)
        armse, pooled_rmse = np.full((2, *shape), np.nan)
        for (target, predictor, split), scores in self._scores.items():
            index = targets.index(target), predictors.index(predictor), splits.index(split)
            armse[index], pooled_rmse[index] = scores
        folds = self._plan.grouped_folds
        metadata, held_out = self._data.metadata, validation.held_out
        notes = self._plan.describe_grouping(), TrainingSite.from_clicks(metadata).describe_labels()
        attrs = {"grouping": folds.grouping, "grouping_note": " ".join(filter(None, notes))}
        return schema.VALIDATION.build_dataset(
            self._data.provenance.to_attrs() | attrs,
            target=targets,
            predictor=predictors,
            split=splits,
            scored_hydrophone=[*hydrophones, "all"],
            armse=armse,
            pooled_rmse=pooled_rmse,
            fold=folds.get_test_fold_ids(),
            c=np.array([validation.final_c_values[target] for target in targets]),
            interval=np.array(list(held_out.interval_factors.values())),
            truth=np.column_stack(list(self._plan.labels.values())),
            held_out=np.column_stack(list(held_out.estimates.values())),
            held_out_scale=held_out.compute_scale_matrix(),
            **{name: metadata[name].values for name in _STORED_CLICK_VARIABLES if name in metadata},
        )

    def _score_design(self, predictor: str, split_name: str, design: DesignMatrix) -> None:
        folds = self._plan.folds_by_split[split_name]
        runner = self._create_runner(design, folds)
        c_values = runner.select_c_values(folds.splits, self._settings.c_grid)
        fits = runner.fit_splits(folds.splits, c_values)
        self._record_scores(predictor, split_name, self._extract_estimates(fits))

    def _score_simple_baselines(self, split_name: str, folds: Folds) -> None:
        levels, hydrophones = self._data.compute_received_levels(), self._plan.hydrophone_indices
        for target, labels in self._plan.labels.items():
            split_baselines = [
                compute_baseline_estimates(
                    target, labels, hydrophones, levels, folds.get_rows(split.train), test_rows
                )
                for split, test_rows in zip(folds.splits, folds.get_test_rows(), strict=True)
            ]
            for predictor in split_baselines[0]:
                estimates = [baselines[predictor] for baselines in split_baselines]
                scores = self._plan.score_estimates(folds, target, estimates)
                self._scores[target, predictor, split_name] = scores

    def _record_scores(self, predictor: str, split_name: str, estimates: list[Estimates]) -> None:
        folds = self._plan.folds_by_split[split_name]
        for target in self._plan.labels:
            target_estimates = [split_estimates[target] for split_estimates in estimates]
            scores = self._plan.score_estimates(folds, target, target_estimates)
            self._scores[target, predictor, split_name] = scores
        self._progress.scores = [
            Score(*key, *(float(values[-1]) for values in scores))
            for key, scores in self._scores.items()
        ]
        self._progress.set_completed(self._progress.completed)

    def _extract_estimates(self, fits: Sequence[dict[str, FitResult]]) -> list[Estimates]:
        return [{target: fit[target].estimates for target in self._plan.labels} for fit in fits]

    def _build_design(self, name: str, feature_groups: Sequence[da.Array]) -> DesignMatrix:
        return build_design_matrix(feature_groups, ArrayCache(self._work_directory / name))

    def _create_runner(self, design: DesignMatrix, folds: Folds) -> RegressionRunner:
        label_groups = self._plan.group_labels_by_coverage()
        return RegressionRunner(
            design, label_groups, folds, self._settings.regressor, self._progress
        )


@contextmanager
def open_cross_validator(
    data: TrainingData, work_directory: UPath, has_comparisons: bool
) -> Iterator[CrossValidator]:
    """Yield a validator whose fits are reported as one stage."""
    with track_progress("Cross-validating", _count_fits(data, has_comparisons), "fits") as progress:
        yield CrossValidator(data, progress, work_directory)


def run_cross_validation(
    data: TrainingData, work_directory: UPath, has_comparisons: bool
) -> xr.Dataset:
    with open_cross_validator(data, work_directory, has_comparisons) as validator:
        validation = validator.score_model()
        if has_comparisons:
            validator.score_comparisons()
    return validator.build_dataset(validation)


def _count_fits(data: TrainingData, has_comparisons: bool) -> int:
    """Return an upper estimate, for the progress bar."""
    grouped_folds = data.plan.grouped_folds
    grouped_count, random_count = (
        sum(1 + len(split.inner) for split in folds.splits)
        for folds in (grouped_folds, data.plan.random_folds)
    )
    fit_count = grouped_count + random_count + len(grouped_folds.final_split.inner) + 1
    if has_comparisons:
        ablation_count = 2 if "shape" in data.provenance.settings.cues else 0
        fit_count += (1 + ablation_count) * grouped_count + random_count
    return len(data.plan.group_labels_by_coverage()) * fit_count
