"""The columns of a recordings table."""

import numpy as np
import pandas as pd
import pytest

import distcachalot as dc
from tests.helpers import get_click_seconds, synthesize_click_audio, write_audio


def write_table(directory, file_name="a.wav", **columns):
    """Write a table for a file that has a click at 0.3 s on channel 1, and 0.6 s on channel 2."""
    channels = [synthesize_click_audio([onset], 1) for onset in (0.3, 0.6)]
    write_audio(directory / file_name, np.column_stack(channels))
    rows = [{"File name": file_name, "Hydrophone ID": "A"} | columns]
    pd.DataFrame(rows).to_csv(directory / "recordings.csv", index=False)
    return directory


@pytest.mark.parametrize(
    "columns",
    [
        {"Start date": "2024-06-13 12:00:00"},
        {"Start date": "13/06/2024", "Start time": "12:00:00"},
        {"Start (UTC+2)": "2024-06-13 14:00:00"},
    ],
    ids=str,
)
def test_usual_headings_give_channel_and_start(tmp_path, columns, caplog):
    clicks = dc.detect(write_table(tmp_path, **columns, **{"Channel No": 2, "Gain": "high"}))
    assert get_click_seconds(clicks, "2024-06-13T12:00") == pytest.approx([0.6], abs=0.001)
    assert "not used: 'Gain'." in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"start": 45456.5}, "day number"), ({"Start date": "2024-06-13"}, "no time of day")],
    ids=str,
)
def test_incomplete_start_is_refused(tmp_path, columns, message):
    with pytest.raises(dc.InputError, match=message):
        dc.find_recordings(write_table(tmp_path, **columns))


def test_column_of_days_leaves_start_to_file_name(tmp_path, caplog):
    clicks = dc.detect(write_table(tmp_path, "a_20240613_120000.wav", Date="2024-06-13"))
    assert get_click_seconds(clicks, "2024-06-13T12:00") == pytest.approx([0.3], abs=0.001)
    assert "not used: 'Date'." in caplog.text


def test_workbook_lists_recordings(tmp_path):
    table = pd.read_csv(write_table(tmp_path, start=43200) / "recordings.csv")
    table.to_excel(tmp_path / "files.xlsx")
    clicks = dc.detect(tmp_path / "files.xlsx")
    assert get_click_seconds(clicks) == pytest.approx([43200.3], abs=0.001)


def test_fill_value_is_no_clock_offset(tmp_path):
    hydrophones = pd.DataFrame([{"hydrophone": "A", "clock_offset_s": -9999, "sensitivity": -9999}])
    clicks = dc.detect(write_table(tmp_path), hydrophones=hydrophones)
    assert get_click_seconds(clicks) == pytest.approx([0.3], abs=0.001)
    assert clicks.sensitivity.isnull().all()


def test_serial_numbers_are_not_taken_for_utc_offsets(tmp_path):
    for index in 1, 2:
        audio = synthesize_click_audio([], 0.1, seed=index)
        write_audio(tmp_path / f"H{index}_20240601T120000-0{index}.wav", audio)
    with pytest.raises(dc.InputError, match="can be a UTC offset or a number"):
        dc.find_recordings(tmp_path)
