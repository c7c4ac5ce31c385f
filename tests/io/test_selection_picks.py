"""Raven's selection tables and Audacity's labels."""

from contextlib import suppress
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from upath import UPath

import distcachalot as dc
from distcachalot.io.picks import read_picks
from tests.io.pick_files import (
    build_click_rows,
    get_seconds_by_pick,
    write_lines,
    write_raven_table,
    write_recordings,
)
from tests.strategies import mutate_bytes

ONSETS_BY_START = {0: [0.3], 60: [0.7], 120: [1.1], 180: [1.5]}  # in files of 2 s
ELAPSED_ROWS = [(1, 0.3), (2, 2.7), (3, 5.1), (4, 7.5)]
EXPECTED_SECONDS = {"1": 0.3, "2": 60.7, "3": 121.1, "4": 181.5}
OFFSET_HEADINGS = ("Begin File", "File Offset (s)")


@pytest.fixture
def audio_paths(tmp_path):
    return write_recordings(tmp_path / "audio", ONSETS_BY_START)


def detect_seconds(source, picks):
    return get_seconds_by_pick(dc.detect(source, picks=picks))


def get_table_path(audio_path):
    return audio_path.with_suffix(".Table.1.selections.txt")


@pytest.mark.parametrize("headings", [OFFSET_HEADINGS, OFFSET_HEADINGS[:1]])
def test_concatenated_tables_keep_every_selection(audio_paths, tmp_path, headings):
    text = ""
    for path, (onset,) in zip(audio_paths, ONSETS_BY_START.values(), strict=True):
        row = (1, onset, *(path.name, onset)[: len(headings)])
        text += write_raven_table(tmp_path / "all.txt", [row], headings).read_text()
    (tmp_path / "all.txt").write_text(text)
    clicks = dc.detect(audio_paths, picks=tmp_path / "all.txt")
    assert clicks.attrs["picks"]["read"] == clicks.attrs["picks"]["with_impulse"] == 4


def test_concatenated_tables_without_files_raise_input_error(audio_paths):
    path = write_raven_table(get_table_path(audio_paths[0]), [(1, 0.3), (1, 0.7)])
    with pytest.raises(dc.InputError, match=r"line 4.*occurs twice"):
        dc.detect(audio_paths, picks=path)


def test_begin_file_without_offset_counts_files_without_selections(audio_paths, tmp_path):
    rows = [(3, 5.1, audio_paths[2].name), (4, 7.5, audio_paths[3].name), (5, 8.5, "other.wav")]
    clicks = dc.detect(
        audio_paths, picks=write_raven_table(tmp_path / "t.txt", rows, ["Begin File"])
    )
    assert get_seconds_by_pick(clicks) == {"3": 121.1, "4": 181.5}
    assert clicks.attrs["picks"]["unknown_names"] == {"unknown_file": ["other.wav"]}


@pytest.mark.parametrize("begin_seconds", [0.5, 1.5])
def test_impulse_decides_whether_short_file_was_in_sequence(tmp_path, begin_seconds):
    paths = write_recordings(tmp_path, {0: []}, 1) + write_recordings(tmp_path, {60: [0.5]})
    path = write_raven_table(
        tmp_path / "t.txt", [(1, begin_seconds, paths[1].name)], ["Begin File"]
    )
    assert detect_seconds(paths, path) == {"1": 60.5}


def test_renamed_table_is_matched_by_its_impulses(tmp_path):
    paths = write_recordings(tmp_path, {0: [0.2], 60: [0.7, 1.4], 120: [1.1]})
    path = write_raven_table(tmp_path / "t.txt", [(1, 0.7), (2, 1.4)])
    assert detect_seconds(paths, path) == {"1": 60.7, "2": 61.4}


@pytest.mark.parametrize("onsets", [[], [0.7, 1.4]], ids=["no file fits", "each file fits"])
def test_ambiguous_renamed_table_raises_input_error(tmp_path, onsets):
    paths = write_recordings(tmp_path, {0: onsets, 60: onsets})
    path = write_raven_table(tmp_path / "t.txt", [(1, 0.7), (2, 1.4)])
    with pytest.raises(dc.InputError, match=r"t\.txt are ambiguous.*File Offset"):
        dc.detect(paths, picks=path)


@pytest.mark.parametrize("byte_count", [0, 100_000], ids=["unreadable", "truncated"])
def test_damaged_file_in_sequence_raises_input_error(audio_paths, byte_count):
    audio_paths[1].write_bytes(audio_paths[1].read_bytes()[:byte_count])
    path = write_raven_table(get_table_path(audio_paths[0]), ELAPSED_ROWS[:3])
    with pytest.raises(dc.InputError, match=f"length of .*{audio_paths[1].name}"):
        dc.detect(audio_paths, picks=path)


def test_renamed_table_after_unreadable_file_raises_input_error(audio_paths, tmp_path):
    audio_paths[0].write_bytes(b"")
    path = write_raven_table(tmp_path / "t.txt", ELAPSED_ROWS[1:3])
    with pytest.raises(dc.InputError, match=f"length of .*{audio_paths[0].name}"):
        dc.detect(audio_paths, picks=path)


@pytest.mark.parametrize(
    "rows", [[(3, 5.1), (4, 7.5)], [(3, 3.1), (4, 5.5)]], ids=["removed later", "never recorded"]
)
def test_file_that_is_missing_from_schedule_shifts_no_pick(audio_paths, rows):
    path = write_raven_table(get_table_path(audio_paths[0]), rows)
    assert detect_seconds([audio_paths[0], *audio_paths[2:]], path) == {"3": 121.1, "4": 181.5}


def test_sequence_that_is_too_short_raises_input_error(audio_paths):
    path = write_raven_table(get_table_path(audio_paths[0]), ELAPSED_ROWS[:3])
    with pytest.raises(dc.InputError, match="A missing file would shift"):
        dc.detect(audio_paths[::2], picks=path)


def test_tables_of_other_recordings_are_counted(audio_paths, tmp_path):
    for path, (onset,) in zip(audio_paths, ONSETS_BY_START.values(), strict=True):
        write_raven_table(get_table_path(path), [(1, onset)])
    audio_paths[3].write_bytes(b"")
    write_lines(tmp_path / "audio" / "B_dive.txt", [1.2, 1.2, "click"])
    clicks = dc.detect(audio_paths[1::2], picks=tmp_path / "audio")
    assert get_seconds_by_pick(clicks) == {"1": 60.7}
    assert clicks.attrs["picks"]["omitted"] == {"unknown_file": 3, "unreadable_audio": 1}


def test_begin_path_selects_among_equal_names(tmp_path):
    paths = [
        write_recordings(tmp_path / name, {0: [onset]}, hydrophone="")[0]
        for name, onset in [("E", 0.8), ("W", 0.5)]
    ]
    rows = [(1, 0.5, f"D:\\survey\\W\\{paths[1].name}", 0.5), (2, 1, f"D:\\N\\{paths[1].name}", 1)]
    path = write_raven_table(tmp_path / "t.txt", rows[:1], ["Begin Path", "File Offset (s)"])
    assert dc.detect(paths, picks=path).hydrophone.values.tolist() == ["W"]
    write_raven_table(path, rows, ["Begin Path", "File Offset (s)"])
    assert dc.detect(paths[1], picks=path).attrs["picks"]["omitted"] == {"unknown_file": 1}


def test_quotation_marks_and_label_column_do_not_affect_rows(audio_paths):
    labels = ['"faint', 'ends"', '"', "x"]
    rows = [(*row, label) for row, label in zip(ELAPSED_ROWS, labels, strict=True)]
    path = write_raven_table(get_table_path(audio_paths[0]), rows, ["Label"])
    assert detect_seconds(audio_paths, path) == EXPECTED_SECONDS
    write_lines(path, [0.1, 0.1, '"faint'], [0.3, 0.3, 'loud"'])
    assert detect_seconds(audio_paths, path) == {"1": 0.1, "2": 0.3}


def test_directory_names_other_files_and_unused_columns_once(audio_paths, tmp_path, caplog):
    directory = tmp_path / "picks"
    for path, (onset,) in zip(audio_paths, ONSETS_BY_START.values(), strict=True):
        write_raven_table(directory / get_table_path(path).name, [(1, onset, "Pm")], ["Species"])
    other_files = {
        "notes.txt": "Checked on Monday.\n",
        "steps.txt": "1.\tCheck the gain\n",
        "track.csv": "time,x,y,depth\n2024-06-01T12:00:01,1,2,3\n",
        "estimates.csv": "hydrophone,time,flags\nA,2024-06-01T12:00:01,\n",
    }
    for name, text in other_files.items():
        (directory / name).write_text(text)
    assert dc.detect(audio_paths, picks=directory).attrs["picks"]["read"] == 4
    assert all(name in caplog.text for name in other_files)
    assert caplog.text.count("are not used: 'Species'.") == 1


@pytest.fixture(scope="module", name="deployment")
def create_deployment(tmp_path_factory):
    return dc.find_recordings(write_recordings(tmp_path_factory.mktemp("a"), ONSETS_BY_START))


TABLE_CONTENTS = [
    b"Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\n1\tW\t1\t0.3\t0.4\n2\tW\t1\t5\t6\n",
    b"Selection\tBegin Time (s)\tBegin File\n1\t2.7\tA_20240601_120100.wav\n",
    b"0.3\t0.4\tclick\n\\\t100\t900\n1.2\t1.2\n",
    b"file,time,channel\nA_20240601_120100.wav,0.7,1\n",
    build_click_rows([0.3, 60.7]).to_csv(index=False).encode(),
]


@settings(max_examples=30)
@given(mutate_bytes(st.sampled_from(TABLE_CONTENTS)))
def test_mutated_table_gives_picks_or_input_error(deployment, content):
    path = UPath(f"memory://{uuid4().hex}/A_20240601_120000.txt")
    path.write_bytes(content)
    with suppress(dc.InputError):
        assert read_picks(path, deployment).table.second.between(0, 2).all()
