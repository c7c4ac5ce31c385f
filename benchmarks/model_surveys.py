"""Surveys on real dives for training and testing models. No dive or seed was used in tuning."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import distcachalot as dc
from benchmarks import data
from benchmarks.dive_surveys import arrange_dives, match_true_clicks, read_dives

# The dives of the other four tagged whales were used in tuning.
_TRAINING_WHALES = ("W002", "W004", "W006")
_TEST_WHALES = ("W008", "W009", "W010", "W011", "W012")
_FIRST_SEED = 8000
_MIN_SEABED_CLEARANCE_METRES = 60
_FAR_RANGES_METRES = (5000, 8000)
_FAINT_ECHOES = {"seabed_echo": 0.25, "surface_echo": 0.6}


class SurveyPlan(NamedTuple):
    tagged_whales: tuple[str, ...]
    whale_count: int
    seconds_per_whale: float
    settings: dict[str, Any]


SURVEYS = {
    "training": SurveyPlan(_TRAINING_WHALES, 30, 70, {"hydrophones": 5}),
    "test": SurveyPlan(_TEST_WHALES, 26, 140, {"hydrophones": 3}),
    "three-whales": SurveyPlan(_TEST_WHALES, 24, 120, {"hydrophones": 5, "group_size": 3}),
    "shallower": SurveyPlan(_TEST_WHALES, 26, 50, {"hydrophones": 3, "water_depth": 1200}),
    "deeper": SurveyPlan(_TEST_WHALES, 26, 50, {"hydrophones": 3, "water_depth": 2250}),
    "far": SurveyPlan(_TEST_WHALES, 12, 60, {"hydrophones": 1}),
    "noisier": SurveyPlan(_TEST_WHALES, 26, 50, {"hydrophones": 2, "noise_db": 6}),
    "faint-training": SurveyPlan(_TRAINING_WHALES, 30, 70, {"hydrophones": 3, **_FAINT_ECHOES}),
    "faint-test": SurveyPlan(_TEST_WHALES, 26, 70, {"hydrophones": 3, **_FAINT_ECHOES}),
}


@cache
def prepare_survey(name: str) -> Path:
    """Return the directory of a cached survey, with its unlabelled clicks in clicks.zarr."""
    plan, seed = SURVEYS[name], _FIRST_SEED + list(SURVEYS).index(name)
    max_depth = dc.SurveySettings(**plan.settings).water_depth - _MIN_SEABED_CLEARANCE_METRES
    dives = [
        dive
        for dive in read_dives()
        if dive.whale.iloc[0] in plan.tagged_whales and dive.depth.max() < max_depth
    ]
    dives = [dives[index % len(dives)] for index in range(plan.whale_count)]
    track = arrange_dives(dives, plan.settings.get("group_size", 1), plan.seconds_per_whale, seed)
    if name == "far":
        by_whale = track.groupby("whale", sort=False)
        ranges = np.linspace(*_FAR_RANGES_METRES, plan.whale_count)[by_whale.ngroup().to_numpy()]
        track["x"] += ranges - by_whale.x.transform("mean")
        track["y"] -= by_whale.y.transform("mean")
    directory = data.WORK_DIRECTORY / f"model-{name}"
    dc.simulate(directory, track=track.drop(columns="dive"), seed=seed, **plan.settings)
    dc.detect(directory, store=directory / "clicks.zarr")
    return directory


def get_site(directory: Path) -> dict[str, Path]:
    """Return the keywords that describe the site of a survey, as its user knows it."""
    return {"hydrophones": directory / "hydrophones.csv", "sound_speed": directory / "profile.csv"}


def join_truth(estimates: pd.DataFrame, directory: Path) -> pd.DataFrame:
    """Return the rows of a table of estimates that are true clicks, with their true values."""
    times = pd.to_datetime(estimates.time, utc=True).to_numpy("M8[ns]")
    _, matches = match_true_clicks(estimates.assign(time=times), directory)
    return matches.dropna(subset="whale")
