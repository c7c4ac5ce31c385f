"""Detect impulses in a block of audio against a running noise estimate, and time their onsets.

Power is measured over 1 ms, in frames that are 0.5 ms apart. Noise is estimated in cells of 500
frames.
"""

from functools import cache

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.signal import butter, sosfilt, sosfilt_zi

from distcachalot.detection.change_point import find_onset_sample
from distcachalot.settings import DetectionSettings

IMPULSE_DTYPE = np.dtype(
    [
        ("onset", np.int64),  # sample index
        ("peak", np.float32),  # maximum amplitude in the detection band
        ("strength", np.float32),  # ratio of the peak power to the noise power
        ("spread", np.float32),  # energy divided by peak power, in s; inf for a weak impulse
        ("is_in_buzz", np.bool_),
    ]
)

_FRAME_SECONDS = 0.0005
_CELL_FRAME_COUNT = 500
_MARGIN_CELL_COUNT = 3

_FILTER_ORDER = 3
_MAX_LOW_EDGE_FRACTION = 0.4  # of the sample rate
_MAX_HIGH_EDGE_FRACTION = 0.45

_PEAK_RADIUS_FRAME_COUNT = 40  # a peak is the maximum within this distance
_MAX_RISE_FRAME_COUNT = 28  # from onset to peak: an inter-pulse interval and a seabed echo
_PRE_ONSET_FRAME_COUNT = 10  # at the start of that window, before the first pulse of any whale
_BACKGROUND_FRAME_COUNT = 40  # before that window
_TAIL_FRAME_COUNT = 90
_TAIL_BIN_FRAME_COUNT = 15
_MIN_PEAK_TO_BACKGROUND_RATIO = 5.0  # so that the tail of an impulse is not detected as another

_MIN_SHARP_PEAK_RATIO = 8  # of a click's peak to the median power of an overlapping echo
_MIN_FIRST_PULSE_RATIO = 4  # of a click's first pulse to the median power before its peak

_WEAK_WINDOW_FRAME_COUNT = 16  # an echo below the threshold in every frame shows in this average
_MIN_WEAK_POWER_RATIO = 1.9  # to the noise power
_NOISE_CREST_FACTOR = 3  # of a short burst

_BUZZ_SLOT_FRAME_COUNT = 48  # in a buzz, every slot of 24 ms has a pulse
_BUZZ_SLOT_COUNT = 5
_MIN_BUZZ_POWER_RATIO = 0.2  # of those pulses to the impulse


def get_cell_length(sample_rate: int) -> int:
    """Return the samples per cell. Blocks that start at multiples of it share frames and cells."""
    return _CELL_FRAME_COUNT * _get_frame_length(sample_rate)


def get_margin_length(sample_rate: int) -> int:
    """Return the samples needed on either side of a block to match the whole recording's result."""
    return _MARGIN_CELL_COUNT * get_cell_length(sample_rate)


def apply_band_pass(audio: np.ndarray, sample_rate: int, settings: DetectionSettings) -> np.ndarray:
    """Filter `audio` to the detection band. The filter is causal, so onsets do not move earlier."""
    low_hz = min(settings.low_hz, _MAX_LOW_EDGE_FRACTION * sample_rate)
    sections, steady_state = _design_filter(sample_rate, low_hz, settings.high_hz)
    # From a zero initial state, a DC offset would be detected as a click.
    filtered, _ = sosfilt(sections, audio, zi=steady_state * audio[0])
    return filtered


def find_impulses(audio: np.ndarray, sample_rate: int, settings: DetectionSettings) -> np.ndarray:
    """Return an `IMPULSE_DTYPE` record for each click or echo in `audio`, in order of onset."""
    frame_length = _get_frame_length(sample_rate)
    if len(audio) < frame_length * _BACKGROUND_FRAME_COUNT:
        return np.empty(0, IMPULSE_DTYPE)
    filtered = apply_band_pass(audio, sample_rate, settings)
    power = _compute_frame_power(filtered, frame_length)
    noise = _estimate_noise_power(power)

    records = []
    for peak_frame in _find_peak_frames(power, noise, settings.threshold_db).tolist():
        if record := _measure_impulse(filtered, sample_rate, power, noise[peak_frame], peak_frame):
            records.append(record)
    strong_impulses = np.array(records, IMPULSE_DTYPE)

    strong_onset_frames = strong_impulses["onset"] // frame_length
    weak_impulses = _find_weak_impulses(power, noise, strong_onset_frames, frame_length)
    impulses = np.concatenate([strong_impulses, weak_impulses])
    return impulses[np.argsort(impulses["onset"], kind="stable")]


def _get_frame_length(sample_rate: int) -> int:
    return round(_FRAME_SECONDS * sample_rate)


@cache
def _design_filter(
    sample_rate: int, low_hz: float, high_hz: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the second-order sections and their steady state for a unit input."""
    if high_hz < _MAX_HIGH_EDGE_FRACTION * sample_rate:
        edges = [low_hz, high_hz]
        sections = butter(_FILTER_ORDER, edges, "bandpass", fs=sample_rate, output="sos")
    else:
        sections = butter(_FILTER_ORDER, low_hz, "highpass", fs=sample_rate, output="sos")
    return sections, sosfilt_zi(sections)


def _compute_frame_power(filtered: np.ndarray, frame_length: int) -> np.ndarray:
    """Return the mean power of each frame and its successor."""
    frame_count = len(filtered) // frame_length
    frames = filtered[: frame_count * frame_length].reshape(-1, frame_length)
    power = np.einsum("ij,ij->i", frames, frames) / frame_length
    power[:-1] = (power[:-1] + power[1:]) / 2
    return power


def _estimate_noise_power(power: np.ndarray) -> np.ndarray:
    """Return, for each frame, the highest median power of the nearest three cells.

    The maximum prevents a step increase in the noise from being detected as a click.
    """
    padding = -len(power) % _CELL_FRAME_COUNT
    cells = np.pad(power, (0, padding), "symmetric").reshape(-1, _CELL_FRAME_COUNT)
    median_index = _CELL_FRAME_COUNT // 2
    medians = np.partition(cells, median_index, axis=1)[:, median_index]
    min_noise = 1e-9 * cells.max(axis=1) + 1e-60  # for noise-free audio
    cell_noise = maximum_filter1d(np.maximum(medians, min_noise), 3)
    return np.repeat(cell_noise, _CELL_FRAME_COUNT)[: len(power)]


def _find_peak_frames(power: np.ndarray, noise: np.ndarray, threshold_db: float) -> np.ndarray:
    """Return the indices of the local maxima of `power` that exceed `noise` by `threshold_db`."""
    candidates = np.flatnonzero(power > 10 ** (threshold_db / 10) * noise)
    offsets = np.arange(-_PEAK_RADIUS_FRAME_COUNT, _PEAK_RADIUS_FRAME_COUNT + 1)
    neighbors = (candidates[:, None] + offsets).clip(0, len(power) - 1)
    local_maxima = neighbors[np.arange(len(candidates)), power[neighbors].argmax(axis=1)]
    return candidates[local_maxima == candidates]


def _measure_impulse(
    filtered: np.ndarray, sample_rate: int, power: np.ndarray, noise_power: float, peak_frame: int
) -> tuple[int, float, float, float, bool] | None:
    """Return the fields of `IMPULSE_DTYPE`, or None if the peak is too close to its background."""
    start_frame = max(peak_frame - _MAX_RISE_FRAME_COUNT, 0)
    background_power = max(noise_power, _estimate_background_power(power, start_frame))
    if not power[peak_frame] > _MIN_PEAK_TO_BACKGROUND_RATIO * background_power:
        return None

    frame_length = _get_frame_length(sample_rate)
    start = start_frame * frame_length
    rising_edge = filtered[start : (peak_frame + 2) * frame_length]
    max_onset = (peak_frame + 1) * frame_length - 1
    onset = min(start + find_onset_sample(rising_edge, background_power, sample_rate), max_onset)
    echo_power = _measure_leading_echo(power[onset // frame_length : peak_frame + 1])
    if echo_power > background_power:
        onset = min(start + find_onset_sample(rising_edge, echo_power, sample_rate), max_onset)

    onset_frame = onset // frame_length
    excess_power = power[onset_frame : peak_frame + _TAIL_FRAME_COUNT] - noise_power
    spread_frame_count = _measure_spread(excess_power, peak_frame - onset_frame)
    return (
        onset,
        np.abs(rising_edge).max(),
        power[peak_frame] / noise_power,
        spread_frame_count * frame_length / sample_rate,
        _is_in_buzz(power, peak_frame, noise_power),
    )


def _estimate_background_power(power: np.ndarray, start_frame: int) -> float:
    """Return the mean power before `start_frame`, limited to the level that remains there.

    After an earlier arrival, only the remainder of its tail is background.
    """
    preceding_frames = power[max(start_frame - _BACKGROUND_FRAME_COUNT, 0) : start_frame]
    pre_onset_frames = power[start_frame : start_frame + _PRE_ONSET_FRAME_COUNT]
    return min(preceding_frames.sum() / _BACKGROUND_FRAME_COUNT, 2 * pre_onset_frames.mean())


def _measure_leading_echo(power: np.ndarray) -> float:
    """Return the power of a smeared echo that was detected as the onset of a sharp click, or 0.

    `power` extends from that onset to the peak. Unlike an echo, the first pulse of a click is
    stronger than the frames that follow it.
    """
    is_within_pulse_interval = len(power) <= _MAX_RISE_FRAME_COUNT - _PRE_ONSET_FRAME_COUNT
    if is_within_pulse_interval:
        return 0.0
    median_power = np.sort(power[:-2])[len(power) // 2 - 1]
    is_echo = (
        power[-1] > _MIN_SHARP_PEAK_RATIO * median_power
        and power[:3].max() < _MIN_FIRST_PULSE_RATIO * median_power
    )
    return 2 * float(median_power) if is_echo else 0.0


def _measure_spread(excess_power: np.ndarray, peak_index: int) -> float:
    """Return the energy of an impulse divided by its peak power, in frames.

    `excess_power` is the power above the noise from the onset on. The tail is made non-increasing,
    since a later rise belongs to another impulse.
    """
    bin_starts = np.arange(peak_index, len(excess_power), _TAIL_BIN_FRAME_COUNT)
    tail_energies = np.minimum.accumulate(np.add.reduceat(excess_power, bin_starts))
    return (excess_power[:peak_index].sum() + tail_energies.sum()) / excess_power[peak_index]


def _is_in_buzz(power: np.ndarray, peak_frame: int, noise_power: float) -> bool:
    """Return whether sharp pulses of similar power fill the slots before or after `peak_frame`."""
    frame_count = _BUZZ_SLOT_COUNT * _BUZZ_SLOT_FRAME_COUNT
    preceding_start = peak_frame - _MAX_RISE_FRAME_COUNT - frame_count
    following_start = peak_frame + _MAX_RISE_FRAME_COUNT
    min_excess_power = _MIN_BUZZ_POWER_RATIO * (power[peak_frame] - noise_power)
    for start in preceding_start, following_start:
        if start < 0 or start + frame_count > len(power):
            continue
        slots = power[start : start + frame_count].reshape(_BUZZ_SLOT_COUNT, -1)
        slot_peaks = slots.max(axis=1)
        is_strong = slot_peaks - noise_power > min_excess_power
        is_sharp = slot_peaks > 2 * slots.mean(axis=1)
        if (is_strong & is_sharp).sum() >= _BUZZ_SLOT_COUNT - 1:
            return True
    return False


def _find_weak_impulses(
    power: np.ndarray, noise: np.ndarray, strong_onset_frames: np.ndarray, frame_length: int
) -> np.ndarray:
    """Return records for the peaks of the smoothed power that are not near a strong impulse.

    Their spread is infinite, so they can be classified as echoes but never as clicks.
    """
    radius = _PEAK_RADIUS_FRAME_COUNT
    smoothed = uniform_filter1d(power, _WEAK_WINDOW_FRAME_COUNT)
    candidates = np.flatnonzero(smoothed > _MIN_WEAK_POWER_RATIO * noise)
    first_nearby = np.searchsorted(strong_onset_frames, candidates - 2 * _TAIL_FRAME_COUNT)
    stop_nearby = np.searchsorted(strong_onset_frames, candidates + radius)
    candidates = candidates[(candidates >= radius) & (first_nearby == stop_nearby)]
    neighbors = (candidates[:, None] + np.arange(-radius, radius + 1)).clip(max=len(power) - 1)
    peak_frames = candidates[smoothed[neighbors].argmax(axis=1) == radius]
    peak_power = smoothed[peak_frames]
    noise_power = noise[peak_frames]

    # The cumulative sum of the power minus the midpoint of noise and peak is lowest at the onset.
    rising_edges = power[peak_frames[:, None] + np.arange(-radius, 1)]
    deviations = rising_edges - (noise_power + peak_power)[:, None] / 2
    onset_frames = peak_frames - radius + np.cumsum(deviations, axis=1).argmin(axis=1) + 2

    impulses = np.zeros(len(peak_frames), IMPULSE_DTYPE)
    impulses["onset"] = onset_frames * frame_length
    impulses["peak"] = _NOISE_CREST_FACTOR * np.sqrt(peak_power - noise_power)
    impulses["strength"] = peak_power / noise_power
    impulses["spread"] = np.inf
    return impulses
