"""Every pick gives a click or is counted, and one with no impulse is never taken for a click."""

import numpy as np
import pandas as pd
import pytest

import distcachalot as dc
from distcachalot.detection.pick_offsets import find_shared_offsets
from tests.helpers import SMALL_SETTINGS, draw_click_times, write_audio
from tests.io.pick_files import NOON, write_binary_file, write_recordings

COUNTS_LINE = "Picks: 7 read, 3 matched to audio, 2 with an impulse."


def write_picks(path, seconds, hydrophones="A", **columns):
    times = NOON + pd.to_timedelta(np.asarray(seconds, float), unit="s")
    pd.DataFrame({"hydrophone": hydrophones, "time": times, **columns}).to_csv(path, index=False)
    return path


@pytest.fixture
def picked_survey(tmp_path):
    write_recordings(tmp_path / "audio", {0: [0.5, 1.4]})
    seconds = [0.5, 0.504, 1.4, 0.9, 0.001, 30, 1]
    write_picks(tmp_path / "picks.csv", seconds, [*"AAAAAA", "Z"])
    (tmp_path / "hydrophones.csv").write_text("hydrophone,depth,water_depth\nA,900,1500\n")
    return tmp_path


def test_counts_add_up(picked_survey):
    binary_path = write_binary_file(picked_survey / "a.pgdf", [0.5], channel_bitmap=0b110)
    clicks = dc.detect(picked_survey / "audio", picks=[picked_survey / "picks.csv", binary_path])
    summary = clicks.attrs["picks"]
    assert (summary["read"], summary["matched"], summary["with_impulse"]) == (8, 3, 2)
    causes = ["outside_audio", "unknown_hydrophone", "unknown_channel", "at_edge", "duplicate"]
    assert summary["omitted"] == dict.fromkeys(causes, 1)
    assert summary["unknown_names"] == {"unknown_hydrophone": ["Z"], "unknown_channel": ["2+3"]}
    assert clicks.has_impulse.values.tolist() == [True, False, True]


def test_pick_in_excluded_file_is_counted_as_unreadable(tmp_path):
    paths = write_recordings(tmp_path, {0: [0.5], 60: [0.5]})
    write_audio(paths[1], np.full(96_000, np.nan), subtype="FLOAT")
    clicks = dc.detect(paths, picks=write_picks(tmp_path / "picks.csv", [0.5, 60.5]))
    assert clicks.attrs["picks"]["omitted"] == {"unreadable_audio": 1}


@pytest.mark.parametrize(
    "command",
    [
        "detect -o c.zarr",
        "locate {run} -o e.csv",
        pytest.param("multipath --hydrophones hydrophones.csv -o e.csv", marks=pytest.mark.slow),
    ],
)
def test_command_prints_counts_also_when_output_is_reused(picked_survey, run_cli, request, command):
    if "{run}" in command:
        command = command.format(run=request.getfixturevalue("run_directory"))
    for _ in range(2):
        result = run_cli(*command.split(), "audio", "--picks", "picks.csv")
        assert result.exit_status == 0, result
        assert COUNTS_LINE in result.stdout
        assert result.stderr.count("4 picks were omitted: 1 outside") == 1
        assert "1 pick was cut with no impulse" in result.stderr


def test_info_prints_counts(picked_survey, run_cli):
    dc.detect("audio", picks="picks.csv", store="c.zarr")
    output = run_cli("info", "c.zarr").stdout
    assert COUNTS_LINE in output
    assert "1 on an unknown hydrophone ('Z')" in output


def test_estimate_of_pick_without_impulse_is_flagged(picked_survey, model):
    clicks = dc.detect(picked_survey / "audio", picks=picked_survey / "picks.csv")
    estimates = dc.locate(model, clicks)
    assert ["no_impulse" in flags for flags in estimates["flags"].values] == [False, True, False]
    assert estimates.attrs["picks"] == clicks.attrs["picks"]


def test_duplicates_that_name_different_whales_give_no_whale(tmp_path):
    paths = write_recordings(tmp_path, {0: [0.5, 1.4]})
    whales = ["", "W1", "W1", "W2"]
    picks = write_picks(tmp_path / "picks.csv", [0.5, 0.502, 1.4, 1.402], whale=whales)
    assert dc.detect(paths, picks=picks).picked_whale.values.tolist() == ["W1", ""]


def test_shared_offsets_are_reported_with_their_files(tmp_path, caplog):
    offsets_by_file = {("A", 0): 0, ("A", 60): 0.35, ("B", 0): -0.2, ("B", 60): -0.2}
    seconds, hydrophones = [], []
    for seed, ((hydrophone, start), offset) in enumerate(offsets_by_file.items()):
        onsets = draw_click_times(6, seed)[:4]
        write_recordings(tmp_path / "audio", {start: onsets}, 6, hydrophone)
        seconds += list(start + onsets - offset)
        hydrophones += [hydrophone] * len(onsets)
    dc.detect(tmp_path / "audio", picks=write_picks(tmp_path / "picks.csv", seconds, hydrophones))
    assert "8 picks share an offset: their impulses are 0.200 s earlier, on 'B' in 2" in caplog.text
    assert "4 picks share an offset: their impulses are 0.350 s later, on 'A' in A_" in caplog.text


@pytest.mark.parametrize("pick_count", [3, 6, 40])
def test_unrelated_picks_rarely_share_an_offset(pick_count):
    rng = np.random.default_rng(0)
    reported_count = 0
    for _ in range(50):
        onsets = np.sort(rng.uniform(0, 60, 120))
        windows = rng.uniform(0, 60, (pick_count, 1)) + np.array([-0.015, 0.015])
        reported_count += len(list(find_shared_offsets(windows, onsets, [np.zeros(pick_count)])))
    assert reported_count <= 1


def mark_as_picked(clicks, has_impulse):
    identifiers = np.arange(len(has_impulse)).astype(str).astype(object)
    return clicks.assign(pick=("click", identifiers), has_impulse=("click", has_impulse))


def test_labels_of_picks_without_impulse_do_not_suffice(clicks):
    picked_clicks = mark_as_picked(clicks, np.zeros(clicks.sizes["click"], bool))
    with pytest.raises(dc.InputError, match=r"0 clicks .* picks with no impulse"):
        dc.train(picked_clicks, **SMALL_SETTINGS)


@pytest.mark.slow
def test_training_omits_picks_without_impulse_but_no_detected_click(clicks, caplog):
    is_picked = clicks.hydrophone.values == "H1"
    has_impulse = np.arange(is_picked.sum()) % 4 > 0
    picked_clicks = mark_as_picked(clicks.isel(click=is_picked), has_impulse)
    surveys = [picked_clicks, clicks.isel(click=~is_picked)]
    model = dc.train(surveys, **SMALL_SETTINGS)
    dc.model_report(model, surveys)  # it raises if it expects other labelled clicks
    omitted_count = picked_clicks.range[~has_impulse].count()
    assert model.sizes["click"] == clicks.range.count() - omitted_count
    assert f"The labels of {(~has_impulse).sum()} of" in caplog.text
