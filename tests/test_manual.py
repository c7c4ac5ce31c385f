"""The manual is current, and its examples run, as do those of release 0.1.0."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from distcachalot import settings
from distcachalot.cli.commands import app
from tools.generate_docs import generate_files, list_public_objects

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED_EXAMPLES = "tests/fixtures/version-1/examples.md"


def read_page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def list_code_blocks(language, *page_names):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for name in page_names for block in pattern.findall(read_page(name))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", read_page(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_generated_files_are_current():
    outdated_paths = [path for path, text in generate_files().items() if read_page(path) != text]
    assert not outdated_paths, "Run: python tools/generate_docs.py"


def test_every_public_object_has_a_reference_section():
    headings = re.findall(r"^## (\S+)$", read_page("docs/api.md"), re.MULTILINE)
    assert headings == list(list_public_objects())


def test_every_setting_has_a_table_row():
    tables = dict(re.findall(r"^## (\w+)\n([^#]*)", read_page("docs/settings.md"), re.MULTILINE))
    for name in settings.__all__:
        value = getattr(settings, name)
        if isinstance(value, type) and not value.__subclasses__():
            row_names = re.findall(r"^\| `(\w+)` \|.* \S.* \|$", tables[name], re.MULTILINE)
            assert row_names == list(value.model_fields)


def test_every_command_has_a_table_row():
    row_names = re.findall(
        r"^\| `([a-z]+) [^|]*` \|", read_page("docs/commands.md").replace("\\|", ""), re.MULTILINE
    )
    assert set(row_names) == {name for name in app if not name.startswith("-")}


@pytest.mark.slow
def test_examples_run(survey_directory, tmp_path):
    for name in "recordings", "new-recordings":
        shutil.copytree(survey_directory / "audio", tmp_path / name)
    for name in "track.csv", "hydrophones.csv", "profile.csv":
        shutil.copy(survey_directory / name, tmp_path)
    # The README's first block installs the package. A block that occurs twice runs once.
    scripts = list_code_blocks("sh", RELEASED_EXAMPLES, "docs/walkthrough.md", "docs/multipath.md")
    scripts += list_code_blocks("sh", "docs/multilateration.md", "docs/locating.md")
    for script in dict.fromkeys([*scripts, *list_code_blocks("sh", "README.md")[1:]]):
        # Pages write different results under the same names.
        script = re.sub(r"( -o \S+)", r"\1 --overwrite", script)
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    programs = list_code_blocks(
        "python", RELEASED_EXAMPLES, "docs/walkthrough.md", "docs/python.md"
    )
    subprocess.run(
        [sys.executable, "-c", "".join(dict.fromkeys(programs))], cwd=tmp_path, check=True
    )
    assert pd.read_csv(tmp_path / "tracked.csv").range_m.between(300, 8000).mean() > 0.99
    assert (tmp_path / "tracks.pdf").exists()
