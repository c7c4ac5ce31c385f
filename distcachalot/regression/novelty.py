"""Novelty detection by the Mahalanobis distance of a click's shape from the training set."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_THRESHOLD_QUANTILE = 0.99  # of the distances of held-out clicks
_MIN_THRESHOLD = 1e-6
_COVARIANCE_SHRINKAGE = 0.02


@dataclass(frozen=True)
class NoveltyDetector:
    """A whitening transform of the shape features, scaled so that outliers score above 1."""

    mean: np.ndarray  # (feature,)
    whitener: np.ndarray  # (feature, feature)

    @classmethod
    def from_shapes(cls, shapes: np.ndarray, cells: np.ndarray) -> Self:
        """Fit `shapes` (click, feature), and calibrate by holding out each of `cells` (click,)."""
        held_out_scores = []
        for cell in np.unique(cells):
            fold_detector = cls._from_covariance(shapes[cells != cell])
            held_out_scores.append(fold_detector.compute_scores(shapes[cells == cell]))
        threshold = np.quantile(np.concatenate(held_out_scores), _THRESHOLD_QUANTILE)
        detector = cls._from_covariance(shapes)
        return cls(detector.mean, detector.whitener / max(threshold, _MIN_THRESHOLD))

    def compute_scores(self, shapes: np.ndarray) -> np.ndarray:
        """Return the novelty score of each row of `shapes` (click, feature)."""
        return np.linalg.norm((shapes - self.mean) @ self.whitener, axis=1)

    @classmethod
    def _from_covariance(cls, shapes: np.ndarray) -> Self:
        """Whiten by the shrunk covariance of `shapes`, without calibrating the scores."""
        variances, axes = np.linalg.eigh(np.cov(shapes, rowvar=False))
        variances = variances.clip(min=0) + _COVARIANCE_SHRINKAGE * variances.mean() + 1e-12
        return cls(shapes.mean(axis=0), axes / np.sqrt(variances))
