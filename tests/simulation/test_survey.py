import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import distcachalot as dc
from distcachalot.simulation.audio import render_audio
from distcachalot.simulation.site import create_subtropical_profile
from distcachalot.simulation.survey import Survey
from tests.helpers import create_straight_track


def create_survey(**settings):
    return Survey.from_settings(dc.SurveySettings(**settings), create_subtropical_profile())


def test_audio_is_independent_of_span_boundaries():
    survey = create_survey(whales=1, minutes=0.5)
    spans = [render_audio(survey, 0, start, start + 50_001) for start in range(0, 250_005, 50_001)]
    assert_allclose(np.concatenate(spans), render_audio(survey, 0, 0, 250_005), atol=1e-6)


@pytest.mark.parametrize("group_size", [1, 3])
def test_groups_click_in_consecutive_time_slots(group_size):
    whales = create_survey(whales=6, minutes=6, group_size=group_size).whales
    assert len({whale.source.pulse_interval for whale in whales}) == 6
    slot_indices = [set(whale.emissions.times // (60 * group_size)) for whale in whales]
    assert slot_indices == [{index // group_size} for index in range(6)]


def test_dive_statistics_are_within_measured_ranges():
    (whale,) = create_survey(whales=1, minutes=600).whales
    depths = whale.track.positions[:, 2]
    emissions = whale.emissions
    surface_crossings = np.flatnonzero(np.diff(depths > 1))[1:-1]
    dive_count = len(surface_crossings) // 2
    starts, stops = surface_crossings[: 2 * dive_count].reshape(-1, 2).T
    max_depths = [depths[start:stop].max() for start, stop in zip(starts, stops, strict=True)]
    descent_rates = depths[starts + 300] / 300
    buzz_count = (np.diff(emissions.is_buzz.astype(int)) == 1).sum()

    assert 41 < np.median(stops - starts) / 60 < 55
    assert 640 < np.median(max_depths) < 1000
    assert 0.96 < np.median(descent_rates) < 1.41
    assert 12 < buzz_count / (dive_count + 1) < 24
    assert emissions.positions[:, 2].min() > 95
    assert 0.5 < np.median(np.diff(emissions.times[~emissions.is_buzz])) < 2


def test_replayed_track_matches_image_source_delays(tmp_path):
    dc.simulate(
        tmp_path,
        track=create_straight_track(2000, 700, 20),
        sound_speed=1500,
        profile_error=0,
        seabed_slope=0,
        hydrophones=1,
    )
    hydrophone = pd.read_csv(tmp_path / "hydrophones.csv").iloc[0]
    true_clicks = pd.read_csv(tmp_path / "true_clicks.csv")
    direct_distances = np.hypot(true_clicks.horizontal_range, hydrophone.depth - 700)
    echo_distances = np.hypot(true_clicks.horizontal_range, hydrophone.depth + 700)
    assert_allclose(true_clicks.range, direct_distances, atol=0.02)
    assert_allclose(true_clicks.echo_delay, (echo_distances - true_clicks.range) / 1500, atol=1e-4)
    assert_allclose(dc.detect(tmp_path).echo_delay, true_clicks.echo_delay, atol=0.008)
    assert hydrophone.water_depth == pytest.approx(1550, abs=8)
    assert dc.read_sound_speed_profile(tmp_path / "profile.csv").is_constant


def test_true_site_differs_from_reported_site():
    site = create_survey(whales=1, minutes=0.1).site
    depths = np.linspace(0, 1500, 30)
    true_speeds = site.profile.interpolate_speeds(depths)
    reported_speeds = site.reported_profile.interpolate_speeds(depths)
    assert 0.5 < np.abs(true_speeds - reported_speeds).max() < 15
    assert np.ptp(site.water_depths) > 10


@pytest.mark.parametrize(
    "changed_input",
    [{"seed": 1}, {"sound_speed": 1490}, {"track": create_straight_track(900, 600, 5)}],
    ids=["seed", "sound_speed", "track"],
)
def test_changed_input_requires_overwrite(tmp_path, changed_input):
    dc.simulate(tmp_path, minutes=0.1, whales=1, hydrophones=1)
    with pytest.raises(dc.InputError, match="other inputs or settings"):
        dc.simulate(tmp_path, minutes=0.1, whales=1, hydrophones=1, **changed_input)


@pytest.mark.parametrize(
    ("track", "message"),
    [
        (create_straight_track(900, 1600, 5), "`water_depth` is 1550"),
        (create_straight_track(900, 80, 20), "would click"),
        (create_straight_track(4e5, 600, 5), "400 km"),
        (create_straight_track(900, 600, 0), "one fix"),
    ],
    ids=["below_seabed", "above_clicking_depth", "far_from_origin", "single_fix"],
)
def test_invalid_track_raises_before_writing(tmp_path, track, message):
    with pytest.raises(dc.InputError, match=message):
        dc.simulate(tmp_path, track=track)
    assert not list(tmp_path.iterdir())
