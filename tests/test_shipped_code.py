"""The Python files that ship inside tasks are listed exactly, and are valid Python 3.9."""

import ast
import sys
import tomllib
from pathlib import Path

import pytest

from runs.task_files.files import GRADER_CODE
from tests.support.cli import ROOT

SHIPPED_SCRIPTS = ("grading/shipped/apply_answers.py", "grading/shipped/grade.py", "runs/exports/shipped/image.py")
SHIPPED_FILES = sorted([*GRADER_CODE, *SHIPPED_SCRIPTS])


def list_imported_names(source_path):
    """Return the dotted name of every import in `source_path`, including those inside functions."""
    names = []
    for node in ast.walk(ast.parse((ROOT / source_path).read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def resolve_import(dotted_name):
    """Return the project files that importing `dotted_name` executes, including each parent's `__init__.py`."""
    path = Path(*dotted_name.split("."))
    prefixes = [path, *path.parents[:-1]]
    candidates = [f"{prefix}{suffix}" for prefix in prefixes for suffix in (".py", "/__init__.py")]
    return {candidate for candidate in candidates if (ROOT / candidate).is_file()}


def find_transitive_imports(source_paths):
    visited, pending = set(), list(source_paths)
    while pending:
        for dotted_name in list_imported_names(pending.pop()):
            unvisited = resolve_import(dotted_name) - visited
            visited |= unvisited
            pending += unvisited
    return visited


def test_grader_code_equals_the_transitive_imports_of_the_shipped_scripts():
    assert sorted(GRADER_CODE) == sorted(find_transitive_imports(SHIPPED_SCRIPTS))


def test_every_script_in_a_shipped_directory_is_listed():
    scripts = [*ROOT.glob("grading/shipped/*.py"), *ROOT.glob("runs/exports/shipped/*.py")]
    assert {str(script.relative_to(ROOT)) for script in scripts if script.name != "__init__.py"} == set(SHIPPED_SCRIPTS)


def test_ruff_targets_python_3_9_for_exactly_the_shipped_files():
    ruff_settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["ruff"]
    assert ruff_settings["per-file-target-version"] == dict.fromkeys(SHIPPED_FILES, "py39")


@pytest.mark.parametrize("source_path", SHIPPED_FILES)
def test_shipped_file_parses_as_python_3_9(source_path):
    module = ast.parse((ROOT / source_path).read_bytes(), source_path, feature_version=(3, 9))
    assert isinstance(module, ast.Module)


def test_shipped_files_import_no_third_party_package():
    packages = {name.partition(".")[0] for path in SHIPPED_FILES for name in list_imported_names(path)}
    assert packages - sys.stdlib_module_names == {"grading", "lean"}
