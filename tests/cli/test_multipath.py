"""The `multipath` command."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.helpers import PNG_SIGNATURE, locate_in_survey, run_command

VERSION_1_STORE = Path(__file__).parents[1] / "fixtures" / "version-1" / "clicks.zarr"
VALID_PROFILE_ROWS = "0,1530\n900,1490"


def format_site_flags(directory):
    hydrophones_path = directory / "hydrophones.csv"
    return ["--hydrophones", hydrophones_path, "--sound-speed", directory / "profile.csv"]


def test_track_preserves_multipath_estimates(run_cli, three_whale_survey):
    site_flags = format_site_flags(three_whale_survey)
    result = run_cli("multipath", three_whale_survey, *site_flags, "-o", "audio.csv")
    assert "have a fix" in result.stdout
    result = run_cli("multipath", three_whale_survey / "clicks.zarr", *site_flags, "-o", "e.csv")
    assert result.exit_status == 0
    assert Path("e.png").read_bytes().startswith(PNG_SIGNATURE)
    estimates = pd.read_csv("e.csv")
    pd.testing.assert_frame_equal(pd.read_csv("audio.csv"), estimates)
    has_no_fix = estimates.range_m.isna()
    is_flagged = estimates["flags"].fillna("").str.contains("no_multipath").astype(bool)
    assert has_no_fix.equals(is_flagged)

    result = run_cli("track", "e.csv", "-o", "t.csv", "--distance-table", "d.csv")
    pd.testing.assert_frame_equal(pd.read_csv("t.csv").drop(columns="click_train"), estimates)
    assert_allclose(pd.read_csv("d.csv").distance, estimates.horizontal_range_m.dropna(), atol=0.06)
    assert f"omits {has_no_fix.sum()} of" in result.stderr


def test_existing_output_is_reused_or_requires_overwrite(run_cli, three_whale_survey):
    site_flags = format_site_flags(three_whale_survey)
    input_arguments = ["multipath", three_whale_survey / "clicks.zarr", *site_flags]
    arguments = [*input_arguments, "-o", "e.csv"]
    Path("e.png").write_text("user content")
    run_cli(*arguments).assert_input_error("e.png exists")
    assert "Ranging" in run_cli(*arguments, "--overwrite").stderr
    assert "Ranging" not in run_cli(*arguments).stderr
    run_cli(*arguments, "--seabed-slope", 2).assert_input_error("other inputs or settings")

    default_figure = Path("e.png").read_bytes()
    assert run_cli(*arguments, "--plot-trains", 1).exit_status == 0
    assert Path("e.png").read_bytes() != default_figure

    result = run_cli(*input_arguments, "-o", three_whale_survey / "hydrophones.csv", "--overwrite")
    result.assert_input_error("is also an input")


@pytest.mark.parametrize(
    ("hydrophones_csv", "profile_rows", "phrases"),
    [
        pytest.param(
            "hydrophone,depth,water_depth\nH1,1560,1550",
            VALID_PROFILE_ROWS,
            ["h.csv, line 2", "'H1' is below its seabed"],
            id="depth_below_seabed",
        ),
        pytest.param(
            "hydrophone,depth,water_depth\nH1,,1550",
            VALID_PROFILE_ROWS,
            ["h.csv, line 2", "depth", "is missing"],
            id="missing_depth_value",
        ),
        pytest.param(
            "hydrophone,water_depth\nH1,1550",
            VALID_PROFILE_ROWS,
            ["h.csv has no column 'depth'"],
            id="missing_depth_column",
        ),
        pytest.param(
            "hydrophone,depth,water_depth\nH1,1.545,1.55",
            VALID_PROFILE_ROWS,
            ["h.csv, line 2", "must be in metres"],
            id="depths_in_km",
        ),
        pytest.param(
            "hydrophone,depth,water_depth\nH1,1545,-1550",
            VALID_PROFILE_ROWS,
            ["h.csv, line 2", "water_depth"],
            id="negative_water_depth",
        ),
        pytest.param(
            "hydrophone,depth,water_depth\nH1,1545,1550",
            "0,1.53\n900,1.49",
            ["p.csv, line 3", "must be in m/s"],
            id="sound_speed_in_km_per_second",
        ),
    ],
)
def test_invalid_site_gives_one_error(
    run_cli, three_whale_survey, hydrophones_csv, profile_rows, phrases
):
    Path("h.csv").write_text(hydrophones_csv)
    Path("p.csv").write_text(f"depth,sound_speed\n{profile_rows}")
    site_flags = ["--hydrophones", "h.csv", "--sound-speed", "p.csv"]
    result = run_cli("multipath", three_whale_survey, *site_flags, "-o", "e.csv")
    result.assert_input_error(*phrases)
    assert sorted(path.name for path in Path().iterdir()) == ["h.csv", "p.csv"]


def test_version_1_store_is_rejected(run_cli, three_whale_survey):
    site_flags = format_site_flags(three_whale_survey)
    result = run_cli("multipath", VERSION_1_STORE, *site_flags, "-o", "e.csv")
    result.assert_input_error("format version 1", "Run detect")


@pytest.mark.slow
def test_multipath_on_cluster_matches_threaded_run(survey_directory, clicks, click_store, tmp_path):
    site_flags = format_site_flags(survey_directory)
    output_path = tmp_path / "e.csv"
    result = run_command("multipath", click_store, *site_flags, "-o", output_path, "--workers", 2)
    assert result.exit_status == 0, result.stderr
    expected = locate_in_survey(clicks, survey_directory)
    assert_allclose(pd.read_csv(output_path).range_m, expected.range, atol=0.01)
