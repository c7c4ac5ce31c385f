"""Commands that run to completion: their output files, messages and exit status."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import distcachalot as dc
from tests.helpers import (
    PNG_SIGNATURE,
    SMALL_SETTINGS,
    format_flags,
    run_command,
    synthesize_click_audio,
    write_audio,
)

TRAINING_FLAGS = format_flags(SMALL_SETTINGS)


def test_help_imports_no_numerical_library():
    script = (
        "import sys; from distcachalot.cli import main; "
        "main(['train', '--help']); print(*sys.modules)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    tokens = set(process.stdout.split())
    assert "--atoms" in tokens
    assert not {"numpy", "dask", "xarray", "sklearn", "numba"} & tokens


def test_pipeline_runs_from_audio_to_tracks(run_cli, survey_directory, run_directory):
    assert "H1 (2 files)" in run_cli("detect", survey_directory, "-o", "clicks.zarr").stderr
    assert "no labels" in run_cli("info", "clicks.zarr").stdout

    track_flags = ["--track", survey_directory / "track.csv"]
    hydrophone_flags = ["--hydrophones", survey_directory / "hydrophones.csv"]
    result = run_cli("label", "clicks.zarr", *track_flags, *hydrophone_flags)
    assert "lie outside the track" in result.stdout
    assert "Range (m)" in run_cli("info", "clicks.zarr", "--plot", "clicks.png").stdout
    assert Path("clicks.png").read_bytes().startswith(PNG_SIGNATURE)

    assert (
        "are flagged" in run_cli("locate", run_directory, "clicks.zarr", "-o", "stored.csv").stdout
    )
    model_store = run_directory / "model.zarr"
    result = run_cli("locate", model_store, survey_directory / "audio", "-o", "estimates.csv")
    assert result.exit_status == 0
    estimates = pd.read_csv("estimates.csv")
    pd.testing.assert_frame_equal(pd.read_csv("stored.csv"), estimates)
    assert set(estimates) >= {
        "hydrophone",
        "time",
        "range_m",
        "range_low_m",
        "horizontal_range_m",
        "azimuth_deg",
        "flags",
    }

    distance_flags = ["--distance-table", "distances.csv"]
    assert run_cli("track", "estimates.csv", "-o", "tracked.csv", *distance_flags).exit_status == 0
    tracked_estimates = pd.read_csv("tracked.csv")
    assert set(tracked_estimates) == {*estimates, "click_train"}
    assert tracked_estimates.time.equals(estimates.time)
    assert pd.read_csv("distances.csv").Effort.unique() == pytest.approx([4 / 60])
    assert Path("tracked.png").read_bytes().startswith(PNG_SIGNATURE)

    assert "beats the baseline" in run_cli("info", run_directory).stdout
    assert "4.0 min" in run_cli("info", survey_directory).stdout


def test_locate_warns_about_intervals_of_single_whale_model(run_cli, clicks, click_store):
    whale_names = np.full(clicks.sizes["click"], "Moby", object)
    dc.train(clicks.assign(whale=("click", whale_names)), **SMALL_SETTINGS, run="run")
    result = run_cli("locate", "run", click_store, "-o", "e.csv")
    assert "intervals hold for the training whale" in result.stdout


@pytest.mark.slow
def test_train_on_cluster_matches_threaded_run(click_store, model, tmp_path):
    output_directory = tmp_path / "run"
    result = run_command(
        "train", click_store, "-o", output_directory, *TRAINING_FLAGS, "--workers", 2
    )
    assert result.exit_status == 0, result.stderr
    assert "Dashboard: http://127.0.0.1:" in result.stderr
    # Log lines start with HH:MM:SS, whereas warnings do not.
    assert all(line[:8].count(":") == 2 for line in result.stderr.splitlines())
    assert_allclose(dc.open_model(output_directory).atoms, model.atoms, atol=1e-5)
    scores = pd.read_csv(output_directory / "scores.csv")
    assert_allclose(scores.armse, dc.scores_table(model).armse, rtol=1e-3)
    assert "beats the baseline" in (output_directory / "report.html").read_text()


@pytest.mark.slow
def test_sweep_writes_table_figures_and_report(click_store, tmp_path):
    grid_flags = ["--mu", "1", "inf", "--pyramid", "lambda1", "1/2,1/2,1", "--cues"]
    result = run_command("sweep", click_store, "-o", tmp_path, *TRAINING_FLAGS, *grid_flags)
    assert result.exit_status == 0, result.stderr
    scores = pd.read_csv(tmp_path / "sweep.csv")
    assert len(scores.groupby(["mu", "pyramid"])) == 4
    file_names = {path.name for path in tmp_path.iterdir()}
    assert {"report.html", "experiment-1.png", "experiment-1.pdf"} <= file_names


def test_import_and_patches_report_counts(run_cli):
    np.savez("cut.npz", x=np.random.default_rng(0).standard_normal((5, 200)))
    import_flags = ["--variable", "waveform=x", "--sample-rate", 9e4]
    assert "5 clicks" in run_cli("import", "cut.npz", "-o", "c.zarr", *import_flags).stdout
    assert "365 patches will take" in run_cli("patches", "c.zarr", "-o", "p.zarr").stderr


def test_invalid_audio_file_gives_status_3(run_cli, tmp_path, run_directory):
    write_audio(tmp_path / "audio" / "good.wav", synthesize_click_audio([1, 2.3], 4))
    (tmp_path / "audio" / "bad.wav").touch()
    commands = [
        ("detect", "audio", "-o", "c.zarr"),
        ("locate", run_directory, "audio", "-o", "e.csv"),
    ]
    for _ in range(2):  # the second iteration reuses the outputs
        for arguments in commands:
            result = run_cli(*arguments)
            assert result.exit_status == 3
            assert "bad.wav: it is empty" in result.stderr
    assert len(pd.read_csv("e.csv")) == 2


def test_info_names_audio_missing_from_recordings_table(run_cli, tmp_path):
    write_audio(tmp_path / "audio" / "a.wav", synthesize_click_audio([], 1))
    Path("audio/recordings.csv").write_text("file,hydrophone\n./a.wav,H1\n")
    assert "omits" not in run_cli("info", "audio").stderr
    write_audio(tmp_path / "audio" / "later.wav", synthesize_click_audio([], 1))
    assert "later.wav" in run_cli("info", "audio").stderr
