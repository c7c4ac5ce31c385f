"""Write a simulated survey as audio files and input tables, with its ground truth."""

import io
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile
from upath import UPath

from distcachalot.caching.file_output import FileOutput
from distcachalot.caching.fingerprints import compute_survey_fingerprint
from distcachalot.core.track import AXES
from distcachalot.execution.graph import TaskGraph
from distcachalot.execution.progress import track_progress
from distcachalot.io.paths import write_atomically
from distcachalot.io.table_writing import write_table
from distcachalot.propagation.eigenrays import ALL_PATHS
from distcachalot.simulation.audio import FULL_SCALE_DB, render_audio
from distcachalot.simulation.survey import Survey

_START_TIME = pd.Timestamp("2024-06-01T12:00:00")
_FILE_SECONDS = 120
_TABLE_NAMES = ("recordings.csv", "hydrophones.csv", "profile.csv", "track.csv", "true_clicks.csv")


class _AudioFile(NamedTuple):
    hydrophone_index: int
    start: int  # samples from the start of the survey
    stop: int
    start_time: pd.Timestamp

    @property
    def hydrophone(self) -> str:
        return _get_hydrophone_name(self.hydrophone_index)

    @property
    def name(self) -> str:
        return f"audio/{self.hydrophone}_{self.start_time:%Y%m%d_%H%M%S}.wav"


def get_survey_output(survey: Survey, directory: UPath) -> FileOutput:
    """Real recordings and tables can have the same names, so foreign files are never replaced."""
    names = (*(file.name for file in _list_audio_files(survey)), *_TABLE_NAMES)
    fingerprint = compute_survey_fingerprint(survey)
    return FileOutput(directory / "survey.json", names, fingerprint, protects_foreign_files=True)


def write_survey(survey: Survey, output: FileOutput) -> None:
    """Write the files, keeping the audio that is up to date or that an interrupted run staged."""
    audio_files, missing_names = _list_audio_files(survey), set(output.list_missing_names())
    graph = TaskGraph()
    survey_task = graph.add_value("survey", survey)
    for file in audio_files:
        if file.name in missing_names:
            path = output.get_staging_path(file.name)
            graph.add_output("simulate", _write_audio_file, survey_task, file, path)
    with track_progress("Simulating", len(audio_files), "files") as progress:
        graph.compute_outputs(progress)
    recordings = [(file.name, file.hydrophone, file.start_time) for file in audio_files]
    profile = survey.site.reported_profile
    tables = (
        pd.DataFrame(recordings, columns=["file", "hydrophone", "start"]),
        _build_hydrophone_table(survey),
        pd.DataFrame({"depth": profile.depths, "sound_speed": profile.speeds}),
        _build_track_table(survey),
        _build_true_click_table(survey),
    )
    for name, table in zip(_TABLE_NAMES, tables, strict=True):
        write_table(table, output.get_staging_path(name))
    output.commit_staged_files(survey.settings.to_json())


def _get_hydrophone_name(index: int) -> str:
    return f"H{index + 1}"


def _list_audio_files(survey: Survey) -> list[_AudioFile]:
    rate = survey.settings.sample_rate
    sample_count, file_length = round(60 * survey.settings.minutes * rate), _FILE_SECONDS * rate
    return [
        _AudioFile(
            hydrophone_index,
            start,
            min(start + file_length, sample_count),
            _START_TIME + pd.Timedelta(seconds=start // rate),
        )
        for hydrophone_index in range(survey.settings.hydrophones)
        for start in range(0, sample_count, file_length)
    ]


def _write_audio_file(survey: Survey, file: _AudioFile, path: UPath) -> None:
    audio = render_audio(survey, file.hydrophone_index, file.start, file.stop)
    samples = np.rint(audio * 2**15).clip(max=2**15 - 1).astype(np.int16)
    content = io.BytesIO()
    soundfile.write(content, samples, survey.settings.sample_rate, format="WAV")
    write_atomically(path, content.getbuffer())


def _to_timestamps(seconds: np.ndarray) -> pd.DatetimeIndex:
    return _START_TIME + pd.to_timedelta(seconds, unit="s")


def _build_hydrophone_table(survey: Survey) -> pd.DataFrame:
    table = pd.DataFrame(survey.site.hydrophones, columns=AXES)
    table.insert(0, "hydrophone", table.index.map(_get_hydrophone_name))
    return table.assign(
        water_depth=survey.site.reported_water_depths, sensitivity_db=-FULL_SCALE_DB
    )


def _build_track_table(survey: Survey) -> pd.DataFrame:
    tables = []
    for whale in survey.whales:
        table = pd.DataFrame(whale.track.positions.round(2), columns=AXES)
        table.insert(0, "time", _to_timestamps(whale.track.times))
        tables.append(table.assign(whale=whale.name))
    return pd.concat(tables)


def _build_true_click_table(survey: Survey) -> pd.DataFrame:
    """List the clicks outside buzzes that reach a hydrophone by the direct path."""
    graph = TaskGraph()
    survey_task = graph.add_value("survey", survey)
    for hydrophone_index in range(survey.settings.hydrophones):
        graph.add_output("list-true-clicks", _list_hydrophone_clicks, survey_task, hydrophone_index)
    return pd.concat(graph.compute_outputs()).sort_values(["hydrophone", "time"])


def _list_hydrophone_clicks(survey: Survey, hydrophone_index: int) -> pd.DataFrame:
    tables = []
    for whale in survey.whales:
        emission_times = whale.emissions.times[~whale.emissions.is_buzz]
        positions = whale.emissions.positions[~whale.emissions.is_buzz]
        rays = survey.site.trace_paths(hydrophone_index, positions)
        travel_times = dict(zip(ALL_PATHS, rays.travel_times[..., 0], strict=True))
        arrival_times = emission_times + travel_times["D"]
        receivers = np.tile(survey.site.hydrophones[hydrophone_index], (len(positions), 1))
        labels = whale.track.compute_labels(emission_times, receivers)
        table = pd.DataFrame(
            {
                "hydrophone": _get_hydrophone_name(hydrophone_index),
                "time": _to_timestamps(arrival_times),
                "whale": whale.name,
                **{target: values.round(2) for target, values in labels.items()},
                "echo_delay": (travel_times["S"] - travel_times["D"]).round(5),
                "depth": positions[:, 2].round(2),
            }
        )
        tables.append(table[arrival_times < 60 * survey.settings.minutes])
    return pd.concat(tables)
