"""Results on real recordings, pick files and measured impulse responses."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import distcachalot as dc
from benchmarks.multilateration import compute_shot_errors
from distcachalot.io.picks import read_picks
from tests.helpers import (
    SMALL_SETTINGS,
    detect_and_label,
    get_click_seconds,
    synthesize_click_audio,
    write_audio,
)

AUTEC_WHALE_DEPTH_METRES = 704


def compute_grouped_armse(clicks, settings):
    """Train on `clicks`, and return the model's grouped ARMSE for each target."""
    model = dc.train(clicks, **settings)
    return model.armse.sel(predictor="model", split="grouped", scored_hydrophone="all").values


@pytest.mark.parametrize(
    ("hydrophone", "expected_range", "expected_off_axis"), [("G", 1083, 85), ("H", 4358, 130)]
)
def test_autec_clicks_are_detected_and_labelled(
    real_data_directory, hydrophone, expected_range, expected_off_axis
):
    directory = real_data_directory / "autec"
    clicks = detect_and_label(directory).sel(hydrophone=hydrophone)
    picks = pd.read_csv(directory / "picks.csv")
    pick_seconds = picks.time[picks.hydrophone == hydrophone].to_numpy()
    time_errors = np.abs(pick_seconds[:, None] - get_click_seconds(clicks)).min(axis=1)
    assert time_errors.max() < 0.002
    assert clicks.sizes["click"] <= len(pick_seconds) + 4
    assert clicks.range.median() == pytest.approx(expected_range, abs=10)
    assert clicks.off_axis.median() == pytest.approx(expected_off_axis, abs=3)


def test_autec_survey_gives_finite_tracked_ranges(real_data_directory):
    clicks = detect_and_label(real_data_directory / "autec")
    model = dc.train(clicks, **SMALL_SETTINGS)
    assert model.attrs["grouping"] == "time"
    assert np.isfinite(dc.track(dc.locate(model, clicks)).range).all()


@pytest.mark.slow
def test_default_is_no_worse_than_paper_preset_with_256_atoms_and_32_sample_patches(
    real_data_directory,
):
    clicks = dc.import_clicks(real_data_directory / "head_responses.npz")
    # A response has 128 samples, so the presets' patch_length of 128 would give one patch to pool.
    patch_settings = {"patch_length": 32, "patches_per_click": 128}
    overrides = patch_settings | {"atoms": 256}  # the paper's 2048 atoms take too long to learn
    default_armse = compute_grouped_armse(clicks, dc.PRESETS["default"] | overrides)
    paper_armse = compute_grouped_armse(clicks, dc.PRESETS["paper"] | overrides)
    assert (paper_armse <= [0.16, 5]).all()  # range in metres, bearing in degrees
    assert (default_armse <= paper_armse).all()


@pytest.mark.parametrize(
    ("file_name", "min_click_count"), [("codas_60kHz.flac", 20), ("Sperm whale clicks 01.wav", 2)]
)
def test_detected_clicks_have_no_dc_offset(real_data_directory, file_name, min_click_count):
    clicks = dc.detect(real_data_directory / "audio" / file_name)
    assert clicks.sizes["click"] >= min_click_count
    assert np.abs(clicks.waveform.mean("sample")).max() < 0.02 * np.abs(clicks.waveform).max()


def test_all_audio_headers_are_read(real_data_directory):
    sources = dc.find_recordings(real_data_directory / "audio")
    assert not sources.faults
    assert len(sources.recordings) == 11
    start_times = {recording.hydrophone: recording.start for recording in sources.recordings}
    assert start_times["channelA"] == pd.Timestamp("2021-10-11 13:11:09").value


def test_pamguard_binary_picks_match_published_json(real_data_directory, tmp_path):
    directory = real_data_directory / "picks" / "pamguard"
    audio_path = write_audio(tmp_path / "a_20020814_115547.wav", synthesize_click_audio([], 2))
    start_unix_seconds = 1029326147  # the timestamp in the file name
    picks = read_picks(directory / "click_v4_test2.pgdf", dc.find_recordings(audio_path)).table
    expected_clicks = json.loads((directory / "click_v4_test2.json").read_text())["data"]
    expected_seconds = [click["millis"] / 1000 - start_unix_seconds for click in expected_clicks]
    assert picks.pick.tolist() == [str(click["uid"]) for click in expected_clicks]
    assert picks.second.tolist() == pytest.approx(expected_seconds, abs=1e-6)


def test_pamguard_database_pick_is_extracted(real_data_directory):
    directory = real_data_directory / "picks" / "pampal"
    clicks = dc.detect(directory, picks=directory / "Example.sqlite3")
    assert clicks.pick.values.tolist() == ["8000003"]


def test_raven_and_audacity_tables_are_read(real_data_directory, tmp_path):
    sample_rate = 10  # keeps 24 hours of audio small
    audio_path = write_audio(tmp_path / "day.flac", np.zeros(24 * 3600 * sample_rate), sample_rate)
    deployment = dc.find_recordings(audio_path)

    raven_directory = real_data_directory / "picks" / "raven"
    raven_path = next(raven_directory.glob("MARS*"))
    expected_seconds = pd.read_table(raven_path).groupby("Selection")["Begin Time (s)"].first()
    assert read_picks(raven_path, deployment).table.second.tolist() == expected_seconds.tolist()
    with pytest.raises(dc.InputError, match="contains no picks"):
        read_picks(next(raven_directory.glob("Recording*")), deployment)

    audacity_picks = read_picks(
        real_data_directory / "picks" / "audacity" / "spinetail.txt", deployment
    ).table
    assert audacity_picks.second[:2].tolist() == [0.101385, 0.506924]


@pytest.mark.parametrize("has_profile", [True, False])
@pytest.mark.parametrize(("hydrophone", "expected_range"), [("G", 1087), ("H", 4358)])
def test_autec_whale_is_located_by_multipath(
    real_data_directory, hydrophone, expected_range, has_profile
):
    hydrophones = pd.read_csv(real_data_directory / "autec" / "hydrophones.csv")
    hydrophones["water_depth"] = hydrophones.depth + 5
    sound_speed = real_data_directory / "profiles" / "bahamas_argo.csv" if has_profile else 1500
    clicks = dc.detect(real_data_directory / "autec" / f"{hydrophone}.wav")
    estimates = dc.locate_by_multipath(clicks, hydrophones, sound_speed=sound_speed)
    assert estimates.range.count() >= 20
    assert estimates.range_low.median() < expected_range < estimates.range_high.median()
    assert estimates.depth_low.median() < AUTEC_WHALE_DEPTH_METRES < estimates.depth_high.median()
    if has_profile:
        assert estimates.range.median() == pytest.approx(expected_range, rel=0.07)
        assert estimates.depth.median() == pytest.approx(AUTEC_WHALE_DEPTH_METRES, abs=50)


@pytest.mark.parametrize(("hydrophone", "expected_range"), [("G", 1087), ("H", 4358)])
def test_model_from_simulation_ranges_the_autec_whale(
    real_data_directory, model, hydrophone, expected_range
):
    hydrophones = pd.read_csv(real_data_directory / "autec" / "hydrophones.csv")
    hydrophones["water_depth"] = hydrophones.depth + 5
    clicks = dc.detect(real_data_directory / "autec" / f"{hydrophone}.wav")
    sound_speed = real_data_directory / "profiles" / "bahamas_argo.csv"
    estimates = dc.locate(model, clicks, hydrophones, sound_speed=sound_speed)
    is_accurate = np.abs(estimates.range.values / expected_range - 1) < 0.1
    assert is_accurate.mean() > 0.9
    assert (is_accurate | (estimates["flags"].values != "")).all()


def test_two_autec_hydrophones_leave_a_mirror_ambiguity(run_cli, real_data_directory):
    directory = real_data_directory / "autec"
    flags = ["--hydrophones", directory / "hydrophones.csv", "-o", "track.csv"]
    result = run_cli("multilaterate", directory, *flags)
    assert re.search(r"No fix for .* mirror ambiguity .*: (19|2\d)\.", result.stdout)
    assert pd.read_csv("track.csv").empty


def test_gunshots_are_located_within_5_metres(real_data_directory):
    errors = compute_shot_errors(real_data_directory / "gunshots")
    assert len(errors) == 323
    assert np.median(errors) <= 5


@pytest.mark.parametrize("file_name", ["Orca clicks 01.wav", "codas_60kHz.flac"])
def test_orca_clicks_and_codas_get_no_multipath_fix(real_data_directory, file_name):
    clicks = dc.detect(real_data_directory / "audio" / file_name).compute()
    for depth, water_depth in [(1545, 1550), (300, 305), (500, 1200), (20, 2000)]:
        hydrophones = pd.DataFrame(
            {"hydrophone": clicks.hydrophone[:1], "depth": depth, "water_depth": water_depth}
        )
        assert dc.locate_by_multipath(clicks, hydrophones).range.isnull().all()


def test_click_with_three_arrivals_is_detected_once(real_data_directory):
    click_seconds = get_click_seconds(
        dc.detect(real_data_directory / "audio" / "Sperm whale clicks 05.wav")
    )
    for onset in [0.1136, 0.8347, 1.5226]:
        is_in_window = (click_seconds > onset - 0.01) & (click_seconds < onset + 0.35)
        assert click_seconds[is_in_window] == pytest.approx([onset], abs=0.001)
