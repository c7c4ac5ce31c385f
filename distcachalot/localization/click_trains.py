"""Assign one hydrophone's clicks to trains by interval, echo delay, level and pulse structure."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from distcachalot.detection.echograms import BIN_SECONDS

MAX_PAUSE_SECONDS = 25.0
_MAX_OPEN_TRAIN_COUNT = 12
# When there are too many open trains, each click of a train counts as 1 s of recency, up to this.
_MAX_RETENTION_BONUS_SECONDS = 10

_MIN_INTERVAL_SECONDS = 0.2  # between clicks outside a buzz
_MAX_INTERVAL_SECONDS = 2.5
_LOG_INTERVAL_RATIO_STD = 0.045  # of the logarithm of the ratio of consecutive intervals
_INTERVAL_MULTIPLE_PROBABILITIES = (0.8, 0.08, 0.02)  # that 0, 1 or 2 clicks were missed
_INTERVAL_MULTIPLE_RELATIVE_TOLERANCE = 0.15  # relative
_FIRST_INTERVAL_PROBABILITY = 0.9  # of any interval within the limits, if the train has none yet
_INTERVAL_CHANGE_PROBABILITY = 0.05  # the same, if it has one
_PAUSE_DENSITY_PER_SECOND = 0.002
_ESTABLISHED_CLICK_COUNT = 4  # a shorter train is less likely to resume after a pause
_NEW_TRAIN_DENSITY_PER_SECOND = 0.004

_LEVEL_STD_DB = 2.0
_POPULATION_LEVEL_STD_DB = 8.0

_ECHO_BIN_COUNT = 1500
_MAX_DRIFT_BINS_PER_SECOND = 0.002 / BIN_SECONDS  # of an echo's delay
_ECHO_SWITCH_PROBABILITY = 0.01

_SIGNATURE_SECONDS = 0.018
_SIGNATURE_STEP_SECONDS = 0.00025
_SIGNATURE_LAG_STEPS = slice(6, 40)  # 1.5 to 10 ms, the inter-pulse intervals of sperm whales
_DETREND_STEP_COUNT = 9
_PULSE_COMPRESSION_EXPONENT = 0.7
_SIGNATURE_CONCENTRATION = 6  # log-likelihood per unit of similarity
_SIGNATURE_AVERAGE_CLICK_COUNT = 5
_INITIAL_SIGNATURE_NORM = 0.7


def compute_pulse_signatures(
    waveforms: np.ndarray, sample_rate: float, onset_sample: int
) -> np.ndarray:
    """Compute the autocorrelation of click envelopes, which peaks at the inter-pulse interval.

    `waveforms` has shape (click, sample). The result has shape (click, lag) and rows of unit norm.
    """
    step_length = max(round(_SIGNATURE_STEP_SECONDS * sample_rate), 1)
    step_count = round(_SIGNATURE_SECONDS / _SIGNATURE_STEP_SECONDS)
    sample_count = step_length * step_count
    start = max(onset_sample - 2 * step_length, 0)
    high_passed = np.diff(waveforms[:, start : start + sample_count + 1])
    high_passed = np.pad(high_passed, ((0, 0), (0, sample_count - high_passed.shape[1])))

    steps = high_passed.reshape(len(waveforms), step_count, step_length)
    envelopes = np.sqrt((steps**2).mean(axis=2))
    detrended = envelopes - uniform_filter1d(envelopes, _DETREND_STEP_COUNT)
    pulses = np.maximum(detrended, 0) ** _PULSE_COMPRESSION_EXPONENT

    power_spectra = np.abs(scipy.fft.rfft(pulses, 2 * step_count)) ** 2
    correlations = scipy.fft.irfft(power_spectra)[:, _SIGNATURE_LAG_STEPS]
    correlations -= uniform_filter1d(correlations, _DETREND_STEP_COUNT)
    return correlations / np.linalg.norm(correlations, axis=1, keepdims=True).clip(min=1e-30)


@dataclass(eq=False)
class _OpenTrain:
    index: int
    time: float  # of the last click
    level: float  # running mean
    signature: np.ndarray  # running mean
    delay_probabilities: np.ndarray  # of the strongest echo, by bin
    interval: float = math.nan
    click_count: int = 1

    @property
    def retention_priority(self) -> float:
        return self.time + min(self.click_count, _MAX_RETENTION_BONUS_SECONDS)

    def compute_interval_density(self, elapsed: float) -> float:
        """Return the probability density, per second, of the next click `elapsed` seconds later."""
        if elapsed < _MIN_INTERVAL_SECONDS:
            return 0.0
        has_interval = not math.isnan(self.interval)
        density = _PAUSE_DENSITY_PER_SECOND * min(self.click_count / _ESTABLISHED_CLICK_COUNT, 1)
        if elapsed < _MAX_INTERVAL_SECONDS:  # log-uniform between the limits
            weight = _INTERVAL_CHANGE_PROBABILITY if has_interval else _FIRST_INTERVAL_PROBABILITY
            density += weight / (elapsed * math.log(_MAX_INTERVAL_SECONDS / _MIN_INTERVAL_SECONDS))
        if has_interval:
            for multiple, probability in enumerate(_INTERVAL_MULTIPLE_PROBABILITIES, 1):
                residual = math.log(elapsed / (multiple * self.interval))
                density += (
                    probability
                    * _compute_student_density(residual, _LOG_INTERVAL_RATIO_STD)
                    / elapsed
                )
        return density

    def compute_likelihood_ratio(self, level: float, signature: np.ndarray) -> float:
        """Return the likelihood ratio of this whale against another, from the direct arrival."""
        same_whale_density = _compute_student_density(level - self.level, _LEVEL_STD_DB)
        other_whale_density = _compute_student_density(level - self.level, _POPULATION_LEVEL_STD_DB)
        level_ratio = same_whale_density / other_whale_density
        # The mean signature has a small norm if the train's clicks differ, which weakens this term.
        squared_norm = float(self.signature @ self.signature)
        similarity = float(signature @ self.signature) - 0.5 * squared_norm
        signature_ratio = math.exp(_SIGNATURE_CONCENTRATION * similarity)
        # The constant terms limit the effect of an outlier.
        return (0.1 + 0.9 * level_ratio) * (0.05 + signature_ratio)

    def predict_delays(self, elapsed: float) -> np.ndarray:
        """Return the probability of each delay bin, `elapsed` seconds after the last click."""
        radius = int(1.5 + _MAX_DRIFT_BINS_PER_SECOND * elapsed)
        diffused = uniform_filter1d(self.delay_probabilities, 2 * radius + 1)
        return diffused + _ECHO_SWITCH_PROBABILITY / _ECHO_BIN_COUNT

    def add_click(
        self, time: float, level: float, signature: np.ndarray, delay_probabilities: np.ndarray
    ) -> None:
        self.interval = self._estimate_interval(time - self.time)
        self.time = time
        self.click_count += 1
        self.delay_probabilities = delay_probabilities
        self.level += (level - self.level) / 2
        average_count = min(self.click_count, _SIGNATURE_AVERAGE_CLICK_COUNT)
        self.signature = self.signature + (signature - self.signature) / average_count

    def _estimate_interval(self, elapsed: float) -> float:
        """Return the inter-click interval, allowing for missed clicks, or NaN after a pause."""
        interval = elapsed
        multiple = round(elapsed / self.interval) if self.interval > 0 else 1
        if 2 <= multiple <= len(_INTERVAL_MULTIPLE_PROBABILITIES):
            relative_error = abs(elapsed / (multiple * self.interval) - 1)
            if relative_error < _INTERVAL_MULTIPLE_RELATIVE_TOLERANCE:
                interval = elapsed / multiple
        return interval if interval < _MAX_INTERVAL_SECONDS else math.nan


def find_click_trains(
    seconds: np.ndarray,
    levels: np.ndarray,
    signatures: np.ndarray,
    evidence: np.ndarray,
    click_bins: np.ndarray,
) -> np.ndarray:
    """Return the train index of each click, which joins the most likely open train or starts one.

    Parameters
    ----------
    seconds, levels : numpy.ndarray
        Increasing onset times, and levels in dB.
    signatures : numpy.ndarray
        From `compute_pulse_signatures`.
    evidence, click_bins : numpy.ndarray
        From `OnsetTimeline`. `evidence[click_bins[i]]` has the log-likelihood ratio of each delay
        for click i.
    """
    train_indices = np.empty(len(seconds), int)
    open_trains: list[_OpenTrain] = []
    train_count = 0
    for click, (time, level) in enumerate(zip(seconds.tolist(), levels.tolist(), strict=True)):
        open_trains = [train for train in open_trains if time - train.time <= MAX_PAUSE_SECONDS]
        if len(open_trains) > _MAX_OPEN_TRAIN_COUNT:
            open_trains.remove(min(open_trains, key=lambda train: train.retention_priority))
        signature = signatures[click]
        echo_ratios = np.exp(evidence[click_bins[click], :_ECHO_BIN_COUNT])
        train, delay_probabilities = _select_train(open_trains, time, level, signature, echo_ratios)
        if train:
            train.add_click(time, level, signature, delay_probabilities)
        else:
            mean_signature = _INITIAL_SIGNATURE_NORM * signature
            train = _OpenTrain(train_count, time, level, mean_signature, delay_probabilities)
            open_trains.append(train)
            train_count += 1
        train_indices[click] = train.index
    return train_indices


def _select_train(
    open_trains: list[_OpenTrain],
    time: float,
    level: float,
    signature: np.ndarray,
    echo_ratios: np.ndarray,
) -> tuple[_OpenTrain | None, np.ndarray]:
    """Return a click's most likely train (None for a new one) and the posterior of its delay."""
    max_echo_ratio = float(echo_ratios.max())
    best_train = None
    best_density = _NEW_TRAIN_DENSITY_PER_SECOND * float(echo_ratios.mean())
    best_posterior = echo_ratios
    for train in reversed(open_trains):
        elapsed = time - train.time
        density = train.compute_interval_density(elapsed)
        density *= train.compute_likelihood_ratio(level, signature)
        if density * max_echo_ratio > best_density:  # an upper bound, to skip the prediction
            posterior = train.predict_delays(elapsed) * echo_ratios
            density *= float(posterior.sum())
            if density > best_density:
                best_train = train
                best_density = density
                best_posterior = posterior
    return best_train, best_posterior / best_posterior.sum()


def _compute_student_density(value: float, scale: float) -> float:
    """Return the density of Student's t distribution with 4 degrees of freedom."""
    return 0.375 / scale * (1 + (value / scale) ** 2 / 4) ** -2.5
