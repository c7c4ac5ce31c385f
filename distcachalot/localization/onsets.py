"""Evidence for the onset of an arrival in each bin, from the echograms of consecutive clicks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import correlate1d

from distcachalot.detection.echograms import BIN_COUNT, BIN_SECONDS, NO_AUDIO_CODE, decode_levels

_ECHO_ENVELOPE = np.array([1, 1, 1, 1, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2])  # of a smeared echo, by bin
_LONG_BACKGROUND_BIN_COUNT = 24
_SHORT_BACKGROUND_BIN_COUNT = 5
_SHORT_BACKGROUND_MARGIN_DB = 0.7
_OBSCURING_BACKGROUND_DB = 1.0  # above this, a weak echo would be missed
# The bins, relative to its onset, in which an arrival causes a rise.
_MASKED_BIN_OFFSETS = np.arange(-len(_ECHO_ENVELOPE), _LONG_BACKGROUND_BIN_COUNT)

# Rises are counted in one histogram per block of time.
_BLOCK_BIN_COUNT = 10_000
_RISE_STEP_DB = 0.04
_RISE_LEVEL_COUNT = 1024
_ZERO_RISE_LEVEL = _RISE_LEVEL_COUNT // 16

# The tail probability p of a rise is uniform without an echo. With an echo, its density is
# proportional to p^−0.7 for any echo, and to (p + 0.015)^−2 for one of the strongest.
_MIN_TAIL_PROBABILITY = 2e-4
_WEAK_ECHO_EXPONENT = -0.7
_WEAK_ECHO_NORMALIZATION = 0.3
_STRONG_ECHO_TAIL_PROBABILITY = 0.015
_DETECTION_PROBABILITY = 0.9
_MISS_PROBABILITY = 0.1


class OnsetTimeline:
    """The rise in level at each bin, on a time axis that all clicks share.

    An arrival that is attributed to one click is masked, so that it cannot count as the echo of
    another. The direct arrivals are masked initially.
    """

    def __init__(self, seconds: np.ndarray, echograms: np.ndarray) -> None:
        self.click_bins = np.rint((seconds - seconds[0]) / BIN_SECONDS).astype(np.int64)
        codes = np.full(self.click_bins[-1] + BIN_COUNT, NO_AUDIO_CODE, np.uint8)
        for start, echogram in zip(self.click_bins, echograms, strict=True):
            codes[start : start + BIN_COUNT] = echogram
        levels_db = decode_levels(codes)

        # The long average is more precise, and the short one recovers sooner after an arrival.
        long_average_db = _average_preceding_bins(levels_db, _LONG_BACKGROUND_BIN_COUNT)
        short_average_db = _average_preceding_bins(levels_db, _SHORT_BACKGROUND_BIN_COUNT)
        background_db = np.minimum(long_average_db, short_average_db + _SHORT_BACKGROUND_MARGIN_DB)
        self.rises_db = _average_following_bins(levels_db) - background_db
        self.is_masked = np.isnan(self.rises_db)
        self.is_obscured = background_db > _OBSCURING_BACKGROUND_DB

        rise_levels = np.nan_to_num(self.rises_db) / _RISE_STEP_DB + _ZERO_RISE_LEVEL
        rise_levels = rise_levels.clip(0, _RISE_LEVEL_COUNT - 1).astype(int)
        self._block_count = max(len(codes) // _BLOCK_BIN_COUNT, 1)
        block_indices = np.arange(len(codes)) * self._block_count // len(codes)
        self._histogram_indices = block_indices * _RISE_LEVEL_COUNT + rise_levels
        self.mask_arrivals(self.click_bins)

    def mask_arrivals(self, onset_bins: np.ndarray) -> None:
        """Exclude the rises that the arrivals at `onset_bins` cause from later evidence."""
        masked_bins = onset_bins[:, None] + _MASKED_BIN_OFFSETS
        self.is_masked[masked_bins.clip(0, len(self.is_masked) - 1)] = True

    def compute_weak_echo_evidence(self) -> np.ndarray:
        """Return log-likelihood ratios for any echo, as a view of shape (first bin, BIN_COUNT)."""
        densities = self._compute_tail_probabilities() ** _WEAK_ECHO_EXPONENT
        ratios = _MISS_PROBABILITY + _DETECTION_PROBABILITY * _WEAK_ECHO_NORMALIZATION * densities
        return self._tabulate_evidence(ratios)

    def compute_strong_echo_evidence(self) -> np.ndarray:
        """Return log-likelihood ratios for one of the strongest arrivals, in the same shape."""
        scale = _STRONG_ECHO_TAIL_PROBABILITY
        denominators = (self._compute_tail_probabilities() + scale) ** 2
        ratios = _MISS_PROBABILITY + _DETECTION_PROBABILITY * scale / denominators
        return self._tabulate_evidence(ratios)

    def _compute_tail_probabilities(self) -> np.ndarray:
        """Return the fraction of unmasked bins that reach each rise, with shape (block, level).

        It is uniform where there is no echo, so the evidence needs no model of noise or clutter.
        """
        histogram_size = self._block_count * _RISE_LEVEL_COUNT
        counts = np.bincount(self._histogram_indices[~self.is_masked], minlength=histogram_size)
        counts = counts.reshape(self._block_count, -1)
        totals = counts.sum(axis=1, keepdims=True)
        tail_counts = totals - counts.cumsum(axis=1) + counts / 2
        return tail_counts / np.maximum(totals, 1) + _MIN_TAIL_PROBABILITY

    def _tabulate_evidence(self, likelihood_ratios: np.ndarray) -> np.ndarray:
        evidence = np.log(likelihood_ratios, dtype=np.float32).ravel()[self._histogram_indices]
        evidence[self.is_masked | (self.is_obscured & (evidence < 0))] = 0
        return sliding_window_view(evidence, BIN_COUNT)


def _average_following_bins(levels_db: np.ndarray) -> np.ndarray:
    """Average the bins from each bin on, weighted by the envelope of an echo."""
    weights = _ECHO_ENVELOPE / _ECHO_ENVELOPE.sum()
    return correlate1d(levels_db, weights, origin=-(len(weights) // 2))


def _average_preceding_bins(levels_db: np.ndarray, bin_count: int) -> np.ndarray:
    """Average `bin_count` bins before each bin, skipping the adjacent one, where an onset leaks."""
    weights = np.r_[np.full(bin_count, 1 / bin_count), np.zeros(bin_count + 3)]
    return correlate1d(levels_db, weights)
