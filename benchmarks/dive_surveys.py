"""Test surveys of simulated whales on real dives. The dives and seeds are not used for tuning."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import distcachalot as dc
from benchmarks import data
from distcachalot.core.track import AXES, Track
from distcachalot.simulation.dives import find_clicking_fixes
from distcachalot.simulation.survey import FORAGING_RADIUS_METRES, GROUP_SPREAD_METRES

SCENARIOS: dict[str, dict[str, Any]] = {
    "Like AUTEC": {},
    "Three simultaneous whales": {"group_size": 3},
    "2,250 m deep, soft seabed": {"water_depth": 2250, "seabed_echo": 0.5},
    "Mid-water mooring": {"hydrophone_height": 600},
    "Seabed slope of 1.5°": {"seabed_slope": 1.5},
}
MATCH_TOLERANCE_SECONDS = 0.008
_FIRST_SEED = 6000
_DIVES_PER_SURVEY = 12  # the profile error is drawn once per survey
_EXCERPT_SECONDS = 150
_GROUP_GAP_SECONDS = 10


def read_dives() -> list[pd.DataFrame]:
    """Return the fixes of each real dive."""
    fixes = pd.read_csv(data.require_path(data.DIVES_PATH, "--dives"))
    return [dive for _, dive in fixes.groupby("dive")]


def simulate_scenario(name: str) -> Iterator[Path]:
    """Yield the directory of each survey of a scenario. There is one whale per dive."""
    scenario_index = list(SCENARIOS).index(name)
    settings = SCENARIOS[name]
    dives = read_dives()
    group_size = settings.get("group_size", 1)
    dives = dives[: len(dives) // group_size * group_size]
    for survey_index, start in enumerate(range(0, len(dives), _DIVES_PER_SURVEY)):
        seed = _FIRST_SEED + 100 * scenario_index + survey_index
        survey_dives = dives[start : start + _DIVES_PER_SURVEY]
        track = arrange_dives(survey_dives, group_size, _EXCERPT_SECONDS, seed)
        directory = data.WORK_DIRECTORY / f"dives-{seed}"
        dc.simulate(directory, track=track, seed=seed, hydrophones=3, **settings)
        yield directory


def match_true_clicks(
    detections: pd.DataFrame, directory: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the true clicks of a survey, and `detections` joined with the nearest true click.

    The joined columns are NaN where no true click is within `MATCH_TOLERANCE_SECONDS`.
    """
    true_clicks = pd.read_csv(directory / "true_clicks.csv", parse_dates=["time"])
    true_clicks = true_clicks.sort_values("time")
    true_clicks["time"] = true_clicks.time.to_numpy("M8[ns]")
    matches = pd.merge_asof(
        detections.astype({"hydrophone": true_clicks.hydrophone.dtype}).sort_values("time"),
        true_clicks,
        on="time",
        by="hydrophone",
        direction="nearest",
        tolerance=pd.Timedelta(MATCH_TOLERANCE_SECONDS, "s"),
    )
    return true_clicks, matches


def arrange_dives(
    dives: list[pd.DataFrame], group_size: int, excerpt_seconds: float, seed: int
) -> pd.DataFrame:
    """Return a track table with a randomly translated and rotated excerpt of each dive.

    Horizontal positions are computed as complex values x + iy.
    """
    rng = np.random.default_rng(seed)
    slot_seconds = excerpt_seconds + _GROUP_GAP_SECONDS
    excerpts = []
    for index, dive in enumerate(dives):
        if index % group_size == 0:
            radius = FORAGING_RADIUS_METRES * np.sqrt(rng.random())
            group_center = radius * _sample_rotation(rng)
        fixes = _sample_excerpt(dive, excerpt_seconds, rng)
        group_offset = complex(*rng.normal(0, GROUP_SPREAD_METRES, 2))
        start_position = group_center + group_offset if group_size > 1 else group_center
        positions = (fixes.x + 1j * fixes.y).to_numpy()
        positions = start_position + (positions - positions[0]) * _sample_rotation(rng)
        times = fixes.time - fixes.time.min() + index // group_size * slot_seconds
        whale = fixes.dive + f"-{index}"  # a dive can be used more than once
        excerpt = fixes.assign(whale=whale, time=times, x=positions.real, y=positions.imag)
        excerpts.append(excerpt)
    return pd.concat(excerpts)


def _sample_rotation(rng: np.random.Generator) -> complex:
    return np.exp(2j * np.pi * rng.random())


def _sample_excerpt(dive: pd.DataFrame, seconds: float, rng: np.random.Generator) -> pd.DataFrame:
    """Return the fixes of a random interval within the part of `dive` that has clicks."""
    track = Track(dive.time.to_numpy(), dive[AXES].to_numpy())
    clicking_times = track.times[find_clicking_fixes(track)]
    start_time = rng.uniform(clicking_times[0], clicking_times[-1] - seconds)
    return dive[dive.time.between(start_time, start_time + seconds)]
