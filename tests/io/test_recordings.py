import numpy as np
import pandas as pd
import pytest

import distcachalot as dc
from tests.helpers import synthesize_click_audio, write_audio


def write_noise(path):
    return write_audio(path, synthesize_click_audio([], 1))


def test_hydrophone_is_named_by_file_directory_and_channel(tmp_path):
    write_noise(tmp_path / "east" / "20240601_120000.WAV")
    write_audio(tmp_path / "pair_20240601_120000.flac", np.zeros((100, 2)))
    (tmp_path / "east" / "._20240601_120000.WAV").write_bytes(b"macOS metadata")
    deployment = dc.find_recordings(tmp_path)
    channels = [(recording.hydrophone, recording.channel) for recording in deployment.recordings]
    assert channels == [("east", 1), ("pair-1", 1), ("pair-2", 2)]
    assert not deployment.faults
    assert not deployment.tables


def test_table_sets_hydrophone_channel_and_start(tmp_path):
    audio = np.column_stack([synthesize_click_audio([], 2), synthesize_click_audio([1], 2)])
    write_audio(tmp_path / "audio" / "a.wav", audio)
    (tmp_path / "list.csv").write_text(
        "File;Hydrophone;Start;Channel\naudio\\a.wav;007;2024-06-01 12:00:00,5;2\n"
    )
    clicks = dc.detect(tmp_path / "list.csv")
    assert clicks.hydrophone.values.tolist() == ["007"]
    time_error = clicks.time.values[0] - np.datetime64("2024-06-01T12:00:01.5")
    assert abs(time_error) < np.timedelta64(200, "us")


def test_deployment_lists_the_tables_that_were_read(tmp_path):
    audio_path = write_noise(tmp_path / "site" / "a.wav")
    directory_table = tmp_path / "site" / "recordings.csv"
    directory_table.write_text("file,hydrophone\na.wav,H1\nmissing.wav,H2\n")
    write_noise(tmp_path / "b.wav")
    explicit_table = tmp_path / "list.tsv"
    explicit_table.write_text("file\thydrophone\nb.wav\tH3\n")
    deployment = dc.find_recordings([tmp_path / "site", explicit_table, directory_table])
    assert list(map(str, deployment.tables)) == [str(directory_table), str(explicit_table)]
    assert deployment.faults == {str(tmp_path / "site" / "missing.wav"): "it does not exist"}
    assert deployment.exclude_files({str(audio_path): "it is empty"}).tables == deployment.tables


@pytest.mark.parametrize(
    "start",
    ["2024-06-01T12:00:00.000", "2024-06-01 12:00", "20240601_120000", "13/06/2024 2:00 PM"],
)
def test_time_zone_requires_utc_offsets_in_table(tmp_path, start):
    write_noise(tmp_path / "a.wav")
    (tmp_path / "recordings.csv").write_text(f"file,hydrophone,start\na.wav,H1,{start}\n")
    with pytest.raises(dc.InputError, match=r"line 2.*has no UTC offset"):
        dc.find_recordings(tmp_path, time_zone="+02:00")


@pytest.mark.parametrize(
    "start", ["2024-06-01T10:00:00Z", "2024-06-01 12:00+02:00", "2024-06-01 09:00:00 -0100", ""]
)
def test_time_zone_does_not_override_utc_offsets_in_table(tmp_path, start):
    write_noise(tmp_path / "20240601_120000.wav")
    (tmp_path / "recordings.csv").write_text(
        f"file,hydrophone,start\n20240601_120000.wav,H1,{start}\n"
    )
    (recording,) = dc.find_recordings(tmp_path, time_zone="Europe/Paris").recordings
    assert pd.Timestamp(recording.start) == pd.Timestamp("2024-06-01 10:00")
