"""Fixtures that several test modules use."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import distcachalot as dc
from distcachalot.cli import main
from tests.helpers import SMALL_SETTINGS, CommandResult, create_straight_track, detect_and_label

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session")
def real_data_directory():
    """Return the directory of real recordings, or skip the test if it does not exist."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"The directory of real recordings, {directory}, does not exist.")
    return directory


@pytest.fixture(scope="session")
def survey_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("survey")
    dc.simulate(directory, whales=8, minutes=4, hydrophones=3, seed=11)
    return directory


@pytest.fixture
def track_table(survey_directory):
    return pd.read_csv(survey_directory / "track.csv", parse_dates=["time"])


@pytest.fixture
def hydrophone_table(survey_directory):
    return pd.read_csv(survey_directory / "hydrophones.csv")


@pytest.fixture(scope="session")
def three_whale_survey(tmp_path_factory):
    """Return a survey directory, with clicks.zarr, of three whales that click simultaneously."""
    directory = tmp_path_factory.mktemp("three_whales")
    tracks = [
        create_straight_track(x, depth, 90, whale=f"W{index}")
        for index, (x, depth) in enumerate([(900, 750), (2000, 600), (-3000, 850)])
    ]
    dc.simulate(directory, track=pd.concat(tracks), hydrophones=1, seed=21)
    dc.detect(directory, store=directory / "clicks.zarr")
    return directory


@pytest.fixture(scope="session")
def click_store(survey_directory):
    store_path = survey_directory / "clicks.zarr"
    clicks = detect_and_label(survey_directory, hydrophones=survey_directory / "hydrophones.csv")
    dc.save_clicks(clicks, store_path)
    return store_path


@pytest.fixture(name="clicks")
def open_survey_clicks(click_store):
    return dc.open_clicks(click_store)


@pytest.fixture(scope="session")
def run_directory(click_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    dc.train(dc.open_clicks(click_store), **SMALL_SETTINGS, run=directory)
    return directory


@pytest.fixture(name="model")
def open_trained_model(run_directory):
    return dc.open_model(run_directory)


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs the command line in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run_in_process(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return CommandResult(status, captured.out, captured.err)

    return run_in_process


@pytest.fixture
def browser_page():
    """Open a page in headless Chromium, or skip the test if Chromium is not installed."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not installed.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=executable, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser.new_page(viewport={"width": 1100, "height": 900})
        browser.close()
