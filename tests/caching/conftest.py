import shutil
from contextlib import chdir, nullcontext

import pytest

from distcachalot.cli import main
from tests.caching.changed_inputs import create_project


@pytest.fixture(scope="session")
def project_template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    with chdir(directory):
        create_project(main)
    return directory


@pytest.fixture(autouse=True)
def copy_project(project_template, tmp_path, monkeypatch):
    """Work in a copy of the project. For speed, use no cluster and render no report figures."""
    shutil.copytree(project_template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")  # or each PDF would contain its creation time
    for command in "train", "sweep":
        target = f"distcachalot.workflow.{command}.connect_to_cluster"
        monkeypatch.setattr(target, lambda _settings: nullcontext())
    monkeypatch.setattr("distcachalot.report.page.render_figure", lambda _figure: b"")
