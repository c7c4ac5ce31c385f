"""Commands replace only their own files, never an input, and only with a complete output."""

import errno
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import distcachalot as dc
from distcachalot.io.stores import Store
from tests.caching.changed_inputs import AUDIO_PATH, BASE_COMMANDS, write_arrays, write_recording
from tests.helpers import read_directory_tree

LABEL_COMMAND = "label imported.zarr --track track.csv --hydrophones hydrophones.csv"
MULTIPATH_COMMAND = "multipath audio --hydrophones hydrophones.csv --sound-speed profile.csv"


def get_arguments(command, output_directory="out"):
    return BASE_COMMANDS[command].replace("OUT", output_directory).split()


def write_user_file(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text('{"written by": "the user"}')


def corrupt_file(path):
    content = bytearray(Path(path).read_bytes())
    content[5] ^= 1
    Path(path).write_bytes(content)


def raise_disk_full(*_args, **_kwargs):
    """Write to a device that is always full, so that the error is the kernel's own ENOSPC."""
    Path("/dev/full").write_bytes(b"0")


@pytest.mark.parametrize(
    ("arguments", "file_name"),
    [
        (["demo", "out"], "out/estimates.csv"),
        (["demo", "out"], "out/tracked.csv"),
        (["demo", "out"], "out/run/report.html"),
        (get_arguments("simulate"), "out/track.csv"),
        (get_arguments("simulate"), "out/survey.json"),
        (get_arguments("train"), "out/scores.csv"),
        (get_arguments("sweep"), "out/experiment-1.pdf"),
        (get_arguments("locate"), "out/e.csv"),
        (get_arguments("locate"), "out/e.csv.json"),
        (get_arguments("multipath"), "out/e.png"),
        (get_arguments("track"), "out/t.png"),
        (get_arguments("track"), "out/d.csv.json"),
    ],
)
def test_user_file_is_not_replaced(run_cli, arguments, file_name):
    write_user_file(file_name)
    files = read_directory_tree(".")
    run_cli(*arguments).assert_input_error(file_name, "is not a recorded output of this command")
    assert read_directory_tree(".") == files


@pytest.mark.parametrize(
    ("command", "file_name"),
    [("simulate", "out/track.csv"), ("train", "out/scores.csv"), ("track", "out/t.png")],
)
def test_edited_output_requires_overwrite(run_cli, command, file_name):
    run_cli(*get_arguments(command))
    files = read_directory_tree("out")
    write_user_file(file_name)
    run_cli(*get_arguments(command)).assert_input_error(f"{file_name} was modified")
    assert run_cli(*get_arguments(command), "--overwrite").exit_status == 0
    assert read_directory_tree("out") == files


def test_simulate_never_replaces_real_recordings(run_cli):
    write_user_file("survey.json")
    files = read_directory_tree(".")
    result = run_cli(*get_arguments("simulate", "."), "--overwrite")
    result.assert_input_error("is not a recorded output of this command")
    assert "--overwrite" not in result.stderr
    assert read_directory_tree(".") == files


def test_simulate_removes_only_its_unmodified_files(run_cli):
    arguments = ["simulate", "out", "--whales", 1, "--minutes", 0.1, "--hydrophones"]
    run_cli(*arguments, 3)
    user_files = ["out/audio/H3_20240601_120000.wav", "out/audio/H1_20240613_090000.wav"]
    for name in user_files:
        write_user_file(name)
    assert run_cli(*arguments, 1, "--overwrite").exit_status == 0
    assert set(map(str, Path("out/audio").iterdir())) == {*user_files, f"out/{AUDIO_PATH}"}


def test_copied_sidecar_does_not_own_the_original_table(run_cli):
    for suffix in ".csv", ".csv.json":
        shutil.copy(f"estimates{suffix}", f"copy{suffix}")
    assert run_cli("locate", "run", "audio", "-o", "copy.csv", "--overwrite").exit_status == 0
    assert Path("estimates.csv").exists()


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        (f"locate run audio -o {AUDIO_PATH}", "is also an input"),
        ("locate run recordings.csv -o recordings.csv", "is also an input"),
        ("locate run recordings.csv -o link.csv", "is also an input"),
        ("locate run audio --picks picks.csv -o audio/../picks.csv", "is also an input"),
        ("locate run audio --hydrophones hydrophones.csv -o hydrophones.csv", "is also an input"),
        ("locate run detected.zarr -o detected.zarr", "is a directory"),
        ("locate run audio -o run/model.zarr", "is a directory"),
        ("locate run audio -o run/model.zarr/weights/zarr.json", "inside the store"),
        (
            f"{MULTIPATH_COMMAND} -o profile.csv",
            "is also an input",
        ),
        ("track estimates.csv -o estimates.csv", "is also an input"),
        ("track estimates.csv -o t.csv --distance-table estimates.csv.json", "is also an input"),
        ("track estimates.csv -o t.csv --distance-table t.csv", "Two outputs"),
        ("simulate . --track track.csv", "is also an input"),
        ("detect audio -o run/model.zarr", "holds model, not clicks"),
        ("detect audio -o run", "not a distcachalot store"),
        ("import arrays.npz -o run/features.zarr", "holds features, not clicks"),
        ("patches imported.zarr -o imported.zarr --patch-length 16", "holds clicks, not patches"),
        ("train imported.zarr -o imported.zarr", "must be a directory"),
    ],
)
def test_overwrite_never_destroys_input_or_other_store(run_cli, command, phrase):
    Path("link.csv").symlink_to("recordings.csv")
    files = read_directory_tree(".")
    run_cli(*command.split(), "--overwrite").assert_input_error(phrase)
    assert read_directory_tree(".") == files


def test_save_clicks_rejects_its_own_source():
    clicks = dc.open_clicks("imported.zarr").isel(click=slice(5))
    with pytest.raises(dc.InputError, match="is also an input"):
        dc.save_clicks(clicks, "./imported.zarr", overwrite=True)
    with pytest.raises(dc.InputError, match="`overwrite=True`"):
        dc.save_clicks(clicks, "detected.zarr")


def test_replacing_a_store_keeps_other_files_in_it(run_cli):
    write_user_file("detected.zarr/.notes/log.txt")
    with pytest.warns(UserWarning, match="not recognized as a component"):
        assert run_cli("detect", "audio", "-o", "detected.zarr", "--overwrite").exit_status == 0
    assert Path("detected.zarr/.notes/log.txt").exists()


def test_removing_unreadable_file_clears_the_fault(run_cli):
    Path("audio/empty.wav").touch()
    assert run_cli(*get_arguments("detect")).exit_status == 3
    Path("audio/empty.wav").unlink()
    assert run_cli(*get_arguments("detect"), "--overwrite").exit_status == 0
    assert dc.open_clicks("out/clicks.zarr").sizes["fault"] == 0


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        ("detect", "clicks.zarr/waveform/c.0.0"),
        ("detect", "clicks.zarr/snr/c.0"),
        ("import", "clicks.zarr/waveform/zarr.json"),
        ("patches", "patches.zarr/click/c.0"),
        ("train", "patches.zarr/patches/c.0.0"),
        ("train", "features.zarr/features/c.0.0"),
        ("train", "model.zarr/weights/c.0.0.0"),
    ],
)
def test_overwrite_rebuilds_damaged_store(run_cli, command, file_name):
    run_cli(*get_arguments(command))
    files = read_directory_tree("out")
    corrupt_file(f"out/{file_name}")
    assert run_cli(*get_arguments(command), "--overwrite").exit_status == 0
    assert read_directory_tree("out") == files


def test_overwrite_reuses_unchanged_store(run_cli):
    assert "Finding clicks" in run_cli(*get_arguments("detect")).stderr
    assert "Finding clicks" not in run_cli(*get_arguments("detect"), "--overwrite").stderr


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="requires /dev/full")
@pytest.mark.parametrize(
    ("command", "output", "writer"),
    [
        ("detect audio -o imported.zarr --overwrite", "imported.zarr", (Store, "write_rows")),
        (f"{LABEL_COMMAND} --sound-speed 1400", "imported.zarr", (zarr.Array, "__setitem__")),
        (
            "locate run audio -o estimates.csv --time-zone +01:00 --overwrite",
            "estimates.csv",
            ("distcachalot.caching.file_output.write_atomically",),
        ),
    ],
)
def test_full_disk_keeps_previous_output(run_cli, monkeypatch, command, output, writer):
    def read_output():
        return {
            name: data for name, data in read_directory_tree(".").items() if name.startswith(output)
        }

    run_cli(*LABEL_COMMAND.split())
    previous_output = read_output()
    with monkeypatch.context() as patch:
        patch.setattr(*writer, raise_disk_full)
        run_cli(*command.split()).assert_input_error(os.strerror(errno.ENOSPC), "Free some space")
    assert read_output() == previous_output
    assert run_cli(*command.split()).exit_status == 0
    assert read_output() != previous_output
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("command", "module", "flags"),
    [("detect", "io.stores", "--click-length 900"), ("track", "caching.file_output", "--seed 1")],
)
def test_interrupted_commit_is_repaired_by_the_same_command(
    run_cli, monkeypatch, command, module, flags
):
    moved_paths = []

    def move_only_first_path(source, destination):
        if moved_paths:
            raise KeyboardInterrupt
        moved_paths.append(shutil.move(source, destination))

    run_cli(*get_arguments(command))
    arguments = [*get_arguments(command), *flags.split(), "--overwrite"]
    with monkeypatch.context() as patch:
        patch.setattr(f"distcachalot.{module}.move_path", move_only_first_path)
        assert run_cli(*arguments).exit_status == 130
    assert run_cli(*arguments).exit_status == 0
    run_cli(*get_arguments(command, "fresh"), *flags.split())
    assert read_directory_tree("out") == read_directory_tree("fresh")


def test_store_behind_symbolic_link_is_replaced_at_its_target(run_cli):
    Path("link.zarr").symlink_to("detected.zarr")
    write_recording(seed=1)
    assert run_cli("detect", "audio", "-o", "link.zarr", "--overwrite").exit_status == 0
    assert Path("link.zarr").is_symlink()
    assert_array_equal(dc.open_clicks("detected.zarr").time, dc.detect("audio").time)


def test_store_in_object_storage_is_replaced_and_relabelled(run_cli, tmp_path):
    url = f"memory://{tmp_path.name}/clicks.zarr"
    assert run_cli("import", "arrays.npz", "-o", url).exit_status == 0
    write_arrays(seed=1)
    assert run_cli("import", "arrays.npz", "-o", url, "--overwrite").exit_status == 0
    assert run_cli(*LABEL_COMMAND.replace("imported.zarr", url).split()).exit_status == 0
    clicks = dc.open_clicks(url)
    assert_array_equal(clicks.waveform, np.load("arrays.npz")["waveform"].astype(np.float32))
    assert clicks.bearing.notnull().any()
    assert len(fsspec.filesystem("memory").ls(tmp_path.name)) == 1


def test_reused_patches_carry_the_new_settings_of_later_stages():
    clicks = dc.open_clicks("imported.zarr")
    for atom_count in 4, 6:
        patches = dc.sample_patches(clicks, store="p.zarr", patch_length=16, atoms=atom_count)
        assert dc.learn_dictionary(patches, passes=1).sizes["atom"] == atom_count


def test_resuming_rewrites_corrupt_chunk(run_cli, monkeypatch):
    def raise_interrupt(_store):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Store, "mark_complete", raise_interrupt)
        assert run_cli(*get_arguments("detect")).exit_status == 130
    Path("out/clicks.zarr/waveform/c.0.0").write_bytes(b"")
    assert run_cli(*get_arguments("detect")).exit_status == 0
    assert_array_equal(dc.open_clicks("out/clicks.zarr").waveform, dc.detect("audio").waveform)


@pytest.mark.parametrize(
    ("output", "phrase"),
    [("memory://bucket/c[1].zarr", "must not contain"), ("", "must not be empty")],
)
def test_unsafe_output_path_is_rejected(run_cli, output, phrase):
    run_cli("detect", "audio", "-o", output).assert_input_error(phrase)
