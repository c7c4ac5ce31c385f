"""Invalid input gives one error line and exit status 2, and modifies no file."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from distcachalot.caching.locks import lock_output
from tests.helpers import run_command, synthesize_click_audio, write_audio


def read_directory_contents(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("command_line", "phrase"),
    [
        ("detect nothing.wav -o c.zarr", "nothing.wav does not exist"),
        ("detect noise.wav -o c.zarr", "No clicks were found"),
        ("detect nan.wav -o c.zarr", "NaN"),
        ("detect noise.wav -o c.zarr --time-zone Mars", "got 'Mars'"),
        ("detect noise.wav -o nan.wav --overwrite", "not a distcachalot store"),
        ("train noise.wav -o run", "not a distcachalot store"),
        ("train CLICKS -o run --atoms 0", "got '0'"),
        ("train CLICKS -o run --atom 3", "--atom"),
        ("train CLICKS -o run --patch-length 4000", "longer than the clicks"),
        ("train CLICKS -o run --config typo.toml", "Did you mean 'atoms'"),
        ("sweep CLICKS -o run --mu 1 x", "got 'x'"),
        ("locate CLICKS noise.wav -o e.csv", "holds clicks, not the model"),
        ("locate RUN CLICKS -o typo.toml", "--overwrite"),
        ("track typo.toml -o t.csv", "has no column"),
    ],
)
def test_invalid_input_gives_one_error_and_modifies_no_file(
    run_cli, tmp_path, click_store, run_directory, command_line, phrase
):
    write_audio(tmp_path / "noise.wav", synthesize_click_audio([], 1))
    write_audio(tmp_path / "nan.wav", np.full(9000, np.nan), subtype="FLOAT")
    Path("typo.toml").write_text("atmos = 3")
    original_contents = read_directory_contents(tmp_path)
    placeholder_paths = {"CLICKS": click_store, "RUN": run_directory}
    arguments = [placeholder_paths.get(token, token) for token in command_line.split()]
    run_cli(*arguments).assert_input_error(phrase)
    assert read_directory_contents(tmp_path) == original_contents


def test_invalid_input_in_subprocess_gives_one_error(tmp_path):
    result = run_command("detect", "nothing.wav", "-o", "c.zarr", cwd=tmp_path)
    result.assert_input_error("nothing.wav does not exist")
    assert not any(tmp_path.iterdir())


def test_locate_rejects_swapped_arguments(run_cli, run_directory, click_store):
    result = run_cli("locate", click_store, run_directory, "-o", "e.csv")
    result.assert_input_error("must be the first argument")


def test_track_rejects_modified_estimates_and_png_output(run_cli, run_directory, click_store):
    run_cli("locate", run_directory, click_store, "-o", "e.csv")
    run_cli("track", "e.csv", "-o", "t.png").assert_input_error("Two outputs")

    estimates = pd.read_csv("e.csv")
    estimates.replace("H1", "North").to_csv("e.csv", index=False)
    result = run_cli("track", "e.csv", "-o", "t.csv", "--distance-table", "d.csv")
    result.assert_input_error("'North'")

    truncated_times = estimates.time.str[: len("YYYY-MM-DDTHH:MM")]
    estimates.assign(time=truncated_times).to_csv("e.csv", index=False)
    run_cli("track", "e.csv", "-o", "t.csv").assert_input_error("e.csv, line 3", "rounded")
    assert not Path("t.csv").exists()


@pytest.mark.parametrize("file_name", ["plot.png", "plot.pdf", "plot.svg"])
def test_plot_requires_overwrite_only_for_user_file(run_cli, click_store, file_name):
    arguments = ["info", click_store, "--plot", file_name]
    Path(file_name).write_text("user content")
    run_cli(*arguments).assert_input_error("--overwrite")
    assert Path(file_name).read_text() == "user content"
    assert run_cli(*arguments, "--overwrite").exit_status == 0
    assert run_cli(*arguments).exit_status == 0


def test_train_rejects_locked_output(click_store, tmp_path):
    with lock_output(tmp_path / "run"):
        result = run_command("train", click_store, "-o", tmp_path / "run")
    result.assert_input_error("Another run is writing")


@pytest.mark.parametrize(
    ("module_name", "command_line", "extra_name"),
    [
        ("dask_jobqueue", "demo --cluster slurm", "cluster"),
    ],
)
def test_missing_dependency_error_names_extra(
    run_cli, monkeypatch, module_name, command_line, extra_name
):
    monkeypatch.setitem(sys.modules, module_name, None)
    run_cli(*command_line.split()).assert_input_error(f"distcachalot[{extra_name}]")
