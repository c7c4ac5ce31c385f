"""After any change of input, `--overwrite` gives the files that a fresh run gives."""

import re

import pytest

from distcachalot.caching import fingerprints
from distcachalot.cli.commands import app
from distcachalot.settings import ClusterSettings
from tests.caching.changed_inputs import BASE_COMMANDS, CHANGED_INPUTS
from tests.helpers import read_directory_tree

# A sweep keeps the steps of earlier sweeps, for reuse.
SWEEP_CACHE_PATTERN = re.compile("(patches|dictionaries|points)/")
QUICK_COMMANDS = ("detect", "import", "patches")
QUICK_CHANGE_NAMES = ("onset", "model", "profile", "effort")
NON_INPUT_FLAGS = {
    "--output",
    "--overwrite",
    "--verbose",
    *(f"--{name.replace('_', '-')}" for name in ClusterSettings.model_fields),
}


def build_arguments(change, output_directory, new_flags=""):
    """Return the command line, in which later flags replace earlier ones of the same name."""
    command = BASE_COMMANDS[change.command].replace("audio", change.source or "audio")
    command = f"{command} {change.base_flags} {new_flags}".replace("OUT", output_directory)
    positional_text, *flag_texts = command.split(" --")
    flags = {text.split()[0]: f"--{text}" for text in flag_texts}
    return " ".join([positional_text, *flags.values()]).split()


def read_outputs(directory):
    files = read_directory_tree(directory)
    return {name: content for name, content in files.items() if not SWEEP_CACHE_PATTERN.match(name)}


def create_parameter(change):
    is_quick = change.command in QUICK_COMMANDS or change.name in QUICK_CHANGE_NAMES
    marks = [] if is_quick else [pytest.mark.slow]
    return pytest.param(change, id=f"{change.command} {change.name}", marks=marks)


@pytest.mark.parametrize("change", list(map(create_parameter, CHANGED_INPUTS)))
def test_overwrite_matches_fresh_run(run_cli, change):
    assert run_cli(*build_arguments(change, "out")).exit_status == 0
    if change.edit_files:
        change.edit_files()
    old_outputs = read_outputs("out")
    arguments = build_arguments(change, "out", change.new_flags)
    if change.needs_overwrite:
        run_cli(*arguments).assert_input_error("--overwrite")
        assert read_outputs("out") == old_outputs
    else:
        assert run_cli(*arguments).exit_status == 0

    overwrite_result = run_cli(*arguments, "--overwrite")
    fresh_result = run_cli(*build_arguments(change, "fresh", change.new_flags))
    assert overwrite_result.exit_status == fresh_result.exit_status != 2
    assert overwrite_result.stdout.replace("out", "fresh") == fresh_result.stdout.replace(
        "out", "fresh"
    )
    outputs, fresh_outputs = read_outputs("out"), read_outputs("fresh")
    assert outputs.keys() == fresh_outputs.keys()
    assert [name for name in outputs if outputs[name] != fresh_outputs[name]] == []
    assert outputs != old_outputs


@pytest.mark.parametrize("command", BASE_COMMANDS)
def test_every_flag_has_a_change(command):
    arguments = app[command].assemble_argument_collection()
    flags = {
        argument.name for argument in arguments if argument.show and argument.name.startswith("--")
    }
    changed_flags = {
        word
        for change in CHANGED_INPUTS
        if change.command == command
        for word in f"{change.base_flags} {change.new_flags}".split()
    }
    if command == "multilaterate":  # it opens audio by the same function as multipath
        flags -= {"--picks", "--pattern", "--time-zone"}
    assert flags - changed_flags - NON_INPUT_FLAGS <= {"--distance-table"}


@pytest.mark.parametrize(
    ("stage", "command"),
    [
        ("simulate", "simulate"),
        ("detect", "detect"),
        ("detect", "locate"),
        ("save_clicks", "import"),
        ("patches", "patches"),
        ("patches", "train"),
        ("dictionary", "train"),
        ("features", "train"),
        ("model", "train"),
        ("features", "locate"),
        ("locate", "locate"),
        ("multipath", "multipath"),
        ("multipath", "locate"),
        ("multilaterate", "multilaterate"),
        ("evaluate", "evaluate"),
        ("track", "track"),
    ],
)
def test_new_algorithm_version_invalidates_output(run_cli, monkeypatch, stage, command):
    arguments = BASE_COMMANDS[command].replace("OUT", "out").split()
    assert run_cli(*arguments).exit_status == 0
    monkeypatch.setitem(fingerprints.ALGORITHM_VERSIONS, stage, -1)
    run_cli(*arguments).assert_input_error("another release")
