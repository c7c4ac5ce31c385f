"""Docstrings, type information and naming conventions."""

import ast
import doctest
import inspect
import re
from importlib.metadata import version
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import distcachalot as dc
from distcachalot import estimators
from distcachalot.cli.messages import replace_parameters_with_flags
from distcachalot.settings import PoolingSettings
from tools.generate_docs import get_settings_class, list_public_objects

ROOT = Path(__file__).parents[1]
PUBLIC_OBJECTS = list_public_objects()
# Fixed by scikit-learn, Python's I/O, logging and futures, Zarr, Dask, fsspec or the entry point.
FRAMEWORK_NAMES = {
    *("fit", "transform", "predict", "read", "readinto", "seek", "tell", "emit", "result"),
    *("get", "start", "info", "ls", "open", "main", "seekable"),
}


def list_source_paths(*directories):
    return [path for directory in directories for path in sorted((ROOT / directory).rglob("*.py"))]


def list_documented_parameters(value):
    docstring = NumpyDocString(inspect.getdoc(value))
    entries = [*docstring["Parameters"], *docstring["Other Parameters"]]
    return {name.lstrip("*") for entry in entries if entry.desc for name in entry.name.split(", ")}


@pytest.mark.parametrize("name", sorted(PUBLIC_OBJECTS.keys() - {"InputError"}))
def test_docstring_describes_every_parameter_and_setting(name):
    value = PUBLIC_OBJECTS[name]
    expected_names = set(
        getattr(value, "model_fields", None) or inspect.signature(value).parameters
    )
    if settings_class := get_settings_class(value):
        # A stage cannot change the settings that determined its input.
        is_later_stage = name in ("learn_dictionary", "encode", "cross_validate")
        fixed_names = PoolingSettings.model_fields if is_later_stage else {}
        expected_names |= settings_class.model_fields.keys() - fixed_names
    assert expected_names - list_documented_parameters(value) == set()
    if inspect.isfunction(value) and name != "simulate":
        assert NumpyDocString(inspect.getdoc(value))["Returns"]


def test_estimator_examples_run():
    results = doctest.testmod(estimators)
    assert results.attempted > 0
    assert results.failed == 0


def test_version_matches_package_metadata(run_cli):
    assert dc.__version__ == version("distcachalot") == run_cli("--version").stdout.strip()


def test_no_function_has_a_one_word_name():
    released_names = {name.removeprefix("figures.") for name in PUBLIC_OBJECTS}
    violations = []
    for path in list_source_paths("distcachalot", "tests", "benchmarks", "tools"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            is_property = any("property" in ast.unparse(item) for item in node.decorator_list)
            is_released = node.name in released_names and node.col_offset == 0
            is_exempt = is_property or is_released or node.name.lstrip("_") in FRAMEWORK_NAMES
            if re.fullmatch("_?[a-z0-9]+", node.name) and not is_exempt:
                violations.append(f"{path.relative_to(ROOT)}: {node.name}")
    assert violations == []


def test_library_errors_name_no_command_line_flag():
    violations = []
    for path in list_source_paths("distcachalot"):
        if path.parent.name not in ("cli", "workflow"):
            nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            statements = [ast.unparse(node) for node in nodes if isinstance(node, ast.Raise)]
            violations += [text for text in statements if re.search(r"\s--[a-z]", text)]
    assert violations == []


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`sound_speed` is 900.", "--sound-speed is 900."),
        ("Use `overwrite=True` or `sample_rate=8000`.", "Use --overwrite or --sample-rate 8000."),
        ("Unknown key in `variables`.", "Unknown key in --variable."),
        ("my`own`file.wav does not exist.", "my`own`file.wav does not exist."),
    ],
)
def test_command_line_shows_flags_for_parameters(message, expected):
    assert replace_parameters_with_flags(message) == expected


def test_verbose_shows_traceback_before_the_error(run_cli):
    assert "Traceback" not in run_cli("info", "missing").stderr
    stderr = run_cli("info", "missing", "--verbose").stderr
    assert "Traceback" in stderr
    assert stderr.endswith("Error: missing does not exist.\n")
