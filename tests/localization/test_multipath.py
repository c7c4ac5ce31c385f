"""Ranging of synthetic audio with image-source delays, independent of ray tracer and simulator."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import distcachalot as dc
from distcachalot.core.hydrophones import Mooring
from distcachalot.localization.click_trains import compute_pulse_signatures
from distcachalot.localization.delay_matching import DelayMatcher, EchoMeasurements
from distcachalot.localization.likelihood import (
    compute_likelihood,
    find_trains_and_echoes,
    measure_windows,
)
from distcachalot.propagation.delay_model import SourceGrid, compute_delay_model
from distcachalot.propagation.profile import SoundSpeedProfile
from tests.helpers import (
    draw_click_times,
    get_click_seconds,
    synthesize_multipath_audio,
    write_audio,
)

WATER_DEPTH_METRES = 1800
HYDROPHONE_DEPTH_METRES = 1795
SOUND_SPEED_METRES_PER_SECOND = 1500


def compute_image_delays(paths, horizontal_range, depth, hydrophone_depth=HYDROPHONE_DEPTH_METRES):
    image_depths = {
        "S": -depth,
        "B": 2 * WATER_DEPTH_METRES - depth,
        "BS": depth - 2 * WATER_DEPTH_METRES,
        "SB": depth + 2 * WATER_DEPTH_METRES,
    }
    vertical_offsets = np.array([image_depths[path] for path in paths]) - hydrophone_depth
    echo_distances = np.hypot(horizontal_range, vertical_offsets)
    direct_distance = np.hypot(horizontal_range, depth - hydrophone_depth)
    return (echo_distances - direct_distance) / SOUND_SPEED_METRES_PER_SECOND


def create_echoes(delays):
    """Return pairs of delay and amplitude, with the first echo 20 dB above the others."""
    return [(delay, 0.01 if index == 0 else 0.001) for index, delay in enumerate(delays)]


def detect_synthetic_clicks(directory, delays):
    audio = synthesize_multipath_audio(draw_click_times(40), create_echoes(delays), 43)
    return dc.detect(write_audio(directory / "A.wav", audio))


def locate_clicks(clicks, hydrophone_depth=HYDROPHONE_DEPTH_METRES, **options):
    columns = {"hydrophone": ["A"], "depth": hydrophone_depth, "water_depth": WATER_DEPTH_METRES}
    return dc.locate_by_multipath(clicks, pd.DataFrame(columns), **options)


def measure_interval_width(clicks, **options):
    estimates = locate_clicks(clicks, **options)
    return (estimates.range_high - estimates.range_low).median()


@pytest.fixture(scope="module")
def delay_matcher():
    profile = SoundSpeedProfile.from_constant(SOUND_SPEED_METRES_PER_SECOND)
    mooring = Mooring(HYDROPHONE_DEPTH_METRES, WATER_DEPTH_METRES)
    return DelayMatcher(compute_delay_model(profile, mooring, seabed_slope=1))


@pytest.mark.parametrize(
    ("hydrophone_depth", "paths", "horizontal_range", "depth"),
    [
        (1795, ["S", "BS"], 0, 900),
        (1795, ["S", "BS"], 1200, 350),
        (1795, ["S", "BS"], 6000, 1100),
        (1000, ["S", "B", "BS", "SB"], 2500, 600),
        (200, ["S", "B", "BS"], 1500, 800),
    ],
)
def test_estimates_match_source_position(
    tmp_path, hydrophone_depth, paths, horizontal_range, depth
):
    delays = compute_image_delays(paths, horizontal_range, depth, hydrophone_depth)
    estimates = locate_clicks(detect_synthetic_clicks(tmp_path, delays), hydrophone_depth)
    expected = {
        "range": np.hypot(horizontal_range, depth - hydrophone_depth),
        "horizontal_range": horizontal_range,
        "depth": depth,
    }
    assert estimates.range.notnull().mean() > 0.9
    assert estimates.range.median() == pytest.approx(expected["range"], rel=0.025)
    assert estimates.depth.median() == pytest.approx(depth, abs=20)
    for name, value in expected.items():
        assert estimates[f"{name}_low"].max() <= value <= estimates[f"{name}_high"].min()


@pytest.mark.parametrize(
    ("hydrophone_depth", "delays"),
    [
        (1795, []),
        (1795, [0.5]),
        (1795, [0.5, 4.5]),
        (900, compute_image_delays(["S", "SB"], 3500, 780, 900)),
    ],
    ids=["no_echo", "surface_echo_only", "inconsistent_delays", "ambiguous_delays"],
)
def test_undetermined_position_is_nan_and_flagged(tmp_path, hydrophone_depth, delays):
    estimates = locate_clicks(detect_synthetic_clicks(tmp_path, delays), hydrophone_depth)
    assert estimates.range.isnull().all()
    assert set(estimates["flags"].values) == {"no_multipath"}


def test_train_is_split_at_position_discontinuity(tmp_path):
    horizontal_ranges = [2000, 3000]
    segments = []
    for horizontal_range in horizontal_ranges:
        echoes = create_echoes(compute_image_delays(["S", "BS"], horizontal_range, 700))
        segments.append(synthesize_multipath_audio(draw_click_times(30), echoes, 32))
    estimates = locate_clicks(dc.detect(write_audio(tmp_path / "A.wav", np.concatenate(segments))))
    train_medians = estimates.horizontal_range.groupby(estimates.multipath_train).median()
    assert train_medians.values == pytest.approx(horizontal_ranges, rel=0.03)


def test_interval_widens_with_slope_and_without_profile(tmp_path):
    delays = compute_image_delays(["S", "BS"], 3000, 700)
    clicks = detect_synthetic_clicks(tmp_path, delays).compute()
    profile = pd.DataFrame({"depth": [0, 2000], "sound_speed": [1499, 1501]})
    baseline_width = measure_interval_width(clicks, sound_speed=profile)
    assert measure_interval_width(clicks) > 1.2 * baseline_width
    assert measure_interval_width(clicks, sound_speed=profile, seabed_slope=3) > 2 * baseline_width


def test_single_echo_likelihood_peaks_on_constant_delay_curve(tmp_path, delay_matcher):
    clicks = detect_synthetic_clicks(tmp_path, [0.5]).compute()
    signatures = compute_pulse_signatures(clicks.waveform.values, 48000, 700)
    (train,) = find_trains_and_echoes(get_click_seconds(clicks), clicks.echogram.values, signatures)
    likelihood = compute_likelihood(measure_windows(train), delay_matcher).isel(time=2)
    for horizontal_range in 500, 2000, 5000:
        column = likelihood.log_likelihood.sel(horizontal_range=horizontal_range, method="nearest")
        delay = compute_image_delays(["S"], column.horizontal_range.item(), column.idxmax().item())
        assert delay == pytest.approx(0.5, abs=0.012)


@given(st.floats(0, 7000), st.floats(250, 1500))
def test_fit_recovers_position_from_exact_delays(delay_matcher, horizontal_range, depth):
    onset_lags = np.array([0.0015, 0.005])
    delays = compute_image_delays(["S", "BS"], horizontal_range, depth) + onset_lags
    echoes = EchoMeasurements(delays, levels_db=np.array([12.0, 2]), tail_level_db=0)
    scores, assignments = delay_matcher.match_echoes(echoes)
    cell = np.unravel_index(scores.argmax(), scores.shape)
    fit = delay_matcher.fit_position(delays, cell, int(assignments[cell]))

    fitted_depth = SourceGrid.convert_to_depth(fit.indices[0])
    fitted_horizontal_range = SourceGrid.convert_to_range(fit.indices[1])
    fitted_range = np.hypot(fitted_horizontal_range, fitted_depth - HYDROPHONE_DEPTH_METRES)
    expected_range = np.hypot(horizontal_range, depth - HYDROPHONE_DEPTH_METRES)
    assert fitted_depth == pytest.approx(depth, abs=4)
    assert fitted_range == pytest.approx(expected_range, rel=0.01)
