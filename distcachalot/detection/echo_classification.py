"""Classify impulses as direct clicks or echoes.

Two properties identify an echo. A rough boundary smears it, so that it lasts longer than nearby
clicks. Its delay is also nearly constant from click to click, whereas inter-click intervals vary.
"""

import numpy as np
from scipy.special import pdtrc

from distcachalot._compat.numba_kernels import compile_inline, compile_kernel

NEIGHBORHOOD_SECONDS = 6.0  # on either side
DELAY_TOLERANCE_SECONDS = 0.0025
MAX_DELAY_RATE = 0.0025  # s per s: a whale that climbs or dives at 2 m/s
_DELAY_RATES = np.linspace(-MAX_DELAY_RATE, MAX_DELAY_RATE, 11)
_BROAD_TOLERANCE_SECONDS = 0.008
# A surface echo exceeds this only if whale and hydrophone are both below 2,250 m.
_MAX_DELAY_SECONDS = 3.0
_SHORT_DELAY_SECONDS = 0.2  # less than any inter-click interval outside a buzz

_SMEARED_SPREAD_SECONDS = 0.0047  # a spread that identifies an echo by itself
_BROADENED_SPREAD_SECONDS = (
    0.0033  # a spread that identifies an echo only if its neighbors have it too
)
_SURFACE_SPREAD_SECONDS = 0.007
_MIN_SPREAD_RATIO = 1.7  # of an echo to the sharpest nearby click
_MIN_LONGER_SPREAD_RATIO = 1.5  # of an echo to its parent
_MIN_LONGER_SPREAD_SECONDS = 0.0025

_SIMILAR_PEAK_RATIO = 0.85
# The whale's beam can make an echo stronger than its parent, by these ratios or more.
_STRONG_ECHO_RATIO = 2.0
_STRONG_ECHO_RATIO_AT_SHORT_DELAY = 1.1
_COINCIDENT_CLICK_RATIO = 3  # of an impulse's peak to that of the echo expected at its delay

_SIGNIFICANCE_LEVEL = 1e-4
_SIGNIFICANCE_LEVEL_AT_SHORT_DELAY = 1e-2
_MIN_SUPPORT_COUNT = 2


def classify_impulses(
    times: np.ndarray, peaks: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each impulse is a direct click, and the index of its surface echo or −1.

    `times` must be increasing. `times` and `spreads` are in seconds, and `peaks` are amplitudes.
    """
    times = np.array(times, np.float64)
    peaks = np.array(peaks, np.float64)
    spreads = np.array(spreads, np.float64)
    starts = np.searchsorted(times, times - NEIGHBORHOOD_SECONDS)
    stops = np.searchsorted(times, times + NEIGHBORHOOD_SECONDS)

    neighborhoods = map(slice, starts, stops)
    min_spreads = np.array([spreads[neighborhood].min() for neighborhood in neighborhoods])
    min_echo_spreads = _MIN_SPREAD_RATIO * min_spreads
    is_smeared = np.isinf(spreads) | (
        spreads > np.maximum(min_echo_spreads, _SMEARED_SPREAD_SECONDS)
    )
    is_broadened = np.isinf(spreads) | (
        spreads > np.maximum(min_echo_spreads, _BROADENED_SPREAD_SECONDS)
    )

    # The probability that a neighbor has a matching impulse by chance grows with their density.
    chance_supports = (stops - starts) ** 2 * DELAY_TOLERANCE_SECONDS / (2 * NEIGHBORHOOD_SECONDS)
    min_supports = np.column_stack(
        [
            _compute_min_supports(chance_supports, _SIGNIFICANCE_LEVEL),
            _compute_min_supports(chance_supports, _SIGNIFICANCE_LEVEL_AT_SHORT_DELAY),
        ]
    )

    is_direct = ~is_smeared
    parents = np.full(len(times), -1)
    supports = np.zeros(len(times))
    votes = np.empty(len(_DELAY_RATES))
    _find_parents(
        times,
        peaks,
        spreads,
        is_smeared,
        is_broadened,
        starts,
        stops,
        min_supports,
        votes,
        is_direct,
        parents,
        supports,
    )
    return is_direct, _select_surface_echoes(times, spreads, is_direct, parents, supports)


def _compute_min_supports(chance_supports: np.ndarray, significance_level: float) -> np.ndarray:
    """Return the smallest significant counts for Poisson variables with means `chance_supports`."""
    counts = np.maximum(np.floor(chance_supports), _MIN_SUPPORT_COUNT)
    while (is_insignificant := pdtrc(counts - 1, chance_supports) >= significance_level).any():
        counts += is_insignificant
    return counts


def _select_surface_echoes(
    times: np.ndarray,
    spreads: np.ndarray,
    is_direct: np.ndarray,
    parents: np.ndarray,
    supports: np.ndarray,
) -> np.ndarray:
    """Return the index of each impulse's surface echo, or −1."""
    direct_counts = np.cumsum(np.r_[0, is_direct])
    first_candidates = np.searchsorted(times, times - _MAX_DELAY_SECONDS)
    has_single_candidate = direct_counts[:-1] - direct_counts[first_candidates] == 1
    is_strong = np.isfinite(spreads)
    is_attributed = (supports >= _MIN_SUPPORT_COUNT) | (has_single_candidate & is_strong)
    echoes = np.flatnonzero(~is_direct & (parents >= 0) & is_attributed)

    # The surface echo is the earliest with the spread of a rough sea. It sorts last, so that its
    # assignment overwrites those of the parent's other echoes.
    is_surface_like = is_strong & (spreads > _SURFACE_SPREAD_SECONDS)
    echoes = echoes[np.lexsort([-echoes, is_strong[echoes], is_surface_like[echoes]])]
    surface_echoes = np.full(len(times), -1)
    surface_echoes[parents[echoes]] = echoes
    return surface_echoes


@compile_inline
def _is_longer(echo_spread: float, click_spread: float) -> bool:
    return echo_spread > max(_MIN_LONGER_SPREAD_RATIO * click_spread, _MIN_LONGER_SPREAD_SECONDS)


@compile_inline
def _compute_vote(peak_ratio: float, is_longer: bool, is_short_delay: bool) -> float:
    """Return the evidence that an impulse with `peak_ratio` to an earlier click is its echo."""
    strong_ratio = _STRONG_ECHO_RATIO_AT_SHORT_DELAY if is_short_delay else _STRONG_ECHO_RATIO
    if is_longer or peak_ratio < _SIMILAR_PEAK_RATIO or peak_ratio > strong_ratio:
        return 1.0
    # Similar impulses at a constant interval are a regular click train.
    return -1.0 if peak_ratio < 1 / _SIMILAR_PEAK_RATIO else -0.5


@compile_kernel
def _find_parents(
    times: np.ndarray,
    peaks: np.ndarray,
    spreads: np.ndarray,
    is_smeared: np.ndarray,
    is_broadened: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    min_supports: np.ndarray,
    votes: np.ndarray,
    is_direct: np.ndarray,
    parents: np.ndarray,
    supports: np.ndarray,
) -> None:
    """Write each impulse's most supported parent, an earlier direct click, to `parents`.

    The support counts the parent's neighbors that have an echo at the same delay. An impulse whose
    support reaches `min_supports` is cleared in `is_direct`, so it cannot be a parent itself.
    `votes` is a work array with one element per delay rate.
    """
    max_mismatch = DELAY_TOLERANCE_SECONDS + MAX_DELAY_RATE * NEIGHBORHOOD_SECONDS
    for echo in range(len(times)):
        for parent in range(echo - 1, -1, -1):
            delay = times[echo] - times[parent]
            if delay > _MAX_DELAY_SECONDS:
                break
            if not is_direct[parent]:
                continue
            is_short_delay = delay < _SHORT_DELAY_SECONDS
            # A broad echo's onset shifts by an inter-pulse interval if its first pulse is missed.
            is_broad = is_broadened[echo] or _is_longer(spreads[echo], spreads[parent])
            echo_tolerance = _BROAD_TOLERANCE_SECONDS if is_broad else DELAY_TOLERANCE_SECONDS
            votes[:] = 0
            match = starts[parent]  # the impulse that follows `neighbor` by about `delay`
            for neighbor in range(starts[parent], stops[parent]):
                min_match_time = times[neighbor] + delay - max_mismatch
                while match < len(times) - 1 and times[match] < min_match_time:
                    match += 1
                mismatch = times[match] - times[neighbor] - delay
                if neighbor == parent or match == neighbor:
                    continue
                if abs(mismatch) > max_mismatch or not is_direct[neighbor]:
                    continue
                is_sharper = is_smeared[match] and not is_broadened[echo]
                if is_sharper and peaks[echo] > _COINCIDENT_CLICK_RATIO * peaks[match]:
                    continue  # a click of another whale can coincide with the echo
                peak_ratio = peaks[match] / peaks[neighbor]
                is_longer = is_broadened[match] or _is_longer(spreads[match], spreads[neighbor])
                vote = _compute_vote(peak_ratio, is_longer, is_short_delay)
                tolerance = echo_tolerance if is_longer else DELAY_TOLERANCE_SECONDS
                for index in range(len(votes)):
                    expected_mismatch = _DELAY_RATES[index] * (times[neighbor] - times[parent])
                    if abs(mismatch - expected_mismatch) < tolerance:
                        votes[index] += vote
            for support in votes:
                if parents[echo] < 0 or support > supports[echo]:
                    parents[echo] = parent
                    supports[echo] = support
                if support >= min_supports[echo, int(is_short_delay)]:
                    is_direct[echo] = False
