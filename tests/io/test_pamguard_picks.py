"""PAMGuard's binary files, databases and exported tables."""

import errno
import shutil
import sqlite3
from contextlib import closing, suppress
from uuid import uuid4

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

import distcachalot as dc
from distcachalot.io import file_access
from distcachalot.io.picks import read_picks
from tests.io.pick_files import (
    NEW_TABLE,
    OLD_TABLE,
    build_click_rows,
    get_seconds_by_pick,
    pack_binary_file,
    write_binary_file,
    write_database,
    write_recordings,
)
from tests.strategies import mutate_bytes

ONSETS_SECONDS = [0.4, 1.3]
EXPECTED_SECONDS = {"101": 0.4, "102": 1.3}


@pytest.fixture(scope="module", name="deployment")
def create_deployment(tmp_path_factory):
    return dc.find_recordings(write_recordings(tmp_path_factory.mktemp("a"), {0: ONSETS_SECONDS}))


def detect_seconds(source, picks):
    return get_seconds_by_pick(dc.detect(source, picks=picks))


@pytest.mark.parametrize(
    ("file_version", "expected_picks"), [(0, ["0", "1"]), (2, ["0", "1"]), (3, ["101", "102"])]
)
def test_old_binary_file_is_read(deployment, tmp_path, file_version, expected_picks):
    path = write_binary_file(tmp_path / "a.pgdf", ONSETS_SECONDS, file_version=file_version)
    assert detect_seconds(deployment, path) == dict(
        zip(expected_picks, ONSETS_SECONDS, strict=True)
    )


def test_only_click_streams_are_read(deployment, tmp_path):
    module = ("SoundTrap Click Detector", "Clicks")
    write_binary_file(tmp_path / "a.PGDF", ONSETS_SECONDS, module=module)
    write_binary_file(tmp_path / "b.pgdf", [0.9], module=("Click Detector", "Trigger Background"))
    write_binary_file(tmp_path / "c.pgdf", [1.7], module=("Click Train Detector", "Clicks"))
    write_binary_file(tmp_path / "d.pgdf", [1.8], module=("Unknown plugin", "Data"))
    write_binary_file(tmp_path / "a.pgdx", [])
    for picks in tmp_path, sorted(tmp_path.iterdir()):
        assert detect_seconds(deployment, picks) == EXPECTED_SECONDS


def test_damaged_files_are_named_and_their_clicks_kept(deployment, tmp_path, run_cli):
    (tmp_path / "picks").mkdir()
    (tmp_path / "picks/empty.pgdf").touch()
    (tmp_path / "picks/cut.pgdf").write_bytes(pack_binary_file([0.4, 0.9])[:-90])
    (tmp_path / "picks/open.pgdf").write_bytes(pack_binary_file([1.3])[:-76])
    (tmp_path / "picks/disk").symlink_to(tmp_path / "unmounted")
    result = run_cli("detect", deployment.recordings[0].path, "--picks", "picks", "-o", "c.zarr")
    assert result.exit_status == 3
    assert "2 read, 2 matched to audio, 2 with an impulse" in result.stdout
    for phrase in "empty.pgdf: this", "cut.pgdf: this", "after 1 clicks", "open.pgdf", "disk: it":
        assert phrase in result.stderr


@pytest.mark.parametrize(
    ("new_seconds", "event_count", "expected"),
    [([1.3], 1, {"201": 1.3}), ([], 1, EXPECTED_SECONDS), ([], 0, None)],
    ids=["upgraded", "not upgraded", "all events deleted"],
)
def test_current_table_of_database_is_read(
    deployment, tmp_path, new_seconds, event_count, expected
):
    tables = {
        OLD_TABLE: build_click_rows(ONSETS_SECONDS),
        NEW_TABLE: build_click_rows(new_seconds, 201),
        "Click_Detector_OfflineEvents": build_click_rows([0.1] * event_count),
    }
    path = write_database(tmp_path / "a.SQLITE3", **tables)
    if expected:
        assert detect_seconds(deployment, path) == expected
    else:
        with pytest.raises(dc.InputError, match="contains no picks"):
            dc.detect(deployment, picks=path)


def test_database_without_uids_and_fractions_is_read(deployment, tmp_path):
    columns = {
        "UTC": ["2024-06-01 12:00:00", "2024-06-01 12:00:01"],
        "UTCMilliseconds": [400, 300],
        "ClickNo": [101, 102],
        "Channels": 1,
        "BinaryFile": ["Click_Detector_Clicks_20240601_120000.pgdf", None],
    }
    path = write_database(tmp_path / "a.db", **{OLD_TABLE: pd.DataFrame(columns)})
    assert detect_seconds(deployment, path) == EXPECTED_SECONDS


def test_write_ahead_log_is_read_and_unchanged(deployment, tmp_path):
    path = write_database(tmp_path / "a.sqlite3", **{OLD_TABLE: build_click_rows([0.4])})
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        build_click_rows([1.3], 102).to_sql(OLD_TABLE, database, index=False, if_exists="append")
        contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
        assert detect_seconds(deployment, path) == EXPECTED_SECONDS
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == contents


def test_database_path_is_not_parsed_as_uri(deployment, tmp_path, monkeypatch):
    rows = build_click_rows(ONSETS_SECONDS)
    path = write_database(tmp_path / "100% #1? é" / "a.sqlite3", **{OLD_TABLE: rows})
    # The URI of a UNC path has a host, which SQLite rejects.
    monkeypatch.setattr(type(UPath(path)), "as_uri", lambda path: f"file://localshare{path}")
    assert detect_seconds(deployment, path) == EXPECTED_SECONDS


@pytest.fixture(params=["a.pgdf", "a.sqlite3"])
def pick_path(request, tmp_path):
    path = tmp_path / request.param
    if path.suffix == ".pgdf":
        return write_binary_file(path, ONSETS_SECONDS)
    return write_database(path, **{OLD_TABLE: build_click_rows(ONSETS_SECONDS)})


def test_url_is_read(deployment, pick_path):
    url = UPath(f"memory://{uuid4().hex}/{pick_path.name}")
    url.write_bytes(pick_path.read_bytes())
    assert detect_seconds(deployment, str(url)) == EXPECTED_SECONDS


def test_read_error_is_retried_and_is_no_fault(deployment, pick_path, monkeypatch):
    monkeypatch.setattr(file_access, "_RETRY_DELAYS_SECONDS", (0,))
    open_path, failures = type(UPath(pick_path)).open, iter(range(3))

    def open_with_errors(path, *arguments, **options):
        if path.name == pick_path.name and next(failures, None) is not None:
            raise OSError(errno.EIO, "Input/output error")
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(type(UPath(pick_path)), "open", open_with_errors)
    with pytest.raises(OSError, match=pick_path.name):
        dc.detect(deployment, picks=pick_path)
    assert detect_seconds(deployment, pick_path) == EXPECTED_SECONDS


def test_directory_of_exported_tables_gives_current_clicks(deployment, tmp_path, caplog):
    rows = build_click_rows([*ONSETS_SECONDS, 1.8])
    rows.loc[2, "LongDataName"] = "Whistle and Moan Detector, Contours"
    rows.to_csv(tmp_path / f"{NEW_TABLE}.csv", index=False)
    build_click_rows([0.9]).to_csv(tmp_path / f"{OLD_TABLE}.csv", index=False)
    build_click_rows([0.2]).drop(columns="LongDataName").to_csv(tmp_path / "Sound_Acquisition.csv")
    assert detect_seconds(deployment, tmp_path) == EXPECTED_SECONDS
    assert "Sound_Acquisition.csv" in caplog.text
    assert "not used" not in caplog.text


@pytest.mark.parametrize("is_merged", [True, False])
@pytest.mark.parametrize("file_name", ["a.pgdf", "a.csv"])
def test_merged_files_are_recognized_from_impulses(tmp_path, caplog, is_merged, file_name):
    onsets_by_start = {0: [0.5], 2: [0.3, 1.1], 4: [0.2, 0.9]}
    audio_paths = write_recordings(tmp_path / "audio", onsets_by_start, duration_seconds=1.6)
    true_seconds = [0.5, 2.3, 3.1, 4.2, 4.9]
    seconds = [0.5, 1.9, 2.7, 3.4, 4.1] if is_merged else true_seconds
    write_binary_file(tmp_path / "a.pgdf", seconds, counted_rate=12_000)  # decimated
    build_click_rows(seconds).to_csv(tmp_path / "a.csv", index=False)
    assert list(detect_seconds(audio_paths, tmp_path / file_name).values()) == true_seconds
    assert ("4 picks were moved by an offset of +0.400 to +0.800 s" in caplog.text) == is_merged


def test_start_sample_locates_single_click_in_merged_files(tmp_path):
    audio_paths = write_recordings(tmp_path, {0: [], 2: [], 4: [0.7]}, duration_seconds=1.6)
    path = write_binary_file(tmp_path / "a.pgdf", [4.3], start_seconds=2, counted_rate=48_000)
    assert detect_seconds(audio_paths, path) == {"101": 4.7}


def test_click_stays_in_its_file_where_names_overlap(tmp_path):
    audio_paths = write_recordings(tmp_path, {0: [2.1], 2: []}, duration_seconds=2.3)
    clicks = dc.detect(audio_paths, picks=write_binary_file(tmp_path / "a.pgdf", [2.1]))
    assert clicks.file.values.tolist() == [str(audio_paths[0])]
    assert clicks.has_impulse.all()


@pytest.mark.slow
def test_truncated_binary_file_is_never_taken_for_complete(deployment):
    content = pack_binary_file(ONSETS_SECONDS)
    # The offsets of the first click, of the second, and of the footers, which have 76 bytes.
    offsets = [len(pack_binary_file(ONSETS_SECONDS[:count])) - 76 for count in range(3)]
    chunk_offsets = [offsets[0] - 16, *offsets]  # the module's header precedes the clicks
    directory = UPath(f"memory://{uuid4().hex}")
    (directory / "complete.pgdf").write_bytes(content)
    for byte_count in range(offsets[-1] + 12):  # up to the end of the first footer
        (directory / "cut.pgdf").write_bytes(content[:byte_count])
        picks = read_picks(directory, deployment)
        assert len(picks.table) == 2 + sum(stop <= byte_count for stop in offsets[1:])
        assert picks.faults or byte_count in chunk_offsets


@given(mutate_bytes(st.sampled_from([pack_binary_file([0.4, 1.3], v) for v in (0, 2, 3, 6)])))
def test_mutated_binary_file_gives_picks_or_input_error(deployment, content):
    path = UPath(f"memory://{uuid4().hex}.pgdf")
    path.write_bytes(content)
    with suppress(dc.InputError):
        assert read_picks(path, deployment).table.second.between(0, 2).all()


def test_other_file_with_database_suffix_raises_input_error(deployment, tmp_path):
    shutil.copy(deployment.recordings[0].path, tmp_path / "a.db")
    with pytest.raises(dc.InputError, match=r"a\.db is not a readable SQLite database"):
        dc.detect(deployment, picks=tmp_path / "a.db")
