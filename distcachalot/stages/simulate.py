"""Simulate a survey."""

from typing import Any

from distcachalot.caching.overwrite import check_overwrite
from distcachalot.execution.survey_writing import get_survey_output, write_survey
from distcachalot.io.paths import Location, as_path, select_locations
from distcachalot.io.profiles import SoundSpeedSource
from distcachalot.io.survey_inputs import plan_survey
from distcachalot.io.tables import TableSource
from distcachalot.settings import SurveySettings


def simulate(
    folder: Location,
    settings: SurveySettings | None = None,
    *,
    track: TableSource | None = None,
    sound_speed: SoundSpeedSource | None = None,
    overwrite: bool = False,
    **overrides: Any,
) -> None:
    """Write a simulated survey and its ground truth.

    The files are ``audio/*.wav``, ``recordings.csv``, ``hydrophones.csv``, ``profile.csv``,
    ``track.csv``, ``true_clicks.csv``, and ``survey.json``, which lists them.

    Parameters
    ----------
    folder : str or path-like
        Output directory. A repeated call resumes.
    settings : SurveySettings, optional
        Settings to use instead of the defaults.
    track : str, path-like or pandas.DataFrame, optional
        Columns time, x, y, depth and optionally whale, to replay instead of simulating dives. The
        survey starts at its first fix, and it sets `whales` and the default of `minutes`.
    sound_speed : float, str, path-like or pandas.DataFrame, optional
        Any source of `read_sound_speed_profile`. By default a subtropical profile.
    overwrite : bool, default False
        Replace a survey that was simulated from other inputs. Other files are never replaced.
    **overrides
        Settings by name, which take precedence over `settings`.

    Other Parameters
    ----------------
    whales : int, default 10
        Number of whales.
    minutes : float, default 20.0
        Duration of the survey, in minutes.
    seed : int, default 0
        Seed of the whales, their tracks and the noise.
    hydrophones : int, default 5
        Number of hydrophones.
    group_size : int, default 1
        Number of whales that click simultaneously. The groups click in sequence.
    together : bool, default False
        Put all whales in one group.
    water_depth : float, default 1550.0
        Water depth at the first hydrophone, in metres.
    hydrophone_height : float, default 5.0
        Height of the hydrophones above the seabed, in metres.
    seabed_slope : float, default 0.5
        Slope of the seabed in degrees. The written tables omit it.
    profile_error : float, default 4.0
        Typical difference near the surface between the true profile and profile.csv, in m/s.
    noise_db : float, default 0.0
        Noise level in dB, relative to a quiet day on the AUTEC range.
    surface_echo : float, default 1.0
        Amplitude of a surface reflection, relative to that on the AUTEC range.
    seabed_echo : float, default 1.0
        Amplitude of a seabed reflection, relative to that on the AUTEC range.
    sample_rate : int, default 48000
        Sample rate of the recordings, in Hz.

    Raises
    ------
    InputError
        If the track cannot be replayed, or if `folder` holds other files with those names.
    """
    survey = plan_survey(SurveySettings.from_overrides(settings, **overrides), track, sound_speed)
    output = get_survey_output(survey, as_path(folder))
    if not check_overwrite(output, overwrite, select_locations(track, sound_speed)):
        write_survey(survey, output)
