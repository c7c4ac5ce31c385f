import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import distcachalot as dc
from tests.helpers import synthesize_click_audio, write_audio
from tests.io.pick_files import (
    OLD_TABLE,
    build_click_rows,
    write_binary_file,
    write_database,
    write_lines,
)

AUDIO_FILE_NAMES = ("A_20240601_120000.wav", "A_20240601_120100.wav")  # 5 s each
ONSETS_SECONDS = ([1, 2.3], [2, 3.7])
# The picks are 3 ms after the first onset of each file.
PICK_TIMES = pd.to_datetime(["2024-06-01 12:00:01.003", "2024-06-01 12:01:02.003"])
PICK_SECONDS = (1.003, 62.003)
PICK_IDS = (101, 102)
RAVEN_HEADER = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"
)


@pytest.fixture
def audio_directory(tmp_path):
    for file_name, onsets in zip(AUDIO_FILE_NAMES, ONSETS_SECONDS, strict=True):
        write_audio(tmp_path / "audio" / file_name, synthesize_click_audio(onsets, 5))
    return tmp_path / "audio"


def write_csv_table(directory):
    path = directory / "picks.csv"
    pd.DataFrame({"hydrophone": "A", "time": PICK_TIMES, "id": PICK_IDS}).to_csv(path, index=False)
    return path


def write_raven_table(directory):
    rows = [
        f"{pick_id}\t{view} 1\t1\t{begin_seconds}\t{begin_seconds + 0.1}\t0\t9000"
        for pick_id, begin_seconds in zip(PICK_IDS, (0.95, 6.95), strict=True)
        for view in "WS"
    ]
    path = directory / "picks.txt"
    path.write_text("\n".join([RAVEN_HEADER, *rows]))
    return path


def write_raven_table_with_offsets(directory):
    rows = [
        f"{pick_id}\tW 1\t1\t{pick_id}\t{pick_id}.1\t0\t9\tD:\\a\\{file_name}\t{offset}"
        for pick_id, file_name, offset in zip(PICK_IDS, AUDIO_FILE_NAMES, (0.95, 1.95), strict=True)
    ]
    path = directory / "picks.txt"
    path.write_text("\n".join([RAVEN_HEADER + "\tBegin Path\tFile Offset (s)", *rows]))
    return path


def write_workbook(directory):
    path = directory / "picks.xlsx"
    pd.DataFrame({"hydrophone": "A", "time": PICK_TIMES, "id": PICK_IDS}).to_excel(path)
    return directory


def write_table_of_file_seconds(directory):
    rows = zip(PICK_IDS, AUDIO_FILE_NAMES, (1.003, 2.003), strict=True)
    return write_lines(directory / "picks.csv", ("id", "file", "time"), *rows, separator=",")


def write_table_of_file_boxes(directory):
    rows = zip(PICK_IDS, AUDIO_FILE_NAMES, (0.9, 1.9), (1.1, 2.1), strict=True)
    return write_lines(directory / "picks.tsv", ("id", "Filename", "Start (s)", "End (s)"), *rows)


def write_pamguard_binary(directory):
    return write_binary_file(directory / "clicks.pgdf", PICK_SECONDS)


def write_pamguard_database(directory):
    tables = {OLD_TABLE: build_click_rows(PICK_SECONDS)}
    return write_database(directory / "events.sqlite3", **tables)


@pytest.mark.parametrize(
    "write_picks",
    [
        write_csv_table,
        write_workbook,
        write_table_of_file_seconds,
        write_table_of_file_boxes,
        write_raven_table,
        write_raven_table_with_offsets,
        write_pamguard_binary,
        write_pamguard_database,
    ],
)
def test_picked_waveforms_equal_detected_waveforms(audio_directory, tmp_path, write_picks):
    picked_clicks = dc.detect(audio_directory, picks=write_picks(tmp_path))
    assert picked_clicks.pick.values.tolist() == ["101", "102"]
    assert_array_equal(picked_clicks.waveform, dc.detect(audio_directory).waveform[[0, 2]])


def test_audacity_labels_are_matched_by_file_name(audio_directory, tmp_path):
    label_path = tmp_path / AUDIO_FILE_NAMES[1].replace(".wav", ".txt")
    label_path.write_text("1,95\t2,05\tclick\n\\\t100,0\t9000,0\n3,701\t3,701\n")
    picked_clicks = dc.detect(audio_directory, picks=label_path)
    assert_array_equal(picked_clicks.waveform, dc.detect(audio_directory).waveform[2:])


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("empty.txt", RAVEN_HEADER + "\n", "no picks"),
        ("late.csv", "hydrophone,time\nA,2024-06-01T14:00:01\n", "time zone"),
        ("labels.txt", "1.0\t1.1\tclick\n", "does not identify its recording"),
    ],
    ids=["no rows", "outside the recordings", "ambiguous recording"],
)
def test_unmatched_table_raises_input_error(audio_directory, tmp_path, file_name, text, message):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(dc.InputError, match=f"{file_name}.*{message}"):
        dc.detect(audio_directory, picks=tmp_path / file_name)


def test_truncated_pamguard_binary_raises_input_error(audio_directory, tmp_path):
    path = write_pamguard_binary(tmp_path)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(dc.InputError, match=f"{path.name}.*truncated"):
        dc.detect(audio_directory, picks=path)


def test_pick_between_recordings_is_excluded_and_logged(audio_directory, tmp_path, caplog):
    times = [PICK_TIMES[0], np.datetime64("2024-06-01T12:00:30")]
    pd.DataFrame({"hydrophone": "A", "time": times}).to_csv(tmp_path / "picks.csv")
    assert dc.detect(audio_directory, picks=tmp_path / "picks.csv").sizes["click"] == 1
    assert "1 pick was omitted: 1 outside" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "channel,time\n2,2024-06-01T12:00:01\n",
        "hydrophone,channel,time\nA,2,2024-06-01T12:00:01\n",
        f"file,channel,time\n{AUDIO_FILE_NAMES[0]},2,1.0\n",
    ],
    ids=["channel", "recorder and channel", "file and channel"],
)
def test_channel_column_selects_hydrophone(tmp_path, text):
    audio = np.column_stack([synthesize_click_audio([1], 2, seed=seed) for seed in (0, 1)])
    audio_path = write_audio(tmp_path / AUDIO_FILE_NAMES[0], audio)
    (tmp_path / "picks.csv").write_text(text)
    assert dc.detect(audio_path, picks=tmp_path / "picks.csv").hydrophone.values.tolist() == ["A-2"]
    (tmp_path / "picks.csv").write_text(text.replace("2,", "0,"))
    with pytest.raises(dc.InputError, match=r"line 2.*at least 1"):
        dc.detect(audio_path, picks=tmp_path / "picks.csv")


def test_seconds_beside_file_column_can_count_from_second_zero(tmp_path):
    write_audio(tmp_path / "a.wav", synthesize_click_audio([1], 2))
    (tmp_path / "recordings.csv").write_text("file,hydrophone,start\na.wav,A,60\n")
    (tmp_path / "picks.csv").write_text("hydrophone,time,file\nA,61,a.wav\n")
    assert dc.detect(tmp_path, picks=tmp_path).has_impulse.values.tolist() == [True]
