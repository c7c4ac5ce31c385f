"""Read the simulator's optional track and profile, and draw the survey."""

import math

import numpy as np

from distcachalot.core.track import MAX_FIX_GAP_SECONDS, Track
from distcachalot.errors import InputError
from distcachalot.io.profiles import SoundSpeedSource, read_sound_speed_profile
from distcachalot.io.tables import TableSource
from distcachalot.io.track_tables import read_local_tracks
from distcachalot.settings import SurveySettings
from distcachalot.simulation.dives import MIN_CLICKING_DEPTH_METRES
from distcachalot.simulation.site import create_subtropical_profile
from distcachalot.simulation.survey import Survey

_MAX_TRACK_DISTANCE_METRES = 50_000.0
_TRAILING_SECONDS = 6.0  # after a replayed track, for its last clicks to arrive


def plan_survey(
    settings: SurveySettings, track: TableSource | None, sound_speed: SoundSpeedSource | None
) -> Survey:
    if sound_speed is None:
        profile = create_subtropical_profile()
    else:
        profile = read_sound_speed_profile(sound_speed)
    if track is None:
        return Survey.from_settings(settings, profile)
    track_name, whale_tracks, *_ = read_local_tracks(track)
    tracks = dict(whale_tracks)
    if len(tracks) < len(whale_tracks):
        raise InputError(
            f"In {track_name}, a whale's position jumps farther than it could swim. "
            "Give each whale its own name in a column 'whale'."
        )
    _check_tracks(tracks, track_name, settings.water_depth)
    if "minutes" not in settings.model_fields_set:
        last_fix_seconds = max(whale_track.times[-1] for whale_track in tracks.values())
        settings = settings.with_overrides(
            minutes=math.ceil(last_fix_seconds + _TRAILING_SECONDS) / 60
        )
    survey = Survey.from_settings(settings.with_overrides(whales=len(tracks)), profile, tracks)
    if not any(len(whale.emissions.times) for whale in survey.whales):
        raise InputError(
            f"No whale in {track_name} would click. A whale clicks below "
            f"{MIN_CLICKING_DEPTH_METRES:g} m, between fixes that are at most "
            f"{MAX_FIX_GAP_SECONDS:g} s apart."
        )
    return survey


def _check_tracks(tracks: dict[str, Track], track_name: str, water_depth: float) -> None:
    for whale, track in tracks.items():
        if len(track.times) < 2:
            raise InputError(
                f"{track_name} has one fix for whale {whale!r}; at least two are needed."
            )
    east, north, depths = np.concatenate([track.positions for track in tracks.values()]).T
    if depths.max() >= water_depth:
        raise InputError(
            f"{track_name} reaches a depth of {depths.max():g} m, but `water_depth` is "
            f"{water_depth:g} m."
        )
    distance = np.hypot(east, north).min()
    if distance > _MAX_TRACK_DISTANCE_METRES:
        raise InputError(
            f"{track_name} stays {distance / 1000:,.0f} km from the first hydrophone, which is at "
            "x = y = 0. Subtract an origin from x and y."
        )
