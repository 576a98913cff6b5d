"""import-linter enforces the layers (see pyproject.toml), but has no contract for the standard library."""

import ast
import sys

from tests.support.cli import ROOT


def list_imports(directory):
    for file in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                yield from ((file, f"{node.module}.{alias.name}") for alias in node.names)


def test_the_grader_core_needs_only_the_standard_library():
    external_imports = {
        name for _, name in list_imports("grading/core") if not name.startswith(("lean.", "grading.core."))
    }
    assert {name.partition(".")[0] for name in external_imports} <= sys.stdlib_module_names
