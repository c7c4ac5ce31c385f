"""Headings from noisy tracks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import make_smoothing_spline

from distcachalot.core.track import Track
from distcachalot.errors import InputError
from distcachalot.localization import track_smoothing
from distcachalot.localization.track_cleaning import clean_tracks
from distcachalot.localization.track_smoothing import smooth_track


def create_winding_track(interval_seconds, speed=1.2, duration_seconds=1800):
    times = np.arange(duration_seconds + 1.0)
    headings = 1.5 * np.sin(times / 70) + np.sin(times / 31)
    velocities = speed * np.column_stack(
        [np.sin(headings), np.cos(headings), 0.3 * np.sin(times / 50)]
    )
    positions = np.cumsum(velocities, axis=0) + np.array([500, 0, 700])
    return Track(times, positions).select_fixes(np.arange(0, len(times), interval_seconds))


def add_noise(track, std_metres):
    noise = np.random.default_rng(0).normal(0, 1, track.positions.shape) * std_metres
    return Track(track.times, track.positions + noise)


def compute_azimuths(track):
    times = np.arange(0.0, 1800)
    return track.compute_labels(times, np.tile([0, 2000, 1500], (len(times), 1)))["azimuth"]


def clean_and_smooth(track):
    ((_, cleaned_track),) = clean_tracks({"W": track}, None, "track").tracks
    return smooth_track(cleaned_track)


@pytest.mark.parametrize("interval_seconds", [1, 2, 5])
def test_azimuth_error_is_bounded_with_10_metres_of_noise(interval_seconds):
    expected_azimuths = compute_azimuths(create_winding_track(1))
    noisy_track = add_noise(create_winding_track(interval_seconds), 10)
    raw_errors = compute_azimuths(noisy_track) - expected_azimuths
    errors = compute_azimuths(clean_and_smooth(noisy_track)) - expected_azimuths
    assert np.sqrt(np.nanmean(errors**2)) < 15 < np.sqrt(np.nanmean(raw_errors**2))
    assert np.isfinite(errors).mean() > 0.3


@pytest.mark.parametrize("interval_seconds", [1, 10, 30])
def test_clean_track_keeps_fixes_and_azimuths(interval_seconds):
    track = create_winding_track(interval_seconds)
    smoothed_track = clean_and_smooth(track)
    assert_allclose(smoothed_track.positions, track.positions, atol=0.5)
    assert_allclose(compute_azimuths(smoothed_track), compute_azimuths(track), atol=1)


def test_stationary_whale_has_no_azimuth():
    track = add_noise(create_winding_track(1, speed=0), 10)
    assert np.isfinite(compute_azimuths(smooth_track(track))).mean() < 0.01


def test_smoothing_follows_local_noise():
    track = create_winding_track(1)
    stds = np.where(track.times < 900, 0, 20)[:, None]
    errors = np.abs(smooth_track(add_noise(track, stds)).positions - track.positions)
    assert errors[:600].max() < 0.1
    assert errors[1000:].mean() < 5


def test_smoother_equals_cubic_smoothing_spline(monkeypatch):
    """The posterior mean of an integrated random walk is that spline."""
    diffusion = 0.01
    monkeypatch.setattr(track_smoothing, "_DIFFUSIONS", [diffusion])
    monkeypatch.setattr(
        track_smoothing,
        "estimate_equivalent_variances",
        lambda track: np.full(track.positions.shape, 100.0),
    )
    rows = np.sort(np.random.default_rng(1).choice(600, 200, replace=False))
    track = add_noise(create_winding_track(1).select_fixes(rows), 10)
    spline = make_smoothing_spline(track.times, track.positions[:, 0], lam=100 / diffusion)
    assert_allclose(smooth_track(track).positions[30:, 0], spline(track.times[30:]), atol=0.01)


def test_four_noisy_fixes_give_no_azimuth():
    track = add_noise(create_winding_track(7, duration_seconds=21), 10)
    assert np.isnan(compute_azimuths(smooth_track(track))).all()


def test_rounded_coordinates_keep_fixes_and_give_accurate_azimuths():
    track = create_winding_track(1)
    steps = np.array([11, 11, 0.1])
    smoothed_track = clean_and_smooth(Track(track.times, (track.positions / steps).round() * steps))
    assert len(smoothed_track.times) == len(track.times)
    errors = compute_azimuths(smoothed_track) - compute_azimuths(track)
    assert np.sqrt(np.nanmean(errors**2)) < 10


@pytest.mark.parametrize(("interval_seconds", "rows"), [(50, slice(6, 7)), (1, slice(200, 290))])
def test_displaced_fixes_alone_are_omitted(interval_seconds, rows):
    track = create_winding_track(interval_seconds, duration_seconds=600)
    track.positions[rows, 0] += 700
    cleaned = clean_tracks({"W": track}, None, "track")
    kept_times = np.concatenate([piece.times for _, piece in cleaned.tracks])
    assert not np.isin(track.times[rows], kept_times).any()
    assert cleaned.outlier_count <= 1.1 * len(track.times[rows])


def test_short_track_in_kilometres_is_refused():
    track = Track(np.array([0.0, 10]), np.array([[1.1, 1.1, 500], [1.11, 1.1, 500]]))
    with pytest.raises(InputError, match="cannot be metres"):
        clean_tracks({"W": track}, None, "track")
