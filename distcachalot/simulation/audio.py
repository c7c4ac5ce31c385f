"""The audio that a hydrophone receives: ambient noise, and each click by every path."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.fft

from distcachalot.propagation.eigenrays import ALL_PATHS, DIRECT_PATH
from distcachalot.propagation.seawater import compute_absorption
from distcachalot.simulation.click_schedule import BUZZ_BURST_CLICK_COUNT, BUZZ_INTERVAL_SECONDS
from distcachalot.simulation.click_source import ClickSource
from distcachalot.simulation.dives import compute_directions
from distcachalot.simulation.scattering import draw_seabed_response, draw_surface_response
from distcachalot.simulation.survey import ARRIVAL_STREAM, NOISE_STREAM, Survey

FULL_SCALE_DB = 142.0  # re 1 µPa
# Ambient noise on the AUTEC range, in dB re 1 µPa²/Hz. The shape is measured, and the level assumes
# that full scale was 130 dB.
_NOISE_HZ = (0, 1000, 2000, 3000, 5500, 7000, 10_000, 15_000, 20_000, 24_000, 48_000)
_NOISE_DB = (54, 52, 47, 44.5, 43, 36, 33, 30, 25, 18, 15)
_NOISE_FILTER_RESOLUTION_HZ = 100

_CLICK_SECONDS = 0.04
_ARRIVAL_SECONDS = 0.2
_PRE_ARRIVAL_SECONDS = 0.004  # for the ringing of a band-limited pulse
_MAX_TRAVEL_SECONDS = 60.0
_ANTI_ALIAS_TRANSITION_FRACTION = 0.12  # of the Nyquist frequency
# An arrival is omitted if it has less energy than this duration of noise at every frequency.
_MIN_ARRIVAL_ENERGY_SECONDS = 2e-4


def render_audio(survey: Survey, hydrophone: int, start: int, stop: int) -> np.ndarray:
    """Render samples `start` to `stop` as fractions of full scale. Adjacent spans join exactly."""
    pressure = _render_noise(survey, hydrophone, start, stop)
    for whale_index in range(len(survey.whales)):
        arrivals = _render_arrivals(survey, hydrophone, whale_index, start, stop)
        for first_sample, waveform in arrivals:
            overlap = waveform[max(start - first_sample, 0) : max(stop - first_sample, 0)]
            pressure[max(first_sample - start, 0) :][: len(overlap)] += overlap
    return (pressure * 10 ** (-FULL_SCALE_DB / 20)).clip(-1, 1)


def _render_arrivals(
    survey: Survey, hydrophone: int, whale_index: int, start: int, stop: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the first sample and the pressure in µPa of one whale's arrivals in the span."""
    settings = survey.settings
    sample_rate = settings.sample_rate
    site = survey.site
    whale = survey.whales[whale_index]
    emissions = whale.emissions
    time_limits = [start / sample_rate - _MAX_TRAVEL_SECONDS, stop / sample_rate + 1]
    emission_indices = np.arange(*np.searchsorted(emissions.times, time_limits))
    if not len(emission_indices):
        return

    click_times = _create_time_axis(_CLICK_SECONDS, sample_rate)
    response_times = _create_time_axis(_ARRIVAL_SECONDS, sample_rate)
    source = ClickSource(whale.source, click_times)
    frequencies = scipy.fft.rfftfreq(len(click_times), 1 / sample_rate)
    absorption = compute_absorption(frequencies)
    anti_alias_response = _compute_anti_alias_response(frequencies)
    noise_density = _compute_noise_density(survey, frequencies)
    min_amplitudes = noise_density * sample_rate * np.sqrt(_MIN_ARRIVAL_ENERGY_SECONDS / 2)
    boundary_depths = np.array([0, site.water_depths[hydrophone]])
    boundary_speeds = site.profile.interpolate_speeds(boundary_depths)

    rays = site.trace_paths(hydrophone, emissions.positions[emission_indices])
    arrival_times = emissions.times[emission_indices] + rays.travel_times[..., 0]
    first_samples = np.floor((arrival_times - _PRE_ARRIVAL_SECONDS) * sample_rate)
    burst_times = np.arange(BUZZ_BURST_CLICK_COUNT) * BUZZ_INTERVAL_SECONDS
    burst_offsets = np.rint(burst_times * sample_rate).astype(int)
    stop_samples = first_samples + len(response_times) + burst_offsets[-1]

    for path_index, source_index in np.argwhere((first_samples < stop) & (stop_samples > start)):
        emission = emission_indices[source_index]
        path = ALL_PATHS[path_index]
        ray = (path_index, source_index, 0)
        east, north, _ = site.hydrophones[hydrophone] - emissions.positions[emission]
        departure = compute_directions(np.arctan2(east, north), rays.departure_angles[ray])
        off_axis_angle = np.arccos(np.clip(emissions.beam_axes[emission] @ departure, -1, 1))
        seed = [settings.seed, ARRIVAL_STREAM, whale_index, emission, hydrophone]
        source_spectrum = source.draw_spectrum(off_axis_angle, np.random.default_rng(seed))

        distance = max(rays.travel_times[ray] * boundary_speeds.mean(), 1)
        surface_gain = settings.surface_echo ** path.count("S")
        seabed_gain = settings.seabed_echo ** path.count("B")
        gain = emissions.gains[emission] * surface_gain * seabed_gain
        spectrum = source_spectrum * anti_alias_response * gain / distance
        spectrum *= 10 ** (-absorption * distance / 20)
        if (np.abs(spectrum) < min_amplitudes).all():
            continue

        first_sample = int(first_samples[path_index, source_index])
        delay = arrival_times[path_index, source_index] - first_sample / sample_rate
        spectrum *= np.exp(-2j * np.pi * frequencies * delay)
        click = scipy.fft.irfft(spectrum).astype(np.float32)
        grazing_cosines = rays.ray_parameters[ray] * boundary_speeds
        rng = np.random.default_rng([*seed, 1 + path_index])
        waveform = _apply_reflections(click, path, grazing_cosines, response_times, rng)
        offsets = burst_offsets if emissions.is_buzz[emission] else [0]
        for offset in offsets:
            yield first_sample + offset, waveform


def _create_time_axis(duration: float, sample_rate: int) -> np.ndarray:
    """Return sample times that cover about `duration` seconds, with an even, fast FFT length."""
    sample_count = 2 * scipy.fft.next_fast_len(int(duration * sample_rate / 2), real=True)
    return np.arange(sample_count, dtype=np.float32) / sample_rate


def _compute_anti_alias_response(frequencies: np.ndarray) -> np.ndarray:
    """Return a raised-cosine roll-off that reaches 0 at the last of `frequencies`."""
    transition = (1 - frequencies / frequencies[-1]) / _ANTI_ALIAS_TRANSITION_FRACTION
    return np.sin(np.pi / 2 * np.clip(transition, 0, 1)) ** 2


def _apply_reflections(
    click: np.ndarray,
    path: str,
    grazing_cosines: np.ndarray,
    response_times: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Convolve `click` with a random response for each reflection of `path`.

    `grazing_cosines` are at the surface and the seabed. The result is sampled at `response_times`.
    """
    surface_sine, seabed_sine = [
        max(1 - cosine**2, 0) ** 0.5 for cosine in grazing_cosines.tolist()
    ]
    spectrum = scipy.fft.rfft(click, len(response_times))
    for reflection in path.replace(DIRECT_PATH, ""):
        if reflection == "S":
            spectrum *= draw_surface_response(response_times, surface_sine, rng)
        else:
            spectrum *= draw_seabed_response(response_times, seabed_sine, rng)
    return scipy.fft.irfft(spectrum)


def _compute_noise_density(survey: Survey, frequencies: np.ndarray) -> np.ndarray:
    """Return the amplitude density of the ambient noise, in µPa/√Hz."""
    return 10 ** ((np.interp(frequencies, _NOISE_HZ, _NOISE_DB) + survey.settings.noise_db) / 20)


def _render_noise(survey: Survey, hydrophone: int, start: int, stop: int) -> np.ndarray:
    """Render the ambient noise in µPa, by overlap-add of seconds that are seeded by their index."""
    sample_rate = survey.settings.sample_rate
    tap_count = 2 * (sample_rate // (2 * _NOISE_FILTER_RESOLUTION_HZ))
    density = _compute_noise_density(survey, np.fft.rfftfreq(tap_count, 1 / sample_rate))
    impulse_response = np.fft.fftshift(np.fft.irfft(density * np.sqrt(sample_rate / 2)))
    taps = impulse_response * np.hanning(tap_count)
    fft_length = scipy.fft.next_fast_len(sample_rate + tap_count, real=True)
    response = scipy.fft.rfft(taps.astype(np.float32), fft_length)

    seconds = range(start // sample_rate - 1, math.ceil(stop / sample_rate))
    noise = np.zeros(len(seconds) * sample_rate + fft_length, np.float32)
    for index, second in enumerate(seconds):
        rng = np.random.default_rng([survey.settings.seed, NOISE_STREAM, hydrophone, second + 1])
        white_spectrum = scipy.fft.rfft(rng.standard_normal(sample_rate, np.float32), fft_length)
        filtered = scipy.fft.irfft(white_spectrum * response, fft_length)
        noise[index * sample_rate :][:fft_length] += filtered
    first_sample = seconds[0] * sample_rate
    return noise[start - first_sample : stop - first_sample]
