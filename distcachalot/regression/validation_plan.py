"""The targets and folds that a set of labelled clicks supports."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from distcachalot.core import schema
from distcachalot.core.pick_summary import find_picks_without_impulse
from distcachalot.core.targets import LABEL_TARGETS, TARGETS
from distcachalot.core.times import to_seconds
from distcachalot.errors import InputError
from distcachalot.regression.grouped_folds import ClickOrigins, create_grouped_folds, describe_folds
from distcachalot.regression.metrics import compute_armse, compute_pooled_rmse
from distcachalot.regression.splits import MIN_CLICK_COUNT, Folds, create_random_folds
from distcachalot.settings import TrainingSettings


class Scores(NamedTuple):
    """Each has one value per hydrophone, and last the overall one."""

    armse: np.ndarray
    pooled_rmse: np.ndarray


@dataclass(frozen=True)
class CrossValidationPlan:
    """Every array except `hydrophone_names` has one row per labelled click with an impulse."""

    click_indices: np.ndarray
    labels: dict[str, np.ndarray]  # by target
    grouped_folds: Folds
    random_folds: Folds
    hydrophone_names: np.ndarray
    hydrophone_indices: np.ndarray
    origins: ClickOrigins

    @classmethod
    def from_clicks(cls, clicks: xr.Dataset, settings: TrainingSettings) -> Self:
        targets = select_targets(clicks, settings.targets)
        is_labelled = np.any([clicks[name].notnull().values for name in targets], axis=0)
        rows = np.flatnonzero(is_labelled & ~find_picks_without_impulse(clicks))
        columns = {
            name: clicks[name].values[rows]
            for name in ("whale", "group", "hydrophone", "bout")
            if name in clicks.variables
        }
        times = schema.get_click_values(clicks, "time", np.datetime64("NaT", "ns"))[rows]
        seconds = to_seconds(times, np.fmin.reduce(times))
        seconds += np.nan_to_num(schema.get_click_values(clicks, "track_offset", 0.0)[rows])
        origins = ClickOrigins.from_columns(len(rows), **columns, seconds=seconds)
        grouped_folds = create_grouped_folds(origins)
        random_folds = create_random_folds(len(rows), settings.seed)
        labels, untestable_targets = {}, []
        for target in targets:
            values = clicks[target].values[rows].astype(float)
            if grouped_folds.has_enough_labels(values) and random_folds.has_enough_labels(values):
                labels[target] = values
            else:
                untestable_targets.append(target)
        if untestable_targets and (settings.targets or not labels):
            raise InputError(
                f"In {schema.get_source_name(clicks)}, too few groups of clicks are labelled with "
                f"{untestable_targets[0]} to form both training and test sets."
            )
        names, indices = np.unique(clicks.hydrophone.values[rows], return_inverse=True)
        return cls(rows, labels, grouped_folds, random_folds, names, indices, origins)

    @property
    def folds_by_split(self) -> dict[str, Folds]:
        return {"grouped": self.grouped_folds, "random": self.random_folds}

    def describe_grouping(self) -> str:
        return describe_folds(self.grouped_folds, self.origins)

    def group_labels_by_coverage(self) -> list[dict[str, np.ndarray]]:
        """Group the targets that are labelled on the same clicks, which share factorizations."""
        groups: dict[bytes, dict[str, np.ndarray]] = defaultdict(dict)
        for target, values in self.labels.items():
            groups[np.isnan(values).tobytes()][target] = values
        return list(groups.values())

    def score_estimates(
        self, folds: Folds, target: str, fold_estimates: Sequence[np.ndarray]
    ) -> Scores:
        """Score the estimates for each test set of `folds`."""
        test_rows = folds.get_test_rows()
        errors = [
            TARGETS[target].compute_errors(estimates, self.labels[target][rows])
            for estimates, rows in zip(fold_estimates, test_rows, strict=True)
        ]
        hydrophones = [self.hydrophone_indices[rows] for rows in test_rows]
        count = len(self.hydrophone_names)
        return Scores(
            compute_armse(errors, hydrophones, count),
            compute_pooled_rmse(np.concatenate(errors), np.concatenate(hydrophones), count),
        )


def select_targets(clicks: xr.Dataset, requested_targets: Sequence[str]) -> list[str]:
    """Return the targets to fit, or raise `InputError` if one has too few labels."""
    source_name = schema.get_source_name(clicks)
    has_no_impulse = find_picks_without_impulse(clicks)
    label_masks = {
        name: pd.notna(schema.get_click_values(clicks, name, np.nan)) for name in LABEL_TARGETS
    }
    label_counts = {name: int((mask & ~has_no_impulse).sum()) for name, mask in label_masks.items()}
    if not any(mask.any() for mask in label_masks.values()):
        raise InputError(f"The clicks in {source_name} have no labels. Run label on them first.")
    targets = [name for name in LABEL_TARGETS if name in requested_targets]
    targets = targets or _select_default_targets(label_counts)
    for target in targets:
        if label_counts[target] < MIN_CLICK_COUNT:
            raise InputError(
                f"{label_counts[target]} clicks in {source_name} are labelled with {target}, which "
                f"is too few. Training requires {MIN_CLICK_COUNT}, and a useful model thousands."
                + (f" {describe_excluded_picks(has_no_impulse)}" if has_no_impulse.any() else "")
            )
    return targets


def describe_excluded_picks(has_no_impulse: np.ndarray) -> str:
    return (
        f"The labels of {has_no_impulse.sum():,} of {len(has_no_impulse):,} clicks are not used, "
        "because they are picks with no impulse. If they are faint clicks, run detect with a lower "
        "`threshold_db` or `low_hz`."
    )


def _select_default_targets(label_counts: dict[str, int]) -> list[str]:
    trainable_targets = [name for name, count in label_counts.items() if count >= MIN_CLICK_COUNT]
    defaults = [
        name for name in trainable_targets if TARGETS[name].fallback_for not in trainable_targets
    ]
    return defaults or [max(label_counts, key=label_counts.__getitem__)]
