"""A small project, and for each command a change to each of its inputs.

Paths are relative to the project, which is the working directory. OUT is the output directory.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import zarr

import distcachalot as dc
from distcachalot.cli import main
from distcachalot.io.stores import Store
from tests.helpers import (
    create_straight_track,
    draw_click_times,
    format_flags,
    synthesize_array_clicks,
    synthesize_multipath_audio,
    write_audio,
)

AUDIO_PATH = Path("audio/H1_20240601_120000.wav")
TRAINING_SETTINGS = {
    "atoms": 8,
    "patch_length": 16,
    "patches_per_click": 40,
    "patches": 600,
    "passes": 1,
    "c_grid": (1.0,),
    "targets": ("range",),
}
_TRAINING_FLAGS = " ".join(format_flags(TRAINING_SETTINGS))
BASE_COMMANDS = {
    "simulate": "simulate OUT --whales 2 --minutes 0.1 --hydrophones 1 --sample-rate 16000",
    "detect": "detect audio -o OUT/clicks.zarr",
    "import": "import arrays.npz -o OUT/clicks.zarr",
    "patches": "patches imported.zarr -o OUT/patches.zarr --patch-length 16 --patches-per-click 9",
    "train": f"train imported.zarr -o OUT {_TRAINING_FLAGS}",
    "sweep": f"sweep imported.zarr -o OUT {_TRAINING_FLAGS} --mu 1 3",
    "locate": "locate run audio -o OUT/e.csv",
    "multipath": "multipath audio -o OUT/e.csv --hydrophones hydrophones.csv",
    "multilaterate": "multilaterate array.zarr -o OUT/t.csv --hydrophones array.csv",
    "evaluate": "evaluate run -o OUT --clicks labelled.zarr",
    "track": "track estimates.csv -o OUT/t.csv --distance-table OUT/d.csv",
}


class InputChange(NamedTuple):
    command: str
    name: str
    new_flags: str = ""  # they replace flags of the same names in the second run
    edit_files: Callable[[], object] | None = None  # called between the runs
    base_flags: str = ""  # for both runs
    source: str | None = None  # replaces the argument "audio" in both runs
    needs_overwrite: bool = True  # false if the earlier output remains valid


def write_recording(path=AUDIO_PATH, seed=0):
    echoes = [(0.5, 0.03), (1.9, 0.012)]
    write_audio(path, synthesize_multipath_audio(draw_click_times(16, seed), echoes, 16))


def write_arrays(seed=0, range_offset=0.0):
    rng = np.random.default_rng(seed)
    np.savez(
        "arrays.npz",
        waveform=rng.standard_normal((96, 96)),
        other_waveform=rng.standard_normal((96, 96)),
        sample_rate=48000,
        onset_sample=20,
        range=rng.uniform(500, 3000, 96) + range_offset,
        horizontal_range=rng.uniform(500, 3000, 96),
        whale=np.arange(96) % 3,
        hydrophone="H1",
        time=np.arange(96.0),
    )


def write_imported_store(**options):
    dc.save_clicks(dc.import_clicks("arrays.npz", **options), "imported.zarr", overwrite=True)


def write_trained_model(seed=0):
    settings = TRAINING_SETTINGS | {"targets": ("range", "horizontal_range"), "seed": seed}
    dc.train(dc.open_clicks("imported.zarr"), **settings, run="run", overwrite=True)


def write_detected_store(**options):
    dc.detect("audio", store="detected.zarr", overwrite=True, **options)


def write_array_store(x=300.0):
    track = create_straight_track(x, 700, 40)
    clicks = synthesize_array_clicks(track, pd.read_csv("array.csv"))
    dc.save_clicks(clicks, "array.zarr", overwrite=True)


def write_labelled_store():
    shutil.copytree("detected.zarr", "labelled.zarr")
    relabel_store()


def relabel_store():
    Store.from_location("labelled.zarr").replace_labels(
        dc.label(
            dc.open_clicks("labelled.zarr").drop_vars("echo_delay"),
            "clicks-track.csv",
            "hydrophones.csv",
        )
    )


def write_text_files():
    tables = {
        "array.csv": "hydrophone,x,y,depth\nA,0,0,1500\nB,1500,0,1510\nC,0,1500,1490",
        "hydrophones.csv": "hydrophone,x,y,depth,water_depth\nH1,0,0,1545,1550",
        "recordings.csv": f"file,hydrophone,start\n{AUDIO_PATH},H1,2024-06-01T12:00:00Z",
        "profile.csv": "depth,sound_speed\n0,1530\n900,1490\n1600,1495",
        "config.toml": "penalty = 0.3",
    }
    for name, text in tables.items():
        Path(name).write_text(text)
    create_straight_track(900, 700, 100).to_csv("track.csv", index=False)
    track = create_straight_track(900, 700, 30)
    times = pd.Timestamp("2024-06-01T11:59:55") + pd.to_timedelta(track.time, unit="s")
    track.assign(time=times).to_csv("clicks-track.csv", index=False)
    write_picks(slice(None))


def write_picks(rows):
    times = pd.Timestamp("2024-06-01T12:00") + pd.to_timedelta(draw_click_times(16), unit="s")
    pd.DataFrame({"hydrophone": "H1", "time": times[rows]}).to_csv("picks.csv", index=False)


def create_project(run_main):
    write_recording()
    write_arrays()
    write_text_files()
    write_imported_store()
    write_trained_model()
    write_detected_store(click_length=96, onset_sample=20)
    write_array_store()
    write_labelled_store()
    assert run_main(["locate", "run", "audio", "-o", "estimates.csv"]) == 0


def create_text_edit(file_name, old_text, new_text):
    def replace_text():
        text = Path(file_name).read_text()
        assert old_text in text
        Path(file_name).write_text(text.replace(old_text, new_text))

    return replace_text


def list_flag_changes(command, flags):
    return [InputChange(command, flag.split()[0], flag) for flag in flags.split(", ")]


def move_audio():
    shutil.move("audio", "moved")
    create_text_edit("recordings.csv", "audio/", "moved/")()


def rewrite_recording_with_same_times():
    status = AUDIO_PATH.stat()
    write_recording(seed=1)
    os.utime(AUDIO_PATH, ns=(status.st_atime_ns, status.st_mtime_ns))


def reverse_waveforms(store):
    waveforms = zarr.open_array(store, path="waveform", mode="r+")
    waveforms[:] = waveforms[:][::-1]


def relabel_output():
    flags = ["--track", "track.csv", "--hydrophones", "hydrophones.csv"]
    assert main(["label", "out/clicks.zarr", *flags]) == 0


def list_audio_changes(command):
    add_clock_offset = create_text_edit(
        "hydrophones.csv", "depth\nH1,0,0,1545,1550", "depth,clock_offset\nH1,0,0,1545,1550,2"
    )
    table_flag = "--hydrophones hydrophones.csv"
    return [
        InputChange(command, "audio content", edit_files=lambda: write_recording(seed=1)),
        InputChange(
            command,
            "added file",
            edit_files=lambda: write_recording(AUDIO_PATH.with_stem("H1_20240601_130000")),
        ),
        InputChange(
            command, "unreadable file", edit_files=AUDIO_PATH.with_stem("H1_20240601_140000").touch
        ),
        InputChange(
            command,
            "recordings table",
            edit_files=create_text_edit("recordings.csv", "T12", "T15"),
            source="recordings.csv",
        ),
        InputChange(
            command,
            "moved audio",
            edit_files=move_audio,
            source="recordings.csv",
            needs_overwrite=False,
        ),
        InputChange(
            command,
            "audio with the same size and time",
            edit_files=rewrite_recording_with_same_times,
            needs_overwrite=False,
        ),
        InputChange(command, "clock offset", edit_files=add_clock_offset, base_flags=table_flag),
        InputChange(
            command,
            "picks",
            edit_files=lambda: write_picks(slice(9)),
            base_flags="--picks picks.csv",
        ),
        *list_flag_changes(command, "--time-zone +02:00"),
        InputChange(command, "--pattern", "--pattern %Y%d%m_%H%M%S"),
    ]


def list_training_changes(command):
    changes = [
        InputChange(
            command, "waveforms", edit_files=lambda: (write_arrays(seed=1), write_imported_store())
        ),
        InputChange(
            command,
            "labels",
            edit_files=lambda: (write_arrays(range_offset=9e3), write_imported_store()),
        ),
        InputChange(command, "onset", edit_files=lambda: write_imported_store(onset_sample=30)),
        InputChange(
            command, "sample rate", edit_files=lambda: write_imported_store(sample_rate=96000)
        ),
        InputChange(
            command,
            "config",
            edit_files=create_text_edit("config.toml", "0.3", "0.4"),
            base_flags="--config config.toml",
        ),
    ]
    changes.append(
        InputChange(command, "--whiten", "--whiten true" if command == "sweep" else "--whiten")
    )
    return changes + list_flag_changes(
        command,
        "--preset paper, --patch-length 24, --patches-per-click 20, --patches 500, --seed 1, "
        "--components 8, --atoms 6, --penalty 0.3, --passes 2, --batch-size 64, "
        "--learner batch, --coder ridge, --ridge-penalty 1, --l1-bound 2, --mu 4, "
        "--prefilter none, --patch-weights equal, "
        "--pyramid lambda1, --cues echo, --regressor logistic, --c-grid 9, "
        "--targets horizontal_range",
    )


CHANGED_INPUTS = [
    *list_flag_changes(
        "simulate",
        "--whales 1, --minutes 0.11, --seed 1, --hydrophones 2, --group-size 2, --together, "
        "--water-depth 2000, --hydrophone-height 50, --seabed-slope 2, --profile-error 0, "
        "--noise-db 6, --surface-echo 2, --seabed-echo 2, --sample-rate 22050",
    ),
    InputChange("simulate", "fewer files", "--hydrophones 1", base_flags="--hydrophones 2"),
    InputChange(
        "simulate",
        "whale name",
        edit_files=create_text_edit("track.csv", "W1", "W2"),
        base_flags="--track track.csv",
    ),
    InputChange(
        "simulate",
        "track",
        edit_files=create_text_edit("track.csv", "900", "950"),
        base_flags="--track track.csv",
    ),
    *(
        InputChange(
            command,
            "profile",
            edit_files=create_text_edit("profile.csv", "1530", "1540"),
            base_flags="--sound-speed profile.csv",
        )
        for command in ("simulate", "multipath", "multilaterate")
    ),
    *(
        InputChange(command, name, flags, edit_files, f"--hydrophones hydrophones.csv {base_flags}")
        for command in ("locate", "evaluate")
        for name, flags, edit_files, base_flags in [
            ("water depth", "", create_text_edit("hydrophones.csv", "1550", "1600"), ""),
            ("--seabed-slope", "--seabed-slope 3", None, ""),
            ("--sound-speed", "--sound-speed profile.csv", None, "--sound-speed 1480"),
        ]
    ),
    InputChange("locate", "--hydrophones", "--hydrophones hydrophones.csv"),
    InputChange("evaluate", "model", edit_files=lambda: write_trained_model(seed=1)),
    InputChange(
        "evaluate",
        "labels",
        edit_files=lambda: (
            create_text_edit("clicks-track.csv", ",900,", ",950,")(),
            relabel_store(),
        ),
        base_flags="--clicks labelled.zarr",
    ),
    InputChange("multilaterate", "store", edit_files=lambda: write_array_store(x=500.0)),
    InputChange(
        "multilaterate",
        "positions",
        edit_files=create_text_edit("array.csv", "B,1500", "B,1503"),
        base_flags="--hydrophones array.csv",
    ),
    InputChange("multilaterate", "--max-clock-offset", "--max-clock-offset 3"),
    *list_audio_changes("detect"),
    *list_flag_changes(
        "detect",
        "--threshold-db 12, --low-hz 4000, --high-hz 15000, --sample-rate 32000, "
        "--click-length 1500, --onset-sample 500",
    ),
    InputChange("import", "arrays", edit_files=lambda: write_arrays(seed=1)),
    InputChange(
        "import",
        "edited output",
        edit_files=lambda: reverse_waveforms("out/clicks.zarr"),
        needs_overwrite=False,
    ),
    InputChange(
        "locate",
        "edited store",
        edit_files=lambda: reverse_waveforms("detected.zarr"),
        source="detected.zarr",
        needs_overwrite=False,
    ),
    InputChange("import", "labels", edit_files=relabel_output, needs_overwrite=False),
    *list_flag_changes(
        "import",
        "--variable waveform=other_waveform, --sample-rate 96000, --onset-sample 30, "
        "--clicks-in columns",
    ),
    InputChange(
        "patches", "waveforms", edit_files=lambda: (write_arrays(seed=1), write_imported_store())
    ),
    InputChange(
        "patches", "sample rate", edit_files=lambda: write_imported_store(sample_rate=96000)
    ),
    *list_flag_changes("patches", "--patch-length 24, --patches-per-click 20"),
    *list_training_changes("train"),
    *list_training_changes("sweep"),
    *list_audio_changes("locate"),
    InputChange("locate", "model", edit_files=lambda: write_trained_model(seed=1)),
    *(
        InputChange(
            command,
            "store",
            edit_files=lambda: (
                write_recording(seed=1),
                write_detected_store(click_length=96, onset_sample=20),
            ),
            source="detected.zarr",
        )
        for command in ("locate", "multipath")
    ),
    *list_audio_changes("multipath"),
    InputChange(
        "multipath", "water depth", edit_files=create_text_edit("hydrophones.csv", "1550", "1600")
    ),
    InputChange("multipath", "--seabed-slope", "--seabed-slope 3"),
    InputChange("multipath", "--plot-trains", "--plot-trains 1", needs_overwrite=False),
    InputChange(
        "track", "estimates", edit_files=create_text_edit("estimates.csv", "12:00:0", "12:01:0")
    ),
    InputChange(
        "track", "effort", edit_files=create_text_edit("estimates.csv.json", "00:16", "00:50")
    ),
    *list_flag_changes("track", "--max-speed 9, --max-turn 9, --seed 1"),
]
