import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import google_crc32c
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT_DIRECTORY = Path(__file__).parents[1]


def list_imported_packages():
    module_names = set()
    for path in (ROOT_DIRECTORY / "distcachalot").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                module_names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                module_names.add(node.module)
    return {name.split(".")[0] for name in module_names}


def test_every_import_is_declared_with_minimum_version():
    project = tomllib.loads((ROOT_DIRECTORY / "pyproject.toml").read_text("utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    requirements = [Requirement(text) for group in groups for text in group]
    assert [item.name for item in requirements if ">=" not in str(item.specifier)] == []
    declared_names = {canonicalize_name(requirement.name) for requirement in requirements}
    distributions = packages_distributions()
    for package in list_imported_packages() - sys.stdlib_module_names - {"distcachalot"}:
        assert declared_names & set(map(canonicalize_name, distributions[package])), package


def test_checksums_use_compiled_code():
    assert google_crc32c.implementation == "c"
